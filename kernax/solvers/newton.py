"""Newton's method on the primal of a kernel problem, for any loss.

A loss with kinks is smoothed about a dual point, which then moves to the smoothed problem's
solution as the smoothing shrinks: the augmented Lagrangian method, with semismooth Newton steps.
"""

from typing import ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from kernax.core.arrays import divide, epsilon
from kernax.core.parameters import whole_number
from kernax.core.roots import root_between, root_near, value_and_slope
from kernax.linalg.kernel_system import Curvature, affordable_rank
from kernax.problems.base import Iterate, Problem
from kernax.problems.kernel import KernelProblem
from kernax.solvers.base import Solver
from kernax.solvers.columns import SingleTarget
from kernax.solvers.ridge import curvature_of

import os
DENSE_ROWS = 1000
EFF=float(os.environ.get("NEFF",3))
FORCE=float(os.environ.get("FORCE",0.01))


class Smoothing(NamedTuple):
    """ℓ* gains (width/2)(u − centre)²."""

    centre: Array
    width: Array

    def multipliers(self, problem: KernelProblem, t: Array) -> Array:
        """z = −s × the smoothed loss's slope at t."""
        if problem.loss.smooth:
            return problem.multipliers(t)
        step = 1 / self.width
        return -problem.weigh(problem.loss.conjugate_prox(problem.y, self.centre + step * t, step))


class NewtonState(NamedTuple):
    curvature: Curvature
    smoothing: Smoothing
    a: Array
    b: Array
    fitted: Array
    forcing: Array  # how closely the next step's system is solved


class Newton(SingleTarget):
    rank: int | None = eqx.field(static=True)
    direct: bool | None = eqx.field(static=True)
    float32_blocks: bool = eqx.field(static=True)

    default_steps: ClassVar[int] = 1000
    patience: ClassVar[int | None] = 15

    def init(self, problem: KernelProblem, start: Iterate, key: Array) -> NewtonState:
        n = len(problem.y)
        direct = n <= DENSE_ROWS if self.direct is None else self.direct
        rank = None if direct else min(n, self.rank or affordable_rank(n, problem.dtype, effort=EFF))
        t = start.fitted + start.intercept
        # The width at which a typical slope moves a prediction by a typical miss.
        width = divide(problem.weigh(abs(problem.y - t)).sum(), abs(problem.multipliers(t)).sum())
        smoothing = Smoothing(problem.slopes(start.dual), jnp.where(width > 0, width, 1))
        curvature = curvature_of(problem, rank, self.float32_blocks and not direct)
        forcing = jnp.asarray(FORCE, problem.dtype)
        return NewtonState(curvature, smoothing, start.coef, start.intercept, start.fitted, forcing)

    def resume(self, problem: KernelProblem, state: NewtonState, exact: Iterate) -> NewtonState:
        return state._replace(fitted=exact.fitted)

    def read(self, problem: KernelProblem, state: NewtonState) -> Iterate:
        lam, a = problem.lam, state.a
        z = problem.feasible(lam * a)
        correlation = lam * state.fitted + state.curvature.times(z - lam * a)
        return Iterate(a, state.b, z, state.fitted, correlation)

    def step(self, problem: KernelProblem, state: NewtonState, key: Array) -> NewtonState:
        curvature, smoothing, a, b, fitted, forcing = state
        lam = problem.lam

        def multipliers(t: Array) -> Array:
            return smoothing.multipliers(problem, t)

        if problem.intercept:
            miss = abs(problem.y - fitted - b).mean()
            b = root_near(
                lambda b: -multipliers(fitted + b).sum(), b, miss, epsilon(problem.dtype) * miss
            )
        t = fitted + b
        z, w = value_and_slope(multipliers, t)
        w = jnp.where(-w * abs(curvature.diagonal) > 1e-6 * lam, -w, 0)

        # λ(a + Δa) = z − w·Δt. Where the loss is flat that fixes Δa, and the rest is a ridge fit.
        excess = z - lam * a
        da = jnp.where(w == 0, excess / lam, 0)
        if problem.intercept:
            spare = (jnp.arange(len(a)) == jnp.argmax(w)) & (w > 0)
            da -= spare * jnp.sum(a + da)
        image = curvature.times(da)
        system = curvature.system(w, lam, problem.intercept)
        residual = divide(excess, w) - image - system.shift(da)
        size = jnp.sum(divide(excess**2, jnp.maximum(w, 0.01*problem.weights))) / 2
        search = system.solve(system.start(residual, da, image), forcing * size, max_steps=100)
        da, image = search.x, search.image
        db = search.multiplier
        if problem.intercept:
            db += divide(jnp.sum(w * search.residual), w.sum())

        def slope(length: Array) -> Array:
            dt = image + db
            return lam * jnp.sum(image * (a + length * da)) - jnp.sum(dt * multipliers(t + length * dt))

        one = jnp.ones((), problem.dtype)
        descent = -slope(0 * one)
        length = root_between(slope, 0 * one, one, one, atol=1e-4)
        noise = 100 * epsilon(problem.dtype) * jnp.sum(abs(z * t))
        length = jnp.where((length > 0.9) | (abs(descent) + abs(slope(one)) <= noise), 1, length)
        a = jnp.where((w == 0) & (length == 1), z / lam, a + length * da)
        b, fitted = b + length * db, fitted + length * image
        forcing = jnp.where(length < 0.5, forcing / 10, jnp.minimum(3 * forcing, FORCE))

        if not problem.loss.smooth:
            centre = problem.slopes(multipliers(fitted + b))
            moved = smoothing.width * problem.weigh((centre - smoothing.centre) ** 2).sum()
            settled = descent <= float(os.environ.get("SET",0.1)) * moved + noise
            smoothing = Smoothing(
                jnp.where(settled, centre, smoothing.centre),
                jnp.where(settled, smoothing.width / float(os.environ.get("SHR",3)), smoothing.width),
            )
        return NewtonState(curvature, smoothing, a, b, fitted, forcing)


def newton(direct=None, rank: int | None = None, *, float32_blocks: bool = False) -> Solver:
    return Newton(rank, direct, float32_blocks)
