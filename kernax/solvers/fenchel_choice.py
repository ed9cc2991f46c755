"""Which first-order method suits f(Aw) + g(w)."""

from kernax.problems.fenchel import FenchelProblem
from kernax.solvers.base import Solver
from kernax.solvers.primal_dual import primal_dual
from kernax.solvers.proximal_gradient import has_smooth_conjugate, proximal_gradient


def fenchel_solver(problem: FenchelProblem) -> Solver:
    """Proximal gradient on a side that has a smooth term, and splitting if neither has."""
    if problem.f.smooth or problem.g.strongly_convex and has_smooth_conjugate(problem.g):
        return proximal_gradient(iterations=20)
    return primal_dual(iterations=20)
