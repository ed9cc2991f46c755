"""The stages that `solve` runs on a linear problem: the fastest first, the surest last."""

from kernax.convex.penalties import ElasticNet, SquaredNorm
from kernax.losses.custom import Custom
from kernax.operators.design import Sparse
from kernax.problems.linear import LinearProblem
from kernax.solvers.base import Stage
from kernax.solvers.coordinates import coordinate_descent
from kernax.solvers.fitted_form import OnFittedForm
from kernax.solvers.linear_newton import factor_pays
from kernax.solvers.newton import newton
from kernax.solvers.sdca import sdca

ROUGH_ENTRIES = 10**6  # on fewer, float32 blocks save next to nothing


def linear_plan(problem: LinearProblem) -> list[Stage]:
    loss, g, X = problem.loss, problem.penalty, problem.design
    ridge = isinstance(g, SquaredNorm)
    rough = problem.dtype == "float64" and not isinstance(X, Sparse) and X.entries >= ROUGH_ENTRIES
    surest = Stage(newton(), 2000)

    if loss.smooth and isinstance(g, ElasticNet) and not ridge:
        return [Stage(coordinate_descent(working_sets=True, float32_blocks=rough), 50), surest]
    if loss.smooth and g.smooth and rough:
        return [Stage(newton(float32_blocks=True), 25), surest]
    if not loss.smooth and loss.piecewise and ridge and not factor_pays(problem):
        return [Stage(sdca(shrinking=True), 200), surest]
    if not loss.smooth and loss.piecewise and isinstance(loss, Custom) and problem.y.ndim == 1:
        return [Stage(OnFittedForm(newton()), 300), surest]
    return [surest]
