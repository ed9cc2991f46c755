"""Turn what users pass (lists, data frames, arrays, pytrees) into checked arrays."""

from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from scipy import sparse

from kernax.core.arrays import Point, Points, Real, is_traced, type_of
from kernax.core.parameters import Requirement, enforce, is_finite

FLOAT64_ADVICE = 'turn float64 on with jax.config.update("jax_enable_x64", True)'


def as_array(value: Any, name: str) -> Real:
    """An array of real numbers, in a type that JAX holds. Host data stay on the host."""
    if sparse.issparse(value):
        raise TypeError(f"{name} must be dense; pass {name}.toarray().")
    if isinstance(value, list | tuple) and is_traced((value[:1], value[-1:])):
        value = jax.numpy.asarray(value)
    array = value if isinstance(value, jax.Array) else _numbers(value, name)
    if array.dtype.kind == "c":
        raise TypeError(f"{name} must be real, but it is complex; split it into its two parts.")
    return array if isinstance(array, jax.Array) else _narrowed(array, name)


def as_point(x: Any, name: str) -> Point:
    """Arrays for every leaf. Lists, and tuples of plain numbers, are arrays, not pytrees."""
    return jax.tree.map(lambda leaf: as_array(leaf, name), x, is_leaf=_is_array_like)


def as_points(X: Any, name: str, *, allow_empty: bool = False) -> Points:
    """Like `as_point`, with the same number of rows on every leaf, and finite where known."""
    X = as_point(X, name)
    shapes = [leaf.shape for leaf in jax.tree.leaves(X)]
    if not shapes or () in shapes or len({shape[0] for shape in shapes}) > 1:
        raise ValueError(f"{name} must have one row for each point, but has shapes {shapes}.")
    if any(0 in (shape[1:] if allow_empty else shape) for shape in shapes):
        raise ValueError(f"{name} is empty, with shapes {shapes}; pass at least one point.")
    enforce(finite(X, name))
    return X


def finite(tree: Any, name: str) -> Iterable[Requirement]:
    for leaf in jax.tree.leaves(tree):
        yield is_finite(leaf), f"{name} contains NaN or infinity; drop or fill those entries."


def check_alike(X: Points, Y: Points, names: str) -> None:
    first, second = (jax.tree.map(lambda a: a.shape[1:], Z) for Z in (X, Y))
    if first != second:
        raise ValueError(
            f"{names} must hold points of one shape, but theirs are {first} and {second}. "
            "A single point needs a leading axis, as in x[None]."
        )


def _is_array_like(node: Any) -> bool:
    if type(node) is tuple:
        return all(np.isscalar(a) or type(a) is tuple and _is_array_like(a) for a in node)
    return isinstance(node, list)


def _numbers(value: Any, name: str) -> np.ndarray:
    try:
        array = np.asarray(value)
        if array.dtype.kind in "USMm":
            raise TypeError(f"it holds {'text' if array.dtype.kind in 'US' else 'dates'}")
        return array.astype(float) if array.dtype.kind == "O" else array
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} must be a rectangular array of numbers, with none missing ({error})."
        ) from None


def _narrowed(array: np.ndarray, name: str) -> np.ndarray:
    """The array in JAX's widest type, unless that would change what it says."""
    dtype = type_of(array.dtype)
    if dtype == array.dtype:
        return array
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = array.astype(dtype)
        lost = _is_blurred(array, narrow) if dtype.kind == "f" else (narrow != array).any()
    if lost:
        raise ValueError(
            f"{name} has values that {dtype} cannot hold or tell apart; "
            f"{FLOAT64_ADVICE}, or subtract their offset first."
        )
    return narrow


def _is_blurred(exact: np.ndarray, rounded: np.ndarray) -> bool:
    if exact.ndim == 0 or exact.size == 0:
        return False
    exact, rounded = exact.reshape(len(exact), -1), rounded.reshape(len(exact), -1)
    error, spread = np.abs(exact - rounded).max(0), np.ptp(exact, axis=0)
    varies = spread > 1e-13 * np.abs(exact[0])  # less is the rounding noise of a constant
    # Time stamps can be widely spread and still run together.
    merged = (
        len(np.unique(rounded[:, j])) < 0.99 * len(np.unique(exact[:, j]))
        for j in np.flatnonzero(varies & (error > 0.01))
    )
    return bool((varies & (error > 1e-3 * spread) & (error > 1e-6)).any()) or any(merged)
