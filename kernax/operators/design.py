"""The design matrix X of a linear problem, dense or sparse, behind one set of operations."""

import abc
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from kernax.core.arrays import DType, by_row, cast, dot, float_type, owned
from kernax.core.inputs import as_array, finite
from kernax.core.parameters import enforce


class Design(eqx.Module):
    """An n × d matrix. Vectors may have a second axis, for several targets."""

    shape: eqx.AbstractVar[tuple[int, int]]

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


class Dense(Design):
    array: Array

    @property
    def shape(self) -> tuple[int, int]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.array.shape[0], self.array.shape[1]

    def times(self, w: Array) -> Array:
        return dot(self.array, w)

    def transpose_times(self, z: Array) -> Array:
        return dot(z.T, self.array).T

    def row_squares(self, weights: Array | None = None) -> Array:
        squares = self.array**2
        return squares.sum(1) if weights is None else dot(squares, weights)

    def column_squares(self, weights: Array | None = None) -> Array:
        squares = self.array**2
        return squares.sum(0) if weights is None else dot(weights.T, squares).T

    def toarray(self) -> Array:
        return self.array


class Sparse(Design):
    """SciPy's CSR arrays, without duplicates and with at least one entry, and each entry's row."""

    data: Array
    indices: Array
    indptr: Array
    rows: Array
    shape: tuple[int, int] = eqx.field(static=True)
    longest_row: int = eqx.field(static=True)  # rounded up to a power of two

    def times(self, w: Array) -> Array:
        return _scatter(self.data, w, self.indices, self.rows, self.shape[0])

    def transpose_times(self, z: Array) -> Array:
        return _scatter(self.data, z, self.rows, self.indices, self.shape[1])

    def row_squares(self, weights: Array | None = None) -> Array:
        weights = jnp.ones(self.shape[1], self.data.dtype) if weights is None else weights
        return _scatter(self.data**2, weights, self.indices, self.rows, self.shape[0])

    def column_squares(self, weights: Array | None = None) -> Array:
        weights = jnp.ones(self.shape[0], self.data.dtype) if weights is None else weights
        return _scatter(self.data**2, weights, self.rows, self.indices, self.shape[1])

    def toarray(self) -> Array:
        return jnp.zeros(self.shape, self.data.dtype).at[self.rows, self.indices].add(self.data)

    def tocsr(self) -> sparse.csr_array:
        """The matrix as SciPy holds it."""
        parts = (np.array(a) for a in (self.data, self.indices, self.indptr))
        return sparse.csr_array(tuple(parts), shape=self.shape)


def _scatter(data: Array, v: Array, source: Array, target: Array, size: int) -> Array:
    terms = v.at[source].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return jax.ops.segment_sum(by_row(data, terms) * terms, target, size, mode="promise_in_bounds")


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
    arrays = owned((data.astype(dtype or float_type(data, hint)), indices, indptr, rows))
    return Sparse(*arrays, X.shape, 1 << int(lengths.max(initial=1) - 1).bit_length())
