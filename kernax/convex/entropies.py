"""Exponentials and logarithms, and the entropies that are their conjugates."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from kernax.convex.base import Convex, Slack, infinite_if
from kernax.convex.rules import Scaled, Tilted, Translated
from kernax.convex.sets import Simplex
from kernax.core.arrays import Real
from kernax.core.roots import smooth_root


def _log_omega(z: Array) -> Array:
    """The v with v + eᵛ = z. From this start, six Newton steps reach full precision."""
    v = lax.stop_gradient(jnp.where(z > 1, jnp.log(z), jnp.minimum(z, 0)))
    return lax.fori_loop(0, 6, lambda _, v: v - (v + jnp.exp(v) - z) / (1 + jnp.exp(v)), v)


class Exponential(Convex):
    def value(self, x: Array, slack: Slack) -> Array:
        return jnp.sum(jnp.exp(x))

    def subgradient(self, x: Array) -> Array:
        return jnp.exp(x)

    def proximal(self, x: Array, step: Array) -> Array:
        return _log_omega(x + jnp.log(step)) - jnp.log(step)

    def dual(self) -> Convex:
        return Tilted(NegativeEntropy(), -1.0)

    @property
    def separable(self) -> bool:
        return True

    @property
    def smooth(self) -> bool:
        return True


class NegativeEntropy(Convex):
    def value(self, x: Array, slack: Slack) -> Array:
        return infinite_if(x < -slack.at(x), jnp.sum(x * jnp.log(jnp.where(x > 0, x, 1))), x)

    def subgradient(self, x: Array) -> Array:
        return 1 + jnp.log(x)

    def proximal(self, x: Array, step: Array) -> Array:
        return step * jnp.exp(_log_omega(x / step - 1 - jnp.log(step)))

    def dual(self) -> Convex:
        return Translated(Exponential(), 1.0)

    @property
    def separable(self) -> bool:
        return True


class NegativeLog(Convex):
    def value(self, x: Array, slack: Slack) -> Array:
        return infinite_if(x <= 0, -jnp.sum(jnp.log(jnp.where(x > 0, x, 1))), x)

    def subgradient(self, x: Array) -> Array:
        return -1 / x

    def proximal(self, x: Array, step: Array) -> Array:
        # The positive root of p² − xp − step, whose two roots multiply to −step.
        larger = (jnp.where(x < 0, -x, x) + jnp.hypot(x, 2 * jnp.sqrt(step))) / 2
        return jnp.where(x < 0, step / larger, larger)

    def dual(self) -> Convex:
        return Scaled(self, factor=-math.e)  # −1 − log(−u)

    @property
    def separable(self) -> bool:
        return True


class LogSumExp(Convex):
    def value(self, x: Array, slack: Slack) -> Array:
        return jax.nn.logsumexp(x)

    def subgradient(self, x: Array) -> Array:
        return jax.nn.softmax(x, axis=None)

    def dual(self) -> Convex:
        return SimplexEntropy()

    @property
    def smooth(self) -> bool:
        return True

    @property
    def smoothness(self) -> Real:
        return 0.5


class SimplexEntropy(Convex):
    """Σ x·log x on the simplex."""

    def value(self, x: Array, slack: Slack) -> Array:
        return NegativeEntropy().value(x, slack) + Simplex(1.0).value(x, slack)

    def subgradient(self, x: Array) -> Array:
        return jnp.log(x) - jnp.mean(jnp.log(jnp.where(x > 0, x, 1)))

    def proximal(self, x: Array, step: Array) -> Array:
        x = x - lax.stop_gradient(jnp.max(x))

        def weights(multiplier: Array) -> Array:
            return NegativeEntropy().proximal(x - multiplier, step)

        # The largest weight lies between 1/n and 1, which brackets the multiplier.
        low, high = -1 - step, step * (math.log(x.size) - 1)
        p = weights(smooth_root(lambda m: 1 - jnp.sum(weights(m)), low, high, low))
        return p / jnp.sum(p)

    def dual(self) -> Convex:
        return LogSumExp()


def exponential() -> Convex:
    """Σ eˣ, whose conjugate is Σ u·log u − u.

    >>> float(kx.convex.exponential().conjugate([0.0, 1.0]))
    -1.0
    """
    return Exponential()


def negative_entropy() -> Convex:
    """Σ x·log x for x ≥ 0, whose conjugate is Σ exp(u − 1).

    >>> float(kx.convex.negative_entropy()([0.0, 1.0]))
    0.0
    """
    return NegativeEntropy()


def negative_log() -> Convex:
    """−Σ log x for x > 0, whose conjugate is −Σ (1 + log(−u)).

    >>> float(kx.convex.negative_log().prox(0.0, 4.0))
    2.0
    """
    return NegativeLog()


def log_sum_exp() -> Convex:
    """log Σ eˣ over all entries, whose conjugate is Σ u·log u on the simplex.

    >>> kx.convex.log_sum_exp().gradient([1.0, 1.0]).tolist()
    [0.5, 0.5]
    """
    return LogSumExp()
