"""Solvers: one driver, and one method a file."""

from kernax.solvers.coordinates import coordinate_descent
from kernax.solvers.newton import newton
from kernax.solvers.primal_dual import primal_dual
from kernax.solvers.proximal_gradient import proximal_gradient
from kernax.solvers.ridge import cholesky, conjugate_gradients
from kernax.solvers.sag import sag, saga
from kernax.solvers.sdca import sdca
from kernax.solvers.sgd import sgd
from kernax.solvers.working_set import working_set

__all__ = [
    "cholesky",
    "conjugate_gradients",
    "coordinate_descent",
    "newton",
    "primal_dual",
    "proximal_gradient",
    "sag",
    "saga",
    "sdca",
    "sgd",
    "working_set",
]
