"""The system of a Newton step for a linear problem: (X̃ᵀDX̃ + G)x = r.

D holds the curvatures of the rows' losses, and G that of the penalty. X̃ is X less its D-weighted
mean row, which eliminates the intercept.
"""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_solve

from kernax.core.arrays import DType, divide, dot, epsilon
from kernax.linalg.conjugate_gradients import System
from kernax.operators.design import Design

Linear = Callable[[Array], Array]


class DesignSystem(System):
    """x is flat, and stands for an array shaped like `mean`. Its image is X̃x."""

    X: Design
    curvatures: Array
    mean: Array
    penalty: Linear = eqx.field(static=True)
    inverse: Linear = eqx.field(static=True)  # approximate

    def multiply(self, x: Array) -> tuple[Array, Array]:
        w = x.reshape(self.mean.shape)
        image = centred_times(self.X, self.mean, w)
        product = _centred_transpose_times(self.X, self.mean, self.curvatures * image)
        return (product + self.penalty(w)).ravel(), image.ravel()

    def precondition(self, residual: Array) -> tuple[Array, Array, Array]:
        return self.inverse(residual), jnp.zeros((), residual.dtype), residual

    def error(self, residual: Array) -> Array:
        return jnp.sum(residual * self.inverse(residual))


def centred_times(X: Design, mean: Array, w: Array) -> Array:
    return X.times(w) - jnp.sum(mean * w, 0)


def _centred_transpose_times(X: Design, mean: Array, z: Array) -> Array:
    return X.transpose_times(z) - mean * z.sum(0)


def diagonal_inverse(X: Design, curvatures: Array, mean: Array, penalty: Array) -> Linear:
    """The inverse of the system's diagonal, given that of G."""
    diagonal = (centred_diagonal(X, curvatures, mean) + penalty).ravel()
    return lambda r: divide(r, diagonal)


def primal_inverse(
    X: Design, curvatures: Array, mean: Array, penalty: Array, dtype: DType
) -> Linear:
    """The inverse by a Cholesky factor with a row for each coefficient, given G as a matrix."""
    if curvatures.ndim == 1:
        return _inverse(X.gram(curvatures, mean, dtype=dtype) + penalty, dtype)
    grams = lax.map(lambda column: X.gram(*column), (curvatures.T, mean.T))
    joint = jnp.einsum("kij,kl->ikjl", grams, jnp.eye(len(grams), dtype=grams.dtype))
    return _inverse(joint.reshape(penalty.shape) + penalty)


def sampled_inverse(
    X: Design, curvatures: Array, mean: Array, penalty: Array, rows: int, key: Array, dtype: DType
) -> Linear:
    """The same from about `rows` rows, drawn by their curvature; exact if few rows have any."""
    counted = curvatures > 0
    chance = jnp.minimum(1, rows * divide(curvatures, curvatures.sum()))
    chance = jnp.where(counted.sum() <= 2 * rows, counted, chance)
    ticks = jnp.floor(jnp.cumsum(chance) + jax.random.uniform(key, dtype=chance.dtype))
    drawn = (jnp.diff(ticks, prepend=0) > 0) | (chance == 1)
    gram = X.gram(divide(drawn * curvatures, chance), mean, dtype=dtype)
    # A sample misses rare features, but the diagonal is cheap to get right.
    missed = lax.cond(
        (drawn == counted).all(),
        lambda: jnp.zeros_like(mean),
        lambda: jnp.maximum(centred_diagonal(X, curvatures, mean) - 1.5 * jnp.diagonal(gram), 0),
    )
    return _inverse(gram + jnp.diag(missed) + penalty, dtype)


def dual_inverse(X: Design, curvatures: Array, mean: Array, penalty: Array, K: Array) -> Linear:
    """The inverse by Woodbury's identity, given the diagonal of G, and K = XG⁻¹Xᵀ."""
    root, overlap = jnp.sqrt(curvatures), X.times(mean / penalty)
    K = K - overlap - overlap[:, None] + dot(mean, mean / penalty)
    inner = _inverse(root[:, None] * K * root + jnp.eye(len(K), dtype=K.dtype))

    def inverse(r: Array) -> Array:
        z = root * inner(root * centred_times(X, mean, r / penalty))
        return (r - _centred_transpose_times(X, mean, z)) / penalty

    return inverse


def centred_diagonal(X: Design, curvatures: Array, mean: Array) -> Array:
    """The diagonal of X̃ᵀDX̃, kept above what cancellation can tell from 0."""
    squares = X.column_squares(curvatures)
    return jnp.maximum(squares - curvatures.sum(0) * mean**2, 16 * epsilon(mean.dtype) * squares)


def _inverse(A: Array, dtype: DType = None) -> Linear:
    """The inverse of A, whose diagonal is raised as far as its rounding in `dtype` demands."""
    diagonal = jnp.diagonal(A) + jnp.finfo(A.dtype).tiny ** 0.5

    def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
        jitter = 30 * state[1]
        return lax.linalg.cholesky(A + jnp.diag(jitter * diagonal), symmetrize_input=False), jitter

    start = jnp.full_like(A, jnp.nan), jnp.asarray(epsilon(dtype or A.dtype) / 8, A.dtype)
    factor, _ = lax.while_loop(lambda s: jnp.isnan(s[0][-1, -1]) & (s[1] < 1), attempt, start)
    return lambda r: cho_solve((factor, True), r)
