"""Coordinate descent on working sets: each step minimises a quadratic model over a few columns.

The model is exact for the squared loss. For others this is the proximal Newton method.
"""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax

from kernax.convex.penalties import ElasticNet
from kernax.core.arrays import DType, divide, dot, epsilon, flagged_first, tally
from kernax.core.roots import value_and_slope
from kernax.linalg.design_system import centred_diagonal
from kernax.losses.piecewise import Squared
from kernax.operators.design import Sparse
from kernax.operators.design_columns import Columns, columns_of
from kernax.problems.base import Iterate, Problem
from kernax.problems.linear import LinearProblem
from kernax.solvers.columns import SingleTarget
from kernax.solvers.screening import most_promising, surely_zero
from kernax.solvers.smoothing import Smoothing
from kernax.solvers.sweeps import Effort, on_columns, on_gram

GRAM_SIZES = (64, 256, 1024)  # a dense working set is padded to one of these


class Model(NamedTuple):
    """The risk's Hessian, Σᵢ weightsᵢ·(xᵢ − mean)(xᵢ − mean)ᵀ once the intercept is eliminated."""

    weights: Array
    mean: Array
    diagonal: Array | None
    gram: Array | None


class WorkingState(NamedTuple):
    point: Iterate
    norms: Array
    columns: Columns | None
    model: Model | None  # kept if it never changes


class ProximalNewton(SingleTarget):
    screening: bool = eqx.field(static=True)
    float32_blocks: bool = eqx.field(static=True)

    default_steps: ClassVar[int] = 1000
    patience: ClassVar[int | None] = 15

    def check(self, problem: Problem) -> None:
        check_sparse_regression(problem, "working_sets")

    def init(self, problem: LinearProblem, start: Iterate, key: Array) -> WorkingState:
        X, model = problem.design, None
        if isinstance(problem.loss, Squared):
            model = self._model(problem, problem.weights)
        if model is not None and model.gram is not None and not self.screening:
            norms = jnp.sqrt(jnp.diagonal(model.gram))
        else:
            norms = jnp.sqrt(X.column_squares(problem.weights))
        columns = columns_of(X) if isinstance(X, Sparse) and not _stores_gram(problem) else None
        point = problem.with_multipliers(start.coef, start.intercept, start.fitted)
        return WorkingState(point, norms, columns, model)

    def read(self, problem: LinearProblem, state: WorkingState) -> Iterate:
        return state.point

    def resume(self, problem: LinearProblem, state: WorkingState, exact: Iterate) -> WorkingState:
        point = problem.with_multipliers(exact.coef, exact.intercept, exact.fitted)
        return state._replace(point=point)

    def step(self, problem: LinearProblem, state: WorkingState, key: Array) -> WorkingState:
        w, b, z, fitted, correlation = state.point
        model = state.model or self._model(problem, _curvatures(problem, state.point))
        pull = correlation - model.mean * z.sum()
        dw = self._minimiser(problem, state, model, pull) - w
        db = z.sum() / model.weights.sum() - dot(model.mean, dw) if problem.intercept else 0 * b
        image = problem.forward(dw)

        def objective(length: Array) -> Array:
            t = fitted + b + length * (image + db)
            return problem.risk(t) + problem.penalty_value(w + length * dw)

        promised = problem.penalty_value(w) - problem.penalty_value(w + dw) + dot(z, image + db)
        length = _backtrack(objective, promised)
        point = problem.with_multipliers(w + length * dw, b + length * db, fitted + length * image)
        return state._replace(point=point)

    def _model(self, problem: LinearProblem, weights: Array) -> Model:
        X, mean = problem.design, jnp.zeros(problem.coef_shape, problem.dtype)
        if problem.intercept:
            mean = problem.adjoint(weights) / weights.sum()
        if _stores_gram(problem):
            return Model(weights, mean, None, self._gram(problem, weights, mean, None))
        diagonal = _positive(centred_diagonal(X, weights, mean)) if isinstance(X, Sparse) else None
        return Model(weights, mean, diagonal, None)

    def _gram(
        self, problem: LinearProblem, weights: Array, mean: Array, index: Array | None
    ) -> Array:
        dtype: DType = jnp.float32 if self.float32_blocks else problem.dtype
        Q = problem.design.gram(weights, mean if index is None else mean[index], index, dtype)
        diagonal = _positive(jnp.diagonal(Q)) * (1 + 8 * epsilon(dtype))  # keeps Q definite
        return jnp.where(jnp.eye(len(Q), dtype=bool), diagonal, Q)

    def _minimiser(
        self, problem: LinearProblem, state: WorkingState, model: Model, pull: Array
    ) -> Array:
        """The coefficients that minimise the model plus the penalty, on a working set."""
        X, net, w = problem.design, problem.penalty, state.point.coef
        assert isinstance(net, ElasticNet)
        exact = isinstance(problem.loss, Squared)
        thorough = Effort(max(1e-12 if exact else 1e-5, (100 * epsilon(w.dtype)) ** 2), 2000)
        if model.gram is not None:
            return on_gram(model.gram, pull, w, len(w), net, thorough)

        violations = divide(abs(pull) - net.l1, state.norms)
        chosen = most_promising(w, violations) & ((state.norms > 0) | (w != 0))
        if self.screening:
            chosen &= ~surely_zero(problem, state.point, state.norms) | (w != 0)
        order, count = flagged_first(chosen), tally(chosen)
        # There is little point in precision while columns are still being left out.
        complete = tally((violations > 0) & (w == 0)) <= count / 20
        thorough = thorough._replace(reduction=jnp.where(complete, thorough.reduction, 1e-3))

        def by_columns() -> Array:
            columns = state.columns or columns_of(X)
            diagonal = model.diagonal
            if diagonal is None:
                diagonal = _positive(centred_diagonal(X, model.weights, model.mean))
            effort = Effort(jnp.where(complete, 1e-4, 0.1), 100)
            parts = model.weights, model.mean, diagonal, pull, w, order, count, net, effort
            return on_columns(columns, *parts)

        def by_gram(size: int) -> Callable[[], Array]:
            def branch() -> Array:
                index = order[:size]
                Q = self._gram(problem, model.weights, model.mean, index)
                return w.at[index].set(on_gram(Q, pull[index], w[index], count, net, thorough))

            return branch

        if isinstance(X, Sparse):
            return by_columns()
        sizes = sorted({min(size, len(w)) for size in GRAM_SIZES})
        branches = [by_gram(size) for size in sizes] + [by_columns] * (len(w) > sizes[-1])
        return lax.switch(tally(count > jnp.array(sizes)), branches)


def check_smooth_loss(problem: Problem) -> None:
    if not isinstance(problem, LinearProblem):
        raise ValueError("coordinate_descent is for linear problems; solve(problem) takes any.")
    if not problem.loss.smooth:
        raise ValueError(
            "coordinate_descent needs a smooth loss, as it stalls at kinks; use solvers.newton()."
        )


def check_sparse_regression(problem: Problem, option: str) -> None:
    check_smooth_loss(problem)
    if not isinstance(problem, LinearProblem) or not isinstance(problem.penalty, ElasticNet):
        raise ValueError(
            f"{option} is for the penalties l1 and elastic_net; leave it out, or use "
            "solvers.newton(), which takes any."
        )


def _stores_gram(problem: LinearProblem) -> bool:
    """Whether the whole Gram matrix is constant, and costs less than the sweeps that it spares."""
    n, d = problem.X.shape
    return isinstance(problem.loss, Squared) and d <= min(2 * n, GRAM_SIZES[-1])


def _curvatures(problem: LinearProblem, point: Iterate) -> Array:
    """sℓ″, raised a little where the loss is straight."""
    _, slope = value_and_slope(problem.multipliers, point.fitted + point.intercept)
    return jnp.maximum(-slope, 1e-4 * problem.weights / Smoothing.around(problem, point).width)


def _positive(diagonal: Array) -> Array:
    """Any curvature will do for a column that has none."""
    return jnp.where(diagonal > 0, diagonal, 1)


def _backtrack(objective: Callable[[Array], Array], promised: Array) -> Array:
    """The first of 1, ½, ¼, … that gains a hundredth of what was promised, up to rounding."""
    start = objective(jnp.zeros_like(promised))
    ceiling = start + 16 * epsilon(start.dtype) * abs(start)

    def too_long(length: Array) -> Array:
        return ~(objective(length) <= ceiling - length * promised / 100) & (length > 1e-20)

    return lax.while_loop(too_long, lambda length: length / 2, jnp.ones_like(promised))
