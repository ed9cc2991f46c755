"""Newton's method on the primal."""

from typing import Any

from kernax.core.parameters import whole_number
from kernax.solvers.base import Solver
from kernax.solvers.kernel_newton import KernelNewton


def newton(direct: bool | None = None, *, rank: Any = None, float32_blocks: bool = False) -> Solver:
    """Newton's method on the primal, for any loss; kinks are smoothed ever more finely.

    Each step's linear system is factorised if `direct`, and else solved by conjugate gradients;
    by default, the first when it is small. For a kernel problem, `rank` is that of the
    preconditioner, and `float32_blocks` lets conjugate gradients use float32 kernel values.

    >>> problem = kx.kernel_problem(kx.kernels.rbf(), [0.0, 1.0], [-1, 1], kx.losses.logistic(), 1)
    >>> bool(kx.solve(problem, kx.solvers.newton()).converged)
    True
    """
    rank = None if rank is None else whole_number(rank, "rank", least=1)
    return KernelNewton(rank, direct, float32_blocks)
