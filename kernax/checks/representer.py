"""The representer theorem: a kernel problem and the linear one on its features predict alike."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from numpy import ndarray

from kernax.checks.duality import TINY
from kernax.checks.report import Check, default_tolerance
from kernax.checks.samples import Sample
from kernax.convex.penalties import ElasticNet, l2
from kernax.core.arrays import cast, take_rows
from kernax.operators.design import Sparse, as_matrix
from kernax.operators.functions import gram
from kernax.problems.base import Iterate, Values
from kernax.problems.kernel import KernelProblem
from kernax.problems.linear import LinearProblem, linear_problem
from kernax.solvers.certify import solve_quietly

NAME = "representer theorem"
MOST_ROWS = 1000  # a larger problem has no features in linear memory, so a part stands in for it
PART_ROWS = 200


def representer_checks(problem: Any, solved: Sample, tol: float) -> Iterator[Check]:
    if isinstance(problem, KernelProblem):
        yield from _on_features(problem, solved, tol)
    elif isinstance(problem, LinearProblem):
        g = problem.penalty
        if isinstance(g, ElasticNet) and g.l1 == 0 and g.l2 > 0:
            yield _by_kernel(problem, float(g.l2), solved, tol)


def _on_features(problem: KernelProblem, solved: Sample, tol: float) -> Iterator[Check]:
    """With K = ΦΦᵀ, w = Φᵀa must solve the linear problem on Φ, by that problem's own gap."""
    a, b, z, *_ = solved.point
    rounding = default_tolerance(problem.precision)
    if len(a) > MOST_ROWS:
        problem = _part(problem)
        solution = solve_quietly(problem, tol=tol / 2)
        a, b, z = jax.device_get((solution.coef, solution.intercept, solution.dual))
    K = np.asarray(gram(problem.kernel, problem.X))
    counted = np.asarray(problem.weights) > 0
    K = np.where(counted & counted[:, None], K, 0)
    if not np.isfinite(K).all():
        yield Check("K is positive semi-definite", np.nan, rounding, {"K": "not finite"})
        return
    values, vectors = np.linalg.eigh(K)
    negative = -values[0] / (np.abs(values).max() + TINY)
    found = {"eigenvalue": values[0], "eigenvector": vectors[:, 0]}
    yield Check.worst("K is positive semi-definite", negative, rounding, **found)

    features = vectors * np.sqrt(np.maximum(values, 0))
    options = {"intercept": problem.intercept, "weights": problem.weights}
    linear = linear_problem(features, problem.y, problem.loss, l2(problem.lam), **options)
    w = features.T @ a
    (primal, dual, gap), scale = jax.device_get(_values(linear, Iterate(w, b, z)))
    miss = np.abs(features @ w - K @ a)
    apart = miss.max() / ((np.abs(K) @ np.abs(a)).max() + TINY)
    # What rounding does to the predictions, it does to the gap at the loss's slope.
    unsolved = (gap - 2 * np.abs(z).max() * miss.sum()) / (scale + TINY)
    found = {"largest difference": miss.max(), "primal on features": primal, "dual": dual}
    yield Check.worst(NAME, np.maximum(apart, unsolved), tol, **found)


def _by_kernel(problem: LinearProblem, lam: float, solved: Sample, tol: float) -> Check:
    """x·w against Σᵢ (zᵢ/λ)·xᵢ·x. They differ by at most ‖x‖·√(2·gap/λ)."""
    X = problem.X.tocsr() if isinstance(problem.X, Sparse) else np.asarray(problem.X)
    rows = _spread(problem, 32)
    K = X @ X[rows].T
    K = K if isinstance(K, ndarray) else K.toarray()
    linear, kernel = solved.point.fitted[rows], K.T @ solved.point.dual / lam
    squares = ((linear - kernel) ** 2).reshape(len(rows), -1).sum(1)
    errors = lam / 2 * squares / (K[rows].diagonal() * solved.scale + TINY)
    return Check.worst(NAME, errors, tol, row=rows, linear=linear, kernel=kernel)


def _spread(problem: Any, count: int) -> ndarray:
    """Rows that count, spread evenly and with each target's extremes, so that no class is lost."""
    rows = np.flatnonzero(np.asarray(problem.weights) > 0)
    y = np.asarray(problem.y)[rows].reshape(len(rows), -1)
    even = np.linspace(0, len(rows) - 1, count).astype(int)
    return rows[np.unique(np.concatenate([even, y.argmin(0), y.argmax(0)]))]


def _part(problem: KernelProblem) -> KernelProblem:
    rows = np.resize(_spread(problem, PART_ROWS), PART_ROWS + 2 * problem.y[0].size)
    X, (y, weights) = problem.X, take_rows((problem.y, problem.weights), rows)
    X = as_matrix(X.tocsr()[rows], "X") if isinstance(X, Sparse) else take_rows(X, rows)
    return dataclasses.replace(problem, X=X, y=y, weights=weights, precision=problem.dtype)


@jax.jit
def _values(problem: LinearProblem, point: Iterate) -> tuple[Values, Any]:
    values = problem.values(problem.complete(cast(point, problem.dtype)))
    return values, problem.scale(values)
