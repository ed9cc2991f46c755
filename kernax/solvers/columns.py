"""Several targets, for a method that takes one."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from kernax.problems.base import Iterate, Problem
from kernax.problems.risk import RiskProblem
from kernax.solvers.base import Solver


class SingleTarget(Solver):
    """A solver written for y of shape n. For n × c it takes each column in turn."""

    def fit_to(self, problem: Problem) -> Solver:
        return ByColumn(self) if isinstance(problem, RiskProblem) and problem.y.ndim == 2 else self


class ByColumn(Solver):
    solver: Solver

    def init(self, problem: RiskProblem, start: Iterate, key: Array) -> Any:
        return _each(problem, lambda p, start: self.solver.init(p, start, key), _columns(start))

    def step(self, problem: RiskProblem, state: Any, key: Array) -> Any:
        return _each(problem, lambda p, state: self.solver.step(p, state, key), state)

    def read(self, problem: RiskProblem, state: Any) -> Iterate:
        return _columns(_each(problem, self.solver.read, state))

    def resume(self, problem: RiskProblem, state: Any, exact: Iterate) -> Any:
        return _each(problem, self.solver.resume, state, _columns(exact))


def _columns(point: Iterate) -> Iterate:
    return jax.tree.map(jnp.transpose, point)


def _each(problem: RiskProblem, fn: Callable[..., Any], *stacks: Any) -> Any:
    def one(column: tuple[Any, ...]) -> Any:
        return fn(eqx.tree_at(lambda p: p.y, problem, column[0]), *column[1:])

    return lax.map(one, (problem.y.T, *stacks))
