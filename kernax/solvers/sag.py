"""SAG (Schmidt, Le Roux and Bach, 2017) and SAGA (Defazio, Bach and Lacoste-Julien, 2014).

Row i's gradient is −zᵢxᵢ, so the table of past gradients is one number a row, and its sum is −Xᵀz.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from kernax.core.arrays import Real
from kernax.core.loops import at, put, tight_loop
from kernax.core.parameters import Checked, Requirement, enforce, known, positive, scalar
from kernax.operators.rows import rows_of
from kernax.problems.base import Iterate, Problem
from kernax.problems.linear import LinearProblem
from kernax.solvers.base import Solver
from kernax.solvers.primal_rows import Frame, check_curvature, check_linear, frame_of
from kernax.solvers.sampling import visits


class Table(NamedTuple):
    z: Array  # −sᵢℓ′ at each row's last visit
    combined: Array  # Xᵀz
    total: Array  # Σz


class State(NamedTuple):
    w: Array
    b: Array
    table: Table
    step_size: Array
    frame: Frame | None


class AverageGradient(Solver, Checked):
    step_size: Real
    unbiased: bool = eqx.field(static=True)  # SAGA

    def init(self, problem: LinearProblem, start: Iterate, key: Array) -> State:
        frame, size = frame_of(problem)
        safe = 1 / ((3 if self.unbiased else 1) * problem.smoothness * size)
        step_size = jnp.asarray(safe if self.step_size is None else self.step_size, problem.dtype)
        table = Table(start.dual, start.correlation, start.dual.sum(0))
        return State(start.coef, start.intercept, table, step_size, frame)

    def step(self, problem: LinearProblem, state: State, key: Array) -> State:
        n, rows, eta, frame = len(problem.y), rows_of(problem.design), *state[3:]
        order = visits("uniform", key, n)
        # SAG adds the news of a row once, and SAGA n times, which is unbiased.
        emphasis = n if self.unbiased else 1

        def visit(k: Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
            w, b, (z, combined, total), old = carry
            i = at(order, k)
            s, t = at(problem.weights, i), rows.dot(i, w) + b
            new = jnp.where(s > 0, -s * problem.loss.derivative(at(problem.y, i), t), 0)
            change, z = new - old, put(z, i, new)
            combined = rows.add(i, change, combined)
            pull = rows.add(i, (emphasis - 1) * change, combined) if self.unbiased else combined
            if frame is None:
                w = problem.penalty.prox(w + eta * pull, eta)
            else:
                slope, total = total + emphasis * change, total + change
                moved = problem.penalty.prox(w + eta * frame.tilted(pull, slope), eta)
                w, b = moved, frame.intercept(b, -eta * slope, moved - w)
            return w, b, Table(z, combined, total), at(z, at(order, k + 1))

        carry = (*state[:3], at(state.table.z, order[0]))
        w, b, table, _ = tight_loop(rows.visit, order, n, visit, carry)
        return state._replace(w=w, b=b, table=table)

    def read(self, problem: LinearProblem, state: State) -> Iterate:
        return Iterate(state.w, state.b)

    def resume(self, problem: LinearProblem, state: State, exact: Iterate) -> State:
        z = state.table.z  # its running sums gather rounding errors
        return state._replace(table=Table(z, problem.adjoint(z), z.sum(0)))

    def check(self, problem: Problem) -> None:
        name = "saga" if self.unbiased else "sag"
        problem = check_linear(problem, name, "solvers.sdca() or solve(problem)")
        if not problem.loss.smooth:
            raise ValueError(
                f"{name} needs a smooth loss, since a stored gradient goes stale at a kink; "
                "use solvers.sdca()."
            )
        if self.step_size is None:
            check_curvature(problem, name, "step_size")
        if not self.unbiased:
            message = "sag needs a smooth penalty, such as l2(lam); use solvers.saga()."
            enforce([(known(problem.penalty.smoothness) < jnp.inf, message)])

    def requirements(self) -> Iterable[Requirement]:
        if self.step_size is not None:
            yield positive(self.step_size, "step_size")


def sag(step_size: Real = None) -> Solver:
    """Stochastic average gradient, for a linear problem with a smooth loss and a smooth penalty.

    A step is a pass of n visits to random rows. Each renews zᵢ = −sᵢℓ′(xᵢ·w), and then sets
    w ← prox(w + η·Xᵀz), with the prox of η·g. The step size η is by default 1/L, where
    L = n·max sᵢ‖xᵢ‖² times the loss's smoothness.

    >>> problem = kx.linear_problem([1.0, 2.0], [2.0, 2.0], kx.losses.squared(), kx.convex.l2(1))
    >>> kx.solve(problem, kx.solvers.sag()).coef.round(2).tolist()
    [1.0]
    """
    return AverageGradient(None if step_size is None else scalar(step_size, "step_size"), False)


def saga(step_size: Real = None) -> Solver:
    """SAGA, for a linear problem with a smooth loss and any penalty.

    A step is a pass of n visits to random rows. Each finds the change Δ in zᵢ = −sᵢℓ′(xᵢ·w), sets
    w ← prox(w + η·(Xᵀz + nΔxᵢ)), and then renews zᵢ. η is by default 1/(3L), with L as in `sag`.

    >>> problem = kx.linear_problem([1.0, 2.0], [2.0, 2.0], kx.losses.squared(), kx.convex.l1(1))
    >>> kx.solve(problem, kx.solvers.saga()).coef.round(2).tolist()
    [1.0]
    """
    return AverageGradient(None if step_size is None else scalar(step_size, "step_size"), True)
