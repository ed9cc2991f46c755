"""The gradients of the primal and the dual in closed form, without autodiff."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from kernax.core.arrays import Real, divide
from kernax.problems.base import Iterate, Problem
from kernax.problems.fenchel import FenchelProblem
from kernax.problems.kernel import KernelProblem
from kernax.problems.objectives import as_iterate


def primal_grad(
    problem: Problem, coef: Any, intercept: Real = 0, *, with_intercept: bool = False
) -> Any:
    """∇P in `coef`: ∇g(w) − Aᵀz, or K(λa − z), where z = −sℓ′(t) or −∇f(Aw).

    At a kink it is a subgradient. `with_intercept` gives the pair of it and ∂P/∂b = −Σz.

    >>> problem = kx.linear_problem([[1.0]], [2.0], kx.losses.squared(), kx.convex.l2(3.0))
    >>> kx.primal_grad(problem, [1.0]).tolist()
    [2.0]
    """
    both = _primal_grad(problem, as_iterate(problem, coef=coef, intercept=intercept))
    return both if with_intercept else both[0]


def dual_grad(problem: Problem, z: Any) -> Array:
    """∇D(z) = ∇f*(−z) − A∇g*(Aᵀz), or ℓ*′(−z/s) − Kz/λ: the predictions z asks for, less its own.

    z must be feasible. Constraints on it add nothing, and at a kink this is a supergradient.

    >>> problem = kx.linear_problem([[1.0]], [2.0], kx.losses.squared(), kx.convex.l2(4.0))
    >>> kx.dual_grad(problem, [1.0]).tolist()
    [0.75]
    """
    return _dual_grad(problem, as_iterate(problem, dual=z).dual)


@jax.jit
def _primal_grad(problem: Any, point: Iterate) -> tuple[Array, Array]:
    z = problem.multipliers(problem.forward(point.coef) + point.intercept)
    in_intercept = -z.reshape(-1, *point.intercept.shape).sum(0)
    if isinstance(problem, KernelProblem):
        return problem.forward(problem.lam * point.coef - z), in_intercept
    return problem.regulariser.gradient(point.coef) - problem.adjoint(z), in_intercept


@jax.jit
def _dual_grad(problem: Any, z: Array) -> Array:
    if isinstance(problem, FenchelProblem):
        wanted = problem.f.dual().gradient(-z)
    else:
        wanted = problem.loss.conjugate_derivative(problem.y, problem.slopes(z))
        wanted = jnp.where(problem.s > 0, wanted, 0)
    if isinstance(problem, KernelProblem):
        return wanted - divide(problem.forward(z), problem.lam)
    return wanted - problem.forward(problem.coef_from(problem.adjoint(z)))
