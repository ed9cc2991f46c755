"""A user's own convex function."""

from collections.abc import Callable, Iterable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from kernax.convex.base import Convex, Slack
from kernax.convex.sets import Box
from kernax.convex.survey import Formulas, at_build_time, audit, exactly, shape_of
from kernax.convex.univariate import Univariate, alike, differentiated_as
from kernax.convex.whole_array import WholeArray
from kernax.core.arrays import Real
from kernax.core.parameters import Function, Requirement

_shape = exactly(lambda fn: shape_of(Univariate(fn)))


class Entrywise(Convex):
    formulas: Formulas
    differentiable: bool = eqx.field(static=True)

    @property
    def f(self) -> Univariate:
        return Univariate(self.formulas.fn)

    def value(self, x: Array, slack: Slack) -> Array:
        values = self.f.value(x)
        if not self.smooth:  # rounding may have pushed x through a wall
            for side in -1, 1:
                values = jnp.where(values < jnp.inf, values, self.f.raw(x + side * slack.at(x)))
        return jnp.sum(jnp.where(jnp.isnan(values) & ~jnp.isnan(x), jnp.inf, values))

    def subgradient(self, x: Array) -> Array:
        return self.f.slope(x)

    def proximal(self, x: Array, step: Array) -> Array:
        if self.formulas.prox is None:
            return self.f.prox(*alike(x, step))
        return self.f.call(self.formulas.prox, *alike(x, step))

    def dual(self) -> Convex:
        return EntrywiseConjugate(self)

    def argument_requirements(self, x: Real) -> Iterable[Requirement]:
        return audit(self.formulas, None, "check_conjugate")

    @property
    def separable(self) -> bool:
        return True

    @property
    def smooth(self) -> bool:
        return self.differentiable

    @property
    def smoothness(self) -> Real:
        return _shape(self.formulas.fn).smoothness if self.smooth else jnp.inf


class EntrywiseConjugate(Convex):
    function: Entrywise

    def domain(self, x: Array) -> Box:
        least, greatest = self.function.f.slopes(x)
        return Box(jnp.minimum(least, greatest), jnp.maximum(least, greatest))

    def value(self, x: Array, slack: Slack) -> Array:
        nearest = self.domain(x).prox(x)
        x = differentiated_as(jnp.where(jnp.abs(nearest - x) <= slack.at(x), nearest, x), x)
        return jnp.sum(self.function.formulas.conjugate_at(self.function.f, x))

    def subgradient(self, x: Array) -> Array:
        return self.function.f.conjugate_slope(x)

    def proximal(self, x: Array, step: Array) -> Array:
        if self.function.formulas.prox is None:
            return self.function.f.conjugate_prox(*alike(x, step))
        return self.domain(x).prox(super().proximal(x, step))

    def dual(self) -> Convex:
        return self.function

    def reach(self, x: Array) -> Real:
        return self.domain(x).reach(x)

    def argument_requirements(self, x: Real) -> Iterable[Requirement]:
        return self.function.argument_requirements(x)

    @property
    def separable(self) -> bool:
        return True


def _trace(fn: Function, *shape: int) -> Any:
    try:
        return jax.make_jaxpr(lambda x: fn(x))(jnp.zeros(shape))
    except (TypeError, ValueError, IndexError):
        return None


def _reduces(fn: Function) -> bool:
    on_vector = _trace(fn, 13)
    return on_vector is not None and [a.shape for a in on_vector.out_avals] == [()]


def _takes_whole_arrays(fn: Function) -> bool:
    """Whether fn reduces an array to a number, or holds arrays that only some shapes fit."""
    if _trace(fn, 13) is not None:
        return _reduces(fn)
    on_number = _trace(fn)
    return on_number is None or any(v.aval.shape for e in on_number.eqns for v in e.outvars)


def custom(
    fn: Callable[..., Real],
    *,
    conjugate: Callable[..., Real] | None = None,
    prox: Callable[..., Real] | None = None,
    **params: Any,
) -> Convex:
    """Σ fn(xᵢ, **params), for a convex `fn` of one number that is +∞ off its domain.

    `conjugate(u, **params)` and `prox(x, step, **params)` are derived if left out, and checked
    when a problem is built if given. With `conjugate`, `fn` may instead take the whole array.

    >>> f = kx.convex.custom(lambda x, a: a * jnp.exp(x), a=1.0)
    >>> print(f"{f.conjugate(1.0):.6f} {f.conjugate(0.0):z.6f} {f.conjugate(-1.0)}")
    -1.000000 0.000000 inf
    """
    formulas = Formulas.bind(fn, params, conjugate=conjugate, derivative=None, prox=prox)
    if formulas.conjugate is not None and _takes_whole_arrays(formulas.fn):
        return WholeArray(formulas.fn, formulas.conjugate, formulas.prox)
    if conjugate is None and _reduces(formulas.fn):
        raise TypeError(
            "fn must be a function of one number, which is then summed over the entries. "
            "A function of a whole array needs conjugate=... too."
        )
    formulas.require_numbers()
    return Entrywise(formulas, bool(at_build_time(_shape, formulas.fn).smooth))
