"""The one test that decides whether a pair of points is certified."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from kernax.core.arrays import Real, epsilon
from kernax.core.float64 import in_float64
from kernax.problems.base import Iterate, Problem, Values


class Certificate(NamedTuple):
    point: Iterate
    values: Values
    rounding: Array  # how far off the gap could be


def audit(
    problem: Problem, point: Iterate, tol: Real = 0.0, error_bound: Array | None = None
) -> Certificate:
    """The objectives of a complete point, from its own arrays and the data, in float64.

    They need be no more exact than `tol` asks. `error_bound` is as in `Solver.error_bound`.
    """
    return in_float64(_recompute, problem, point, tol, error_bound, dtype=problem.dtype)


def _recompute(
    problem: Problem, point: Iterate, tol: Real, error_bound: Array | None
) -> Certificate:
    point, rounding = problem.refresh(point, tol, error_bound)
    primal, dual, gap = problem.values(point)
    # Weak duality leaves rounding as the only way for a gap to be negative.
    rounding += jnp.maximum(-gap, 0)
    size = jnp.maximum(abs(primal), abs(dual))
    underflows = (gap > epsilon(problem.precision) * size) & (size < _smallest(problem))
    return Certificate(
        point, Values(primal, dual, jnp.maximum(gap, 0)), jnp.where(underflows, jnp.inf, rounding)
    )


def _smallest(problem: Problem) -> float:
    """The least objective whose gap the input's type can hold."""
    return float(jnp.finfo(problem.precision).tiny) / epsilon(problem.precision)


def meets(problem: Problem, values: Values, tol: Real, rounding: Real = 0.0) -> Array:
    """gap ≤ tol·scale, with finite objectives, and with under a tenth of tol for rounding."""
    allowed = tol * problem.scale(values)
    finite = jnp.isfinite(values.primal) & jnp.isfinite(values.dual)
    # P and D are returned in the input's type, which cannot show a smaller gap than this.
    reachable = tol >= epsilon(problem.precision)
    covered = values.gap + rounding <= 1.06 * allowed
    return finite & reachable & (values.gap <= allowed) & covered
