"""The elastic net l1·‖x‖₁ + (l2/2)‖x‖², and its two edges."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import jax.numpy as jnp
from jax import Array

from kernax.convex.base import Convex, Slack, infinite_if, reciprocal
from kernax.convex.rules import Envelope
from kernax.core.arrays import Real, divide
from kernax.core.parameters import Requirement, enforce, non_negative, positive, scalar


class ElasticNet(Convex):
    """What `l2`, `l1` and `elastic_net` return. Each has the strengths `.l1` and `.l2`."""

    if TYPE_CHECKING:

        @property
        def l1(self) -> Real: ...

        @property
        def l2(self) -> Real: ...

    def clip(self, x: Array, step: Real = 1.0) -> Array:
        """The part of x within ±step·l1."""
        return jnp.where(jnp.abs(x) < step * self.l1, x, step * self.l1 * jnp.sign(x))

    def value(self, x: Array, slack: Slack) -> Array:
        return jnp.sum(x * (self.l1 * jnp.sign(x) + self.l2 * x / 2))

    def subgradient(self, x: Array) -> Array:
        return self.l1 * jnp.sign(x) + self.l2 * x

    def proximal(self, x: Array, step: Array) -> Array:
        return (x - self.clip(x, step)) / (1 + step * self.l2)

    def mismatch(self, x: Array, u: Array, x_slack: Slack, u_slack: Slack) -> Array:
        within = self.clip(u)
        # Two terms, neither of them negative, so nothing cancels.
        quadratic = divide((u - within - self.l2 * x) ** 2, 2 * self.l2)
        linear = jnp.abs(x) * (self.l1 - jnp.sign(x) * within)
        return infinite_if(self.too_steep(u, u_slack), jnp.sum(quadratic + linear), u)

    def too_steep(self, u: Array, slack: Slack) -> Array:
        return (self.l2 == 0) & ~(jnp.abs(u) - slack.at(u) <= self.l1)

    def dual(self) -> Convex:
        return ElasticNetConjugate(self)

    def reach(self, x: Array) -> Real:
        return jnp.inf

    @property
    def separable(self) -> bool:
        return True

    @property
    def smoothness(self) -> Real:
        return jnp.where(self.l1 == 0, self.l2, jnp.inf)

    @property
    def strong_convexity(self) -> Real:
        return self.l2


class SquaredNorm(ElasticNet):
    lam: Real

    @property
    def l1(self) -> Real:
        return 0.0

    @property
    def l2(self) -> Real:
        return self.lam

    def clip(self, x: Array, step: Real = 1.0) -> Array:
        return jnp.zeros_like(x)

    @property
    def smooth(self) -> bool:
        return True

    def requirements(self) -> Iterable[Requirement]:
        yield non_negative(self.lam, "lam")


class L1Norm(ElasticNet):
    lam: Real

    @property
    def l1(self) -> Real:
        return self.lam

    @property
    def l2(self) -> Real:
        return 0.0

    def requirements(self) -> Iterable[Requirement]:
        yield non_negative(self.lam, "lam")


class Mixture(ElasticNet):
    lasso: Real
    ridge: Real

    @property
    def l1(self) -> Real:
        return self.lasso

    @property
    def l2(self) -> Real:
        return self.ridge

    def requirements(self) -> Iterable[Requirement]:
        yield non_negative(self.lasso, "l1")
        yield non_negative(self.ridge, "l2")


class ElasticNetConjugate(Convex):
    """Σ max(0, |u| − l1)²/(2·l2); where l2 is 0, the indicator of |u| ≤ l1."""

    net: ElasticNet

    def value(self, x: Array, slack: Slack) -> Array:
        value = divide(jnp.sum((x - self.net.clip(x)) ** 2), 2 * self.net.l2)
        return infinite_if(self.net.too_steep(x, slack), value, x)

    def subgradient(self, x: Array) -> Array:
        return divide(x - self.net.clip(x), self.net.l2)

    def proximal(self, x: Array, step: Array) -> Array:
        within = self.net.clip(x)
        return within + (x - within) * self.net.l2 / (self.net.l2 + step)

    def mismatch(self, x: Array, u: Array, x_slack: Slack, u_slack: Slack) -> Array:
        return self.net.mismatch(u, x, u_slack, x_slack)

    def dual(self) -> Convex:
        return self.net

    def reach(self, x: Array) -> Real:
        largest = jnp.max(jnp.abs(x), initial=0)
        return jnp.where((self.net.l2 > 0) | (largest == 0), jnp.inf, divide(self.net.l1, largest))

    @property
    def separable(self) -> bool:
        return True

    @property
    def smooth(self) -> bool:
        return isinstance(self.net, SquaredNorm)

    @property
    def smoothness(self) -> Real:
        return reciprocal(self.net.l2)


def l2(lam: Real = 1.0) -> ElasticNet:
    """(λ/2)‖x‖², the ridge penalty. For the norm itself, see `l2_norm`.

    >>> float(kx.convex.l2(2.0)([3.0, 4.0]))
    25.0
    """
    return SquaredNorm(scalar(lam, "lam"))


def l1(lam: Real = 1.0) -> ElasticNet:
    """λ‖x‖₁, the lasso penalty, whose prox is the soft threshold.

    >>> kx.convex.l1(2.0).prox([1.0, -3.0]).tolist()
    [0.0, -1.0]
    """
    return L1Norm(scalar(lam, "lam"))


def elastic_net(l1: Real, l2: Real) -> ElasticNet:
    """l1·‖x‖₁ + (l2/2)‖x‖². Either strength may be 0.

    >>> float(kx.convex.elastic_net(1.0, 2.0)([3.0, 4.0]))
    32.0
    """
    return Mixture(scalar(l1, "l1"), scalar(l2, "l2"))


def huber(delta: Real = 1.0) -> Convex:
    """The sum over entries of ½x² for |x| ≤ δ, else δ(|x| − δ/2).

    >>> float(kx.convex.huber(1.0)([1.0, 3.0]))
    3.0
    """
    delta = scalar(delta, "delta")
    enforce([positive(delta, "delta")])
    return Envelope(L1Norm(delta), 1.0)
