"""`certify`: a certificate for coefficients from anywhere."""

import warnings
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from kernax.core.arrays import Real, choose, epsilon, is_traced
from kernax.core.inputs import finite
from kernax.core.parameters import Requirement, enforce, known
from kernax.problems.base import Iterate, Problem
from kernax.problems.certificate import audit, meets
from kernax.problems.objectives import as_iterate
from kernax.problems.solution import ConvergenceWarning, History, Solution, Status
from kernax.solvers import driver
from kernax.solvers.solve import as_tolerance, solve


def certify(
    problem: Problem, coef: Any, intercept: Real = 0, dual: Any = None, *, tol: Real = None
) -> Solution:
    """A `Solution` that holds `coef` and `intercept` as they are, and a gap that bounds P − min P.

    A given `dual` is repaired to be feasible. Without one, z = λa and z = −sℓ′ are tried, and if
    they do not meet `tol` the dual is maximised, which costs a solve. `converged` means what it
    does for `solve`, but there is no warning: a large gap is an answer. There is no derivative.

    >>> problem = kx.linear_problem([[1.0]], [2.0], kx.losses.squared(), kx.convex.l1(1.0))
    >>> audit = kx.certify(problem, [0.9999])
    >>> print(audit.converged, f"{audit.gap:.0e}")
    True 5e-09
    """
    given = {} if dual is None else {"dual": dual}
    point = as_iterate(problem, coef=coef, intercept=intercept, **given)
    tol = as_tolerance(tol, problem.dtype)
    enforce(_requirements(problem, point))
    if is_traced((problem, point, tol)):
        problem, point, tol = jax.tree.map(_detached, (problem, point, tol))
    first = _judge(problem, point, tol)
    if dual is not None:
        return first

    def with_best_dual() -> Solution:
        best = solve_quietly(problem, tol=tol / 10, init=_start(problem, first))
        return _better(first, _judge(problem, point._replace(dual=best.dual), tol), best.steps)

    if is_traced(first):
        return lax.cond(_is_settled(first.status), lambda: first, with_best_dual)
    return first if _is_settled(known(first.status)) else with_best_dual()


def solve_quietly(problem: Problem, **options: Any) -> Solution:
    """`solve`, for a caller that gives its own verdict on the result."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return solve(problem, **options)


@jax.jit
def _judge(problem: Problem, point: Iterate, tol: Real) -> Solution:
    """The verdict on a primal point, with its own dual point or the one that it suggests."""
    record = driver.opening(problem, point)
    valid = record.status != Status.INVALID_INPUT
    for holds, _ in _requirements(problem, point):
        valid &= jnp.all(holds)
    certificate = audit(problem, record.point, tol)
    point, values, rounding = jax.tree.map(lambda a: jnp.where(valid, a, jnp.nan), certificate)
    status = jnp.select(
        [
            ~valid,
            meets(problem, values, tol, rounding),
            ~jnp.isfinite(values.gap),
            values.gap <= (tol + 100 * epsilon(problem.dtype)) * problem.scale(values) + rounding,
        ],
        [Status.INVALID_INPUT, Status.CONVERGED, Status.NON_FINITE, Status.PRECISION_LIMIT],
        Status.STEP_LIMIT,
    )
    history = History(record.history.step, *(jnp.full_like(record.history.gap, v) for v in values))
    return driver.closing(problem, driver.Record(point, values, status, record.steps, history))


def _requirements(problem: Problem, point: Iterate) -> list[Requirement]:
    parts = {"coef": point.coef, "intercept": point.intercept, "dual": point.dual}
    needs = [need for name, part in parts.items() for need in finite(part, name)]
    if not getattr(problem, "intercept", False):
        advice = "intercept must be 0, since the problem has none; build one with intercept=True."
        needs.append((known(point.intercept) == 0, advice))
    return needs


def _detached(leaf: Any) -> Any:
    return lax.stop_gradient(leaf) if is_traced(leaf) else leaf


def _is_settled(status: Real) -> Real:
    """Whether no other dual point could change the verdict."""
    refused = (status == Status.INVALID_INPUT) | (status == Status.INDEFINITE_KERNEL)
    return refused | (status == Status.CONVERGED)


@jax.jit
def _start(problem: Problem, first: Solution) -> Solution:
    """The given point, unless zero is the better place to start from."""
    zero = driver.opening(problem, None).solution()
    return choose(first.primal_value <= zero.primal_value, first, zero)


@jax.jit
def _better(first: Solution, second: Solution, steps: Array) -> Solution:
    best = choose(second.converged | (second.dual_value > first.dual_value), second, first)
    return Solution(**vars(best) | {"steps": steps})
