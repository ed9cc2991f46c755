"""Stochastic dual coordinate ascent (Shalev-Shwartz and Zhang, 2013)."""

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
from kernax.solvers.dual_ascent import Anchor, Constants, DualAscent, Position, measure
from kernax.solvers.sampling import as_sampling, seed_of, visits
from kernax.solvers.shrinking import Head, shrinking_step


class State(NamedTuple):
    position: Position
    anchor: Anchor
    constants: Constants
    head: Head
    average: TailAverage | None = None


class SDCA(SingleTarget):
    sampling: str = eqx.field(static=True)
    batch_size: int = eqx.field(static=True)
    average: bool = eqx.field(static=True)
    accelerate: bool = eqx.field(static=True)
    shrinking: bool = eqx.field(static=True)

    def init(self, problem: Any, start: Iterate, key: Array) -> State:
        constants = measure(problem, _rows(problem), _penalty(problem), self.accelerate)
        if (size := self._batch_size(problem)) > 1:
            # Rows that are not drawn evenly at random may all point one way.
            is_random = self.sampling in ("uniform", "permuted")
            caution = self._ascent(problem, constants).caution(size) if is_random else 1.0 * size
            constants = constants._replace(caution=caution)
        w, z, combined = start.coef, start.dual, start.correlation
        if isinstance(problem, KernelProblem):
            w, combined = jnp.stack([w, start.fitted]), jnp.stack([z, combined])
        v = combined + constants.kappa * w
        position = Position(problem.slopes(z), v, start.intercept, z.sum())
        anchor = Anchor(w, w, jnp.zeros((), problem.dtype))
        state = State(position, anchor, constants, Head.first(problem.dtype))
        if self.average:
            return state._replace(average=TailAverage.of(self._latest(problem, state)))
        return state

    def step(self, problem: Any, state: State, key: Array) -> State:
        position, anchor, constants, head, average = state
        ascent = self._ascent(problem, constants)
        loop = ascent.rows.loop
        if self.shrinking:
            position, anchor, head = loop(
                shrinking_step, ascent, position, anchor, head, seed_of(key)
            )
        else:
            order = visits(self.sampling, key, len(problem.y), _importance(problem, constants))
            size = self._batch_size(problem)
            position, motion, _ = loop(lambda: ascent.sweep(position, order, len(order), size))
            position, anchor = ascent.follow(position, anchor, motion)
        # A batch's caution holds only for the ρ with which it was measured.
        if problem.intercept and self.batch_size == 1:
            constants = constants.retuned(state.position.total, position.total)
        state = State(position, anchor, constants, head)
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
        correlation = None if problem.intercept else combined[1]  # making Σz = 0 changes it
        if self.accelerate:
            return Iterate(w[0], b, z, w[1], correlation)
        return Iterate(dual=z, correlation=correlation)  # a = z/λ is 0 wherever z is

    def _ascent(self, problem: Any, constants: Constants) -> DualAscent:
        data = _rows(problem), problem.loss, problem.y, problem.weights, _penalty(problem)
        return DualAscent(*data, constants, problem.intercept, self.accelerate)

    def _batch_size(self, problem: Any) -> int:
        return min(self.batch_size, len(problem.y))


def _importance(problem: Any, constants: Constants) -> Array:
    """Zhao and Zhang's (2015) odds: 1 + L·sᵢQᵢᵢ if ℓ is L-smooth, and else sᵢ√Qᵢᵢ."""
    s, Q, L = problem.weights, constants.diagonal, problem.smoothness
    size = s * jnp.sqrt(Q)
    # A tenth of the draws are even, since a row of zeros still has a slope to find.
    kinked = size + size.mean() / 9 + epsilon(problem.dtype) ** 2
    odds = jnp.where(s > 0, jnp.where(jnp.inf > L, 1 + L * s * Q, kinked), 0)
    return odds / odds.sum()


def _rows(problem: Any) -> Rows:
    if isinstance(problem, KernelProblem):
        return KernelRows(problem.matrix(), problem.diagonal())
    return rows_of(problem.design)


def _penalty(problem: Any) -> Convex:
    return SquaredNorm(problem.lam) if isinstance(problem, KernelProblem) else problem.penalty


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
