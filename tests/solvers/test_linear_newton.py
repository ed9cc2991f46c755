import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

import kernax as kx
from tests.linear_reference import assert_optimal, make, optimum, sample

newton, SQUARED = kx.solvers.newton, kx.losses.squared()


@pytest.mark.parametrize(
    ("loss", "penalty", "shape", "targets", "form", "solver"),
    [
        ("logistic", "l2", (60, 8), (2,), sparse.csr_array, newton(direct=False)),
        ("hinge", "l2", (60, 8), (), np.asarray, newton(rank=12, float32_blocks=True)),
        ("hinge", "l1", (20, 50), (), sparse.csr_array, newton(direct=True)),
        ("squared", "rows", (60, 8), (2,), np.asarray, newton()),
    ],
    ids=["diagonal", "sampled", "dual", "joint"],
)
def test_each_way_to_solve_the_system(loss, penalty, shape, targets, form, solver):
    X, y, s = sample(loss, shape, targets)
    case = y, loss, penalty, True, s
    assert_optimal(kx.solve(make(form(X), *case), solver), optimum(X, *case))


@pytest.mark.parametrize("shape", [(60, 8), (20, 50)], ids=["primal", "dual"])
def test_ridge_takes_one_step_and_a_zero_penalty_gives_least_squares(shape):
    X, y, s = sample("squared", shape)
    mean, root = s @ X / s.sum(), np.sqrt(s)
    A, b = root[:, None] * (X - mean), root * (y - s @ y / s.sum())

    def fit(lam):
        return kx.solve(
            kx.linear_problem(X, y, SQUARED, kx.convex.l2(lam), intercept=True, weights=s)
        )

    ridge = fit(0.5)
    assert ridge.steps == 1
    wanted = np.linalg.solve(A.T @ A + np.eye(shape[1]) / 2, A.T @ b)
    np.testing.assert_allclose(ridge.coef, wanted, atol=1e-7)
    if shape[0] < shape[1]:
        plain = fit(0)
    else:
        with pytest.warns(kx.ConvergenceWarning):  # nothing fits exactly
            plain = fit(0)
    assert plain.dual_value == 0 and not plain.dual.any()
    np.testing.assert_allclose(plain.coef, np.linalg.lstsq(A, b)[0], atol=1e-4)


def test_a_custom_loss_with_a_wrong_autodiff_slope_at_zero():
    def formula(y, t):
        return jnp.maximum(-y * t, 0) + jnp.log1p(jnp.exp(-abs(y * t)))

    X, y, _ = sample("logistic")
    problem = kx.linear_problem(X, y, kx.losses.custom(formula), kx.convex.l2(0.5))
    assert_optimal(kx.solve(problem), optimum(X, y, "logistic", "l2"))


def test_a_sparse_solve_stores_no_square_matrix():
    n = 100_000
    problem = make(sparse.eye_array(n), np.ones(n), "logistic", "l1")
    text = jax.jit(kx.solve).lower(problem).as_text()
    assert f"{n}x" in text and f"{n}x{n}" not in text and str(n * n) not in text


def test_a_factor_too_large_is_refused():
    problem = make(sparse.eye_array(100_000), np.ones(100_000), "logistic", "l2")
    with pytest.raises(ValueError, match=r"newton\(direct=False\)"):
        kx.solve(problem, newton(direct=True))
