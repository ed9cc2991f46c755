"""Sequential minimal optimisation on one stored block of the dual."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from kernax.core.arrays import Real, cast, epsilon
from kernax.core.loops import at, tight_loop

STEPS_PER_CHECK = 16


class Box(NamedTuple):
    """The dual's separable part, −ε|z − kink| − ridge·z²/2 on [low, high]. None drops a term."""

    low: Array
    high: Array
    ridge: Array | None
    epsilon: Array | None
    kink: Array

    def slopes(self, z: Array, residual: Array) -> tuple[Array, Array]:
        """The dual's slope as each z rises, and as it falls; ∓∞ where it cannot."""
        up = down = residual if self.ridge is None else residual - self.ridge * z
        if self.epsilon is not None:
            up -= jnp.where(z >= self.kink, self.epsilon, -self.epsilon)
            down -= jnp.where(z > self.kink, self.epsilon, -self.epsilon)
        return jnp.where(z < self.high, up, -jnp.inf), jnp.where(z > self.low, down, jnp.inf)

    def reach(self, z: Array) -> tuple[Array, Array]:
        """How far down and up z can go before its slope jumps."""
        if self.epsilon is None:
            return self.low, self.high
        low, high, kink = self.low, self.high, self.kink
        return jnp.where(z > kink, kink, low), jnp.where(z < kink, kink, high)

    def is_free(self, z: Array) -> Array:
        inside = (self.low < z) & (z < self.high)
        return inside if self.epsilon is None else inside & (z != self.kink)


def smo(
    K: Array,
    lam: Real,
    box: Box,
    z: Array,
    residual: Array,
    total: Array,
    reduction: Real,
    steps: int,
) -> Array:
    """A better z with Σz = total: pairs move until the worst violation falls by `reduction`.

    `residual` is the dual's linear term less Kz/λ. The steps solve for the change in z, in units
    that make the violation 1, so they need no more precision than K has.
    """
    up, down = box.slopes(z, residual)
    top, bottom = up.max(), down.min()
    violated = top > bottom
    violation = jnp.where(violated, top - bottom, 1)
    unit = lam * violation
    local = Box(
        low=jnp.where(violated, box.low - z, 0) / unit,
        high=jnp.where(violated, box.high - z, 0) / unit,
        ridge=None if box.ridge is None else box.ridge * lam,
        epsilon=None if box.epsilon is None else box.epsilon / violation,
        kink=(box.kink - z) / unit,
    )
    residual -= jnp.where(violated, top, 0) + (0 if box.ridge is None else box.ridge * z)
    local, residual = cast((local, residual / violation), K.dtype)
    change = tight_loop(_move_pairs, K, jnp.diagonal(K), local, residual, reduction, steps)

    # Bounds and kinks are met exactly, so that rounding leaves no crumbs beside them.
    new = jnp.clip(z + unit * change, box.low, box.high)
    for there, exact in (local.kink, box.kink), (local.low, box.low), (local.high, box.high):
        new = jnp.where((change == there) & (change != 0), exact, new)
    return _rebalanced(box, new, total)


def _move_pairs(
    K: Array, diagonal: Array, box: Box, residual: Array, reduction: Real, steps: Real
) -> Array:
    """The second-order rule of Fan, Chen and Lin (2005), from z = 0."""
    index = jnp.arange(len(K), dtype=jnp.int32)
    stiffness = diagonal if box.ridge is None else diagonal + box.ridge

    def move(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        z, residual = state
        up, down = box.slopes(z, residual)
        i = _argmax(up)
        slope, both = at(up, i) - down, at(stiffness, i) + stiffness
        curvature = jnp.maximum(both - 2 * at(K, i), epsilon(K.dtype) * abs(both) + 1e-30)
        j = _argmax(jnp.where(slope > 0, slope**2 / curvature, -1))
        floor, ceiling = box.reach(z)
        rise, fall = at(ceiling, i) - at(z, i), at(z, j) - at(floor, j)
        length = jnp.clip(at(slope, j) / at(curvature, j), 0, jnp.minimum(rise, fall))
        z_i = jnp.where(length == rise, at(ceiling, i), at(z, i) + length)
        z_j = jnp.where(length == fall, at(floor, j), at(z, j) - length)
        # Slopes are kept near 0, where `_argmax` tells them apart best.
        level = jnp.where(length > 0, at(up, i) - at(slope, j) / 2, 0)
        z_i, z_j, length, level = lax.optimization_barrier((z_i, z_j, length, level))
        z = jnp.where(index == i, z_i, jnp.where(index == j, z_j, z))
        return z, residual - length * (at(K, i) - at(K, j)) - level

    def unfinished(state: tuple[tuple[Array, Array], Array]) -> Array:
        up, down = box.slopes(*state[0])
        return (_max(up) + _max(-down) > reduction) & (state[1] < steps)

    return lax.while_loop(
        unfinished,
        lambda s: (lax.fori_loop(0, STEPS_PER_CHECK, move, s[0]), s[1] + STEPS_PER_CHECK),
        ((jnp.zeros_like(residual), residual), jnp.int32(0)),
    )[0][0]


def _rebalanced(box: Box, z: Array, total: Array) -> Array:
    """Give the rounding error of Σz to the free entry with the most room for it."""
    shortfall = total - z.sum()
    floor, ceiling = box.reach(z)
    room = jnp.where(shortfall > 0, ceiling - z, z - floor)
    k = _argmax(jnp.where(box.is_free(z), room, 0))
    chosen = (jnp.arange(len(z)) == k) & box.is_free(z)
    return jnp.where(chosen, jnp.clip(z + shortfall, floor, ceiling), z)


def _max(values: Array) -> Array:
    """XLA reduces one entry at a time on a CPU, so most of the work is done by halving."""
    while len(values) > 32:
        a, b, c, d = jnp.pad(values, (0, -len(values) % 4), mode="edge").reshape(4, -1)
        values = jnp.maximum(jnp.maximum(a, b), jnp.maximum(c, d))
    return values.max()


def _argmax(score: Array) -> Array:
    """Where the score is largest, to three digits: each index rides in its score's low bits."""
    mask = (1 << (len(score) - 1).bit_length()) - 1
    bits = lax.bitcast_convert_type(score.astype(jnp.float32), jnp.int32)
    ordered = jnp.where(bits < 0, bits ^ 0x7FFFFFFF, bits)
    return _max(ordered & ~mask | jnp.arange(len(score), dtype=jnp.int32)) & mask
