"""What a gradient through `solve` costs, in solves."""

from pathlib import Path
from typing import Any

from experiments.benchmarks.datasets import load
from experiments.benchmarks.harness import CONFIG, Contender, heading, measure, report, summarise
from experiments.benchmarks.kernel_contenders import kernax_library

HELD_OUT = 500


def _held_out_loss(folder: Path | None, table: str, model: str, differentiated: bool) -> Contender:
    (jax, kx), (X, y) = kernax_library(), load(folder, table, CONFIG["gradient"]["rows"] + HELD_OUT)
    family, name = model.split()
    loss = kx.losses.squared() if name in ("ridge", "lasso") else getattr(kx.losses, name)()

    def held_out(scale: Any, X: Any, y: Any) -> Any:
        data = X[HELD_OUT:], y[HELD_OUT:], loss
        if family == "kernel":
            kernel = kx.kernels.rbf(gamma=scale / X.shape[1])
            problem = kx.kernel_problem(kernel, *data, 1.0, intercept=True)
        else:
            penalty = kx.convex.l1(scale * len(y) / 100) if name == "lasso" else kx.convex.l2(scale)
            problem = kx.linear_problem(*data, penalty, intercept=True)
        solution = kx.solve(problem)
        miss = kx.predict(problem, solution, X[:HELD_OUT]) - y[:HELD_OUT]
        return (miss**2).mean(), solution.gap / solution.primal_value

    run = jax.jit(jax.grad(held_out, has_aux=True) if differentiated else held_out)
    return lambda: jax.block_until_ready(run(1.0, X, y)), lambda answer: float(answer[1])


def gradient(folder: Path | None) -> None:
    heading("The gradient of a held-out loss in a hyperparameter, under jit")
    ratios = []
    for table in CONFIG["gradient"]["without_folder" if folder is None else "tables"]:
        for model in CONFIG["gradient"]["models"]:
            timings = {
                name: measure(_held_out_loss, folder, table, model, name != "solve")
                for name in ("solve", "solve and gradient")
            }
            ratios.append(report(f"{table}, {model}", timings)["solve and gradient"])
    summarise("A solve with its gradient, in solves", ratios, "at most 2×")


JOBS = [gradient]
