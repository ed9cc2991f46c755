"""A user's optax optimiser, and the solver that gives it the whole primal's gradient."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from kernax.core.parameters import Function, Static
from kernax.problems.base import Iterate, Problem
from kernax.problems.kernel import KernelProblem
from kernax.problems.risk import RiskProblem
from kernax.solvers.averaging import TailAverage
from kernax.solvers.base import Solver

Params = tuple[Array, ...]  # the coefficients, and then the intercept if there is one


class Optimizer(eqx.Module):
    """An optimiser, which is part of the compiled program, or a recipe whose numbers are not."""

    source: Static | Function

    def __init__(self, optimizer: Any, params: dict[str, Any]) -> None:
        is_built = hasattr(optimizer, "init") and hasattr(optimizer, "update")
        if is_built and params or not (is_built or callable(optimizer)):
            raise TypeError(
                "optimizer must be an optax optimiser, as in sgd(optax.adam(0.1)), or a function "
                "that builds one from the keywords, as in sgd(optax.adam, learning_rate=0.1)."
            )
        self.source = Static(optimizer) if is_built else Function(optimizer, params, "optimizer")

    def init(self, params: Params) -> Any:
        state = self._built().init(params)
        return jax.tree.map(lambda a: jnp.asarray(a, jnp.result_type(a)), state)

    def step(
        self, params: Params, state: Any, gradient: Params, objective: Callable[[Params], Array]
    ) -> tuple[Params, Any]:
        """The next parameters and state. Line searches use the objective; the rest ignore it."""
        extras = {"value": objective(params), "grad": gradient, "value_fn": objective}
        updates, new = self._built().update(gradient, state, params, **extras)
        new = jax.tree.map(lambda a, old: jnp.asarray(a).astype(old.dtype), new, state)
        return jax.tree.map(lambda p, u: (p + u).astype(p.dtype), params, updates), new

    def _built(self) -> Any:
        import optax  # which is slow to load

        built = self.source.value if isinstance(self.source, Static) else self.source()
        return optax.with_extra_args_support(built)


def params_of(problem: RiskProblem, point: Iterate) -> Params:
    return (point.coef, point.intercept) if problem.intercept else (point.coef,)


def intercept_of(params: Params) -> Array:
    coef, *rest = params
    return rest[0] if rest else jnp.zeros_like(coef[0])


class State(NamedTuple):
    params: Params
    memory: Any  # the optimiser's own
    fitted: Array
    average: TailAverage  # of the parameters and of the dual points that they suggest


class FullBatch(Solver):
    optimizer: Optimizer
    average: bool = eqx.field(static=True)

    def init(self, problem: Any, start: Iterate, key: Array) -> State:
        params = params_of(problem, start)
        average = TailAverage.of((params, start.dual))
        return State(params, self.optimizer.init(params), start.fitted, average)

    def step(self, problem: Any, state: State, key: Array) -> State:
        def objective(params: Params) -> Array:
            coef, b = params[0], intercept_of(params)
            return problem.primal_at(Iterate(coef, b, fitted=problem.forward(coef)))

        coef, z = state.params[0], problem.multipliers(state.fitted + intercept_of(state.params))
        if isinstance(problem, KernelProblem):
            gradient = problem.lam * state.fitted - problem.adjoint(z)
        else:
            gradient = problem.penalty.gradient(coef) - problem.adjoint(z)
        gradients = params_of(problem, Iterate(gradient, -z.sum(0)))
        params, memory = self.optimizer.step(state.params, state.memory, gradients, objective)
        return State(params, memory, problem.forward(params[0]), state.average.add((params, z)))

    def read(self, problem: Any, state: State) -> Iterate:
        params, z = state.average.mean
        z = None if problem.loss.smooth else z
        if self.average:
            return Iterate(params[0], intercept_of(params), z)
        return Iterate(state.params[0], intercept_of(state.params), z, state.fitted)

    def check(self, problem: Problem) -> None:
        if not isinstance(problem, RiskProblem):
            raise TypeError("sgd needs a linear or a kernel problem; use solve(problem).")
