"""Roots of non-decreasing functions of one variable, entry by entry."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from kernax.core.arrays import Real, epsilon

Monotone = Callable[[Array], Array]


def value_and_slope(f: Monotone, x: Array) -> tuple[Array, Array]:
    """f(x) and f′(x), for an f that acts entry by entry."""
    return jax.jvp(f, (x,), (jnp.ones_like(x),))


def root_between(f: Monotone, low: Array, high: Array, start: Array, atol: Real = 0.0) -> Array:
    """Where f changes sign in [low, high]: Newton's method, with bisection where it is slow."""

    def refine(state: tuple[Array, ...]) -> tuple[Array, ...]:
        x, low, high, last_move, done, count = state
        value, slope = value_and_slope(f, x)
        low, high = jnp.where(value < 0, x, low), jnp.where(value < 0, high, x)
        newton = x - value / slope
        trusted = (low <= newton) & (newton <= high) & (abs(newton - x) <= last_move / 2)
        new = jnp.where(trusted & jnp.isfinite(slope), newton, low / 2 + high / 2)
        new = jnp.where(done | (value == 0), x, new)
        move = abs(new - x)
        return new, low, high, move, ~(move > atol + epsilon(x.dtype) * abs(x)), count + 1

    state = (start, low, high, 2 * (high - low), jnp.zeros(start.shape, bool), jnp.int32(0))
    return lax.while_loop(lambda s: ~s[4].all() & (s[5] < 200), refine, state)[0]


def root_near(f: Monotone, start: Array, scale: Real, atol: Real = 0.0) -> Array:
    """The same without a bracket: one grows from `start`, beginning `scale` wide."""
    direction = -jnp.sign(f(start))

    def grow(state: tuple[Array, ...]) -> tuple[Array, ...]:
        near, far, short, count = state
        near = jnp.where(short, far, near)
        far = jnp.where(short, far + 3 * (far - start) + direction * scale, far)
        return near, far, direction * f(far) < 0, count + 1

    state = (start, start, direction != 0, jnp.int32(0))
    near, far, *_ = lax.while_loop(lambda s: s[2].any() & (s[3] < 50), grow, state)
    return root_between(f, jnp.minimum(near, far), jnp.maximum(near, far), near, atol)


def smooth_root(f: Monotone, low: Array, high: Array, start: Array) -> Array:
    """`root_between` with derivatives in what f closes over, by the implicit function theorem."""
    low, high, start = jnp.broadcast_arrays(*lax.stop_gradient((low, high, start)))
    return lax.custom_root(
        f,
        start,
        lambda f, start: root_between(f, low, high, start),
        lambda linear, right: right / linear(jnp.ones_like(right)),
    )
