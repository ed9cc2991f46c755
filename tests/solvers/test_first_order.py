"""Proximal gradient and primal–dual splitting, against CVXPY."""

import chex
import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import kernax as kx
from kernax import convex
from kernax.solvers import primal_dual, proximal_gradient

rng = np.random.default_rng(0)
A = rng.normal(size=(30, 80)).astype(np.float32).astype(float)
y = (A[:, :4] @ [2, -1, 1, 3] + 0.05 * rng.normal(size=30)).astype(np.float32).astype(float)
X = (rng.normal(size=(60, 6)) + 50) * [0.1, 1, 1, 1, 1, 10]
labels = np.sign(X[:, 1] - X[:, 2] + 0.5 + rng.normal(size=60))
weights = rng.integers(0, 3, 60) / 2


def assert_optimal(solution, objective, *constraints):
    """The two objectives bracket CVXPY's optimum, and are within the default tolerance of it."""
    tolerances = {"tol_gap_abs": 1e-9, "tol_gap_rel": 1e-9, "tol_feas": 1e-9}
    best = cp.Problem(cp.Minimize(objective), constraints).solve(cp.CLARABEL, **tolerances)
    tol = 1e-6 if solution.gap.dtype == np.float64 else 1e-4
    assert solution.converged
    assert_allclose([solution.primal_value, solution.dual_value], best, rtol=tol)
    assert solution.dual_value - tol / 10 * best <= best <= solution.primal_value + tol / 10 * best


def within(radius, y=y, A=A):
    return kx.fenchel_problem(convex.translate(convex.l2_ball(radius), y), A, convex.l1())


def test_total_variation_of_a_signal(dtype):
    signal = np.repeat([0.0, 2, -1, 1], 25) + 0.3 * np.random.default_rng(1).normal(size=100)
    problem = kx.fenchel_problem(convex.l1(0.8), jnp.diff, convex.translate(convex.l2(), signal))
    solution, w = kx.solve(problem), cp.Variable(100)
    assert solution.coef.dtype == dtype
    assert_optimal(solution, 0.8 * cp.tv(w) + cp.sum_squares(w - signal) / 2)


@pytest.mark.parametrize("fidelity", ["l2", "l1"])
def test_total_variation_of_an_image(fidelity):
    image = np.pad(np.ones((6, 7)), 3) + 0.2 * np.random.default_rng(2).normal(size=(12, 13))

    def gradient(w):
        return jnp.stack([jnp.diff(w, axis=0)[:, :-1], jnp.diff(w, axis=1)[:-1]], -1)

    near = convex.translate(getattr(convex, fidelity)(), image)
    solution = kx.solve(kx.fenchel_problem(convex.group_norm(0.6), gradient, near))
    w = cp.Variable(image.shape)
    miss = cp.sum_squares(w - image) / 2 if fidelity == "l2" else cp.sum(cp.abs(w - image))
    assert_optimal(solution, 0.6 * cp.tv(w) + miss)


def test_penalised_basis_pursuit_in_traced_lanes():
    @jax.jit
    @jax.vmap
    @chex.assert_max_traces(n=1)
    def path(lam):
        return kx.solve(kx.fenchel_problem(convex.translate(convex.l2(), y), A, convex.l1(lam)))

    w = cp.Variable(80)
    for lam in 0.1, 3.0:
        lanes = path(jnp.array([lam, -1.0]))
        solution = jax.tree.map(lambda a: a[0], lanes)
        assert_optimal(solution, cp.sum_squares(A @ w - y) / 2 + lam * cp.norm1(w))
        assert np.isfinite(solution.history.gap).all()
        assert lanes.status[1] == kx.Status.INVALID_INPUT


def test_constrained_basis_pursuit_is_feasible_and_sparse(dtype):
    w = cp.Variable(80)
    for radius in 0.3, 5.0:
        solution = kx.solve(within(radius))
        assert_optimal(solution, cp.norm1(w), cp.norm(A @ w - y) <= radius)
        rounding = 16 * np.finfo(dtype).eps * np.linalg.norm(y)
        assert np.linalg.norm(A @ np.asarray(solution.coef, float) - y) <= radius + rounding
        assert np.count_nonzero(solution.coef) <= 30


@pytest.mark.parametrize(("of_y", "of_A"), [(1e6, 1.0), (1e-6, 1.0), (1.0, 1e6), (1e4, 1e-4)])
def test_steps_need_no_tuning_to_the_units(of_y, of_A):
    plain, scaled = kx.solve(within(0.3)), kx.solve(within(0.3 * of_y, y * of_y, A * of_A))
    assert_allclose(scaled.primal_value, plain.primal_value * of_y / of_A, rtol=2e-6)
    assert scaled.steps <= 1.5 * plain.steps


def test_a_warm_start_saves_steps():
    cold = kx.solve(within(0.3))
    assert kx.solve(within(0.3001), init=cold).steps < cold.steps


def test_an_infeasible_problem_has_an_infinite_gap_and_says_so():
    twice = np.r_[A[:15], A[:15]]
    with pytest.warns(kx.ConvergenceWarning):
        solution = kx.solve(within(0.3, A=twice), max_steps=500)
    assert solution.status == kx.Status.NON_FINITE and solution.gap == np.inf


def test_a_dual_domain_without_zero_inside_still_gives_a_certificate():
    tall = sparse.csr_array(A[:, 1:13])
    solution = kx.solve(
        kx.fenchel_problem(convex.translate(convex.l2(), y), tall, convex.orthant())
    )
    assert_allclose(solution.primal_value, optimize.nnls(A[:, 1:13], y)[1] ** 2 / 2, rtol=1e-6)
    assert solution.coef.min() == 0 and (tall.T @ np.asarray(solution.dual)).max() <= 0


@pytest.mark.parametrize("case", ["primal", "dual", "splitting"])
def test_linear_problems_with_weights_and_an_intercept(case):
    w, b = cp.Variable(6), cp.Variable()
    margin = cp.multiply(labels, X @ w + b)
    groups = convex.group_norm(2.0, [0, 0, 1, 1, 2, 2])
    by_group = 2 * sum(cp.norm(w[i : i + 2]) for i in (0, 2, 4))
    hinge, logistic = (
        (kx.losses.hinge(), cp.pos(1 - margin)),
        (kx.losses.logistic(), cp.logistic(-margin)),
    )
    solver, (loss, losses), penalty, penalty_value = {
        "primal": (proximal_gradient(), logistic, convex.l1(0.5), cp.norm1(w) / 2),
        "dual": (
            proximal_gradient(),
            hinge,
            convex.elastic_net(1, 2),
            cp.norm1(w) + cp.sum_squares(w),
        ),
        "splitting": (primal_dual(), hinge, groups, by_group),
    }[case]
    problem = kx.linear_problem(X, labels, loss, penalty, intercept=True, weights=weights)
    solution = kx.solve(problem, solver)
    assert_optimal(solution, weights @ losses + penalty_value)
    assert not np.asarray(solution.dual)[weights == 0].any()


def test_several_targets_and_no_known_smoothness():
    counts = np.random.default_rng(3).poisson(np.exp(2 + A[:, :2] / 2)).astype(float)
    loss, penalty = kx.losses.poisson(), convex.group_norm(5.0)
    problem = kx.linear_problem(A[:, :5], counts, loss, penalty, intercept=True)
    W, b = cp.Variable((5, 2)), cp.Variable((1, 2))
    t = A[:, :5] @ W + np.ones((30, 1)) @ b
    constant = (counts * np.log(np.maximum(counts, 1)) - counts).sum()
    risk = cp.sum(cp.exp(t) - cp.multiply(counts, t)) + constant
    assert_optimal(kx.solve(problem, proximal_gradient()), risk + 5 * cp.sum(cp.norm(W, axis=1)))


def test_acceleration_beats_plain_steps():
    problem = kx.fenchel_problem(convex.translate(convex.l2(), y), A, convex.l1(0.05))
    plain, fast = (
        kx.trace(problem, proximal_gradient(accelerated=flag), 30).primal for flag in (False, True)
    )
    assert (np.diff(plain) <= 0).all()
    assert fast[10] < plain[-1]


def test_a_method_that_does_not_fit_names_one_that_does():
    svm = kx.linear_problem(X, labels, kx.losses.hinge(), convex.l2())
    lasso = kx.linear_problem(X, labels, kx.losses.squared(), convex.elastic_net(1.0, 0.0))
    kernel = kx.kernel_problem(kx.kernels.rbf(), X, labels, kx.losses.hinge(), 1.0)
    with pytest.raises(ValueError, match=r"smooth f or a strongly convex g.*primal_dual\(\)"):
        kx.solve(within(0.3), proximal_gradient())
    with pytest.raises(ValueError, match=r'smooth loss.*proximal_gradient\("dual"\)'):
        kx.solve(svm, proximal_gradient("primal"))
    with pytest.raises(ValueError, match=r'strongly convex penalty.*proximal_gradient\("primal"\)'):
        kx.solve(lasso, proximal_gradient("dual"))
    with pytest.raises(TypeError, match="newton"):
        kx.solve(kernel, primal_dual())
    with pytest.raises(ValueError, match="side must be"):
        proximal_gradient("both")
    with pytest.raises(ValueError, match="iterations must be"):
        primal_dual(iterations=0)
