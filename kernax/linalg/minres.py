"""The minimum-residual method of Paige and Saunders, for symmetric indefinite systems."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from kernax.core.arrays import Real, divide

Operator = Callable[[Array], Array]


class _State(NamedTuple):
    x: Array
    residual: Array  # its signed norm
    vectors: tuple[Array, Array]  # the last two of Lanczos's, newest first
    scaled: Array  # M⁻¹ times the newest
    coupling: Array  # between those two
    directions: tuple[Array, Array]
    cosines: tuple[Array, Array]  # of the last two Givens rotations
    sines: tuple[Array, Array]
    steps: Array


def minres(A: Operator, right: Array, precondition: Operator, rtol: Real, max_steps: int) -> Array:
    """x with Ax = right, to `rtol` in the norm of the positive semi-definite preconditioner."""

    def normalised(vector: Array) -> tuple[Array, Array, Array]:
        scaled = precondition(vector)
        norm = jnp.sqrt(jnp.maximum(jnp.sum(vector * scaled), 0))
        return divide(vector, norm), divide(scaled, norm), norm

    def step(s: _State) -> _State:
        product = A(s.scaled)
        centre = jnp.sum(product * s.scaled)
        vector, scaled, coupling = normalised(
            product - centre * s.vectors[0] - s.coupling * s.vectors[1]
        )
        # The tridiagonal matrix's new column, under the last two rotations and then its own.
        far, carried = s.sines[1] * s.coupling, s.cosines[1] * s.coupling
        near = s.cosines[0] * carried + s.sines[0] * centre
        pivot = s.cosines[0] * centre - s.sines[0] * carried
        length = jnp.hypot(pivot, coupling)
        cosine, sine = divide(pivot, length), divide(coupling, length)
        direction = divide(s.scaled - near * s.directions[0] - far * s.directions[1], length)
        return _State(
            x=s.x + cosine * s.residual * direction,
            residual=-sine * s.residual,
            vectors=(vector, s.vectors[0]),
            scaled=scaled,
            coupling=coupling,
            directions=(direction, s.directions[0]),
            cosines=(cosine, s.cosines[0]),
            sines=(sine, s.sines[0]),
            steps=s.steps + 1,
        )

    vector, scaled, norm = normalised(right)
    none, zero, one = jnp.zeros_like(right), jnp.zeros_like(norm), jnp.ones_like(norm)
    start = _State(
        none,
        norm,
        (vector, none),
        scaled,
        zero,
        (none, none),
        (one, one),
        (zero, zero),
        jnp.int32(0),
    )
    return lax.while_loop(
        lambda s: (abs(s.residual) > rtol * norm) & (s.steps < max_steps), step, start
    ).x
