"""The gradients of P and of D: by autodiff, in closed form, and by finite differences.

Slopes are taken along segments between feasible points, so no constraint is ever left.
"""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from kernax.checks.duality import TINY
from kernax.checks.report import Check
from kernax.checks.samples import Sample, blend
from kernax.problems import objectives
from kernax.problems.base import Iterate
from kernax.problems.gradients import dual_grad, primal_grad

STEP = 2.0**-17  # of a segment
SIDES = {"primal": ("coef", "intercept"), "dual": ("dual",)}


def gradient_checks(problem: Any, samples: list[Sample], tolerance: float) -> Iterator[Check]:
    """Two checks a side, or none for a side on which no two feasible points were found."""
    at_solution = jax.device_get(_gradients(problem, samples[0].point))
    for side, parts in SIDES.items():
        ends = [s.point for s in samples if np.isfinite(getattr(s, side))]
        if not any((getattr(end, parts[0]) != getattr(ends[0], parts[0])).any() for end in ends):
            continue
        # Uneven weights, so that the middle is at no kink.
        weights = np.sqrt(np.arange(2.0, len(ends) + 2))
        middle = Sample.at(problem, blend(ends, weights / weights.sum()))
        at_middle = jax.device_get(_gradients(problem, middle.point))
        inner = _slopes(problem, side, middle, at_middle, ends, (STEP, -STEP))
        automatic, closed, _, size = inner
        name, inputs = f"{side} gradient", {"autodiff": automatic, "closed form": closed}
        errors = np.abs(automatic - closed) / size
        yield Check.worst(f"{name}: autodiff = closed form", errors, tolerance, **inputs)

        outer = _slopes(problem, side, samples[0], at_solution, ends[1:], (STEP,))
        # At the edge of a domain the slope can be infinite, and then there is no subgradient.
        outer = outer[:, np.isfinite(outer).all(0)]
        automatic, closed, difference, size = np.concatenate([inner, outer], 1)
        inputs = {"autodiff": automatic, "closed form": closed, "difference": difference}
        # A convex function lies above each of its tangents, so any subgradient passes at a kink.
        sign = 1 if side == "primal" else -1
        errors = np.maximum(sign * (automatic - difference), sign * (closed - difference)) / size
        yield Check.worst(f"{name}: finite differences", errors, max(tolerance, 1e-6), **inputs)


def _slopes(
    problem: Any, side: str, start: Sample, gradients: Any, ends: list[Iterate], steps: Any
) -> np.ndarray:
    """Four rows: the slopes by autodiff, in closed form and by a difference, and their size."""
    columns = []
    for end in ends:
        way = blend([start.point, end], [-1, 1])
        moves = np.concatenate([np.ravel(getattr(way, part)) for part in SIDES[side]])
        automatic, closed = (
            np.where(moves == 0, 0, moves * np.concatenate([np.ravel(a) for a in gradient]))
            for gradient in gradients[side]
        )
        size = np.abs(closed).sum() + start.size / 10 + TINY
        for step in steps:
            moved = Sample.at(problem, blend([start.point, way], [1, step]))
            difference = (getattr(moved, side) - getattr(start, side)) / abs(step)
            sign = np.sign(step)
            columns.append((sign * automatic.sum(), sign * closed.sum(), difference, size))
    return np.reshape(columns, (-1, 4)).T


@jax.jit
def _gradients(problem: Any, point: Iterate) -> dict[str, Any]:
    w, b, z, *_ = point
    return {
        "primal": (
            jax.grad(objectives.primal, (1, 2))(problem, w, b),
            primal_grad(problem, w, b, with_intercept=True),
        ),
        "dual": ([jax.grad(objectives.dual, 1)(problem, z)], [dual_grad(problem, z)]),
    }
