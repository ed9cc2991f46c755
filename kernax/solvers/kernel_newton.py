"""Newton's method for a kernel problem: each step is a weighted kernel ridge fit."""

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
from kernax.solvers.smoothing import Smoothing

import os
DENSE_ROWS = 1000
EFF=float(os.environ.get("NEFF",3))
FORCE=float(os.environ.get("FORCE",0.01))


class NewtonState(NamedTuple):
    curvature: Curvature
    smoothing: Smoothing
    a: Array
    b: Array
    fitted: Array
    forcing: Array  # how closely the next step's system is solved


class KernelNewton(SingleTarget):
    rank: int | None = eqx.field(static=True)
    direct: bool | None = eqx.field(static=True)
    float32_blocks: bool = eqx.field(static=True)

    default_steps: ClassVar[int] = 1000
    patience: ClassVar[int | None] = 15

    def init(self, problem: KernelProblem, start: Iterate, key: Array) -> NewtonState:
        n = len(problem.y)
        direct = n <= DENSE_ROWS if self.direct is None else self.direct
        rank = None if direct else min(n, self.rank or affordable_rank(n, problem.dtype, effort=EFF))
        smoothing = Smoothing.around(problem, start)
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

        b = smoothing.intercept(problem, fitted, b)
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

        smoothing = smoothing.after(problem, fitted + b, descent - noise)
        return NewtonState(curvature, smoothing, a, b, fitted, forcing)
