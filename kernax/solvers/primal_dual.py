"""Primal–dual splitting (Chambolle–Pock), with Halpern's anchoring, restarts and balanced steps."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from kernax.core.arrays import choose, epsilon
from kernax.core.parameters import whole_number
from kernax.solvers.base import Solver
from kernax.solvers.composite import Composite, squared_length
from kernax.solvers.first_order import FirstOrder

Pair = tuple[Array, Array]  # x and z


class Splitting(NamedTuple):
    pair: Pair
    anchor: Pair  # where the last restart was
    balance: Array  # the dual step is balance/‖M‖, and the primal step 1/(balance·‖M‖)
    norm: Array
    age: Array  # iterations since the last restart
    total: Array
    first_residual: Array  # the first and the latest since that restart
    last_residual: Array


class PrimalDual(FirstOrder):
    def start(self, form: Composite, x: Array, z: Array) -> Splitting:
        norm = form.geometry.norm
        zero, one = jnp.zeros_like(norm), jnp.ones_like(norm)
        return Splitting((x, z), (x, z), one, norm, zero, zero, zero, zero)

    def advance(self, form: Composite, state: Splitting) -> tuple[Splitting, Array, Array]:
        _, primal_metric, dual_metric, _ = form.geometry
        tau, sigma = 1 / (state.balance * state.norm), state.balance / state.norm

        def iterate(k: Array, carried: tuple[Pair, ...]) -> tuple[Pair, ...]:
            x, z = old = carried[0]
            new_x = form.prox(x + tau * primal_metric * form.adjoint(z), tau)
            new_z = form.dual_prox(z - sigma * dual_metric * form.forward(2 * new_x - x), sigma)
            pull = 1 / (state.age + k + 2)

            def anchored(new: Array, old: Array, anchor: Array) -> Array:
                reflected = 2 * new - old
                return reflected + pull * (anchor - reflected)

            return jax.tree.map(anchored, (new_x, new_z), old, state.anchor), old, (new_x, new_z)

        pair, old, (x, z) = lax.fori_loop(0, self.iterations, iterate, (state.pair,) * 3)

        # How far the last iteration moved, in the norm in which the method contracts.
        dx, dz = x - old[0], z - old[1]
        sizes = squared_length(dx, primal_metric) / tau, squared_length(dz, dual_metric) / sigma
        image = form.forward(dx)
        residual = jnp.sqrt(abs(sum(sizes) + 2 * jnp.sum(dz * image)))
        # Were ‖M‖ underestimated, the moves would line up with the direction that shows it.
        stretch = jnp.sqrt(jnp.sum(dual_metric * image**2) / (tau * sizes[0]))
        too_long = (stretch > state.norm) & (abs(dx).max() > epsilon(x.dtype) * abs(x).max())

        first = jnp.where(state.age == 0, residual, state.first_residual)
        age, total = state.age + self.iterations, state.total + self.iterations
        stalled = (residual <= 0.8 * first) & (residual > state.last_residual)
        restart = (residual <= 0.2 * first) | stalled | (age >= 0.36 * total) | too_long
        going = Splitting(
            pair, state.anchor, state.balance, state.norm, age, total, first, residual
        )
        fresh = going._replace(
            pair=(x, z),
            anchor=(x, z),
            balance=_rebalanced(form, state, x, z),
            norm=jnp.where(too_long, 1.03 * stretch, state.norm),
            age=jnp.zeros_like(age),
        )
        return choose(restart, fresh, going), x, z


def _rebalanced(form: Composite, state: Splitting, x: Array, z: Array) -> Array:
    """Halfway, in logarithms, to the ratio of the distances that z and x have just travelled."""
    _, primal_metric, dual_metric, _ = form.geometry

    def travel(new: Array, old: Array, metric: Array) -> Array:
        return jnp.sqrt(squared_length(abs(new - old) + epsilon(x.dtype) * abs(new), metric))

    ratio = travel(z, state.anchor[1], dual_metric) / travel(x, state.anchor[0], primal_metric)
    change = jnp.clip(jnp.sqrt(ratio / state.balance), 0.1, 10)
    return state.balance * jnp.where(jnp.isnan(change), 1, change)


def primal_dual(*, iterations: int = 10) -> Solver:
    """Primal–dual splitting for any Fenchel or linear problem: neither term need be smooth.

    An iteration is w⁺ = prox_τg(w + τAᵀz), then −z⁺ = prox_σf*(σA(2w⁺ − w) − z), reflected and
    drawn towards an anchor. Restarts move the anchor and set the ratio of σ to τ, so there is
    nothing to tune. One step of a solve is `iterations` of these.

    >>> X, y = [[1.0], [1.0], [1.0]], [1.0, 2.0, 7.0]
    >>> problem = kx.linear_problem(X, y, kx.losses.absolute(), kx.convex.l1(0.5))
    >>> kx.solve(problem, kx.solvers.primal_dual()).coef.round(3).tolist()
    [2.0]
    """
    return PrimalDual(whole_number(iterations, "iterations", least=1))
