"""How Newton's method handles kinks: the augmented Lagrangian method.

The loss is smoothed about a dual point. Each time the smoothed problem is nearly solved, that
point moves to its solution and the smoothing shrinks. A smooth loss is left as it is.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from kernax.core.arrays import choose, divide, epsilon
from kernax.core.roots import root_near
from kernax.problems.base import Iterate
from kernax.problems.risk import RiskProblem


class Smoothing(NamedTuple):
    """ℓ*(u) gains (width/2)·(u − centre)²."""

    centre: Array
    width: Array

    @staticmethod
    def around(problem: RiskProblem, start: Iterate) -> "Smoothing":
        t = start.fitted + start.intercept
        # The width at which a typical slope moves a prediction by a typical miss.
        width = divide(problem.weigh(abs(problem.y - t)).sum(), abs(problem.multipliers(t)).sum())
        return Smoothing(problem.slopes(start.dual), jnp.where(width > 0, width, 1))

    def multipliers(self, problem: RiskProblem, t: Array) -> Array:
        """z = −s × the smoothed loss's slope at t."""
        if problem.loss.smooth:
            return problem.multipliers(t)
        step = 1 / self.width
        return -problem.weigh(problem.loss.conjugate_prox(problem.y, self.centre + step * t, step))

    def intercept(self, problem: RiskProblem, fitted: Array, guess: Array) -> Array:
        """The best b for the smoothed loss."""
        if not problem.intercept:
            return guess
        miss = abs(problem.y - fitted - guess).mean(0)
        return root_near(
            lambda b: -self.multipliers(problem, fitted + b).sum(0),
            guess,
            miss,
            epsilon(problem.dtype) * miss,
        )

    def after(self, problem: RiskProblem, t: Array, descent: Array) -> "Smoothing":
        """The smoothing that follows a step to t, along which the objective had slope −descent."""
        if problem.loss.smooth:
            return self
        centre = problem.slopes(self.multipliers(problem, t))
        moved = self.width * problem.weigh((centre - self.centre) ** 2).sum()
        return choose(descent <= moved / 10, Smoothing(centre, self.width / 3), self)
