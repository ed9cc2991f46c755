"""Which solvers `solve(problem)` runs, and in what order."""

from typing import Any, NamedTuple

import equinox as eqx

from kernax.core.arrays import is_traced
from kernax.losses.piecewise import Squared
from kernax.problems.base import Problem
from kernax.problems.kernel import KernelProblem
from kernax.solvers.base import Solver
from kernax.solvers.newton import newton
from kernax.solvers.ridge import cholesky, conjugate_gradients
from kernax.solvers.working_set import working_set


class Stage(NamedTuple):
    """A solver and its most steps. If it ends without a certificate, the next goes on from there."""

    solver: Solver
    steps: int


def plan(problem: Problem, solver: Any) -> list[Stage]:
    if solver is None:
        assert isinstance(problem, KernelProblem)
        stages = _kernel_plan(problem)
    elif isinstance(solver, Solver):
        stages = [Stage(solver, solver.default_steps)]
    else:
        raise TypeError(f"solver must be a Solver, such as solvers.newton(), not {solver!r}.")
    for stage in stages:
        stage.solver.check(problem)
    return stages


def _kernel_plan(problem: KernelProblem) -> list[Stage]:
    n = len(problem.y)
    if isinstance(problem.loss, Squared):
        if n <= 1500 or not is_traced(problem.lam) and problem.lam == 0:
            return [Stage(cholesky(), 100)]
        return [Stage(conjugate_gradients(float32_blocks=True), 200), Stage(conjugate_gradients(), 2000)]
    if problem.loss.piecewise:
        return [Stage(working_set(shrinking=True, float32_blocks=True), 1000), Stage(newton(), 1000)]
    return [Stage(newton(float32_blocks=True), 100),Stage(newton(), 1000)]
