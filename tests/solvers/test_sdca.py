import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import ElasticNet, LogisticRegression
from sklearn.svm import SVC

import kernax as kx
from kernax.solvers import sdca

N, D = 60, 8
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N, D)) * (RNG.random((N, D)) < 0.6)
X[3] = 0
SIGNAL = X @ RNG.normal(size=D) + 0.5 + RNG.normal(size=N)
LABELS = np.sign(SIGNAL)
WEIGHTS = RNG.integers(0, 4, N).astype(float)
KEYS = jax.random.split(jax.random.key(0), 8)


def ridge(X, y, lam):
    return np.linalg.solve(X.T @ X + lam * np.eye(X.shape[1]), X.T @ y)


def mean_gaps(problem, solver, steps):
    return np.asarray(jax.vmap(lambda key: kx.trace(problem, solver, steps, key).gap)(KEYS).mean(0))


def test_a_cyclic_pass_is_the_published_update():
    lam, z, w = 2.0, np.zeros(N), np.zeros(D)
    for i in [*range(N), *range(N)]:
        room = (1 - LABELS[i] * X[i] @ w) / max(X[i] @ X[i] / lam, 1e-300)
        new = LABELS[i] * np.clip(LABELS[i] * z[i] + room, 0, 1)
        w, z[i] = w + (new - z[i]) * X[i] / lam, new
    problem = kx.linear_problem(sparse.csr_array(X), LABELS, kx.losses.hinge(), kx.convex.l2(lam))
    point = kx.trace(problem, sdca("cyclic"), 2, record=lambda _, point: point).record
    np.testing.assert_allclose(point.dual[-1], z, atol=1e-12)
    np.testing.assert_allclose(point.coef[-1], w, atol=1e-12)


@pytest.mark.parametrize("dtype", ["float32"], indirect=True)  # the other tests are in float64
def test_shrinking_and_acceleration_match_libsvm_with_weights_and_an_intercept(dtype):
    data, tol = sparse.csr_array(X.astype(dtype)), 1e-4
    for lam in 1.0, 0.05:
        problem = kx.linear_problem(
            data, LABELS, kx.losses.hinge(), kx.convex.l2(lam), intercept=True, weights=WEIGHTS
        )
        solution = kx.solve(problem, sdca(shrinking=True, accelerate=True), tol=tol)
        rows = np.repeat(np.arange(N), WEIGHTS.astype(int))
        svm = SVC(kernel="linear", C=1 / lam, tol=1e-9).fit(X[rows], LABELS[rows])
        w = svm.coef_[0]
        best = WEIGHTS @ np.maximum(0, 1 - LABELS * svm.decision_function(X)) + lam / 2 * w @ w
        assert solution.coef.dtype == dtype and not solution.dual[WEIGHTS == 0].any()
        np.testing.assert_allclose(solution.primal_value, best, rtol=tol)


def test_importance_sampling_and_averaging_on_a_custom_loss():
    loss = kx.losses.custom(lambda y, t: jnp.logaddexp(0, -y * t))
    problem = kx.linear_problem(X, LABELS, loss, kx.convex.l2(1), weights=WEIGHTS)
    solution = kx.solve(problem, sdca("importance", average=True), tol=1e-11)
    model = LogisticRegression(fit_intercept=False, tol=1e-12).fit(X, LABELS, WEIGHTS)
    np.testing.assert_allclose(solution.coef, model.coef_[0], atol=1e-4)


def test_proximal_form_with_batches_and_several_targets():
    Y = np.stack([SIGNAL, X[:, 0] - 2], 1)
    penalty = kx.convex.elastic_net(9.0, 3.0)
    problem = kx.linear_problem(
        sparse.csr_array(X), Y, kx.losses.squared(), penalty, intercept=True
    )
    solution = kx.solve(problem, sdca(batch_size=7), tol=1e-12)
    model = ElasticNet(alpha=12 / N, l1_ratio=0.75, tol=1e-14).fit(X, Y)
    np.testing.assert_allclose(solution.coef, model.coef_.T, atol=1e-5)
    np.testing.assert_allclose(solution.intercept, model.intercept_, atol=1e-5)
    np.testing.assert_array_equal(solution.coef == 0, model.coef_.T == 0)


def test_a_batch_of_equal_rows_does_not_overshoot():
    problem = kx.linear_problem(np.ones((N, D)), SIGNAL, kx.losses.squared(), kx.convex.l2(1))
    duals = kx.trace(problem, sdca("permuted", batch_size=N), 10).dual
    assert np.all(np.diff(duals) > 0)


def test_any_strongly_convex_penalty():
    Q = np.diag(np.arange(1.0, D + 1)) + 0.5
    problem = kx.linear_problem(X, SIGNAL, kx.losses.squared(), kx.convex.quadratic(Q))
    solution = kx.solve(problem, sdca(accelerate=True), tol=1e-12)
    np.testing.assert_allclose(solution.coef, np.linalg.solve(X.T @ X + Q, X.T @ SIGNAL), atol=1e-5)


@pytest.mark.parametrize("solver", [sdca(), sdca(shrinking=True, accelerate=True)])
def test_kernel_svm_matches_libsvm(solver):
    kernel = kx.kernels.rbf(gamma=0.2)
    problem = kx.kernel_problem(kernel, X, LABELS, kx.losses.hinge(), 0.1, intercept=True)
    solution = kx.solve(problem, solver, tol=1e-9)
    svm = SVC(C=10, gamma=0.2, tol=1e-9).fit(X, LABELS)
    values = kx.gram(kernel, X) @ solution.coef + solution.intercept
    np.testing.assert_allclose(values, svm.decision_function(X), atol=1e-3)


@pytest.mark.parametrize(
    ("x", "y", "weights", "lam", "slope", "intercept", "value"),
    [
        ([0, 1, 2, 3], [-1, -1, 1, 1], [0, 1, 1, 1], 0.1, 2, -3, 0.2),
        ([200, 202, 0, 0], [-1, 1, 1, 1], [1, 1, 0, 0], 1, 1, -201, 0.5),
        ([5, 5, 0, 0], [1, -1, 1, 1], [1, 1, 0, 0], 1, 0, None, 2),
    ],
    ids=["zero weight", "far from the origin", "zero curvature"],
)
def test_the_intercept_is_not_penalised(x, y, weights, lam, slope, intercept, value):
    loss, penalty = kx.losses.hinge(), kx.convex.l2(lam)
    problem = kx.linear_problem(x, y, loss, penalty, intercept=True, weights=weights)
    solution = kx.solve(problem, sdca(), tol=1e-8, max_steps=500)
    np.testing.assert_allclose([solution.primal_value, solution.dual_value], value, rtol=1e-7)
    np.testing.assert_allclose(solution.coef, [slope], atol=1e-3)
    assert intercept is None or abs(solution.intercept - intercept) < 0.1


def test_the_intercept_settles_when_the_penalty_leaves_little_else():
    labels = np.where(np.arange(N) < N // 2 + 1, 1, -1)
    problem = kx.linear_problem(X, labels, kx.losses.hinge(), kx.convex.l2(1e6), intercept=True)
    solution = kx.solve(problem, sdca(), max_steps=200)
    np.testing.assert_allclose([solution.intercept, solution.primal_value], [1, N - 2], rtol=1e-3)


def test_rates_on_a_smooth_loss_and_on_the_hinge():
    unit = X / np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1)
    lam, passes = 0.5, np.arange(1, 61)
    smooth = kx.linear_problem(unit, LABELS, kx.losses.smooth_hinge(1.0), kx.convex.l2(lam))
    # The paper's bound on the expected gap, with κ = L·max‖x‖²/λ and a first gap under n.
    kappa = 1 / lam
    bound = N * N * (1 + kappa) * np.exp(-passes / (1 + kappa))
    assert np.all(mean_gaps(smooth, sdca(), 60) <= bound) and bound[-1] < 1e-4

    kinked = kx.linear_problem(unit, LABELS, kx.losses.hinge(), kx.convex.l2(lam))
    scaled = mean_gaps(kinked, sdca(average=True), 256) * np.arange(1, 257)
    assert scaled[64:].max() <= scaled[:16].max()


def test_acceleration_pays_when_lambda_is_small():
    skewed = X * np.logspace(0, -2, D)
    problem = kx.linear_problem(skewed, SIGNAL, kx.losses.squared(), kx.convex.l2(1e-3))
    fast = kx.solve(problem, sdca(accelerate=True), tol=1e-9)
    np.testing.assert_allclose(fast.coef, ridge(skewed, SIGNAL, 1e-3), rtol=1e-2)
    with pytest.warns(kx.ConvergenceWarning):
        kx.solve(problem, sdca(), tol=1e-9, max_steps=10 * fast.steps)


def test_vmap_over_lambdas_and_keys_traces_once():
    chex.clear_trace_counter()

    @jax.jit
    @jax.vmap
    @chex.assert_max_traces(1)
    def fit(lam, key):
        problem = kx.linear_problem(X, SIGNAL, kx.losses.squared(), kx.convex.l2(lam))
        return kx.solve(problem, sdca("permuted"), tol=1e-12, key=key)

    for lams in [1.0, 3.0, -1.0], [10.0, 0.5, np.nan]:
        solutions = fit(jnp.array(lams), KEYS[:3])
        assert solutions.status.tolist() == [0, 0, kx.Status.INVALID_INPUT]
        expected = [ridge(X, SIGNAL, lam) for lam in lams[:2]]
        np.testing.assert_allclose(solutions.coef[:2], expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["one long row", "kernel"])
def test_memory_is_linear(kind):
    n = 100_000
    y, solver = np.resize([1.0, -1.0], n), sdca(shrinking=True)
    if kind == "kernel":
        problem = kx.kernel_problem(kx.kernels.rbf(), np.arange(n) / n, y, kx.losses.hinge(), 1)
    else:
        data = sparse.vstack([sparse.eye_array(n - 1, n), np.ones((1, n))])
        problem = kx.linear_problem(data, y, kx.losses.hinge(), kx.convex.l2(1))

    def one_step(problem):
        return solver.step(problem, solver.init(problem, problem.zero(), KEYS[0]), KEYS[0])

    memory = jax.jit(one_step).lower(problem).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 400 * n


def test_what_does_not_fit_is_refused():
    lasso = kx.linear_problem(X, SIGNAL, kx.losses.squared(), kx.convex.l1(1))
    with pytest.raises(ValueError, match="strongly convex.*saga"):
        kx.solve(lasso, sdca())
    logistic = kx.linear_problem(X, LABELS, kx.losses.logistic(), kx.convex.l2(1))
    with pytest.raises(ValueError, match="shrinking=False"):
        kx.solve(logistic, sdca(shrinking=True))
    for options in {"sampling": "best"}, {"batch_size": 0}, {"shrinking": True, "batch_size": 2}:
        with pytest.raises(ValueError, match="sampling|batch_size"):
            sdca(**options)
