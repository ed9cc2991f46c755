"""Boxes and simplices: their indicators, and the support functions that are their conjugates."""

import math
from collections.abc import Iterable

import jax.numpy as jnp
from jax import Array, lax

from kernax.convex.base import Convex, Slack, infinite_if
from kernax.core.arrays import Real, divide
from kernax.core.parameters import Requirement, continuous, known, non_negative, scalar


class Indicator(Convex):
    """0 on a set and +∞ off it. Its prox is the projection, whatever the step."""

    def subgradient(self, x: Array) -> Array:
        return jnp.zeros_like(x)


def summing_error(x: Array, slack: Slack) -> float:
    """The relative error allowed to a sum over the entries of x."""
    return slack.eps * math.log2(1 + x.size)


class Box(Indicator):
    low: Real
    high: Real

    def value(self, x: Array, slack: Slack) -> Array:
        inside = (x + slack.at(x) >= self.low) & (x - slack.at(x) <= self.high)
        return infinite_if(~inside, 0.0, x)

    def proximal(self, x: Array, step: Array) -> Array:
        return jnp.where(x <= self.low, self.low, jnp.where(x >= self.high, self.high, x))

    def dual(self) -> Convex:
        return BoxSupport(self)

    def reach(self, x: Array) -> Real:
        wall = jnp.where(x > 0, self.high, self.low)
        free = (x == 0) | jnp.isinf(wall)
        return jnp.min(jnp.where(free, jnp.inf, divide(jnp.where(free, 0, wall), x)))

    @property
    def separable(self) -> bool:
        return True

    def requirements(self) -> Iterable[Requirement]:
        low, high = known(self.low), known(self.high)
        holds = (low <= high) & (low < jnp.inf) & (high > -jnp.inf)
        yield holds, "low must be at most high, and the box between them not empty."


class BoxSupport(Convex):
    """Σ max(low·u, high·u), which is +∞ if u points where the box is unbounded."""

    box: Box

    def domain(self) -> Box:
        low, high = self.box.low, self.box.high
        return Box(
            jnp.where(jnp.isinf(low), 0.0, -jnp.inf), jnp.where(jnp.isinf(high), 0.0, jnp.inf)
        )

    def value(self, x: Array, slack: Slack) -> Array:
        corner = self.subgradient(x)
        return jnp.sum(jnp.where(jnp.isinf(corner), 0, corner) * x) + self.domain().value(x, slack)

    def subgradient(self, x: Array) -> Array:
        x = self.domain().prox(x)
        return self.box.prox(jnp.where(x == 0, x, jnp.copysign(jnp.inf, lax.stop_gradient(x))))

    def proximal(self, x: Array, step: Array) -> Array:
        inside = (self.box.low < x / step) & (x / step < self.box.high)
        return self.domain().prox(jnp.where(inside, 0, x - step * self.box.prox(x / step)))

    def dual(self) -> Convex:
        return self.box

    def reach(self, x: Array) -> Real:
        return self.domain().reach(x)

    @property
    def separable(self) -> bool:
        return True


def project_on_simplex(x: Array, total: Real) -> Array:
    """max(0, x − θ), with θ such that the sum is `total`."""
    x = x - lax.stop_gradient(jnp.max(x))

    def threshold(x: Array, total: Real, active: Array) -> Array:
        return (jnp.sum(x, where=active) - total) / jnp.sum(active, dtype=x.dtype)

    def drop(state: tuple[Array, ...]) -> tuple[Array, ...]:
        active = state[0]  # Newton's method on θ, which only ever removes entries
        kept = active & (fixed[0] >= threshold(*fixed, active))
        return kept, (kept != active).any()

    fixed = lax.stop_gradient((x, total))
    active, _ = lax.while_loop(lambda s: s[1], drop, (x >= -total, jnp.array(True)))
    p = jnp.where(active | jnp.isnan(x), x - threshold(x, total, active), 0)
    return p * lax.stop_gradient(divide(total, jnp.sum(p)))  # removes the rounding in θ


class Simplex(Indicator):
    total: Real

    def value(self, x: Array, slack: Slack) -> Array:
        allowed = jnp.sum(slack.at(x)) + summing_error(x, slack) * self.total
        inside = (x >= -slack.at(x)).all() & (jnp.abs(jnp.sum(x) - self.total) <= allowed)
        return infinite_if(~inside | jnp.isinf(x), 0.0, x)

    def proximal(self, x: Array, step: Array) -> Array:
        return project_on_simplex(x, self.total)

    def dual(self) -> Convex:
        return Maximum(self.total)

    def requirements(self) -> Iterable[Requirement]:
        yield non_negative(self.total, "total")


class Maximum(Convex):
    weight: Real

    def value(self, x: Array, slack: Slack) -> Array:
        return self.weight * jnp.max(x)

    def subgradient(self, x: Array) -> Array:
        largest = (x == jnp.max(x)).astype(x.dtype)
        return self.weight * largest / jnp.sum(largest)

    def dual(self) -> Convex:
        return Simplex(self.weight)


def box(low: Real, high: Real) -> Convex:
    """The indicator of low ≤ x ≤ high. The bounds broadcast against x, and may be infinite.

    >>> kx.convex.box(0.0, 1.0).prox([-1.0, 0.5, 3.0]).tolist()
    [0.0, 0.5, 1.0]
    """
    return Box(continuous(low, "low"), continuous(high, "high"))


def orthant() -> Convex:
    """The indicator of x ≥ 0.

    >>> float(kx.convex.orthant()([1.0, -1.0]))
    inf
    """
    return Box(0.0, jnp.inf)


def simplex(total: Real = 1.0) -> Convex:
    """The indicator of x ≥ 0 with Σx = total.

    >>> kx.convex.simplex().prox([1.0, 0.5, -2.0]).tolist()
    [0.75, 0.25, 0.0]
    """
    return Simplex(scalar(total, "total"))


def maximum() -> Convex:
    """The largest entry, whose conjugate is the indicator of the simplex.

    >>> float(kx.convex.maximum()([1.0, 3.0]))
    3.0
    """
    return Maximum(1.0)
