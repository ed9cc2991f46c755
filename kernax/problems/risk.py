"""The part that kernel and linear problems share: Σ sᵢ ℓ(yᵢ, tᵢ), and the intercept."""

import abc
import math
from collections.abc import Iterable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from kernax.core.arrays import DType, Real, by_row, cast, divide, epsilon, is_traced, owned, tally
from kernax.core.inputs import as_array, finite
from kernax.core.parameters import Requirement, known
from kernax.core.roots import root_near
from kernax.losses.base import Loss, MarginLoss
from kernax.losses.likelihoods import Poisson
from kernax.problems.base import Iterate, Problem


class RiskProblem(Problem):
    """A weighted sum of losses plus a penalty. y is n, or n × c for several targets."""

    X: Any
    y: Array
    loss: Loss
    weights: Array
    intercept: bool = eqx.field(static=True)

    @property
    def dtype(self) -> DType:
        return self.y.dtype

    @property
    def s(self) -> Array:
        """The weights, shaped to go with y."""
        return by_row(self.weights, self.y)

    @abc.abstractmethod
    def decision_values(self, coef: Array, X: Any) -> Array:
        """Predictions at a user's new points, without the intercept."""

    @property
    def smoothness(self) -> Real:
        """A Lipschitz constant of ℓ′ at these targets."""
        return self.loss.smoothness_at(self.y)

    def weigh(self, values: Array) -> Array:
        """sᵢ·valuesᵢ; a row of zero weight gives 0 even where its value is not finite."""
        return self.s * jnp.where((self.s > 0) | jnp.isfinite(values), values, 0)

    def risk(self, t: Array) -> Array:
        return self.weigh(self.loss(self.y, t)).sum()

    def multipliers(self, t: Array) -> Array:
        """z = −sℓ′(t), the dual point that predictions t suggest."""
        return -self.weigh(self.loss.derivative(self.y, t))

    def slopes(self, z: Array) -> Array:
        """u = −z/s, forgiving the rounding that takes it just outside the conjugate's domain."""
        u = divide(-z, self.s)
        inside = jnp.clip(u, *self.loss.slopes(self.y))
        rounded = abs(inside - u) <= 4 * epsilon(u.dtype) * abs(u)
        return jnp.where(rounded & (inside != u), u + lax.stop_gradient(inside - u), u)

    def dual_risk(self, z: Array) -> Array:
        """−Σ sᵢ ℓ*(yᵢ, −zᵢ/sᵢ), which is −∞ where z is not feasible."""
        return -self.weigh(self.loss.conjugate(self.y, self.slopes(z))).sum() - self._barrier(z)

    def row_gaps(self, t: Array, z: Array) -> Array:
        """Each row's Fenchel–Young term."""
        return self.weigh(self.loss.fenchel_young(self.y, t, self.slopes(z)))

    def risk_gap(self, point: Iterate) -> Array:
        """The share of the gap that is not the penalty's."""
        z, b = point.dual, point.intercept
        return self.row_gaps(point.fitted + b, z).sum() - jnp.sum(b * z.sum(0)) + self._barrier(z)

    def risk_rounding(self, point: Iterate, noise: Array) -> Array:
        """How much larger the rows' terms could be, were the predictions off by ±noise."""
        t = point.fitted + point.intercept
        moved = self.loss.derivative(self.y, t + jnp.stack([noise, -noise]))
        return self.weigh(abs(moved - self.slopes(point.dual)).max(0) * noise).sum()

    def adds_nothing(self, point: Iterate, error: Array) -> Array:
        """The rows that add 0 to P and to D wherever within ±error their predictions lie."""
        t = point.fitted + point.intercept
        ends = (self.loss(self.y, t - error), self.loss(self.y, t), self.loss(self.y, t + error))
        # A convex function that is 0 at three points is 0 between them.
        flat = (ends[0] == 0) & (ends[1] == 0) & (ends[2] == 0) & jnp.isfinite(error)
        return flat & (point.coef == 0) & (point.dual == 0)

    def bounds(self) -> tuple[Array, Array]:
        """The box that holds z. An end that may be rounded is moved inwards, to be safe."""

        def end(slope: Real) -> Array:
            exact = (slope == jnp.round(slope)) & (self.s == jnp.round(self.s))
            safe = -slope * jnp.where(exact, 1, 1 - 4 * epsilon(self.dtype))
            return self.weigh(jnp.broadcast_to(safe, self.y.shape).astype(self.dtype))

        least, greatest = self.loss.slopes(self.y)
        return end(greatest), end(least)

    def feasible(self, z: Array) -> Array:
        """z inside its box and, with an intercept, with its heavier sign shrunk until Σz = 0."""
        z = jnp.clip(z, *self.bounds())
        if not self.intercept:
            return z
        up, down = jnp.maximum(z, 0).sum(0), jnp.maximum(-z, 0).sum(0)
        shrunk = z * divide(jnp.minimum(up, down), jnp.where(z > 0, up, down))
        # Small enough to leave room for the rounding of the sums themselves.
        leeway = min(math.sqrt(len(z)) / 4, 4) * epsilon(self.dtype)
        return jnp.where(abs(z.sum(0)) <= leeway * (up + down), z, shrunk)

    def best_intercept(self, fitted: Array) -> Array:
        """The b that minimises the risk of fitted + b; 0 if the problem has no intercept."""
        zero = jnp.zeros(self.y.shape[1:], self.dtype)
        if not self.intercept:
            return zero
        width = abs(self.y - fitted).mean(0)
        return root_near(
            lambda b: -self.multipliers(fitted + b).sum(0), zero, width, epsilon(self.dtype) * width
        )

    def requirements(self) -> Iterable[Requirement]:
        yield from finite(self.X, "X")
        yield from finite(self.y, "y")
        yield from finite(self.weights, "weights")
        yield from self.loss.target_requirements(self.y)
        y, s = known(self.y), by_row(known(self.weights), self.y)
        yield s >= 0, "weights must be zero or positive."
        yield (s > 0).any(), "weights are all zero; at least one row must count."
        if self.intercept and isinstance(self.loss, MarginLoss):
            yield (
                ((y > 0) & (s > 0)).any(0) & ((y < 0) & (s > 0)).any(0),
                "y has one class only, among rows of positive weight; an intercept needs both.",
            )
        if self.intercept and isinstance(self.loss, Poisson):
            yield ((y > 0) & (s > 0)).any(0), "y is all zero, so the intercept would be -infinity."

    def _barrier(self, z: Array) -> Array:
        """+∞ unless z vanishes on rows of zero weight and, with an intercept, sums to 0."""
        met = tally((self.s == 0) & (z != 0)) == 0
        if self.intercept:
            leeway = math.sqrt(len(z)) * epsilon(self.precision)
            met &= jnp.all(abs(z.sum(0)) <= leeway * abs(z).sum(0))
        return jnp.where(met, 0.0, jnp.inf)


def risk_fields(
    n: int, y: Real, loss: Any, weights: Any, intercept: Any, dtype: DType
) -> dict[str, Any]:
    """The checked fields of a `RiskProblem` on n rows, all but X."""
    if not isinstance(loss, Loss):
        raise TypeError(
            f"loss must be a loss such as losses.hinge(), or losses.custom(fn), not {loss!r}."
        )
    if is_traced(intercept) or intercept not in (True, False):
        raise TypeError("intercept must be True or False, and cannot be traced.")
    if y.ndim not in (1, 2) or len(y) != n or y.size == 0:
        raise ValueError(f"y must have shape ({n},) or ({n}, c) to match X, not {y.shape}.")
    weights = np.ones(n, dtype) if weights is None else as_array(weights, "weights")
    if weights.shape != (n,):
        raise ValueError(f"weights must have shape ({n},) to match X, not {weights.shape}.")
    return {
        "y": owned(y.astype(dtype)),
        "loss": cast(loss, dtype),
        "weights": owned(weights.astype(dtype)),
        "intercept": bool(intercept),
        "precision": dtype,
    }
