"""What a kernel is, and the combinations that its operators build."""

import abc
import enum
from collections.abc import Iterable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from kernax.core.arrays import Point, Real, cast, float_type
from kernax.core.inputs import as_point
from kernax.core.parameters import (
    Checked,
    Function,
    Requirement,
    non_negative,
    scalar,
    whole_number,
)


class Validity(enum.IntEnum):
    """What is known about a kernel's being positive semi-definite."""

    NOT_IN_GENERAL = 0
    UNKNOWN = 1
    VALID = 2


class Kernel(Checked):
    """A function k(x, y) of two single points. Combine kernels with `+`, `*` and `**`.

    >>> k = 2 * kx.kernels.linear() ** 2 + 1
    >>> float(k([1.0, 2.0], [3.0, 0.0])), k.validity.name
    (19.0, 'VALID')
    """

    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to __rmul__

    @abc.abstractmethod
    def formula(self, x: Point, y: Point) -> Array:
        """k(x, y), for points that are already arrays of one precision."""

    def __call__(self, x: Any, y: Any) -> Array:
        x, y = as_point(x, "x"), as_point(y, "y")
        kernel, x, y = cast((self, x, y), float_type((x, y), self))
        return kernel.formula(*jax.tree.map(jnp.asarray, (x, y)))

    @property
    def validity(self) -> Validity:
        return Validity.VALID

    def __add__(self, other: Any) -> "Kernel":
        return Sum((self, _operand(other)))

    def __mul__(self, other: Any) -> "Kernel":
        return Product((self, _operand(other)))

    def __radd__(self, other: Any) -> "Kernel":
        return Sum((_operand(other), self))

    def __rmul__(self, other: Any) -> "Kernel":
        return Product((_operand(other), self))

    def __truediv__(self, divisor: Real) -> "Kernel":
        return self * (1 / scalar(divisor, "a kernel's divisor"))

    def __pow__(self, power: int) -> "Kernel":
        return Power((self,), whole_number(power, "a kernel's power"))


def as_kernel(kernel: Any) -> Kernel:
    """A kernel as it is, or a bare function fn(x, y) as a custom kernel."""
    if isinstance(kernel, Kernel):
        return kernel
    if not callable(kernel):
        raise TypeError(
            f"kernel must be a kernel such as kernels.rbf(), or a function of two points, "
            f"not {type(kernel).__name__}."
        )
    if getattr(kernel, "__annotations__", {}).get("return") is Kernel:
        raise TypeError(f"{kernel.__name__} builds a kernel; call it, as in kernels.rbf().")
    return Custom(Function(kernel, {}))


def _operand(value: Any) -> Kernel:
    return as_kernel(value) if callable(value) else Constant(scalar(value, "a kernel's multiple"))


class UserDefined(Kernel):
    """A kernel written by the user, so of unknown validity."""

    function: Function

    @property
    def params(self) -> dict[str, Any]:
        return self.function.params

    @property
    def validity(self) -> Validity:
        return Validity.UNKNOWN


class Custom(UserDefined):
    def formula(self, x: Point, y: Point) -> Array:
        return self.function(x, y)


class Constant(Kernel):
    value: Real

    def formula(self, x: Point, y: Point) -> Array:
        return jnp.asarray(self.value)

    def requirements(self) -> Iterable[Requirement]:
        yield non_negative(self.value, "a number that multiplies or is added to a kernel")


class Combination(Kernel):
    """A function of other kernels' values that keeps them valid."""

    parts: tuple[Kernel, ...]

    @abc.abstractmethod
    def combine(self, *values: Array) -> Array: ...

    def formula(self, x: Point, y: Point) -> Array:
        return self.combine(*(1.0 * part.formula(x, y) for part in self.parts))

    @property
    def validity(self) -> Validity:
        return min(part.validity for part in self.parts)


class Sum(Combination):
    def combine(self, *values: Array) -> Array:
        return values[0] + values[1]


class Product(Combination):
    def combine(self, *values: Array) -> Array:
        return values[0] * values[1]


class Power(Combination):
    power: int = eqx.field(static=True)

    def combine(self, *values: Array) -> Array:
        return values[0] ** self.power
