"""What the driver needs from a problem."""

import abc
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from kernax.core.arrays import DType, Real, epsilon
from kernax.core.parameters import Checked


class Iterate(NamedTuple):
    """A primal point, a dual point or both. What is left as None, the problem supplies.

    `fitted` (Ka or Xw, without the intercept) and `correlation` (Kz or Xᵀz) spare the driver
    a pass over the data. They only tell it when to look: a certificate computes them afresh.
    """

    coef: Any = None
    intercept: Any = None
    dual: Any = None
    fitted: Any = None
    correlation: Any = None


class Values(NamedTuple):
    primal: Array
    dual: Array
    gap: Array


class Problem(Checked):
    """A convex problem with its Fenchel dual."""

    precision: DType = eqx.field(static=True)  # the input's type, even while checked in float64

    @property
    @abc.abstractmethod
    def dtype(self) -> DType: ...

    @abc.abstractmethod
    def zero(self) -> Iterate:
        """The point at which every array is zero."""

    @abc.abstractmethod
    def forward(self, coef: Array) -> Array:
        """Ka or Xw."""

    @abc.abstractmethod
    def adjoint(self, z: Array) -> Array:
        """Kz or Xᵀz."""

    @abc.abstractmethod
    def complete(self, point: Iterate) -> Iterate:
        """The point with nothing left out, and with its dual part made feasible."""

    @abc.abstractmethod
    def primal_at(self, point: Iterate) -> Array: ...

    @abc.abstractmethod
    def dual_at(self, point: Iterate) -> Array: ...

    @abc.abstractmethod
    def gap_at(self, point: Iterate) -> Array:
        """P − D, summed from terms that are each small near the optimum."""

    def values(self, point: Iterate) -> Values:
        return Values(self.primal_at(point), self.dual_at(point), self.gap_at(point))

    def refresh(
        self, point: Iterate, tol: Real, error_bound: Array | None
    ) -> tuple[Iterate, Array]:
        """The pair with its products computed afresh, and how far rounding may move its gap.

        `error_bound`, if given, bounds the error in each row of `point.fitted`.
        """
        fresh = point._replace(
            fitted=self.forward(point.coef), correlation=self.adjoint(point.dual)
        )
        return fresh, jnp.zeros((), self.dtype)

    def work(self) -> int:
        """About how many numbers one pass over the data touches."""
        return sum(np.size(leaf) for leaf in jax.tree.leaves(self))

    def scale(self, values: Values) -> Array:
        """What a tolerance multiplies: max(|P|, |D|, ε·|P(0)|), of those that are finite."""
        start = epsilon(self.precision) * self.primal_at(self.zero())
        sizes = abs(jnp.stack([values.primal, values.dual, start]))
        return jnp.where(jnp.isinf(sizes), 0, sizes).max()

    def is_indefinite(self, point: Iterate) -> Array | bool:
        """Whether there is evidence that the problem is not convex after all."""
        return False
