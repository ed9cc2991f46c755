"""Solvers: one driver, and one method a file."""

from kernax.solvers.newton import newton
from kernax.solvers.ridge import cholesky, conjugate_gradients
from kernax.solvers.working_set import working_set

__all__ = ["cholesky", "conjugate_gradients", "newton", "working_set"]
