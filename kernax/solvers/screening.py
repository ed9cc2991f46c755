"""Which coefficients of a lasso or an elastic net are worth a visit."""

import jax.numpy as jnp
from jax import Array, lax

from kernax.convex.penalties import ElasticNet
from kernax.core.arrays import epsilon, tally
from kernax.problems.base import Iterate
from kernax.problems.linear import LinearProblem

LEAST_SET = 32


def surely_zero(problem: LinearProblem, point: Iterate, norms: Array) -> Array:
    """The gap-safe rule of Ndiaye, Fercoq, Gramfort and Salmon (2017).

    With an L-smooth loss the optimal z lies within √(2L·gap) of a feasible one. If |xⱼ·z| < l1 on
    that whole ball, the optimal wⱼ is 0. `norms` are the columns', weighted by the rows' weights.
    """
    assert isinstance(problem.penalty, ElasticNet)
    point = problem.complete(point)
    primal, _, gap = problem.values(point)
    rounding = 100 * epsilon(problem.dtype) * abs(primal)
    radius = jnp.sqrt(2 * problem.smoothness * (abs(gap) + rounding))
    return abs(point.correlation) + radius * norms < problem.penalty.l1


def most_promising(w: Array, violations: Array) -> Array:
    """The non-zero coefficients, and about as many of the others, by greatest violation."""
    wanted = jnp.maximum(tally(w != 0), LEAST_SET)
    scores = jnp.where(w == 0, violations, -jnp.inf)

    def halve(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bracket
        middle = (low + high) / 2
        enough = tally(scores >= middle) >= wanted
        return jnp.where(enough, middle, low), jnp.where(enough, high, middle)

    # A bisection, since sorting is slow. Those further from violating than the worst is can wait.
    top = jnp.maximum(scores.max(), 0)
    threshold, _ = lax.fori_loop(0, 12, halve, (-top, top))
    return (w != 0) | (scores >= threshold)
