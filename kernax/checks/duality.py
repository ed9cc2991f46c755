"""The laws that tie a problem's primal to its dual. Errors are relative to the objectives."""

from collections.abc import Callable, Iterator
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from kernax.checks.report import Check
from kernax.checks.samples import Sample
from kernax.core.arrays import divide, epsilon
from kernax.problems.base import Iterate
from kernax.problems.fenchel import FenchelProblem
from kernax.problems.kernel import KernelProblem
from kernax.problems.penalised import Penalised
from kernax.problems.risk import RiskProblem
from kernax.problems.solution import Solution

TINY = np.finfo(float).tiny


def adjoint(problem: Any, samples: list[Sample], tolerance: float) -> Check:
    """z·Aw = Aᵀz·w, which for a kernel is symmetry."""
    points = [sample.point for sample in samples[1:]]
    left, right = [p.dual * p.fitted for p in points], [p.correlation * p.coef for p in points]
    sizes = np.array([np.abs(a).sum() + np.abs(b).sum() for a, b in zip(left, right, strict=True)])
    left, right = np.array([a.sum() for a in left]), np.array([b.sum() for b in right])
    name = "symmetry of K" if isinstance(problem, KernelProblem) else "adjoint"
    sides = {"z·Aw": left, "Aᵀz·w": right}
    return Check.worst(name, np.abs(left - right) / (sizes + TINY), tolerance, **sides)


def weak_duality(samples: list[Sample], tolerance: float) -> Check:
    """D(z) ≤ P(w), for every w and every z among the samples."""
    P, D, size = np.array([(s.primal, s.dual, s.size) for s in samples]).T
    errors = (D - P[:, None]) / (np.minimum(size, size[:, None]) + TINY)
    return Check.worst("weak duality", errors, tolerance, primal=P[:, None], dual=D[None])


def strong_duality(solved: Sample, tol: float) -> Check:
    difference = abs(solved.primal - solved.dual) - 16 * epsilon(float) * solved.size
    error = difference / (solved.scale + TINY) if np.isfinite(difference) else difference
    return Check.worst("strong duality", error, tol, primal=solved.primal, dual=solved.dual)


def reported_values(solved: Sample, solution: Solution, tolerance: float) -> Check:
    names = np.array(["primal_value", "dual_value", "gap"])
    given, true = (
        np.array([float(getattr(solution, name)) for name in names]),
        np.array(solved[1:4]),
    )
    errors = np.where(given == true, 0, np.abs(given - true) / (solved.scale + TINY))
    return Check.worst("reported values", errors, tolerance, field=names, given=given, true=true)


def gap_split(problem: Any, samples: list[Sample], tolerance: float) -> Check:
    """P − D is the gap, and is the sum of Fenchel–Young terms that are none of them negative."""
    rows = []
    for s in samples:
        if np.isfinite(difference := s.primal - s.dual):
            total = s.terms.sum() - np.sum(s.point.intercept * s.point.dual.sum(0))
            error = np.max([abs(total - difference), abs(s.gap - difference), -s.terms.min()])
            rows.append((error / (s.size + TINY), difference, total, s.terms.min()))
    errors, *shown = np.reshape(rows, (-1, 4)).T
    name = f"gap split by {'row' if isinstance(problem, RiskProblem) else 'term'}"
    inputs = dict(zip(("P − D", "sum of terms", "least term"), shown, strict=True))
    return Check.worst(name, errors, tolerance, **inputs)


def optimality(problem: Any, solved: Sample, tol: float) -> Iterator[Check]:
    """The links between w and z, tested by the prox and so without any conjugate."""
    w, b, z, fitted, correlation = solved.point
    first, second = jax.device_get(_misses(problem, solved.point))

    def check(name: str, misses: Any, place: str, **inputs: Any) -> Check:
        error = float(np.maximum(misses.sum(), 0) / (solved.scale + TINY))
        if error <= tol:
            return Check(f"optimality: {name}", error, tol)
        worst = np.unravel_index(np.argmax(misses), misses.shape)
        where = {place: int(worst[0]) if len(worst) == 1 else np.array(worst)}
        return Check(
            f"optimality: {name}", error, tol, where | {k: v[worst] for k, v in inputs.items()}
        )

    if isinstance(problem, RiskProblem):
        y = np.asarray(problem.y)
        yield check("−z ∈ s·∂ℓ(t)", first, "row", y=y, t=fitted + b, z=z)
    else:
        yield check("−z ∈ ∂f(Aw)", first, "entry", Aw=fitted, z=z)
    if isinstance(problem, KernelProblem):
        yield check("λKa = Kz", second, "row", a=w, z=z)
    else:
        product = "Aᵀz" if isinstance(problem, FenchelProblem) else "Xᵀz"
        yield check(f"{product} ∈ ∂g(w)", second, "entry", w=w, **{product: correlation})
    if getattr(problem, "intercept", False):
        errors = np.abs(z.sum(0)) / (np.abs(z).sum(0) + TINY)
        leeway = float(np.sqrt(len(z))) * epsilon(problem.precision)
        yield Check.worst("optimality: Σz = 0", errors, leeway, sum=z.sum(0))


@jax.jit
def _misses(problem: Any, point: Iterate) -> tuple[Array, Array]:
    w, b, z, fitted, correlation = point
    if isinstance(problem, RiskProblem):
        loss, y = problem.loss, problem.y
        first = _miss(
            lambda t, step: loss.prox(y, t, step), fitted + b, problem.slopes(z), problem.weigh
        )
    else:
        first = _miss(problem.f.prox, fitted, -z)
    if isinstance(problem, Penalised):
        return first, _miss(problem.regulariser.prox, w, correlation)
    lam = cast(KernelProblem, problem).lam
    return first, divide((lam * w - z) * (lam * fitted - correlation), 2 * lam)


def _miss(prox: Callable[..., Array], x: Array, u: Array, weigh: Any = jnp.asarray) -> Array:
    """(x − prox(x + γu, γ))²/γ by entry, at the most telling of several γ.

    The sum is 0 just when u is a subgradient at x, and is at most their Fenchel–Young term, so a
    certified pair passes.
    """
    ratio = jnp.sqrt(weigh(x**2).sum() / weigh(u**2).sum())
    steps = jnp.where((ratio > 0) & (ratio < jnp.inf), ratio, 1) * jnp.array([0.03, 1, 30])
    misses = lax.map(lambda step: weigh((x - prox(x + step * u, step)) ** 2) / step, steps)
    return misses[jnp.argmax(misses.reshape(len(steps), -1).sum(1))]
