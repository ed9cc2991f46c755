"""One block of a kernel matrix, as a matrix product wherever the kernel allows."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from kernax.core.arrays import Points, count_rows, divide, dot, epsilon, is_float_array, row_width
from kernax.kernels.base import Combination, Constant, Kernel
from kernax.kernels.inner import DotProduct
from kernax.kernels.rules import Warped, Weighted
from kernax.kernels.stationary import Radial
from kernax.kernels.vectors import flatten

Embedded = Any  # rows, after the work that a kernel does once for each

PAIRWISE_NUMBERS = 2**22  # the most that a formula on pairs of rows may hold at once


class Located(NamedTuple):
    """Rows under a radial kernel."""

    points: Points
    lifted: Array  # each row is [u, ‖u‖², 1], for the kernel's coordinates u

    @property
    def norms(self) -> Array:
        return self.lifted[:, -2]


class Blockwise(Kernel):
    """A kernel that computes its own blocks."""

    @abc.abstractmethod
    def block(self, A: Array, B: Array) -> Array: ...

    def formula(self, x: Array, y: Array) -> Array:
        return self.block(x[None], y[None])[0, 0]


def embed(kernel: Kernel, sets: tuple[Points, ...]) -> tuple[Embedded, ...]:
    """Do the kernel's work on single rows, for sets of points that will be compared."""
    match kernel:
        case Radial():
            origin = jax.tree.map(_centre, sets[-1])
            lift = jax.vmap(lambda x: _lifted(kernel.coordinates(x, origin)))
            return tuple(Located(X, lift(X)) for X in sets)
        case DotProduct():
            return tuple(map(jax.vmap(flatten), sets))
        case Constant():
            return (None,) * len(sets)
        case Combination():
            # The zeros keep the number of rows known when every part is a constant.
            rows = [jnp.zeros(count_rows(X), bool) for X in sets]
            return tuple(zip(rows, *(embed(part, sets) for part in kernel.parts), strict=True))
        case Warped():
            return embed(kernel.base, tuple(map(jax.vmap(kernel.function), sets)))
        case Weighted():
            factors = map(jax.vmap(kernel.factor), sets)
            return tuple(zip(factors, embed(kernel.base, sets), strict=True))
    return sets


def without_points(embedded: Embedded) -> Embedded:
    """Less to store and to gather, for blocks that will never be taken with care."""
    return jax.tree.map(
        lambda part: part._replace(points=None) if isinstance(part, Located) else part,
        embedded,
        is_leaf=lambda part: isinstance(part, Located),
    )


def block(kernel: Kernel, A: Embedded, B: Embedded, careful: bool) -> Array:
    """k(A, B). Unless `careful`, distances come from ‖a‖² + ‖b‖² − 2a·b, which can cancel."""
    match kernel:
        case Radial():
            squares = _careful_squares(kernel, A, B) if careful else _expanded_squares(A, B)
            return _entrywise(kernel.profile, squares)
        case DotProduct():
            return _entrywise(kernel.profile, dot(A, B.T))
        case Constant():
            return jnp.reshape(kernel.value, (1, 1))
        case Combination():
            parts = zip(kernel.parts, A[1:], B[1:], strict=True)
            values = kernel.combine(*(1.0 * block(*part, careful) for part in parts))
            return jnp.broadcast_to(values, (len(A[0]), len(B[0])))
        case Warped():
            return block(kernel.base, A, B, careful)
        case Weighted():
            return A[0][:, None] * block(kernel.base, A[1], B[1], careful) * B[0][None, :]
        case Blockwise():
            return kernel.block(A, B)
    return _pairwise(kernel.formula, A, B)


def expansion_error(kernel: Kernel, A: Embedded, B: Embedded, pairwise: float) -> Array | float:
    """How far cancellation may move a value of k(A, B) taken without care, relative to the largest.

    `pairwise` is the answer for a kernel that is only a formula on pairs.
    """
    match kernel:
        case Radial():
            # Only close pairs cancel, and they are about equally far from the origin.
            reach = jnp.minimum(A.norms.max(), B.norms.max())
            squares = reach * np.append(0, 8.0 ** -np.arange(15)).astype(reach.dtype)
            values, moved = 1.0 * _entrywise(
                kernel.profile, jnp.stack([squares, squares + 2 * epsilon(reach.dtype) * reach])
            )
            return lax.stop_gradient(divide(abs(moved - values).max(), abs(values).max()))
        case DotProduct() | Constant():
            return 0.0
        case Combination():
            parts = zip(kernel.parts, A[1:], B[1:], strict=True)
            return sum(expansion_error(*part, pairwise) for part in parts)
        case Warped():
            return expansion_error(kernel.base, A, B, pairwise)
        case Weighted():
            return expansion_error(kernel.base, A[1], B[1], pairwise)
    return pairwise


def _centre(column: Array) -> Array:
    if is_float_array(column):
        return lax.stop_gradient(jnp.mean(column, axis=0))
    return jnp.mean(column, axis=0).round().astype(column.dtype)


def _lifted(u: Array) -> Array:
    return jnp.concatenate([u, jnp.sum(u**2)[None], jnp.ones(1, u.dtype)])


def _entrywise(profile: Callable[[Array], Array], values: Array) -> Array:
    return jax.vmap(jax.vmap(profile))(values)


def _pairwise(formula: Callable[..., Array], A: Points, B: Points) -> Array:
    def row(a: Any) -> Array:
        return jax.vmap(formula, (None, 0))(a, B)

    batch = max(1, PAIRWISE_NUMBERS // (count_rows(B) * max(1, row_width(B))))
    if batch >= count_rows(A):
        return jax.vmap(row)(A)
    return lax.map(jax.checkpoint(row), A, batch_size=1 << (batch.bit_length() - 1))


@jax.custom_jvp
def _at_least_zero(square: Array) -> Array:
    return jnp.maximum(square, 0)


# It only mends rounding, so it must not bend derivatives at zero distance.
_at_least_zero.defjvps(lambda tangent, *_: tangent)


def _expanded_squares(A: Located, B: Located) -> Array:
    partner = jnp.concatenate([-2 * B.lifted[:, :-2], B.lifted[:, :-3:-1]], axis=1)
    return _at_least_zero(dot(A.lifted, partner.T))


def _careful_squares(kernel: Radial, A: Located, B: Located) -> Array:
    def differences() -> Array:
        return _pairwise(kernel.squared_distance, A.points, B.points).astype(A.norms.dtype)

    if A.lifted.shape[1] <= 34:
        return differences()
    # In many dimensions differences are slow, and most blocks hold no close pair.
    squares = _expanded_squares(A, B)
    apart = jnp.all(squares > (A.norms[:, None] + B.norms[None, :]) / 32)
    return lax.cond(apart, lambda: squares, differences)
