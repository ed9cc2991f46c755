"""The kernel matrix, its diagonal and its products, for users' data."""

import functools
from typing import Any

import jax
import numpy as np
from jax import Array
from scipy import sparse

from kernax.core.arrays import DType, Points, cast, count_rows, float_type, is_traced, type_of
from kernax.core.inputs import as_array, as_points, check_alike, finite
from kernax.core.parameters import enforce, result_shape
from kernax.kernels.base import Kernel, as_kernel
from kernax.kernels.given import Precomputed
from kernax.operators.design import Sparse, as_matrix
from kernax.operators.kernel_matrix import KernelMatrix
from kernax.operators.sparse_kernels import sparse_diagonal


def gram(kernel: Any, X: Any, Y: Any = None) -> Array:
    """The n × m matrix of k(xᵢ, yⱼ), for n rows X and m rows Y (by default X).

    >>> kx.gram(kx.kernels.linear(), [[1, 0], [1, 2]]).tolist()
    [[1.0, 1.0], [1.0, 5.0]]
    """
    return _gram(*prepare(kernel, X, Y))


def diagonal(kernel: Any, X: Any) -> Array:
    """The n values k(xᵢ, xᵢ), for n rows X.

    >>> kx.diagonal(kx.kernels.linear(), [[1, 0], [1, 2]]).tolist()
    [1.0, 5.0]
    """
    kernel, X, _, dtype = prepare(kernel, X)
    return self_similarities(kernel, X, dtype)


def matvec(kernel: Any, X: Any, Y: Any, v: Any) -> Array:
    """k(X, Y)·v for v of shape m or m × c, in linear memory, as is its gradient.

    Rows of Y at which v is zero cost nothing.

    >>> kx.matvec(kx.kernels.linear(), [[1, 0], [1, 2]], [[1, 1]], [2]).tolist()
    [2.0, 6.0]
    """
    v = as_array(v, "v")
    enforce(finite(v, "v"))
    kernel, X, Y, dtype = prepare(kernel, X, Y, v)
    m = count_rows(X if Y is None else Y)
    if v.ndim not in (1, 2) or len(v) != m:
        raise ValueError(f"v must have shape ({m},) or ({m}, c) to match Y, not {v.shape}.")
    return kernel_product(kernel, X, Y, v.astype(dtype))


def prepare(kernel: Any, X: Any, Y: Any = None, hint: Any = None) -> tuple[Any, ...]:
    """A checked kernel, X and Y in one precision, and that precision.

    It is that of the points; if they hold no floats, the kernel's, or else the hint's.
    """
    kernel, X = as_kernel(kernel), as_data(X, "X")
    if Y is not None:
        Y = as_data(Y, "Y")
        check_alike(outline(X), outline(Y), "X and Y")
    dtype = float_type((X, Y), kernel, hint)
    kernel, X, Y = cast((kernel, X, Y), dtype)
    check_points(kernel, X)
    if Y is not None:
        check_points(kernel, Y)
    return kernel, X, Y, dtype


def as_data(X: Any, name: str, *, allow_empty: bool = False) -> Points:
    """A user's points, which may be the rows of a SciPy sparse matrix."""
    if not (sparse.issparse(X) or isinstance(X, Sparse)):
        return as_points(X, name, allow_empty=allow_empty)
    if 0 in (X.shape[1:] if allow_empty else X.shape):
        raise ValueError(f"{name} is empty, with shape {X.shape}; pass at least one point.")
    return as_matrix(X, name)


def outline(X: Points) -> Points:
    """Points as they are, or the shape and type that sparse ones would have if dense."""
    return jax.ShapeDtypeStruct(X.shape, X.data.dtype) if isinstance(X, Sparse) else X


def check_points(kernel: Kernel, X: Points) -> None:
    """Refuse a kernel that does not take these points to one number."""
    leaves, structure = jax.tree.flatten((kernel, outline(X)))
    _check_signature(structure, tuple((np.shape(a), getattr(a, "dtype", float)) for a in leaves))
    if isinstance(kernel, Precomputed) and not is_traced(X):
        size, rows = len(kernel.matrix), np.asarray(X)
        enforce([((rows >= 0) & (rows < size), f"X must hold row numbers of K, 0 to {size - 1}.")])


@functools.lru_cache(maxsize=256)
def _check_signature(structure: Any, leaves: tuple[Any, ...]) -> None:
    kernel, X = structure.unflatten(
        jax.ShapeDtypeStruct(shape, type_of(float), weak_type=True)
        if dtype is float
        else jax.ShapeDtypeStruct(shape, dtype)
        for shape, dtype in leaves
    )
    x = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape[1:], a.dtype), X)
    value = result_shape(kernel, x, x, name="The kernel")
    if getattr(value, "shape", None) != () or value.dtype.kind == "c":
        raise ValueError(
            f"kernel must return one real scalar for two single points, but it returns {value}; "
            "sum over the features inside it."
        )
    try:
        with jax.enable_x64(True):
            jax.eval_shape(lambda *parts: Kernel.__call__(*cast(parts, "float64")), kernel, x, x)
    except TypeError as error:
        raise TypeError(
            "The kernel must accept float64 too, since certificates use it; pass the arrays "
            f"that it closes over in **params. ({error})"
        ) from None


@functools.partial(jax.jit, static_argnames="dtype")
def _gram(kernel: Kernel, X: Points, Y: Points, dtype: DType) -> Array:
    return KernelMatrix.of(kernel, X, Y, dtype).dense()


@functools.partial(jax.jit, static_argnames="dtype")
def self_similarities(kernel: Kernel, X: Points, dtype: DType) -> Array:
    if isinstance(X, Sparse):
        return sparse_diagonal(kernel, X).astype(dtype)
    return jax.vmap(lambda x: kernel.formula(x, x))(X).astype(dtype)


@jax.jit
def kernel_product(kernel: Kernel, X: Points, Y: Points, v: Array) -> Array:
    return KernelMatrix.of(kernel, X, Y, v.dtype) @ v
