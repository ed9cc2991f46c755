"""scikit-learn's and skglm's linear solvers, each at the loosest tolerance that meets the gap.

`python -m experiments.benchmarks.linear_peers FOLDER` searches for those tolerances, and prints
the contents of configs/linear_peers.toml. Solvers far behind the fastest are left out of it.
"""

import functools
import importlib.util
import math
import multiprocessing
import signal
import statistics
import sys
import time
import tomllib
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model, svm

from experiments.benchmarks.linear_cases import Case, cases, tables

SETTINGS = Path(__file__).parents[2] / "configs" / "linear_peers.toml"
LIMIT = 10.0  # seconds for one fit
ENDLESS = 10**7
PEERS = {
    "logistic": ["newton-cholesky", "liblinear", "newton-cg", "lbfgs", "liblinear dual", "sag"],
    "hinge": ["liblinear dual", "skglm"],
    "lasso": ["cd, Gram", "skglm, Gram", "skglm", "cd", "lars"],
}


def fit(case: Case, peer: str, tol: float, X: Any, y: np.ndarray, lam: float) -> np.ndarray:
    common = {"tol": tol, "fit_intercept": False}
    if peer.startswith("skglm"):
        return _skglm(case.loss, peer, X, y, lam, common)
    if peer == "lars":
        model = linear_model.LassoLars(lam / len(y), fit_intercept=False, max_iter=5000)
    elif case.loss == "lasso":
        options = {"precompute": "Gram" in peer, "copy_X": False, "max_iter": ENDLESS}
        model = linear_model.Lasso(lam / len(y), **options, **common)
    else:
        options = {"C": 1 / lam, "dual": "dual" in peer, "max_iter": ENDLESS, "random_state": 0}
        if case.loss == "hinge":
            model = svm.LinearSVC(loss="hinge", **options, **common)
        else:
            model = linear_model.LogisticRegression(solver=peer.split()[0], **options, **common)
    return model.fit(X, y).coef_.ravel()


def _skglm(loss: str, peer: str, X: Any, y: np.ndarray, lam: float, common: Any) -> np.ndarray:
    import skglm

    if loss == "hinge":
        return skglm.LinearSVC(1 / lam, max_iter=1000, **common).fit(X, y).coef_.ravel()
    if "Gram" not in peer:
        return skglm.Lasso(lam / len(y), max_iter=1000, **common).fit(X, y).coef_
    solver = skglm.solvers.GramCD(max_iter=ENDLESS, **common)
    return solver.solve(X, y, None, skglm.penalties.L1(lam / len(y)))[0]


def fits(case: Case, peer: str) -> bool:
    X = case.data()[0]
    if peer.startswith("skglm") and importlib.util.find_spec("skglm") is None:
        return False
    if peer in ("lars", "cd, Gram") and sparse.issparse(X):
        return False
    return X.shape[1] <= 5000 or "Gram" not in peer and peer != "newton-cholesky"


@functools.lru_cache(1)
def _laid_out(case: Case, by_column: bool) -> Any:
    X = case.data()[0]
    return X if not by_column else X.tocsc() if sparse.issparse(X) else np.asfortranarray(X)


def attempt(case: Case, peer: str, tol: float, limit: float) -> tuple[float, np.ndarray | None]:
    """Seconds and coefficients, with X laid out as the solver likes; None if it was stopped."""
    warnings.simplefilter("ignore")
    X, (_, y, lam) = _laid_out(case, case.loss == "lasso"), case.data()
    if peer.startswith("skglm"):  # compiled here, so that the child inherits the code
        rows = [*np.flatnonzero(y > 0)[:10], *np.flatnonzero(y < 0)[:10]]
        few = X[rows] if sparse.issparse(X) else np.array(X[rows], order="CF"[np.isfortran(X)])
        fit(case, peer, 1e-3, few, y[rows], lam / 1000 if case.loss == "lasso" else 1.0)
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    run = functools.partial(fit, case, peer, tol, X, y, lam)
    child = context.Process(target=_serve, args=(run, limit, theirs))
    child.start()
    theirs.close()
    try:
        return ours.recv()
    except EOFError:
        child.join()
        if child.exitcode != -signal.SIGALRM:
            raise RuntimeError(f"{peer} failed on {case.name}.") from None
        return limit, None
    finally:
        child.join()


def _serve(run: Callable[[], np.ndarray], limit: float, pipe: Any) -> None:
    signal.setitimer(signal.ITIMER_REAL, limit)  # which ends the process, even inside C
    seconds, w = [], None
    while sum(seconds) < 0.2 or len(seconds) < 2 and seconds[0] < 1:
        began = time.perf_counter()
        w = run()
        seconds.append(time.perf_counter() - began)
        signal.setitimer(signal.ITIMER_REAL, 0)
    pipe.send((statistics.median(seconds[1:] or seconds), w))


def tighten(
    case: Case, peer: str, tol: float, z: np.ndarray | None, limit: float
) -> tuple[float, float, bool]:
    """Seconds, the first tolerance from `tol` down that meets the gap, and whether one did."""
    while True:
        seconds, w = attempt(case, peer, tol, limit)
        excess = math.inf if w is None else case.gap(w, z) / case.tol
        if excess <= 1 or w is None or tol < 1e-11:
            return seconds, tol, excess <= 1
        tol = float(f"{tol / (10 if excess > 1000 else 3):.0e}")


def fastest(case: Case, z: np.ndarray | None) -> tuple[str, float, bool]:
    """The fastest peer, its seconds, and whether it met the gap: if not, they are a lower bound."""
    settings = tomllib.loads(SETTINGS.read_text())[case.name]
    tries = {p: tighten(case, p, tol, z, LIMIT) for p, tol in settings.items() if fits(case, p)}
    results = ((peer, seconds, met) for peer, (seconds, _, met) in tries.items())
    return min(results, key=lambda result: result[1], default=("not installed", math.nan, False))


def search(case: Case, z: np.ndarray | None) -> dict[str, float]:
    """The tolerances of the peers within twice the best time; or of one that ran out of time."""
    found: dict[str, tuple[float, float]] = {}
    unfinished: dict[str, float] = {}
    for peer in filter(functools.partial(fits, case), PEERS[case.loss]):
        loosest = 1e-4 if case.loss == "lasso" else 0.3 if "dual" in peer else 1e-3
        limit = min([LIMIT, *(0.1 + 3 * seconds for seconds, _ in found.values())])
        seconds, tol, met = tighten(case, peer, loosest, z, limit)
        if met:
            found[peer] = seconds, tol
        unfinished = unfinished or {peer: tol}
    best = min((seconds for seconds, _ in found.values()), default=0)
    return {
        peer: tol for peer, (seconds, tol) in found.items() if seconds <= 2 * best
    } or unfinished


def main(folder: Path, *only: str) -> None:
    from experiments.benchmarks.linear import apart, dual_bound

    for table in only or tables(folder):
        for case in cases(folder, table):
            found = search(case, apart(dual_bound, case) if case.loss == "hinge" else None)
            lines = (f'"{peer}" = {tol:g}' for peer, tol in found.items())
            print(f'["{case.name}"]', *lines, "", sep="\n", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
