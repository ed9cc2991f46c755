"""The design matrix X of a linear problem, dense or sparse, behind one set of operations."""

import abc
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy import sparse

from kernax.core.arrays import (
    DType,
    Real,
    by_row,
    cast,
    dot,
    flagged_first,
    float_type,
    owned,
    slice_rows,
    tally,
)
from kernax.core.inputs import as_array, finite
from kernax.core.parameters import enforce
from kernax.operators.compressed import Compressed, weighted_gram

BLOCK_ENTRIES = 2**17  # of a block that stays in the cache


class Design(eqx.Module):
    """An n × d matrix. Vectors may have a second axis, for several targets."""

    if TYPE_CHECKING:

        @property
        def shape(self) -> tuple[int, int]: ...

    @property
    def entries(self) -> int:
        """How many numbers are stored."""
        return jax.tree.leaves(self)[0].size

    @abc.abstractmethod
    def times(self, w: Array) -> Array:
        """Xw."""

    @abc.abstractmethod
    def transpose_times(self, z: Array) -> Array:
        """Xᵀz."""

    @abc.abstractmethod
    def row_squares(self, weights: Array | None = None) -> Array:
        """Σⱼ weightsⱼ·xᵢⱼ² for each row: without weights, its squared norm."""

    @abc.abstractmethod
    def column_squares(self, weights: Array | None = None) -> Array:
        """Σᵢ weightsᵢ·xᵢⱼ² for each column: without weights, its squared norm."""

    @abc.abstractmethod
    def toarray(self) -> Array:
        """The whole matrix, dense."""

    @abc.abstractmethod
    def row_gram(self, weights: Array) -> Array:
        """X·diag(weights)·Xᵀ, which is n × n."""

    @abc.abstractmethod
    def gram(
        self, weights: Array, centre: Real = 0.0, columns: Array | None = None, dtype: DType = None
    ) -> Array:
        """Σᵢ weightsᵢ·(xᵢ − centre)(xᵢ − centre)ᵀ, on some distinct columns or on all.

        Dense blocks are multiplied in `dtype`. Rows of zero weight cost nothing, so there is no
        reverse-mode derivative.
        """


class Dense(Design):
    array: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.array.shape[0], self.array.shape[1]

    def times(self, w: Array) -> Array:
        return dot(self.array, w)

    def transpose_times(self, z: Array) -> Array:
        return dot(z.T, self.array).T

    def row_squares(self, weights: Array | None = None) -> Array:
        w = jnp.ones(self.shape[1], self.array.dtype) if weights is None else weights

        def fill(total: Array, squares: Array, start: Real, _: Array) -> Array:
            return lax.dynamic_update_slice_in_dim(total, dot(squares, w), start, 0)

        return self._fold_squares(fill, jnp.zeros((self.shape[0], *w.shape[1:]), w.dtype))

    def column_squares(self, weights: Array | None = None) -> Array:
        s = jnp.ones(self.shape[0], self.array.dtype) if weights is None else weights

        def add(total: Array, squares: Array, start: Real, unseen: Array) -> Array:
            part = jnp.where(by_row(unseen, s), slice_rows(s, start, len(squares)), 0)
            return total + dot(part.T, squares).T

        return self._fold_squares(add, jnp.zeros((self.shape[1], *s.shape[1:]), s.dtype))

    def toarray(self) -> Array:
        return self.array

    def row_gram(self, weights: Array) -> Array:
        n, d = self.shape
        size = min(d, max(BLOCK_ENTRIES // n, 256))

        def add(k: Array, total: Array) -> Array:
            start, unseen = _window(k, size, d)
            root = jnp.sqrt(unseen * slice_rows(weights, start, size))
            block = root * lax.dynamic_slice_in_dim(self.array, start, size, 1)
            return total + dot(block, block.T)

        return lax.fori_loop(0, -(-d // size), add, jnp.zeros((n, n), weights.dtype))

    def gram(
        self, weights: Array, centre: Real = 0.0, columns: Array | None = None, dtype: DType = None
    ) -> Array:
        n, width = self.shape[0], self.shape[1] if columns is None else len(columns)
        size = min(max(BLOCK_ENTRIES // width, width), max(n // 8, 128), n)
        order, count = jnp.pad(flagged_first(weights > 0), (0, size)), tally(weights > 0)

        def add(k: Array, total: Array) -> Array:
            rows = slice_rows(order, k * size, size)
            root = jnp.sqrt(
                jnp.where(k * size + jnp.arange(size) < count, gather(weights, rows), 0)
            )
            block = gather(self.array, rows if columns is None else (rows[:, None], columns))
            block = (root[:, None] * (block - centre)).astype(dtype or weights.dtype)
            return total + dot(block.T, block)

        return lax.fori_loop(0, -(-count // size), add, jnp.zeros((width, width), weights.dtype))

    def _fold_squares(self, fn: Callable[..., Array], total: Array) -> Array:
        """Square X a block at a time, so as not to copy it."""
        n, d = self.shape
        size = min(n, max(BLOCK_ENTRIES // d, 1))

        def visit(k: Array, total: Array) -> Array:
            start, unseen = _window(k, size, n)
            return fn(total, slice_rows(self.array, start, size) ** 2, start, unseen)

        return lax.fori_loop(0, -(-n // size), visit, total)


class Sparse(Design):
    """SciPy's CSR arrays, without duplicates and with at least one entry, and each entry's row.

    Column j has the entries `by_column[column_starts[j] : column_starts[j + 1]]`.
    """

    data: Array
    indices: Array
    indptr: Array
    rows: Array
    by_column: Array
    column_starts: Array
    shape: tuple[int, int] = eqx.field(static=True)  # pyright: ignore[reportIncompatibleMethodOverride]

    @property
    def compressed(self) -> Compressed:
        return Compressed(self.data, self.indices, self.indptr)

    def transposed(self) -> Compressed:
        data, rows = gather(self.data, self.by_column), gather(self.rows, self.by_column)
        return Compressed(data, rows, self.column_starts)

    def times(self, w: Array) -> Array:
        return _product(self.data, w, self.indices, self.rows, self.shape[0])

    def transpose_times(self, z: Array) -> Array:
        return _product(self.data, z, self.rows, self.indices, self.shape[1])

    def row_squares(self, weights: Array | None = None) -> Array:
        weights = jnp.ones(self.shape[1], self.data.dtype) if weights is None else weights
        return _product(self.data**2, weights, self.indices, self.rows, self.shape[0])

    def column_squares(self, weights: Array | None = None) -> Array:
        weights = jnp.ones(self.shape[0], self.data.dtype) if weights is None else weights
        return _product(self.data**2, weights, self.rows, self.indices, self.shape[1])

    def toarray(self) -> Array:
        return jnp.zeros(self.shape, self.data.dtype).at[self.rows, self.indices].add(self.data)

    def row_gram(self, weights: Array) -> Array:
        return weighted_gram(self.transposed(), weights, self.shape[0])

    def gram(
        self, weights: Array, centre: Real = 0.0, columns: Array | None = None, dtype: DType = None
    ) -> Array:
        size, places, sums = self.shape[1], None, self.transpose_times(weights)
        if columns is not None:
            size, sums = len(columns), sums[columns]
            places = jnp.full(self.shape[1], size, jnp.int32)
            places = places.at[columns].set(jnp.arange(size, dtype=jnp.int32))
        centre = jnp.broadcast_to(centre, (size,))
        overlap = jnp.outer(centre, sums - weights.sum() * centre / 2)
        return weighted_gram(self.compressed, weights, size, places) - (overlap + overlap.T)

    def tocsr(self) -> sparse.csr_array:
        """The matrix as SciPy holds it."""
        parts = (np.array(a) for a in (self.data, self.indices, self.indptr))
        return sparse.csr_array(tuple(parts), shape=self.shape)


def gather(array: Array, index: Any) -> Array:
    """array[index], for an index known to be in range."""
    return jnp.asarray(array).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _product(data: Array, v: Array, source: Array, target: Array, size: int) -> Array:
    """Each entry times v at its source, summed at its target."""
    terms = by_row(data, v) * gather(v, source)
    return jax.ops.segment_sum(terms, target, size, mode="promise_in_bounds")


def _window(k: Array, size: int, total: int) -> tuple[Array, Array]:
    """Where block k starts, and which of its places are new: the last overlaps the one before."""
    start = jnp.minimum(k * size, total - size)
    return start, start + jnp.arange(size) >= k * size


def design(X: Array | Sparse) -> Design:
    """The operator for what `as_matrix` returned."""
    return X if isinstance(X, Design) else Dense(X)


def as_matrix(X: Any, name: str, *, hint: Any = None, dtype: DType = None) -> Array | Sparse:
    """A user's matrix as an n × d array or a `Sparse`; a vector is one column.

    Its type is `dtype`, or else its own, or for integers that of `hint`.
    """
    if isinstance(X, Sparse):
        return cast(X, dtype or X.data.dtype)
    if sparse.issparse(X):
        return _from_scipy(X.reshape(-1, 1) if X.ndim == 1 else X, name, hint, dtype)
    X = as_array(X, name)
    if X.ndim not in (1, 2):
        raise ValueError(f"{name} must be a matrix with one row for each point, not {X.shape}.")
    enforce(finite(X, name))
    X = X[:, None] if X.ndim == 1 else X
    return owned(cast(X if X.dtype.kind == "f" else X.astype(float), dtype or float_type(X, hint)))


def _from_scipy(X: Any, name: str, hint: Any, dtype: DType) -> Sparse:
    X = sparse.csr_array(X)
    if max(X.nnz, *X.shape) >= 2**31:
        raise ValueError(f"{name} is too large: its sizes and non-zeros must each be under 2**31.")
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    data, indices, indptr = as_array(X.data, name), X.indices, X.indptr
    enforce(finite(data, name))
    if not len(data):  # one stored zero, since nothing can be gathered from an empty array
        data, indices, indptr = np.zeros(1, data.dtype), np.zeros(1), np.arange(len(indptr)) > 0
    indices, indptr = indices.astype(np.int32), indptr.astype(np.int32)
    lengths = np.diff(indptr)
    rows = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    entries = sparse.csr_array((np.arange(len(data), dtype=np.int32), indices, indptr), X.shape)
    entries = entries.tocsc()
    data = data.astype(dtype or float_type(data, hint), copy=False)
    arrays = owned((data, indices, indptr, rows, entries.data, entries.indptr.astype(np.int32)))
    return Sparse(*arrays, shape=X.shape)
