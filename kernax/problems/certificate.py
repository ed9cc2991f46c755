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


def audit(problem: Problem, point: Iterate, error_bound: Array | None = None) -> Certificate:
    """The objectives of a complete point, from its own arrays and the data, in float64."""
    return in_float64(_recompute, problem, point, error_bound, dtype=problem.dtype)


def _recompute(problem: Problem, point: Iterate, error_bound: Array | None) -> Certificate:
    point, rounding = problem.refresh(point, error_bound)
    primal, dual, gap = problem.values(point)
    # Weak duality leaves rounding as the only way for a gap to be negative.
    rounding += jnp.maximum(-gap, 0)
    return Certificate(point, Values(primal, dual, jnp.maximum(gap, 0)), rounding)


def meets(problem: Problem, values: Values, tol: Real, rounding: Real = 0.0) -> Array:
    """gap ≤ tol·scale, with finite objectives, and with a tenth of tol to cover the rounding."""
    allowed = tol * problem.scale(values)
    finite = jnp.isfinite(values.primal) & jnp.isfinite(values.dual)
    # P and D are returned in the input's type, which cannot show a smaller gap than this.
    reachable = tol >= epsilon(problem.precision)
    covered = values.gap + rounding <= 1.1 * allowed
    return finite & reachable & (values.gap <= allowed) & covered
