"""Small operations on arrays, and on pytrees of arrays that share a leading axis of rows."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer

Point = Any  # an array, or a pytree of arrays
Points = Any  # the same, with a leading axis of rows on every leaf
Real = Any  # a Python number or an array, of NumPy or JAX
DType = Any


_probe = jax.jit(lambda: np.False_)


def type_of(*types: DType) -> np.dtype:
    """The type that JAX, as it is set now, uses for a mix of these."""
    return jax.dtypes.canonicalize_dtype(functools.reduce(jnp.promote_types, types))


def is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(tree))


def is_tracing() -> bool:
    """Whether a program is being staged out, as under `jit`, even with no traced argument."""
    return isinstance(_probe(), Tracer)


def is_float_array(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jnp.floating)


def float_type(*trees: Any) -> np.dtype:
    """The type to work in: that of the first tree with floats, and at least float32."""
    for tree in trees:
        if types := [leaf.dtype for leaf in jax.tree.leaves(tree) if is_float_array(leaf)]:
            return type_of(*types, np.float32)
    return type_of(float)


def epsilon(dtype: DType) -> float:
    return float(np.finfo(dtype).eps)


def cast(tree: Any, dtype: DType) -> Any:
    """Give every float array one type. Python floats already follow the arrays they meet."""
    return jax.tree.map(
        lambda a: a.astype(dtype) if is_float_array(a) and a.dtype != dtype else a, tree
    )


def count_rows(X: Points) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(jax.tree.leaves(X)[0])


def row_width(X: Points) -> int:
    return sum(math.prod(leaf.shape[1:]) for leaf in jax.tree.leaves(X))


def take_rows(X: Points, index: Any) -> Points:
    return jax.tree.map(lambda a: jnp.take(a, index, axis=0, mode="clip"), X)


def slice_rows(X: Points, start: Real, size: int) -> Points:
    """`size` rows from `start`, or the last `size` rows if those would run past the end."""
    return jax.tree.map(
        lambda a: lax.dynamic_slice_in_dim(a, start, size, allow_negative_indices=False), X
    )


def by_row(values: Array, like: Array) -> Array:
    """One value a row, shaped to broadcast against an n or n × c array."""
    return values.reshape(values.shape + (1,) * (like.ndim - values.ndim))


def any_in_row(flags: Array) -> Array:
    return flags.reshape(len(flags), -1).any(axis=1)


def tally(flags: Real) -> Array:
    """How many are true. XLA compiles a sum of floats far sooner than one of booleans."""
    exact = jnp.size(flags) <= 2**24
    return jnp.sum(flags, dtype=jnp.float32 if exact else jnp.int32).astype(jnp.int32)


def flagged_first(flag: Array) -> Array:
    """A permutation that brings the flagged entries to the front, in order, without a sort."""
    index = jnp.arange(len(flag), dtype=jnp.int32)
    flagged = jnp.cumsum(flag, dtype=jnp.int32)
    place = jnp.where(flag, flagged - 1, flagged[-1] + index - flagged)
    return jnp.zeros_like(index).at[place].set(index, unique_indices=True, mode="promise_in_bounds")


def choose(condition: Array, first: Any, second: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), first, second)


def dot(a: Real, b: Real) -> Array:
    """A matrix product in full precision, which accelerators give only when asked."""
    return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)


def divide(a: Real, b: Real) -> Array:
    """a / b, and 0 where b is 0, with finite gradients."""
    return jnp.where(b == 0, 0, a / jnp.where(b == 0, 1, b))


def owned(tree: Any) -> Any:
    """JAX arrays that later changes to the caller's NumPy arrays cannot reach."""
    return jax.tree.map(lambda a: _on_device(a) if isinstance(a, np.ndarray) else a, tree)


def _on_device(array: np.ndarray) -> Array:
    # JAX adopts a buffer that is aligned to 64 bytes, and would copy any other a second time.
    spare = np.empty(array.nbytes + 64, np.uint8)
    start = -spare.ctypes.data % 64
    copy = spare[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    with jax.ensure_compile_time_eval():  # so that it can still be checked inside `jit`
        return jax.device_put(copy)
