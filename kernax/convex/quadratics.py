"""Affine functions and quadratic forms."""

from collections.abc import Iterable

import jax.numpy as jnp
from jax import Array, lax

from kernax.convex.base import Convex, Slack, floats, infinite_if, reciprocal
from kernax.convex.rules import Scaled, Tilted
from kernax.convex.sets import Box
from kernax.core.arrays import Real, divide, dot, epsilon
from kernax.core.inputs import as_array, finite
from kernax.core.parameters import Requirement, continuous, enforce, is_finite, known, scalar


class Affine(Convex):
    slope: Real
    constant: Real

    def value(self, x: Array, slack: Slack) -> Array:
        return jnp.sum(self.slope * x) + self.constant

    def subgradient(self, x: Array) -> Array:
        return self.slope + jnp.zeros_like(x)

    def proximal(self, x: Array, step: Array) -> Array:
        return x - step * self.slope

    def dual(self) -> Convex:
        return Scaled(Box(self.slope, self.slope), constant=-self.constant)

    @property
    def separable(self) -> bool:
        return True

    @property
    def smooth(self) -> bool:
        return True

    @property
    def smoothness(self) -> Real:
        return 0.0

    def requirements(self) -> Iterable[Requirement]:
        yield is_finite(self.slope), "slope must be finite."
        yield is_finite(self.constant), "constant must be finite."


class Quadratic(Convex):
    """½xᵀQx. The eigenvectors only solve systems; derivatives go through Q itself."""

    Q: Array
    eigenvalues: Array
    eigenvectors: Array

    def times(self, x: Array) -> Array:
        if x.size != len(self.Q):
            raise ValueError(f"x has shape {x.shape}, but Q has shape {self.Q.shape}.")
        return dot(self.Q, x.ravel()).reshape(x.shape).astype(x.dtype)

    def filtered(self, gains: Array, x: Array) -> Array:
        """x, with its part along each eigenvector multiplied by a gain."""
        gains, basis = lax.stop_gradient((gains, self.eigenvectors))
        return dot(basis, gains * dot(x.ravel(), basis)).reshape(x.shape).astype(x.dtype)

    def solve(self, x: Array, ridge: Real) -> Array:
        """(Q + ridge·I)⁺x."""
        return lax.custom_linear_solve(
            lambda v: self.times(v) + ridge * v,
            x,
            lambda _, v: self.filtered(divide(1.0, self.eigenvalues + ridge), v),
            symmetric=True,
        )

    def value(self, x: Array, slack: Slack) -> Array:
        return jnp.sum(x * self.times(x)) / 2

    def subgradient(self, x: Array) -> Array:
        return self.times(x)

    def proximal(self, x: Array, step: Array) -> Array:
        return self.solve(x / step, 1 / step)

    def dual(self) -> Convex:
        return QuadraticConjugate(self)

    @property
    def smooth(self) -> bool:
        return True

    @property
    def smoothness(self) -> Real:
        return self.eigenvalues[-1]

    def requirements(self) -> Iterable[Requirement]:
        yield known(self.eigenvalues) >= 0, "Q must be positive semi-definite."


class QuadraticConjugate(Convex):
    """½uᵀQ⁺u on the range of Q."""

    form: Quadratic

    def null_part(self, u: Array) -> Array:
        return self.form.filtered(self.form.eigenvalues == 0, lax.stop_gradient(u))

    def value(self, x: Array, slack: Slack) -> Array:
        best, norm = self.subgradient(x), jnp.linalg.vector_norm
        noise = 4 * x.size * epsilon(self.form.Q.dtype) * self.form.smoothness * norm(best)
        outside = norm(self.null_part(x)) > noise + norm(slack.at(x))
        return infinite_if(outside, jnp.sum(x * best) / 2, x)

    def subgradient(self, x: Array) -> Array:
        return self.form.solve(x, 0.0)

    def proximal(self, x: Array, step: Array) -> Array:
        p = self.form.times(self.form.solve(x, step))
        return p - self.null_part(p)

    def dual(self) -> Convex:
        return self.form

    @property
    def smoothness(self) -> Real:
        return reciprocal(self.form.eigenvalues[0])


def affine(slope: Real, constant: Real = 0.0) -> Convex:
    """slope·x + constant, where slope broadcasts against x.

    >>> float(kx.convex.affine([1.0, 2.0], 0.5)([3.0, 4.0]))
    11.5
    """
    return Affine(continuous(slope, "slope"), scalar(constant, "constant"))


def zero() -> Convex:
    """The function that is 0 everywhere.

    >>> float(kx.convex.zero()([3.0, 4.0]))
    0.0
    """
    return Affine(0.0, 0.0)


def point(at: Real = 0.0) -> Convex:
    """The indicator of x = at, which states an equality constraint.

    >>> kx.convex.point([1.0, 2.0]).prox([0.0, 0.0]).tolist()
    [1.0, 2.0]
    """
    at = continuous(at, "at")
    enforce(finite(at, "at"))
    return Box(at, at)


def quadratic(Q: Real, slope: Real = None, constant: Real = None) -> Convex:
    """½xᵀQx + slope·x + constant, for a positive semi-definite d × d matrix and x with d entries.

    Q is factorised once, here, so that a prox takes O(d²) time.

    >>> float(kx.convex.quadratic([[2.0, 0.0], [0.0, 4.0]]).conjugate([2.0, 2.0]))
    1.5
    """
    Q = floats(as_array(Q, "Q"))
    if Q.ndim != 2 or Q.shape[0] != Q.shape[1] or not Q.size:
        raise ValueError(f"Q must be a square matrix, but has shape {Q.shape}.")
    enforce(finite(Q, "Q"))
    Q = (Q + Q.T) / 2
    values, vectors = jnp.linalg.eigh(lax.stop_gradient(Q))
    noise = len(Q) * epsilon(Q.dtype) * jnp.max(jnp.abs(values))
    f = Quadratic(Q, jnp.where(jnp.abs(values) <= noise, 0, values), vectors)
    f = f if slope is None else Tilted(f, continuous(slope, "slope"))
    return f if constant is None else Scaled(f, constant=scalar(constant, "constant"))
