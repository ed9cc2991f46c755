"""A low-rank factor of a kernel matrix, from a few of its rows."""

import jax.numpy as jnp
from jax import Array, lax

from kernax.core.arrays import dot, epsilon
from kernax.operators.kernel_matrix import KernelMatrix

PIVOTS_AT_ONCE = 128


def pivoted_cholesky(K: KernelMatrix, diagonal: Array, importance: Array, rank: int) -> Array:
    """F, of shape rank × n, with FᵀF ≈ K from below. `rank` is rounded up to whole batches.

    Pivots are drawn in proportion to `importance` times the diagonal that is still unexplained.
    """
    n = len(diagonal)
    size = min(PIVOTS_AT_ONCE, n, rank)
    batches = -(-rank // size)
    diagonal = abs(diagonal).astype(K.dtype)

    def extend(batch: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        F, unexplained = state
        pivots = _spread(importance * jnp.maximum(unexplained, 0), size, batch)
        rows = K.take(rows=pivots).dense() - dot(F[:, pivots].T, F)
        # Repeated or dependent pivots leave eigenvalues that are only rounding; they are dropped.
        scale = lax.rsqrt(jnp.where(diagonal[pivots] > 0, diagonal[pivots], 1))
        values, vectors = jnp.linalg.eigh(scale[:, None] * rows[:, pivots] * scale)
        noise = jnp.maximum(4 * epsilon(K.dtype) * (size + values[-1]), -4 * values[0])
        whiten = jnp.where(values > noise, lax.rsqrt(values + noise), 0)
        new = dot(whiten[:, None] * vectors.T * scale, rows)
        F = lax.dynamic_update_slice_in_dim(F, new, batch * size, 0)
        return F, unexplained - jnp.sum(new**2, axis=0)

    F = jnp.zeros((batches * size, n), K.dtype)
    return lax.fori_loop(0, batches, extend, (F, diagonal))[0]


def _spread(mass: Array, count: int, batch: Array) -> Array:
    """Systematic sampling: evenly spaced quantiles of `mass`, shifted anew for each batch."""
    total = jnp.cumsum(mass)
    shift = (0.5 + 0.618034 * batch) % 1
    quantiles = (jnp.arange(count) + shift).astype(total.dtype) / count * total[-1]
    return jnp.minimum(jnp.searchsorted(total, quantiles), len(mass) - 1)
