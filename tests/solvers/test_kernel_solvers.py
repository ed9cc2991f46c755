"""Every kernel solver's certificate, recomputed in NumPy; and answers from other libraries."""

import jax
import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from sklearn.svm import SVC, SVR

import kernax as kx
from kernax import kernels, losses, solvers
from tests import reference


def fit(name, n, lam, solver=None, intercept=True, dtype="float64", columns=()):
    """Solve a noisy problem with some zero weights, and check its certificate."""
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(n, 3)).astype(dtype), rng.uniform(0.2, 2, n).astype(dtype)
    weights[::7] = 0
    signal = (np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(size=(*columns, n)) / 2).T
    y, loss = reference.targets(name, signal).astype(dtype), getattr(losses, name)
    loss = loss(*reference.LOSSES[name][0])
    problem = kx.kernel_problem(
        kernels.rbf(), X, y, loss, lam, intercept=intercept, weights=weights
    )
    solution = kx.solve(problem, solver)
    assert solution.coef.dtype == solution.gap.dtype == dtype
    tol = 1e-6 if dtype == "float64" else 1e-4
    reference.assert_certified(name, reference.rbf(X), y, lam, solution, tol, weights, intercept)
    return solution


@pytest.mark.parametrize("name", reference.LOSSES)
def test_the_default_certifies_every_loss(name):
    for lam in 1e3, 1, 1e-2, 1e-4:
        fit(name, 60, lam)


@pytest.mark.parametrize("name", ["squared", "hinge", "pinball", "logistic"])
def test_float32_without_an_intercept(name):
    with jax.enable_x64(False):
        for lam in 1, 0.03:
            fit(name, 60, lam, intercept=False, dtype="float32")


@pytest.mark.parametrize("name", ["squared", "hinge", "logistic"])
def test_the_default_on_more_rows_than_one_block(name):
    for lam in 1, 1e-2:
        fit(name, 2200, lam)


@pytest.mark.parametrize(
    ("name", "solver", "options"),
    [
        ("epsilon_insensitive", solvers.working_set(32, shrinking=True), {"intercept": False}),
        ("huber", solvers.working_set(32), {"columns": (2,)}),
        ("squared", solvers.conjugate_gradients(rank=10), {"columns": (2,)}),
        ("hinge", solvers.newton(direct=False), {}),
    ],
)
def test_named_solvers(name, solver, options):
    fit(name, 150, 0.1, solver, **options)


def test_a_linear_kernel_with_tiny_lam_is_rescued(rng):
    X = rng.normal(size=(60, 3))
    y = np.sign(X[:, 0] + rng.normal(size=60))
    solution = kx.solve(
        kx.kernel_problem(kernels.linear(), X, y, losses.hinge(), 1e-6, intercept=True)
    )
    reference.assert_certified("hinge", X @ X.T, y, 1e-6, solution, 1e-6, intercept=True)


@pytest.fixture(scope="module")
def cancer():
    X, y = load_breast_cancer(return_X_y=True)
    return scale(X)[:200], 2.0 * y[:200] - 1, scale(X)[200:]


@pytest.mark.parametrize(
    ("loss", "peer"),
    [
        (losses.hinge(), SVC(C=4, gamma=0.05, tol=1e-9)),
        (losses.epsilon_insensitive(0.2), SVR(C=4, gamma=0.05, epsilon=0.2, tol=1e-9)),
        (losses.squared(), KernelRidge(alpha=1 / 4, kernel="rbf", gamma=0.05)),
    ],
)
def test_predictions_match_scikit_learn(loss, peer, cancer):
    X, y, new = cancer
    libsvm = hasattr(peer, "C")
    problem = kx.kernel_problem(kernels.rbf(gamma=0.05), X, y, loss, 1 / 4, intercept=libsvm)
    solution, peer = kx.solve(problem, tol=1e-11), peer.fit(X, y)
    expected = getattr(peer, "decision_function", peer.predict)(new)
    np.testing.assert_allclose(kx.predict(problem, solution, new), expected, atol=1e-5)
    if libsvm:
        np.testing.assert_array_equal(np.flatnonzero(solution.coef), np.sort(peer.support_))


def test_a_weight_is_a_repeated_row_and_logistic_matches_scikit_learn(cancer):
    X, y, new = cancer
    counts = np.arange(len(y)) % 3
    problem = kx.kernel_problem(
        kernels.linear(), X, y, losses.logistic(), 2, intercept=True, weights=counts
    )
    peer = LogisticRegression(C=1 / 2, solver="newton-cholesky", tol=1e-12)
    peer.fit(np.repeat(X, counts, axis=0), np.repeat(y, counts))
    found = kx.predict(problem, kx.solve(problem, tol=1e-14), new)
    np.testing.assert_allclose(found, peer.decision_function(new), atol=1e-5)


def test_zero_lam_interpolates_or_says_that_it_cannot():
    X, y = np.arange(5.0), np.array([1.0, -2, 0, 3, 1])
    problem = kx.kernel_problem(kernels.rbf(), X, y, losses.squared(), 0)
    solution = kx.solve(problem)
    np.testing.assert_allclose(solution.coef, np.linalg.solve(reference.rbf(X), y), rtol=1e-9)
    assert solution.converged and solution.dual_value == 0 and not solution.dual.any()
    with pytest.warns(kx.ConvergenceWarning):  # one point twice, with two targets
        clash = kx.solve(kx.kernel_problem(kernels.rbf(), X % 4, y + X, losses.squared(), 0))
    assert not clash.converged and clash.primal_value == pytest.approx(4, rel=1e-2)


@pytest.mark.parametrize(
    ("x", "y", "weights", "lam", "slope", "intercept", "value", "support"),
    [
        ([0, 1, 2, 3], [-1, -1, 1, 1], [0, 1, 1, 1], 0.1, 2, -3, 0.2, [1, 2]),
        ([200, 202, 0, 0], [-1, 1, 1, 1], [1, 1, 0, 0], 1, 1, -201, 0.5, [0, 1]),
        ([1, 1, 0, 0], [1, -1, 1, 1], [1, 1, 0, 0], 1, 0, 0, 2, [0, 1]),
    ],
    ids=["zero weight", "far intercept", "zero curvature"],
)
def test_small_linear_svms(x, y, weights, lam, slope, intercept, value, support):
    x = np.array(x, float)
    problem = kx.kernel_problem(
        kernels.linear(), x, y, losses.hinge(), lam, intercept=True, weights=weights
    )
    s = kx.solve(problem, tol=1e-9)
    found = s.coef @ x, s.intercept, s.primal_value, s.dual_value
    np.testing.assert_allclose(found, (slope, intercept, value, value), atol=1e-6)
    np.testing.assert_array_equal(np.flatnonzero(s.dual), support)


@pytest.mark.filterwarnings("ignore::kernax.ConvergenceWarning")
def test_bad_scaling_ends_with_a_true_status():
    X, y = np.array([[1.0, 80000], [2, 80000]]), np.array([-1.0, 1])
    kernel = kernels.polynomial(2, offset=0)
    solution = kx.solve(kx.kernel_problem(kernel, X, y, losses.hinge(), 1, intercept=True))
    optimum = 2 / (9 + 2 * 80000**2)  # 2/‖φ(x) − φ(x′)‖²
    assert solution.status in (kx.Status.CONVERGED, kx.Status.PRECISION_LIMIT)
    assert not solution.converged or solution.primal_value == pytest.approx(optimum, rel=2e-6)


@pytest.mark.parametrize(
    ("name", "solver"),
    [("hinge", None), ("squared", solvers.conjugate_gradients()), ("logistic", None)],
)
def test_solvers_do_not_cancel_on_widely_spread_points(name, solver):
    X, y = np.pad(np.float32([[0], [30000], [30001]]), ((0, 0), (0, 63))), np.array([1.0, -1, 1])
    with jax.enable_x64(False):
        problem = kx.kernel_problem(kernels.rbf(), X, y, getattr(losses, name)(), 0.1)
        reference.assert_certified(name, reference.rbf(X), y, 0.1, kx.solve(problem, solver), 1e-4)


@pytest.mark.parametrize("name", ["squared", "hinge", "logistic"])
def test_memory_is_linear(name):
    def solve(X, y):
        return kx.solve(kx.kernel_problem(kernels.rbf(), X, y, getattr(losses, name)(), 1))

    n = 100_000
    shapes = jax.ShapeDtypeStruct((n, 4), float), jax.ShapeDtypeStruct((n,), float)
    assert f"{n}x{n}x" not in (text := jax.jit(solve).lower(*shapes).as_text())
    assert f"{n}x4x" in text


def test_a_solver_that_does_not_fit_names_one_that_does():
    problem = kx.kernel_problem(kernels.rbf(), [0, 1], [-1, 1], losses.logistic(), 1)
    for solver in solvers.working_set(), solvers.cholesky(), solvers.conjugate_gradients():
        with pytest.raises(ValueError, match="newton"):
            kx.solve(problem, solver)
    huge = kx.kernel_problem(kernels.rbf(), *2 * [np.arange(1e5)], losses.squared(), 0)
    with pytest.raises(ValueError, match="GB each; use solvers.conjugate_gradients"):
        kx.solve(huge)


def test_a_warm_start_far_from_the_solution_leaves_no_stale_rows(rng):
    X = rng.normal(size=(2200, 3))
    y = np.sign(X[:, 0])
    X[:, 0] += 0.3 * y
    first, second = (
        kx.kernel_problem(kernels.rbf(), X, y, losses.hinge(), lam, intercept=True)
        for lam in (1, 1e-5)
    )
    solution = kx.solve(second, init=kx.solve(first))
    reference.assert_certified("hinge", reference.rbf(X), y, 1e-5, solution, 1e-6, intercept=True)


@pytest.mark.filterwarnings("ignore::kernax.ConvergenceWarning")
def test_cancellation_in_float64_cannot_flatter_a_gap():
    x = np.linspace(0, 120, 200)
    y = np.sign(np.sin(x / 2 + 0.1))
    for lam in 1e-5, 1e-7, 3e-8:
        solution = kx.solve(kx.kernel_problem(kernels.rbf(), x, y, losses.hinge(), lam))
        if solution.converged or lam == 1e-5:
            reference.assert_certified("hinge", reference.rbf(x), y, lam, solution, 1e-6)


def test_rows_at_the_origin_still_pull_on_the_intercept(cancer):
    X, y = 1e3 * cancer[0] * (np.arange(200) < 4)[:, None], cancer[1]
    problem = kx.kernel_problem(kernels.linear(), X, y, losses.logistic(), 1, intercept=True)
    assert kx.solve(problem).steps < 30
