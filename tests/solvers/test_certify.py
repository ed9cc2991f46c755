"""Certificates for coefficients from elsewhere."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

import kernax as kx
from kernax import Status, convex, losses

rng = np.random.default_rng(0)
X = rng.normal(size=(80, 5))
target = X[:, 0] - 2 * X[:, 1] + 1 + rng.normal(size=80)
labels = np.sign(target)


def svm(lam=0.5):
    kernel = kx.kernels.rbf(gamma=0.3)
    return kx.kernel_problem(kernel, X, labels, losses.hinge(), lam, intercept=True)


def svc(tol):
    model, a = SVC(C=2.0, gamma=0.3, tol=tol).fit(X, labels), np.zeros(80)
    a[model.support_] = model.dual_coef_[0]
    return a, model.intercept_[0]


def test_svc_is_certified_without_a_solve():
    a, b = svc(1e-9)
    audit, K = kx.certify(svm(), a, b), rbf_kernel(X, gamma=0.3)
    assert audit.converged and audit.steps == 0
    P = np.maximum(0, 1 - labels * (K @ a + b)).sum() + a @ K @ a / 4
    assert_allclose([audit.primal_value, audit.dual_value], [P, abs(a).sum() / 2 - a @ K @ a / 4])


def test_a_rough_svc_is_left_as_it_is_and_its_gap_is_its_excess():
    a, b = svc(0.1)
    audit, best = kx.certify(svm(), a, b), kx.certify(svm(), *svc(1e-9))
    assert_array_equal(np.r_[audit.coef, audit.intercept], np.r_[a, b])
    assert audit.status == Status.STEP_LIMIT and not audit.converged and audit.steps > 0
    assert_allclose(audit.gap, audit.primal_value - best.primal_value, rtol=1e-3)
    assert kx.certify(svm(), a, b, dual=a / 2).gap > audit.gap
    assert kx.certify(svm(), a, b, tol=0.1).converged


def test_lasso(dtype):
    model = Lasso(alpha=0.1, tol=1e-12).fit(X, target)
    problem = kx.linear_problem(X, target, losses.squared(), convex.l1(80 * 0.1), intercept=True)
    audit = kx.certify(problem, model.coef_, model.intercept_)
    P = np.sum((target - model.predict(X)) ** 2) / 2 + 8 * abs(model.coef_).sum()
    assert audit.converged and audit.gap.dtype == dtype
    assert_allclose(audit.primal_value, P, rtol=10 * np.finfo(dtype).eps)


def test_logistic_regression():
    model = LogisticRegression(tol=1e-10).fit(X, labels)
    problem = kx.linear_problem(X, labels, losses.logistic(), convex.l2(1.0), intercept=True)
    good = kx.certify(problem, model.coef_[0], model.intercept_[0])
    bad = kx.certify(problem, model.coef_[0], model.intercept_[0] + 0.1, good.dual)
    assert good.converged and not bad.converged
    assert_allclose(bad.gap, bad.primal_value - good.primal_value, rtol=1e-6)


def test_an_infeasible_dual_point_is_rescaled():
    problem = kx.linear_problem([[1.0]], [2.0], losses.squared(), convex.l1(1.0))
    audit = kx.certify(problem, [0.9999])
    assert audit.converged and audit.steps == 0 and audit.dual[0] <= 1
    assert_allclose(audit.gap, 0.0001**2 / 2, rtol=1e-5)
    assert kx.dual(problem, [1.0001]) == -np.inf
    assert kx.certify(problem, [1.0], dual=[1.0], tol=0).status == Status.PRECISION_LIMIT


def test_traced_lanes_get_statuses_and_a_kink_needs_the_search():
    @jax.jit
    @jax.vmap
    @chex.assert_max_traces(n=1)
    def audit(w, b, lam):
        f = convex.translate(convex.l1(), [1.0, 2.0, 7.0])  # the median, where f has a kink
        return kx.certify(kx.fenchel_problem(f, np.ones((3, 1)), convex.l1(lam)), w[None], b)

    w, b = jnp.array([2, 3, np.nan, 2, 2]), jnp.array([0.0, 0, 0, 1, 0])
    for lam in 0.5, 0.25:
        lanes = audit(w, b, jnp.array([lam] * 4 + [-1]))
        assert lanes.status.tolist() == [0, Status.STEP_LIMIT] + [Status.INVALID_INPUT] * 3
        assert lanes.converged.tolist() == [True] + [False] * 4 and lanes.steps[0] > 0
        assert_allclose(lanes.gap[:2], [0, 1 + lam], atol=1e-5)
        assert np.isnan(lanes.gap[2:]).all()


def test_an_indefinite_kernel_is_never_certified():
    K, y = np.array([[1.0, 3.0], [3.0, 1.0]]), np.array([1.0, 1.0])
    problem = kx.kernel_problem(kx.kernels.precomputed(K), [0, 1], y, losses.squared(), 1.0)
    audit = kx.certify(problem, np.linalg.solve(K + np.eye(2), y))
    assert audit.gap < 1e-12
    assert audit.status == Status.INDEFINITE_KERNEL and not audit.converged


def test_bad_input_is_refused():
    problem = kx.linear_problem(X, target, losses.squared(), convex.l2())
    with pytest.raises(ValueError, match="coef contains NaN"):
        kx.certify(problem, np.full(5, np.nan))
    with pytest.raises(ValueError, match=r"coef must have shape \(5,\)"):
        kx.certify(problem, np.zeros((1, 5)))
    with pytest.raises(ValueError, match="dual contains NaN"):
        kx.certify(problem, np.zeros(5), dual=np.full(80, np.inf))
    with pytest.raises(ValueError, match="intercept=True"):
        kx.certify(problem, np.zeros(5), 1.0)
    with pytest.raises(ValueError, match="tol must be"):
        kx.certify(problem, np.zeros(5), tol=-1)
