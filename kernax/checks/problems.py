"""`verify`: numerical evidence that a problem, its dual and a solution agree."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from kernax.checks import duality
from kernax.checks.report import Check, Report, default_tolerance
from kernax.checks.representer import representer_checks
from kernax.checks.samples import draw
from kernax.checks.slopes import gradient_checks
from kernax.core.arrays import Real, cast, epsilon, is_traced, is_tracing
from kernax.problems.base import Iterate, Problem
from kernax.problems.objectives import as_iterate, check_problem
from kernax.problems.solution import Solution
from kernax.solvers.certify import solve_quietly
from kernax.solvers.solve import as_tolerance


def verify(
    problem: Problem, solution: Solution | None = None, *, tol: Real = None, seed: int = 0
) -> Report:
    """Test duality, optimality and gradients, at a solution and at random pairs around it.

    Without a `solution`, the problem is solved first. `tol` is the relative gap that the solution
    should meet, by default that of `solve`. All is recomputed in float64, in memory linear in the
    rows. It cannot be traced.

    >>> problem = kx.linear_problem([[1.0]], [2.0], kx.losses.squared(), kx.convex.l1(1.0))
    >>> kx.verify(problem, kx.certify(problem, [1.0])).ok
    True
    >>> kx.verify(problem, kx.certify(problem, [0.9], dual=[1.0]))["strong duality"].where()
    'primal = 1.505, dual = 1.5'
    """
    check_problem(problem)
    if is_tracing() or is_traced((problem, solution, tol)):
        raise TypeError("verify needs known values; call it outside jit, vmap and grad.")
    tol = as_tolerance(tol, problem.dtype)
    solution = solve_quietly(problem, tol=tol) if solution is None else solution
    if not isinstance(solution, Solution):
        raise TypeError(
            f"solution must come from solve, not be a {type(solution).__name__}; "
            "for bare coefficients, pass certify(problem, coef)."
        )
    point = as_iterate(
        problem, coef=solution.coef, intercept=solution.intercept, dual=solution.dual
    )
    title = f"{type(problem).__name__.removesuffix('Problem')} problem ({problem.dtype})"
    with jax.enable_x64(True), np.errstate(all="ignore"):
        problem, point = cast(jax.device_get((problem, point)), "float64")
        return Report(title, tuple(_checks(jax.device_put(problem), point, solution, tol, seed)))


def _checks(
    problem: Any, point: Iterate, solution: Solution, tol: float, seed: int
) -> Iterator[Check]:
    samples = draw(problem, point, seed)
    solved, rounding = samples[0], default_tolerance(problem.precision)
    allowed = 1.1 * tol  # a certificate keeps a tenth of tol for rounding
    yield duality.weak_duality(samples, rounding)
    yield duality.strong_duality(solved, allowed)
    yield duality.reported_values(solved, solution, tol / 10 + 4 * epsilon(problem.precision))
    yield from duality.optimality(problem, solved, allowed)
    yield duality.gap_split(problem, samples, rounding)
    yield from gradient_checks(problem, samples, rounding)
    yield duality.adjoint(problem, samples, rounding)
    yield from representer_checks(problem, solved, allowed)
