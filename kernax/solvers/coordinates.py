"""Proximal coordinate descent on the primal of a linear problem."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from kernax.convex.base import Convex
from kernax.convex.rules import SeparableSum
from kernax.core.arrays import flagged_first, is_traced, tally
from kernax.core.loops import at
from kernax.operators.design_columns import Columns, columns_of
from kernax.problems.base import Iterate, Problem
from kernax.problems.linear import LinearProblem
from kernax.solvers.base import Solver
from kernax.solvers.columns import SingleTarget
from kernax.solvers.proximal_newton import (
    ProximalNewton,
    check_smooth_loss,
    check_sparse_regression,
)
from kernax.solvers.sampling import visits
from kernax.solvers.screening import surely_zero
from kernax.solvers.sweeps import Coordinates

SAMPLINGS = {"cyclic": "cyclic", "random": "uniform", "lipschitz": "importance"}
RULES = (*SAMPLINGS, "greedy")


class DescentState(NamedTuple):
    point: Iterate
    columns: Columns
    squares: Array  # Σᵢ sᵢxᵢⱼ²


class CoordinateDescent(SingleTarget):
    rule: str = eqx.field(static=True)
    screening: bool = eqx.field(static=True)

    def check(self, problem: Problem) -> None:
        check_smooth_loss(problem)
        assert isinstance(problem, LinearProblem)
        if self.screening:
            check_sparse_regression(problem, "screening")
        if not is_traced(bound := problem.loss.smoothness) and np.isinf(bound):
            raise ValueError(
                "coordinate_descent takes its steps from a bound on the loss's curvature, and this "
                "loss has none; use working_sets=True, or solvers.newton()."
            )
        g = problem.penalty
        if not g.separable or problem.y.ndim == 2 and not _treats_entries_alike(g):
            raise ValueError(
                "coordinate_descent needs a penalty that is a sum over the coefficients, and alike "
                "for every target; solvers.newton() takes any."
            )

    def init(self, problem: LinearProblem, start: Iterate, key: Array) -> DescentState:
        X = problem.design
        point = problem.with_multipliers(start.coef, start.intercept, start.fitted)
        return DescentState(point, columns_of(X), X.column_squares(problem.weights))

    def read(self, problem: LinearProblem, state: DescentState) -> Iterate:
        return state.point

    def step(self, problem: LinearProblem, state: DescentState, key: Array) -> DescentState:
        point, columns, squares = state
        w, t = point.coef, point.fitted + point.intercept
        lipschitz = problem.smoothness * jnp.where(squares > 0, squares, 1)
        coordinates = _coordinates(problem, columns, lipschitz)
        live = jnp.ones(len(w), bool)
        if self.screening:
            live = ~surely_zero(problem, point, jnp.sqrt(squares)) | (w != 0)

        if self.rule == "greedy":
            w = _greedy_pass(problem, coordinates, tally(live), w, t)
        else:
            order = visits(SAMPLINGS[self.rule], key, len(w), lipschitz / lipschitz.sum())
            order, count = order[flagged_first(live[order])], tally(live[order])
            w = columns.loop(lambda: coordinates.sweep(order, count, w, t)[0])
        fitted = problem.forward(w)
        point = problem.with_multipliers(w, problem.best_intercept(fitted), fitted)
        return state._replace(point=point)


def _coordinates(problem: LinearProblem, columns: Columns, lipschitz: Array) -> Coordinates:
    """The objective itself, with the predictions as the running state."""
    g, alike = problem.penalty, _treats_entries_alike(problem.penalty)

    def multiplier(y: Array, s: Array, t: Array) -> Array:
        return jnp.where(s > 0, -s * problem.loss.derivative(y, t), 0)

    def prox(j: Array, v: Array, step: Array) -> Array:
        return g.prox(v, step) if alike else at(g.prox(jnp.full_like(lipschitz, v), step), j)

    def pull(j: Array, t: Array) -> Array:
        return columns.dot(j, multiplier, problem.y, problem.weights, t)

    return Coordinates(pull, columns.add, prox, lipschitz)


def _greedy_pass(
    problem: LinearProblem, coordinates: Coordinates, count: Array, w: Array, t: Array
) -> Array:
    """Each update is the one that moves furthest, measured by Lⱼ·change²."""
    L = coordinates.curvatures

    def update(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        w, t = state
        new = problem.penalty.prox(w + problem.adjoint(problem.multipliers(t)) / L, 1 / L)
        j = jnp.argmax(L * (new - w) ** 2).astype(jnp.int32)
        return w.at[j].set(new[j]), coordinates.move(j, new[j] - w[j], t)

    return lax.fori_loop(0, count, update, (w, t))[0]


def _treats_entries_alike(g: Convex) -> bool:
    parts = jax.tree.leaves(g, is_leaf=lambda node: isinstance(node, SeparableSum))
    return not any(isinstance(part, SeparableSum) or jnp.ndim(part) for part in parts)


def coordinate_descent(
    rule: Any = "cyclic",
    *,
    screening: bool = False,
    working_sets: bool = False,
    float32_blocks: bool = False,
) -> Solver:
    """Proximal coordinate descent, for a linear problem with a smooth loss and a separable penalty.

    A step is d updates wⱼ ← prox(wⱼ − ∂ⱼ/Lⱼ, 1/Lⱼ), where Lⱼ = L·Σᵢ sᵢxᵢⱼ² for an L-smooth loss,
    and then the best intercept.

    - `rule` picks j: "cyclic", "random", "lipschitz" (at random, in proportion to Lⱼ) or "greedy"
      (the largest move, which costs a pass over the data for each update).
    - `screening` skips the coefficients that the gap proves to be zero, for `l1` or `elastic_net`.
    - `working_sets`, for those penalties, makes a step many cyclic sweeps over the promising
      coefficients, on a quadratic model of the loss. `float32_blocks` lets it form Gram matrices
      in float32; gradients keep their precision.

    >>> problem = kx.linear_problem(np.eye(2), [3.0, 0.5], kx.losses.squared(), kx.convex.l1(1.0))
    >>> kx.solve(problem, kx.solvers.coordinate_descent()).coef.tolist()
    [2.0, 0.0]
    """
    if not isinstance(rule, str) or rule not in RULES:
        raise ValueError(f"rule must be one of {RULES}, not {rule!r}.")
    if working_sets and rule != "cyclic":
        raise ValueError('working_sets are swept in turn, so rule must be "cyclic".')
    if float32_blocks and not working_sets:
        raise ValueError("float32_blocks is for Gram matrices, which need working_sets=True.")
    if working_sets:
        return ProximalNewton(bool(screening), bool(float32_blocks))
    return CoordinateDescent(rule, bool(screening))
