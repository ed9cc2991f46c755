"""Kernel ridge regression: (K + λ/s)·a + b = y, with Σa = 0 if there is an intercept."""

import abc
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from kernax.core.parameters import whole_number
from kernax.kernels.base import Validity
from kernax.linalg.conjugate_gradients import Search
from kernax.linalg.kernel_system import Curvature, KernelSystem, affordable_rank, can_store
from kernax.losses.piecewise import Squared
from kernax.problems.base import Iterate, Problem
from kernax.problems.kernel import KernelProblem
from kernax.solvers.base import Solver


def curvature_of(problem: KernelProblem, rank: int | None, rough: bool = False) -> Curvature:
    definite = problem.kernel.validity == Validity.VALID
    return Curvature(problem.matrix(rough), problem.diagonal(), problem.weights, rank, definite)


def check_storable(problem: KernelProblem, instead: str) -> None:
    if not can_store(n := len(problem.y), problem.dtype):
        size = n * n * problem.dtype.itemsize / 2**30
        raise ValueError(
            f"A dense solve of {n} rows would store matrices of {size:.0f} GB each; use {instead}."
        )


class RidgeState(NamedTuple):
    system: KernelSystem
    search: Search


class Ridge(Solver):
    @abc.abstractmethod
    def curvature(self, problem: KernelProblem) -> Curvature: ...

    def check(self, problem: Problem) -> None:
        if not isinstance(problem, KernelProblem) or not isinstance(problem.loss, Squared):
            raise ValueError(
                f"{type(self).__name__} is for kernel problems with the squared loss; "
                "solvers.newton() takes any loss."
            )

    def init(self, problem: KernelProblem, start: Iterate, key: Array) -> RidgeState:
        system = self.curvature(problem).system(problem.weights, problem.lam, problem.intercept)
        # A start must meet the constraints, which the steps then keep.
        a = problem.feasible(start.coef)
        fitted = start.fitted + system.curvature.times(a - start.coef)
        return _restart(problem, system, a, fitted)

    def read(self, problem: KernelProblem, state: RidgeState) -> Iterate:
        a, fitted = state.search.x, state.search.image
        b = jnp.sum(problem.s * (problem.y - fitted), 0) / problem.weights.sum()
        return Iterate(a, b, problem.lam * a, fitted, problem.lam * fitted)

    def resume(self, problem: KernelProblem, state: RidgeState, exact: Iterate) -> RidgeState:
        return _restart(problem, state.system, exact.coef, exact.fitted)


def _restart(problem: KernelProblem, system: KernelSystem, a: Array, fitted: Array) -> RidgeState:
    return RidgeState(system, system.start(problem.y - fitted - system.shift(a), a, fitted))


class Cholesky(Ridge):
    default_steps: ClassVar[int] = 100
    patience: ClassVar[int | None] = 2

    def check(self, problem: Problem) -> None:
        super().check(problem)
        assert isinstance(problem, KernelProblem)
        check_storable(problem, "solvers.conjugate_gradients(), with a positive lam")

    def curvature(self, problem: KernelProblem) -> Curvature:
        return curvature_of(problem, rank=None)

    def step(self, problem: KernelProblem, state: RidgeState, key: Array) -> RidgeState:
        # The first step solves the system, and any later ones refine its rounding.
        system, search = state
        a = search.x + system.precondition(search.residual)[0]
        return _restart(problem, system, a, system.curvature.times(a))


class ConjugateGradients(Ridge):
    rank: int | None = eqx.field(static=True)
    float32_blocks: bool = eqx.field(static=True)

    default_steps: ClassVar[int] = 2000
    patience: ClassVar[int | None] = 20

    def curvature(self, problem: KernelProblem) -> Curvature:
        n = len(problem.y)
        rank = min(n, self.rank or affordable_rank(n, problem.dtype, effort=7))
        return curvature_of(problem, rank, self.float32_blocks)

    def step(self, problem: KernelProblem, state: RidgeState, key: Array) -> RidgeState:
        return state._replace(search=state.system.step(state.search))


def cholesky() -> Solver:
    """Kernel ridge by a dense factorisation, in n² memory; later steps refine its rounding.

    >>> problem = kx.kernel_problem(kx.kernels.rbf(), [0, 1], [1, 2], kx.losses.squared(), 0)
    >>> kx.predict(problem, kx.solve(problem, kx.solvers.cholesky()), [0, 1]).round(6).tolist()
    [1.0, 2.0]
    """
    return Cholesky()


def conjugate_gradients(rank: int | None = None, *, float32_blocks: bool = False) -> Solver:
    """Kernel ridge by conjugate gradients, preconditioned by a pivoted Cholesky factor.

    A step is one product with K. The factor holds `rank` × n numbers; by default the rank
    grows as √n. With `float32_blocks`, steps use float32 kernel values.

    >>> problem = kx.kernel_problem(kx.kernels.rbf(), [0, 1], [1, 2], kx.losses.squared(), 1)
    >>> bool(kx.solve(problem, kx.solvers.conjugate_gradients()).converged)
    True
    """
    rank = None if rank is None else whole_number(rank, "rank", least=1)
    return ConjugateGradients(rank, float32_blocks)
