"""What the first-order methods for Fenchel and linear problems share."""

import abc
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from kernax.convex.base import Convex
from kernax.convex.norms import GroupNorm, MaxNorm
from kernax.convex.penalties import ElasticNet
from kernax.core.arrays import epsilon
from kernax.problems.base import Iterate, Problem
from kernax.problems.fenchel import FenchelProblem, into_domain
from kernax.problems.linear import LinearProblem
from kernax.solvers.base import Solver
from kernax.solvers.composite import Composite, Geometry
from kernax.solvers.feasibility import Constraint, Restored


class FirstOrderState(NamedTuple):
    geometry: Geometry
    method: Any
    x: Restored
    z: Restored


class FirstOrder(Solver):
    """A method on a `Composite`. A step is several iterations, since each costs less than a gap."""

    iterations: int = eqx.field(static=True)

    @abc.abstractmethod
    def start(self, form: Composite, x: Array, z: Array) -> Any:
        """The method's first state."""

    @abc.abstractmethod
    def advance(self, form: Composite, state: Any) -> tuple[Any, Array, Array]:
        """The state after `iterations` more, with its x and z."""

    def check(self, problem: Problem) -> None:
        if not isinstance(problem, FenchelProblem | LinearProblem):
            raise TypeError(
                "proximal_gradient and primal_dual are for Fenchel and linear problems; "
                "for a kernel problem use solvers.newton()."
            )

    def init(self, problem: Any, start: Iterate, key: Array) -> FirstOrderState:
        form = Composite.of(problem)
        x, z = form.join(start), start.dual
        return FirstOrderState(
            form.geometry, self.start(form, x, z), Restored.at(x), Restored.at(z)
        )

    def step(self, problem: Any, state: FirstOrderState, key: Array) -> FirstOrderState:
        form = Composite(problem, state.geometry)
        method, x, z = self.advance(form, state.method)

        def restored(last: Restored, constraint: Constraint | None, new: Array) -> Restored:
            if constraint is None:
                return last._replace(point=new)
            return last.updated(constraint, new, self.iterations)

        x, z = restored(state.x, _on_primal(form), x), restored(state.z, _on_dual(form), z)
        return FirstOrderState(state.geometry, method, x, z)

    def read(self, problem: Any, state: FirstOrderState) -> Iterate:
        return Iterate(*Composite(problem, state.geometry).split(state.x.point), state.z.point)


def _on_primal(form: Composite) -> Constraint | None:
    """That Aw lies in the domain of f."""
    problem, (_, metric, _, norm) = form.problem, form.geometry
    if not isinstance(problem, FenchelProblem) or problem.f.smooth or _is_norm(problem.f):
        return None

    def miss(w: Array) -> Array:
        t = form.forward(w)
        return jnp.where(problem.f(t) < jnp.inf, 0, into_domain(problem.f, t) - t)

    return Constraint(
        miss, lambda e: metric * form.adjoint(e) / norm**2, lambda w: into_domain(problem.g, w)
    )


def _on_dual(form: Composite) -> Constraint | None:
    """That Aᵀz lies in the domain of g*, where shrinking z is no repair."""
    problem, (_, metric, s, norm) = form.problem, form.geometry
    g = problem.regulariser
    if g.strongly_convex or _is_norm(g):
        return None

    def miss(z: Array) -> Array:
        u = problem.adjoint(z)
        c = problem.shrinkage(u)
        repaired = (c > 0.5) & (problem.penalty_conjugate(c * u) < jnp.inf)
        return jnp.where(repaired, 0, into_domain(g.dual(), u) - u)

    def pull(e: Array) -> Array:
        e = jnp.concatenate([e, 0 * e[:1]]) if form.has_intercept else e
        return s * form.forward(metric * e) / norm**2

    return Constraint(miss, pull, lambda z: form.balanced_prox(z, epsilon(z.dtype) ** 2))


def _is_norm(f: Convex) -> bool:
    """Whether f is known to be finite everywhere, with 0 interior to the domain of f*."""
    return isinstance(f, ElasticNet | GroupNorm | MaxNorm)
