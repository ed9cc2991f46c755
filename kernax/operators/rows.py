"""The data one row at a time: dense, sparse, or in the feature space of a kernel."""

import abc
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax

from kernax.core.arrays import Real, by_row, dot, epsilon, float_type
from kernax.core.loops import at, put, tight_loop, turns
from kernax.operators.design import Dense, Design, Sparse
from kernax.operators.kernel_matrix import KernelMatrix
from kernax.operators.sparse_pairs import fold_row

Link = Callable[[Array], Array]
Body = Callable[[Array, Any], Any]

CACHE_BYTES = 2**24
AHEAD = 32  # rows that are brought into the cache together


def _same(w: Array) -> Array:
    return w


class Rows(eqx.Module):
    """n vectors xᵢ. One row costs time in proportion to the numbers stored for it."""

    @abc.abstractmethod
    def dot(self, i: Array, w: Array, link: Link = _same) -> Array:
        """xᵢ·link(w), for a link that acts entry by entry."""

    @abc.abstractmethod
    def add(self, i: Array, c: Array, w: Array) -> Array:
        """w + c·xᵢ, in place."""

    @abc.abstractmethod
    def times(self, w: Array) -> Array:
        """Every xᵢ·w."""

    @abc.abstractmethod
    def combine(self, z: Array) -> Array:
        """Σ zᵢxᵢ."""

    @abc.abstractmethod
    def squares(self) -> Array:
        """Every ‖xᵢ‖²."""

    @abc.abstractmethod
    def zero(self) -> Array:
        """The vector 0."""

    @property
    def density(self) -> float:
        """The cost of one row, over that of an operation on a whole vector."""
        return 1.0

    def inner(self, v: Array, w: Array) -> Array:
        """v·w."""
        return dot(v, w)

    def visit(self, order: Array, count: Real, body: Body, state: Any) -> Any:
        """state = body(k, state) for each k < count, where the k-th turn uses row order[k]."""
        return turns(0, count, body, state)

    def loop(self, fn: Callable[..., Any], *args: Any) -> Any:
        """fn(*args), compiled as suits a loop over these rows."""
        return tight_loop(fn, *args)


class MatrixRows(Rows):
    """The rows of an n × d matrix. In `dot` and `add`, w may be d × c, for c targets."""

    X: Any

    def times(self, w: Array) -> Array:
        return self.X.times(w)

    def combine(self, z: Array) -> Array:
        return self.X.transpose_times(z)

    def squares(self) -> Array:
        return self.X.row_squares()

    def zero(self) -> Array:
        return jnp.zeros(self.X.shape[1], float_type(self.X))


class DenseRows(MatrixRows):
    def dot(self, i: Array, w: Array, link: Link = _same) -> Array:
        return dot(at(self.X.array, i), link(w))

    def add(self, i: Array, c: Array, w: Array) -> Array:
        return w + by_row(at(self.X.array, i), w) * c

    def visit(self, order: Array, count: Real, body: Body, state: Any) -> Any:
        X = self.X.array
        # Along a long row, the processor reads ahead by itself.
        if X.size * X.dtype.itemsize <= CACHE_BYTES or X.shape[1] > 512:
            return turns(0, count, body, state)

        def touch(k: Array, largest: Array) -> Array:
            return jnp.maximum(largest, at(X, at(order, k))[:: 64 // X.dtype.itemsize].max())

        def some(group: Array, state: Any) -> Any:
            # Turns wait for one another, and so for each cache miss. These reads do not.
            first, stop = group * AHEAD, jnp.minimum((group + 1) * AHEAD, count)
            largest = turns(first, stop, touch, X[0, 0])
            # X holds no NaN, but XLA cannot know that, so it keeps the reads.
            return turns(first + jnp.isnan(largest), stop, body, state)

        return turns(0, -(-count // AHEAD), some, state)


class SparseRows(MatrixRows):
    def dot(self, i: Array, w: Array, link: Link = _same) -> Array:
        return fold_row(
            self.X, i, lambda total, j, x: total + x * link(at(w, j)), jnp.zeros_like(w[0])
        )

    def add(self, i: Array, c: Array, w: Array) -> Array:
        return fold_row(self.X, i, lambda w, j, x: put(w, j, at(w, j) + c * x), w, jnp.any(c != 0))

    @property
    def density(self) -> float:
        return len(self.X.data) / (self.X.shape[0] * self.X.shape[1])


class KernelRows(Rows):
    """Feature vectors φ(xᵢ). The vector Σ aᵢφ(xᵢ) is held as the 2 × n array (a, Ka)."""

    K: KernelMatrix
    diagonal: Array

    def dot(self, i: Array, w: Array, link: Link = _same) -> Array:
        return link(at(w[1], i))

    def add(self, i: Array, c: Array, w: Array) -> Array:
        def moved() -> Array:
            column = self.K.take(columns=i[None]).dense()[:, 0]
            return w + c * jnp.stack([jnp.arange(len(column)) == i, column])

        return lax.cond(c != 0, moved, lambda: w)

    def times(self, w: Array) -> Array:
        return w[1]

    def combine(self, z: Array) -> Array:
        return jnp.stack([z, self.K.times(z)])

    def squares(self) -> Array:
        return self.diagonal

    def zero(self) -> Array:
        return jnp.zeros((2, len(self.diagonal)), self.diagonal.dtype)

    def inner(self, v: Array, w: Array) -> Array:
        return dot(v[0], w[1])

    def loop(self, fn: Callable[..., Any], *args: Any) -> Any:
        return fn(*args)  # a column of K is work enough for XLA's libraries


def rows_of(X: Design) -> MatrixRows:
    assert isinstance(X, Dense | Sparse)
    return SparseRows(X) if isinstance(X, Sparse) else DenseRows(X)


def centred(rows: Rows, weights: Array) -> tuple[Array, Array]:
    """The rows' weighted mean m, and a bound on each ‖xᵢ − m‖² that allows for rounding."""
    mean, squares = rows.combine(weights / weights.sum()), rows.squares()
    about_mean = squares - 2 * rows.times(mean) + rows.inner(mean, mean)
    return mean, jnp.maximum(about_mean, 0) + 4 * epsilon(squares.dtype) * squares
