"""A matrix that is given as a linear function of an array."""

import math
from collections.abc import Callable, Iterable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from kernax.core.arrays import DType, Real, epsilon
from kernax.core.parameters import Checked, Function, Requirement

Product = Callable[[Array], Array]


class LinearMap(Checked):
    """A function with the products of a `Design`, between arrays of any two shapes."""

    function: Function
    source: tuple[int, ...] = eqx.field(static=True)
    target: tuple[int, ...] = eqx.field(static=True)
    dtype: DType = eqx.field(static=True)

    def __call__(self, w: Array) -> Array:
        return jnp.asarray(self.function(w), w.dtype)

    def times(self, w: Array) -> Array:
        return self(w)

    def transpose_times(self, z: Array) -> Array:
        return jax.vjp(self.times, jnp.zeros(self.source, z.dtype))[1](z)[0]

    def row_squares(self, weights: Array) -> Array:
        return estimate_squares(self.times, weights, probes=4)

    def column_squares(self, weights: Array) -> Array:
        return estimate_squares(self.transpose_times, weights, probes=4)

    def requirements(self) -> Iterable[Requirement]:
        yield (
            _is_linear(self),
            "A must be a linear function with finite values; move any constant or non-linear "
            "part into f, as in convex.translate(f, y) for f(Aw - y).",
        )


def noise(shape: tuple[int, ...], dtype: DType, seed: Real) -> Array:
    """Fixed noise of mean 0 and variance 1, from a hash: `jax.random` is slower to compile."""
    bits = lax.iota(jnp.uint32, math.prod(shape)) + np.uint32(0x9E3779B9) * jnp.uint32(seed + 1)
    for multiplier in 0x85EBCA6B, 0xC2B2AE35, 0x27D4EB2F:
        bits = (bits ^ (bits >> 15)) * np.uint32(multiplier)
    return ((bits >> 8).astype(dtype).reshape(shape) / 2**24 - 0.5) * math.sqrt(12)


def estimate_squares(product: Product, weights: Array, probes: int) -> Array:
    """About Σⱼ weightsⱼ·Mᵢⱼ² for each i, from products of the matrix M with noise."""

    def add(seed: Array, total: Array) -> Array:
        return total + product(jnp.sqrt(weights) * noise(weights.shape, weights.dtype, seed)) ** 2

    return lax.fori_loop(0, probes, add, jnp.zeros_like(jax.eval_shape(product, weights))) / probes


@jax.jit
def _is_linear(A: LinearMap) -> Array:
    """Whether A(cw + |c|v) = cA(w) + |c|A(v), for c of both signs and of many sizes."""
    A, w, v = lax.stop_gradient(A), noise(A.source, A.dtype, 0), noise(A.source, A.dtype, 1)
    of_w, of_v = A(w), A(v)

    def agrees(c: Array) -> Array:
        error = abs(A(c * w + abs(c) * v) - c * of_w - abs(c) * of_v).max()
        return error <= math.sqrt(epsilon(A.dtype)) * abs(c) * (abs(of_w) + abs(of_v)).max()

    return lax.map(agrees, jnp.array([0, 1e-9, 1, -1, 1e9, -1e9], A.dtype)).all()
