"""A user's own loss."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from kernax.convex.survey import Formulas, at_build_time, audit, exactly, grid, shape_of
from kernax.convex.univariate import Univariate, alike
from kernax.core.arrays import Real, cast, float_type, is_traced
from kernax.core.parameters import Function, Requirement
from kernax.losses.base import Loss
from kernax.losses.piecewise import DualForm


class Custom(Loss):
    formulas: Formulas
    smooth: bool = eqx.field(static=True)  # pyright: ignore[reportIncompatibleVariableOverride]
    piecewise: bool = eqx.field(static=True)  # pyright: ignore[reportIncompatibleVariableOverride]
    dead_zone: bool = eqx.field(static=True)

    def at(self, y: Real, *args: Real) -> tuple[Univariate, list[Array]]:
        y, *arrays = alike(y, *args)
        return Univariate(self.formulas.fn, y), arrays

    def __call__(self, y: Real, t: Real) -> Array:
        f, (t,) = self.at(y, t)
        return f.value(t)

    def derivative(self, y: Real, t: Real) -> Array:
        f, (t,) = self.at(y, t)
        given = self.formulas.derivative
        return f.slope(t) if given is None else f.call(given, t)

    def conjugate(self, y: Real, u: Real) -> Array:
        f, (u,) = self.at(y, u)
        return self.formulas.conjugate_at(f, u)

    def conjugate_derivative(self, y: Real, u: Real) -> Array:
        f, (u,) = self.at(y, u)
        return f.conjugate_slope(u)

    def prox(self, y: Real, t: Real, step: Real) -> Array:
        f, (t, step) = self.at(y, t, step)
        given = self.formulas.prox
        return f.prox(t, step) if given is None else f.call(given, t, step)

    def conjugate_prox(self, y: Real, u: Real, step: Real) -> Array:
        if self.formulas.prox is not None:
            return super().conjugate_prox(y, u, step)
        f, (u, step) = self.at(y, u, step)
        return f.conjugate_prox(u, step)

    def slopes(self, y: Real) -> tuple[Real, Real]:
        f, _ = self.at(y)
        return f.slopes(f.y)

    def fenchel_young(self, y: Real, t: Real, u: Real) -> Array:
        if self.formulas.conjugate is not None:
            return super().fenchel_young(y, t, u)
        f, (t, u) = self.at(y, t, u)
        return f.fenchel_young(t, u)

    @property
    def smoothness(self) -> Real:
        """The largest curvature found on a grid, at y = ±1."""
        return self.smoothness_at(np.array([-1.0, 1.0]))

    def smoothness_at(self, y: Real) -> Real:
        return _shape(self.formulas.fn, _representatives(y)).smoothness if self.smooth else jnp.inf

    def dual_form(self, y: Real) -> DualForm:
        """The nearest loss of that family, a row. It has no derivatives, and never certifies."""
        form = cast(_fitted[self.smooth](self.formulas.fn, alike(y)[0]), float_type(y))
        return form if self.dead_zone else form._replace(epsilon=None)

    def target_requirements(self, y: Real) -> Iterable[Requirement]:
        return audit(self.formulas, _representatives(y), "check_loss")


def _representatives(y: Real) -> Array:
    """Five targets, each as far as can be from those before, so that a rare label is among them,
    and three ordinary ones."""
    xp = jnp if is_traced(y) else np
    y = xp.ravel(y).astype(float_type(y))
    spread, distance = [y.min()], xp.full_like(y, np.inf)
    for _ in range(4):
        distance = xp.minimum(distance, abs(y - spread[-1]))
        spread.append(y[distance.argmax()])
    some = y[np.linspace(0, y.size - 1, 3).astype(int)]
    return xp.concatenate([xp.stack(spread), some])  # pyright: ignore


def _fit(fn: Function, y: Array, smooth: bool) -> DualForm:
    """In that family the slope is u at t = target + ε·sign(u) + μu: a line on each side of 0."""
    f = Univariate(fn, y)
    least, greatest = f.slopes(y)
    ends = jnp.stack([least, greatest])
    ends = jnp.where(jnp.isinf(ends), jnp.sign(ends), ends)
    ends = jnp.where(ends == 0, ends[::-1], ends)  # a one-sided loss has one line
    u = jnp.stack([ends / 4, 3 * ends / 4] if smooth else [ends / 2])
    t = f.conjugate_slope(u)
    mu = jnp.mean((t[1] - t[0]) / (u[1] - u[0]), 0) if smooth else jnp.zeros_like(y)
    left, right = t[0] - mu * u[0]
    return DualForm(-greatest, -least, mu, (right - left) / 2, (left + right) / 2)


_fitted = {smooth: exactly(partial(_fit, smooth=smooth)) for smooth in (False, True)}
_shape = exactly(lambda fn, y: shape_of(Univariate(fn, y)))


def _sample(fn: Function) -> tuple[Univariate, Array]:
    f = Univariate(fn, jnp.array([-1.0, 1.0, 2.7]))
    return f, grid(f, 4)


@exactly
def _traits(fn: Function) -> tuple[Array, Array]:
    """Whether the loss is smooth, and whether it is made of lines and of one parabola."""
    f, t = _sample(fn)
    at = f.probe(t, jnp.zeros_like(t))
    flat, curved = at.curvature == 0, jnp.isclose(at.curvature, at.curvature.max(0), 1e-9, 0)
    # A censored loss has kinks at some targets only. Walls there may be only a label's overflow.
    others = shape_of(Univariate(fn, jnp.array([0.0, 0.3, 2.7, -2.7, 100.0, -100.0, 1e9, -1e9])))
    return _shape(fn, jnp.array([-1.0, 1.0])).smooth & ~others.kinked, jnp.all(
        (flat | curved) & jnp.isfinite(at.slope)
    )


def _matches(fn: Function, smooth: bool) -> tuple[Array, Array]:
    """Whether the fitted form has the loss's slopes, and whether it has a dead zone."""
    f, t = _sample(fn)
    form, slope = _fit(fn, jnp.asarray(f.y), smooth), f.raw_slope(t)
    fitted = -form.best(form.target - t, 1e-100)
    holds_zero = (form.low <= 0) & (form.high >= 0) & (form.low < form.high)
    close = jnp.abs(fitted - slope) <= 1e-6 * jnp.abs(slope)
    return (close & holds_zero).all(), (form.epsilon > 1e-12).any()


_matched = {smooth: exactly(partial(_matches, smooth=smooth)) for smooth in (False, True)}


def custom(
    fn: Callable[..., Real],
    *,
    conjugate: Callable[..., Real] | None = None,
    derivative: Callable[..., Real] | None = None,
    prox: Callable[..., Real] | None = None,
    **params: Any,
) -> Loss:
    """The loss `fn(y, t, **params)` of two numbers, convex in t; smooth or with kinks.

    `conjugate(y, u, **params)`, `derivative(y, t, **params)` and `prox(y, t, step, **params)` are
    derived if left out, and checked when a problem is built if given.

    >>> loss = kx.losses.custom(lambda y, t, margin: jnp.maximum(0, margin - y * t), margin=2.0)
    >>> print(f"{loss.conjugate(1.0, -0.5):.6f} {loss.prox(1.0, 1.5, 1.0):.6f}")
    -1.000000 2.000000
    """
    formulas = Formulas.bind(fn, params, conjugate=conjugate, derivative=derivative, prox=prox)
    formulas.require_numbers(1.0)
    smooth, promising = map(bool, at_build_time(_traits, formulas.fn))
    piecewise, dead_zone = at_build_time(_matched[smooth], formulas.fn) if promising else (0, 1)
    return Custom(
        formulas=formulas, smooth=smooth, piecewise=bool(piecewise), dead_zone=bool(dead_zone)
    )
