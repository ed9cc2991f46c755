"""The compiled half of every solve: steps, the history, certificates and statuses."""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax

from kernax.core.arrays import Real, cast, choose, epsilon
from kernax.core.float64 import in_float64
from kernax.core.parameters import all_hold
from kernax.problems.base import Iterate, Problem, Values
from kernax.problems.certificate import audit, meets
from kernax.problems.solution import History, Solution, Status
from kernax.solvers.base import Solver

RUNNING = -1
MOST_STEPS = 2**30
HISTORY_LENGTH = 512
STRIKES = 3  # certificates that fail for rounding, and gain nothing, before a solve gives up


class Settings(NamedTuple):
    tol: Real
    max_steps: Real  # the caller's limit on all the stages together
    seed: Array  # a key's raw data

    def key(self, step: Real) -> Array:
        return jax.random.fold_in(jax.random.wrap_key_data(self.seed, impl="threefry2x32"), step)


class Record(NamedTuple):
    """What one stage of a solve hands to the next, and the last to the caller."""

    point: Iterate
    values: Values
    status: Array
    steps: Array
    history: History

    def solution(self) -> Solution:
        coef, intercept, dual, *_ = self.point
        return Solution(
            coef,
            intercept,
            dual,
            *self.values,
            self.status == 0,
            self.status,
            self.steps,
            self.history,
        )


class Run(NamedTuple):
    """One solver at work."""

    record: Record
    state: Any
    point: Iterate  # the latest, with the solver's own products
    estimate: Values
    best: Values  # the best estimates so far
    idle: Array  # steps since any of them improved
    last_step: Array
    strikes: Array
    least_gap: Array  # of the certificates so far


def opening(problem: Problem, start: Iterate | None) -> Record:
    """The record before any step, at zero or at a warm start."""
    point = problem.zero()
    if start is not None:  # a failed solve along a path must not spoil the next
        point = problem.complete(jax.tree.map(lambda a: jnp.where(jnp.isfinite(a), a, 0), start))
    values = problem.values(point)
    valid = all_hold(problem)
    history = History(*(jnp.full(HISTORY_LENGTH, a) for a in (jnp.int32(0), *values)))
    point, values = jax.tree.map(lambda a: jnp.where(valid, a, jnp.nan), (point, values))
    status = jnp.where(valid, RUNNING, Status.INVALID_INPUT).astype(jnp.int32)
    return Record(point, values, status, jnp.int32(0), history)


def begin(
    problem: Problem,
    solver: Solver,
    latest: Record | Iterate | None,
    settings: Settings,
    budget: Real,
) -> Run:
    """Start a solver where the last one ended, or at the start, for at most `budget` steps."""
    record = latest if isinstance(latest, Record) else opening(problem, latest)
    state = solver.fit_to(problem).init(problem, record.point, settings.key(record.steps))
    last_step = record.steps + jnp.minimum(budget, settings.max_steps - record.steps)
    status = jnp.where(record.status == Status.INVALID_INPUT, record.status, RUNNING)
    zero, endless = jnp.int32(0), jnp.full((), jnp.inf, problem.dtype)
    point, values = record.point, record.values
    best = Values(endless, -endless, endless)
    return Run(
        record._replace(status=status), state, point, values, best, zero, last_step, zero, endless
    )


def advance(problem: Problem, solver: Solver, run: Run, settings: Settings, chunk: Real) -> Run:
    """Step until there is reason to seek a certificate, and seek it; or pause after `chunk`."""
    pause = run.record.steps + (MOST_STEPS if chunk is None else chunk)
    patience = solver.patience or 100

    def due(run: Run) -> Array:
        return (
            meets(problem, run.estimate, 0.95 * settings.tol / 4.0**run.strikes)
            | (run.record.steps >= run.last_step)
            | (run.idle >= patience)
            | _is_broken(run.point, run.estimate)
        )

    run = lax.while_loop(
        lambda run: ~due(run) & (run.record.steps < pause),
        lambda run: _step(problem, solver, run, settings),
        run,
    )
    if chunk is None:
        return _judge(problem, solver, run, settings)
    return lax.cond(due(run), lambda: _judge(problem, solver, run, settings), lambda: run)


def finish(
    problem: Problem,
    solver: Solver,
    latest: Record | Iterate | None,
    settings: Settings,
    budget: Real,
) -> Record:
    """`begin`, and `advance` to the end."""
    return lax.while_loop(
        lambda run: run.record.status == RUNNING,
        lambda run: advance(problem, solver, run, settings, None),
        begin(problem, solver, latest, settings, budget),
    ).record


def closing(problem: Problem, record: Record) -> Solution:
    indefinite = in_float64(_is_indefinite, problem, record.point, dtype=problem.dtype)
    indefinite &= record.status != Status.INVALID_INPUT
    status = jnp.where(indefinite, Status.INDEFINITE_KERNEL, record.status)
    return record._replace(status=status.astype(jnp.int32)).solution()


def observe(problem: Problem, solver: Solver, state: Any) -> tuple[Iterate, Values]:
    """A state's complete point, and its objectives by the solver's own products."""
    point = solver.fit_to(problem).read(problem, state)
    if not isinstance(point, Iterate) or point.coef is None and point.dual is None:
        raise TypeError("A solver's read must return kernax.Iterate with coef, dual or both.")
    shapes = problem.zero()
    for found, zero in (point.coef, shapes.coef), (point.dual, shapes.dual):
        if found is not None:
            chex.assert_shape(
                found, zero.shape, custom_message="A solver's read has a wrong shape."
            )
    point = problem.complete(cast(point, problem.dtype))
    point = jax.tree.map(lambda a: jnp.asarray(a, problem.dtype), point)
    return point, problem.values(point)


def _step(problem: Problem, solver: Solver, run: Run, settings: Settings) -> Run:
    steps = run.record.steps + 1
    state = solver.fit_to(problem).step(problem, run.state, settings.key(steps))
    point, new = observe(problem, solver, state)
    best, noise = run.best, 10 * epsilon(problem.dtype)
    creep = noise * abs(new.primal) + jnp.fmin(new.gap, abs(new.primal)) / 1e3
    best = Values(
        jnp.where(new.primal + creep < best.primal, new.primal, best.primal),
        jnp.where(new.dual - noise * abs(new.dual) > best.dual, new.dual, best.dual),
        jnp.where((new.gap > 0) & (new.gap < 0.9 * best.gap), new.gap, best.gap),
    )
    # A running gap can go on falling long after the true one has met its rounding.
    real = new.gap > epsilon(problem.dtype) ** 1.5 * problem.scale(new)
    improved = real & (jnp.stack(best) != jnp.stack(run.best)).any()
    return run._replace(
        record=run.record._replace(steps=steps, history=_logged(run.record.history, steps, new)),
        state=state,
        point=point,
        estimate=new,
        best=best,
        idle=jnp.where(improved, 0, run.idle + 1),
    )


def _judge(problem: Problem, solver: Solver, run: Run, settings: Settings) -> Run:
    record = run.record
    error_bound = solver.fit_to(problem).error_bound(problem, run.state)
    point, values, rounding = audit(problem, run.point, settings.tol, error_bound)
    converged = meets(problem, values, settings.tol, rounding)
    broken = _is_broken(point, values)

    misled = abs(values.gap - run.estimate.gap) + rounding > values.gap / 10
    at_floor = values.gap <= 100 * epsilon(problem.dtype) * problem.scale(values)
    for_rounding = misled | at_floor | (solver.patience is not None)
    strikes = run.strikes + (for_rounding & ~(values.gap < run.least_gap / 2))
    out_of_steps, struck_out = record.steps >= run.last_step, strikes >= STRIKES
    if error_bound is not None:  # one that has failed its test is not trusted again
        struck_out |= ~jnp.isfinite(rounding)
    endless = (out_of_steps | struck_out) & jnp.isinf(values.gap)
    status = jnp.select(
        [converged, broken | endless, out_of_steps, struck_out],
        [Status.CONVERGED, Status.NON_FINITE, Status.STEP_LIMIT, Status.PRECISION_LIMIT],
        RUNNING,
    )

    better = ~(values.gap >= record.values.gap) | (
        values.dual - record.values.dual > values.gap / 1e3
    )
    keep = converged | ~broken & (better | (record.steps >= settings.max_steps))
    kept_point, kept = choose(keep, (point, values), (record.point, record.values))
    shown = choose(status == RUNNING, values, kept)
    history = _logged(record.history, record.steps, shown)
    return run._replace(
        record=Record(kept_point, kept, status.astype(jnp.int32), record.steps, history),
        state=solver.fit_to(problem).resume(problem, run.state, point),
        estimate=values._replace(gap=jnp.full_like(values.gap, jnp.inf)),  # forces a step
        best=values,
        idle=jnp.zeros_like(run.idle),
        strikes=strikes,
        least_gap=jnp.fmin(run.least_gap, values.gap),
    )


def _is_indefinite(problem: Problem, point: Iterate) -> Array:
    return jnp.asarray(problem.is_indefinite(point))


def _is_broken(point: Iterate, values: Values) -> Array:
    """An infinite objective may only be an infeasible point; NaN or an infinite array is not."""
    return jnp.isnan(values.gap) | ~jnp.isfinite(point.coef.sum() + point.dual.sum())


def _logged(history: History, step: Array, values: Values) -> History:
    half = HISTORY_LENGTH // 2
    slot = jnp.where(step < half, step, half + 32 * jnp.log(step / half)).astype(jnp.int32)
    onward = jnp.arange(HISTORY_LENGTH) >= jnp.minimum(slot, HISTORY_LENGTH - 1)
    return choose(onward, History(step, *values), history)
