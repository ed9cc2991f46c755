"""What the methods that step on the primal one row at a time have in common."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from kernax.core.arrays import Real, by_row, dot, epsilon
from kernax.core.parameters import enforce, known
from kernax.operators.rows import centred, rows_of
from kernax.problems.base import Problem
from kernax.problems.linear import LinearProblem


class Frame(NamedTuple):
    """The intercept as b = √reach·β − mean·w, for a β that is as easy to fit as w is.

    Without it, a step size that suits w would leave b all but still on data far from 0.
    """

    mean: Array
    reach: Real

    def tilted(self, gradient: Array, slope: Array) -> Array:
        """The gradient in w at a fixed β, from the gradient at a fixed b and the slope in b."""
        return gradient - by_row(self.mean, gradient) * slope

    def intercept(self, b: Array, descent: Array, move: Array) -> Array:
        """b after a step: `descent` is the step size times the slope in b, and w made `move`."""
        return b - self.reach * descent - dot(self.mean, move)


def frame_of(problem: LinearProblem) -> tuple[Frame | None, Array]:
    """The frame if there is an intercept, and n·max sᵢ‖xᵢ‖² for the rows as it sees them."""
    rows, s = rows_of(problem.design), problem.weights
    frame, squares = None, rows.squares()
    if problem.intercept:
        mean, squares = centred(rows, s)
        # The second term serves rows so short that the penalty alone decides w.
        reach = jnp.sum(s * squares) / 8 + problem.penalty.strong_convexity
        reach = jnp.where(reach > 0, reach, 1) / s.sum()
        frame, squares = Frame(mean, reach), squares + reach
    return frame, jnp.maximum(len(s) * jnp.max(s * squares), epsilon(problem.dtype) ** 2)


def check_linear(problem: Problem, name: str, other: str) -> LinearProblem:
    if not isinstance(problem, LinearProblem):
        raise TypeError(f"{name} steps through the rows of a linear problem; use {other}.")
    return problem


def check_curvature(problem: Any, name: str, mend: str) -> None:
    message = (
        f"{name} takes its step size from a bound on the loss's curvature, and this loss has none; "
        f"pass {mend}, or use solvers.sdca() or solvers.newton()."
    )
    enforce([(known(problem.loss.smoothness) < jnp.inf, message)])
