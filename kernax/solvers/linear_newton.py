"""Newton's method for a linear problem: each step is a weighted ridge fit.

Kinks in the loss or the penalty are smoothed about a dual point, which makes this the semismooth
Newton method on the augmented Lagrangian.
"""

from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from kernax.convex.penalties import ElasticNet, SquaredNorm
from kernax.core.arrays import by_row, choose, divide, epsilon
from kernax.core.roots import root_between, value_and_slope
from kernax.linalg import design_system as systems
from kernax.losses.piecewise import Squared
from kernax.operators.design import Sparse
from kernax.problems.base import Iterate, Problem
from kernax.problems.linear import LinearProblem
from kernax.solvers.base import Solver
from kernax.solvers.columns import SingleTarget
from kernax.solvers.smoothing import Smoothing

import os
K_=lambda n,v: float(os.environ.get("L_"+n,v))
LARGEST_FACTOR = 2000  # rows of a matrix that is factorised by default


class PenaltySmoothing(NamedTuple):
    """g*(u) gains Σ (width/2)·(u − centre)². A smooth penalty is left as it is."""

    centre: Array
    width: Array

    def slope(self, problem: LinearProblem, w: Array) -> Array:
        if problem.penalty.smooth:
            return problem.penalty.gradient(w)
        return problem.penalty.dual().prox(self.centre + w / self.width, 1 / self.width)

    def coef(self, problem: LinearProblem, w: Array) -> Array:
        """The point near w where g itself has that slope. It has exact zeros, and is feasible."""
        if problem.penalty.smooth:
            return w
        return problem.penalty.prox(w + self.width * self.centre, self.width)


class NewtonState(NamedTuple):
    w: Array
    fitted: Array  # Xw
    answer: Iterate
    loss: Smoothing
    penalty: PenaltySmoothing
    sizes: Array  # the columns' weighted squared norms
    first_width: Array
    damping: Array
    reach: Array  # how far the last step moved a typical prediction
    K: Array | None  # XXᵀ, for ridge in the dual


class LinearNewton(SingleTarget):
    rank: int | None = eqx.field(static=True)
    direct: bool | None = eqx.field(static=True)
    float32_blocks: bool = eqx.field(static=True)

    default_steps: ClassVar[int] = 2000
    patience: ClassVar[int | None] = 30

    def fit_to(self, problem: Problem) -> Solver:
        assert isinstance(problem, LinearProblem)
        return super().fit_to(problem) if isinstance(problem.penalty, ElasticNet) else self

    def init(self, problem: LinearProblem, start: Iterate, key: Array) -> NewtonState:
        X, loss = problem.design, Smoothing.around(problem, start)
        sizes = by_row(X.column_squares(problem.weights), start.coef)
        sizes = jnp.where(sizes > 0, sizes, 1)
        width = K_("PW",1) * loss.width / (sizes if problem.penalty.separable else sizes.mean())
        keeps_gram = self._method(problem) == "dual" and isinstance(problem.penalty, SquaredNorm)
        K = X.row_gram(jnp.ones_like(start.coef)) if keeps_gram else None
        penalty = PenaltySmoothing(start.correlation, width)
        if problem.loss.smooth:
            z = problem.multipliers(start.fitted + start.intercept)
            start = start._replace(dual=z, correlation=problem.adjoint(z))
        damping = jnp.zeros((), problem.dtype)
        return NewtonState(start.coef, start.fitted, start, loss, penalty, sizes, loss.width, damping, damping, K)

    def read(self, problem: LinearProblem, state: NewtonState) -> Iterate:
        return state.answer

    def resume(self, problem: LinearProblem, state: NewtonState, exact: Iterate) -> NewtonState:
        return state._replace(fitted=problem.forward(state.w))

    def step(self, problem: LinearProblem, state: NewtonState, key: Array) -> NewtonState:
        w, fitted, answer, loss, penalty, *_ = state
        t = fitted + answer.intercept
        z, bend = value_and_slope(lambda t: loss.multipliers(problem, t), t)
        if problem.loss.piecewise and not isinstance(problem.loss, Squared) or not problem.loss.smooth:
            # Averaged over the reach of a step, the curvature foresees the corners nearby.
            h = state.reach
            secant = (loss.multipliers(problem, t + h) - loss.multipliers(problem, t - h)) / (2 * h)
            bend = jnp.where(h > epsilon(problem.dtype) ** 0.5 * abs(t), secant, bend)
        correlation = answer.correlation if problem.loss.smooth else problem.adjoint(z)
        residual = correlation - penalty.slope(problem, w)
        dw, db, dt = self._direction(problem, state, jnp.maximum(-bend, 0), residual, z.sum(0), key)
        descent = jnp.sum(residual * dw) + jnp.sum(z.sum(0) * db)

        def slope(length: Array) -> Array:
            rise = jnp.sum(dw * penalty.slope(problem, w + length * dw))
            return rise - jnp.sum(dt * loss.multipliers(problem, t + length * dt))

        length = line_search(slope, problem.dtype)
        w, b, fitted = w + length * dw, answer.intercept + length * db, fitted + length * (dt - db)
        z = loss.multipliers(problem, fitted + b)
        coef = penalty.coef(problem, w)
        predictions = fitted if problem.penalty.smooth else problem.forward(coef)
        answer = Iterate(coef, b, z, predictions, problem.adjoint(z))
        damping = jnp.where(length < K_("DL",0.1), jnp.maximum(state.damping * K_("DU",4), K_("D0",1e-8)), state.damping / K_("DD",4))
        state = state._replace(w=w, fitted=fitted, answer=answer, damping=jnp.minimum(damping, K_("DM",1e-4)), reach=K_("H",.7)*length*jnp.sqrt(jnp.mean(dt**2)))
        if os.environ.get("DBG"): jax.debug.print("len {:.2e} desc {:.2e} width {:.1e} damp {:.1e} curved {} gap {:.2e}",length,descent,loss.width,damping,(bend<0).sum(), problem.gap_at(problem.complete(answer))/problem.primal_at(answer))
        return _recentred(problem, state, descent, length)

    def _method(self, problem: LinearProblem) -> str:
        """How the system is solved: "primal" or "dual" directly, else the preconditioner's name."""
        (n, d), single = problem.X.shape, problem.y.ndim == 1
        in_dual = single and n < d and problem.penalty.separable
        size = n if in_dual else d * problem.y[0].size
        entries = len(problem.X.data) if isinstance(problem.X, Sparse) else n * d
        easy = problem.loss.smooth and problem.penalty.smooth
        # A factor pays if it costs no more than the passes that it saves.
        small = size <= LARGEST_FACTOR and size**3 <= (1e3 if easy else 1e5) * entries + 1e7
        if self.direct or self.direct is None and small:
            if in_dual:
                return "dual"
            return "primal" if self.direct or not single or n <= 4 * self._rows(d) else "sampled"
        return "sampled" if self.rank and single else "diagonal"

    def _rows(self, d: int) -> int:
        return self.rank or max(int(K_("ROWS",10)) * d, 2000)

    def _direction(
        self,
        problem: LinearProblem,
        state: NewtonState,
        curvatures: Array,
        residual: Array,
        imbalance: Array,
        key: Array,
    ) -> tuple[Array, Array, Array]:
        """Newton's changes to w, to b and to the predictions, given Σz as `imbalance`."""
        X, w, method = problem.design, state.w, self._method(problem)
        # Damping adds to every row a small share of a typical curvature.
        share = (state.damping + epsilon(problem.dtype) ** 1.5) / state.first_width
        total = curvatures.sum(0) + share * problem.weights.sum()
        mean = problem.adjoint(curvatures) / total if problem.intercept else jnp.zeros_like(w)
        right = (residual - mean * imbalance).ravel()

        _, hessian = jax.linearize(lambda w: state.penalty.slope(problem, w), w)
        if method == "dual":
            share = jnp.maximum(share, epsilon(problem.dtype) ** 0.6 / state.loss.width)
        ridge = share * (state.sizes if state.K is None else state.sizes.mean())

        def bent(v: Array) -> Array:
            return hessian(v) + ridge * v

        def penalty_matrix() -> Array:
            if problem.penalty.separable:
                return jnp.diag(bent(jnp.ones_like(w)).ravel())
            basis = jnp.eye(w.size, dtype=w.dtype).reshape(-1, *w.shape)
            return jax.vmap(bent)(basis).reshape(w.size, -1)

        parts, diagonal = (X, curvatures, mean), abs(bent(jnp.ones_like(w)))
        if method == "primal":
            inverse = systems.primal_inverse(*parts, penalty_matrix())
        elif method == "dual":
            K = X.row_gram(1 / diagonal) if state.K is None else state.K / diagonal[0]
            inverse = systems.dual_inverse(*parts, diagonal, K)
        elif method == "sampled":
            dtype = jnp.float32 if self.float32_blocks else None
            inverse = systems.sampled_inverse(*parts, penalty_matrix(), self._rows(len(w)), key, dtype)
        else:
            inverse = systems.diagonal_inverse(*parts, diagonal)

        if method in ("primal", "dual"):
            dw = inverse(right).reshape(w.shape)
            dt = systems.centred_times(X, mean, dw)
        else:
            system = systems.DesignSystem(*parts, bent, inverse)
            search = system.start(right, jnp.zeros_like(right), jnp.zeros_like(problem.y).ravel())
            search = system.solve(search, K_("F",0.01) * system.error(right), max_steps=500)
            dw, dt = search.x.reshape(w.shape), search.image.reshape(problem.y.shape)
        shift = imbalance / total if problem.intercept else jnp.zeros_like(imbalance)
        return dw, shift - jnp.sum(mean * dw, 0), dt + shift


def line_search(slope, dtype) -> Array:
    """The length, at most 4, at which a convex function's slope vanishes, to three digits."""
    low, high, start = (jnp.asarray(a, dtype) for a in (-30, 1.4, 0))
    return jnp.exp(root_between(lambda log: slope(jnp.exp(log)), low, high, start, K_("LS",1e-2)))


def _recentred(problem: LinearProblem, state: NewtonState, descent: Array, length) -> NewtonState:
    """Once the smoothed problem is nearly solved, move its centres and make it sharper."""
    if problem.loss.smooth and problem.penalty.smooth:
        return state
    loss, penalty, moved = state.loss, state.penalty, 0.0
    u, v = problem.slopes(state.answer.dual), penalty.slope(problem, state.w)
    if not problem.loss.smooth:
        moved += loss.width * problem.weigh((u - loss.centre) ** 2).sum()
    if not problem.penalty.smooth:
        moved += jnp.sum(penalty.width * (v - penalty.centre) ** 2)
    # A narrower smoothing would only magnify the rounding in the predictions.
    shrink = jnp.where(loss.width > epsilon(problem.dtype) ** K_("FL",0.4) * state.first_width, K_("SHR",3), 1)
    sharper = Smoothing(u, loss.width / shrink), PenaltySmoothing(v, penalty.width / shrink)
    loss, penalty = choose(descent * jnp.maximum(length,1) <= K_("SET",0.05) * moved, sharper, (loss, penalty))
    return state._replace(loss=loss, penalty=penalty)
