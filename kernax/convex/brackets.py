"""Enclose the minimiser of f(t) − ut + (κ/2)(t − centre)², for a convex f of one variable.

Autodiff can be wrong exactly at a branch point, so f is only ever probed just either side of a
guess. The pair also closes the bracket at once when the guess is right, at a kink too.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from kernax.core.arrays import Real, choose, divide, epsilon


class Probe(NamedTuple):
    """f and its derivatives at t. Where they cannot be had, the slope is infinite.

    The value is then NaN beyond a wall of the domain, and +∞ after overflow, which proves nothing.
    """

    t: Array
    value: Array
    slope: Array
    curvature: Array

    @property
    def overflows(self) -> Array:
        return jnp.isinf(self.value)


class Search(NamedTuple):
    ends: Array  # two probes, one on each side of the minimiser
    guess: Array
    spread: Array  # half the distance between the next two probes
    move: Array
    cut_width: Array  # the bracket's width when a guess was last taken from its tangents
    done: Array


def nudge(t: Real, scale: Real) -> Array:
    """A distance that survives rounding when it is added to t, or to t − scale."""
    eps = epsilon(jnp.result_type(t))
    return lax.stop_gradient(4.3 * eps * (jnp.abs(t) + scale + eps))


class Goal(NamedTuple):
    u: Array
    kappa: Array | None  # None for no quadratic term
    centre: Array
    scale: Array

    def residual(self, at: Probe) -> Array:
        pull = 0 if self.kappa is None else self.kappa * (at.t - self.centre)
        return jnp.where(jnp.isinf(at.slope), at.slope, at.slope - self.u + pull)

    def stiffness(self, at: Probe) -> Array:
        return at.curvature + (0 if self.kappa is None else self.kappa)

    def better(self, left: Probe, right: Probe) -> Probe:
        return choose(jnp.abs(self.residual(left)) < jnp.abs(self.residual(right)), left, right)

    def newton_move(self, at: Probe) -> Array:
        """How far Newton's method would go from a probe; +∞ where it is of no use."""
        move = jnp.abs(self.residual(at)) / self.stiffness(at)
        return jnp.where((move >= 0) & (at.curvature < jnp.inf), move, jnp.inf)

    def is_met(self, at: Probe) -> Array:
        noise = 4 * epsilon(at.t.dtype) * jnp.abs(self.u)
        noise += 0 if self.kappa is None else self.kappa * nudge(at.t, self.scale)
        return (jnp.abs(self.residual(at)) <= noise) & jnp.isfinite(at.slope)

    def is_tight(self, left: Probe, right: Probe) -> Array:
        size = jnp.minimum(jnp.abs(left.t), jnp.abs(right.t))
        return right.t - left.t <= 3 * nudge(size, self.scale)

    def is_done(self, left: Probe, right: Probe) -> Array:
        done = self.is_met(left) | self.is_met(right) | self.is_tight(left, right)
        for end, other in (left, right), (right, left):
            straight = end.curvature * jnp.abs(end.t) < epsilon(end.t.dtype) * jnp.abs(end.slope)
            done |= straight & other.overflows & (right.t - left.t < jnp.abs(end.t) / 4)
        if self.kappa is not None:
            return done
        chord_error = jnp.minimum(self.u - left.slope, right.slope - self.u) * (right.t - left.t)
        size = jnp.minimum(jnp.abs(left.value), jnp.abs(right.value))
        return done | (chord_error < epsilon(left.t.dtype) * size)


def enclose(probe: Callable[[Array], Probe], goal: Goal, anchor: Array) -> tuple[Probe, Probe]:
    """Search from `goal.centre`. `anchor` is in f's domain. An end never found is at ±∞."""
    dtype, shape = goal.centre.dtype, goal.centre.shape
    sides = jnp.array([-1, 1], dtype).reshape((2,) + (1,) * len(shape))
    farthest = float(jnp.finfo(dtype).max) ** 0.5

    def refine(carry: tuple[Search, Array]) -> tuple[Search, Array]:
        state, count = carry
        pair = jnp.stack(probe(state.guess + sides * state.spread), axis=1)
        pair, (left, right) = lax.optimization_barrier(pair), state.ends
        for new in pair:
            inside = (left[0] < new[0]) & (new[0] < right[0]) & ~state.done
            below = goal.residual(Probe(*new)) < 0
            left, right = choose(inside & below, new, left), choose(inside & ~below, new, right)
        ends = lax.optimization_barrier(jnp.stack([left, right]))
        left, right = Probe(*ends[0]), Probe(*ends[1])
        guess, spread, move, cut_width = _next(goal, left, right, state, count, anchor)
        done = state.done | goal.is_done(left, right) | ~(jnp.abs(guess) < farthest)
        return Search(ends, guess, spread, move, cut_width, done), count + 1

    never = jnp.full(shape, jnp.inf, dtype)
    ends = jnp.stack([sides * never, jnp.abs(sides) * never, sides * never, 0 * sides + never], 1)
    start, hopeless = goal.centre, ~jnp.isfinite(goal.u + goal.centre)
    trust = 32 * (1 + jnp.abs(start) + goal.scale) if goal.kappa is None else never
    state = Search(ends, start, nudge(start, goal.scale), trust, never, hopeless)
    state, _ = lax.while_loop(
        lambda c: ~c[0].done.all() & (c[1] < 250), refine, (state, jnp.int32(0))
    )
    return Probe(*state.ends[0]), Probe(*state.ends[1])


def _next(
    goal: Goal, left: Probe, right: Probe, last: Search, count: Array, anchor: Array
) -> tuple[Array, ...]:
    """Newton's guess while it converges; else go outwards, meet the tangents, or bisect."""
    width, eps = right.t - left.t, epsilon(left.t.dtype)
    best = goal.better(left, right)
    move, downhill = goal.newton_move(best), -jnp.sign(goal.residual(best))
    newton = best.t + downhill * move
    converging = (move < last.move / 2) & (move < 0.99 * width)

    # Where two tangents meet is the kink itself, if the function is piecewise linear.
    jump = right.slope - left.slope
    cut = left.t + (right.slope * width - (right.value - left.value)) / jump
    sizes = jnp.abs(left.value) + jnp.abs(right.value)
    doubt = 4 * eps * (sizes / jump + width)
    cutting = (left.t <= cut) & (cut <= right.t) & (doubt < width / 4)
    cutting &= ~converging & (width < last.cut_width / 2)
    cutting &= (left.curvature + right.curvature) * width < 3 * jump

    known = choose(jnp.isinf(right.t), left, right)
    size = jnp.abs(known.t) + goal.scale
    growth = jnp.exp2(jnp.maximum(2, count - 6).astype(width.dtype))
    stride = jnp.where(count == 0, jnp.where(size > eps, size, 1), growth * last.move)
    lost = jnp.isinf(known.slope)
    outwards = jnp.where(lost, anchor, known.t + jnp.where(jnp.isinf(right.t), stride, -stride))

    inwards = jnp.where(cutting, cut, _middle(left.t, right.t))
    fallback = jnp.where(jnp.isinf(width), outwards, inwards)
    guess = jnp.where(converging, newton, fallback)
    move = jnp.where(converging, move, jnp.where(jnp.isinf(width), stride, width))
    spread = jnp.maximum(nudge(guess, goal.scale), jnp.where(cutting, doubt, 0))
    return guess, spread, move, jnp.where(cutting, width, last.cut_width)


def _middle(a: Array, b: Array) -> Array:
    """Try 0, where walls and kinks often are; then halve the order of magnitude, then the width."""
    near, far = jnp.minimum(jnp.abs(a), jnp.abs(b)) + 1, jnp.maximum(jnp.abs(a), jnp.abs(b))
    middle = jnp.where(far > 8 * near, jnp.sign(a + b) * jnp.sqrt(near * far), a / 2 + b / 2)
    return jnp.where((a < 0) & (b > 0), 0, middle)


def chord(goal: Goal, left: Probe, right: Probe, origin: Real, level: Real) -> Array:
    """An upper bound on the supremum of u·(t − origin) − (f(t) − level).

    At a probe, f*(slope) = slope·t − f(t) exactly, and f* is convex: between two slopes it lies
    under their chord.
    """
    low, high = (goal.u * (end.t - origin) - (end.value - level) for end in (left, right))
    below, above, width = goal.u - left.slope, right.slope - goal.u, right.t - left.t
    weight = divide(above, below + above)
    bound = jnp.where(
        jnp.isfinite(below + above),
        weight * low + (1 - weight) * high + weight * below * width,
        jnp.inf,
    )
    for end, other, value, miss in (left, right, low, below), (right, left, high, above):
        beside_wall = jnp.isnan(other.value) & jnp.isfinite(miss)
        bound = jnp.where(beside_wall, value + miss * width, bound)
        bound = jnp.where(goal.is_met(end), value, bound)
    return jnp.where(jnp.isnan(goal.u + goal.centre), jnp.nan, bound)
