"""Kernels that the user gives whole: as a function of two points, or as a matrix."""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from kernax.core.arrays import Point, float_type
from kernax.core.inputs import as_array, finite
from kernax.core.parameters import Function, Requirement
from kernax.kernels.base import Custom, Kernel, Validity


class Precomputed(Kernel):
    matrix: Array

    def formula(self, x: Point, y: Point) -> Array:
        if jnp.size(x) != 1 or not jnp.issubdtype(x.dtype, jnp.integer):
            raise TypeError(
                "The points of a precomputed kernel are row numbers; pass X = arange(len(K))."
            )
        entries = self.matrix.at[x.reshape(()), y.reshape(())]
        return entries.get(mode="fill", fill_value=jnp.nan, wrap_negative_indices=False)

    @property
    def validity(self) -> Validity:
        return Validity.UNKNOWN

    def requirements(self) -> Iterable[Requirement]:
        return finite(self.matrix, "K")


def custom(fn: Callable[..., Any], /, **params: Any) -> Kernel:
    """fn(x, y, **params): any pure function of two single points that returns one number.

    Float and array parameters can be differentiated, and new values do not recompile.
    Integers, booleans, strings and functions are static.

    >>> overlap = kx.kernels.custom(lambda x, y, weight: weight * jnp.sum(x == y), weight=0.5)
    >>> float(overlap([1, 2, 3], [1, 0, 3]))
    1.0
    """
    return Custom(Function(fn, params))


def precomputed(K: Any) -> Kernel:
    """k(i, j) = K[i, j] for an n × n matrix K. The points are row numbers.

    >>> float(kx.kernels.precomputed([[2, 1], [1, 3]])(1, 1))
    3.0
    """
    K = as_array(K, "K")
    if K.ndim != 2 or K.shape[0] != K.shape[1]:
        raise ValueError(f"K must be a square matrix, but has shape {K.shape}.")
    return Precomputed(jax.device_put(K.astype(float_type(K))))
