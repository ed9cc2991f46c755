"""Negative log-likelihoods, whose conjugates are entropies."""

from collections.abc import Iterable

import jax.numpy as jnp
from jax import Array
from jax.nn import log_sigmoid, sigmoid

from kernax.core.arrays import Real
from kernax.core.parameters import Requirement, known
from kernax.core.roots import smooth_root
from kernax.losses.base import Loss, MarginLoss


def _log(p: Real) -> Array:
    """log p, and 0 at 0, where it is only ever multiplied by p."""
    return jnp.log(jnp.where(p > 0, 1.0 * p, 1.0))


def _divergence(p: Real, log_q: Real) -> Array:
    """q − p + p·log(p/q), without cancellation where q is near p."""
    ratio = log_q - _log(p)
    near = (p > 0) & (ratio < 1)
    small = jnp.where(near, ratio, 0.0)
    return jnp.where(near, p * (jnp.expm1(small) - small), jnp.exp(log_q) - p * (1 + ratio))


class Logistic(MarginLoss):
    def __call__(self, y: Real, t: Real) -> Array:
        return -log_sigmoid(1.0 * y * t)

    def derivative(self, y: Real, t: Real) -> Array:
        return -y * sigmoid(-1.0 * y * t)

    def conjugate(self, y: Real, u: Real) -> Array:
        p = -1.0 * y * u
        return self.infinite_off_domain(y, u, p * _log(p) + (1 - p) * _log_complement(p))

    def conjugate_derivative(self, y: Real, u: Real) -> Array:
        p = jnp.abs(1.0 * u)
        return y * (jnp.log1p(-p) - jnp.log(p))

    def prox(self, y: Real, t: Real, step: Real) -> Array:
        far = t - step * self.derivative(y, t)
        low, high = jnp.minimum(t, far), jnp.maximum(t, far)
        return smooth_root(
            lambda p: p - t + step * self.derivative(y, p), low, high, jnp.clip(0.0, low, high)
        )

    def slopes(self, y: Real) -> tuple[Real, Real]:
        return jnp.minimum(0.0, -y), jnp.maximum(0.0, -y)

    @property
    def smoothness(self) -> Real:
        return 0.25

    def fenchel_young(self, y: Real, t: Real, u: Real) -> Array:
        p, m = -1.0 * y * u, 1.0 * y * t
        value = _divergence(p, log_sigmoid(-m)) + _divergence(1 - p, log_sigmoid(m))
        return self.infinite_off_domain(y, u, value)


def _log_complement(p: Real) -> Array:
    return jnp.log1p(-jnp.where(p < 1, p, 0.0))


class Poisson(Loss):
    def __call__(self, y: Real, t: Real) -> Array:
        return _divergence(y, t)

    def derivative(self, y: Real, t: Real) -> Array:
        return jnp.exp(1.0 * t) - y

    def conjugate(self, y: Real, u: Real) -> Array:
        # (y + u)·log(y + u) − u − y·log y, arranged so that large counts do not cancel.
        return self.infinite_off_domain(
            y, u, jnp.where(y > 0, _divergence(y + u, _log(y)) + u * _log(y), u * (_log(u) - 1))
        )

    def conjugate_derivative(self, y: Real, u: Real) -> Array:
        return jnp.log(1.0 * y + u)

    def prox(self, y: Real, t: Real, step: Real) -> Array:
        level = t + step * y  # p + step·eᵖ = level
        low = jnp.minimum(level - step, 0.0)
        high = jnp.fmin(level, jnp.log1p(jnp.maximum(level, 0.0) / step))
        return smooth_root(lambda p: p - t + step * self.derivative(y, p), low, high, high)

    def slopes(self, y: Real) -> tuple[Real, Real]:
        return -y, jnp.inf

    def fenchel_young(self, y: Real, t: Real, u: Real) -> Array:
        return self.infinite_off_domain(y, u, _divergence(y + u, t))

    def target_requirements(self, y: Real) -> Iterable[Requirement]:
        yield known(y) >= 0, "y must hold counts, zero or more, for the Poisson loss."


def logistic() -> Loss:
    """log(1 + exp(−yt)) for labels y = ±1; the probability of +1 is sigmoid(t).

    >>> print(f"{kx.losses.logistic()(1.0, 0.0):.5f}")
    0.69315
    """
    return Logistic()


def poisson() -> Loss:
    """eᵗ − yt + y·log y − y for counts y ≥ 0; the predicted mean is eᵗ.

    >>> float(kx.losses.poisson()(1.0, 0.0))
    0.0
    """
    return Poisson()
