"""Sweeps of coordinate updates, and the elastic-net problems that they solve."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from kernax.convex.penalties import ElasticNet
from kernax.core.arrays import DType, Real
from kernax.core.loops import at, put, tight_loop
from kernax.operators.design_columns import Columns, DenseColumns


class Coordinates(NamedTuple):
    """A smooth function and a penalty, seen one coordinate j at a time through a running state."""

    pull: Callable[[Array, Any], Array]  # −∂ⱼ of the smooth part
    move: Callable[[Array, Array, Any], Any]  # the state once wⱼ has changed by so much
    prox: Callable[[Array, Array, Array], Array]  # of the penalty's term j
    curvatures: Array

    def sweep(
        self, order: Array, count: Real, w: Array, state: Any, relaxation: Real = 1.0
    ) -> tuple[Array, Any, Array]:
        """Update the first `count` of `order`. Also returns Σ curvature × change²."""

        def visit(k: Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
            w, state, progress, old, pull = carry
            j, following = at(order, k), at(order, k + 1)
            curvature = at(self.curvatures, j) / relaxation
            new = self.prox(j, old + pull / curvature, 1 / curvature)
            w, state = put(w, j, new), self.move(j, new - old, state)
            progress += curvature * (new - old) ** 2
            return w, state, progress, at(w, following), self.pull(following, state)

        carry = (w, state, jnp.zeros((), w.dtype), at(w, order[0]), self.pull(order[0], state))
        return lax.fori_loop(jnp.int32(0), jnp.int32(count), visit, carry)[:3]

    def settle(self, order: Array, count: Real, w: Array, state: Any, effort: "Effort") -> Array:
        """w after as many sweeps as `effort` asks for."""

        def again(carry: tuple[Any, ...]) -> tuple[Any, ...]:
            w, state, _, most, sweeps = carry
            w, state, progress = self.sweep(order, count, w, state, _relaxation(sweeps, w.dtype))
            return w, state, progress, jnp.maximum(most, progress), sweeps + 1

        def unsettled(carry: tuple[Any, ...]) -> Array:
            *_, progress, most, sweeps = carry
            return (progress > effort.reduction * most) & (sweeps < effort.sweeps)

        zero = jnp.zeros((), w.dtype)
        return lax.while_loop(unsettled, again, (w, state, zero + 1, zero, jnp.int32(0)))[0]


def _relaxation(sweeps: Array, dtype: DType) -> Array:
    """Steps grow towards twice their length as sweeps go on, which tells of ill conditioning."""
    return jnp.clip(2 - 20 / (sweeps.astype(dtype) + 16), 1, 1.8)


class Effort(NamedTuple):
    """Sweep until the progress of one has fallen by `reduction`, but at most `sweeps` times."""

    reduction: Real
    sweeps: Real


def on_gram(Q: Array, pull: Array, w: Array, count: Real, net: ElasticNet, effort: Effort) -> Array:
    """The v that minimises ½(v − w)ᵀQ(v − w) − pull·(v − w) + net(v), in its first entries."""
    rows = DenseColumns(Q)
    model = Coordinates(
        pull=lambda j, pull: at(pull, j),
        move=lambda j, change, pull: rows.add(j, -change, pull),
        prox=lambda j, v, step: net.proximal(v, step),
        curvatures=jnp.diagonal(Q),
    )
    order = jnp.arange(len(w), dtype=jnp.int32)
    return tight_loop(lambda: model.settle(order, count, w, pull, effort))


def on_columns(
    columns: Columns,
    weights: Array,
    mean: Array,
    diagonal: Array,
    pull: Array,
    w: Array,
    order: Array,
    count: Real,
    net: ElasticNet,
    effort: Effort,
) -> Array:
    """The same for Q = Σᵢ weightsᵢ·(xᵢ − mean)(xᵢ − mean)ᵀ, which is never formed."""
    sums = weights.sum() * mean

    def pull_on(j: Array, state: tuple[Array, Array]) -> Array:
        moved, shift = state  # X(v − w) and mean·(v − w)
        return at(pull, j) - columns.dot(j, jnp.multiply, weights, moved) + at(sums, j) * shift

    model = Coordinates(
        pull=pull_on,
        move=lambda j, change, s: (columns.add(j, change, s[0]), s[1] + change * at(mean, j)),
        prox=lambda j, v, step: net.proximal(v, step),
        curvatures=diagonal,
    )
    state = jnp.zeros_like(weights), jnp.zeros((), w.dtype)
    return columns.loop(lambda: model.settle(order, count, w, state, effort))
