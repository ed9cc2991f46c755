"""Newton's method for a linear problem: each step is a weighted ridge fit.

With a kink in the loss or the penalty, it is the semismooth Newton method on the augmented
Lagrangian.
"""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from kernax.convex.penalties import ElasticNet, SquaredNorm
from kernax.core.arrays import DType, by_row, epsilon
from kernax.core.roots import root_between
from kernax.linalg import design_system as systems
from kernax.linalg.kernel_system import can_store
from kernax.operators.design import Sparse
from kernax.problems.base import Iterate, Problem
from kernax.problems.linear import LinearProblem
from kernax.solvers.augmented import Augmented
from kernax.solvers.base import Solver
from kernax.solvers.columns import SingleTarget

LARGEST_FACTOR = 2000  # rows of a matrix that is factorised by default


class NewtonState(NamedTuple):
    w: Array
    fitted: Array  # Xw
    answer: Iterate
    smoothed: Augmented
    sizes: Array  # the columns' weighted squared norms
    damping: Array
    reach: Array  # how far the next step may move a typical prediction
    K: Array | None  # XXᵀ, for ridge in the dual


class LinearNewton(SingleTarget):
    rank: int | None = eqx.field(static=True)
    direct: bool | None = eqx.field(static=True)
    float32_blocks: bool = eqx.field(static=True)

    def check(self, problem: Problem) -> None:
        assert isinstance(problem, LinearProblem)
        size = problem.X.shape[1] if self.rank and not self.direct else factor_size(problem)
        if (self.direct or self.rank) and not can_store(size, problem.dtype):
            raise ValueError(
                f"A Newton step would factorise a matrix of {size} rows, which is too large; use "
                "solvers.newton(direct=False), without a rank."
            )

    def fit_to(self, problem: Problem) -> Solver:
        assert isinstance(problem, LinearProblem)
        return self if _is_joint(problem) else super().fit_to(problem)

    def init(self, problem: LinearProblem, start: Iterate, key: Array) -> NewtonState:
        X, w, zero = problem.design, start.coef, jnp.zeros((), problem.dtype)
        sizes = by_row(X.column_squares(problem.weights), w)
        sizes = jnp.where(sizes > 0, sizes, 1)
        smoothed = Augmented.around(problem, start, sizes)
        keeps_gram = self._method(problem) == "dual" and isinstance(problem.penalty, SquaredNorm)
        K = X.row_gram(jnp.ones_like(w)) if keeps_gram else None
        if problem.loss.smooth:
            start = problem.with_multipliers(w, start.intercept, start.fitted)
        return NewtonState(w, start.fitted, start, smoothed, sizes, zero, zero, K)

    def read(self, problem: LinearProblem, state: NewtonState) -> Iterate:
        return state.answer

    def resume(self, problem: LinearProblem, state: NewtonState, exact: Iterate) -> NewtonState:
        return state._replace(fitted=problem.forward(state.w))

    def step(self, problem: LinearProblem, state: NewtonState, key: Array) -> NewtonState:
        w, fitted, answer, smoothed, sizes, damping, reach, K = state
        t = fitted + answer.intercept
        z = smoothed.multipliers(problem, t)
        correlation = answer.correlation if problem.loss.smooth else problem.adjoint(z)
        residual = correlation - smoothed.penalty_slope(problem, w)
        curvatures = smoothed.curvatures(problem, t, reach)
        dw, db, dt = self._direction(problem, state, curvatures, residual, z.sum(0), key)
        descent = jnp.sum(residual * dw) + jnp.sum(z.sum(0) * db)

        def slope(length: Array) -> Array:
            rise = jnp.sum(dw * smoothed.penalty_slope(problem, w + length * dw))
            return rise - jnp.sum(dt * smoothed.multipliers(problem, t + length * dt))

        length = _line_search(slope, problem.dtype)
        w, b, fitted = w + length * dw, answer.intercept + length * db, fitted + length * (dt - db)
        z = smoothed.steadied(problem, fitted + b, z - curvatures * dt)
        coef = smoothed.coef(problem, w)
        predictions = fitted if problem.penalty.smooth else problem.forward(coef)
        return NewtonState(
            w=w,
            fitted=fitted,
            answer=Iterate(coef, b, z, predictions, problem.adjoint(z)),
            smoothed=smoothed.after(problem, w, z, descent * jnp.maximum(length, 1)),
            sizes=sizes,
            damping=jnp.where(length < 0.1, jnp.clip(4 * damping, 1e-8, 1e-4), damping / 4),
            reach=0.7 * length * jnp.sqrt(problem.weigh(dt**2).mean() / problem.weights.mean()),
            K=K,
        )

    def _method(self, problem: LinearProblem) -> str:
        """A factor, "primal" or "dual"; or a preconditioner, "sampled" or "diagonal"."""
        (n, d), X = problem.X.shape, problem.design
        if self.direct:
            return "dual" if _is_wide(problem) else "primal"
        if self.rank and not _is_joint(problem):
            return "sampled"
        if self.direct is not None or not factor_pays(problem):
            return "diagonal"
        if _is_wide(problem):
            return "dual"
        # Few rows of a kinked loss have any curvature, and short dense rows are quickly multiplied.
        cheap = not problem.loss.smooth if isinstance(X, Sparse) else d <= 300
        return "primal" if cheap or _is_joint(problem) or n <= 4 * _sample_size(d) else "sampled"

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
        # Damping adds a small share of a typical curvature. Woodbury's identity needs more.
        share = state.damping + epsilon(w.dtype) ** 1.5
        share = share / state.smoothed.first_width
        total = curvatures.sum(0) + share * problem.weights.sum()
        if method == "dual":
            share += epsilon(w.dtype) ** 0.6 * (share + curvatures.max() / problem.weights.max())
        ridge = share * (state.sizes if state.K is None else state.sizes.mean())
        mean = problem.adjoint(curvatures) / total if problem.intercept else jnp.zeros_like(w)
        right = (residual - mean * imbalance).ravel()
        _, hessian = jax.linearize(lambda w: state.smoothed.penalty_slope(problem, w), w)

        def bent(v: Array) -> Array:
            return hessian(v) + ridge * v

        def penalty_matrix() -> Array:
            if problem.penalty.separable:
                return jnp.diag(diagonal.ravel())
            basis = jnp.eye(w.size, dtype=w.dtype).reshape(-1, *w.shape)
            return jax.vmap(bent)(basis).reshape(w.size, -1)

        parts, diagonal = (X, curvatures, mean), abs(bent(jnp.ones_like(w)))
        dtype = jnp.float32 if self.float32_blocks and not isinstance(X, Sparse) else None
        if method == "primal":
            inverse = systems.primal_inverse(*parts, penalty_matrix(), dtype)
        elif method == "dual":
            K = X.row_gram(1 / diagonal) if state.K is None else state.K / diagonal[0]
            inverse = systems.dual_inverse(*parts, diagonal, K)
        elif method == "sampled":
            rows = self.rank or _sample_size(len(w))
            inverse = systems.sampled_inverse(*parts, penalty_matrix(), rows, key, dtype)
        else:
            inverse = systems.diagonal_inverse(*parts, diagonal)

        if method in ("primal", "dual"):
            dw = inverse(right).reshape(w.shape)
            dt = systems.centred_times(X, mean, dw)
        else:
            system = systems.DesignSystem(*parts, bent, inverse)
            search = system.start(right, jnp.zeros_like(right), jnp.zeros_like(problem.y).ravel())
            search = system.solve(search, system.error(right) / 100, max_steps=500)
            dw, dt = search.x.reshape(w.shape), search.image.reshape(problem.y.shape)
        shift = imbalance / total if problem.intercept else jnp.zeros_like(imbalance)
        return dw, shift - jnp.sum(mean * dw, 0), dt + shift


def factor_size(problem: LinearProblem) -> int:
    """The rows of the matrix that a direct step factorises."""
    n, d = problem.X.shape
    return n if _is_wide(problem) else d * problem.y.shape[1] if _is_joint(problem) else d


def factor_pays(problem: LinearProblem) -> bool:
    """Whether a factor costs less than the passes it saves, which are many more with kinks."""
    size, easy = factor_size(problem), problem.loss.smooth and problem.penalty.smooth
    budget = (1e3 if easy else 1e5) * problem.design.entries + 1e7
    return size <= LARGEST_FACTOR and size**3 <= budget


def _is_joint(problem: LinearProblem) -> bool:
    """Whether there are several targets, which the penalty may tie together."""
    return problem.y.ndim == 2 and not isinstance(problem.penalty, ElasticNet)


def _is_wide(problem: LinearProblem) -> bool:
    n, d = problem.X.shape
    return n < d and problem.penalty.separable and not _is_joint(problem)


def _sample_size(d: int) -> int:
    return max(10 * d, 2000)


def _line_search(slope: Callable[[Array], Array], dtype: DType) -> Array:
    """The length, at most 4, at which a convex function's slope vanishes, to two digits."""
    low, high, start = (jnp.asarray(log, dtype) for log in (-60, 1.4, 0))
    return jnp.exp(root_between(lambda log: slope(jnp.exp(log)), low, high, start, 0.01))
