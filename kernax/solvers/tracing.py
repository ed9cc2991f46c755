"""`trace`: a fixed number of steps, with the objectives after each."""

import functools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from kernax.core.arrays import is_traced
from kernax.core.parameters import whole_number
from kernax.problems.base import Iterate, Problem
from kernax.problems.certificate import audit
from kernax.problems.objectives import check_problem
from kernax.solvers import driver
from kernax.solvers.base import Solver
from kernax.solvers.choice import plan
from kernax.solvers.solve import as_seed

Recorder = Callable[[Problem, Iterate], Any]


class Trace(NamedTuple):
    """One entry for each step. `seconds` is the running total, and None when traced."""

    primal: Array
    dual: Array
    gap: Array
    record: Any = None
    seconds: Any = None


def trace(
    problem: Problem,
    solver: Solver | None,
    steps: int,
    key: Array | None = None,
    record: Recorder | None = None,
) -> Trace:
    """Run exactly `steps` steps, and return arrays of that length. It never warns.

    Each entry is computed as a certificate is. `record(problem, point)` may compute any pytree
    from the point's `coef`, `intercept` and `dual`. Called eagerly, the result has `seconds`:
    the time in the solver alone, without compilation or the cost of the gap.

    >>> problem = kx.kernel_problem(kx.kernels.rbf(), [0.0, 1.0], [-1, 1], kx.losses.logistic(), 1)
    >>> gaps = kx.trace(problem, kx.solvers.newton(), 4).gap
    >>> gaps.shape, bool(gaps[-1] < 1e-12)
    ((4,), True)
    """
    check_problem(problem)
    steps, solver = whole_number(steps, "steps", least=1), plan(problem, solver)[0].solver
    settings = driver.Settings(0.0, 0, as_seed(key))
    state = _init(problem, solver, settings)
    if is_traced((state, settings)):
        return _scan(problem, solver, settings, state, steps, record)

    # That call and this one compile, so that the timed ones do not.
    jax.block_until_ready(_step(problem, solver, settings, state, 1))
    state, seconds = _timed(_init, problem, solver, settings)
    entries = []
    for step in range(1, steps + 1):
        state, elapsed = _timed(_step, problem, solver, settings, state, step)
        seconds += elapsed
        entry = jax.device_get(_measure(problem, solver, state, record))
        entries.append(entry._replace(seconds=seconds))
    return jax.tree.map(lambda *column: jnp.asarray(np.stack(column)), *entries)


def _timed(fn: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    began = time.perf_counter()
    result = jax.block_until_ready(fn(*args))
    return result, time.perf_counter() - began


@jax.jit
def _init(problem: Problem, solver: Solver, settings: driver.Settings) -> Any:
    start = driver.opening(problem, None).point
    return solver.fit_to(problem).init(problem, start, settings.key(0))


@jax.jit
def _step(
    problem: Problem, solver: Solver, settings: driver.Settings, state: Any, step: Any
) -> Any:
    return solver.fit_to(problem).step(problem, state, settings.key(step))


@functools.partial(jax.jit, static_argnames="record")
def _measure(problem: Problem, solver: Solver, state: Any, record: Recorder | None) -> Trace:
    point, values, _ = audit(problem, driver.observe(problem, solver, state)[0], tol=1e-10)
    return Trace(*values, record=None if record is None else record(problem, point))


@functools.partial(jax.jit, static_argnames=("steps", "record"))
def _scan(
    problem: Problem,
    solver: Solver,
    settings: driver.Settings,
    state: Any,
    steps: int,
    record: Recorder | None,
) -> Trace:
    def advance(state: Any, step: Array) -> tuple[Any, Trace]:
        state = _step(problem, solver, settings, state, step)
        return state, _measure(problem, solver, state, record)

    return lax.scan(advance, state, jnp.arange(1, steps + 1))[1]
