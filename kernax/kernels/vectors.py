"""Points as vectors, and the distance between them."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from kernax.core.arrays import Point, divide, float_type
from kernax.core.inputs import as_point


def flatten(x: Point) -> Array:
    """All the entries of a point, as one vector of floats."""
    return jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(x)], dtype=float_type(x))


def difference(x: Point, y: Point) -> Array:
    """x − y as a vector. Integers are subtracted first, since floats would round large ones."""

    def subtract(a: Array, b: Array) -> Array:
        if not jnp.issubdtype(jnp.result_type(a, b), jnp.integer):
            return 1.0 * a - 1.0 * b
        size = jnp.maximum(a, b) - jnp.minimum(a, b)  # negative only if it overflowed
        return jnp.where(size < 0, 1.0 * a - 1.0 * b, jnp.where(a < b, -1.0, 1.0) * size)

    return flatten(jax.tree.map(subtract, x, y))


@jax.custom_jvp
def root(square: Array) -> Array:
    """The square root, with slope 0 at 0."""
    return jnp.sqrt(square)


@root.defjvp
def _root_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    value = root(*primals)
    return value, divide(0.5, value) * tangents[0]


def distance(x: Any, y: Any) -> Array:
    """‖x − y‖ between two points, with gradient 0 at x = y, where `jnp.linalg.norm` gives NaN.

    >>> float(kx.kernels.distance([0.0, 0.0], [3.0, 4.0]))
    5.0
    """
    return root(jnp.sum(difference(as_point(x, "x"), as_point(y, "y")) ** 2))
