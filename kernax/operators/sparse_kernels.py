"""A kernel on sparse data, restated as a kernel on row numbers that holds the data itself.

Tiles, products and solvers then see only arrays of numbers, as they do for dense data.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from kernax.core.arrays import divide, row_width, take_rows
from kernax.core.parameters import Function
from kernax.kernels.base import Combination, Constant, Kernel
from kernax.kernels.inner import DotProduct
from kernax.kernels.rules import Normalized, Rescaled, Warped, Weighted
from kernax.kernels.stationary import Laplacian, Periodic, Radial, Stationary
from kernax.kernels.vectors import root
from kernax.operators.blocks import Blockwise
from kernax.operators.design import Sparse
from kernax.operators.sparse_pairs import distance_sums, map_dense, pair_sums

Gram = Callable[[Kernel, Array, Array], Array]

STORED_WIDTH = 256  # features of a warp that are wider than this are not kept for every row


class OnRows(Blockwise):
    """A kernel between rows of X and rows of Y, whose numbers begin at `offset`."""

    kernel: Kernel
    X: Any
    Y: Any
    offset: int = eqx.field(static=True)
    gram: Gram = eqx.field(static=True)

    def block(self, A: Array, B: Array) -> Array:
        kernel, B, X, Y = self.kernel, B - self.offset, _constant(self.X), _constant(self.Y)
        pairs = (X, A, Y, B)
        if isinstance(X, Sparse) and isinstance(Y, Sparse):
            if isinstance(kernel, DotProduct):
                return jnp.vectorize(kernel.profile)(pair_sums(jnp.multiply, *pairs))
            if _is_isotropic(kernel) and isinstance(kernel, Radial):
                unit = kernel.in_lengthscales(jnp.ones(1, X.data.dtype))
                return jnp.vectorize(kernel.profile)(distance_sums(jnp.square, *pairs) * unit**2)
            if _is_isotropic(kernel) and isinstance(kernel, Laplacian):
                return jnp.exp(-distance_sums(jnp.abs, *pairs) / kernel.lengthscale)

        def against_all(x: Array) -> Array:
            return map_dense(lambda y: self.gram(kernel, x, y).T, Y, B).T

        return map_dense(against_all, X, A)


def on_row_numbers(
    kernel: Kernel, X: Any, Y: Any, gram: Gram
) -> tuple[Kernel, Array, Array | None]:
    """A kernel and points with the same matrix as k(X, Y). `gram` gives that of dense rows."""
    sets = [_constant(Z) for Z in ([X] if Y is None else [X, Y])]
    offset = 0 if Y is None else X.shape[0]

    def table(compute: Callable[[Any], Any]) -> Function:
        values = jax.tree.map(lambda *parts: jnp.concatenate(parts), *map(compute, sets))
        return Function(_look_up, {"table": values})

    def restated(kernel: Kernel) -> Kernel:
        match kernel:
            case Constant():
                return kernel
            case Combination():
                return dataclasses.replace(kernel, parts=tuple(map(restated, kernel.parts)))
            case Weighted():
                return Rescaled(restated(kernel.base), table(lambda Z: _factors(kernel, Z)))
            case Warped() if _warped_width(kernel, X) <= STORED_WIDTH:
                return Warped(kernel.base, table(lambda Z: _each(kernel.function, Z)))
        return OnRows(kernel, sets[0], sets[-1], offset, gram)

    return restated(kernel), _numbers(X), None if Y is None else offset + _numbers(Y)


def sparse_diagonal(kernel: Kernel, X: Sparse) -> Array:
    """k(xᵢ, xᵢ) for every row."""
    X = _constant(X)
    match kernel:
        case Constant() | Stationary():
            origin = jnp.zeros(X.shape[1], X.data.dtype)
            return jnp.broadcast_to(kernel.formula(origin, origin), X.shape[:1])
        case DotProduct():
            return jax.vmap(kernel.profile)(X.row_squares())
        case Combination():
            return kernel.combine(*(1.0 * sparse_diagonal(part, X) for part in kernel.parts))
        case Weighted():
            return _factors(kernel, X) ** 2 * sparse_diagonal(kernel.base, X)
    return _each(lambda x: kernel.formula(x, x), X)


def _is_isotropic(kernel: Kernel) -> bool:
    """Whether it needs only a distance, in which a feature that is 0 in both rows plays no part."""
    if not isinstance(kernel, Stationary) or isinstance(kernel, Periodic):
        return False
    return kernel.lengthscale is None or jnp.size(kernel.lengthscale) == 1


def _factors(kernel: Weighted, X: Any) -> Array:
    if isinstance(kernel, Normalized) and isinstance(X, Sparse):
        return divide(1.0, root(1.0 * sparse_diagonal(kernel.base, X)))
    return _each(kernel.factor, X)


def _warped_width(kernel: Warped, X: Any) -> int:
    return row_width(jax.eval_shape(lambda: _each(kernel.function, X)))


def _each(fn: Callable[[Array], Any], X: Any) -> Any:
    return map_dense(jax.vmap(fn), X, _numbers(X))


def _numbers(X: Any) -> Array:
    return jnp.arange(X.shape[0], dtype=jnp.int32)


def _constant(X: Any) -> Any:
    return lax.stop_gradient(X) if isinstance(X, Sparse) else X


def _look_up(i: Array, table: Any) -> Any:
    return take_rows(table, i)
