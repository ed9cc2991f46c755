"""Loops over sparse rows: on one, on pairs of them, and to make a few at a time dense."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from kernax.core.loops import at, put, tight_loop, turns
from kernax.operators.design import Sparse

DENSE_ENTRIES = 2**20  # the most numbers to make dense at once, unless one row has more
LANES = 32


def fold_row(
    X: Sparse, i: Array, fn: Callable[..., Array], start: Array, needed: Any = True
) -> Array:
    """Apply fn(so far, j, xᵢⱼ) to each stored entry of row i, or to none unless `needed`."""
    first = at(X.indptr, i)
    last = jnp.where(needed, at(X.indptr, i + 1), first)
    return lax.fori_loop(first, last, lambda p, a: fn(a, at(X.indices, p), at(X.data, p)), start)


def dense_rows(X: Array | Sparse, index: Array) -> Array:
    """These rows of X, as an array."""
    if not isinstance(X, Sparse):
        return jnp.take(X, index, axis=0, mode="clip")

    def fill(k: Array, out: Array) -> Array:
        return fold_row(X, at(index, k), lambda out, j, x: _set(out, k, j, x), out)

    return tight_loop(turns, 0, len(index), fill, jnp.zeros((len(index), X.shape[1]), X.data.dtype))


def map_dense(fn: Callable[[Array], Any], X: Array | Sparse, index: Array) -> Any:
    """fn of these rows as an array, in pieces that fit. It gives one result for each row."""
    pieces = _pieces(index, DENSE_ENTRIES // X.shape[1])
    results = lax.map(jax.checkpoint(lambda piece: fn(dense_rows(X, piece))), pieces)
    return jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:])[: len(index)], results)


def pair_sums(
    term: Callable[[Array, Array], Array], X: Sparse, rows: Array, Y: Sparse, columns: Array
) -> Array:
    """Σⱼ term(xⱼ, yⱼ) over the stored entries of x, for some rows x of X and y of Y.

    A few y at a time lie side by side in a dense table, so each entry of x is one vector operation.
    """
    groups = _pieces(columns, min(LANES, DENSE_ENTRIES // X.shape[1]))
    lanes, dtype = groups.shape[1], X.data.dtype

    def write(table: Array, group: Array, factor: int) -> Array:
        def one(k: Array, table: Array) -> Array:
            return fold_row(Y, at(group, k), lambda t, j, y: _set(t, j, k, factor * y), table)

        return turns(0, lanes, one, table)

    def compare(g: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        table = write(state[0], at(groups, g), 1)

        def one(k: Array, out: Array) -> Array:
            def add(total: Array, j: Array, x: Array) -> Array:
                return total + term(x, at(table, j))

            sums = fold_row(X, at(rows, k), add, jnp.zeros(lanes, dtype))
            return put(out, k * len(groups) + g, sums)

        out = turns(0, len(rows), one, state[1])
        table, out = lax.optimization_barrier((table, out))
        return write(table, at(groups, g), 0), out

    state = (
        jnp.zeros((X.shape[1], lanes), dtype),
        jnp.zeros((len(rows) * len(groups), lanes), dtype),
    )
    out = tight_loop(lambda: turns(0, len(groups), compare, state)[1])
    return out.reshape(len(rows), -1)[:, : len(columns)]


def distance_sums(
    size: Callable[[Array], Array], X: Sparse, rows: Array, Y: Sparse, columns: Array
) -> Array:
    """Σⱼ size(xⱼ − yⱼ), for an even `size` that is 0 at 0. No term is negative, so none cancels."""
    in_x = pair_sums(lambda x, y: size(x - y) * (x != 0), X, rows, Y, columns)
    only_in_y = pair_sums(lambda y, x: jnp.where(x == 0, size(y), 0), Y, columns, X, rows)
    return in_x + only_in_y.T


def _pieces(index: Array, size: int) -> Array:
    """The index in rows of equal length, `size` at most; its last entry fills the last row."""
    count = -(-len(index) // max(size, 1))
    return jnp.pad(index, (0, -len(index) % count), mode="edge").reshape(count, -1)


def _set(matrix: Array, i: Array, j: Array, value: Array) -> Array:
    return lax.dynamic_update_slice(matrix, value[None, None], (i, j), allow_negative_indices=False)
