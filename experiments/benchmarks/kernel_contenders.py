"""Each library's way of doing the kernel jobs, and the float64 checks of their answers."""

import importlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from experiments.benchmarks.datasets import load
from experiments.benchmarks.harness import CONFIG, Contender, require


class Case(NamedTuple):
    folder: Path | None
    table: str
    loss: str  # "hinge", "epsilon_insensitive" or "squared"
    lam: float = 1.0
    tol: float = 1e-5
    rows: int | None = None

    def load(self) -> tuple[np.ndarray, np.ndarray]:
        return load(self.folder, self.table, self.rows)


def rbf_product(X: np.ndarray, Y: np.ndarray, v: np.ndarray) -> np.ndarray:
    """exp(−‖x − y‖²/d)·v in NumPy and float64."""
    X, Y, v = (np.asarray(a, float) for a in (X, Y[v != 0], v[v != 0]))
    norms = (Y**2).sum(1)
    tiles = np.array_split(X, len(X) // 64 + 1)
    squares = ((A**2).sum(1)[:, None] + norms - 2 * A @ Y.T for A in tiles)
    return np.concatenate([np.exp(-tile / X.shape[1]) @ v for tile in squares])


def relative_gap(case: Case, a: np.ndarray, b: float, ours: bool = False) -> float:
    """(P − D)/P at the coefficients a and the dual point λa."""
    (X, y), a, epsilon = case.load(), np.asarray(a, float), CONFIG["svr"]["epsilon"]
    fitted, z = rbf_product(X, X, a), case.lam * a
    miss = y - fitted - float(b)
    risk, linear = {
        "hinge": (np.maximum(0, y * miss), z * y),
        "epsilon_insensitive": (np.maximum(0, abs(miss) - epsilon), z * y - epsilon * abs(z)),
        "squared": (miss**2 / 2, z * y - z**2 / 2),
    }[case.loss]
    primal, dual = risk.sum() + z @ fitted / 2, linear.sum() - z @ fitted / 2
    if ours and case.loss != "squared":
        outside = max(abs(z).max() - 1, -(z * y).min() if case.loss == "hinge" else 0)
        require(max(outside, abs(z.sum()) / abs(z).sum()), 1e-12, f"{case.table}, feasibility")
    gap = (primal - dual) / primal
    return require(gap, case.tol, case.table) if ours else gap


def kernax_library() -> tuple[Any, Any]:
    import jax

    import kernax as kx

    jax.config.update("jax_enable_x64", True)
    for name in set(kx.__all__) - {"plot"}:  # imports are timed for no library
        getattr(kx, name)
    return jax, kx


def _gaussian(square: Any, gamma: Any) -> Any:
    import jax.numpy as jnp

    return jnp.exp(-gamma * square)


def _kernax_model(kx: Any, case: Case, X: np.ndarray, y: np.ndarray, radial: bool = False) -> Any:
    gamma = 1 / X.shape[1]
    kernel = kx.kernels.radial(_gaussian, gamma=gamma) if radial else kx.kernels.rbf(gamma=gamma)
    options = [CONFIG["svr"]["epsilon"]] if case.loss == "epsilon_insensitive" else []
    loss = getattr(kx.losses, case.loss)(*options)
    problem = kx.kernel_problem(kernel, X, y, loss, case.lam, intercept=case.loss != "squared")
    return problem, kx.solve(problem, tol=case.tol)


def kernax_fit(case: Case, radial: bool = False) -> Contender:
    (jax, kx), (X, y) = kernax_library(), case.load()
    return (
        lambda: jax.block_until_ready(_kernax_model(kx, case, X, y, radial)[1]),
        lambda solution: relative_gap(case, solution.coef, solution.intercept, ours=True),
    )


def _estimator(case: Case, library: str, features: int) -> Any:
    if case.loss == "squared":
        from sklearn.kernel_ridge import KernelRidge

        return KernelRidge(alpha=case.lam, kernel="rbf", gamma=1 / features)
    svm = importlib.import_module(f"{library}.svm")
    options = {"C": 1 / case.lam, "gamma": 1 / features, "cache_size": 2000}
    if case.loss == "hinge":
        return svm.SVC(**options)
    return svm.SVR(epsilon=CONFIG["svr"]["epsilon"], **options)


def _coefficients(model: Any, n: int) -> tuple[np.ndarray, float]:
    if not hasattr(model, "support_"):
        return model.dual_coef_, 0.0
    a = np.zeros(n)
    a[model.support_] = model.dual_coef_.ravel()
    return a, model.intercept_.item()


def peer_fit(
    case: Case, library: str, dtype: str = "float64", threads: int | None = None
) -> Contender:
    X, y = (a.astype(dtype) for a in case.load())
    model = _estimator(case, library, X.shape[1])
    threadpool_limits(threads)
    return lambda: model.fit(X, y), lambda model: relative_gap(case, *_coefficients(model, len(y)))


def _prediction_error(values: Any, X: np.ndarray, a: np.ndarray, b: float) -> float:
    return float(abs(values - rbf_product(X[: len(values)], X[: len(a)], a) - float(b)).max())


def kernax_predict(case: Case, dtype: str) -> Contender:
    jax, kx = kernax_library()
    X, y = (a.astype(dtype) for a in case._replace(rows=None).load())
    problem, solution = _kernax_model(kx, case._replace(tol=1e-4), X[: case.rows], y[: case.rows])
    a, b = np.asarray(solution.coef), solution.intercept
    tol = 1e-4 if dtype == "float32" else 1e-10
    return (
        lambda: jax.block_until_ready(kx.predict(problem, solution, X)),
        lambda values: require(_prediction_error(np.asarray(values), X, a, b), tol, case.table),
    )


def peer_predict(case: Case, library: str, dtype: str = "float64") -> Contender:
    X, y = (a.astype(dtype) for a in case._replace(rows=None).load())
    model = _estimator(case, library, X.shape[1]).fit(X[: case.rows], y[: case.rows])
    a, b = _coefficients(model, len(X[: case.rows]))
    return lambda: model.decision_function(X), lambda values: _prediction_error(values, X, a, b)


def _matvec_case(n: int, d: int) -> tuple[np.ndarray, np.ndarray, Any]:
    rng = np.random.default_rng(0)
    X, v = rng.normal(size=(n, d)).astype("float32"), rng.normal(size=n).astype("float32")

    def error(product: Any) -> float:
        exact = rbf_product(X[:500], X, v)
        return float(abs(np.ravel(product)[:500] - exact).max() / abs(exact).max())

    return X, v, error


def kernax_matvec(n: int, d: int) -> Contender:
    (jax, kx), (X, v, error) = kernax_library(), _matvec_case(n, d)
    return (
        lambda: jax.block_until_ready(kx.matvec(kx.kernels.rbf(gamma=1 / d), X, X, v)),
        lambda product: require(error(product), 1e-5, "matvec"),
    )


def keops_matvec(n: int, d: int) -> Contender:
    keops = importlib.import_module("pykeops.numpy")
    X, v, error = _matvec_case(n, d)
    scaled = X / np.float32(np.sqrt(d))

    def run() -> Any:
        rows, columns = keops.LazyTensor(scaled[:, None]), keops.LazyTensor(scaled[None])
        return (-rows.sqdist(columns)).exp() @ v

    run()  # KeOps compiles C++ on its first call
    return run, error
