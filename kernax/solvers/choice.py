"""Which solvers `solve(problem)` runs, and in what order."""

from typing import Any

from kernax.problems.base import Problem
from kernax.problems.fenchel import FenchelProblem
from kernax.problems.kernel import KernelProblem
from kernax.problems.linear import LinearProblem
from kernax.solvers.base import Solver, Stage
from kernax.solvers.fenchel_choice import fenchel_solver
from kernax.solvers.kernel_choice import kernel_plan
from kernax.solvers.linear_choice import linear_plan


def plan(problem: Problem, solver: Any) -> list[Stage]:
    if solver is None and isinstance(problem, FenchelProblem):
        solver = fenchel_solver(problem)
    if solver is None and isinstance(problem, LinearProblem):
        stages = linear_plan(problem)
    elif solver is None:
        assert isinstance(problem, KernelProblem)
        stages = kernel_plan(problem)
    elif isinstance(solver, Solver):
        stages = [Stage(solver, solver.default_steps)]
    else:
        raise TypeError(f"solver must be a Solver, such as solvers.newton(), not {solver!r}.")
    for stage in stages:
        if stage.when is None:
            stage.solver.check(problem)
    return stages
