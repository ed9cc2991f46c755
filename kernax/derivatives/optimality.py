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
from kernax.core.arrays import divide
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
        return -problem.f.dual().prox(step * t - z, step)
    if problem.loss.smooth:
        return problem.multipliers(t)
    u = _slopes(problem, z, t)
    return -problem.weigh(problem.loss.conjugate_prox(problem.y, u + step * t, step))


def data_term(moving: Any, t: Array, problem: Any, z: Array, step: Array) -> Array:
    """A smooth stand-in for f(t) with its derivatives at the solution: a Moreau envelope.

    `moving` and t carry the derivatives, while `problem` and z stay where they are.
    """
    if not isinstance(moving, RiskProblem):
        return envelope(moving.f, t - z / step, 1 / step)
    if moving.loss.smooth:
        return moving.risk(t)
    u = _slopes(problem, z, lax.stop_gradient(t))
    nearest = moving.loss.prox(moving.y, t + u / step, 1 / step)
    return moving.risk(nearest) + moving.weigh((t - nearest) * (u + step * (t - nearest) / 2)).sum()


def envelope(f: Convex, x: Array, step: Array) -> Array:
    nearest = f.prox(x, step)
    return f(nearest) + jnp.sum((x - nearest) ** 2) / (2 * step)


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
