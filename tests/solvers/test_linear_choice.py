"""`solve(problem)` on linear problems, against CVXPY and against closed forms."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

import kernax as kx
from tests.linear_reference import assert_optimal, make, optimum, sample


@pytest.mark.parametrize(
    ("loss", "penalty", "intercept", "form"),
    [
        ("squared", "simplex", False, np.asarray),
        ("squared_hinge", "max", True, np.asarray),
        ("smooth_hinge", "positive", False, sparse.csr_array),
        ("logistic", "l2", True, np.asarray),
        ("epsilon", "l1_ball", True, np.asarray),
        ("huber", "l1", True, sparse.csr_array),
        ("pinball", "elastic_net", False, np.asarray),
        ("poisson", "elastic_net", True, np.asarray),
    ],
)
def test_the_optimum_is_cvxpys(loss, penalty, intercept, form):
    X, y, s = sample(loss)
    for weights in None, s:
        case = y, loss, penalty, intercept, weights
        assert_optimal(kx.solve(make(form(X), *case)), optimum(X, *case))


def test_a_custom_loss_with_kinks():
    X, y, s = sample("epsilon")
    loss = kx.losses.custom(lambda y, t: jnp.maximum(0, abs(y - t) - 0.2))
    problem = kx.linear_problem(X, y, loss, kx.convex.l2(0.5), intercept=True, weights=s)
    solution = kx.solve(problem, max_steps=100)  # which leaves none for a second stage
    assert_optimal(solution, optimum(X, y, "epsilon", "l2", True, s))


def test_a_linear_programme_in_both_precisions(dtype):
    X, y, s = sample("absolute")
    case = y, "absolute", "l1", True, s
    solution = kx.solve(make(X.astype(dtype), *case))
    assert solution.coef.dtype == dtype and (solution.coef == 0).any()
    assert_optimal(solution, optimum(X, *case), 1e-6 if dtype == np.float64 else 1e-4)


def test_a_large_sparse_svm_needs_no_dense_matrix(rng):
    X = sparse.random_array((2100, 2500), density=0.004, rng=rng).tocsr()
    case = rng.choice([-1.0, 1.0], 2100), "hinge", "l2"
    solution = kx.solve(make(X, *case))
    w, alpha = np.asarray(solution.coef), case[0] * np.asarray(solution.dual)
    primal = np.maximum(0, 1 - case[0] * (X @ w)).sum() + w @ w / 4
    assert alpha.min() >= 0 and alpha.max() <= 1
    assert primal - (alpha.sum() - np.sum((X.T @ (case[0] * alpha)) ** 2)) <= 1.1e-6 * primal


def _svm(x, y, lam, weights):
    parts = kx.losses.hinge(), kx.convex.l2(lam)
    return kx.solve(kx.linear_problem(x, y, *parts, intercept=True, weights=weights), tol=1e-9)


def test_a_row_of_zero_weight_is_as_if_absent():
    solution = _svm([0.0, 1, 2, 3], [-1, -1, 1, 1], 0.1, [0, 1, 1, 1])
    np.testing.assert_allclose([*solution.coef, solution.intercept], [2, -3], rtol=1e-6)
    assert np.flatnonzero(solution.dual).tolist() == [1, 2]


def test_the_intercept_is_not_penalised():
    solution = _svm([200.0, 202, 0, 0], [-1, 1, 1, 1], 1, [1, 1, 0, 0])
    np.testing.assert_allclose([*solution.coef, solution.intercept], [1, -201], rtol=1e-6)
    np.testing.assert_allclose([solution.primal_value, solution.dual_value], 0.5, rtol=1e-8)


def test_one_point_with_both_labels():
    solution = _svm([3.0, 3, 0, 0], [1, -1, 1, 1], 1, [1, 1, 0, 0])
    np.testing.assert_allclose(solution.dual, [1, -1, 0, 0], atol=1e-8)
    np.testing.assert_allclose([solution.primal_value, solution.dual_value], 2, rtol=1e-8)


def test_elastic_nets_in_one_trace_with_a_status_for_each_lane():
    @jax.jit
    @jax.vmap
    @chex.assert_max_traces(n=1)
    def fit(x, y, l1, l2):
        penalty = kx.convex.elastic_net(l1, l2)
        return kx.solve(kx.linear_problem(x, y, kx.losses.squared(), penalty), tol=1e-12)

    y = jnp.array([[-1.0, 0, 1], [1, 0, 0], [1, 0, 0], [1, 0, 0], [1, 0, 0]])
    l1, l2 = jnp.array([[0.45, 0, 2, -1, 1], [1.05, 1, 0, 1, 1]])
    found = fit(y.at[4, 1].set(jnp.inf), y, l1, l2)
    assert found.status.tolist() == [kx.Status.CONVERGED] * 3 + [kx.Status.INVALID_INPUT] * 2
    np.testing.assert_allclose(found.coef[:3, 0], [31 / 61, 0.5, 0], rtol=1e-6)
    np.testing.assert_allclose([found.primal_value[1], found.dual_value[1]], 0.25)
    np.testing.assert_allclose(fit(y, 2 * y, l1, l2).coef[1], 1)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_flag_agrees_with_the_gap_at_any_scale(scale):
    X, y, s = sample("absolute")
    problem = make(X, scale * y, "absolute", "l1", True, s)
    with pytest.warns(kx.ConvergenceWarning, match="step limit"):
        early = kx.solve(problem, max_steps=1)
    assert early.gap > 1e-6 * early.primal_value
    assert early.gap == pytest.approx(
        kx.gap(problem, early.coef, early.dual, early.intercept), abs=0
    )
    best = scale * optimum(X, y, "absolute", "l1", True, s)
    assert_optimal(kx.solve(problem), best)
