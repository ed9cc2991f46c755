"""The part that linear and Fenchel problems share: g(w) in the primal, and g*(Aᵀz) in the dual."""

import abc

import jax.numpy as jnp
from jax import Array

from kernax.convex.base import Convex
from kernax.core.arrays import Real, epsilon
from kernax.problems.base import Iterate, Problem


class Penalised(Problem):
    """A problem whose primal ends in g(w). Below, `correlation` is Aᵀz."""

    @property
    @abc.abstractmethod
    def regulariser(self) -> Convex:
        """g."""

    def penalty_value(self, coef: Array) -> Array:
        return self.regulariser(coef, self.precision)

    def penalty_conjugate(self, correlation: Array) -> Array:
        return self.regulariser.conjugate(correlation, self.precision)

    def penalty_gap(self, point: Iterate) -> Array:
        """The penalty's Fenchel–Young term, g(w) + g*(Aᵀz) − w·Aᵀz."""
        return self.regulariser.fenchel_young(point.coef, point.correlation, self.precision)

    def coef_from(self, correlation: Array) -> Array:
        """A w in ∂g*(Aᵀz), which is the optimal w at the optimal z if g is strongly convex."""
        return self.regulariser.dual().gradient(correlation)

    def shrinkage(self, correlation: Array, noise: Real = 0.0) -> Array:
        """The largest c ≤ 1 for which g*(c·Aᵀz) is finite, even if Aᵀz is off by `noise`.

        c·z is then a feasible dual point. It is of use where 0 is interior to the domain of g*.
        """
        outermost = correlation + jnp.sign(correlation) * noise
        return self.regulariser.dual().feasible_scale(outermost, self.precision)

    def with_fresh_dual(self, point: Iterate, squares: Array) -> tuple[Iterate, Array]:
        """The point with Aᵀz recomputed and z safely feasible; and what rounding may add.

        `squares` holds the sum of the squared terms of each entry of Aᵀz.
        """
        z, eps = point.dual, epsilon(self.precision)
        correlation = self.adjoint(z)
        walk = jnp.sqrt(squares) + abs(correlation)
        # z must stay feasible once rounded. If it costs little, it also does when Aᵀz is summed
        # one term at a time in the input's precision.
        least, ample = (self.shrinkage(correlation, k * eps * walk) for k in (2, 4 + z.size**0.5))
        c = jnp.maximum(ample, (1 - 100 * eps) * least)
        z, u, noise = c * z, c * correlation, 4 * epsilon(self.dtype) * c * walk
        misses = (abs(self.coef_from(u + shift) - point.coef) for shift in (noise, -noise))
        rescaling = (c < 1) * eps * jnp.linalg.vector_norm(z * (point.fitted + point.intercept))
        rounding = jnp.sum(jnp.maximum(*misses) * noise) + rescaling
        return point._replace(dual=z, correlation=u), rounding
