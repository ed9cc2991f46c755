"""`solve`: the driver's chunks, looped by the host when eager and by `while_loop` when traced."""

import time
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from kernax.core.arrays import DType, Real, is_traced, is_tracing
from kernax.core.inputs import FLOAT64_ADVICE
from kernax.core.parameters import enforce, known, non_negative, scalar, whole_number
from kernax.derivatives.implicit import Outcome, with_derivatives
from kernax.problems.base import Iterate, Problem
from kernax.problems.objectives import as_iterate, check_problem
from kernax.problems.solution import ConvergenceWarning, Solution, Status
from kernax.solvers import driver
from kernax.solvers.base import Solver, Stage
from kernax.solvers.choice import plan
from kernax.solvers.driver import MOST_STEPS, RUNNING, Record, Settings
from kernax.solvers.progress import ProgressBar

SMALL_WORK = 2**20  # a problem this small is solved in one call, since dispatch would show
CHUNK_SECONDS = 0.25  # how long the host leaves a solve alone, and so how soon Ctrl-C acts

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
    >>> kernel, loss = kx.kernels.linear(), kx.losses.hinge()
    >>> problem = kx.kernel_problem(kernel, X, y, loss, lam=0.1, intercept=True)
    >>> solution = kx.solve(problem)
    >>> print(solution.converged, f"{solution.primal_value:.3f} {solution.intercept:.3f}")
    True 0.200 -3.000
    """
    check_problem(problem)
    stages = plan(problem, solver)
    if max_steps is None:
        max_steps = min(sum(stage.steps for stage in stages), MOST_STEPS)
    else:
        last = max(i for i, stage in enumerate(stages) if stage.when is None)
        stages[last] = stages[last]._replace(steps=MOST_STEPS)
    settings = Settings(as_tolerance(tol, problem.dtype), _as_limit(max_steps), as_seed(key))
    start = as_start(problem, init)

    def run(problem: Problem, options: Any) -> Outcome:
        solvers, start, settings = options
        staged = [stage._replace(solver=new) for stage, new in zip(stages, solvers, strict=True)]
        return _solve(problem, staged, start, settings, progress)

    options = [stage.solver for stage in stages], start, settings
    if is_traced((problem, options)):
        solution = with_derivatives(run, problem, options, settings.tol)
    else:
        solution = run(problem, options)[0]
    if not is_traced(solution.status) and known(solution.status) != Status.CONVERGED:
        warnings.warn(_explain(solution, settings), ConvergenceWarning, stacklevel=2)
    return solution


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
) -> Outcome:
    solvers = [stage.solver for stage in stages]
    if is_tracing() or is_traced((problem, solvers, start, settings)):
        sure = [(stage.solver, np.int32(stage.steps)) for stage in stages if stage.when is None]
        return _traced(problem, sure, start, settings)

    small = problem.work() <= SMALL_WORK
    with ProgressBar(settings.tol, shown=progress) as bar:
        latest: Any = start
        for solver, steps, when in stages:
            if when is not None and not when(problem):
                continue
            if small and not progress and min(steps, settings.max_steps) <= Solver.default_steps:
                latest, solution = _at_once(problem, solver, latest, settings, np.int32(steps))
            else:
                latest = _in_chunks(problem, solver, latest, settings, np.int32(steps), bar)
                solution = _closing(problem, latest)
            status = known(latest.status)
            if status == Status.CONVERGED or not _may_improve(
                status, known(latest.steps), settings
            ):
                break
    return solution, latest.point.fitted  # pyright: ignore[reportPossiblyUnboundVariable]


def _in_chunks(
    problem: Problem,
    solver: Solver,
    latest: Any,
    settings: Settings,
    budget: Real,
    bar: ProgressBar,
) -> Record:
    run, chunk = _begin(problem, solver, latest, settings, budget), 1
    while int(run.record.status) == RUNNING:
        began = time.perf_counter()
        run = jax.block_until_ready(_advance(problem, solver, run, settings, np.int32(chunk)))
        growth = min(4, CHUNK_SECONDS / (time.perf_counter() - began))
        chunk = min(max(1, int(growth * chunk)), 10**6)
        bar.show(run.record.history)
    return run.record


@jax.jit
def _at_once(
    problem: Problem, solver: Solver, latest: Any, settings: Settings, budget: Real
) -> tuple[Record, Solution]:
    record = driver.finish(problem, solver, latest, settings, budget)
    return record, driver.closing(problem, record)


@jax.jit
def _traced(problem: Problem, stages: Any, start: Iterate | None, settings: Settings) -> Outcome:
    record = driver.opening(problem, start)
    for solver, budget in stages:

        def stage(state: Any, solver: Solver = solver, budget: Real = budget) -> Any:
            # The barrier keeps XLA from hoisting the solver's set-up out of a loop never entered.
            tied, record = lax.optimization_barrier((problem, state[0]))
            return driver.finish(tied, solver, record, settings, budget), jnp.array(False)

        # A loop of one turn at most: under vmap, a cond would start the stage for every batch.
        record, _ = lax.while_loop(
            lambda s: s[1] & _may_improve(s[0].status, s[0].steps, settings),
            stage,
            (record, jnp.array(True)),
        )
    return driver.closing(problem, record), record.point.fitted


def _may_improve(status: Real, steps: Real, settings: Settings) -> Real:
    unsettled = (status != Status.CONVERGED) & (status != Status.INVALID_INPUT)
    return (status == RUNNING) | unsettled & (steps < settings.max_steps)


def _explain(solution: Solution, settings: Settings) -> str:
    solution, settings = lax.stop_gradient((solution, settings))
    status = Status(int(solution.status))
    wider = FLOAT64_ADVICE + " and pass float64 data, " if solution.gap.dtype != np.float64 else ""
    advice = {
        Status.STEP_LIMIT: "Raise max_steps, or go on from here with init=solution",
        Status.PRECISION_LIMIT: f"Rounding stops it: {wider}raise tol or lam, or scale the data",
        Status.NON_FINITE: "A value is NaN or infinite, or a constraint is not met: check the "
        "functions and any step size, or scale the data",
        Status.INVALID_INPUT: "The problem holds a bad value, such as NaN or a negative weight",
        Status.INDEFINITE_KERNEL: "The kernel is not symmetric positive semi-definite on these "
        "points, so the gap proves nothing",
    }[status]
    return (
        f"No certificate after {solution.steps} steps ({status.name.lower().replace('_', ' ')}): "
        f"gap {solution.gap:.3g}, primal {solution.primal_value:.6g}, tol {settings.tol:g}. "
        f"{advice}."
    )
