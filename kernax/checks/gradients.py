"""A check of a hand-derived gradient."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from numpy import ndarray

from kernax.checks.report import Check, Report, default_tolerance
from kernax.core.arrays import Point, Real, epsilon, float_type, is_traced
from kernax.core.inputs import as_point, finite
from kernax.core.parameters import enforce


def check_gradient(
    fn: Callable[[Point], Real], grad: Any, x: Point, *, tol: float | None = None, seed: int = 0
) -> Report:
    """Compare `grad`, a function or its value at x, with autodiff and finite differences of `fn`.

    x is an array or a pytree, and `fn` returns one number. Along each of up to 40 directions, the
    slope must lie between those on the two sides of x, so any subgradient passes at a kink.

    >>> kx.check_gradient(lambda x: jnp.abs(x).sum(), jnp.sign, [0.0, -2.0]).ok
    True
    """
    if is_traced(x):
        raise TypeError("check_gradient needs known values; call it outside jit, vmap and grad.")
    x = as_point(x, "x")
    enforce(finite(x, "x"))
    dtype = float_type(x)
    x = jax.tree.map(lambda a: jnp.asarray(a, dtype), x)
    given = as_point(grad(x) if callable(grad) else grad, "grad")
    if (shapes := jax.tree.map(np.shape, given)) != (expected := jax.tree.map(np.shape, x)):
        raise ValueError(f"grad must have the shape of x, {expected}, but has {shapes}.")
    if np.ndim(level := fn(x)) or not np.isfinite(level):
        raise ValueError(f"fn must give one finite number at x, but gives {level}.")

    flat, unravel = ravel_pytree(x)
    point, g = np.asarray(flat, float), np.asarray(ravel_pytree(given)[0], float)
    evaluate = jax.jit(jax.value_and_grad(lambda v: fn(unravel(v))))

    def at(v: ndarray) -> tuple[float, ndarray]:
        value, gradient = evaluate(v.astype(dtype))
        return np.inf if np.isnan(value) else float(value), np.asarray(gradient, float)

    tol, eps = default_tolerance(dtype) if tol is None else tol, epsilon(dtype)
    with np.errstate(all="ignore"):
        directions = _directions(point, g - at(point)[1], seed)
        slopes, sizes = directions @ g, np.abs(directions) @ np.abs(g)
        ranges = {
            "autodiff": ([_autodiff(at, point, d, eps) for d in directions], tol),
            "finite differences": ([_differences(at, point, d, eps) for d in directions], 30 * tol),
        }
        checks = []
        for name, (bounds, tolerance) in ranges.items():
            nearest = np.clip(slopes[:, None], *np.moveaxis(np.array(bounds), 1, 0))
            best = np.nan_to_num(np.abs(nearest - slopes[:, None]), nan=np.inf).argmin(1)
            found = nearest[np.arange(len(best)), best]
            size = sizes + np.abs(found) + 1e-3 * np.abs(g).max() + np.finfo(float).tiny
            inputs = {"direction": directions, "given slope": slopes, "true slope": found}
            checks.append(Check.worst(name, np.abs(found - slopes) / size, tolerance, **inputs))
    return Report(f"Gradient ({dtype})", tuple(checks))


def _directions(x: ndarray, disagreement: ndarray, seed: int) -> ndarray:
    """The 32 entries where autodiff disagrees most, and 8 random directions in the units of x."""
    entries = np.argsort(-np.nan_to_num(np.abs(disagreement), nan=np.inf), kind="stable")[:32]
    axes = np.zeros((len(entries), len(disagreement)))
    axes[np.arange(len(entries)), entries] = 1
    units = np.where(x == 0, 1, np.abs(x) / np.abs(x).max())
    return np.concatenate([axes, units * np.random.default_rng(seed).uniform(-1, 1, (8, len(x)))])


def _scale(x: ndarray, d: ndarray) -> float:
    return float(np.abs(x * d).max() or np.abs(x).max() or 1.0)


def _autodiff(at: Callable[..., Any], x: ndarray, d: ndarray, eps: float) -> ndarray:
    """The range of the slopes just either side, since autodiff can be wrong at a branch point."""
    # The second term moves off the branch points of the entries that d leaves alone.
    aside = 16 * eps * (_scale(x, d) * d + (d == 0) * (np.abs(x) + eps))
    sides = [(sign, *at(x + sign * aside)) for sign in (-1, 1)]
    slopes = [gradient @ d if value < np.inf else sign * np.inf for sign, value, gradient in sides]
    return np.array([[np.min(slopes)], [np.max(slopes)]])


def _differences(at: Callable[..., Any], x: ndarray, d: ndarray, eps: float) -> ndarray:
    """The range of the one-sided differences, widened by their rounding, at each of four steps."""
    level, unit = at(x)[0], eps ** (1 / 3)

    def measure(length: float) -> tuple[list[float], float, float]:
        h, slopes, bend = 2.0 ** np.round(np.log2(unit * length)), [], 0.0
        for step in -h, h:
            near, far = (at(x + k * step * d)[0] - level for k in (1, 2))
            slopes.append((4 * near - far) / (2 * step) if far < np.inf else step * np.inf)
            bend = max(bend, abs(far - 2 * near) / h if far < np.inf else 0)
        # Where the value and the slope both vanish, only the curvature shows how large fn is.
        noise = 8 * eps * abs(level) / h + 4 * unit * bend
        return [np.min(slopes) - noise, np.max(slopes) + noise], noise, bend

    scale = _scale(x, d)
    (usual, _, bend), (fine, noise, _) = measure(scale / 8), measure(scale / 128)
    # The shortest step is the noisiest, so it counts only if fn turns too fast for the others.
    ranges = [usual, fine if noise < bend else usual, measure(2 * scale)[0], measure(1.0)[0]]
    return np.transpose(ranges)
