"""Stochastic gradient and subgradient descent on the primal."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from kernax.core.arrays import Real, by_row, divide
from kernax.core.loops import at, put, tight_loop, turns
from kernax.core.parameters import enforce, known, whole_number
from kernax.operators.rows import rows_of
from kernax.problems.base import Iterate, Problem
from kernax.problems.linear import LinearProblem
from kernax.solvers.averaging import TailAverage
from kernax.solvers.base import Solver
from kernax.solvers.optimizers import FullBatch, Optimizer, Params, intercept_of, params_of
from kernax.solvers.primal_rows import Frame, check_curvature, check_linear, frame_of
from kernax.solvers.sampling import as_sampling, visits


class Schedule(NamedTuple):
    """The default rule: the t-th update has the step size 1/(λt + L)."""

    passes: Array
    curvature: Array  # L
    frame: Frame | None


class Tally(NamedTuple):
    """What a pass adds up. None stands for what is not needed."""

    params: Params | None  # the mean over its updates
    z: Array | None  # each row's sum of −sᵢℓ′
    visits: Array | None


class State(NamedTuple):
    params: Params
    memory: Any  # the optimiser's state, or a Schedule
    average: TailAverage


class SGD(Solver):
    optimizer: Optimizer | None
    batch_size: int = eqx.field(static=True)
    sampling: str = eqx.field(static=True)
    average: bool = eqx.field(static=True)

    def init(self, problem: LinearProblem, start: Iterate, key: Array) -> State:
        params = params_of(problem, start)
        if self.optimizer is None:
            frame, size = frame_of(problem)
            curvature = (problem.smoothness if problem.loss.smooth else 0) * size
            if problem.penalty.smooth:
                curvature += problem.penalty.smoothness - problem.penalty.strong_convexity
            memory = Schedule(jnp.zeros_like(size), curvature, frame)
        else:
            memory = self.optimizer.init(params)
        tally = self._tally(problem, params, start.dual, jnp.ones_like(problem.weights))
        return State(params, memory, TailAverage.of(tally))

    def step(self, problem: LinearProblem, state: State, key: Array) -> State:
        n, size = len(problem.y), min(self.batch_size, len(problem.y))
        order, updates = visits(self.sampling, key, n), -(-n // size)

        def update(k: Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
            params, memory, tally = carry
            # The last batch may be short; its rows count for no more than the others.
            batch = Batch(problem, order, k * size, size, updates)
            gradient, tally = batch.gradient(params, tally)
            if self.optimizer is None:
                params = _descend(
                    problem, params, gradient, memory, memory.passes * updates + k + 1
                )
            else:
                params, memory = self.optimizer.step(params, memory, gradient, batch.objective)
            if self.average:
                mean = jax.tree.map(lambda a, p: a + p * (1 / updates), tally.params, params)
                tally = tally._replace(params=mean)
            return params, memory, tally

        carry = (state.params, state.memory, jax.tree.map(jnp.zeros_like, state.average.mean))
        visit = rows_of(problem.design).visit
        params, memory, tally = tight_loop(visit, order[::size], updates, update, carry)
        if self.optimizer is None:
            memory = memory._replace(passes=memory.passes + 1)
        return State(params, memory, state.average.add(tally))

    def read(self, problem: LinearProblem, state: State) -> Iterate:
        params, z, count = state.average.mean
        params = params if self.average else state.params
        z = None if z is None else divide(z, by_row(count, z))
        return Iterate(params[0], intercept_of(params), z)

    def check(self, problem: Problem) -> None:
        other = "solvers.sdca(), or solvers.sgd(optimizer, batch_size=None) for the whole gradient"
        problem = check_linear(problem, "sgd", other)
        if self.optimizer is None:
            message = (
                "sgd's step size 1/(λt) needs a strongly convex penalty, such as l2(lam); "
                "pass an optimizer, or use solvers.saga()."
            )
            enforce([(known(problem.penalty.strong_convexity) > 0, message)])
            if problem.loss.smooth:
                check_curvature(problem, "sgd", "an optimizer")

    def _tally(self, problem: LinearProblem, params: Params, z: Array, count: Array) -> Tally:
        slopes = (None, None) if problem.loss.smooth else (z, count)
        return Tally(params if self.average else None, *slopes)


class Batch(NamedTuple):
    """Some consecutive visits. Their losses, times `scale`, stand for the sum over all rows."""

    problem: LinearProblem
    order: Array
    first: Array
    size: int
    scale: Real

    def gradient(self, params: Params, tally: Tally) -> tuple[Params, Tally]:
        """An unbiased estimate of the primal's gradient, and the tally with these rows' slopes."""
        problem, rows = self.problem, rows_of(self.problem.design)

        def add(k: Real, carry: tuple[Any, ...]) -> tuple[Any, ...]:
            gradient, slope, tally = carry
            i, s, y, t = self._row(params, k)
            z = jnp.where(s > 0, -s * problem.loss.derivative(y, t), 0)
            if tally.z is not None:
                count = put(tally.visits, i, at(tally.visits, i) + (s > 0))
                tally = tally._replace(z=put(tally.z, i, at(tally.z, i) + z), visits=count)
            return rows.add(i, -self.scale * z, gradient), slope - self.scale * z, tally

        carry = (problem.penalty.gradient(params[0]), jnp.zeros_like(params[0][0]), tally)
        gradient, slope, tally = (
            add(0, carry) if self.size == 1 else turns(0, self.size, add, carry)
        )
        return params_of(problem, Iterate(gradient, slope)), tally

    def objective(self, params: Params) -> Array:
        """The estimate of the primal that has that gradient."""

        def loss(k: Array) -> Array:
            _, s, y, t = self._row(params, k)
            return jnp.where(s > 0, s * self.problem.loss(y, t), 0).sum()

        risk = lax.map(loss, jnp.arange(self.size, dtype=jnp.int32)).sum()
        return self.scale * risk + self.problem.penalty(params[0])

    def _row(self, params: Params, k: Real) -> tuple[Array, ...]:
        problem, i = self.problem, at(self.order, self.first + k)
        s = jnp.where(self.first + k < len(self.order), at(problem.weights, i), 0)
        t = rows_of(problem.design).dot(i, params[0]) + intercept_of(params)
        return i, s, at(problem.y, i), t


def _descend(
    problem: LinearProblem, params: Params, gradient: Params, schedule: Schedule, t: Array
) -> Params:
    eta = 1 / (problem.penalty.strong_convexity * t + schedule.curvature)
    if schedule.frame is None:
        return (params[0] - eta * gradient[0],)
    move = -eta * schedule.frame.tilted(*gradient)
    return params[0] + move, schedule.frame.intercept(params[1], eta * gradient[1], move)


def sgd(
    optimizer: Any = None,
    *,
    batch_size: int | None = 1,
    sampling: str = "permuted",
    average: bool = False,
    **params: Any,
) -> Solver:
    """Stochastic (sub)gradient descent on a linear problem. A step is a pass over the rows.

    Each update has the gradient of g(w) + (n/size)·Σ sᵢℓ(yᵢ, xᵢ·w + b) over a batch, which on
    average is that of the primal. By default the t-th has the step size 1/(λt), where λ is the
    penalty's strong convexity; for a smooth loss, 1/(λt + L), with L as in `sag`.

    - `optimizer` is any optax optimiser. Given as a function and its keywords, as in
      `sgd(optax.adam, learning_rate=0.1)`, it takes new values without compiling again.
    - `batch_size=None` gives the optimiser the whole gradient, of a linear or a kernel problem.
    - `sampling` is "permuted", "uniform" or "cyclic".
    - `average` returns the mean of the updates in the later passes.

    On a loss with kinks, the dual point is each row's mean subgradient over the later passes.

    >>> problem = kx.linear_problem([1.0, -2.0], [1, -1], kx.losses.hinge(), kx.convex.l2(2.0))
    >>> kx.solve(problem, kx.solvers.sgd(), tol=1e-3).coef.round(1).tolist()
    [0.5]
    """
    sampling = as_sampling(sampling, ("permuted", "uniform", "cyclic"))
    if optimizer is None and (params or batch_size is None):
        raise TypeError(
            f"{', '.join(params) or 'batch_size=None'} needs an optimizer, "
            "as in sgd(optax.adam, learning_rate=0.1)."
        )
    rule = None if optimizer is None else Optimizer(optimizer, params)
    if batch_size is None and rule is not None:
        return FullBatch(rule, bool(average))
    return SGD(rule, whole_number(batch_size, "batch_size", least=1), sampling, bool(average))
