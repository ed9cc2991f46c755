import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Lasso

import kernax as kx
from kernax.solvers import proximal_newton
from kernax.solvers.screening import most_promising, surely_zero
from tests.linear_reference import assert_optimal, make, optimum, sample

descent = kx.solvers.coordinate_descent


@pytest.mark.parametrize(
    ("solver", "loss", "penalty", "shape", "form"),
    [
        (descent("lipschitz"), "logistic", "box", (60, 8), sparse.csr_array),
        (descent("greedy"), "huber", "elastic_net", (60, 8), np.asarray),
        (descent(screening=True), "squared", "l1", (20, 90), sparse.csr_array),
        (descent(working_sets=True, screening=True), "squared", "l1", (20, 90), sparse.csr_array),
    ],
    ids=["lipschitz", "greedy", "screening", "working sets"],
)
def test_the_optimum_is_cvxpys(solver, loss, penalty, shape, form):
    X, y, s = sample(loss, shape)
    X[:, -1] = 0
    case = y, loss, penalty, True, s
    assert_optimal(kx.solve(make(form(X), *case), solver), optimum(X, *case))


def test_cyclic_passes_are_the_textbooks():
    X, y, _ = sample("logistic")
    w, wanted = np.zeros(8), []
    for _ in range(3):
        for j, x in enumerate(X.T):
            L = x @ x / 4
            v = w[j] + x @ (y / (1 + np.exp(y * (X @ w)))) / L
            w[j] = np.sign(v) * max(abs(v) - 2 / L, 0)
        wanted.append(np.logaddexp(0, -y * (X @ w)).sum() + 2 * abs(w).sum())
    np.testing.assert_allclose(kx.trace(make(X, y, "logistic", "l1"), descent(), 3).primal, wanted)


def test_random_descent_over_many_keys_and_several_targets():
    X, y, _ = sample("squared", targets=(2,))
    problem, keys = make(X, y, "squared", "l1"), jax.random.split(jax.random.key(0), 4)
    found = jax.vmap(lambda key: kx.solve(problem, descent("random"), key=key))(keys)
    assert found.converged.all() and len(set(found.history.primal[:, 1].tolist())) == 4
    np.testing.assert_allclose(found.primal_value, optimum(X, y, "squared", "l1"), rtol=1e-6)


def test_dense_working_sets_of_every_size_match_scikit_learn(dtype, monkeypatch):
    monkeypatch.setattr(proximal_newton, "GRAM_SIZES", (40, 70))  # the last sets outgrow them
    X, y, _ = sample("squared", (61, 200))
    problem = kx.linear_problem(X.astype(dtype), y, kx.losses.squared(), kx.convex.l1(0.3))
    solution = kx.solve(problem, descent(working_sets=True, float32_blocks=True))
    w = Lasso(0.3 / 61, fit_intercept=False, tol=1e-10, max_iter=10**5).fit(X, y).coef_
    best = np.sum((y - X @ w) ** 2) / 2 + 0.3 * abs(w).sum()
    assert np.count_nonzero(w) > 40
    assert_optimal(solution, best, 1e-6 if dtype == np.float64 else 1e-4)


def test_screening_is_safe_anywhere_and_complete_near_the_optimum(rng):
    X, y, s = sample("squared", (20, 90))
    problem = make(X, y, "squared", "l1", weights=s)
    w = Lasso(2 / s.sum(), fit_intercept=False, tol=1e-12, max_iter=10**5).fit(X, y, s).coef_
    points = w + np.logspace(0, -9, 200)[:, None] * rng.normal(size=(200, 90))
    norms = np.sqrt(s @ X**2)
    screened = jax.jit(jax.vmap(lambda w: surely_zero(problem, kx.Iterate(w), norms)))(points)
    assert not screened[:, w != 0].any() and screened[-1, w == 0].all()


def test_a_working_set_keeps_the_support_and_adds_the_worst_violators():
    w = jnp.zeros(500).at[:3].set(1.0)
    chosen = jax.jit(most_promising)(w, jnp.linspace(-1, 1, 500))
    assert np.flatnonzero(chosen).tolist() == [0, 1, 2, *range(468, 500)]


@pytest.mark.parametrize(
    ("loss", "penalty", "options", "message"),
    [
        ("hinge", "l2", {}, r"smooth loss.*solvers\.newton"),
        ("poisson", "l1", {}, "working_sets=True"),
        ("squared", "max", {}, r"sum over the coefficients.*solvers\.newton"),
        ("squared", "box", {"screening": True}, "screening is for"),
        ("squared", "box", {"working_sets": True}, "working_sets is for"),
        ("squared", "l1", {"rule": "best"}, "rule must be one of"),
        ("squared", "l1", {"rule": "random", "working_sets": True}, "swept in turn"),
        ("squared", "l1", {"float32_blocks": True}, "need working_sets"),
    ],
)
def test_a_misfit_says_why(loss, penalty, options, message):
    X, y, _ = sample(loss)
    with pytest.raises(ValueError, match=message):
        kx.solve(make(X, y, loss, penalty), descent(**options))
