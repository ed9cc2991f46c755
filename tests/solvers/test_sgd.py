import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import kernax as kx
from kernax.solvers import sgd

N, D = 60, 8
RNG = np.random.default_rng(2)
X = RNG.normal(size=(N, D)) * (RNG.random((N, D)) < 0.6)
SIGNAL = X @ RNG.normal(size=D) + 0.5 + RNG.normal(size=N)
LABELS = np.sign(SIGNAL)
WEIGHTS = RNG.integers(0, 4, N).astype(float)


def test_the_default_is_pegasos_with_averaged_subgradients():
    lam, w, slopes = 3.0, np.zeros(D), np.zeros((4, N))
    for t in range(4 * N):
        i = t % N
        slopes[t // N, i] = LABELS[i] * (LABELS[i] * X[i] @ w < 1)
        w = w - (lam * w - N * slopes[t // N, i] * X[i]) / (lam * (t + 1))
    problem = kx.linear_problem(X, LABELS, kx.losses.hinge(), kx.convex.l2(lam))
    run = kx.trace(problem, sgd(sampling="cyclic"), 1000, record=lambda _, point: point)
    np.testing.assert_allclose(run.record.coef[3], w, atol=1e-10)
    np.testing.assert_allclose(run.record.dual[3], slopes[1:].mean(0), atol=1e-12)
    assert run.gap[-1] < run.gap[9] / 30


def test_the_sampled_gradient_is_unbiased():
    """An optimiser that stands still and averages what it is given, with a short last batch."""
    updates = -(-N // 7)
    listener = optax.GradientTransformation(
        lambda params: jax.tree.map(jnp.zeros_like, params),
        lambda gradient, mean, params: (
            jax.tree.map(jnp.zeros_like, params),
            jax.tree.map(lambda a, g: a + g / updates, mean, gradient),
        ),
    )
    loss, penalty = kx.losses.logistic(), kx.convex.l2(2)
    problem = kx.linear_problem(
        sparse.csr_array(X), LABELS, loss, penalty, intercept=True, weights=WEIGHTS
    )
    w, b = np.linspace(-1, 1, D), 0.3
    z = WEIGHTS * LABELS / (1 + np.exp(LABELS * (X @ w + b)))
    exact = np.append(2 * w - X.T @ z, -z.sum())

    def heard(sampling):
        solver = sgd(listener, batch_size=7, sampling=sampling)
        state = solver.init(problem, problem.zero()._replace(coef=w, intercept=jnp.array(b)), None)
        keys = jax.random.split(jax.random.key(0), 4000)
        memory = jax.jit(jax.vmap(lambda key: solver.step(problem, state, key).memory))(keys)
        return np.column_stack(memory)

    samples = heard("uniform")
    assert np.all(abs(samples.mean(0) - exact) < 4 * samples.std(0) / np.sqrt(len(samples)))
    np.testing.assert_allclose(heard("permuted") - exact, 0, atol=1e-10)


@pytest.mark.parametrize("dtype", ["float32"], indirect=True)  # the other tests are in float64
def test_averaged_default_schedule_with_weights_and_an_intercept(dtype):
    data, loss = (X + 10).astype(dtype), kx.losses.logistic()
    problem = kx.linear_problem(
        data, LABELS, loss, kx.convex.l2(1), intercept=True, weights=WEIGHTS
    )
    solution = kx.solve(problem, sgd(average=True), tol=1e-4)
    model = LogisticRegression(tol=1e-10).fit(X, LABELS, WEIGHTS)
    assert solution.coef.dtype == dtype
    np.testing.assert_allclose(solution.coef, model.coef_[0], atol=0.03)


def test_new_learning_rates_do_not_recompile_and_divergence_is_a_status():
    Y = np.stack([SIGNAL, X[:, 0]], 1)
    problem = kx.linear_problem(X, Y, kx.losses.squared(), kx.convex.l2(5))
    chex.clear_trace_counter()
    fit = jax.jit(chex.assert_max_traces(lambda solver: kx.solve(problem, solver, tol=1e-3), 1))
    solution = fit(sgd(optax.sgd, batch_size=10, learning_rate=2e-4, momentum=0.5))
    assert solution.converged
    best = np.linalg.solve(X.T @ X + 5 * np.eye(D), X.T @ Y)
    np.testing.assert_allclose(solution.coef, best, atol=0.06)
    wild = fit(sgd(optax.sgd, batch_size=10, learning_rate=1.0, momentum=np.float32(0.9)))
    assert wild.status == kx.Status.NON_FINITE


def test_an_optimiser_may_use_what_one_kernel_cannot():
    def by_median(gradient, params):
        return jax.tree.map(lambda g: -0.01 * g / (jnp.median(abs(g)) + 1), gradient)

    problem = kx.linear_problem(X, SIGNAL, kx.losses.squared(), kx.convex.l2(5))
    solver, w = sgd(optax.stateless(by_median), sampling="cyclic"), np.zeros(D)
    for x, y in zip(X, SIGNAL, strict=True):
        gradient = 5 * w + N * (x @ w - y) * x
        w = w - 0.01 * gradient / (np.median(abs(gradient)) + 1)
    coefs = kx.trace(problem, solver, 1, record=lambda _, point: point.coef).record
    np.testing.assert_allclose(coefs[0], w, atol=1e-10)


def test_full_batch_lbfgs_on_a_kernel_problem():
    problem = kx.kernel_problem(kx.kernels.rbf(), X, SIGNAL, kx.losses.squared(), 1, intercept=True)
    solution = kx.solve(problem, sgd(optax.lbfgs(), batch_size=None), tol=1e-9)
    K = np.exp(-((X[:, None] - X) ** 2).sum(2) / 2)
    system = np.block([[K + np.eye(N), np.ones((N, 1))], [np.ones(N), 0]])
    *a, b = np.linalg.solve(system, np.append(SIGNAL, 0))
    np.testing.assert_allclose(K @ solution.coef + solution.intercept, K @ a + b, atol=1e-3)


def test_full_batch_subgradients_certify_the_hinge():
    problem = kx.linear_problem(X, LABELS, kx.losses.hinge(), kx.convex.l2(3))
    optimizer = optax.sgd(lambda t: 1 / (3 * (t + 1)))
    solution = kx.solve(problem, sgd(optimizer, batch_size=None, average=True), tol=1e-3)
    w, z = np.asarray(solution.coef), np.asarray(solution.dual)
    primal = np.maximum(0, 1 - LABELS * (X @ w)).sum() + 1.5 * w @ w
    assert np.all((LABELS * z >= 0) & (LABELS * z <= 1))
    assert primal - (LABELS @ z - ((X.T @ z) ** 2).sum() / 6) <= 1e-3 * primal


def test_what_does_not_fit_is_refused():
    with pytest.raises(ValueError, match="strongly convex.*saga"):
        kx.solve(kx.linear_problem(X, SIGNAL, kx.losses.squared(), kx.convex.l1(1)), sgd())
    with pytest.raises(TypeError, match="batch_size=None"):
        kx.solve(kx.kernel_problem(kx.kernels.rbf(), X, SIGNAL, kx.losses.squared(), 1), sgd())
    for options in {"optimizer": 0.1}, {"learning_rate": 0.1}, {"batch_size": None}:
        with pytest.raises(TypeError, match="optimizer"):
            sgd(**options)


def test_optax_is_loaded_only_when_it_is_used():
    program = "import sys, kernax; kernax.solvers.sgd(); assert 'optax' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
