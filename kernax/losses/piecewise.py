"""Losses made of linear and quadratic pieces. Below, r = y − t and m = yt.

Each is  ℓ = max over low ≤ α ≤ high of  αr − ε|α| − μα²/2,  so four numbers give its
derivative, conjugate and prox, and one dual solver serves them all.
"""

import abc
from collections.abc import Iterable
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from kernax.core.arrays import Real
from kernax.core.parameters import Requirement, known, non_negative, positive, scalar
from kernax.losses.base import Loss, MarginLoss


class DualForm(NamedTuple):
    low: Real
    high: Real
    mu: Real = 0.0
    epsilon: Real = None  # None for a loss without a dead zone
    target: Real = None  # r = target − t; None for y

    def dead_zone(self, r: Real) -> Real:
        """The part of r that lies within ±ε."""
        return 0.0 if self.epsilon is None else jnp.clip(r, -self.epsilon, self.epsilon)

    def kink(self, alpha: Real) -> Real:
        return 0.0 if self.epsilon is None else self.epsilon * jnp.abs(alpha)

    def best(self, r: Real, extra_mu: Real = 0.0) -> Array:
        """The maximising α, where μ + extra_mu is positive."""
        alpha = (r - self.dead_zone(r)) / (self.mu + extra_mu)
        # Unlike `clip`, this has a derivative that does not hang on an exact equality.
        return jnp.where(
            alpha <= self.low, self.low, jnp.where(alpha >= self.high, self.high, alpha)
        )


class Piecewise(Loss):
    piecewise: ClassVar[bool] = True

    @abc.abstractmethod
    def dual_form(self, y: Real) -> DualForm: ...

    @property
    def smoothness(self) -> Real:
        return 1 / self.dual_form(1.0).mu if self.smooth else jnp.inf

    def derivative(self, y: Real, t: Real) -> Array:
        form, r = self.dual_form(y), jnp.subtract(1.0 * y, t)
        if self.smooth:
            return -form.best(r)
        side = jnp.sign(r - form.dead_zone(r))
        return -side * jnp.where(side > 0, form.high, -form.low)

    def conjugate(self, y: Real, u: Real) -> Array:
        form = self.dual_form(y)
        return self.infinite_off_domain(y, u, u * y + form.kink(u) + form.mu * u**2 / 2)

    def conjugate_derivative(self, y: Real, u: Real) -> Array:
        form = self.dual_form(y)
        return y + (0.0 if form.epsilon is None else form.epsilon) * jnp.sign(u) + form.mu * u

    def prox(self, y: Real, t: Real, step: Real) -> Array:
        return t + step * self.dual_form(y).best(y - t, step)

    def conjugate_prox(self, y: Real, u: Real, step: Real) -> Array:
        return -self.dual_form(y).best(y - u / step, 1 / step)

    def slopes(self, y: Real) -> tuple[Real, Real]:
        form = self.dual_form(y)
        return -form.high, -form.low

    def fenchel_young(self, y: Real, t: Real, u: Real) -> Array:
        form, r, best = self.dual_form(y), y - t, -self.derivative(y, t)
        dead, miss = form.dead_zone(r), best + u
        # Three terms, none of them negative, so nothing cancels.
        value = (
            form.mu * miss**2 / 2 + miss * (r - dead - form.mu * best) + (form.kink(u) + dead * u)
        )
        return self.infinite_off_domain(y, u, value)


def _towards(y: Real, limit: float, mu: Real = 0.0) -> DualForm:
    """α has the sign of the label."""
    return DualForm(jnp.where(y < 0, -limit, 0.0), jnp.where(y < 0, 0.0, limit), mu)


def _hinge(y: Real, t: Real) -> Array:
    return jnp.maximum(0.0, 1 - y * t)


def _huber(r: Real, delta: Real) -> Array:
    return jnp.where(jnp.abs(r) <= delta, r**2 / 2, delta * (jnp.abs(r) - delta / 2))


class Squared(Piecewise):
    def __call__(self, y: Real, t: Real) -> Array:
        return jnp.square(y - t) / 2

    def dual_form(self, y: Real) -> DualForm:
        return DualForm(-jnp.inf, jnp.inf, mu=1.0)


class Hinge(MarginLoss, Piecewise):
    smooth: ClassVar[bool] = False

    def __call__(self, y: Real, t: Real) -> Array:
        return _hinge(y, t)

    def dual_form(self, y: Real) -> DualForm:
        return _towards(y, 1.0)


class SquaredHinge(MarginLoss, Piecewise):
    def __call__(self, y: Real, t: Real) -> Array:
        return _hinge(y, t) ** 2

    def dual_form(self, y: Real) -> DualForm:
        return _towards(y, jnp.inf, mu=0.5)


class SmoothHinge(MarginLoss, Piecewise):
    width: Real

    def __call__(self, y: Real, t: Real) -> Array:
        return _huber(_hinge(y, t), self.width) / self.width

    def dual_form(self, y: Real) -> DualForm:
        return _towards(y, 1.0, mu=self.width)

    def requirements(self) -> Iterable[Requirement]:
        yield positive(self.width, "width")


class Absolute(Piecewise):
    smooth: ClassVar[bool] = False

    def __call__(self, y: Real, t: Real) -> Array:
        return jnp.abs(1.0 * y - t)

    def dual_form(self, y: Real) -> DualForm:
        return DualForm(-1.0, 1.0)


class EpsilonInsensitive(Piecewise):
    smooth: ClassVar[bool] = False
    epsilon: Real

    def __call__(self, y: Real, t: Real) -> Array:
        return jnp.maximum(0.0, jnp.abs(y - t) - self.epsilon)

    def dual_form(self, y: Real) -> DualForm:
        return DualForm(-1.0, 1.0, epsilon=self.epsilon)

    def requirements(self) -> Iterable[Requirement]:
        yield non_negative(self.epsilon, "epsilon")


class Huber(Piecewise):
    delta: Real

    def __call__(self, y: Real, t: Real) -> Array:
        return _huber(y - t, self.delta)

    def dual_form(self, y: Real) -> DualForm:
        return DualForm(-self.delta, self.delta, mu=1.0)

    def requirements(self) -> Iterable[Requirement]:
        yield positive(self.delta, "delta")


class Pinball(Piecewise):
    smooth: ClassVar[bool] = False
    quantile: Real

    def __call__(self, y: Real, t: Real) -> Array:
        return jnp.maximum(self.quantile * (y - t), (self.quantile - 1) * (y - t))

    def dual_form(self, y: Real) -> DualForm:
        return DualForm(self.quantile - 1, self.quantile)

    def requirements(self) -> Iterable[Requirement]:
        quantile = known(self.quantile)
        yield (quantile > 0) & (quantile < 1), "quantile must lie strictly between 0 and 1."


def squared() -> Loss:
    """½(y − t)², the loss of ridge regression.

    >>> float(kx.losses.squared()(3.0, 1.0))
    2.0
    """
    return Squared()


def hinge() -> Loss:
    """max(0, 1 − yt) for labels y = ±1, the loss of the support vector machine.

    >>> float(kx.losses.hinge()(-1.0, 0.5))
    1.5
    """
    return Hinge()


def squared_hinge() -> Loss:
    """max(0, 1 − yt)² for labels y = ±1.

    >>> float(kx.losses.squared_hinge()(-1.0, 0.5))
    2.25
    """
    return SquaredHinge()


def smooth_hinge(width: Real = 1.0) -> Loss:
    """The hinge h with its corner rounded: h²/(2·width) up to h = width, then h − width/2.

    >>> float(kx.losses.smooth_hinge(1.0)(1.0, 0.5))
    0.125
    """
    return SmoothHinge(scalar(width, "width"))


def absolute() -> Loss:
    """|y − t|, which fits the median.

    >>> float(kx.losses.absolute()(1.0, 3.0))
    2.0
    """
    return Absolute()


def epsilon_insensitive(epsilon: Real = 0.1) -> Loss:
    """max(0, |y − t| − epsilon), the loss of support vector regression.

    >>> float(kx.losses.epsilon_insensitive(0.5)(1.0, 3.0))
    1.5
    """
    return EpsilonInsensitive(scalar(epsilon, "epsilon"))


def huber(delta: Real = 1.0) -> Loss:
    """½r² for |r| ≤ δ, else δ(|r| − δ/2), where r = y − t.

    >>> float(kx.losses.huber(1.0)(0.0, 3.0))
    2.5
    """
    return Huber(scalar(delta, "delta"))


def pinball(quantile: Real = 0.5) -> Loss:
    """max(qr, (q − 1)r), where r = y − t, which fits the quantile q.

    >>> float(kx.losses.pinball(0.75)(2.0, 0.0))
    1.5
    """
    return Pinball(scalar(quantile, "quantile"))
