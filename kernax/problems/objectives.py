"""The objectives and the predictions of any problem, as pure differentiable functions."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from kernax.core.arrays import Real
from kernax.core.inputs import as_array
from kernax.problems.base import Iterate, Problem
from kernax.problems.risk import RiskProblem
from kernax.problems.solution import Solution


def primal(problem: Problem, coef: Any, intercept: Real = 0) -> Array:
    """P(coef, intercept), the objective to minimise. `coef` is shaped like `Solution.coef`.

    >>> problem = kx.kernel_problem(kx.kernels.linear(), [1.0], [2.0], kx.losses.squared(), 1.0)
    >>> float(kx.primal(problem, [1.0]))
    1.0
    """
    return _primal(problem, as_iterate(problem, coef=coef, intercept=intercept))


def dual(problem: Problem, z: Any) -> Array:
    """D(z), a lower bound on every P; it is −∞ where z is not feasible. z is shaped like y.

    >>> problem = kx.kernel_problem(kx.kernels.linear(), [1.0], [2.0], kx.losses.squared(), 1.0)
    >>> float(kx.dual(problem, [0.5]))
    0.75
    """
    return _dual(problem, as_iterate(problem, dual=z))


def gap(problem: Problem, coef: Any, z: Any, intercept: Real = 0) -> Array:
    """P(coef, intercept) − D(z), summed from Fenchel–Young terms so that it does not cancel.

    >>> problem = kx.kernel_problem(kx.kernels.linear(), [1.0], [2.0], kx.losses.squared(), 1.0)
    >>> float(kx.gap(problem, [1.0], [0.5]))
    0.25
    """
    return _gap(problem, as_iterate(problem, coef=coef, intercept=intercept, dual=z))


def predict(problem: Problem, solution: Solution, X: Any) -> Array:
    """The decision values Σᵢ aᵢ k(x, xᵢ) + b, or x·w + b, at m new rows X: m of them, or m × c.

    Only support vectors take part. A precomputed kernel takes row numbers, or the m × n
    matrix between the new points and the training points.

    >>> problem = kx.kernel_problem(kx.kernels.linear(), [1.0], [2.0], kx.losses.squared(), 1.0)
    >>> kx.predict(problem, kx.solve(problem), [3.0]).round(6).tolist()
    [3.0]
    """
    if not hasattr(solution, "coef"):
        raise TypeError("solution must come from solve, or from certify(problem, coef, intercept).")
    point = as_iterate(problem, coef=solution.coef, intercept=solution.intercept)
    if not isinstance(problem, RiskProblem):
        raise TypeError("predict needs a kernel problem or a linear problem.")
    return problem.decision_values(point.coef, X) + point.intercept


def check_problem(problem: Any) -> None:
    if not isinstance(problem, Problem):
        raise TypeError(
            f"problem must come from a function such as kernel_problem, not be a {type(problem)}."
        )


def as_iterate(problem: Problem, **parts: Any) -> Iterate:
    """A user's arrays, checked against the problem's shapes and given its type."""
    check_problem(problem)
    shapes = _zero.eval_shape(problem)
    for name, value in parts.items():
        array, shape = as_array(value, name), getattr(shapes, name).shape
        if array.shape != shape and (name != "intercept" or array.ndim):
            raise ValueError(f"{name} must have shape {shape} for this problem, not {array.shape}.")
        array = array.astype(problem.dtype)
        parts[name] = array if array.shape == shape else jnp.broadcast_to(array, shape)
    return Iterate(**parts)


@jax.jit
def _zero(problem: Problem) -> Iterate:
    return problem.zero()


@jax.jit
def _primal(problem: Problem, point: Iterate) -> Array:
    return problem.primal_at(point._replace(fitted=problem.forward(point.coef)))


@jax.jit
def _dual(problem: Problem, point: Iterate) -> Array:
    return problem.dual_at(point._replace(correlation=problem.adjoint(point.dual)))


@jax.jit
def _gap(problem: Problem, point: Iterate) -> Array:
    fitted, correlation = problem.forward(point.coef), problem.adjoint(point.dual)
    return problem.gap_at(point._replace(fitted=fitted, correlation=correlation))
