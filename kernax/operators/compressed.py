"""Loops over the entries of a matrix in compressed rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from kernax.core.arrays import Real
from kernax.core.loops import at, put, tight_loop


class Compressed(NamedTuple):
    """SciPy's CSR arrays. Those of the transpose are its CSC arrays."""

    data: Array
    indices: Array
    indptr: Array

    def fold(self, i: Array, fn: Callable[..., Any], start: Any, needed: Real = True) -> Any:
        """start = fn(j, xᵢⱼ, start) for each entry of row i."""
        first = at(self.indptr, i)
        end = jnp.where(needed, at(self.indptr, i + 1), first)
        return lax.fori_loop(first, end, lambda p, a: fn(*self.entry(p), a), start)

    def entry(self, p: Array) -> tuple[Array, Array]:
        return at(self.indices, p), at(self.data, p)


def add_at(array: Array, i: Array, value: Array) -> Array:
    return put(array, i, at(array, i) + value)


def weighted_gram(A: Compressed, weights: Array, size: int, places: Array | None = None) -> Array:
    """Aᵀ·diag(weights)·A, in time proportional to the pairs of non-zeros that share a row.

    Column j goes to `places[j]`, or is left out if that is `size`.
    """
    width = size + (places is not None)

    def place(j: Array) -> Array:
        return j if places is None else at(places, j)

    def add_row(i: Array, flat: Array) -> Array:
        weight = at(weights, i)

        def add_pairs(j: Array, x: Array, flat: Array) -> Array:
            start, factor = place(j) * width, weight * x

            def add_pair(k: Array, other: Array, flat: Array) -> Array:
                return add_at(flat, start + place(k), factor * other)

            return A.fold(i, add_pair, flat, place(j) < size)

        return A.fold(i, add_pairs, flat, weight > 0)

    span, zero = (jnp.int32(0), jnp.int32(len(weights))), jnp.zeros(size * width, weights.dtype)
    return tight_loop(lambda: lax.fori_loop(*span, add_row, zero)).reshape(size, width)[:, :size]
