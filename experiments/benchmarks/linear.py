"""Linear problems beside scikit-learn, skglm and CVXPY, and a user's loss beside a built-in one."""

import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from experiments.benchmarks import linear_peers
from experiments.benchmarks.harness import require, summarise
from experiments.benchmarks.linear_cases import Case, cases, generated, tables

ROWS, FEATURES = 1000, (20, 100)


class Result(NamedTuple):
    first: float  # seconds, with any compilation
    warm: float
    answer: Any


def apart(fn: Callable[..., Any], *args: Any) -> Any:
    """fn(*args) in a new process, which may start processes of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(fn, *args).result()


def _timed(run: Callable[[], Any], compiled: bool = False) -> Result:
    seconds, answer = [], None
    while len(seconds) < 2 - compiled or sum(seconds[1 - compiled :]) < 0.3:
        began = time.perf_counter()
        answer = run()
        seconds.append(time.perf_counter() - began)
    return Result(seconds[0], statistics.median(seconds[1:] or seconds), answer)


def _kernax() -> Any:
    import jax

    import kernax as kx

    jax.config.update("jax_enable_x64", True)
    return kx


def _problem(case: Case) -> Any:
    kx, (X, y, lam) = _kernax(), case.data()
    if case.loss == "lasso":
        return kx.linear_problem(X, y, kx.losses.squared(), kx.convex.l1(lam))
    return kx.linear_problem(X, y, getattr(kx.losses, case.loss)(), kx.convex.l2(lam))


def dual_bound(case: Case) -> np.ndarray:
    """A nearly optimal z to judge peers by, since LIBLINEAR keeps its own to itself."""
    return np.asarray(_kernax().solve(_problem(case), tol=case.tol / 20).dual)


def _ours(table: list[Case]) -> list[tuple[float, Result]]:
    """For each case, the seconds to build the problem, and the solve with its z."""
    results, seen = [], set()
    for case in table:
        building = _timed(lambda case=case: _problem(case), compiled=case.loss in seen)
        solve, problem = _kernax().solve, building.answer
        first, warm, found = _timed(lambda: solve(problem, tol=case.tol), case.loss in seen)  # noqa: B023
        z = np.asarray(found.dual)
        require(case.gap(np.asarray(found.coef), z), case.tol, case.name)
        z = dual_bound(case) if case.loss == "hinge" else None
        results.append((building.warm, Result(first, warm, z)))
        seen.add(case.loss)
    return results


def _theirs(duals: dict[Case, np.ndarray]) -> list[tuple[str, float, bool]]:
    return [linear_peers.fastest(case, z) for case, z in duals.items()]


def _table(title: str, *columns: str) -> None:
    print(f"\n### {title}\n\n| Case | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")


def _row(case: str, *cells: Any) -> None:
    shown = (f"{1000 * cell:.1f} ms" if isinstance(cell, float) else cell for cell in cells)
    print(f"| {case} | {' | '.join(shown)} |", flush=True)


def linear(folder: Path | None) -> None:
    """Each library starts from the data in its own layout; kernax's `Build` is what that costs."""
    _table("Linear problems", "Build", "First call", "Warm", "Fastest peer", "Its time", "Ratio")
    ours = {}
    for table in tables(folder):
        ours.update(zip(cases(folder, table), apart(_ours, cases(folder, table)), strict=True))
    theirs = apart(_theirs, {case: result.answer for case, (_, result) in ours.items()})
    ratios, with_building = [], []
    for case, (peer, seconds, met) in zip(ours, theirs, strict=True):
        building, (first, warm, _) = ours[case]
        ratios.append(seconds / warm)
        with_building.append(seconds / (building + warm))
        _row(case.name, building, first, warm, peer, seconds, f"{'≥ ' * (not met)}{ratios[-1]:.2f}")
    summarise("The fastest peer of each case", ratios, "2×, and no case under 0.8×")
    summarise("The same, with the problem built each time", with_building, "none")


def _targets(loss: str, d: int) -> tuple[np.ndarray, np.ndarray]:
    X, y = generated(ROWS, d)
    return X, np.sign(y) if loss in ("hinge", "logistic") else y


def _beside_cvxpy(loss: str, penalty: str, d: int) -> tuple[Result, Result]:
    import cvxpy as cp

    kx, (X, y) = _kernax(), _targets(loss, d)

    def ours() -> float:
        parts = getattr(kx.losses, loss)(), getattr(kx.convex, penalty)(1.0)
        return float(kx.solve(kx.linear_problem(X, y, *parts, intercept=True)).primal_value)

    def theirs() -> float:
        w = cp.Variable(d)
        t = X @ w + cp.Variable()
        risk = {
            "squared": lambda: cp.sum_squares(y - t) / 2,
            "logistic": lambda: cp.sum(cp.logistic(-cp.multiply(y, t))),
            "hinge": lambda: cp.sum(cp.pos(1 - cp.multiply(y, t))),
            "absolute": lambda: cp.norm1(y - t),
        }[loss]()
        size = cp.norm1(w) if penalty == "l1" else cp.sum_squares(w) / 2
        return cp.Problem(cp.Minimize(risk + size)).solve("CLARABEL", tol_gap_rel=1e-6)

    return _timed(ours), _timed(theirs, compiled=True)


def _all_beside_cvxpy() -> dict[str, tuple[Result, Result]]:
    pairs = [("squared", "l1"), ("logistic", "l2"), ("hinge", "l2"), ("absolute", "l1")]
    return {
        f"{loss}, {penalty}, {ROWS} × {d}": _beside_cvxpy(loss, penalty, d)
        for loss, penalty in pairs
        for d in FEATURES
    }


def cvxpy(folder: Path | None) -> None:
    """Both times include building the problem."""
    _table("Linear problems beside CVXPY with Clarabel", "kernax", "CVXPY", "Ratio")
    ratios = []
    for name, (ours, theirs) in apart(_all_beside_cvxpy).items():
        require(ours.answer / theirs.answer - 1, 1e-6, name)
        ratios.append(theirs.warm / ours.warm)
        _row(name, ours.warm, theirs.warm, f"{ratios[-1]:.1f}")
    summarise("CVXPY", ratios, "20×")


def _custom_and_built_in() -> dict[str, list[Result]]:
    import jax.numpy as jnp

    formulas = {
        "logistic": lambda y, t: jnp.logaddexp(0, -y * t),
        "hinge": lambda y, t: jnp.maximum(0, 1 - y * t),
        "huber": lambda y, t: jnp.where(abs(y - t) < 1, (y - t) ** 2 / 2, abs(y - t) - 0.5),
    }
    kx, results = _kernax(), {}
    for name, formula in formulas.items():
        X, y = _targets(name, FEATURES[-1])
        losses = getattr(kx.losses, name)(), kx.losses.custom(formula)
        problems = (kx.linear_problem(X, y, loss, kx.convex.l2(1.0)) for loss in losses)
        results[name] = [_timed(lambda p=p: float(kx.solve(p).primal_value)) for p in problems]
    return results


def custom_loss(folder: Path | None) -> None:
    _table(f"A user's loss on {ROWS} × {FEATURES[-1]}", "Built in", "Custom", "Ratio")
    ratios = []
    for name, (built_in, custom) in apart(_custom_and_built_in).items():
        require(abs(custom.answer / built_in.answer - 1), 1e-6, name)
        ratios.append(custom.warm / built_in.warm)
        _row(name, built_in.warm, custom.warm, f"{ratios[-1]:.2f}")
    summarise("Its time over the built-in's", ratios, "at most 3×")


JOBS = [linear, cvxpy, custom_loss]
