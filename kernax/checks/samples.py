"""A solution and random pairs around it, with their objectives: what `verify` examines."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy import ndarray

from kernax.problems.base import Iterate
from kernax.problems.fenchel import into_domain
from kernax.problems.penalised import Penalised
from kernax.problems.risk import RiskProblem

DISTANCES = (0.003, 0.1, 0.5, 1.0)  # from the solution, relative to its size


class Sample(NamedTuple):
    """A complete point, on the host, and the numbers that depend on it."""

    point: Iterate
    primal: ndarray
    dual: ndarray
    gap: ndarray
    scale: ndarray  # what a solve's tolerance multiplies
    terms: ndarray  # the Fenchel–Young terms: each row's or that of f, and then the penalty's

    @staticmethod
    def at(problem: Any, point: Iterate) -> "Sample":
        return Sample(point, *jax.device_get(_measure(problem, point)))

    @property
    def size(self) -> float:
        """Of the numbers that the objectives are summed from, and so of their rounding."""
        w, b, z, fitted, correlation = self.point
        sizes = [
            self.primal,
            self.dual,
            np.abs(z * (fitted + b)).sum(),
            np.abs(w * correlation).sum(),
        ]
        return float(np.abs(sizes).sum(where=np.isfinite(sizes)))


def blend(points: list[Iterate], weights: Any) -> Iterate:
    """A linear combination. The products combine likewise, so it costs no pass over the data."""
    return jax.tree.map(lambda *parts: np.tensordot(weights, np.stack(parts), 1), *points)


def draw(problem: Any, solution: Iterate, seed: int) -> list[Sample]:
    """The solution as it is, and then random pairs, feasible where such can be found."""
    rng = np.random.default_rng(seed)
    solved = Sample.at(problem, jax.device_get(_with_products(problem, solution, False)))
    centre = jax.tree.map(lambda a: np.where(np.isfinite(a), a, 0), solved.point)

    def near(a: ndarray, distance: float) -> ndarray:
        return np.asarray(a + distance * (np.sqrt(np.mean(a**2)) or 1) * rng.normal(size=a.shape))

    def feasible_pair(distance: float) -> Sample:
        w, b, z = (near(a, distance) for a in centre[:3])
        b = b if getattr(problem, "intercept", False) else centre.intercept
        point = jax.device_get(_with_products(problem, Iterate(w, b, z), True))
        # Nothing projects on a constraint on Aw, so look both ways along a line.
        for length in (-0.5) ** np.arange(12):
            nearer = blend([centre, point], [1 - length, length])
            nearer = nearer._replace(dual=point.dual, correlation=point.correlation)
            if np.isfinite((sample := Sample.at(problem, nearer)).primal):
                return sample
        return Sample.at(problem, point)

    return [solved, *map(feasible_pair, DISTANCES)]


@jax.jit
def _with_products(problem: Any, point: Iterate, repair: Array) -> Iterate:
    w, b, z, *_ = point
    z = jnp.where(repair, problem.complete(point).dual, z)
    if isinstance(problem, Penalised):
        w = jnp.where(repair, into_domain(problem.regulariser, w), w)
    return Iterate(w, b, z, problem.forward(w), problem.adjoint(z))


@jax.jit
def _measure(problem: Any, point: Iterate) -> tuple[Array, ...]:
    t, values = point.fitted + point.intercept, problem.values(point)
    if isinstance(problem, RiskProblem):
        terms = problem.row_gaps(t, point.dual).reshape(len(t), -1).sum(1)
    else:
        terms = problem.f.fenchel_young(t, -point.dual, problem.precision)[None]
    if isinstance(problem, Penalised):
        last = problem.penalty_gap(point)
    else:
        last = problem.gap_at(point) - problem.risk_gap(point)
    return *values, problem.scale(values), jnp.append(terms, last)
