"""Newton's method for a kernel problem: each step is a weighted kernel ridge fit."""

from typing import ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from kernax.core.arrays import divide, epsilon
from kernax.core.roots import root_between, value_and_slope
from kernax.linalg.kernel_system import Curvature, affordable_rank
from kernax.problems.base import Iterate, Problem
from kernax.problems.kernel import KernelProblem
from kernax.solvers.columns import SingleTarget
from kernax.solvers.ridge import check_storable, curvature_of
from kernax.solvers.smoothing import Smoothing

DIRECT_ROWS = 1000
FORCING = 0.01  # conjugate gradients stop at this share of their first error, or less


class NewtonState(NamedTuple):
    curvature: Curvature
    smoothing: Smoothing
    a: Array
    b: Array
    fitted: Array
    forcing: Array


class KernelNewton(SingleTarget):
    rank: int | None = eqx.field(static=True)
    direct: bool | None = eqx.field(static=True)
    float32_blocks: bool = eqx.field(static=True)

    default_steps: ClassVar[int] = 1000
    patience: ClassVar[int | None] = 15

    def check(self, problem: Problem) -> None:
        if not isinstance(problem, KernelProblem):
            raise ValueError("This form of Newton's method is for kernel problems.")
        if self.direct:
            check_storable(problem, "solvers.newton(direct=False)")

    def init(self, problem: KernelProblem, start: Iterate, key: Array) -> NewtonState:
        n = len(problem.y)
        if n <= DIRECT_ROWS if self.direct is None else self.direct:
            curvature = curvature_of(problem, rank=None)
        else:
            rank = min(n, self.rank or affordable_rank(n, problem.dtype, effort=3))
            curvature = curvature_of(problem, rank, self.float32_blocks)
        smoothing, forcing = Smoothing.around(problem, start), jnp.asarray(FORCING, problem.dtype)
        return NewtonState(curvature, smoothing, start.coef, start.intercept, start.fitted, forcing)

    def resume(self, problem: KernelProblem, state: NewtonState, exact: Iterate) -> NewtonState:
        return state._replace(fitted=exact.fitted)

    def read(self, problem: KernelProblem, state: NewtonState) -> Iterate:
        z = problem.feasible(problem.lam * state.a)
        excess = state.curvature.times(problem.excess(state.a, z))
        return Iterate(state.a, state.b, z, state.fitted, problem.lam * state.fitted + excess)

    def step(self, problem: KernelProblem, state: NewtonState, key: Array) -> NewtonState:
        curvature, smoothing, a, b, fitted, forcing = state
        b = smoothing.intercept(problem, fitted, b)
        t = fitted + b
        z, bend = value_and_slope(lambda t: smoothing.multipliers(problem, t), t)
        # A row is flat if its curvature is lost beside both the penalty's and the other rows'.
        counts = (-bend * abs(curvature.diagonal) > 1e-6 * problem.lam) | (bend < 1e-6 * bend.min())
        w = jnp.where(counts, -bend, 0)
        da, db, image = _direction(problem, state, z, w)

        def slope(length: Array) -> Array:
            dt = image + db
            pull = smoothing.multipliers(problem, t + length * dt)
            return problem.lam * jnp.sum(image * (a + length * da)) - jnp.sum(dt * pull)

        zero, one = jnp.zeros_like(b), jnp.ones_like(b)
        descent, length = -slope(zero), root_between(slope, zero, one, one)
        # A full step also mends the part of a that K does not see, which the search cannot.
        noise = 100 * epsilon(problem.dtype) * jnp.sum(abs(z * t))
        length = jnp.where((length > 0.9) | (abs(descent) + abs(slope(one)) <= noise), 1, length)
        a = jnp.where((w == 0) & (length == 1), divide(z, problem.lam), a + length * da)
        b, fitted = b + length * db, fitted + length * image
        # A short step may come of a loosely solved system.
        forcing = jnp.clip(jnp.where(length < 0.5, forcing / 10, 3 * forcing), 1e-12, FORCING)
        smoothing = smoothing.after(problem, fitted + b, descent - noise)
        return NewtonState(curvature, smoothing, a, b, fitted, forcing)


def _direction(
    problem: KernelProblem, state: NewtonState, z: Array, w: Array
) -> tuple[Array, Array, Array]:
    """Δa, Δb and KΔa such that λ(a + Δa) = z − w·(KΔa + Δb) and, with an intercept, Σa = 0."""
    excess = z - problem.lam * state.a
    da = jnp.where(w == 0, divide(excess, problem.lam), 0)  # where the loss is flat, that is all
    if problem.intercept:
        stiffest = (jnp.arange(len(w)) == jnp.argmax(w)) & (w > 0)
        da -= stiffest * jnp.sum(state.a + da)
    image = state.curvature.times(da)
    system = state.curvature.system(w, problem.lam, problem.intercept)
    residual = divide(excess, w) - image - system.shift(da)
    # Nearly flat rows would swamp the measure of the error, though the first step settles them.
    error = jnp.sum(divide(excess**2, jnp.maximum(w, w.max() / 25))) / 2
    search = system.solve(system.start(residual, da, image), state.forcing * error, max_steps=100)
    db = search.multiplier
    if problem.intercept:
        db += divide(jnp.sum(w * search.residual), w.sum())
    return search.x, db, search.image
