"""Fenchel and linear problems in the one form that first-order methods need: F(Mx) + G(x).

For a linear problem F is the risk. An intercept is a last entry of x, on which G does not
depend, and M is then X with its columns centred and a column of ones added.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from kernax.convex.base import Convex
from kernax.convex.quadratics import Affine
from kernax.convex.rules import SeparableSum
from kernax.core.arrays import Real, divide, epsilon
from kernax.core.roots import root_near
from kernax.operators.linear_map import estimate_squares, noise
from kernax.problems.base import Iterate
from kernax.problems.fenchel import FenchelProblem
from kernax.problems.linear import LinearProblem

POWER_ITERATIONS = 40


class Geometry(NamedTuple):
    """What is measured once. Step sizes multiply the two metrics, entry by entry."""

    means: Any  # of the columns, or None without an intercept
    primal_metric: Any
    dual_metric: Any
    norm: Any  # of M between those metrics, estimated from above


class Composite(NamedTuple):
    problem: FenchelProblem | LinearProblem
    geometry: Geometry

    @staticmethod
    def of(problem: FenchelProblem | LinearProblem) -> "Composite":
        one = jnp.ones_like(problem.zero().dual)
        s, means = one, None
        if isinstance(problem, LinearProblem):
            s = problem.s * one  # so that a weight acts as repeating the row does
            means = problem.adjoint(s) / s.sum(0) if problem.intercept else None
        form = Composite(problem, Geometry(means, None, s, None))
        form = form._replace(geometry=form.geometry._replace(primal_metric=form._column_metric()))
        return form._replace(geometry=form.geometry._replace(norm=form._norm()))

    @property
    def has_intercept(self) -> bool:
        return self.geometry.means is not None

    @property
    def G(self) -> Convex:
        g = self.problem.regulariser
        if not self.has_intercept:
            return g
        return SeparableSum((g, Affine(0.0, 0.0)), (len(self.geometry.means), 1))

    def join(self, point: Iterate) -> Array:
        """x, from the coefficients and the intercept."""
        if not self.has_intercept:
            return point.coef
        level = point.intercept + jnp.sum(self.geometry.means * point.coef, 0)
        return jnp.concatenate([point.coef, level[None]])

    def split(self, x: Array) -> tuple[Array, Array | None]:
        """The coefficients and the intercept, from x."""
        if not self.has_intercept:
            return x, None
        return x[:-1], x[-1] - jnp.sum(self.geometry.means * x[:-1], 0)

    def forward(self, x: Array) -> Array:
        w, b = self.split(x)
        return self.problem.forward(w) if b is None else self.problem.forward(w) + b

    def adjoint(self, z: Array) -> Array:
        u = self.problem.adjoint(z)
        if not self.has_intercept:
            return u
        return jnp.concatenate([u - self.geometry.means * z.sum(0), z.sum(0)[None]])

    def prox(self, x: Array, step: Real) -> Array:
        """The prox of step·G, in the primal metric."""
        g, steps = self.problem.regulariser, step * self.geometry.primal_metric
        w, steps = (x[:-1], steps[:-1]) if self.has_intercept else (x, steps)
        w = g.prox(w, steps if g.separable else steps.ravel()[0])
        return jnp.concatenate([w, x[-1:]]) if self.has_intercept else w

    def dual_prox(self, z: Array, step: Real) -> Array:
        """The prox of step·F*(−·), in the dual metric."""
        problem = self.problem
        if isinstance(problem, FenchelProblem):
            return -problem.f.dual().prox(-z, step)
        return -problem.weigh(problem.loss.conjugate_prox(problem.y, divide(-z, problem.s), step))

    def balanced_prox(self, z: Array, step: Real) -> Array:
        """`dual_prox`, subject to the constraint Σz = 0 that an intercept brings."""
        if not self.has_intercept:
            return self.dual_prox(z, step)
        s = self.geometry.dual_metric
        size = abs(z).sum(0) / s.sum(0) + epsilon(z.dtype) * step
        shift = root_near(
            lambda shift: self.dual_prox(z + s * shift, step).sum(0),
            jnp.zeros_like(size),
            size,
            epsilon(z.dtype) * size,
        )
        return self.dual_prox(z + s * shift, step)

    def _column_metric(self) -> Array:
        """1 over each column's squared norm, as far as G lets its entries take their own steps."""
        s = self.geometry.dual_metric
        squares = estimate_squares(self.adjoint, s, probes=16)
        squares = squares[:-1] if self.has_intercept else squares
        common = jnp.where(squares.any(), squares.mean(), 1)
        if self.problem.regulariser.separable:
            # Within a factor of 2, a difference may be only the noise of the estimate.
            squares = jnp.where(squares > 0, jnp.clip(common, squares / 2, 2 * squares), common)
        else:
            squares = jnp.full_like(squares, common)
        return 1 / (jnp.concatenate([squares, s.sum(0)[None]]) if self.has_intercept else squares)

    def _norm(self) -> Array:
        root, s = jnp.sqrt(self.geometry.primal_metric), self.geometry.dual_metric

        def power(_: Array, v: Array) -> Array:
            return root * self.adjoint(s * self.forward(root * v / jnp.linalg.vector_norm(v)))

        v = lax.fori_loop(0, POWER_ITERATIONS, power, noise(root.shape, root.dtype, 0))
        norm = 1.03 * jnp.sqrt(jnp.linalg.vector_norm(v))  # the power method errs low
        return jnp.where(norm > 0, norm, 1)


def squared_length(v: Array, metric: Array) -> Array:
    return jnp.sum(divide(v**2, metric))
