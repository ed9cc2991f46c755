import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

import kernax as kx
from kernax.problems.certificate import audit
from tests.linear_reference import make, sample

SQUARED, L1 = kx.losses.squared(), kx.convex.l1(1.0)


def test_objectives_and_their_gradients_match_the_formulas(rng):
    X, y, s = sample("squared")
    w, z = rng.normal(size=8), rng.normal(size=60) * (s > 0)
    z -= s * z.sum() / s.sum()

    def ours(X, y, s, l1):
        problem = kx.linear_problem(
            X, y, SQUARED, kx.convex.elastic_net(l1, 3.0), intercept=True, weights=s
        )
        return jnp.stack(
            [kx.primal(problem, w, 0.4), kx.dual(problem, z), kx.gap(problem, w, z, 0.4)]
        )

    def formulas(X, y, s, l1):
        primal = s @ (y - X @ w - 0.4) ** 2 / 2 + l1 * abs(w).sum() + 1.5 * w @ w
        excess = jnp.maximum(abs(z @ X) - l1, 0)
        dual = z @ y - jnp.sum(z**2 / jnp.where(s > 0, s, 1)) / 2 - excess @ excess / 6
        return jnp.stack([primal, dual, primal - dual])

    def with_gradients(fn):
        return jax.jit(lambda *args: (fn(*args), jax.jacrev(fn, range(4))(*args)))(X, y, s, 2.0)

    for found, wanted in zip(
        *map(jax.tree.leaves, map(with_gradients, (ours, formulas))), strict=True
    ):
        np.testing.assert_allclose(found, wanted, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array], ids=["dense", "sparse"])
def test_any_dual_guess_is_repaired_to_one_that_stays_feasible(form, dtype, rng):
    X, y, s = (a.astype(dtype) for a in sample("logistic"))
    problem = make(form(100 * X), y, "logistic", "l1", True, s)

    def repaired(guess):
        point, values, _ = audit(problem, problem.complete(kx.Iterate(dual=guess)))
        return point.dual, values.gap, kx.dual(problem, point.dual)

    Z, gaps, duals = jax.jit(jax.vmap(repaired))(rng.normal(size=(200, 60)).astype(dtype))
    assert Z.dtype == dtype and np.isfinite(gaps).all() and np.isfinite(duals).all()
    steepest = abs(np.asarray(Z, float) @ (100 * X).astype(float)).max(1)
    assert (steepest <= 2).all() and (steepest > 1.999).all()
    assert (Z * y >= 0).all() and (Z * y <= s).all()


def test_the_gap_does_not_cancel():
    problem = kx.linear_problem([1.0], [1e9 + 1], SQUARED, L1)
    assert kx.gap(problem, [1e9 + 2**-10], [1.0]) == pytest.approx(2.0**-21)


def test_an_infeasible_dual_point_is_rescaled():
    problem = kx.linear_problem([1.0], [2.0], SQUARED, L1)
    assert kx.dual(problem, [1.0001]) == -np.inf
    assert 0 < kx.certify(problem, [0.9999]).gap < 1e-7


def test_predict_takes_dense_and_sparse_rows(rng):
    X, y, _ = sample("squared", targets=(2,))
    problem = kx.linear_problem(sparse.csr_array(X), y, SQUARED, L1, intercept=True)
    w, b = rng.normal(size=(8, 2)), rng.normal(size=2)
    solution = kx.Solution(w, b, *[None] * 8)
    for rows in X[:5], sparse.csr_matrix(X[:5]):
        np.testing.assert_allclose(kx.predict(problem, solution, rows), X[:5] @ w + b)
    assert kx.predict(problem, solution, X[:0]).shape == (0, 2)
    with pytest.raises(ValueError, match="8 columns"):
        kx.predict(problem, solution, X[0])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"X": [[1.0], [np.nan]]}, ValueError, "X contains NaN"),
        ({"X": sparse.csr_array([[1.0], [np.inf]])}, ValueError, "X contains NaN"),
        ({"X": np.ones((2, 1, 1))}, ValueError, "X must be a matrix"),
        ({"X": np.ones((2, 0))}, ValueError, "X is empty"),
        ({"y": [1, -1, 1]}, ValueError, "y must have shape"),
        ({"penalty": 1.0}, TypeError, "penalty must be a function"),
        ({"penalty": kx.convex.box(0.0, np.ones(3))}, ValueError, "penalty is for arrays"),
        ({"penalty": kx.convex.group_norm(1.0, [0, 1])}, ValueError, "penalty does not fit"),
        ({"penalty": kx.convex.l2(0)}, ValueError, "for the squared loss alone"),
        ({"penalty": kx.convex.zero()}, ValueError, "for the squared loss alone"),
    ],
)
def test_bad_input_is_refused(change, error, message):
    given = {"X": [[1.0], [2.0]], "y": [1, -1], "loss": kx.losses.hinge(), "penalty": L1}
    with pytest.raises(error, match=message):
        kx.linear_problem(**given | change)
