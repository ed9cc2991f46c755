"""Norms and their balls: the conjugate of λ‖·‖ is the indicator of the dual norm's λ-ball."""

from collections.abc import Iterable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from kernax.convex.base import Convex, Slack, infinite_if
from kernax.convex.penalties import L1Norm
from kernax.convex.sets import Indicator, project_on_simplex, summing_error
from kernax.core.arrays import Real, divide, is_traced
from kernax.core.parameters import Requirement, enforce, non_negative, scalar


class Groups(eqx.Module):
    """A partition of an array's entries: by labels, along an axis, or all in one group."""

    labels: Array | None = None
    axis: int | None = eqx.field(static=True, default=None)

    def norms(self, x: Array) -> Array:
        """Each group's Euclidean norm, with gradient 0 at 0."""
        unit = lax.stop_gradient(jnp.max(jnp.abs(x)))  # so that the squares cannot overflow
        squares = divide(x, unit) ** 2
        if self.labels is None:
            sums = jnp.sum(squares, self.axis, keepdims=True)
        elif self.labels.shape == x.shape:
            sums = jax.ops.segment_sum(squares.ravel(), self.labels.ravel(), x.size)
        else:
            raise ValueError(f"groups has shape {self.labels.shape}, but x has shape {x.shape}.")
        return unit * jnp.where(sums == 0, 0, jnp.sqrt(jnp.where(sums == 0, 1, sums)))

    def norm_by_entry(self, x: Array) -> Array:
        norms = self.norms(x)
        return (norms if self.labels is None else norms[self.labels]) + jnp.zeros_like(x)


class GroupNorm(Convex):
    lam: Real
    groups: Groups

    def value(self, x: Array, slack: Slack) -> Array:
        return self.lam * jnp.sum(self.groups.norms(x))

    def subgradient(self, x: Array) -> Array:
        return self.lam * divide(x, self.groups.norm_by_entry(x))

    def proximal(self, x: Array, step: Array) -> Array:
        return x - GroupBall(step * self.lam, self.groups).proximal(x, step)

    def dual(self) -> Convex:
        return GroupBall(self.lam, self.groups)

    def requirements(self) -> Iterable[Requirement]:
        yield non_negative(self.lam, "lam")


class MaxNorm(Convex):
    lam: Real

    def value(self, x: Array, slack: Slack) -> Array:
        return self.lam * jnp.max(jnp.abs(x))

    def subgradient(self, x: Array) -> Array:
        signs = jnp.where(jnp.abs(x) == jnp.max(jnp.abs(x)), jnp.sign(x), 0)
        return self.lam * divide(signs, jnp.sum(jnp.abs(signs)))

    def proximal(self, x: Array, step: Array) -> Array:
        return x - L1Ball(step * self.lam).proximal(x, step)

    def dual(self) -> Convex:
        return L1Ball(self.lam)

    def requirements(self) -> Iterable[Requirement]:
        yield non_negative(self.lam, "lam")


class Ball(Indicator):
    radius: Real

    def norm(self, x: Array) -> Array:
        return jnp.sum(jnp.abs(x))

    def value(self, x: Array, slack: Slack) -> Array:
        least = self.norm(jnp.maximum(jnp.abs(x) - slack.at(x), 0))
        return infinite_if(~(least <= self.radius * (1 + summing_error(x, slack))), 0.0, x)

    def reach(self, x: Array) -> Real:
        norm = self.norm(x) * (1 + summing_error(x, Slack.of(x)))
        return jnp.where(norm == 0, jnp.inf, divide(self.radius, norm))

    def requirements(self) -> Iterable[Requirement]:
        yield non_negative(self.radius, "radius")


class L1Ball(Ball):
    def proximal(self, x: Array, step: Array) -> Array:
        outer = jnp.sign(x) * project_on_simplex(jnp.abs(x), self.radius)
        return jnp.where(self.norm(x) <= self.radius, x, outer)

    def dual(self) -> Convex:
        return MaxNorm(self.radius)


class GroupBall(Ball):
    groups: Groups

    def norm(self, x: Array) -> Array:
        return jnp.max(self.groups.norms(x))

    def proximal(self, x: Array, step: Array) -> Array:
        norm = self.groups.norm_by_entry(x)
        return jnp.where(norm < self.radius, x, self.radius * divide(x, norm))

    def dual(self) -> Convex:
        return GroupNorm(self.radius, self.groups)


def _groups(labels: Any, axis: int) -> Groups:
    if labels is None:
        return Groups(axis=axis)
    if is_traced(labels):
        ranks = jnp.unique(labels, return_inverse=True, size=labels.size)[1]
    else:
        ranks = np.unique(labels, return_inverse=True)[1]
    return Groups(jnp.asarray(ranks, jnp.int32).reshape(np.shape(labels)))


def l2_norm(lam: Real = 1.0) -> Convex:
    """λ‖x‖₂, not squared.

    >>> float(kx.convex.l2_norm(2.0)([3.0, 4.0]))
    10.0
    """
    return GroupNorm(scalar(lam, "lam"), Groups())


def linf_norm(lam: Real = 1.0) -> Convex:
    """λ·max|x|.

    >>> float(kx.convex.linf_norm(2.0)([3.0, -4.0]))
    8.0
    """
    return MaxNorm(scalar(lam, "lam"))


def group_norm(lam: Real = 1.0, groups: Any = None, *, axis: int = -1) -> Convex:
    """λ times the sum of the groups' Euclidean norms.

    `groups` has the shape of x and labels each entry. Without it, the norms run along `axis`.

    >>> float(kx.convex.group_norm(1.0, [0, 0, 1])([3.0, 4.0, -2.0]))
    7.0
    """
    return GroupNorm(scalar(lam, "lam"), _groups(groups, axis))


def l1_ball(radius: Real = 1.0) -> Convex:
    """The indicator of ‖x‖₁ ≤ radius.

    >>> kx.convex.l1_ball().prox([1.0, -0.5]).tolist()
    [0.75, -0.25]
    """
    return L1Ball(scalar(radius, "radius"))


def l2_ball(radius: Real = 1.0) -> Convex:
    """The indicator of ‖x‖₂ ≤ radius.

    >>> kx.convex.l2_ball(5.0).prox([0.0, 8.0]).tolist()
    [0.0, 5.0]
    """
    return GroupBall(scalar(radius, "radius"), Groups())


def linf_ball(radius: Real = 1.0) -> Convex:
    """The indicator of max|x| ≤ radius.

    >>> kx.convex.linf_ball().prox([0.5, -8.0]).tolist()
    [0.5, -1.0]
    """
    radius = scalar(radius, "radius")
    enforce([non_negative(radius, "radius")])
    return L1Norm(radius).dual()


def group_ball(radius: Real = 1.0, groups: Any = None, *, axis: int = -1) -> Convex:
    """The indicator that no group's Euclidean norm exceeds radius; groups are as in `group_norm`.

    >>> kx.convex.group_ball(1.0, [0, 0, 1]).prox([0.0, 4.0, 0.5]).tolist()
    [0.0, 1.0, 0.5]
    """
    return GroupBall(scalar(radius, "radius"), _groups(groups, axis))
