"""Functions built from other functions. Each rule's conjugate is another rule."""

from collections.abc import Iterable
from functools import reduce
from itertools import accumulate

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from kernax.convex.base import Convex, Slack, reciprocal
from kernax.core.arrays import Real
from kernax.core.parameters import Requirement, is_finite, known, positive


class Rule(Convex):
    """Whatever a rule does not redefine is as for the function inside."""

    function: Convex

    @property
    def inner(self) -> Convex:
        return self.function

    @property
    def separable(self) -> bool:
        return self.inner.separable

    @property
    def smooth(self) -> bool:
        return self.inner.smooth

    @property
    def smoothness(self) -> Real:
        return self.inner.smoothness

    def reach(self, x: Array) -> Real:
        return self.inner.reach(x)

    def argument_requirements(self, x: Real) -> Iterable[Requirement]:
        return self.function.argument_requirements(x)


class Conjugate(Rule):
    """f*, which keeps f, so that conjugating again gives back f itself."""

    @property
    def inner(self) -> Convex:
        return self.function.dual()

    def value(self, x: Array, slack: Slack) -> Array:
        return self.inner.value(x, slack)

    def subgradient(self, x: Array) -> Array:
        return self.inner.subgradient(x)

    def proximal(self, x: Array, step: Array) -> Array:
        return self.inner.proximal(x, step)

    def mismatch(self, x: Array, u: Array, x_slack: Slack, u_slack: Slack) -> Array:
        return self.function.mismatch(u, x, u_slack, x_slack)

    def dual(self) -> Convex:
        return self.function


class Scaled(Rule):
    """weight·f(factor·x) + constant."""

    weight: Real = 1.0
    factor: Real = 1.0
    constant: Real = 0.0

    def value(self, x: Array, slack: Slack) -> Array:
        inner = self.function.value(self.factor * x, slack.scaled(self.factor))
        return self.weight * inner + self.constant

    def subgradient(self, x: Array) -> Array:
        return self.weight * self.factor * self.function.subgradient(self.factor * x)

    def proximal(self, x: Array, step: Array) -> Array:
        step = step * self.weight * self.factor**2
        return self.function.proximal(self.factor * x, step) / self.factor

    def mismatch(self, x: Array, u: Array, x_slack: Slack, u_slack: Slack) -> Array:
        a, b = self.factor, 1 / (self.weight * self.factor)
        slacks = x_slack.scaled(a), u_slack.scaled(b)
        return self.weight * self.function.mismatch(a * x, b * u, *slacks)

    def dual(self) -> Convex:
        factor = 1 / (self.weight * self.factor)
        return Scaled(self.function.dual(), self.weight, factor, -self.constant)

    def reach(self, x: Array) -> Real:
        return self.function.reach(self.factor * x)

    @property
    def smoothness(self) -> Real:
        return self.weight * jnp.max(self.factor**2) * self.function.smoothness

    def requirements(self) -> Iterable[Requirement]:
        yield positive(self.weight, "weight")
        yield is_finite(self.factor) & (known(self.factor) != 0), "factor must be finite, not 0."
        yield is_finite(self.constant), "constant must be finite."


class Translated(Rule):
    """f(x − shift)."""

    shift: Real

    def value(self, x: Array, slack: Slack) -> Array:
        return self.function.value(x - self.shift, slack.shifted(self.shift))

    def subgradient(self, x: Array) -> Array:
        return self.function.subgradient(x - self.shift)

    def proximal(self, x: Array, step: Array) -> Array:
        return self.shift + self.function.proximal(x - self.shift, step)

    def mismatch(self, x: Array, u: Array, x_slack: Slack, u_slack: Slack) -> Array:
        return self.function.mismatch(x - self.shift, u, x_slack.shifted(self.shift), u_slack)

    def dual(self) -> Convex:
        return Tilted(self.function.dual(), self.shift)

    def reach(self, x: Array) -> Real:
        return Convex.reach(self, x)

    def requirements(self) -> Iterable[Requirement]:
        yield is_finite(self.shift), "shift must be finite."


class Tilted(Rule):
    """f(x) + slope·x."""

    slope: Real

    def value(self, x: Array, slack: Slack) -> Array:
        return self.function.value(x, slack) + jnp.sum(self.slope * x)

    def subgradient(self, x: Array) -> Array:
        return self.function.subgradient(x) + self.slope

    def proximal(self, x: Array, step: Array) -> Array:
        return self.function.proximal(x - step * self.slope, step)

    def mismatch(self, x: Array, u: Array, x_slack: Slack, u_slack: Slack) -> Array:
        return self.dual().mismatch(u, x, u_slack, x_slack)

    def dual(self) -> Convex:
        return Translated(self.function.dual(), self.slope)

    def requirements(self) -> Iterable[Requirement]:
        yield is_finite(self.slope), "slope must be finite."


class PlusSquaredNorm(Rule):
    """f(x) + (μ/2)‖x‖²."""

    mu: Real

    def value(self, x: Array, slack: Slack) -> Array:
        return self.function.value(x, slack) + self.mu * jnp.sum(x**2) / 2

    def subgradient(self, x: Array) -> Array:
        return self.function.subgradient(x) + self.mu * x

    def proximal(self, x: Array, step: Array) -> Array:
        shrink = 1 / (1 + step * self.mu)
        return self.function.proximal(shrink * x, shrink * step)

    def dual(self) -> Convex:
        return Envelope(self.function.dual(), self.mu)

    @property
    def smoothness(self) -> Real:
        return self.function.smoothness + self.mu

    def requirements(self) -> Iterable[Requirement]:
        yield positive(self.mu, "mu, the weight of the squared norm,")


class Envelope(Rule):
    """min over p of f(p) + ‖x − p‖²/(2μ)."""

    mu: Real

    def value(self, x: Array, slack: Slack) -> Array:
        p = self.function.prox(x, self.mu)
        return self.function.value(p, Slack.of(p)) + jnp.sum((x - p) ** 2) / (2 * self.mu)

    def subgradient(self, x: Array) -> Array:
        # (x − p)/μ, in a form that stays inside the domain of f*.
        return self.function.dual().prox(x / self.mu, 1 / self.mu)

    def proximal(self, x: Array, step: Array) -> Array:
        total = self.mu + step
        return (self.mu * x + step * self.function.proximal(x, total)) / total

    def dual(self) -> Convex:
        return PlusSquaredNorm(self.function.dual(), self.mu)

    def reach(self, x: Array) -> Real:
        return jnp.inf

    @property
    def smooth(self) -> bool:
        return True

    @property
    def smoothness(self) -> Real:
        return 1 / (self.mu + reciprocal(self.function.smoothness))

    def requirements(self) -> Iterable[Requirement]:
        yield positive(self.mu, "mu")


class SeparableSum(Convex):
    """Σ fᵢ(xᵢ), over consecutive blocks of the first axis."""

    functions: tuple[Convex, ...]
    sizes: tuple[int, ...] = eqx.field(static=True)

    def blocks(self, x: Array) -> list[Array]:
        if x.shape[:1] != (sum(self.sizes),):
            raise ValueError(f"x has shape {x.shape}, but sizes add up to {sum(self.sizes)} rows.")
        return jnp.split(x, list(accumulate(self.sizes))[:-1])

    def spread(self, value: Real, x: Array) -> list[Array]:
        """Blocks of something that broadcasts against x."""
        if jnp.ndim(value) == 0:
            return [value] * len(self.sizes)
        return self.blocks(jnp.broadcast_to(value, x.shape))

    def slacks(self, slack: Slack, x: Array) -> list[Slack]:
        return [Slack(slack.eps, offset) for offset in self.spread(slack.offset, x)]

    def value(self, x: Array, slack: Slack) -> Array:
        parts = zip(self.functions, self.blocks(x), self.slacks(slack, x), strict=True)
        return reduce(jnp.add, (f.value(block, slack) for f, block, slack in parts))

    def subgradient(self, x: Array) -> Array:
        parts = zip(self.functions, self.blocks(x), strict=True)
        return lax.concatenate([f.gradient(block) for f, block in parts], 0)

    def proximal(self, x: Array, step: Array) -> Array:
        parts = zip(self.functions, self.blocks(x), self.spread(step, x), strict=True)
        return lax.concatenate([f.prox(*arguments) for f, *arguments in parts], 0)

    def mismatch(self, x: Array, u: Array, x_slack: Slack, u_slack: Slack) -> Array:
        slacks = self.slacks(x_slack, x), self.slacks(u_slack, u)
        parts = zip(self.functions, self.blocks(x), self.blocks(u), *slacks, strict=True)
        return reduce(jnp.add, (f.mismatch(x, u, a, b) for f, x, u, a, b in parts))

    def dual(self) -> Convex:
        return SeparableSum(tuple(f.dual() for f in self.functions), self.sizes)

    def reach(self, x: Array) -> Real:
        parts = zip(self.functions, self.blocks(x), strict=True)
        return reduce(jnp.minimum, (f.reach(block) for f, block in parts))

    def argument_requirements(self, x: Real) -> Iterable[Requirement]:
        for f, size in zip(self.functions, self.sizes, strict=True):
            yield from f.argument_requirements(jax.ShapeDtypeStruct((size, *x.shape[1:]), x.dtype))

    @property
    def separable(self) -> bool:
        return all(f.separable for f in self.functions)

    @property
    def smooth(self) -> bool:
        return all(f.smooth for f in self.functions)

    @property
    def smoothness(self) -> Real:
        return reduce(jnp.maximum, (f.smoothness for f in self.functions))
