"""Preconditioned conjugate gradients, one column at a time in parallel, with a constraint."""

import abc
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax

from kernax.core.arrays import Real, divide


class Search(NamedTuple):
    x: Array
    image: Array  # a linear function of x that the system keeps on the side
    multiplier: Array  # of the constraint
    residual: Array
    direction: Array
    energy: Array  # rᵀM⁻¹r


class System(eqx.Module):
    """Ax + βe = r with eᵀx = 0, or plain Ax = r, for a positive definite A."""

    @abc.abstractmethod
    def multiply(self, x: Array) -> tuple[Array, Array]:
        """Ax, and the image of x."""

    @abc.abstractmethod
    def precondition(self, residual: Array) -> tuple[Array, Array, Array]:
        """An approximate solution x, its β, and the residual less βe."""

    @abc.abstractmethod
    def error(self, residual: Array) -> Array:
        """The measure of a residual that a tolerance refers to."""

    def start(self, residual: Array, x: Array, image: Array) -> Search:
        """Begin at x, whose residual and image are given."""
        zero = jnp.zeros(x.shape[1:], x.dtype)
        return Search(x, image, zero, residual, jnp.zeros_like(x), zero)

    def step(self, search: Search) -> Search:
        guess, beta, residual = self.precondition(search.residual)
        energy = jnp.sum(guess * residual, axis=0)
        direction = guess + divide(energy, search.energy) * search.direction
        product, image = self.multiply(direction)
        length = divide(jnp.sum(direction * residual, 0), jnp.sum(direction * product, 0))
        return Search(
            x=search.x + length * direction,
            image=search.image + length * image,
            multiplier=search.multiplier + beta,
            residual=residual - length * product,
            direction=direction,
            energy=energy,
        )

    def solve(self, search: Search, tolerance: Real, max_steps: int) -> Search:
        """Step at least once, and until the residual's error is within the tolerance."""

        def unfinished(state: tuple[Search, Array]) -> Any:
            search, count = state
            return (count == 0) | (count < max_steps) & (self.error(search.residual) > tolerance)

        state = (search, jnp.int32(0))
        return lax.while_loop(unfinished, lambda s: (self.step(s[0]), s[1] + 1), state)[0]
