"""The solvers that `solve(problem)` runs on a linear problem."""

from kernax.problems.linear import LinearProblem
from kernax.solvers.base import Stage
from kernax.solvers.newton import newton


def linear_plan(problem: LinearProblem) -> list[Stage]:
    return [Stage(newton(), 2000)]
