import chex
import jax
import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Lasso, LogisticRegression

import kernax as kx
from kernax.solvers import sag, saga

N, D = 60, 8
RNG = np.random.default_rng(1)
X = RNG.normal(size=(N, D)) * (RNG.random((N, D)) < 0.6)
SIGNAL = X[:, :3] @ RNG.normal(size=3) + 0.5 + RNG.normal(size=N)
LABELS = np.sign(SIGNAL)
WEIGHTS = RNG.integers(0, 4, N).astype(float)
KEYS = jax.random.split(jax.random.key(0), 16)


def test_sag_with_weights_and_an_intercept_far_from_the_origin(dtype):
    data, tol = (X + 30).astype(dtype), 1e-4 if dtype == np.float32 else 1e-11
    problem = kx.linear_problem(
        data, LABELS, kx.losses.logistic(), kx.convex.l2(1), intercept=True, weights=WEIGHTS
    )
    solution = kx.solve(problem, sag(), tol=tol, max_steps=500)
    model = LogisticRegression(tol=1e-12, solver="newton-cholesky").fit(X, LABELS, WEIGHTS)
    assert solution.coef.dtype == dtype
    np.testing.assert_allclose(solution.coef, model.coef_[0], atol=5 * tol**0.5)


def test_saga_finds_the_lasso_on_sparse_rows_with_several_targets():
    Y = np.stack([SIGNAL, X[:, 5] - 2], 1)
    loss, penalty = kx.losses.squared(), kx.convex.l1(6)
    problem = kx.linear_problem(sparse.csr_array(X), Y, loss, penalty, intercept=True)
    solution = kx.solve(problem, saga(), tol=1e-10)
    model = Lasso(alpha=6 / N, tol=1e-14).fit(X, Y)
    np.testing.assert_allclose(solution.coef, model.coef_.T, atol=1e-6)
    np.testing.assert_allclose(solution.intercept, model.intercept_, atol=1e-6)
    np.testing.assert_array_equal(solution.coef == 0, model.coef_.T == 0)


def test_saga_on_rows_too_long_for_one_kernel():
    wide = sparse.random_array((20, 5000), density=0.002, random_state=0)
    problem = kx.linear_problem(
        wide, SIGNAL[:20], kx.losses.squared(), kx.convex.l2(1), intercept=True
    )
    gaps = kx.trace(problem, saga(), 100).gap
    assert gaps[-1] < 1e-6 * gaps[0]


def test_saga_does_not_stop_while_w_only_seems_still():
    x = [-1.0, 0.0, 1.0]
    problem = kx.linear_problem(x, x, kx.losses.squared(), kx.convex.elastic_net(0.45, 1.05))
    solutions = jax.vmap(lambda key: kx.solve(problem, saga(), tol=1e-12, key=key))(KEYS)
    assert solutions.converged.all()
    np.testing.assert_allclose(solutions.coef, 31 / 61, rtol=2e-6)


def test_sag_has_the_published_linear_rate_and_takes_new_step_sizes():
    lam, passes = 20.0, np.arange(1, 151)
    problem = kx.linear_problem(X, SIGNAL, kx.losses.squared(), kx.convex.l2(lam))
    best = np.linalg.solve(X.T @ X + lam * np.eye(D), X.T @ SIGNAL)
    optimum = ((X @ best - SIGNAL) ** 2).sum() / 2 + lam / 2 * best @ best
    L = N * (X**2).sum(1).max() + lam
    chex.clear_trace_counter()

    @jax.jit
    @chex.assert_max_traces(1)
    def excess(solver):
        primals = jax.vmap(lambda key: kx.trace(problem, solver, len(passes), key).primal)(KEYS)
        return primals.mean(0) - optimum

    # The paper's theorem, for the step size 1/(16L) and a table that starts at zero.
    spread = N * ((X @ best - SIGNAL) ** 2 * (X**2).sum(1)).sum()
    first = SIGNAL @ SIGNAL / 2 - optimum + 4 * L / N * best @ best + spread / (16 * L)
    bound = first * (1 - min(lam / (16 * L), 1 / (8 * N))) ** (N * passes)
    assert np.all(excess(sag(1 / (16 * L))) <= bound) and bound[-1] < 1e-2
    assert excess(sag(np.float64(1 / L)))[59] < 1e-10


def test_what_does_not_fit_is_refused():
    l1, l2, losses = kx.convex.l1(1), kx.convex.l2(1), kx.losses
    for problem, solver, message in [
        (kx.linear_problem(X, LABELS, losses.hinge(), l2), sag(), "smooth loss.*sdca"),
        (kx.linear_problem(X, LABELS, losses.squared(), l1), sag(), "smooth penalty.*saga"),
        (kx.linear_problem(X, WEIGHTS, losses.poisson(), l2), saga(), "step_size"),
    ]:
        with pytest.raises(ValueError, match=message):
            kx.solve(problem, solver)
    with pytest.raises(TypeError, match="linear problem.*sdca"):
        kx.solve(kx.kernel_problem(kx.kernels.rbf(), X, SIGNAL, losses.squared(), 1), saga())
    with pytest.raises(ValueError, match="step_size"):
        saga(-1)
