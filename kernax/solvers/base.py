"""What the driver needs from a solver."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
from jax import Array

from kernax.problems.base import Iterate, Problem


class Solver(eqx.Module):
    """A method, as three pure functions. The driver adds the gap, statuses and history.

    The state is any pytree of arrays whose shapes and types stay fixed. Dual ascent on ridge:

    >>> class Ascent(kx.Solver):
    ...     rate: float
    ...     def init(self, problem, start, key):
    ...         return start.dual
    ...     def step(self, problem, z, key):
    ...         return z + self.rate * jax.grad(kx.dual, 1)(problem, z)
    ...     def read(self, problem, z):
    ...         return kx.Iterate(dual=z)
    >>> problem = kx.kernel_problem(kx.kernels.rbf(), [0, 1], [1, 2], kx.losses.squared(), 1)
    >>> bool(kx.solve(problem, Ascent(0.4)).converged)
    True
    """

    default_steps: ClassVar[int] = 10_000
    # Steps without progress after which only rounding can be to blame; None if there is no such
    # number, as for a stochastic method.
    patience: ClassVar[int | None] = None

    @abc.abstractmethod
    def init(self, problem: Any, start: Iterate, key: Array) -> Any:
        """The first state. `start` is a complete point: zero, or an earlier solution."""

    @abc.abstractmethod
    def step(self, problem: Any, state: Any, key: Array) -> Any:
        """The next state."""

    @abc.abstractmethod
    def read(self, problem: Any, state: Any) -> Iterate:
        """The state's primal point, its dual point or both."""

    def resume(self, problem: Any, state: Any, exact: Iterate) -> Any:
        """The state to go on from after a failed certificate, given its exact products."""
        return state

    def error_bound(self, problem: Any, state: Any) -> Array | None:
        """For each row, a sure bound on the error in the state's predictions, or None.

        A certificate then leaves out rows whose loss is zero anywhere within the bound.
        """
        return None

    def check(self, problem: Problem) -> None:
        """Raise if the method does not fit the problem, naming one that does."""

    def fit_to(self, problem: Problem) -> "Solver":
        """The solver that does the work: itself, or a wrapper that suits the problem."""
        return self


class Stage(NamedTuple):
    """A solver and its most steps. If it ends without a certificate, the next goes on from there.

    A stage with a `when` is a rescue: an eager solve runs it if `when(problem)` is true, and a
    traced solve, which would have to compile it whether needed or not, leaves it out.
    """

    solver: Solver
    steps: int
    when: Callable[[Any], bool] | None = None
