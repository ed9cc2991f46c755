"""The linear system of weighted kernel ridge, which Newton steps and derivatives also solve."""

import abc
import math

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jax.scipy import linalg

from kernax.core.arrays import DType, Real, by_row, divide, dot, epsilon
from kernax.linalg.conjugate_gradients import System
from kernax.linalg.pivoted_cholesky import pivoted_cholesky
from kernax.operators.kernel_matrix import KernelMatrix

FACTOR_BYTES = 2**28  # the most that a low-rank factor may take
DENSE_BYTES = 2**32  # the most that a stored kernel matrix may take


class Inverse(eqx.Module):
    """About (K + λ/w)⁻¹ on the rows where w is positive, and zero on the others."""

    @abc.abstractmethod
    def __call__(self, r: Array) -> Array: ...


class DenseInverse(Inverse):
    factors: tuple[Array, Array | None]  # Cholesky's, or LU's with its pivots
    root: Array  # √w

    def __init__(self, K: Array, w: Array, lam: Real, definite: bool) -> None:
        self.root = jnp.sqrt(w)
        A = self.root[:, None] * K * self.root
        # Rounding can push an eigenvalue of a singular K just below zero.
        size = jnp.diagonal(A)
        jitter = 4 * math.sqrt(len(K)) * epsilon(K.dtype) * (abs(size) + abs(size).mean())
        shift = jnp.maximum(lam, jitter)
        A += jnp.diag(jnp.where(shift > 0, shift, 1))
        self.factors = (
            (linalg.cho_factor(A, lower=True)[0], None) if definite else linalg.lu_factor(A)
        )

    def __call__(self, r: Array) -> Array:
        root, (factor, pivots) = by_row(self.root, r), self.factors
        if pivots is None:
            return root * linalg.cho_solve((factor, True), root * r)
        return root * linalg.lu_solve((factor, pivots), root * r)


class LowRankInverse(Inverse):
    """(FᵀF + λ/w)⁻¹, by Woodbury's identity."""

    F: Array
    inverse_diagonal: Array
    core: Array

    def __init__(self, F: Array, w: Array, lam: Real) -> None:
        # The identity cancels if λ is lost in the rounding of FᵀF.
        floor = 10 * epsilon(F.dtype) * jnp.sum(w * F**2)
        self.F, self.inverse_diagonal = F, divide(w, jnp.maximum(lam, floor))
        core = jnp.eye(len(F), dtype=F.dtype) + dot(F * self.inverse_diagonal, F.T)
        self.core = jnp.linalg.cholesky(core)

    def __call__(self, r: Array) -> Array:
        scale = by_row(self.inverse_diagonal, r)
        inner = linalg.cho_solve((self.core, True), dot(self.F, scale * r))
        return scale * (r - dot(inner.T, self.F).T)


class Curvature(eqx.Module):
    """What is kept of K to solve systems in it: all of it, or its tiles and a low-rank factor."""

    K: KernelMatrix | Array
    factor: Array | None
    diagonal: Array
    definite: bool = eqx.field(static=True)

    def __init__(
        self,
        K: KernelMatrix,
        diagonal: Array,
        w: Array,
        rank: int | None,
        definite: bool,
        sketch: KernelMatrix | None = None,
    ) -> None:
        """`rank` None stores the matrix; otherwise the factor is made from `sketch`, or from K.

        `definite` says that K is valid by construction.
        """
        self.diagonal, self.definite = diagonal, definite
        if rank is None:
            self.K, self.factor = K.dense(), None
        else:
            factor = pivoted_cholesky(K if sketch is None else sketch, diagonal, w, rank)
            self.K, self.factor = K, jnp.where(jnp.isfinite(factor), factor, 0).astype(w.dtype)

    def times(self, v: Array) -> Array:
        return self.K.times(v) if isinstance(self.K, KernelMatrix) else dot(self.K, v)

    def system(self, w: Array, lam: Real, centred: bool, cautious: bool = False) -> "KernelSystem":
        """If `cautious`, the diagonal that a factor misses is added to λ/w, which may be tiny."""
        if isinstance(self.K, KernelMatrix):
            assert self.factor is not None
            missed = abs(self.diagonal - jnp.sum(self.factor**2, axis=0))
            inverse = LowRankInverse(
                self.factor, w / (1 + w * missed / lam) if cautious else w, lam
            )
        else:
            inverse = DenseInverse(self.K, w, lam, self.definite)
        return KernelSystem(self, inverse, w, lam, inverse(jnp.ones_like(w)) if centred else None)


class KernelSystem(System):
    """(K + λ/w)·a + b = r on the rows where w > 0, with a = 0 on the others.

    If centred, Σa = 0, and otherwise b = 0. The image of a is Ka.
    """

    curvature: Curvature
    inverse: Inverse
    w: Array
    lam: Real
    inverse_ones: Array | None

    def shift(self, a: Array) -> Array:
        return by_row(divide(self.lam, self.w), a) * a

    def multiply(self, x: Array) -> tuple[Array, Array]:
        image = self.curvature.times(x)
        return image + self.shift(x), image

    def precondition(self, residual: Array) -> tuple[Array, Array, Array]:
        if self.inverse_ones is None:
            return self.inverse(residual), jnp.zeros_like(residual[0]), residual
        ones = by_row(self.inverse_ones, residual)
        b = divide(jnp.sum(ones * residual, 0), ones.sum())
        a = self.inverse(residual - b)
        return a - ones * divide(a.sum(0), ones.sum()), b, residual - b  # Σa = 0 to rounding

    def error(self, residual: Array) -> Array:
        """½Σw·r², which is the duality gap of the ridge problem."""
        w = by_row(self.w, residual)
        if self.inverse_ones is not None:
            residual -= divide(jnp.sum(w * residual, 0), w.sum())
        return jnp.sum(w * residual**2) / 2


def affordable_rank(n: int, dtype: DType, effort: float) -> int:
    """effort·√n, at which a factor costs a fixed number of products, within the memory budget."""
    return max(1, min(n, int(effort * math.sqrt(n)), FACTOR_BYTES // (n * dtype.itemsize)))


def can_store(n: int, dtype: DType) -> bool:
    return n * n * dtype.itemsize <= DENSE_BYTES
