"""`kernax demo`: two certified fits, on data that scikit-learn bundles."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Table
from sklearn import datasets, metrics
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import kernax as kx


def cauchy(x: jax.Array, y: jax.Array, scale: float) -> jax.Array:
    return 1 / (1 + jnp.sum((x - y) ** 2) / scale**2)


def _split(X: Any, y: Any) -> tuple[Any, ...]:
    X, new_X, y, new_y = train_test_split(X, y, random_state=0)
    scaler = StandardScaler().fit(X)
    return scaler.transform(X), y, scaler.transform(new_X), new_y


def _svm() -> tuple[kx.Solution, str]:
    X, y, new_X, new_y = _split(*datasets.load_breast_cancer(return_X_y=True))
    kernel = kx.kernels.custom(cauchy, scale=6.0)
    problem = kx.kernel_problem(kernel, X, 2 * y - 1, kx.losses.hinge(), lam=0.2, intercept=True)
    solution = kx.solve(problem)
    accuracy = metrics.accuracy_score(new_y, kx.predict(problem, solution, new_X) > 0)
    return solution, f"accuracy {accuracy:.3f}"


def _ridge() -> tuple[kx.Solution, str]:
    X, y, new_X, new_y = _split(*datasets.load_diabetes(return_X_y=True))
    problem = kx.kernel_problem(kx.kernels.rbf(4.0), X, y, kx.losses.squared(), 1.0, intercept=True)
    # The default, a dense solve, would close the gap in one step and leave nothing to see.
    solution = kx.solve(problem, kx.solvers.conjugate_gradients(rank=8))
    return solution, f"R² {metrics.r2_score(new_y, kx.predict(problem, solution, new_X)):.3f}"


def run_demo(plot: Path) -> None:
    with jax.enable_x64(True):
        fits = {"SVM, Cauchy kernel, breast cancer": _svm(), "Ridge, RBF, diabetes": _ridge()}
    table, figure = Table("", *fits), Figure(figsize=(6, 3.6), layout="constrained")
    solutions, scores = zip(*fits.values(), strict=True)
    table.add_row("primal", *(f"{s.primal_value:.9g}" for s in solutions))
    table.add_row("dual", *(f"{s.dual_value:.9g}" for s in solutions))
    table.add_row("gap", *(f"{s.gap:.2e}" for s in solutions))
    table.add_row("status", *(kx.Status(int(s.status)).name.lower() for s in solutions))
    table.add_row("held-out", *scores)
    Console().print(table)

    axes = figure.subplots()
    for name, solution in zip(fits, solutions, strict=True):
        kx.plot.gap(solution, axes, label=name)
    axes.legend()
    figure.savefig(plot, dpi=150)
    print(f"Saved the plot of the gap closing to {plot}")
