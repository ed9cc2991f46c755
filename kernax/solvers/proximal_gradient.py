"""Accelerated proximal gradient (FISTA), with restarts, on the primal or on the dual."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax

from kernax.convex.base import Convex
from kernax.convex.penalties import SquaredNorm
from kernax.core.arrays import choose, divide, epsilon, is_traced
from kernax.core.parameters import whole_number
from kernax.problems.fenchel import FenchelProblem
from kernax.solvers.base import Solver
from kernax.solvers.composite import Composite, squared_length
from kernax.solvers.first_order import FirstOrder


class Side(NamedTuple):
    """The primal or the dual, as the task of minimising h(Bv) + r(v)."""

    forward: Callable[[Array], Array]  # B
    adjoint: Callable[[Array], Array]
    gradient: Callable[[Array], Array]  # of h
    prox: Callable[[Array, Array], Array]  # of r
    metric: Array


class Descent(NamedTuple):
    v: Array
    image: Array  # Bv
    previous: tuple[Array, Array]
    age: Array  # iterations since the last restart
    step: Array


class ProximalGradient(FirstOrder):
    side: str | None = eqx.field(static=True)
    accelerated: bool = eqx.field(static=True)

    def on_primal(self, problem: Any) -> bool:
        return _first_term(problem).smooth if self.side is None else self.side == "primal"

    def check(self, problem: Any) -> None:
        super().check(problem)
        primal_fits = _first_term(problem).smooth
        dual_fits = has_smooth_conjugate(problem.regulariser)
        if primal_fits if self.on_primal(problem) else dual_fits:
            return
        f, g = ("f", "g") if isinstance(problem, FenchelProblem) else ("loss", "penalty")
        needs = {
            "primal": f"on the primal needs a smooth {f}",
            "dual": f"on the dual needs a strongly convex {g}",
            None: f"needs a smooth {f} or a strongly convex {g}",
        }[self.side]
        other = f'proximal_gradient("{"primal" if primal_fits else "dual"}")'
        other = other if primal_fits or dual_fits else "primal_dual()"
        raise ValueError(
            f"proximal_gradient {needs}, which this problem lacks; use solvers.{other}."
        )

    def start(self, form: Composite, x: Array, z: Array) -> Descent:
        problem, (_, metric, _, norm) = form.problem, form.geometry
        if self.on_primal(problem):
            v, curvature = x, _first_term(problem).smoothness
        else:
            v, curvature = z, problem.regulariser.dual().smoothness / form.split(metric)[0].min()
        image, step = self._side(form).forward(v), divide(1.0, curvature * norm**2)
        step = jnp.where(step > 0, step, 1).astype(v.dtype)  # any will do if no constant is known
        return Descent(v, image, (v, image), jnp.zeros_like(step), step)

    def advance(self, form: Composite, state: Descent) -> tuple[Descent, Array, Array]:
        side = self._side(form)
        state = lax.fori_loop(0, self.iterations, lambda _, s: self._iterate(side, s), state)
        slope = side.gradient(state.image)
        if self.on_primal(form.problem):
            return state, state.v, -slope
        return state, slope, state.v

    def read(self, problem: Any, state: Any) -> Any:
        point = super().read(problem, state)
        return point if self.on_primal(problem) else point._replace(intercept=None)

    def _iterate(self, side: Side, state: Descent) -> Descent:
        v, image, (last, last_image), age, step = state
        momentum = self.accelerated * age / (age + 3)
        ahead, ahead_image = v + momentum * (v - last), image + momentum * (image - last_image)
        slope = side.gradient(ahead_image)
        new = side.prox(ahead - step * side.metric * side.adjoint(slope), step)
        new_image = side.forward(new)

        # A step is too long if h curves along it by more than 1/step, beyond any rounding.
        turn = side.gradient(new_image) - slope
        bend = step * jnp.sum(turn * (new_image - ahead_image))
        noise = 4 * epsilon(v.dtype) * step * jnp.sum(abs(turn * ahead_image))
        room = squared_length(new - ahead, side.metric)
        fits = (bend <= room + noise) & jnp.isfinite(bend)

        uphill = jnp.sum(divide((ahead - new) * (new - v), side.metric)) > 0
        longer = jnp.where(bend + noise < room / 2, 1.1 * step, step)
        taken = Descent(new, new_image, (v, image), jnp.where(uphill, 0, age + 1), longer)
        # Momentum alone may have led to an overflow, which no shorter step would mend.
        retry = state._replace(step=step / 2, age=jnp.where(jnp.isfinite(bend), age, 0))
        return choose(fits, taken, retry)

    def _side(self, form: Composite) -> Side:
        _, primal_metric, dual_metric, _ = form.geometry
        if self.on_primal(form.problem):
            slope = form.problem.multipliers
            return Side(form.forward, form.adjoint, lambda t: -slope(t), form.prox, primal_metric)
        return Side(
            form.adjoint, form.forward, form.G.dual().gradient, form.balanced_prox, dual_metric
        )


def _first_term(problem: Any) -> Any:
    return problem.f if isinstance(problem, FenchelProblem) else problem.loss


def has_smooth_conjugate(g: Convex) -> bool:
    """Whether g is strongly convex; one whose strength is traced is taken to be."""
    mu = g.strong_convexity
    return is_traced(mu) or bool(mu > 0) or g.strongly_convex and not isinstance(g, SquaredNorm)


def proximal_gradient(
    side: str | None = None, *, accelerated: bool = True, iterations: int = 10
) -> Solver:
    """FISTA for a Fenchel or linear problem: w ← prox(v − τAᵀ∇f(Av)), with v extrapolated from w.

    `side` is "primal", for a smooth f or loss, or "dual", for a strongly convex g; by default
    the first that fits. The step τ is found by backtracking, and momentum restarts when it points
    uphill. Without `accelerated` there is none (ISTA). A step of a solve is `iterations` of these.

    >>> problem = kx.linear_problem([[1.0]], [2.0], kx.losses.squared(), kx.convex.l1(0.5))
    >>> kx.solve(problem, kx.solvers.proximal_gradient()).coef.round(2).tolist()
    [1.5]
    """
    if side not in (None, "primal", "dual"):
        raise ValueError(f'side must be "primal", "dual" or None, not {side!r}.')
    return ProximalGradient(
        whole_number(iterations, "iterations", least=1), side, bool(accelerated)
    )
