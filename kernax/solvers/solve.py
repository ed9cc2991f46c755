"""`solve`: the driver's chunks, looped by the host when eager and by `while_loop` when traced."""

import time
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from kernax.core.arrays import DType, Real, is_traced
from kernax.core.inputs import FLOAT64_ADVICE
from kernax.core.parameters import enforce, known, non_negative, scalar, whole_number
from kernax.problems.base import Iterate, Problem
from kernax.problems.objectives import as_iterate, check_problem
from kernax.problems.solution import ConvergenceWarning, Solution, Status
from kernax.solvers import driver
from kernax.solvers.base import Solver
from kernax.solvers.choice import Stage, plan
from kernax.solvers.driver import RUNNING, Record, Run, Settings
from kernax.solvers.progress import ProgressBar

MOST_STEPS = 2**30
CHUNK_SECONDS = 0.25  # how long the host leaves a solve alone, and so how soon Ctrl-C acts

_opening = jax.jit(driver.opening)
_begin = jax.jit(driver.begin)
_advance = jax.jit(driver.advance, donate_argnames="run")
_closing = jax.jit(driver.closing)


def solve(
    problem: Problem,
    solver: Solver | None = None,
    *,
    tol: Real = None,
    max_steps: Real = None,
    key: Array | None = None,
    init: Solution | None = None,
    progress: bool = False,
) -> Solution:
    """Solve until gap ≤ tol·max(|P|, |D|), with the gap recomputed in float64.

    Without a `solver`, the fastest that fits is chosen. `tol` is by default 1e-6 in float64
    and 1e-4 in float32. `init` is an earlier solution of the same shapes. `progress` draws a
    bar on standard error. An eager solve that ends without a certificate warns; a traced one
    has only its `status` to say so.

    >>> X, y = [0.0, 1.0, 2.0, 3.0], [-1, -1, 1, 1]
    >>> problem = kx.kernel_problem(kx.kernels.linear(), X, y, kx.losses.hinge(), 0.1, intercept=True)
    >>> solution = kx.solve(problem)
    >>> print(solution.converged, f"{solution.primal_value:.3f} {solution.intercept:.3f}")
    True 0.200 -3.000
    """
    check_problem(problem)
    stages = plan(problem, solver)
    if max_steps is None:
        max_steps = sum(stage.steps for stage in stages)
    else:
        stages[-1] = stages[-1]._replace(steps=MOST_STEPS)
    settings = Settings(as_tolerance(tol, problem.dtype), _as_limit(max_steps), as_seed(key))
    return _solve(problem, stages, as_start(problem, init), settings, progress)


def as_tolerance(tol: Real, dtype: DType) -> Real:
    tol = scalar((1e-6 if dtype == np.float64 else 1e-4) if tol is None else tol, "tol")
    enforce([non_negative(tol, "tol")])
    return tol


def as_seed(key: Array | None) -> Any:
    if key is None:
        return np.zeros(2, np.uint32)
    if not hasattr(key, "dtype") or jnp.issubdtype(key.dtype, jnp.signedinteger):
        raise TypeError(f"key must be a JAX key such as jax.random.key(0), not {key!r}.")
    return jax.random.key_data(key)[-2:]


def as_start(problem: Problem, init: Solution | None) -> Iterate | None:
    if init is None:
        return None
    if not isinstance(init, Solution):
        raise TypeError(f"init must be an earlier Solution, not a {type(init).__name__}.")
    return as_iterate(problem, coef=init.coef, intercept=init.intercept, dual=init.dual)


def _as_limit(max_steps: Real) -> Real:
    if is_traced(max_steps):
        return jnp.asarray(max_steps, jnp.int32)
    return np.int32(min(whole_number(max_steps, "max_steps"), MOST_STEPS))


def _solve(
    problem: Problem, stages: list[Stage], start: Iterate | None, settings: Settings, progress: bool
) -> Solution:
    record = _opening(problem, start)
    if is_traced((record, stages, settings)):
        return _traced(problem, stages, record, settings)
    with ProgressBar(settings.tol, shown=progress) as bar:
        for solver, budget in stages:
            run = _begin(problem, solver, record, settings, np.int32(budget))
            record = _hosted(problem, solver, run, settings, bar)
            if not _may_improve(jax.tree.map(known, record), settings):
                break
    solution = _closing(problem, record)
    if not solution.converged:
        warnings.warn(_explain(solution, settings), ConvergenceWarning, stacklevel=3)
    return solution


def _hosted(
    problem: Problem, solver: Solver, run: Run, settings: Settings, bar: ProgressBar
) -> Record:
    chunk = 64 if run.point.dual.size <= 1000 else 1
    while int(run.record.status) == RUNNING:
        began = time.perf_counter()
        run = jax.block_until_ready(_advance(problem, solver, run, settings, np.int32(chunk)))
        growth = min(4, CHUNK_SECONDS / (time.perf_counter() - began))
        chunk = min(max(1, int(growth * chunk)), 10**6)
        bar.show(run.record.history)
    return run.record


@jax.jit
def _traced(problem: Problem, stages: list[Stage], record: Record, settings: Settings) -> Solution:
    for solver, budget in stages:

        def stage(record: Record, solver: Solver = solver, budget: Real = budget) -> Record:
            return lax.while_loop(
                lambda run: run.record.status == RUNNING,
                lambda run: driver.advance(problem, solver, run, settings, MOST_STEPS),
                driver.begin(problem, solver, record, settings, jnp.int32(budget)),
            ).record

        # A loop of one turn at most: under vmap a cond would run the stage for every batch.
        record, _ = lax.while_loop(
            lambda s: s[1] & _may_improve(s[0], settings),
            lambda s, stage=stage: (stage(s[0]), False),
            (record, True),
        )
    return driver.closing(problem, record)


def _may_improve(record: Record, settings: Settings) -> Any:
    settled = (record.status == Status.CONVERGED) | (record.status == Status.INVALID_INPUT)
    return (record.status == RUNNING) | ~settled & (record.steps < settings.max_steps)


def _explain(solution: Solution, settings: Settings) -> str:
    status = Status(int(solution.status))
    wider = FLOAT64_ADVICE + " and pass float64 data, " if solution.gap.dtype != np.float64 else ""
    advice = {
        Status.STEP_LIMIT: "Raise max_steps, or go on from here with init=solution",
        Status.PRECISION_LIMIT: f"Rounding stops it: {wider}raise tol or lam, or scale the features",
        Status.NON_FINITE: "A value became NaN or infinite: check the kernel, the loss and any "
        "step size, or scale the data",
        Status.INVALID_INPUT: "The problem holds an invalid value, such as NaN or a negative weight",
        Status.INDEFINITE_KERNEL: "The kernel is not symmetric positive semi-definite on these "
        "points, so the gap proves nothing",
    }[status]
    return (
        f"No certificate after {solution.steps} steps ({status.name.lower().replace('_', ' ')}): "
        f"gap {solution.gap:.3g}, primal {solution.primal_value:.6g}, tol {settings.tol:g}. {advice}."
    )
