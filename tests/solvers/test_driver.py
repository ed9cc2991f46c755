"""Statuses, history, warm starts, transformations and users' solvers."""

import dataclasses

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import kernax as kx
from kernax import Status, kernels, losses, solvers
from tests import reference

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 2))
Y = np.sin(2 * X[:, 0]) + 0.1 * RNG.normal(size=40)
K = reference.rbf(X)
SLOW = solvers.conjugate_gradients(rank=1)


def ridge(y=Y, lam=0.1, kernel=None):
    return kx.kernel_problem(kernel or kernels.rbf(), X, y, losses.squared(), lam)


class Ascent(kx.Solver):
    """Gradient ascent on the ridge dual, which counts its traces and can lie about its products."""

    rate: float
    lie: float = 0.0

    def init(self, problem, start, key):
        return start.dual

    def step(self, problem, z, key):
        return z + self.rate * jax.grad(kx.dual, 1)(problem, z)

    def read(self, problem, z):
        honest = kx.matvec(problem.kernel, problem.X, problem.X, z)
        claimed = jnp.where(self.lie, problem.lam * (problem.y - z), honest)  # a gap of zero
        return kx.Iterate(dual=z, correlation=claimed)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_after_one_step_the_gap_is_that_of_the_returned_pair(scale):
    with pytest.warns(kx.ConvergenceWarning, match="step limit.*max_steps"):
        solution = kx.solve(ridge(scale * Y), SLOW, max_steps=1)
    primal, dual = reference.objectives("squared", K, scale * Y, 0.1, solution)
    assert (solution.status, solution.steps, solution.converged) == (Status.STEP_LIMIT, 1, False)
    np.testing.assert_allclose(solution.gap, primal - dual, rtol=1e-9)
    reference.assert_certified("squared", K, scale * Y, 0.1, kx.solve(ridge(scale * Y), SLOW), 1e-6)


def test_history_has_one_length_and_ends_at_the_solution():
    short, long = kx.solve(ridge(), SLOW), kx.solve(ridge(lam=1), Ascent(0.005))
    assert short.steps < 256 < long.steps
    chex.assert_trees_all_equal_shapes(short, long)
    np.testing.assert_array_equal(short.history.step[: short.steps + 1], np.arange(short.steps + 1))
    for solution in short, long:
        step, primal, dual, gap = solution.history
        assert np.all(np.diff(step) >= 0) and primal[0] == pytest.approx(Y @ Y / 2)
        assert (step[-1], gap[-1]) == (solution.steps, solution.gap)
        np.testing.assert_allclose(primal - dual, gap, atol=1e-8 * gap.max())


def test_warm_starts():
    first = kx.solve(ridge(), SLOW)
    assert kx.solve(ridge(), SLOW, init=first).steps == 0
    nearby = kx.solve(ridge(lam=0.101), SLOW, init=first)
    assert nearby.steps < first.steps
    reference.assert_certified("squared", K, Y, 0.101, nearby, 1e-6)
    broken = dataclasses.replace(first, coef=first.coef * np.nan, dual=first.dual * np.nan)
    assert kx.solve(ridge(), SLOW, init=broken).converged


def test_a_users_solver_cannot_talk_its_way_to_a_certificate():
    with pytest.warns(kx.ConvergenceWarning):
        liar = kx.solve(ridge(lam=1), Ascent(1e-9, lie=1.0))
    assert not liar.converged and liar.gap == pytest.approx(Y @ Y / 2, rel=1e-4)


def test_divergence_is_non_finite():
    with pytest.warns(kx.ConvergenceWarning, match="NaN or infinite"):
        assert kx.solve(ridge(lam=1), Ascent(1e30)).status == Status.NON_FINITE


def test_an_unreachable_tolerance_is_a_precision_limit():
    with jax.enable_x64(False), pytest.warns(kx.ConvergenceWarning, match="jax_enable_x64"):
        solution = kx.solve(ridge(), tol=1e-12)
    assert solution.status == Status.PRECISION_LIMIT and solution.gap < 1e-6
    with pytest.warns(kx.ConvergenceWarning, match="precision limit"):
        assert kx.solve(ridge(), SLOW, tol=0).gap < 1e-20


def test_each_lane_gets_its_own_status_in_one_trace(dtype):
    chex.clear_trace_counter()

    @jax.jit
    @chex.assert_max_traces(n=1)
    def lanes(Xs, ys, lams, weights, steps, tol, key):
        def lane(X, y, lam, weight, steps):
            kernel = weight * kernels.rbf()
            problem = kx.kernel_problem(kernel, X, y, losses.hinge(), lam, intercept=True)
            return kx.solve(problem, solvers.working_set(), tol=tol, max_steps=steps, key=key)

        return jax.vmap(lane)(Xs, ys, lams, weights, steps)

    Xs, ys = np.tile(X, (7, 1, 1)).astype(dtype), np.tile(np.sign(Y), (7, 1)).astype(dtype)
    lams, weights, steps = np.full(7, 0.1, dtype), np.ones(7, dtype), np.full(7, 100)
    steps[1], Xs[2, 0, 0], ys[3, 0], ys[4], lams[5], weights[6] = 1, np.nan, 0, 1, -1, -1
    for seed, tol in enumerate([1e-3, 1e-4]):
        solutions = lanes(Xs, ys, lams, weights, steps, tol, jax.random.key(seed))
        assert solutions.status.tolist() == [0, Status.STEP_LIMIT] + 5 * [Status.INVALID_INPUT]
        assert solutions.converged.tolist() == [True] + 6 * [False]
    first = jax.tree.map(lambda a: a[0], solutions)
    reference.assert_certified("hinge", K, ys[0], 0.1, first, 1e-4, intercept=True)


def test_eager_calls_with_new_values_do_not_recompile():
    traces = []

    def profile(square, scale):
        traces.append(1)
        return jnp.exp(-square / scale)

    def solve(lam, scale, tol, **options):
        return kx.solve(
            ridge(lam=lam, kernel=kernels.radial(profile, scale=scale)), tol=tol, **options
        )

    solve(1, 1.0, None)
    first = len(traces)
    solve(0.5, np.float32(2), np.float64(1e-3), key=jax.random.key(1), max_steps=50)
    solve(np.int64(2), jnp.array(3.0), 1, key=jax.random.PRNGKey(2))
    assert len(traces) == first


@pytest.mark.parametrize(
    ("kernel", "points", "loss"),
    [
        (kernels.sigmoid(), [1.0, 2.0], losses.hinge()),
        (kernels.precomputed([[1, 3], [3, 1]]), [0, 1], losses.squared()),
        (kernels.precomputed([[1, 0.5], [0, 1]]), [0, 1], losses.squared()),
    ],
    ids=["sigmoid", "indefinite", "asymmetric"],
)
def test_an_indefinite_kernel_gets_a_fit_but_no_certificate(kernel, points, loss):
    with pytest.warns(kx.ConvergenceWarning, match="positive semi-definite"):
        solution = kx.solve(kx.kernel_problem(kernel, points, [-1, 1], loss, 1))
    assert solution.status == Status.INDEFINITE_KERNEL and not solution.converged
    assert np.isfinite(solution.coef).all() and solution.coef.any()


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_a_singular_kernel_is_not_indefinite(scale):
    kernel = kernels.precomputed(scale * np.array([[1, -1, 0], [-1, 2, -1], [0, -1, 1]]))
    assert kx.solve(
        kx.kernel_problem(kernel, [0, 1, 2], [1, 2, 4], losses.squared(), scale)
    ).converged


def test_the_progress_bar_changes_nothing(capsys):
    shown = kx.solve(ridge(), SLOW, progress=True)
    assert f"{'#' * 30}] step {shown.steps}," in capsys.readouterr().err
    np.testing.assert_allclose(shown.coef, kx.solve(ridge(), SLOW).coef, rtol=1e-6)
    assert capsys.readouterr().err == ""


def test_trace_runs_exactly_its_steps_eagerly_and_under_jit():
    def record(problem, point):
        return {"z": point.dual}

    def run(rate):
        return kx.trace(ridge(lam=1), Ascent(rate), 5, jax.random.key(0), record)

    eager, compiled, z = run(0.05), jax.jit(run)(0.05), np.zeros(len(Y))
    for step in range(5):
        z += 0.05 * (Y - z - K @ z)
        np.testing.assert_allclose(eager.record["z"][step], z, atol=1e-12)
        assert eager.gap[step] == pytest.approx(np.sum((Y - z - K @ z) ** 2) / 2)
    chex.assert_trees_all_close(eager[:4], compiled[:4], atol=1e-12)
    assert compiled.seconds is None and eager.seconds.shape == (5,)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tol": -1}, "tol"),
        ({"max_steps": 1.5}, "max_steps"),
        ({"key": 0}, "key"),
        ({"init": Y}, "init"),
        ({"solver": "newton"}, "solver must be"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        kx.solve(ridge(), **options)


def test_objectives_that_underflow_do_not_pass_for_success():
    with jax.enable_x64(False):
        solution = kx.solve(ridge(1e-22 * Y))
    expected = np.linalg.solve(K + 0.1 * np.eye(len(Y)), Y)
    np.testing.assert_allclose(1e22 * np.asarray(solution.coef), expected, atol=1e-3)


def test_a_problem_whose_every_leaf_is_an_array():
    assert kx.solve(jax.device_put(ridge())).converged
