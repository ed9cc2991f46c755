"""What a convex function is: a value, a gradient, a prox, and a conjugate that has them too."""

import abc
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from kernax.core.arrays import DType, Real, divide, epsilon, float_type
from kernax.core.parameters import Checked, Requirement


class Slack(NamedTuple):
    """How far rounding may have pushed a point out of a domain: eps·(|x| + offset) an entry."""

    eps: float
    offset: Real = 0.0

    @staticmethod
    def of(x: Array, dtype: DType = None) -> "Slack":
        return Slack(4 * epsilon(x.dtype if dtype is None else dtype))

    def at(self, x: Real) -> Array:
        return self.eps * (jnp.abs(x) + self.offset)

    def shifted(self, shift: Real) -> "Slack":
        return Slack(self.eps, self.offset + jnp.abs(shift))

    def scaled(self, scale: Real) -> "Slack":
        return Slack(self.eps, self.offset * jnp.abs(scale))


def floats(x: Real) -> Array:
    x = jnp.asarray(x)
    return x.astype(float_type(x))


def reciprocal(value: Real) -> Real:
    """1 / value, and +∞ at 0."""
    if type(value) is float:
        return 1 / value if value else jnp.inf
    return jnp.where(value == 0, jnp.inf, divide(1.0, value))


def infinite_if(outside: Array, value: Real, x: Array) -> Array:
    """The value, or +∞ if any entry is outside. NaN in x is never taken for a member."""
    value = jnp.where(jnp.any(outside), jnp.inf, value)
    return jnp.where(jnp.isnan(x).any(), jnp.nan, value).astype(x.dtype)


class Convex(Checked):
    """A closed convex function of an array.

    A new one defines `value`, `subgradient`, `proximal` and `dual`, which are given float arrays.
    Where a method takes `dtype`, that is the type its arguments were or will be rounded to, if
    it is narrower than their own.

    >>> f = kx.convex.l1(2.0)
    >>> float(f([1.0, -3.0])), f.prox([1.0, -3.0], 1.0).tolist(), float(f.conjugate([2.5, 0.0]))
    (8.0, [0.0, -1.0], inf)
    """

    __array_ufunc__ = None  # so that a NumPy scalar times f reaches __rmul__

    def __call__(self, x: Real, dtype: DType = None) -> Array:
        """f(x), which is +∞ further than rounding from the domain."""
        x = floats(x)
        return self.value(x, Slack.of(x, dtype)).astype(x.dtype)

    def gradient(self, x: Real) -> Array:
        """∇f(x). At a kink, a subgradient: in the catalogue, the one of least norm."""
        x = floats(x)
        return self.subgradient(x).astype(x.dtype)

    def prox(self, x: Real, step: Real = 1.0) -> Array:
        """The p that minimises step·f(p) + ½‖p − x‖². If `separable`, step may be an array."""
        x, step = floats(x), jnp.asarray(step)
        if step.ndim and not self.separable:
            raise ValueError("step must be one number, since this function is not separable.")
        return self.proximal(x, step.astype(x.dtype)).astype(x.dtype)

    def conjugate(self, u: Real, dtype: DType = None) -> Array:
        """f*(u) = supₓ u·x − f(x). `convex.conjugate(f)` is f* as a function."""
        return self.dual()(u, dtype)

    def fenchel_young(self, x: Real, u: Real, dtype: DType = None) -> Array:
        """f(x) + f*(u) − u·x, which is never negative, and zero just when u ∈ ∂f(x)."""
        x, u = floats(x), floats(u)
        return self.mismatch(x, u, Slack.of(x, dtype), Slack.of(u, dtype)).astype(x.dtype)

    def feasible_scale(self, x: Real, dtype: DType = None) -> Array:
        """The largest c in [0, 1] that leaves c·x in the domain, even after rounding.

        Where the domain lacks 0, shrinking is no repair, and c is 1.
        """
        x = floats(x)
        c = jnp.minimum(1, (1 - Slack.of(x, dtype).eps) * self.reach(x))
        return jnp.where(self(jnp.zeros_like(x)) < jnp.inf, c, 1).astype(x.dtype)

    def argument_requirements(self, x: Real) -> Iterable[Requirement]:
        """What a certificate needs of the user's formulas, on arguments with the shape of x.

        Problems enforce these. Building a function does not, so a wrong one can be examined.
        """
        return ()

    @property
    def separable(self) -> bool:
        """Whether f is a sum of functions of one entry each. Static."""
        return False

    @property
    def smooth(self) -> bool:
        """Whether f is differentiable everywhere, whatever its parameters are. Static."""
        return False

    @property
    def strongly_convex(self) -> bool:
        """Whether f* is `smooth`. Static."""
        return self.dual().smooth

    @property
    def smoothness(self) -> Real:
        """A Lipschitz constant of ∇f, or +∞ if none is known."""
        return jnp.inf

    @property
    def strong_convexity(self) -> Real:
        """A μ for which f − (μ/2)‖·‖² is convex."""
        return reciprocal(self.dual().smoothness)

    @abc.abstractmethod
    def value(self, x: Array, slack: Slack) -> Array: ...

    @abc.abstractmethod
    def subgradient(self, x: Array) -> Array: ...

    @abc.abstractmethod
    def dual(self) -> "Convex":
        """The conjugate, written out."""

    def proximal(self, x: Array, step: Array) -> Array:
        """By Moreau's identity, so one of f and f* must define its own."""
        return x - step * self.dual().proximal(x / step, 1 / step)

    def mismatch(self, x: Array, u: Array, x_slack: Slack, u_slack: Slack) -> Array:
        return self.value(x, x_slack) + self.dual().value(u, u_slack) - jnp.sum(u * x)

    def reach(self, x: Array) -> Real:
        """The largest c with c·x in a domain that holds 0. Beyond 2, any c ≥ 2 will do."""
        if self.smooth:
            return jnp.inf
        f, x = lax.stop_gradient((self, x))

        def bisect(state: tuple[Array, ...]) -> tuple[Array, ...]:
            low, high, count = state
            c = jnp.where(count == 0, 2, (low + high) / 2)
            inside = f.value(c * x, Slack(0.0)) < jnp.inf
            return jnp.where(inside, c, low), jnp.where(inside, high, c), count + 1

        state = (jnp.zeros((), x.dtype), jnp.full((), 2, x.dtype), jnp.int32(0))
        eps = epsilon(x.dtype)
        return lax.while_loop(lambda s: (s[1] - s[0] > eps * s[1]) & (s[2] < 99), bisect, state)[0]

    def __add__(self, other: Any) -> "Convex":
        return _calculus().add(self, other)

    def __sub__(self, constant: Real) -> "Convex":
        if isinstance(constant, Convex):
            raise TypeError("A difference of convex functions is not convex in general.")
        return self + -constant

    def __mul__(self, weight: Real) -> "Convex":
        return _calculus().scale(self, weight)

    def __truediv__(self, divisor: Real) -> "Convex":
        return self * (1 / divisor)

    __radd__ = __add__
    __rmul__ = __mul__


def _calculus() -> Any:
    from kernax.convex import calculus  # which is built on this module

    return calculus


def require_convex(f: Any, name: str = "f") -> Convex:
    if not isinstance(f, Convex):
        raise TypeError(
            f"{name} must be a function from kx.convex, such as l1(1.0) or custom(fn), not {f!r}."
        )
    return f
