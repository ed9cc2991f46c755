"""The kernel problem: minimise Σ sᵢ ℓ(yᵢ, (Ka)ᵢ + b) + (λ/2)·aᵀKa."""

from collections.abc import Iterable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from kernax.core.arrays import (
    Real,
    by_row,
    cast,
    choose,
    count_rows,
    divide,
    epsilon,
    flagged_first,
    owned,
    tally,
)
from kernax.core.inputs import as_array, check_alike
from kernax.core.parameters import Requirement, non_negative, positive, scalar
from kernax.kernels.base import Kernel, Validity
from kernax.kernels.given import Precomputed
from kernax.losses.base import Loss
from kernax.losses.piecewise import Squared
from kernax.operators.design import design
from kernax.operators.functions import (
    as_data,
    check_points,
    kernel_product,
    outline,
    prepare,
    self_similarities,
)
from kernax.operators.kernel_matrix import KernelMatrix
from kernax.problems.base import Iterate, Values
from kernax.problems.risk import RiskProblem, risk_fields

SPECTRUM_ROWS = 256


class KernelProblem(RiskProblem):
    kernel: Kernel
    lam: Real

    def matrix(self, rough: bool = False) -> KernelMatrix:
        return KernelMatrix.of(self.kernel, self.X, None, self.dtype, rough)

    def diagonal(self) -> Array:
        return self_similarities(self.kernel, self.X, self.dtype)

    def zero(self) -> Iterate:
        zero = jnp.zeros_like(self.y)
        return Iterate(zero, zero[0], zero, zero, zero)

    def forward(self, coef: Array) -> Array:
        return kernel_product(self.kernel, self.X, None, coef)

    def adjoint(self, z: Array) -> Array:
        return self.forward(z)

    def primal_at(self, point: Iterate) -> Array:
        penalty = self.lam / 2 * jnp.sum(point.coef * point.fitted)
        return self.risk(point.fitted + point.intercept) + penalty

    def dual_at(self, point: Iterate) -> Array:
        square = jnp.sum(point.dual * point.correlation)
        return self.dual_risk(point.dual) - self._over_lam(square / 2)

    def gap_at(self, point: Iterate) -> Array:
        miss, image = (
            self.lam * point.coef - point.dual,
            self.lam * point.fitted - point.correlation,
        )
        return self.risk_gap(point) + self._over_lam(jnp.sum(miss * image) / 2)

    def complete(self, point: Iterate) -> Iterate:
        a, b, z, fitted, correlation = point
        if a is None:
            z = self.feasible(z)
            a = divide(z, self.lam)
            correlation = self.adjoint(z) if correlation is None else correlation
            fitted = divide(correlation, self.lam)
        fitted = self.forward(a) if fitted is None else fitted
        b = self.best_intercept(fitted) if b is None or not self.intercept else b

        def paired(z: Array, correlation: Array | None = None) -> Iterate:
            z = jnp.where(self.lam == 0, 0, self.feasible(z))
            if correlation is None:
                correlation = self.lam * fitted + self.forward(self.excess(a, z))
            return Iterate(a, b, z, fitted, correlation)

        if z is not None:
            return paired(z, correlation)
        linked, sloped = paired(self.lam * a), paired(self.multipliers(fitted + b))
        return choose(self.gap_at(sloped) < self.gap_at(linked), sloped, linked)

    def refresh(
        self, point: Iterate, tol: Real, error_bound: Array | None
    ) -> tuple[Iterate, Array]:
        # Kz = λ·Ka + K(z − λa), and zeros cost nothing, so a linked pair takes one pass.
        both = jnp.stack([point.coef, self.excess(point.coef, point.dual)])
        K, doubt = self.matrix().within(self._harmless_error(point, tol)), 0.0
        if error_bound is None:
            fitted, excess = lax.map(K.times, both)
        else:
            needed = ~self.adds_nothing(point, error_bound)
            order, count = flagged_first(needed), tally(needed)
            K = K.take(rows=order)
            products = (
                jnp.zeros_like(both).at[:, order].set(lax.map(lambda v: K.times(v, count), both))
            )
            fitted = jnp.where(needed, products[0], point.fitted)
            excess = jnp.where(needed, products[1], 0)
            # The rows just recomputed put the bound itself to the test.
            doubt = jnp.where(tally(abs(fitted - point.fitted) > error_bound / 10), jnp.inf, 0.0)
        point = point._replace(fitted=fitted, correlation=self.lam * fitted + excess)
        return point, self._rounding(point) + doubt

    def work(self) -> int:
        return len(self.y) * self.y.size + super().work()

    def scale(self, values: Values) -> Array:
        return jnp.where(self.lam == 0, self.primal_at(self.zero()), super().scale(values))

    def is_indefinite(self, point: Iterate) -> Array | bool:
        if self.kernel.validity == Validity.VALID:
            return False
        # Rows spread evenly among those that count; a repeated one adds only a zero eigenvalue.
        size, counted = min(len(self.y), SPECTRUM_ROWS), self.weights > 0
        rows = flagged_first(counted)[(jnp.arange(size) * (counted.sum() / size)).astype(jnp.int32)]
        K = self.matrix().take(rows, rows).dense()
        unit = max(4 * size * epsilon(self.precision), 1e-10)
        slack = unit * abs(K).max() + jnp.finfo(self.dtype).tiny
        # A Cholesky factor exists just when no eigenvalue is below −slack.
        factor = jnp.linalg.cholesky(K + slack * jnp.eye(size, dtype=self.dtype))
        diagonal = jnp.where(counted, self.diagonal(), 0)
        reach = jnp.sum(by_row(jnp.sqrt(abs(diagonal)), self.y) * abs(point.coef)) ** 2
        return jnp.isfinite(K).all() & (
            jnp.isnan(factor).any()
            | (abs(K - K.T).max() > slack)
            | (diagonal.min() < -slack)
            | (jnp.sum(point.coef * point.fitted) < -unit / size * reach)
        )

    def decision_values(self, coef: Array, X: Any) -> Array:
        X = cast(as_data(X, "X", allow_empty=True), self.dtype)
        if count_rows(X) == 0:
            return jnp.zeros((0, *coef.shape[1:]), self.dtype)
        if isinstance(self.kernel, Precomputed) and X.shape[1:] == coef.shape[:1]:
            return design(X).times(coef)
        check_alike(outline(X), outline(self.X), "X and the training data")
        check_points(self.kernel, X)
        return kernel_product(self.kernel, X, self.X, coef)

    def requirements(self) -> Iterable[Requirement]:
        yield from super().requirements()
        yield non_negative(self.lam, "lam")
        if not isinstance(self.loss, Squared):
            yield (
                positive(self.lam, "")[0],
                "lam must be positive: 0 is for the squared loss alone.",
            )

    def _walk(self, a: Array) -> tuple[Array, Array]:
        """√kᵢ and a norm, whose product is the error in (Ka)ᵢ from a relative error of 1 in K.

        Σⱼ Kᵢⱼaⱼ has terms up to √(kᵢkⱼ)·|aⱼ|, whose errors add like a random walk.
        """
        size = by_row(jnp.sqrt(abs(self.diagonal())), self.y)
        return size, jnp.linalg.norm(size * a, axis=0)

    def _harmless_error(self, point: Iterate, tol: Real) -> Array:
        """A relative error in K that moves the gap by a thirtieth of tol at most."""
        (size, walk), z = self._walk(point.coef), point.dual
        reach = 4 * jnp.linalg.norm(size * z, axis=0)
        if not self.loss.smooth:  # at a kink, errors of either sign add to the gap
            reach += jnp.sum(size * self.s * (z != 0), axis=0)
        return tol / 30 * abs(self.primal_at(point)) / jnp.sum(walk * reach)

    def _rounding(self, point: Iterate) -> Array:
        size, walk = self._walk(point.coef)
        unit = 4 * epsilon(self.dtype)
        quadratic = (unit + (4 * epsilon(self.precision)) ** 2) * self.lam * jnp.sum(walk**2)
        return self.risk_rounding(point, unit * size * walk) + quadratic

    def excess(self, a: Array, z: Array) -> Array:
        """z − λa, and exactly 0 where that is only rounding."""
        excess = z - self.lam * a
        return jnp.where(abs(excess) <= 4 * epsilon(self.precision) * abs(z), 0, excess)

    def _over_lam(self, square: Array) -> Array:
        """square/λ, in the limit as λ falls to 0."""
        return jnp.where((self.lam == 0) & (square > 0), jnp.inf, divide(square, self.lam))


def kernel_problem(
    kernel: Any,
    X: Any,
    y: Any,
    loss: Loss,
    lam: Real,
    *,
    intercept: bool = False,
    weights: Any = None,
) -> KernelProblem:
    """Minimise Σ sᵢ ℓ(yᵢ, (Ka)ᵢ + b) + (λ/2)·aᵀKa over a and, with `intercept`, over b.

    X has n rows and may be SciPy sparse, y has shape n or n × c, and the weights s have shape n.
    The dual is to maximise −Σ sᵢ ℓ*(yᵢ, −zᵢ/sᵢ) − zᵀKz/(2λ), with Σz = 0 if there is an
    intercept, and a = z/λ at the optimum. λ = 0, with the squared loss, asks for interpolation.

    >>> problem = kx.kernel_problem(kx.kernels.rbf(), [0.0, 1.0], [-1, 1], kx.losses.hinge(), 0.5)
    >>> problem.lam, float(kx.primal(problem, [0.0, 0.0]))
    (0.5, 2.0)
    """
    y = as_array(y, "y")
    kernel, X, _, dtype = prepare(kernel, X, hint=y)
    fields = risk_fields(count_rows(X), y, loss, weights, intercept, dtype)
    return KernelProblem(kernel=kernel, X=owned(X), lam=cast(scalar(lam, "lam"), dtype), **fields)
