"""Derivatives of a kernel problem's solution: one more ridge system, on the rows that can move."""

from functools import partial

import jax.numpy as jnp
from jax import Array, lax

from kernax.core.arrays import (
    Real,
    any_in_row,
    by_row,
    divide,
    epsilon,
    flagged_first,
    tally,
)
from kernax.core.roots import value_and_slope
from kernax.derivatives.optimality import (
    Interval,
    Motion,
    accuracy,
    data_term,
    dual_step,
    next_dual,
    solve_symmetric,
)
from kernax.kernels.base import Validity
from kernax.linalg.kernel_system import Curvature, affordable_rank
from kernax.problems.base import Iterate
from kernax.problems.kernel import KernelProblem

DENSE_ROWS = 1024  # a problem this small is factorised whole, or twice it if every row moves
DENSE_SIZES = (512, 1024, 4096)  # and so are the moving rows of a larger one, if they are this few


def kernel_tangents(motion: Motion, point: Iterate, tol: Real) -> tuple[Iterate, Array]:
    """The tangents of a, b and z, and of the optimal value."""
    problem, (a, b, _, fitted, _) = motion.problem, point
    t, lam = fitted + b, problem.lam
    step = dual_step(problem, lam * a, t)

    def residual(problem: KernelProblem, a: Array, t: Array) -> Array:
        return problem.lam * a - next_dual(problem, problem.lam * a, t, step)

    # Row by row, hold·da + pull·dt + push = 0. A kink has no hold, and a flat piece no pull.
    hold = value_and_slope(lambda a: residual(problem, a, t), a)[1]
    pull = value_and_slope(lambda t: residual(problem, a, t), t)[1]
    push = motion.rate(lambda problem: residual(problem, a, t))
    size = by_row(abs(problem.diagonal()), a)
    moves = (pull * size > epsilon(a.dtype) * hold) | (pull > epsilon(a.dtype) * pull.max(0))
    size = jnp.where(size > 0, size, jnp.where(size.max() > 0, size.mean(), 1))

    def drift(rows: Array) -> Array:
        """(dK)a, on these rows."""
        rows, support = any_in_row(rows), any_in_row(a != 0)
        return motion.rate(lambda problem: problem.matrix().between(rows, support, a))

    fixed = jnp.where(moves, 0, divide(-push, hold))
    # A row with a = 0 on a flat piece stays at 0, unless it is only its weight that keeps it there.
    pushed = any_in_row(~moves & ((a != 0) | (problem.s == 0)))
    interval = Interval.of(problem, lam * a, t, moves)
    watched = moves if interval is None else moves | (interval.shares != 0)
    known = drift(watched) + problem.matrix().between(any_in_row(watched), pushed, fixed)
    right = jnp.where(moves, divide(-push, pull) - known, 0)
    compliance = jnp.where(moves, divide(hold, pull) + 10 * epsilon(a.dtype) * size, 0)
    da, db = _solve(problem, moves, compliance, right, fixed, tol)
    db = db if interval is None else db + interval.rate(motion, known)
    dz = lam * da + motion.rate(lambda problem: problem.lam * a)

    # The envelope theorem: the value moves as the Lagrangian does with the solution held still.
    z = lam * a
    value = motion.rate(
        lambda moving: data_term(moving, t, problem, z, step) + moving.lam / 2 * jnp.sum(a * fitted)
    )
    return Iterate(da, db, dz), value - jnp.sum(z * drift(a != 0)) / 2


def _solve(
    problem: KernelProblem, moves: Array, compliance: Array, right: Array, fixed: Array, tol: Real
) -> tuple[Array, Array]:
    """da = fixed + x, where (K + compliance)·x + db = right on the moving rows, and Σda = 0."""
    if right.ndim == 2:
        da, db = lax.map(
            lambda column: _solve(problem, *column, tol=tol),
            (moves.T, compliance.T, right.T, fixed.T),
        )
        return da.T, db

    K, centred = problem.matrix(), problem.intercept * moves.any()

    def multiply(unknown: tuple[Array, Array]) -> tuple[Array, Array]:
        da, db = unknown
        moving = jnp.where(moves, da, 0)
        first = jnp.where(moves, K @ moving + compliance * da + centred * db, da)
        return first, jnp.where(centred, moving.sum(), db)

    def solve(right: tuple[Array, Array]) -> tuple[Array, Array]:
        r, total = right
        da, db = _ridge(*lax.stop_gradient((problem, moves, compliance)), r, total, tol)
        return jnp.where(moves, da, r), jnp.where(centred, db, total)

    da, db = solve_symmetric(multiply, (right, -fixed.sum() * centred), solve)
    return da + fixed, db


def _ridge(
    problem: KernelProblem, moves: Array, compliance: Array, right: Array, total: Array, tol: Real
) -> tuple[Array, Array]:
    """(K + compliance)·x + b = right on the moving rows; with an intercept, Σx = total."""
    n, order = len(right), flagged_first(moves)
    definite = problem.kernel.validity == Validity.VALID

    def among(size: int, rank: int | None) -> tuple[Array, Array]:
        rows = order[:size]
        K, diagonal = problem.matrix().take(rows, rows), problem.diagonal()[rows]
        w, r = divide(1, compliance[rows]), right[rows]
        # The factor only preconditions, so float32 blocks will do for it.
        sketch = problem.matrix(rough=True).take(rows, rows)
        curvature = Curvature(K, diagonal, jnp.sign(w), rank, definite, sketch)
        system = curvature.system(w, 1.0, problem.intercept, cautious=not problem.loss.smooth)
        x = jnp.zeros_like(r)
        if system.inverse_ones is not None:
            x = system.inverse_ones * divide(total, system.inverse_ones.sum())
        product, image = system.multiply(x)
        search = system.start(r - product, x, image)
        first = system.error(search.residual)
        search = system.solve(search, accuracy(tol, r.dtype) ** 2 * first, max_steps=2000)
        b = search.multiplier + system.precondition(search.residual)[1]
        failed = system.error(search.residual) > 1e-8 * first
        return jnp.zeros_like(right).at[rows].set(jnp.where(failed, jnp.nan, search.x)), b

    if n <= (2 if problem.loss.smooth else 1) * DENSE_ROWS:
        return among(n, None)
    sizes = [] if problem.loss.smooth else [size for size in DENSE_SIZES if size < n / 2]
    ways = [partial(among, size, None) for size in sizes]
    ways.append(partial(among, n, affordable_rank(n, right.dtype, effort=7)))
    return lax.switch(jnp.sum(tally(moves) > jnp.array(sizes)), ways)
