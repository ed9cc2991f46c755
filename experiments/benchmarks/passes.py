"""One pass of the stochastic solvers: beside scikit-learn's, and as the rows grow in number."""

import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from experiments.benchmarks.harness import summarise
from experiments.benchmarks.kernel_contenders import kernax_library

SHAPES = [(50_000, 20), (50_000, 100), (10_000, 784)]
ROWS = [10**4, 10**5, 10**6]
PASSES = 5


def _data(n: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d)) / np.sqrt(d)
    return X, np.sign(X @ rng.standard_normal(d) + 0.5 * rng.standard_normal(n))


def _our_pass(kx: Any, solver: Any, X: Any, y: np.ndarray, loss: Any) -> tuple[float, float]:
    """The median seconds in a pass, with the drawing of its rows, and the last primal value."""
    run = kx.trace(kx.linear_problem(X, y, loss, kx.convex.l2(1.0)), solver, PASSES + 1)
    return float(np.median(np.diff(run.seconds))), float(run.primal[-1])


def _their_pass(name: str, X: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The same for scikit-learn, as a difference of two fits, so that its set-up is left out."""
    from sklearn.linear_model import LogisticRegression, SGDClassifier

    def fit(passes: int) -> tuple[float, np.ndarray]:
        options = {"fit_intercept": False, "max_iter": passes, "random_state": 0}
        if name == "sgd":
            model: Any = SGDClassifier("log_loss", alpha=1 / len(y), **options).set_params(tol=None)
        else:
            model = LogisticRegression(solver=name, tol=0, **options)
        began = time.perf_counter()
        model.fit(X, y)
        return time.perf_counter() - began, model.coef_[0]

    with warnings.catch_warnings(action="ignore"):
        (short, _), (long, w) = (
            min((fit(k) for _ in range(3)), key=lambda r: r[0]) for k in (1, 6)
        )
    return (long - short) / PASSES, np.logaddexp(0, -y * (X @ w)).sum() + w @ w / 2


def passes(folder: Path | None) -> None:
    _, kx = kernax_library()
    print("\n### One dense pass, logistic loss\n")
    print("| Case | Method | kernax | scikit-learn | Primal after 6 passes, over theirs | Ratio |")
    print("|---|---|--:|--:|--:|--:|")
    ratios: dict[str, list[float]] = {"sag": [], "saga": [], "sgd": []}
    for n, d in SHAPES:
        X, y = _data(n, d)
        for name, found in ratios.items():
            ours, primal = _our_pass(kx, getattr(kx.solvers, name)(), X, y, kx.losses.logistic())
            theirs, their_primal = _their_pass(name, X, y)
            found.append(theirs / ours)
            times = f"{1000 * ours:.1f} ms | {1000 * theirs:.1f} ms"
            print(
                f"| {n} × {d} | {name} | {times} | {primal / their_primal:.3f} | {found[-1]:.2f} |"
            )
    for name, found in ratios.items():
        summarise(f"scikit-learn's {name}", found, "1.5×")


def row_updates(folder: Path | None) -> None:
    _, kx = kernax_library()
    print("\n### One row's update, in ns: smooth hinge, 16 features\n")
    print(f"| Method | Data | {' | '.join(f'n = {n}' for n in ROWS)} | Growth |")
    print("|---|---|" + "--:|" * (len(ROWS) + 1))
    X, y = _data(ROWS[-1], 16)
    forms = {"dense": X, "sparse": sparse.csr_array(np.where(abs(X) > 0.15, X, 0))}
    # In a cyclic pass the cache plays no part, so any growth there is the loop's own.
    for label, solver, form in [
        ("sdca, cyclic", kx.solvers.sdca("cyclic"), "dense"),
        ("sdca, cyclic", kx.solvers.sdca("cyclic"), "sparse"),
        ("sgd, cyclic", kx.solvers.sgd(sampling="cyclic"), "dense"),
        ("sdca", kx.solvers.sdca(), "dense"),
        ("sdca", kx.solvers.sdca(), "sparse"),
        ("saga", kx.solvers.saga(), "dense"),
    ]:
        loss = kx.losses.smooth_hinge()
        costs = [1e9 * _our_pass(kx, solver, forms[form][:n], y[:n], loss)[0] / n for n in ROWS]
        cells = " | ".join(f"{cost:.0f}" for cost in costs)
        print(f"| {label} | {form} | {cells} | {costs[-1] / costs[0]:.2f} |", flush=True)
    print("\nTarget: no growth, cache effects aside.")


JOBS = [passes, row_updates]
