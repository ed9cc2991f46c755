"""Kernels that depend on x − y alone. Below, d = ‖(x − y)/ℓ‖."""

import abc
import functools
from collections.abc import Callable, Iterable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from kernax.core.arrays import Point, Real
from kernax.core.parameters import Function, Requirement, continuous, enforce, positive, scalar
from kernax.kernels.base import Kernel, UserDefined
from kernax.kernels.vectors import difference, flatten, root


def _by_feature(value: Real, name: str, vector: Array) -> Real:
    if jnp.shape(value) not in ((), (1,), vector.shape):
        raise ValueError(
            f"{name} has shape {jnp.shape(value)}, but a point has {len(vector)} features; "
            "give one number, or one for each feature."
        )
    return value


class Stationary(Kernel):
    lengthscale: Real

    def in_lengthscales(self, vector: Array) -> Array:
        return vector / _by_feature(self.lengthscale, "lengthscale", vector)

    def requirements(self) -> Iterable[Requirement]:
        yield positive(self.lengthscale, "lengthscale")


class Radial(Stationary):
    """A profile of a squared Euclidean distance, so that its blocks are matrix products."""

    @abc.abstractmethod
    def profile(self, square: Array) -> Array: ...

    def squared_distance(self, x: Point, y: Point) -> Array:
        return jnp.sum(self.in_lengthscales(difference(x, y)) ** 2)

    def coordinates(self, x: Point, origin: Point) -> Array:
        """A vector for x, such that `squared_distance` is Euclidean between these vectors."""
        return self.in_lengthscales(difference(x, origin))

    def formula(self, x: Point, y: Point) -> Array:
        return self.profile(self.squared_distance(x, y))


class RBF(Radial):
    def profile(self, square: Array) -> Array:
        return jnp.exp(-0.5 * square)


class Matern(Radial):
    nu: float = eqx.field(static=True)

    def profile(self, square: Array) -> Array:
        return jnp.exp(-root(square)) if self.nu == 0.5 else _smooth_matern(self.nu, square)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _smooth_matern(nu: float, square: Array) -> Array:
    r = root(2 * nu * square)
    return (1 + r if nu == 1.5 else 1 + r + r**2 / 3) * jnp.exp(-r)


@_smooth_matern.defjvp
def _smooth_matern_jvp(nu: float, primals: tuple[Array], tangents: tuple[Array]) -> Any:
    # The slope in d² is finite at 0, but the chain rule through the root cannot see that.
    r = root(2 * nu * primals[0])
    slope = -(3 / 2 if nu == 1.5 else 5 / 6 * (1 + r)) * jnp.exp(-r)
    return _smooth_matern(nu, *primals), slope * tangents[0]


class RationalQuadratic(Radial):
    alpha: Real

    def profile(self, square: Array) -> Array:
        return jnp.exp(-self.alpha * jnp.log1p(square / (2 * self.alpha)))

    def requirements(self) -> Iterable[Requirement]:
        yield from super().requirements()
        yield positive(self.alpha, "alpha")


class Periodic(RBF):
    """The RBF kernel after each feature is wound round a circle."""

    period: Real

    def angle(self, x: Point, y: Point) -> Array:
        step = difference(x, y)
        return 2 * jnp.pi * jnp.fmod(step, _by_feature(self.period, "period", step)) / self.period

    def squared_distance(self, x: Point, y: Point) -> Array:
        return jnp.sum(self.in_lengthscales(2 * jnp.sin(self.angle(x, y) / 2)) ** 2)

    def coordinates(self, x: Point, origin: Point) -> Array:
        # Measured from 0, which is exact: a far origin would round x before it is wound.
        angle = self.angle(x, jax.tree.map(jnp.zeros_like, origin))
        return flatten([self.in_lengthscales(wave(angle)) for wave in (jnp.cos, jnp.sin)])

    def requirements(self) -> Iterable[Requirement]:
        yield from super().requirements()
        yield positive(self.period, "period")


class Laplacian(Stationary):
    def formula(self, x: Point, y: Point) -> Array:
        step = self.in_lengthscales(difference(x, y))
        return jnp.exp(-jnp.sum(jnp.sign(step) * step))  # unlike abs, this has slope 0 at 0


class CustomRadial(UserDefined, Radial):
    def profile(self, square: Array) -> Array:
        return self.function(square)

    def in_lengthscales(self, vector: Array) -> Array:
        return vector

    def requirements(self) -> Iterable[Requirement]:
        return ()


def rbf(lengthscale: Real = None, *, gamma: Real = None) -> Kernel:
    """The Gaussian kernel exp(−d²/2), or exp(−γ‖x − y‖²) if `gamma` is given.

    `lengthscale` (by default 1) or `gamma` is one number, or one for each feature.

    >>> print(f"{kx.kernels.rbf()(0.0, 1.0):.5f} {kx.kernels.rbf(gamma=1)(0.0, 1.0):.5f}")
    0.60653 0.36788
    """
    if gamma is not None:
        if lengthscale is not None:
            raise ValueError("rbf takes lengthscale or gamma, not both.")
        gamma = continuous(gamma, "gamma")
        enforce([positive(gamma, "gamma")])
        lengthscale = (2 * gamma) ** -0.5
    return RBF(continuous(1.0 if lengthscale is None else lengthscale, "lengthscale"))


def matern(nu: float, lengthscale: Real = 1.0) -> Kernel:
    """e⁻ʳ, (1 + r)e⁻ʳ or (1 + r + r²/3)e⁻ʳ with r = √(2ν)·d, for ν = ½, 3/2 or 5/2.

    `lengthscale` is one number, or one for each feature.

    >>> print(f"{kx.kernels.matern(2.5)([0, 0], [1, 1]):.6f}")
    0.317283
    """
    if nu not in (0.5, 1.5, 2.5):
        raise ValueError(f"nu must be 0.5, 1.5 or 2.5, not {nu!r}; rbf() is the limit of large nu.")
    return Matern(continuous(lengthscale, "lengthscale"), float(nu))


def laplacian(lengthscale: Real = 1.0) -> Kernel:
    """exp(−‖(x − y)/ℓ‖₁), with one lengthscale or one for each feature.

    >>> print(f"{kx.kernels.laplacian(2.0)([0, 0], [1, 1]):.5f}")
    0.36788
    """
    return Laplacian(continuous(lengthscale, "lengthscale"))


def rational_quadratic(alpha: Real = 1.0, lengthscale: Real = 1.0) -> Kernel:
    """(1 + d²/2α)^−α, with one lengthscale or one for each feature.

    >>> print(f"{kx.kernels.rational_quadratic()([0, 0], [1, 1]):.2f}")
    0.50
    """
    return RationalQuadratic(continuous(lengthscale, "lengthscale"), scalar(alpha, "alpha"))


def periodic(period: Real, lengthscale: Real = 1.0) -> Kernel:
    """exp(−2 Σⱼ sin²(π(xⱼ − yⱼ)/period)/ℓⱼ²). Each argument is one number, or one a feature.

    >>> print(f"{kx.kernels.periodic(2.0)(0.5, 4.5):.2f}")
    1.00
    """
    return Periodic(continuous(lengthscale, "lengthscale"), continuous(period, "period"))


def radial(profile: Callable[..., Any], /, **params: Any) -> Kernel:
    """profile(‖x − y‖², **params), as fast as a built-in kernel. The profile maps one number.

    >>> cauchy = kx.kernels.radial(lambda square, scale: 1 / (1 + square / scale**2), scale=2.0)
    >>> float(cauchy(0.0, 2.0))
    0.5
    """
    return CustomRadial(lengthscale=None, function=Function(profile, params, "profile"))
