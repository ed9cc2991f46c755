"""The slope, prox and conjugate of a user's convex function of one variable, entry by entry."""

from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from kernax.convex.brackets import Goal, Probe, chord, enclose, nudge
from kernax.core.arrays import Real, divide, epsilon, float_type
from kernax.core.parameters import Function
from kernax.core.roots import value_and_slope

LANDMARKS = (0.0, 0.5, -0.5, 1.5, -1.5, 0.01, -0.01, 5.0, -5.0, 20.0, -20.0, 1e3, -1e3, 1e6, -1e6)


def grid_points(per_octave: int) -> np.ndarray:
    """Increasing points, 2⁻²⁰ to 2²⁰ either side of 0. None is a round number."""
    distances = 1.0137 * 2 ** np.linspace(-20, 20, 40 * per_octave + 1)
    return np.concatenate([-distances[::-1], distances])


@jax.custom_jvp
def differentiated_as(value: Array, surrogate: Array) -> Array:
    """The value, with the derivatives of the surrogate, which is otherwise never computed."""
    return value


@differentiated_as.defjvp
def _(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    return differentiated_as(*primals), tangents[1]


def alike(*values: Real) -> list[Array]:
    """Float arrays of one shape and type."""
    arrays = [jnp.asarray(value) for value in values]
    dtype = float_type([a for a in arrays if not a.weak_type])
    return jnp.broadcast_arrays(*(a.astype(dtype) for a in arrays))


class Univariate(eqx.Module):
    """t ↦ fn(t), or t ↦ fn(y, t). Arguments are float arrays that y broadcasts against."""

    fn: Function
    y: Array | None = None

    def call(self, fn: Function, *args: Array) -> Array:
        """Apply one of the user's functions of single numbers."""
        targets = () if self.y is None else (self.y,)
        result = jnp.vectorize(lambda *args: fn(*args))(*targets, *args)
        return jnp.asarray(result, args[0].dtype)

    def raw(self, t: Array) -> Array:
        return self.call(self.fn, t)

    def raw_slope(self, t: Array) -> Array:
        return value_and_slope(self.raw, t)[1]

    @property
    def scale(self) -> Real:
        return 0.0 if self.y is None else jnp.abs(self.y)

    def either_side(self, t: Array) -> Array:
        step = nudge(t, self.scale)
        return jnp.stack([t - step, t + step])

    @jax.jit
    def value(self, t: Array) -> Array:
        """f(t), whose derivatives are right at branch points too."""
        value, sides = lax.stop_gradient(self.raw(t)), self.raw(self.either_side(t))
        return differentiated_as(value, _mean_of_finite(sides, sides))

    @jax.jit
    def slope(self, t: Array) -> Array:
        """f′(t); at a kink, the subgradient nearest to zero."""
        values, slopes = value_and_slope(self.raw, self.either_side(t))
        walled = jnp.isfinite(values[::-1]) & ~jnp.isfinite(values)
        low = jnp.where(walled[0], -jnp.inf, slopes[0])
        high = jnp.where(walled[1], jnp.inf, slopes[1])
        return differentiated_as(jnp.clip(0, low, high), _mean_of_finite(slopes, values))

    def anchor(self, like: Array) -> Array:
        """A point of the domain: of a few landmarks, the one where f is least."""
        if self.y is None:
            points = jnp.array(LANDMARKS, like.dtype) * 1.0137  # clear of any round wall
            values = self.raw(points)
            best = jnp.argmin(jnp.where(jnp.isnan(values), jnp.inf, values))
            # A narrow domain can lie between the landmarks.
            dense = jnp.asarray(grid_points(4), like.dtype)
            inside = jnp.isfinite(self.raw(dense))
            middle = dense[jnp.argmax(2 * jnp.cumsum(inside) >= inside.sum())]
            return jnp.where(jnp.isfinite(values[best]), points[best], middle)
        values = self.raw(jnp.stack([self.y, jnp.zeros_like(self.y)]))
        return jnp.where((values[0] <= values[1]) | jnp.isnan(values[1]), self.y, 0)

    def probe(self, t: Array, anchor: Array) -> Probe:
        first_order = partial(value_and_slope, self.raw)
        (value, slope), (_, curvature) = jax.jvp(first_order, (t,), (jnp.ones_like(t),))
        valid = jnp.isfinite(value) & jnp.isfinite(slope)
        wall = jnp.where(jnp.isnan(value), jnp.abs(t) < 30, (value == jnp.inf) & (slope == 0))
        return Probe(
            t,
            jnp.where(valid, value, jnp.where(wall, jnp.nan, jnp.inf)),
            jnp.where(valid, slope, jnp.where(t < anchor, -jnp.inf, jnp.inf)),
            jnp.where(valid & (curvature >= 0), curvature, 0),
        )

    @jax.jit
    def slopes(self, like: Array) -> tuple[Array, Array]:
        """The least and greatest slope, read as far out as f can be evaluated."""
        anchor = lax.stop_gradient(self).anchor(like)
        sides = jnp.array([-1, 1], like.dtype).reshape((2,) + (1,) * anchor.ndim)
        exp_limit = 0.7 * jnp.log(jnp.finfo(like.dtype).max)

        def pair(f: Univariate, distance: Array) -> Probe:
            return f.probe(anchor + sides * jnp.stack([distance / 2, distance]), anchor)

        def retreat(state: tuple[Array, ...]) -> tuple[Array, ...]:
            distance, *_, count = state
            at = pair(lax.stop_gradient(self), distance)
            overflows = at.overflows[1]
            unbounded = ~(jnp.abs(at.slope[1]) <= 1.001 * jnp.abs(at.slope[0]))
            unbounded |= jnp.isinf(at.slope[1])
            limit = jnp.where(unbounded, sides * jnp.inf, at.slope[1])
            distance = jnp.where(overflows, jnp.minimum(distance / 2, exp_limit), distance)
            return distance, limit, overflows.any(), count + 1

        far = jnp.abs(sides) * (1 + jnp.abs(anchor)) * epsilon(like.dtype) ** -0.75
        # In large units, f may not have reached its last piece by then.
        farther = far * epsilon(like.dtype) ** -0.75
        ends = anchor + sides * jnp.stack([far, farther])
        values, steep = map(jnp.abs, value_and_slope(lax.stop_gradient(self).raw, ends))
        bends = (steep[1] > 1.001 * steep[0]) & jnp.isfinite(values[1] + steep[1])
        far = jnp.where(bends, farther, far)
        state = (far, far, jnp.array(True), jnp.int32(0))
        distance, limits, *_ = lax.while_loop(lambda s: s[2] & (s[3] < 30), retreat, state)
        distance = jnp.where(jnp.isinf(limits), 0, distance)
        limits = differentiated_as(limits, self.raw_slope(anchor + sides * distance))
        return limits[0], limits[1]

    def search(self, u: Array, kappa: Array | None, centre: Array) -> tuple[Goal, Probe, Probe]:
        f, goal = lax.stop_gradient((self, Goal(u, kappa, centre, self.scale + 0 * centre)))
        anchor = f.anchor(centre)
        return goal, *enclose(partial(f.probe, anchor=anchor), goal, anchor)

    def minimiser(self, u: Array, kappa: Real, centre: Array, *found: Any) -> Array:
        """The point in a bracket, with its derivatives by the implicit function theorem."""
        goal, left, right = found
        width, jump = right.t - left.t, right.slope - left.slope
        overflows = left.overflows | right.overflows
        tight = goal.is_tight(left, right) & ~overflows
        smooth_jump = 8 * jnp.maximum(goal.stiffness(left), goal.stiffness(right)) * width
        noise = epsilon(width.dtype) ** 0.5 * (jnp.abs(left.slope) + jnp.abs(right.slope))
        wall, kink = tight & jnp.isinf(jump), tight & (jump > smooth_jump + noise)

        best = goal.better(left, right)
        t = best.t - divide(goal.residual(best), goal.stiffness(best))
        t = jnp.where(overflows, t, jnp.clip(t, left.t, right.t))  # past overflow, extrapolate
        t = jnp.where(kink, left.t + width / 2, jnp.where(wall, best.t, t))
        for round_point in (0.0,) if self.y is None else (0.0, lax.stop_gradient(self.y)):
            beside = ~wall & (jnp.abs(t - round_point) <= 1.5 * nudge(t, goal.scale))
            t = jnp.where(beside, round_point, t)  # so that a sparse prox has exact zeros
        t = jnp.where(jnp.isfinite(best.slope), t, jnp.nan)
        offsets = jnp.where(kink, jnp.stack([left.t, right.t]), self.either_side(t)) - t
        offsets = lax.stop_gradient(jnp.where(wall, 0, offsets))

        def condition(p: Array) -> Array:
            # A kink moves so that its two branches stay level. A wall is taken as fixed.
            values, slopes = value_and_slope(self.raw, p + offsets)
            stationary = jnp.mean(slopes, 0) - u + kappa * (p - centre)
            return jnp.where(wall, p, jnp.where(kink, values[1] - values[0], stationary))

        return lax.custom_root(
            condition,
            t,
            lambda _, t: t,
            lambda linear, b: b * divide(1.0, linear(jnp.ones_like(b))),
        )

    @jax.jit
    def prox(self, x: Array, step: Array) -> Array:
        zero = jnp.zeros_like(x)
        return self.minimiser(zero, 1 / step, x, *self.search(zero, 1 / step, x))

    @jax.jit
    def conjugate_prox(self, u: Array, step: Array) -> Array:
        """Moreau's identity, held between two slopes of f, and so inside the domain of f*."""
        zero, x = jnp.zeros_like(u), u / step
        goal, left, right = self.search(zero, step, x)
        v = u - step * self.minimiser(zero, step, x, goal, left, right)
        low = jnp.where(left.overflows, right.slope, left.slope)
        high = jnp.where(right.overflows, left.slope, right.slope)
        return differentiated_as(jnp.clip(v, low, high), v)

    @jax.jit
    def conjugate_slope(self, u: Array) -> Array:
        """A t at which f has slope u."""
        start = self.anchor(u) + jnp.zeros_like(u)
        return self.minimiser(u, 0.0, start, *self.search(u, None, start))

    @jax.jit
    def conjugate(self, u: Array) -> Array:
        """An upper bound on f*(u), tight up to rounding."""
        return self.supremum(u, self.anchor(u) + jnp.zeros_like(u), 0.0, 0.0)

    @jax.jit
    def fenchel_young(self, t: Array, u: Array) -> Array:
        """The same for f(t) + f*(u) − ut. Near a solution the search ends where it starts, at t."""
        level = self.value(t)
        term = self.supremum(u, t, t, level)
        term = differentiated_as(jnp.maximum(term, 0), term)
        return jnp.where(level == jnp.inf, jnp.inf, term)

    def supremum(self, u: Array, start: Array, origin: Real, level: Real) -> Array:
        found = self.search(u, None, start)
        bound = chord(*found, *lax.stop_gradient((origin, level)))
        t = self.minimiser(u, 0.0, start, *found)
        t = jnp.where(jnp.isfinite(bound), t, lax.stop_gradient(start))
        return differentiated_as(bound, u * (t - origin) - (self.value(t) - level))


def _mean_of_finite(sides: Array, values: Array) -> Array:
    return jnp.mean(jnp.where(jnp.isfinite(values), sides, sides[::-1]), 0)
