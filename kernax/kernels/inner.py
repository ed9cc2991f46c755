"""Kernels that depend on x·y alone."""

import abc
from collections.abc import Callable, Iterable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from kernax.core.arrays import Point, Real, dot
from kernax.core.parameters import (
    Function,
    Requirement,
    is_finite,
    non_negative,
    scalar,
    whole_number,
)
from kernax.kernels.base import Kernel, UserDefined, Validity
from kernax.kernels.vectors import flatten


class DotProduct(Kernel):
    """A profile of the inner product, so that its blocks are matrix products."""

    @abc.abstractmethod
    def profile(self, product: Array) -> Array: ...

    def formula(self, x: Point, y: Point) -> Array:
        return self.profile(dot(flatten(x), flatten(y)))


class Linear(DotProduct):
    def profile(self, product: Array) -> Array:
        return product


class Polynomial(DotProduct):
    degree: int = eqx.field(static=True)
    offset: Real
    scale: Real

    def profile(self, product: Array) -> Array:
        return (self.scale * product + self.offset) ** self.degree

    def requirements(self) -> Iterable[Requirement]:
        yield non_negative(self.offset, "offset")
        yield non_negative(self.scale, "scale")


class Sigmoid(DotProduct):
    scale: Real
    offset: Real

    def profile(self, product: Array) -> Array:
        return jnp.tanh(self.scale * product + self.offset)

    @property
    def validity(self) -> Validity:
        return Validity.NOT_IN_GENERAL

    def requirements(self) -> Iterable[Requirement]:
        yield is_finite(self.scale) & is_finite(self.offset), "scale and offset must be finite."


class CustomDotProduct(UserDefined, DotProduct):
    def profile(self, product: Array) -> Array:
        return self.function(product)


def linear() -> Kernel:
    """x·y.

    >>> float(kx.kernels.linear()([1, 2], [3, 4]))
    11.0
    """
    return Linear()


def polynomial(degree: int, offset: Real = 1.0, scale: Real = 1.0) -> Kernel:
    """(scale·x·y + offset)^degree: monomials up to that degree, or of exactly it at offset 0.

    >>> float(kx.kernels.polynomial(2)([1, 2], [3, 4]))
    144.0
    """
    degree = whole_number(degree, "degree")
    return Polynomial(degree, scalar(offset, "offset"), scalar(scale, "scale"))


def sigmoid(scale: Real = 1.0, offset: Real = 0.0) -> Kernel:
    """tanh(scale·x·y + offset), which is not positive semi-definite in general.

    >>> kx.kernels.sigmoid(1.0, 0.0).validity.name
    'NOT_IN_GENERAL'
    """
    return Sigmoid(scalar(scale, "scale"), scalar(offset, "offset"))


def dot_product(profile: Callable[..., Any], /, **params: Any) -> Kernel:
    """profile(x·y, **params), as fast as a built-in kernel. The profile maps one number.

    >>> float(kx.kernels.dot_product(lambda s, c: 1 / (1 - c * s), c=0.5)(1.0, 1.0))
    2.0
    """
    return CustomDotProduct(Function(profile, params, "profile"))
