"""Stochastic dual coordinate ascent (Shalev-Shwartz and Zhang, 2013)."""

import functools
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from kernax.convex.base import Convex
from kernax.convex.penalties import ElasticNet, SquaredNorm
from kernax.core.arrays import epsilon
from kernax.core.parameters import enforce, known, whole_number
from kernax.operators.rows import KernelRows, Rows, rows_of
from kernax.problems.base import Iterate, Problem
from kernax.problems.kernel import KernelProblem
from kernax.problems.linear import LinearProblem
from kernax.solvers.averaging import TailAverage
from kernax.solvers.base import Solver
from kernax.solvers.columns import SingleTarget
from kernax.solvers.dual_ascent import Anchor, Constants, DualAscent, Position, measure, vector_of
from kernax.solvers.sampling import as_sampling, seed_of, visits
from kernax.solvers.shrinking import shrinking_step


class State(NamedTuple):
    position: Position
    anchor: Anchor
    constants: Constants
    average: TailAverage | None


class SDCA(SingleTarget):
    sampling: str = eqx.field(static=True)
    batch_size: int = eqx.field(static=True)
    average: bool = eqx.field(static=True)
    accelerate: bool = eqx.field(static=True)
    shrinking: bool = eqx.field(static=True)

    def init(self, problem: Any, start: Iterate, key: Array) -> State:
        rows = _rows(problem)
        constants = measure(problem, rows, _penalty(problem), start, self.accelerate)
        if (size := self._batch_size(problem)) > 1:
            # Rows that are not drawn evenly at random may all point one way.
            is_random = self.sampling in ("uniform", "permuted")
            caution = self._ascent(problem, constants).caution(size) if is_random else 1.0 * size
            constants = constants._replace(caution=caution)
        w, z = vector_of(rows, start), start.dual
        v = _combined(problem, start) + constants.kappa * w
        position = Position(problem.slopes(z), v, start.intercept, z.sum())
        state = State(position, Anchor(w, w, jnp.zeros((), problem.dtype)), constants, None)
        if self.average:
            return state._replace(average=TailAverage.of(self._latest(problem, state)))
        return state

    def step(self, problem: Any, state: State, key: Array) -> State:
        position, anchor, constants, average = state
        ascent = self._ascent(problem, constants)
        if self.shrinking:
            method, draws = shrinking_step, seed_of(key)
        else:
            method = functools.partial(_pass, batch_size=self._batch_size(problem))
            draws = visits(self.sampling, key, len(problem.y), _importance(problem, constants))
        state = State(*ascent.rows.loop(method, ascent, position, anchor, draws), constants, None)
        if average is None:
            return state
        return state._replace(average=average.add(self._latest(problem, state)))

    def read(self, problem: Any, state: State) -> Iterate:
        return self._latest(problem, state) if state.average is None else state.average.mean

    def resume(self, problem: Any, state: State, exact: Iterate) -> State:
        # Running sums gather rounding errors.
        position, z = state.position, -problem.weigh(state.position.u)
        v = _rows(problem).combine(z) + state.constants.kappa * state.anchor.point
        return state._replace(position=position._replace(v=v, total=z.sum()))

    def check(self, problem: Problem) -> None:
        if not isinstance(problem, LinearProblem | KernelProblem):
            raise TypeError("sdca needs a linear or a kernel problem; use solve(problem).")
        penalty = _penalty(problem)
        message = (
            "sdca needs a strongly convex penalty, such as l2(lam) or elastic_net(l1, l2) with "
            "l2 > 0, or a kernel problem with lam > 0; use solvers.saga() or solve(problem)."
        )
        enforce([(known(penalty.strong_convexity) > 0, message)])
        if problem.y.ndim == 2 and not isinstance(penalty, ElasticNet):
            raise ValueError(
                "sdca takes several targets one at a time, so their penalty must be l2 or "
                "elastic_net; use solvers.saga()."
            )
        if self.shrinking and not problem.loss.piecewise:
            raise ValueError(
                "shrinking needs a loss such as the hinge, under which rows come to rest; "
                "use solvers.sdca(shrinking=False)."
            )

    def _latest(self, problem: Any, state: State) -> Iterate:
        position, constants = state.position, state.constants
        w, z = self._ascent(problem, constants).coef(position), -problem.weigh(position.u)
        b = position.b - constants.rho * position.total
        combined = position.v - constants.kappa * state.anchor.point
        if isinstance(problem, LinearProblem):
            return Iterate(w, b, z, correlation=combined)
        if problem.intercept or self.accelerate:
            # Only a = z/λ leaves the rows at rest out of the model.
            return Iterate(dual=z)
        return Iterate(dual=z, correlation=combined[1])

    def _ascent(self, problem: Any, constants: Constants) -> DualAscent:
        data = _rows(problem), problem.loss, problem.y, problem.weights, _penalty(problem)
        return DualAscent(*data, constants, problem.intercept, self.accelerate)

    def _batch_size(self, problem: Any) -> int:
        return min(self.batch_size, len(problem.y))


def _pass(
    ascent: DualAscent, position: Position, anchor: Anchor, order: Array, batch_size: int
) -> tuple[Position, Anchor]:
    position, motion, _ = ascent.sweep(position, order, len(order), batch_size)
    return ascent.follow(position, anchor, motion)


def _importance(problem: Any, constants: Constants) -> Array:
    """Zhao and Zhang's (2015) odds: 1 + L·sᵢQᵢᵢ if ℓ is L-smooth, and else sᵢ√Qᵢᵢ."""
    s, Q, L = problem.weights, constants.diagonal, problem.loss.smoothness
    size = s * jnp.sqrt(Q)
    # A tenth of the draws are even, since a row of zeros still has a slope to find.
    kinked = size + size.mean() / 9 + epsilon(problem.dtype) ** 2
    odds = jnp.where(s > 0, jnp.where(L < jnp.inf, 1 + L * s * Q, kinked), 0)
    return odds / odds.sum()


def _rows(problem: Any) -> Rows:
    if isinstance(problem, KernelProblem):
        return KernelRows(problem.matrix(), problem.diagonal())
    return rows_of(problem.design)


def _penalty(problem: Any) -> Convex:
    return SquaredNorm(problem.lam) if isinstance(problem, KernelProblem) else problem.penalty


def _combined(problem: Any, point: Iterate) -> Array:
    """Σ zᵢxᵢ, as the rows hold it."""
    if isinstance(problem, KernelProblem):
        return jnp.stack([point.dual, point.correlation])
    return point.correlation


def sdca(
    sampling: str | None = None,
    *,
    batch_size: int = 1,
    average: bool = False,
    accelerate: bool = False,
    shrinking: bool = False,
) -> Solver:
    """Stochastic dual coordinate ascent, for linear and kernel problems with any loss.

    A step is a pass of n visits. Each maximises the dual over one zᵢ, by the loss's
    `conjugate_prox`, and keeps w = ∇g*(Xᵀz). The penalty g must be strongly convex.

    - `sampling` is "uniform" (the default), "permuted", "cyclic" or "importance".
    - `batch_size` rows step at once from the same w, by as much as is safe.
    - `average` returns the mean of the points at the ends of the later passes.
    - `accelerate` adds an outer proximal loop, which pays when λ is small.
    - `shrinking` revisits the rows that move, for a piecewise loss such as the hinge. A step is
      then one permuted pass, and four passes' worth of shorter ones.

    >>> problem = kx.linear_problem([1.0, -2.0], [1, -1], kx.losses.hinge(), kx.convex.l2(0.1))
    >>> kx.solve(problem, kx.solvers.sdca()).coef.round(4).tolist()
    [1.0]
    """
    batch_size = whole_number(batch_size, "batch_size", least=1)
    sampling = as_sampling(sampling or ("permuted" if shrinking else "uniform"))
    if shrinking and (sampling != "permuted" or batch_size > 1):
        raise ValueError("shrinking orders the rows itself; leave out sampling and batch_size.")
    return SDCA(sampling, batch_size, bool(average), bool(accelerate), bool(shrinking))
