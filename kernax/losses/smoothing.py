"""Smoothing a loss, which is adding a squared norm to its conjugate."""

from collections.abc import Iterable
from typing import Any

from jax import Array

from kernax.convex.base import reciprocal
from kernax.core.arrays import Real
from kernax.core.parameters import Requirement, positive, scalar
from kernax.losses.base import Loss
from kernax.losses.piecewise import DualForm


class Smoothed(Loss):
    loss: Any
    mu: Real

    def __call__(self, y: Real, t: Real) -> Array:
        p = self.loss.prox(y, t, self.mu)
        return self.loss(y, p) + (t - p) ** 2 / (2 * self.mu)

    def derivative(self, y: Real, t: Real) -> Array:
        return self.loss.conjugate_prox(y, t / self.mu, 1 / self.mu)

    def conjugate(self, y: Real, u: Real) -> Array:
        return self.loss.conjugate(y, u) + self.mu * u**2 / 2

    def conjugate_derivative(self, y: Real, u: Real) -> Array:
        return self.loss.conjugate_derivative(y, u) + self.mu * u

    def prox(self, y: Real, t: Real, step: Real) -> Array:
        total = self.mu + step
        return (self.mu * t + step * self.loss.prox(y, t, total)) / total

    def conjugate_prox(self, y: Real, u: Real, step: Real) -> Array:
        shrink = 1 / (1 + step * self.mu)
        return self.loss.conjugate_prox(y, shrink * u, shrink * step)

    def slopes(self, y: Real) -> tuple[Real, Real]:
        return self.loss.slopes(y)

    def fenchel_young(self, y: Real, t: Real, u: Real) -> Array:
        p = self.loss.prox(y, t, self.mu)
        return self.loss.fenchel_young(y, p, u) + (t - p - self.mu * u) ** 2 / (2 * self.mu)

    @property
    def smoothness(self) -> Real:
        return 1 / (self.mu + reciprocal(self.loss.smoothness))

    def smoothness_at(self, y: Real) -> Real:
        return 1 / (self.mu + reciprocal(self.loss.smoothness_at(y)))

    @property
    def piecewise(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.loss.piecewise

    def dual_form(self, y: Real) -> DualForm:
        form = self.loss.dual_form(y)
        return form._replace(mu=form.mu + self.mu)

    def requirements(self) -> Iterable[Requirement]:
        yield positive(self.mu, "mu")

    def target_requirements(self, y: Real) -> Iterable[Requirement]:
        return self.loss.target_requirements(y)


def smoothed(loss: Loss, mu: Real = 1.0) -> Loss:
    """The (1/μ)-smooth loss whose conjugate is ℓ*(y, u) + (μ/2)u²: the Moreau envelope in t.

    >>> float(kx.losses.smoothed(kx.losses.hinge(), 1.0)(1.0, 0.5))
    0.125
    """
    if not isinstance(loss, Loss):
        raise TypeError(f"loss must be one from kx.losses, such as hinge(), not {loss!r}.")
    return Smoothed(loss, scalar(mu, "mu"))
