"""Newton's method on the primal."""

from typing import Any, ClassVar

import equinox as eqx
from jax import Array

from kernax.core.parameters import whole_number
from kernax.problems.base import Iterate, Problem
from kernax.problems.kernel import KernelProblem
from kernax.problems.linear import LinearProblem
from kernax.solvers.base import Solver
from kernax.solvers.kernel_newton import KernelNewton
from kernax.solvers.linear_newton import LinearNewton


class Newton(Solver):
    """Hands the work to the form of the method that suits the problem."""

    rank: int | None = eqx.field(static=True)
    direct: bool | None = eqx.field(static=True)
    float32_blocks: bool = eqx.field(static=True)

    default_steps: ClassVar[int] = 1000
    patience: ClassVar[int | None] = 25

    def check(self, problem: Problem) -> None:
        if not isinstance(problem, KernelProblem | LinearProblem):
            raise ValueError("newton is for kernel and linear problems; use solvers.primal_dual().")
        self._form(problem).check(problem)

    def fit_to(self, problem: Problem) -> Solver:
        return self._form(problem).fit_to(problem)

    def init(self, problem: Problem, start: Iterate, key: Array) -> Any:
        return self.fit_to(problem).init(problem, start, key)

    def step(self, problem: Problem, state: Any, key: Array) -> Any:
        return self.fit_to(problem).step(problem, state, key)

    def read(self, problem: Problem, state: Any) -> Iterate:
        return self.fit_to(problem).read(problem, state)

    def _form(self, problem: Problem) -> Solver:
        form = KernelNewton if isinstance(problem, KernelProblem) else LinearNewton
        return form(self.rank, self.direct, self.float32_blocks)


def newton(direct: bool | None = None, *, rank: Any = None, float32_blocks: bool = False) -> Solver:
    """Newton's method on the primal, for any loss and penalty; kinks are smoothed ever less.

    Each step's linear system is factorised if `direct`, and else solved by conjugate gradients;
    by default, the first when it is small. An n × d linear problem is factorised in the primal or
    in the dual, whichever is smaller. `rank` is that of the preconditioner: for a linear problem,
    the number of rows sampled for it. `float32_blocks` lets conjugate gradients use float32 kernel
    values, or multiply the sampled rows in float32.

    >>> problem = kx.kernel_problem(kx.kernels.rbf(), [0.0, 1.0], [-1, 1], kx.losses.logistic(), 1)
    >>> bool(kx.solve(problem, kx.solvers.newton()).converged)
    True
    """
    rank = None if rank is None else whole_number(rank, "rank", least=1)
    return Newton(rank, direct, float32_blocks)
