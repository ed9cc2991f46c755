"""Conjugates of any function of one variable, convex or not, from its values on a grid."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from kernax.convex.base import floats
from kernax.core.arrays import Real
from kernax.core.inputs import as_array, finite
from kernax.core.parameters import enforce, known


def grid_conjugate(fn: Callable[[Array], Real] | Real, grid: Real, slopes: Real) -> Array:
    """max over the grid of ux − f(x), at each u in `slopes`: a lower bound on f*.

    `fn` is a function of one number, or its n values on the increasing `grid`.

    >>> kx.convex.grid_conjugate(lambda x: (x**2 - 1) ** 2, [-1.0, 0.0, 1.0], [0.5, 2.0]).tolist()
    [0.5, 2.0]
    """
    return _conjugate(*_sample(fn, grid), floats(as_array(slopes, "slopes")))


def grid_biconjugate(fn: Callable[[Array], Real] | Real, grid: Real) -> Array:
    """f** at the n points of the increasing `grid`: the greatest convex function below f there.

    >>> kx.convex.grid_biconjugate(lambda x: (x**2 - 1) ** 2, [-1.0, 0.0, 1.0]).tolist()
    [0.0, 0.0, 0.0]
    """
    return _biconjugate(*_sample(fn, grid))


def _sample(fn: Any, grid: Real) -> tuple[Array, Array]:
    x = floats(as_array(grid, "grid"))
    if x.ndim != 1 or len(x) < 2:
        raise ValueError(f"grid must be a vector of two or more points, not shape {x.shape}.")
    values = floats(jax.vmap(fn)(x) if callable(fn) else as_array(fn, "fn"))
    if values.shape != x.shape:
        raise ValueError(f"fn must give one number a grid point, not shape {values.shape}.")
    enforce(finite(x, "grid"))
    enforce([(known(x)[1:] > known(x)[:-1], "grid must be increasing; sort it first.")])
    enforce([(known(values) > -jnp.inf, "fn must not be NaN or -inf; use +inf off its domain.")])
    return x, values


def _lower_hull(x: Array, y: Array) -> Array:
    """The indices of the corners from left to right, the last repeated to length n."""
    x, y = lax.stop_gradient((x, y))

    def push(i: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        corners, count = state

        def hidden(count: Array) -> Array:
            a, b = corners[count - 2], corners[count - 1]
            above = (y[b] - y[a]) * (x[i] - x[a]) >= (y[i] - y[a]) * (x[b] - x[a])
            return (count > 1) & above & (y[i] < jnp.inf)

        count = lax.while_loop(hidden, lambda count: count - 1, count)
        return corners.at[count].set(i), count + (y[i] < jnp.inf)

    index = jnp.arange(len(x))
    corners, count = lax.fori_loop(0, len(x), push, (index, index[0]))
    return corners[jnp.minimum(index, count - 1)]


@jax.jit
def _conjugate(x: Array, y: Array, u: Array) -> Array:
    corners = _lower_hull(x, y)
    x, y = x[corners], y[corners]
    edges = jnp.where(jnp.diff(x) > 0, jnp.diff(y) / jnp.diff(x), jnp.inf)
    best = jnp.searchsorted(edges, u)
    return u * x[best] - y[best]


@jax.jit
def _biconjugate(x: Array, y: Array) -> Array:
    corners = _lower_hull(x, y)
    return jnp.interp(x, x[corners], y[corners], left=jnp.inf, right=jnp.inf)
