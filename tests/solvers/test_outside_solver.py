"""The manual's own solver, which knows only public names, beside SDCA."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import kernax as kx

PAGE = Path(__file__).parents[2] / "docs" / "custom-solvers.md"
SOURCE = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.S | re.M)[0]
RNG = np.random.default_rng(0)
X = RNG.normal(size=(100, 5))
Y = np.sign(X[:, 0] + RNG.normal(size=100))


@pytest.fixture(scope="module")
def svrg():
    assert len(SOURCE.splitlines()) <= 30 and set(re.findall(r"kx\.(\w+)", SOURCE)) <= {*kx.__all__}
    namespace = {"__name__": __name__}
    exec(SOURCE, namespace)
    return namespace["SVRG"]


def problem_at(lam):
    return kx.linear_problem(X, Y, kx.losses.logistic(), kx.convex.l2(lam))


def test_it_gets_a_certificate_statuses_and_gradients(svrg):
    @jax.jit
    def fit(lam, solver):
        def first_coefficient(lam):
            solution = kx.solve(problem_at(lam), solver, tol=1e-13, max_steps=300)
            return solution.coef[0], solution

        return jax.grad(first_coefficient, has_aux=True)(lam)

    slope, solution = fit(1.0, svrg())
    w = LogisticRegression(fit_intercept=False, tol=1e-12).fit(X, Y).coef_[0]
    p = 1 / (1 + np.exp(X @ w))
    hessian = X.T * (p * (1 - p)) @ X + np.eye(5)
    assert solution.converged
    np.testing.assert_allclose(solution.coef, w, atol=1e-5)
    np.testing.assert_allclose(slope, -np.linalg.solve(hessian, w)[0], rtol=1e-4)
    assert fit(1.0, svrg(1e-6))[1].status == kx.Status.STEP_LIMIT
    assert fit(1.0, svrg(np.nan))[1].status == kx.Status.NON_FINITE


def test_it_is_compared_with_sdca_over_twenty_keys(svrg):
    keys = jax.random.split(jax.random.key(0), 20)
    ours, theirs = (
        jax.vmap(lambda key, solver=solver: kx.trace(problem_at(2.0), solver, 40, key))(keys)
        for solver in (kx.solvers.sdca(), svrg())
    )
    for run in ours, theirs:
        assert len(np.unique(run.gap[:, 0])) == 20
        gaps = np.median(run.gap, axis=0)
        assert gaps[19] < gaps[0] / 1e2 and gaps[39] < gaps[19] / 1e2
    assert ours.dual.max() <= theirs.primal.min() + 1e-12
    assert theirs.dual.max() <= ours.primal.min() + 1e-12
