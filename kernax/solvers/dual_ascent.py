"""Exact coordinate steps on the dual, and the outer loop that SDCA wraps round them.

The outer loop is the proximal point method. With m the mean row, the steps work on the dual of

    P(w, b) + (κ/2)‖w − anchor‖² + (b + m·w − level)²/(2ρ),

and the anchor and the level follow the solution. The last term frees z from Σz = 0, which one
coordinate cannot keep. κ is 0 unless the method is accelerated.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax

from kernax.convex.base import Convex, reciprocal
from kernax.convex.penalties import ElasticNet, SquaredNorm
from kernax.core.arrays import Real, choose, divide, epsilon, tally
from kernax.core.loops import at, put
from kernax.losses.base import Loss
from kernax.operators.rows import Rows, centred
from kernax.problems.risk import RiskProblem
from kernax.solvers.smoothing import Smoothing


class Position(NamedTuple):
    u: Array  # the slopes −z/s
    v: Array  # Xᵀz + κ·anchor
    b: Array
    total: Array  # Σz


class Anchor(NamedTuple):
    point: Array
    last: Array  # w when the anchor last moved
    age: Array  # moves since the momentum was reset


class Sweep(NamedTuple):
    position: Position
    motion: Array  # Σ Qᵢᵢ·Δzᵢ², a measure of how far the dual was from its maximum
    notes: Any


class Constants(NamedTuple):
    """What a sweep holds fixed. Q is the Hessian of a quadratic bound on the dual's coupling."""

    kappa: Array
    rho: Array
    mean: Array
    lever: Array  # xᵢ·m/(λ + κ)
    pull: Array  # ρ + ‖m‖²/(λ + κ)
    diagonal: Array  # Qᵢᵢ
    rho_range: Array  # the least and the greatest ρ
    caution: Real = 1.0  # what Qᵢᵢ is multiplied by, so that a batch may step at once

    def retuned(self, before: Array, after: Array) -> "Constants":
        """ρ doubles while Σz lingers, since b then moves too slowly. Otherwise it halves."""
        lingers = before * after > before**2 / 2
        rho = jnp.clip(jnp.where(lingers, 2 * self.rho, self.rho / 2), *self.rho_range)
        more = rho - self.rho
        return self._replace(rho=rho, pull=self.pull + more, diagonal=self.diagonal + more)


def measure(problem: RiskProblem, rows: Rows, penalty: Convex, accelerate: bool) -> Constants:
    s, zero = problem.weights, jnp.zeros((), problem.dtype)
    # Where Σz = 0, subtracting m from every row changes nothing, and it makes Q far rounder.
    # The rows stay sparse only if w is linear in Xᵀz.
    if problem.intercept and isinstance(penalty, SquaredNorm):
        mean, squares = centred(rows, s)
        overlap = rows.times(mean)
    else:
        mean, squares, overlap = rows.zero(), rows.squares(), jnp.zeros_like(s)
    # A loss with no bound on its curvature is given a typical one.
    typical = 1 / Smoothing.around(problem, problem.zero()).width
    curvature = problem.smoothness
    curvature = jnp.where(curvature < jnp.inf, curvature, typical).astype(problem.dtype)

    lam, spread = penalty.strong_convexity, jnp.sum(s * squares)
    # With this κ, one pass gains a fixed share of the inner problem's gap.
    kappa = jnp.maximum(curvature * spread / tally(s > 0) - lam, 0) if accelerate else zero
    # ρ adds a tenth to Q's diagonal. The rest moves b even if that diagonal is 0.
    shares = jnp.stack([4 + zero, 1e-3 + zero, tally(s > 0)])
    rhos = (spread / (lam + kappa) / 10 + shares / curvature) / s.sum() * problem.intercept
    rho, lever = rhos[0], overlap / (lam + kappa)
    pull = rho + rows.inner(mean, mean) / (lam + kappa)
    return Constants(kappa, rho, mean, lever, pull, squares / (lam + kappa) + rho, rhos[1:])


class DualAscent(eqx.Module):
    rows: Rows
    loss: Loss
    y: Array
    s: Array
    penalty: Convex
    constants: Constants
    intercept: bool = eqx.field(static=True)
    accelerated: bool = eqx.field(static=True)

    def link(self, v: Array) -> Array:
        """The gradient of the conjugate of g + (κ/2)‖·‖²."""
        g, kappa = self.penalty, self.constants.kappa
        if isinstance(g, ElasticNet):
            return (v - g.clip(v)) * (1 / (g.l2 + kappa))
        plain = g.dual().gradient(v)
        return (
            jnp.where(kappa > 0, g.prox(v / kappa, 1 / kappa), plain) if self.accelerated else plain
        )

    def coef(self, position: Position) -> Array:
        return self.link(position.v - position.total * self.constants.mean)

    def predict(self, position: Position, i: Array) -> Array:
        if isinstance(self.penalty, SquaredNorm):
            t = self.link(self.rows.dot(i, position.v))
        elif isinstance(self.penalty, ElasticNet):
            t = self.rows.dot(i, position.v, self.link)
        else:
            t = self.rows.dot(i, self.link(position.v))
        if not self.intercept:
            return t
        return t + position.b - at(self.constants.lever, i) * position.total

    def sweep(
        self,
        position: Position,
        order: Array,
        count: Real,
        batch_size: int = 1,
        note: Any = None,
        notes: Any = None,
    ) -> Sweep:
        """One step on each of the first `count` rows of `order`.

        If given, `note(notes, k, y, t, u, moved)` sees the k-th step, and returns the new notes.
        """
        c = self.constants

        def visit(k: Array, state: tuple[Any, ...]) -> tuple[Any, ...]:
            (position, motion, notes), old, batch = state
            i = at(order, k)
            if batch_size == 1:
                t = self.predict(position, i)
            else:  # the rows of a batch are all predicted before any of them moves
                batch = lax.fori_loop(
                    k,
                    jnp.where(k % batch_size == 0, k + batch_size, k),
                    lambda j, batch: put(batch, j - k, self.predict(position, at(order, j))),
                    batch,
                )
                t = at(batch, k % batch_size)
            y, s, Q = at(self.y, i), at(self.s, i), at(c.diagonal, i)
            # The new u minimises ℓ*(y, u) − t·u + (sQ/2)(u − old)².
            step = 1 / jnp.maximum(s * Q * c.caution, epsilon(Q.dtype) ** 2)
            new = jnp.where(s > 0, self.loss.conjugate_prox(y, old + step * t, step), old)
            change = s * (old - new)
            u, v, b, total = position
            u, v = put(u, i, new), self.rows.add(i, change, v)
            if self.intercept:
                b, total = b + change * (c.pull - at(c.lever, i)), total + change
            if note is not None:
                notes = note(notes, k, y, jnp.where(s > 0, t, jnp.inf), new, change != 0)
            sweep = Sweep(Position(u, v, b, total), motion + Q * change**2, notes)
            return sweep, at(u, at(order, k + 1)), batch

        zeros = jnp.zeros(batch_size, self.y.dtype)
        state = (Sweep(position, zeros[0], notes), at(position.u, order[0]), zeros)
        return self.rows.visit(order, count, visit, state)[0]

    def follow(self, position: Position, anchor: Anchor, motion: Array) -> tuple[Position, Anchor]:
        """One step of the outer loop, after a sweep that made so much `motion`."""
        c, inner = self.constants, self.rows.inner
        position = position._replace(b=position.b + c.rho * position.total)
        if not self.accelerated:
            return position, anchor
        w, lam = self.coef(position), self.penalty.strong_convexity
        stride = w - anchor.point
        # Nesterov's momentum, reset when it points uphill. At a kink it only does harm.
        age = jnp.where(inner(stride, w - anchor.last) < 0, 0, anchor.age + 1)
        root = jnp.sqrt(lam / (lam + c.kappa))
        momentum = jnp.minimum((1 - root) / (1 + root), age / (age + 3))
        momentum = momentum if self.loss.smooth else 0
        moved = Anchor(w + momentum * (w - anchor.last), w, age)
        # The anchor waits until the inner problem is nearly solved.
        moved = choose(motion <= 10 * c.kappa * inner(stride, stride), moved, anchor)
        shift = c.kappa * (moved.point - anchor.point)
        b = position.b - inner(c.mean, shift) / (lam + c.kappa)
        return position._replace(v=position.v + shift, b=b), moved

    def caution(self, batch_size: int) -> Array:
        """Takáč and others' (2013) safe factor for a random batch: 1 + (size − 1)·‖Q‖/n.

        Q is scaled to a unit diagonal, and its norm is found by the power method.
        """
        c, n = self.constants, len(self.y)
        scale = divide(self.s > 0, jnp.sqrt(c.diagonal))
        inverse = reciprocal(self.penalty.strong_convexity + c.kappa)

        def multiply(_: Array, x: Array) -> Array:
            z = scale * divide(x, jnp.linalg.norm(x))
            w = inverse * (self.rows.combine(z) - z.sum() * c.mean)
            return scale * (self.rows.times(w) - self.rows.inner(c.mean, w) + c.rho * z.sum())

        x = lax.fori_loop(0, 20, multiply, 0.5 + jnp.sin(jnp.arange(n, dtype=self.y.dtype) ** 2))
        return 1 + (batch_size - 1) * jnp.minimum(1.1 * jnp.linalg.norm(x) / n, 1)
