"""The maps between primal and dual points."""

from typing import Any

import jax
from jax import Array

from kernax.core.arrays import Real
from kernax.problems.base import Iterate, Problem
from kernax.problems.objectives import as_iterate


def to_dual(problem: Problem, coef: Any, intercept: Real = 0) -> Array:
    """The dual point z = −sℓ′(t) or −∇f(Aw) that `coef` suggests, repaired to be feasible.

    A kernel problem takes z = λa if that leaves a smaller gap. Where the loss or f is smooth, the
    optimal coefficients give the optimal z; at a kink they do not fix it, and `certify` searches.

    >>> problem = kx.linear_problem([[1.0]], [2.0], kx.losses.squared(), kx.convex.l1(1.0))
    >>> kx.to_dual(problem, [0.5]).round(6).tolist()
    [1.0]
    """
    return _complete(problem, as_iterate(problem, coef=coef, intercept=intercept)).dual


def to_primal(problem: Problem, z: Any) -> tuple[Array, Array]:
    """The coefficients w = ∇g*(Aᵀz) or a = z/λ, with z first repaired, and their best intercept.

    Where g is strongly convex, and for every kernel problem, the optimal z gives the optimum.

    >>> problem = kx.linear_problem([[1.0]], [2.0], kx.losses.squared(), kx.convex.l2(4.0))
    >>> coef, intercept = kx.to_primal(problem, [1.6])
    >>> coef.tolist(), float(intercept)
    ([0.4], 0.0)
    """
    point = _complete(problem, as_iterate(problem, dual=z))
    return point.coef, point.intercept


@jax.jit
def _complete(problem: Problem, point: Iterate) -> Iterate:
    return problem.complete(point)
