"""The optimality conditions as fixed points, which have derivatives even at a kink.

−z ∈ ∂f(t) just when z = −prox_{σf*}(σt − z), for any step σ. The step only decides which way
a nearly degenerate entry of an inexact solution is read, so it balances the two scales.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from kernax.convex.base import Convex
from kernax.core.arrays import DType, Real, by_row, divide, epsilon
from kernax.losses.base import Loss
from kernax.losses.custom import Custom
from kernax.problems.risk import RiskProblem


class Motion(NamedTuple):
    """A problem, and the tangents of those of its leaves that move."""

    problem: Any
    tangents: dict[int, Array]

    def rate(self, fn: Callable[[Any], Any]) -> Any:
        """The derivative of fn(problem) along the motion."""
        leaves, structure = jax.tree.flatten(self.problem)

        def moved(values: dict[int, Array]) -> Any:
            return fn(structure.unflatten(values.get(i, leaf) for i, leaf in enumerate(leaves)))

        return jax.jvp(moved, ({i: leaves[i] for i in self.tangents},), (self.tangents,))[1]


class Interval(NamedTuple):
    """With no row at a kink, any b between two rows' kinks is optimal; it keeps its place."""

    slopes: Array  # just past each row's own, towards the nearer end
    shares: Array  # of the two rows at the ends; zero for other rows, and wherever b is pinned

    @staticmethod
    def of(problem: Any, z: Array, t: Array, pins: Array) -> "Interval | None":
        """`pins` flags the rows that hold b. It is None for a problem without this freedom."""
        if not isinstance(problem, RiskProblem) or not problem.intercept or problem.loss.smooth:
            return None
        problem, z, t = lax.stop_gradient((problem, z, t))
        u, (least, greatest) = problem.slopes(z), problem.loss.slopes(problem.y)
        nudge, index = 1e-3 * abs(u).max(), by_row(jnp.arange(len(t)), t)

        def nearest(side: int) -> tuple[Array, Array]:
            beyond = u + side * nudge
            exists = (problem.s > 0) & (least < beyond) & (beyond < greatest)
            room = side * (problem.loss.conjugate_derivative(problem.y, beyond) - t)
            room = jnp.where(exists, jnp.maximum(room, 0), jnp.inf)
            return index == room.argmin(0), room.min(0)

        (above, up), (below, down) = nearest(1), nearest(-1)
        loose = ~pins.any(0) & jnp.isfinite(up + down)
        shares = jnp.where(loose, divide(above * down + below * up, up + down), 0)
        inner = jnp.clip(u + (1.0 * above - below) * nudge, least + nudge, greatest - nudge)
        return Interval(inner, shares)

    def rate(self, motion: Motion, fitted_rate: Array) -> Array:
        kinks = motion.rate(lambda moving: moving.loss.conjugate_derivative(moving.y, self.slopes))
        return jnp.where(self.shares != 0, self.shares * (kinks - fitted_rate), 0).sum(0)


def accuracy(tol: Real, dtype: DType) -> Array:
    """The relative residual for a linear solve. It is small, since conditioning magnifies it."""
    return jnp.clip(tol, 10 * epsilon(dtype), 2e-6)


def settled(x: Array) -> Array:
    """x, computed once. JAX differentiates a maximum by testing which argument equals the result,
    and XLA may round x differently in each place that it recomputes it."""
    return lax.optimization_barrier(x)


def balance(above: Array, below: Array) -> Array:
    """The ratio of two arrays' sizes, or 1 if either is zero."""
    ratio = divide(abs(above).max(), abs(below).mean())
    return lax.stop_gradient(jnp.where(ratio > 0, ratio, 1))


def dual_step(problem: Any, z: Array, t: Array) -> Array:
    if isinstance(problem, RiskProblem):
        return balance(divide(z, problem.s), abs(t) + abs(problem.y))
    return balance(z, t)


def next_dual(problem: Any, z: Array, t: Array, step: Array) -> Array:
    """A map that leaves z as it is just when z is dual to the predictions t."""
    if not isinstance(problem, RiskProblem):
        return -problem.f.dual().prox(settled(step * t - z), step)
    if _is_smooth(problem.loss):
        return problem.multipliers(t)
    u = _slopes(problem, z, t)
    return -problem.weigh(problem.loss.conjugate_prox(problem.y, settled(u + step * t), step))


def data_term(moving: Any, t: Array, problem: Any, z: Array, step: Array) -> Array:
    """A smooth stand-in for f(t) with its derivatives at the solution: a Moreau envelope.

    `moving` and t carry the derivatives, while `problem` and z stay where they are.
    """
    if not isinstance(moving, RiskProblem):
        return envelope(moving.f, t - z / step, 1 / step)
    if _is_smooth(moving.loss):
        return moving.risk(t)
    u = _slopes(problem, z, lax.stop_gradient(t))
    nearest = settled(moving.loss.prox(moving.y, settled(t + u / step), 1 / step))
    return moving.risk(nearest) + moving.weigh((t - nearest) * (u + step * (t - nearest) / 2)).sum()


def envelope(f: Convex, x: Array, step: Array) -> Array:
    nearest = settled(f.prox(settled(x), step))
    return f(nearest) + jnp.sum((x - nearest) ** 2) / (2 * step)


def _is_smooth(loss: Loss) -> bool:
    """That a user's loss is smooth is only a guess, and the formulas for kinks hold either way."""
    return loss.smooth and not isinstance(loss, Custom)


def _slopes(problem: RiskProblem, z: Array, t: Array) -> Array:
    """−z/s; a row of zero weight has the slope that it would get from a little weight."""
    unweighted = lax.stop_gradient(problem.loss.derivative(problem.y, t))
    return jnp.where(problem.s > 0, divide(-z, problem.s), unweighted)


def solve_symmetric(multiply: Callable[[Any], Any], right: Any, solve: Callable[[Any], Any]) -> Any:
    """A linear solve on pytrees, which JAX can transpose and differentiate."""
    flat, unflatten = ravel_pytree(right)

    def scaled(_: Any, right: Array) -> Array:
        size = abs(right).max()  # the squares of a tiny cotangent would underflow
        return size * flattened(solve, unflatten)(divide(right, size))

    operator = flattened(multiply, unflatten)
    return unflatten(lax.custom_linear_solve(operator, flat, scaled, symmetric=True))


def flattened(
    fn: Callable[[Any], Any], unflatten: Callable[[Array], Any]
) -> Callable[[Array], Array]:
    """A function from pytrees to pytrees, as one from vectors to vectors."""
    return lambda vector: ravel_pytree(fn(unflatten(vector)))[0]
