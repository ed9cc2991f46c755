"""Products with a matrix in compressed rows, as loops that store nothing for each non-zero."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from kernax.core.arrays import Real, by_row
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


@partial(jax.custom_jvp, nondiff_argnums=(3, 4, 5))
def product(A: Compressed, rows: Array, v: Array, size: int, transposed: bool, power: int) -> Array:
    """Av or Aᵀv, of length `size`, with A's entries raised to a power. `rows` holds their rows."""
    if jax.default_backend() == "cpu":
        return _looped(A, rows, v, size, transposed, power)
    return _scattered(A, rows, v, size, transposed, power)


@product.defjvp
def _product_jvp(size: int, transposed: bool, power: int, primals: Any, tangents: Any) -> Any:
    # A loop of varying length has no reverse mode.
    def scattered(A: Compressed, rows: Array, v: Array) -> Array:
        return _scattered(A, rows, v, size, transposed, power)

    return jax.jvp(scattered, primals, tangents)


def _scattered(
    A: Compressed, rows: Array, v: Array, size: int, transposed: bool, power: int
) -> Array:
    source, target = (rows, A.indices) if transposed else (A.indices, rows)
    return jax.ops.segment_sum(by_row(A.data**power, v) * v[source], target, size)


@partial(jax.jit, static_argnums=(3, 4, 5))
def _looped(A: Compressed, rows: Array, v: Array, size: int, transposed: bool, power: int) -> Array:
    """One flat loop, since a processor cannot predict where each row ends."""
    out = jnp.zeros((size, *v.shape[1:]), jnp.result_type(A.data, v))

    def spread(p: Array, out: Array) -> Array:
        j, x = A.entry(p)
        return add_at(out, j, x**power * at(v, at(rows, p)))

    def collect(p: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        (out, total, last), (j, x), i = carry, A.entry(p), at(rows, p)
        total = jnp.where(i == last, total, 0) + x**power * at(v, j)
        return put(out, i, total), total, i

    span = jnp.int32(0), jnp.int32(len(rows))
    if transposed:
        return tight_loop(lambda: lax.fori_loop(*span, spread, out))
    return tight_loop(lambda: lax.fori_loop(*span, collect, (out, out[0], span[0]))[0])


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
