"""The augmented Lagrangian of a linear problem, in which both kinds of kink are smoothed."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from kernax.core.arrays import choose, epsilon
from kernax.core.roots import value_and_slope
from kernax.losses.piecewise import Squared
from kernax.problems.base import Iterate
from kernax.problems.linear import LinearProblem
from kernax.solvers.smoothing import Smoothing


class Augmented(NamedTuple):
    """The loss is smoothed as in `Smoothing`, and g*(u) gains Σ (width/2)·(u − centre)².

    Whichever of the two is smooth already is left as it is.
    """

    loss: Smoothing
    centre: Array
    width: Array
    first_width: Array  # of the loss: one over a typical curvature

    @staticmethod
    def around(problem: LinearProblem, start: Iterate, sizes: Array) -> "Augmented":
        """At first a kink in g curves as much as the risk. `sizes` are the columns' squares."""
        loss = Smoothing.around(problem, start)
        width = loss.width / (sizes if problem.penalty.separable else sizes.mean())
        return Augmented(loss, start.correlation, width, loss.width)

    def multipliers(self, problem: LinearProblem, t: Array) -> Array:
        return self.loss.multipliers(problem, t)

    def steadied(self, problem: LinearProblem, t: Array, foreseen: Array) -> Array:
        """The multipliers at t, or those that Newton's model foresaw if only rounding parts them.

        A narrow smoothing magnifies the rounding in t, and the model's multipliers are free of it.
        """
        z = self.multipliers(problem, t)
        if problem.loss.smooth:
            return z
        noise = 32 * epsilon(t.dtype) * problem.weigh(abs(t)).max() / self.loss.width
        return jnp.where(abs(z - foreseen).max() <= noise, foreseen, z)

    def curvatures(self, problem: LinearProblem, t: Array, reach: Array) -> Array:
        """Those of the rows. One that jumps is averaged over t ± reach, to foresee the corner."""
        loss = problem.loss
        _, slope = value_and_slope(lambda t: self.multipliers(problem, t), t)
        if not loss.smooth or loss.piecewise and not isinstance(loss, Squared):
            rise = self.multipliers(problem, t + reach) - self.multipliers(problem, t - reach)
            slope = jnp.where(reach > epsilon(t.dtype) ** 0.5 * abs(t), rise / (2 * reach), slope)
        return jnp.maximum(-slope, 0)

    def penalty_slope(self, problem: LinearProblem, w: Array) -> Array:
        if problem.penalty.smooth:
            return problem.penalty.gradient(w)
        return problem.penalty.dual().prox(self.centre + w / self.width, 1 / self.width)

    def coef(self, problem: LinearProblem, w: Array) -> Array:
        """The point near w where g itself has that slope. It has exact zeros, and is feasible."""
        if problem.penalty.smooth:
            return w
        return problem.penalty.prox(w + self.width * self.centre, self.width)

    def after(self, problem: LinearProblem, w: Array, z: Array, descent: Array) -> "Augmented":
        """Once a step to (w, z) gains little, the centres move there and the widths shrink."""
        if problem.loss.smooth and problem.penalty.smooth:
            return self
        u, v, moved = problem.slopes(z), self.penalty_slope(problem, w), 0.0
        if not problem.loss.smooth:
            moved += self.loss.width * problem.weigh((u - self.loss.centre) ** 2).sum()
        if not problem.penalty.smooth:
            moved += jnp.sum(self.width * (v - self.centre) ** 2)
        # Any narrower, and the smoothing would only magnify the rounding in the predictions.
        shrink = jnp.where(self.loss.width > epsilon(w.dtype) ** 0.4 * self.first_width, 3, 1)
        loss = Smoothing(u, self.loss.width / shrink)
        return choose(
            descent <= moved / 20, Augmented(loss, v, self.width / shrink, self.first_width), self
        )
