"""The stages that `solve` runs on a kernel problem: the fastest first, the surest last."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from kernax.core.arrays import DType, is_traced
from kernax.core.parameters import known
from kernax.linalg.kernel_system import affordable_rank
from kernax.linalg.pivoted_cholesky import pivoted_cholesky
from kernax.losses.piecewise import Squared
from kernax.problems.kernel import KernelProblem
from kernax.solvers.base import Stage
from kernax.solvers.newton import newton
from kernax.solvers.ridge import cholesky, conjugate_gradients
from kernax.solvers.working_set import working_set

DENSE_RIDGE_ROWS = 1500
ONE_BLOCK_ROWS = 2047
DENSE_RESCUE_ROWS = 8192  # a Newton step on more takes seconds


def kernel_plan(problem: KernelProblem) -> list[Stage]:
    interpolating = not is_traced(problem.lam) and bool(known(problem.lam) == 0)
    loss = problem.loss
    family = "ridge" if isinstance(loss, Squared) else "piecewise" if loss.piecewise else "other"
    return list(_plan(len(problem.y), problem.dtype, family, loss.smooth, interpolating))


@functools.lru_cache(maxsize=64)  # building solvers would show in the time of a small solve
def _plan(n: int, dtype: DType, family: str, smooth: bool, interpolating: bool) -> list[Stage]:
    high_rank = affordable_rank(n, dtype, effort=20)
    dense_newton = Stage(newton(direct=True), 500, when=lambda _: n <= DENSE_RESCUE_ROWS)

    if family == "ridge":
        if n <= DENSE_RIDGE_ROWS or interpolating:
            return [Stage(cholesky(), 100)]
        return [
            Stage(conjugate_gradients(float32_blocks=True), 100),
            Stage(cholesky(), 100, when=lambda _: n <= 2 * DENSE_RESCUE_ROWS),
            Stage(conjugate_gradients(high_rank), 2000),
        ]
    if family == "other":
        if n <= 1000 or not smooth and n <= 4096:
            return [Stage(newton(direct=True), 500)]
        return [
            Stage(newton(float32_blocks=True), 12),
            dense_newton,
            Stage(newton(rank=high_rank), 500),
        ]

    rough = working_set(shrinking=True, float32_blocks=True)
    if n <= ONE_BLOCK_ROWS:
        return [Stage(rough, 25), Stage(newton(direct=True), 500)]
    return [
        # Pairs crawl when λ is small and K has low rank, just when Newton's method is cheap.
        Stage(rough, 20, when=lambda _: True),
        Stage(newton(), 200, when=lambda problem: bool(_has_low_rank(problem))),
        Stage(rough, 60),
        Stage(working_set(shrinking=True), 100 if n <= DENSE_RESCUE_ROWS else 1000),
        dense_newton,
    ]


@jax.jit
def _has_low_rank(problem: KernelProblem) -> Array:
    """Whether a small factor leaves so little of K out that it preconditions any Newton step."""
    diagonal, rank = problem.diagonal(), affordable_rank(len(problem.y), problem.dtype, effort=3)
    F = pivoted_cholesky(problem.matrix(), diagonal, problem.weights, rank)
    return jnp.sum(problem.weights * (diagonal - jnp.sum(F**2, axis=0))) <= 10 * problem.lam
