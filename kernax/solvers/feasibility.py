"""Move a point that misses a constraint slightly to a nearby one that meets it.

First-order iterates may approach a constraint on Aw or on Aᵀz from outside, and then the gap is
+∞ however close they come. Descent on the squared distance, with undamped momentum, overshoots
into the feasible set if that has an interior. The solver itself goes on from its own iterate.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from kernax.core.arrays import Real

Map = Callable[[Array], Array]


class Constraint(NamedTuple):
    miss: Map  # the way from a point's image to the feasible set, or 0 inside it
    pull: Map  # the move of the point that such a way suggests
    confine: Map  # the projection on the point's own domain


class Restored(NamedTuple):
    """The latest feasible point, and an account that keeps the search's cost in proportion."""

    point: Array
    found: Array
    credit: Array  # iterations earned and not yet spent
    price: Array  # iterations that the next search is allowed

    @staticmethod
    def at(point: Array) -> "Restored":
        return Restored(point, jnp.array(False), jnp.int32(0), jnp.int32(8))

    def updated(self, constraint: Constraint, x: Array, earned: Real) -> "Restored":
        credit = self.credit + earned
        budget = jnp.where(credit >= self.price, self.price, 0)
        point, inside, spent = _search(constraint, x, budget)
        failed = ~inside & (budget > 0)
        return Restored(
            point=jnp.where(inside, point, jnp.where(self.found, self.point, x)),
            found=self.found | inside,
            credit=credit - spent,
            price=jnp.where(failed, 2 * self.price, jnp.where(inside, 2 * spent + 8, self.price)),
        )


def _search(constraint: Constraint, x: Array, budget: Array) -> tuple[Array, Array, Array]:
    def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
        ahead, last, miss, count = state
        # Zeros are kept for half the search, since a sparse answer should stay sparse.
        free = (x != 0) | (2 * count >= budget)
        new = ahead + jnp.where(free, constraint.pull(miss), 0)
        ahead = constraint.confine(2 * new - last)
        return ahead, new, constraint.miss(ahead), count + 1

    state = (x, x, constraint.miss(x), jnp.int32(0))
    point, _, miss, count = lax.while_loop(lambda s: s[2].any() & (s[3] < budget), advance, state)
    return point, ~miss.any(), count
