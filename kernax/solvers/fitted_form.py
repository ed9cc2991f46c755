"""A user's piecewise loss in closed form, which spares a solver the root finding in its prox."""

from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from kernax.core.arrays import Real
from kernax.losses.piecewise import DualForm, Piecewise
from kernax.problems.base import Iterate
from kernax.problems.risk import RiskProblem
from kernax.solvers.base import Solver


class FittedLoss(Piecewise):
    """A loss with kinks, given by its dual form at each row. Its y is that form's target."""

    form: DualForm
    smooth: ClassVar[bool] = False

    def __call__(self, y: Real, t: Real) -> Array:
        alpha = -self.derivative(y, t)
        return alpha * (y - t) - self.form.kink(alpha)

    def dual_form(self, y: Real) -> DualForm:
        return self.form


class OnFittedForm(Solver):
    """Runs a solver on the fitted loss, for one target. The gap is still that of the user's own."""

    solver: Solver
    patience: ClassVar[int | None] = 15

    def init(self, problem: RiskProblem, start: Iterate, key: Array) -> Any:
        form = problem.loss.dual_form(problem.y)  # pyright: ignore[reportAttributeAccessIssue]
        return form, self.solver.init(_with_form(problem, form), start, key)

    def step(self, problem: RiskProblem, state: Any, key: Array) -> Any:
        return state[0], self.solver.step(_with_form(problem, state[0]), state[1], key)

    def read(self, problem: RiskProblem, state: Any) -> Iterate:
        return self.solver.read(_with_form(problem, state[0]), state[1])


def _with_form(problem: RiskProblem, form: DualForm) -> RiskProblem:
    target = jnp.broadcast_to(form.target, problem.y.shape)
    return eqx.tree_at(lambda p: (p.y, p.loss), problem, (target, FittedLoss(form)))
