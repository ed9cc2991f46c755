"""The linear problem: minimise Σ sᵢ ℓ(yᵢ, xᵢ·w + b) + g(w)."""

from collections.abc import Iterable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from kernax.convex.base import Convex, require_convex
from kernax.convex.penalties import ElasticNet
from kernax.convex.quadratics import Affine
from kernax.core.arrays import Real, cast, epsilon, float_type, is_traced, tally
from kernax.core.inputs import as_array, finite
from kernax.core.parameters import Requirement, known
from kernax.losses.base import Loss
from kernax.losses.piecewise import Piecewise, Squared
from kernax.operators.design import Design, as_matrix, design
from kernax.problems.base import Iterate, Values
from kernax.problems.penalised import Penalised
from kernax.problems.risk import RiskProblem, risk_fields


class LinearProblem(RiskProblem, Penalised):
    penalty: Convex

    @property
    def regulariser(self) -> Convex:
        return self.penalty

    @property
    def design(self) -> Design:
        return design(self.X)

    @property
    def coef_shape(self) -> tuple[int, ...]:
        return (self.X.shape[1], *self.y.shape[1:])

    @property
    def unpenalised(self) -> Real:
        """Whether g is constant, so that there is no dual. It is known unless g is traced."""
        g = self.penalty
        if isinstance(g, ElasticNet):
            return known(g.l1) + known(g.l2) == 0
        return isinstance(g, Affine) and np.all(known(g.slope) == 0)

    def zero(self) -> Iterate:
        w, z = jnp.zeros(self.coef_shape, self.dtype), jnp.zeros_like(self.y)
        return Iterate(w, z[0], z, z, w)

    def forward(self, coef: Array) -> Array:
        return self.design.times(coef)

    def adjoint(self, z: Array) -> Array:
        return self.design.transpose_times(z)

    def primal_at(self, point: Iterate) -> Array:
        return self.risk(point.fitted + point.intercept) + self.penalty_value(point.coef)

    def dual_at(self, point: Iterate) -> Array:
        return self.dual_risk(point.dual) - self.penalty_conjugate(point.correlation)

    def gap_at(self, point: Iterate) -> Array:
        return self.risk_gap(point) + self.penalty_gap(point)

    def values(self, point: Iterate) -> Values:
        primal, dual = self.primal_at(point), self.dual_at(point)
        if isinstance(self.loss, Piecewise):
            return Values(primal, dual, self.gap_at(point))
        # The rows' terms of other losses are dear, and are needed only once P − D cancels.
        t = abs(point.fitted) + abs(point.intercept) + abs(self.y)
        clear = primal - dual > epsilon(self.dtype) ** 0.5 * (
            abs(primal) + jnp.sum(abs(point.dual) * t)
        )
        return Values(
            primal, dual, lax.cond(clear, lambda: primal - dual, lambda: self.gap_at(point))
        )

    def complete(self, point: Iterate) -> Iterate:
        w, b, z, fitted, correlation = point
        if z is not None:
            z, correlation = self._repaired(z, correlation)
        w = self.coef_from(correlation) if w is None else w
        fitted = self.forward(w) if fitted is None else fitted
        b = self.best_intercept(fitted) if b is None or not self.intercept else b
        if z is None:
            z, correlation = self._repaired(self.multipliers(fitted + b), None)
        return Iterate(w, b, z, fitted, correlation)

    def with_multipliers(self, w: Array, b: Array, fitted: Array) -> Iterate:
        """A primal point with z = −sℓ′, unrepaired, so that Xᵀz is minus the risk's gradient."""
        z = self.multipliers(fitted + b)
        return Iterate(w, b, z, fitted, self.adjoint(z))

    def refresh(
        self, point: Iterate, tol: Real, error_bound: Array | None
    ) -> tuple[Iterate, Array]:
        w, b, z, *_ = point
        fitted = self.forward(w)
        # The rounding errors of a sum add like a random walk, whose steps are its terms.
        row_walk = jnp.sqrt(self.design.row_squares(w**2)) + abs(fitted) + abs(b)
        point, rounding = self.with_fresh_dual(
            Iterate(w, b, z, fitted), self.design.column_squares(z**2)
        )
        return point, rounding + self.risk_rounding(point, 4 * epsilon(self.dtype) * row_walk)

    def scale(self, values: Values) -> Array:
        return jnp.where(self.unpenalised, self.primal_at(self.zero()), super().scale(values))

    def decision_values(self, coef: Array, X: Any) -> Array:
        X = as_matrix(X, "X", dtype=self.dtype)
        if X.shape[1] != len(coef):
            raise ValueError(
                f"X must have {len(coef)} columns, as in training, but has shape {X.shape}. "
                "A single point needs a leading axis, as in x[None]."
            )
        return _product(X, coef)

    def requirements(self) -> Iterable[Requirement]:
        # `as_matrix` has checked a known X. A product checks a traced one without copying it.
        yield from RiskProblem.requirements(eqx.tree_at(lambda p: p.X, self, ()))
        if is_traced(self.X):
            yield from finite(self.forward(jnp.full(self.X.shape[1], 2.0**-32, self.dtype)), "X")
        yield from self.penalty.argument_requirements(
            jax.ShapeDtypeStruct(self.coef_shape, self.dtype)
        )
        if not isinstance(self.loss, Squared):
            yield (
                self.unpenalised == 0,
                "A zero penalty is for the squared loss alone; give it a positive strength.",
            )

    def _repaired(self, guess: Array, correlation: Array | None) -> tuple[Array, Array]:
        """A feasible z near the guess, and Xᵀz."""
        z = self.feasible(guess)
        if correlation is None:
            u = self.adjoint(z)
        else:
            moved = tally(abs(z - guess) > 16 * epsilon(self.dtype) * abs(z)) > 0
            u = lax.cond(moved, lambda _: self.adjoint(z), lambda u: u, correlation)
        c = jnp.where(self.unpenalised, 0, self.shrinkage(u))
        return c * z, c * u


@jax.jit
def _product(X: Any, coef: Array) -> Array:
    return design(X).times(coef)


def linear_problem(
    X: Any,
    y: Any,
    loss: Loss,
    penalty: Convex,
    *,
    intercept: bool = False,
    weights: Any = None,
) -> LinearProblem:
    """Minimise Σ sᵢ ℓ(yᵢ, xᵢ·w + b) + g(w) over w and, with `intercept`, over b.

    X is n × d, dense or SciPy sparse; y has shape n or n × c, and w then d or d × c; the weights
    s have shape n. The dual is to maximise −Σ sᵢ ℓ*(yᵢ, −zᵢ/sᵢ) − g*(Xᵀz), with Σz = 0 if there
    is an intercept. A zero penalty, with the squared loss, asks for an exact fit.

    >>> problem = kx.linear_problem([[1.0]], [2.0], kx.losses.squared(), kx.convex.l1(1.0))
    >>> float(kx.primal(problem, [1.0])), float(kx.dual(problem, [1.0]))
    (1.5, 1.5)
    """
    y = as_array(y, "y")
    X = as_matrix(X, "X", hint=y)
    if 0 in X.shape:
        raise ValueError(f"X is empty, with shape {X.shape}; pass at least one row and one column.")
    dtype = float_type(X)
    fields = risk_fields(X.shape[0], y, loss, weights, intercept, dtype)
    penalty = cast(require_convex(penalty, "penalty"), dtype)
    _check_fit(penalty, jax.ShapeDtypeStruct((X.shape[1], *y.shape[1:]), dtype))
    return LinearProblem(X=X, penalty=penalty, **fields)


def _check_fit(penalty: Convex, coef: jax.ShapeDtypeStruct) -> None:
    try:
        shape = _prox.eval_shape(penalty, coef).shape
    except (TypeError, ValueError) as error:
        raise ValueError(f"penalty does not fit w, of shape {coef.shape}: {error}") from None
    if shape != coef.shape:
        raise ValueError(f"penalty is for arrays of shape {shape}, but w has shape {coef.shape}.")


@jax.jit
def _prox(penalty: Convex, coef: Array) -> Array:
    return penalty.prox(coef)
