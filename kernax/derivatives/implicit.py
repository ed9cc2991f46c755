"""The rule that carries `grad` and `jvp` through any solver."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero, zero_from_primal

from kernax.core.arrays import Real
from kernax.derivatives.kernel import kernel_tangents
from kernax.derivatives.optimality import Motion
from kernax.derivatives.penalised import penalised_tangents
from kernax.problems.base import Iterate, Problem
from kernax.problems.kernel import KernelProblem
from kernax.problems.solution import Solution

Outcome = tuple[Solution, Any]  # a solution, and its Ka or Xw


def with_derivatives(
    solve: Callable[[Problem, Any], Outcome], problem: Problem, options: Any, tol: Real
) -> Solution:
    """solve(problem, options), whose derivatives are those of the exact solution.

    The optimum depends on the problem alone, so `options` have no derivative.
    """

    @jax.custom_jvp
    def solved(problem: Problem, options: Any, tol: Real) -> Outcome:
        return solve(problem, options)

    def rule(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Outcome, Outcome]:
        outcome = solution, fitted = solved(*primals)
        still = zero_from_primal(outcome, symbolic_zeros=True)
        moving = {
            i: tangent
            for i, tangent in enumerate(jax.tree.leaves(tangents[0]))
            if not isinstance(tangent, SymbolicZero)
            and jax.typeof(tangent).dtype != jax.dtypes.float0
        }
        if not moving:
            return outcome, still
        point = Iterate(solution.coef, solution.intercept, solution.dual, fitted)
        change, value = _tangents(Motion(primals[0], moving), point, primals[2])
        changed = dataclasses.replace(
            still[0],
            coef=change.coef,
            intercept=change.intercept,
            dual=change.dual,
            primal_value=value,
            dual_value=value,
        )
        return outcome, (changed, change.fitted)

    solved.defjvp(rule, symbolic_zeros=True)
    return solved(problem, options, tol)[0]


@jax.jit
def _tangents(motion: Motion, point: Iterate, tol: Real) -> tuple[Iterate, Any]:
    problem = motion.problem
    rule = kernel_tangents if isinstance(problem, KernelProblem) else penalised_tangents
    change, value = rule(motion, point, tol)
    # Only second derivatives need this one; a first derivative never computes it.
    fitted = problem.forward(change.coef) + motion.rate(lambda moving: moving.forward(point.coef))
    return jax.tree.map(
        lambda a: jnp.asarray(a, problem.dtype), (change._replace(fitted=fitted), value)
    )
