"""What a grid shows of a user's function: whether it is convex or smooth, and its formulas true."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import eval_context

from kernax.convex.brackets import Probe, nudge
from kernax.convex.univariate import Univariate, grid_points
from kernax.core.arrays import Real, cast, is_float_array, is_traced, type_of
from kernax.core.float64 import in_float64
from kernax.core.parameters import Function, Requirement, result_shape
from kernax.core.roots import value_and_slope

AGREEMENT = 1e-9  # relative, between a given formula and the derived one


class Formulas(eqx.Module):
    """A user's function, and whichever closed forms came with it."""

    fn: Function
    conjugate: Function | None
    derivative: Function | None
    prox: Function | None

    @staticmethod
    def bind(fn: Any, params: dict[str, Any], **given: Any) -> "Formulas":
        bound = {k: None if g is None else Function(g, params, k) for k, g in given.items()}
        return Formulas(Function(fn, params), **bound)

    def require_numbers(self, *targets: float) -> None:
        """Each must take single numbers, and return one."""
        for name, fn in vars(self).items():
            if fn is not None:
                args = (*targets, 1.0, 1.0) if name == "prox" else (*targets, 1.0)
                result = result_shape(fn, *args, name=name)
                if getattr(result, "shape", None) != ():
                    raise TypeError(f"{name} must return one number for one, not {result}.")

    def conjugate_at(self, f: Univariate, u: Array) -> Array:
        """The given conjugate; the derived one where that is NaN, as 0·log 0 is."""
        if self.conjugate is None:
            return f.conjugate(u)
        given = f.call(self.conjugate, u)
        return jnp.where(jnp.isnan(given), _where_needed(f, u, jnp.isnan(given)), given)


def _where_needed(f: Univariate, u: Array, needed: Array) -> Array:
    f, u = lax.stop_gradient((f, u))
    return f.conjugate(jnp.where(needed, u, jnp.inf))  # an infinite slope ends its search at once


def exactly(fn: Callable[..., Any]) -> Callable[..., Any]:
    """fn compiled, run in float64 whatever JAX's setting is, and not differentiated."""
    return jax.jit(lambda *args: in_float64(fn, *lax.stop_gradient(args), dtype=type_of(float)))


def at_build_time(fn: Callable[..., Any], formula: Function) -> Any:
    """fn(formula) as host values, with an ordinary number in place of each traced parameter.

    No two are equal, since kinks that met, or terms that cancelled, would hide the true shape.
    """
    rng = np.random.default_rng(0)

    def concrete(leaf: Any) -> Any:
        if not is_traced(leaf):
            return leaf
        if not is_float_array(leaf):
            return np.ones(leaf.shape, leaf.dtype)
        stand_in = rng.uniform(0.5, 0.9, leaf.shape)
        return stand_in.astype(leaf.dtype) if leaf.shape else float(stand_in)

    with eval_context():
        return jax.device_get(fn(jax.tree.map(concrete, formula)))


def grid(f: Univariate, per_octave: int) -> Array:
    """Points 2⁻²⁰ to 2²⁰ either side of 0 and of y, with the axes (point, centre, target)."""
    offsets = jnp.asarray(grid_points(per_octave))[:, None, None]
    return offsets if f.y is None else offsets + centres(f.y)


def centres(y: Array) -> Array:
    return jnp.stack([jnp.zeros_like(y), y])


class Shape(NamedTuple):
    smooth: Array
    smoothness: Array
    kinked: Array


def shape_of(f: Univariate) -> Shape:
    """Look for a kink in each cell of the grid, following the half where the slope rises more."""
    t = grid(f, 1)
    probe = partial(f.probe, anchor=f.anchor(t))

    def halve(_: Array, cell: tuple[Array, ...]) -> tuple[Array, ...]:
        a, b, low, high = cell
        middle = 0.4999 * a + 0.5001 * b
        slope = f.raw_slope(middle)
        left = slope - low > high - slope
        halves = zip((a, middle, low, slope), (middle, b, slope, high), strict=True)
        halved = (jnp.where(left, *pair) for pair in halves)
        wide = b - a > 1e3 * nudge(a, 0.0)  # any narrower, and it would land on a branch point
        return tuple(jnp.where(wide, *pair) for pair in zip(halved, cell, strict=True))

    at = probe(t)
    a, b, low, high = lax.fori_loop(0, 30, halve, (t[:-1], t[1:], at.slope[:-1], at.slope[1:]))
    rise, valid = jnp.diff(at.slope, axis=0), jnp.isfinite(at.slope)
    size = jnp.abs(low) + jnp.abs(high) + _typical(at.slope, valid)
    curvature = probe(jnp.stack([a, b])).curvature.max(0)
    bend = 4 * curvature * (b - a)
    kink = jnp.isfinite(rise) & (high - low > 1e-3 * rise + 1e-9 * size + bend)
    if f.y is not None:  # cells are too coarse where the other centre is much nearer
        own, other = jnp.abs(a - centres(f.y)), jnp.abs(a - centres(f.y)[::-1])
        kink &= own <= 2 * other
    walled = jnp.isnan(at.value).any(0) & valid.any(0)
    smooth = ~kink.any() & ~walled.any() & valid.any()

    curvature = jnp.maximum(at.curvature[1:], curvature)
    largest = jnp.max(curvature)
    bounded = smooth & (largest <= 1.01 * jnp.max(curvature[12:-12]))
    return Shape(smooth, jnp.where(bounded, largest, jnp.inf), kink.any())


def _typical(values: Array, valid: Array) -> Array:
    """The largest size within 4 of the grid's centre, which sets the scale of rounding noise."""
    margin = 18 * len(values) // 82
    return jnp.max(jnp.where(valid, jnp.abs(values), 0)[margin:-margin], 0)


def _cancellation(f: Univariate, at: Probe) -> tuple[Array, Array]:
    """Bounds on the rounding in the value and the slope, scaled down from that seen in float32."""
    rough = value_and_slope(cast(f, "float32").raw, at.t.astype("float32"))
    errors = jnp.abs(jnp.stack(rough) - jnp.stack([at.value, at.slope]))
    value, slope = 1e-6 * jnp.where(jnp.isnan(errors), jnp.inf, errors)
    return value[1:] + value[:-1], slope[1:] + slope[:-1]


def _is_convex(f: Univariate) -> Array:
    """Slopes rise, each secant lies between the slopes at its ends, and the domain has no hole."""
    t = grid(f, 4)
    at = f.probe(t, f.anchor(t))
    valid, width = jnp.isfinite(at.slope), jnp.diff(t, axis=0)
    low, high, gain = at.slope[:-1], at.slope[1:], jnp.diff(at.value, axis=0)
    steep = jnp.abs(low) + jnp.abs(high)
    usual_value, usual_slope = _typical(at.value, valid), _typical(at.slope, valid)
    noise, slope_noise = _cancellation(f, at)
    slope_noise += 1e-9 * (steep + usual_slope)
    noise += 1e-7 * (jnp.abs(at.value[1:]) + steep * jnp.abs(t[1:]) + usual_value + usual_slope)
    bends = (
        (high < low - slope_noise) | (gain < low * width - noise) | (gain > high * width + noise)
    )
    runs = valid[0] + jnp.sum(valid[1:] & ~valid[:-1], 0)
    return ~(bends & valid[1:] & valid[:-1]).any() & (runs <= 1).all() & valid.any((0, 1)).all()


def _agree(given: Array, derived: Array, size: Array) -> Array:
    return (given == derived) | (jnp.abs(given - derived) <= AGREEMENT * size) & (size < jnp.inf)


@exactly
def _verdicts(formulas: Formulas, y: Array | None) -> dict[str, Array]:
    f = Univariate(formulas.fn, y)
    verdicts, t = {"fn": _is_convex(f)}, grid(f, 1)[8:-8]
    at = f.probe(t, f.anchor(t))
    valid = jnp.isfinite(at.slope) & (jnp.abs(at.slope) < 1e30)
    usual_slope = _typical(at.slope, valid)

    if formulas.derivative is not None:
        size = jnp.abs(at.slope) + at.curvature * jnp.abs(t) + usual_slope
        given = f.call(formulas.derivative, t)
        verdicts["derivative"] = jnp.all(_agree(given, at.slope, size) | ~valid)

    if formulas.prox is not None:
        step = jnp.broadcast_to(jnp.resize(jnp.array([0.03, 0.7, 11.0]), (len(t),)), t.T.shape).T
        given, derived = f.call(formulas.prox, t, step), f.prox(t, step)
        size = jnp.abs(t) + jnp.abs(derived) + f.scale + step
        verdicts["prox"] = jnp.all(_agree(given, derived, size) | ~valid & jnp.isnan(given))

    if formulas.conjugate is not None:
        least, greatest = f.slopes(t)
        slope = jnp.where(valid, at.slope, jnp.sign(at.slope) * (1 + jnp.abs(t)))
        mix = jnp.resize(jnp.array([0.07, 0.29, 0.53, 0.71, 0.93]), (len(t),))[:, None, None]
        beyond = jnp.where(t < t[len(t) // 2], least, greatest) + (t - t[len(t) // 2]) * 1e-3
        # Slopes that f takes, slopes inside its kinks, and slopes just outside the domain.
        u = jnp.stack([slope, mix * slope + (1 - mix) * slope[::-1], beyond])
        u = jnp.where(jnp.isfinite(u), u, slope)
        given, derived = f.call(formulas.conjugate, u), f.conjugate(u)
        size = jnp.abs(derived) + jnp.abs(u) * (1 + f.scale) + _typical(at.value, valid).min(0)
        edge = jnp.minimum(jnp.abs(u - least), jnp.abs(u - greatest)) <= 1e-7 * (1 + jnp.abs(u))
        excused = jnp.isnan(given) | edge | (jnp.minimum(given, derived) > 1e30)
        verdicts["conjugate"] = jnp.all(_agree(given, derived, size) | excused)
    return verdicts


def audit(formulas: Formulas, y: Real, checker: str) -> Iterable[Requirement]:
    """What a certificate rests on: that fn is convex, and that the given formulas are its own."""
    for name, holds in sorted(_verdicts(formulas, y).items(), key=lambda item: item[0] != "fn"):
        yield holds, complaint(name, checker)


def complaint(name: str, checker: str) -> str:
    if name == "fn":
        return f"fn must be convex, and finite somewhere; kx.{checker} shows where it is not."
    return f"{name} does not agree with fn; kx.{checker} shows where. Mend it, or leave it out."
