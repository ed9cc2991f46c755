"""The rules, beyond sums, products and powers, that make one valid kernel from another."""

import abc
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from kernax.core.arrays import Point, divide
from kernax.core.parameters import Function
from kernax.kernels.base import Combination, Kernel, Validity, as_kernel
from kernax.kernels.vectors import root


class Exponential(Combination):
    def combine(self, *values: Array) -> Array:
        return jnp.exp(values[0])


class Derived(Kernel):
    """One kernel, changed by work that is done once for each point."""

    base: Kernel

    @property
    def validity(self) -> Validity:
        return self.base.validity


class Warped(Derived):
    function: Function

    def formula(self, x: Point, y: Point) -> Array:
        return self.base.formula(self.function(x), self.function(y))


class Weighted(Derived):
    @abc.abstractmethod
    def factor(self, x: Point) -> Array: ...

    def formula(self, x: Point, y: Point) -> Array:
        return self.factor(x) * self.base.formula(x, y) * self.factor(y)


class Rescaled(Weighted):
    function: Function

    def factor(self, x: Point) -> Array:
        return self.function(x)


class Normalized(Weighted):
    def factor(self, x: Point) -> Array:
        return divide(1.0, root(1.0 * self.base.formula(x, x)))


def exp(kernel: Any) -> Kernel:
    """exp(k(x, y)).

    >>> print(f"{kx.kernels.exp(kx.kernels.linear())(1.0, 1.0):.5f}")
    2.71828
    """
    return Exponential((as_kernel(kernel),))


def warp(kernel: Any, phi: Callable[..., Any], /, **params: Any) -> Kernel:
    """k(φ(x), φ(y)), where φ(x) = phi(x, **params) maps one point to another, once a row.

    >>> first_feature = kx.kernels.warp(kx.kernels.linear(), lambda x: x[0])
    >>> float(first_feature([2, 5], [3, 7]))
    6.0
    """
    return Warped(as_kernel(kernel), Function(phi, params, "phi"))


def rescale(kernel: Any, f: Callable[..., Any], /, **params: Any) -> Kernel:
    """f(x)·k(x, y)·f(y), where f(x, **params) maps one point to one number, once a row.

    >>> float(kx.kernels.rescale(kx.kernels.linear(), lambda x: x + 1)(1.0, 2.0))
    12.0
    """
    return Rescaled(as_kernel(kernel), Function(f, params, "f"))


def normalize(kernel: Any) -> Kernel:
    """k(x, y)/√(k(x, x)·k(y, y)), and 0 for a point with k(x, x) = 0.

    >>> print(f"{kx.kernels.normalize(kx.kernels.linear())([3, 4], [1, 0]):.2f}")
    0.60
    """
    return Normalized(as_kernel(kernel))
