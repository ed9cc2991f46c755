"""A kernel matrix that is never stored: its blocks and products are computed in tiles."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from kernax.core.arrays import (
    DType,
    Points,
    Real,
    any_in_row,
    by_row,
    cast,
    count_rows,
    dot,
    epsilon,
    flagged_first,
    slice_rows,
    take_rows,
    tally,
)
from kernax.kernels.base import Kernel
from kernax.operators.blocks import Embedded, block, embed, expansion_error, without_points
from kernax.operators.design import Sparse
from kernax.operators.sparse_kernels import on_row_numbers

TILE_ENTRIES = 2**19  # a tile this large stays in cache and still keeps every core busy
TILE_COLUMNS = 256
ALLOWED_ERROR = {"float32": 2e-5, "float64": 2e-12}  # beyond it, distances are taken with care


class KernelMatrix(eqx.Module):
    """k(X, Y). A `rough` one has float32 blocks and no guard against cancellation.

    Solvers use rough blocks to find their way; no certificate rests on them.
    """

    kernel: Kernel
    rows: Embedded
    columns: Embedded
    dtype: DType = eqx.field(static=True)
    rough: bool = eqx.field(static=True)
    allowed_error: Real

    @staticmethod
    def of(kernel: Kernel, X: Points, Y: Points, dtype: DType, rough: bool = False) -> Any:
        """k(X, Y), or k(X, X) if Y is None."""
        if isinstance(X, Sparse) or isinstance(Y, Sparse):
            kernel, X, Y = on_row_numbers(kernel, X, Y, _dense_gram)
        sets = embed(kernel, (X,) if Y is None else (X, Y))
        dtype = np.dtype("float32" if rough else dtype)
        kernel, sets = cast((kernel, without_points(sets) if rough else sets), dtype)
        return KernelMatrix(kernel, sets[0], sets[-1], dtype, rough, ALLOWED_ERROR[dtype.name])

    @property
    def shape(self) -> tuple[int, int]:
        return count_rows(self.rows), count_rows(self.columns)

    def take(self, rows: Array | None = None, columns: Array | None = None) -> "KernelMatrix":
        """The submatrix at these row and column numbers; None keeps them all."""
        return dataclasses.replace(
            self,
            rows=self.rows if rows is None else take_rows(self.rows, rows),
            columns=self.columns if columns is None else take_rows(self.columns, columns),
        )

    def within(self, error: Array) -> "KernelMatrix":
        """The same matrix, with no more cancellation than this relative error, if that is less."""
        error = jnp.maximum(jnp.fmin(error, self.allowed_error), 4 * epsilon(self.dtype))
        return dataclasses.replace(self, allowed_error=error)

    def dense(self) -> Array:
        """The whole matrix, stored."""
        n, m = self.shape
        height = _even(n, max(8, 4 * TILE_ENTRIES // m))
        return self._by_row_tiles(
            lambda rows: self._tile(rows, self.columns, lambda K: K),
            jnp.zeros((n, m), self.dtype),
            height,
            0,
            n,
        )

    def times(self, v: Array, row_count: Real = None, from_end: bool = False) -> Array:
        """K·v, skipping the columns where v is zero. There is no reverse derivative.

        With `row_count`, only so many rows are sure to be filled: the first, or the last.
        """
        n, m = self.shape
        height, width = _tile_shape(n, m)
        if (height, width) == (n, m) and m <= 2 * TILE_COLUMNS:
            zero = jnp.zeros((n, *v.shape[1:]), v.dtype)
            product = functools.partial(self._tile_product, self.rows, self.columns, v)
            return lax.cond(tally(v != 0) > 0, product, lambda: zero)
        used = any_in_row(v != 0)
        order = jnp.pad(flagged_first(used), (0, -m % width))
        columns = take_rows(self.columns, order)
        v = jnp.where(by_row(jnp.arange(len(order)) < m, v), take_rows(v, order), 0)

        def row_tile(rows: Embedded) -> Array:
            def add(tile: Array, total: Array) -> Array:
                part = slice_rows((columns, v), tile * width, width)
                return total + self._tile_product(rows, *part)

            zero = jnp.zeros((height, *v.shape[1:]), v.dtype)
            return lax.fori_loop(0, -(-tally(used) // width), add, zero)

        out = jnp.zeros((n, *v.shape[1:]), v.dtype)
        count = n if row_count is None else row_count
        return self._by_row_tiles(row_tile, out, height, n - count if from_end else 0, count)

    def product_error(self, v: Array, diagonal: Array) -> Array:
        """A generous bound on the error in each entry of K·v; infinite if none is known."""
        size = jnp.sqrt(abs(diagonal))
        terms = size * abs(v)  # |Kᵢⱼvⱼ| ≤ sizeᵢ·termsⱼ
        rounding = 1000 * epsilon(self.dtype) * jnp.linalg.norm(terms)
        return size * (
            rounding
            + 30 * expansion_error(self.kernel, self.rows, self.columns, jnp.inf) * terms.max()
        )

    def __matmul__(self, v: Array) -> Array:
        """K·v, with derivatives of any order in memory linear in the rows and columns."""
        return _product(self, v)

    def between(self, rows: Array, columns: Array, v: Array) -> Array:
        """K·v on the flagged rows, for a v that is zero off the flagged columns and stays so.

        It costs only those rows times those columns, and so do its derivatives.
        """
        down, across = flagged_first(rows), flagged_first(columns)
        product = self.take(down, across)._checkpointed_product(
            take_rows(v, across), tally(rows), tally(columns)
        )
        return jnp.zeros_like(product).at[down].set(product, unique_indices=True)

    def _checkpointed_product(self, v: Array, row_count: Real = None, count: Real = None) -> Array:
        """K·v by loops of fixed length, leaving out tiles past the counts of rows and columns."""
        n, m = self.shape
        height, width = _tile_shape(n, m)
        if row_count is not None:  # few rows are often wanted
            height, width = _even(n, 2 * TILE_COLUMNS), _even(m, 4 * TILE_COLUMNS)
        v = jnp.pad(v, [(0, -m % width)] + [(0, 0)] * (v.ndim - 1))
        column_tiles = _stack_tiles((self.columns, v), m, width), jnp.arange(0, m, width)
        zero = jnp.zeros((height, *v.shape[1:]), v.dtype)

        def unless_past(start: Array, limit: Real, compute: Callable[[], Array]) -> Array:
            if limit is None:
                return compute()
            return lax.cond(start < limit, jax.checkpoint(compute), lambda: zero)

        @jax.checkpoint
        def row_tile(tile: tuple[Embedded, Array]) -> Array:
            rows, top = tile

            @jax.checkpoint
            def term(part: Any, left: Array) -> Array:
                return unless_past(left, count, lambda: self._tile_product(rows, *part))

            def total() -> Array:
                return lax.scan(lambda sum, part: (sum + term(*part), None), zero, column_tiles)[0]

            return unless_past(top, row_count, total)

        row_tiles = _stack_tiles(self.rows, n, height), jnp.arange(0, n, height)
        return lax.map(row_tile, row_tiles).reshape(-1, *v.shape[1:])[:n]

    def _by_row_tiles(
        self,
        compute: Callable[[Embedded], Array],
        out: Array,
        height: int,
        first: Real,
        count: Real,
    ) -> Array:
        if height == len(out):
            return compute(self.rows)

        def fill(tile: Array, out: Array) -> Array:
            # The last tile overlaps the one before it, which saves padding.
            start = first + tile * height
            values = compute(slice_rows(self.rows, start, height))
            return lax.dynamic_update_slice_in_dim(
                out, values, start, 0, allow_negative_indices=False
            )

        return lax.fori_loop(0, -(-count // height), fill, out)

    def _tile_product(self, rows: Embedded, columns: Embedded, v: Array) -> Array:
        w = v.astype(self.dtype)
        # XLA fuses a sum with the block before it, and a matrix-vector product it does not.
        if w.size == len(w):
            product = self._tile(rows, columns, lambda K: jnp.sum(K * w.reshape(1, -1), axis=1))
        else:
            product = self._tile(rows, columns, lambda K: dot(K, w))
        return product.reshape(-1, *v.shape[1:]).astype(v.dtype)

    def _tile(self, rows: Embedded, columns: Embedded, use: Callable[[Array], Array]) -> Array:
        def compute(careful: bool) -> Array:
            return use(block(self.kernel, rows, columns, careful).astype(self.dtype))

        error = 0.0 if self.rough else expansion_error(self.kernel, rows, columns, 0.0)
        if isinstance(error, float):
            return compute(False)
        careful = ~(error <= self.allowed_error)
        return lax.cond(careful, lambda: compute(True), lambda: compute(False))


def _dense_gram(kernel: Kernel, X: Array, Y: Array) -> Array:
    return KernelMatrix.of(kernel, X, Y, X.dtype).dense()


@jax.custom_jvp
def _product(K: KernelMatrix, v: Array) -> Array:
    return K.times(v)


@_product.defjvp
def _product_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    # A zero in v can have a derivative, so here no column is skipped.
    return jax.jvp(KernelMatrix._checkpointed_product, primals, tangents)


def _even(size: int, most: int) -> int:
    """A tile length of about `most` at most that leaves little over, in whole vectors."""
    tiles = -(-size // most)
    return size if tiles == 1 else min(size, -(-size // (16 * tiles)) * 16)


def _tile_shape(n: int, m: int) -> tuple[int, int]:
    width = _even(m, 2 * TILE_COLUMNS if n < 1024 else TILE_COLUMNS)
    return _even(n, TILE_ENTRIES // width), width


def _stack_tiles(tree: Any, size: int, length: int) -> Any:
    """Rows as tiles × length; a leaf that is too short repeats its last row."""
    return take_rows(tree, jnp.arange(size + -size % length).reshape(-1, length))
