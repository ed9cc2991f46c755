"""What a loss is: a convex function of the prediction t, given the target y."""

import abc
from collections.abc import Iterable
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from kernax.core.arrays import Real
from kernax.core.parameters import Checked, Requirement, known


class Loss(Checked):
    """A loss ℓ(y, t), convex in t. Every method acts entry by entry, and broadcasts.

    >>> loss = kx.losses.hinge()
    >>> float(loss(1.0, 0.25)), float(loss.derivative(1.0, 0.25)), float(loss.conjugate(1.0, -1.0))
    (0.75, -1.0, -1.0)
    """

    smooth: ClassVar[bool] = True  # whether ℓ′ is continuous
    piecewise: ClassVar[bool] = False  # whether `dual_form(y)` describes it

    @abc.abstractmethod
    def __call__(self, y: Real, t: Real) -> Array:
        """ℓ(y, t)."""

    @abc.abstractmethod
    def derivative(self, y: Real, t: Real) -> Array:
        """∂ℓ/∂t; at a kink, the subgradient nearest to zero."""

    @abc.abstractmethod
    def conjugate(self, y: Real, u: Real) -> Array:
        """ℓ*(y, u) = supₜ ut − ℓ(y, t), which is +∞ outside `slopes`."""

    @abc.abstractmethod
    def conjugate_derivative(self, y: Real, u: Real) -> Array:
        """∂ℓ*/∂u: a prediction at which the loss has slope u."""

    @abc.abstractmethod
    def prox(self, y: Real, t: Real, step: Real) -> Array:
        """The p that minimises step·ℓ(y, p) + ½(p − t)²."""

    @abc.abstractmethod
    def slopes(self, y: Real) -> tuple[Real, Real]:
        """The least and greatest slope of ℓ(y, ·): the ends of the conjugate's domain."""

    def smoothness_at(self, y: Real) -> Real:
        """The same for these targets, which matters only to a user's loss."""
        return self.smoothness

    def conjugate_prox(self, y: Real, u: Real, step: Real) -> Array:
        """The v that minimises step·ℓ*(y, v) + ½(v − u)², by Moreau's identity."""
        return jnp.clip(u - step * self.prox(y, u / step, 1 / step), *self.slopes(y))

    def fenchel_young(self, y: Real, t: Real, u: Real) -> Array:
        """ℓ(y, t) + ℓ*(y, u) − ut, which is never negative, and zero just when u = ℓ′(t)."""
        return self(y, t) + self.conjugate(y, u) - u * t

    @property
    def smoothness(self) -> Real:
        """A Lipschitz constant of ℓ′, or +∞ if none is known."""
        return jnp.inf

    def target_requirements(self, y: Real) -> Iterable[Requirement]:
        return ()

    def infinite_off_domain(self, y: Real, u: Real, value: Array) -> Array:
        least, greatest = self.slopes(y)
        return jnp.where((u < least) | (u > greatest), jnp.inf, value)


class MarginLoss(Loss):
    """A loss of the margin m = yt, for labels y = ±1."""

    def target_requirements(self, y: Real) -> Iterable[Requirement]:
        yield (
            abs(known(y)) == 1,
            "y must hold the labels -1 and +1 for this loss; for 0 and 1, pass 2 * y - 1.",
        )
