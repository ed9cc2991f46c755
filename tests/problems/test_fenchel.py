"""Fenchel problems, and the gradients and primal–dual maps of every kind of problem."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import kernax as kx
from kernax import convex

rng = np.random.default_rng(0)
A, y, w, z = (rng.normal(size=shape) for shape in [(7, 4), 7, 4, 7])


def product(w, M):
    return M @ w


def lasso(A=A, lam=0.5, y=y, **options):
    return kx.fenchel_problem(convex.translate(convex.l2(), y), A, convex.l1(lam), **options)


@pytest.mark.parametrize("kind", ["dense", "sparse", "function"])
def test_objectives_are_the_formulas(kind):
    problem = {
        "dense": lasso,
        "sparse": lambda: lasso(sparse.csc_array(A)),
        "function": lambda: lasso(product, shape=4, M=A),
    }[kind]()
    inside = 0.4 * z / abs(A.T @ z).max()
    P, D = np.sum((A @ w - y) ** 2) / 2 + 0.5 * abs(w).sum(), inside @ y - inside @ inside / 2
    found = kx.primal(problem, w), kx.dual(problem, inside), kx.gap(problem, w, inside)
    assert_allclose(found, [P, D, P - D], rtol=1e-13)
    assert kx.dual(problem, 1.3 * inside) == -np.inf


def test_shapes_are_inferred_from_the_terms():
    image = np.ones((3, 5))
    near = convex.translate(convex.l2(), image)
    assert kx.fenchel_problem(convex.l1(), jnp.diff, near).dual_shape == (3, 4)
    assert kx.fenchel_problem(near, jnp.cumulative_sum, convex.l1(), axis=0).origin.shape == (3, 5)
    assert kx.fenchel_problem(near, np.ones((3, 2)), convex.l1()).origin.shape == (2, 5)
    with pytest.raises(ValueError, match="pass shape="):
        kx.fenchel_problem(convex.l1(), jnp.diff, convex.l2())


@pytest.mark.parametrize("fn", [jnp.abs, jnp.tanh, lambda w: w + 1, lambda w: w.clip(-1e4, 1e4)])
def test_a_function_that_is_not_linear_is_refused(fn):
    with pytest.raises(ValueError, match="A must be a linear function"):
        lasso(fn)


def test_bad_input_names_the_argument():
    with pytest.raises(TypeError, match="f must be a function from kx.convex"):
        kx.fenchel_problem(kx.losses.hinge(), A, convex.l1())
    with pytest.raises(ValueError, match="A contains NaN"):
        lasso(A * np.nan)
    with pytest.raises(ValueError, match="do not fit together.*A has shape"):
        lasso(shape=5)
    with pytest.raises(ValueError, match=r"no shape of w that fits.*\(4,\)"):
        lasso(y=y[:5])
    with pytest.raises(TypeError, match="M can only be passed on to a function"):
        lasso(M=A)
    with pytest.raises(TypeError, match="closes over a tracer"):
        jax.grad(lambda c: kx.primal(lasso(lambda w: c * w), y))(1.0)
    with pytest.raises(ValueError, match=r"coef must have shape \(4,\)"):
        kx.primal(lasso(), y)


def test_a_float32_function_must_accept_float64():
    with jax.enable_x64(False):
        two = jnp.full(7, 2.0)
        with pytest.raises(TypeError, match="A must accept float64"):
            lasso(lambda w: jax.lax.mul(w, two))
        assert lasso(lambda w, by: jax.lax.mul(w, by), by=two).dtype == np.float32


@pytest.mark.parametrize("as_function", [False, True])
def test_the_gap_is_differentiable_in_A_f_and_g(as_function):
    def gap(A, y, lam):
        f, g = convex.translate(convex.l2(), y), convex.l2(lam)
        options = {"shape": 4, "M": A} if as_function else {}
        return kx.gap(kx.fenchel_problem(f, product if as_function else A, g, **options), w, z)

    def by_hand(A, y, lam):
        return jnp.sum((A @ w - y + z) ** 2) / 2 + jnp.sum((A.T @ z - lam * w) ** 2) / (2 * lam)

    found, expected = (jax.jit(jax.grad(fn, (0, 1, 2)))(A, y, 2.0) for fn in (gap, by_hand))
    for a, b in zip(found, expected, strict=True):
        assert_allclose(a, b, rtol=1e-12)


def test_any_dual_guess_is_repaired(dtype):
    f = convex.translate(convex.l1(), y)
    problem = kx.fenchel_problem(f, A.astype(dtype), convex.l1(0.5))
    for size in 1e-3, 1.0, 1e6:
        audit = kx.certify(problem, w, dual=size * z)
        repaired = np.asarray(audit.dual, float)
        assert abs(repaired).max() <= 1 and abs(A.astype(dtype).T @ repaired).max() <= 0.5
        assert_allclose(audit.dual_value, repaired @ y, rtol=1e-5)
        assert audit.gap.dtype == dtype and np.isfinite(audit.gap)


def ridge(kind):
    """A problem, and its solution by linear algebra."""
    s = np.ones(7) if kind == "fenchel" else np.array([0, 1, 2, 1, 3, 1, 0.5])
    B = A if kind == "fenchel" else np.c_[A, np.ones(7)]
    x = np.linalg.solve(B.T * s @ B + np.diag([2.0, 2, 2, 2, 0][: B.shape[1]]), B.T @ (s * y))
    best_z, loss, options = s * (y - B @ x), kx.losses.squared(), {"intercept": True, "weights": s}
    if kind == "fenchel":
        return kx.fenchel_problem(convex.translate(convex.l2(), y), A, convex.l2(2.0)), x, 0, best_z
    if kind == "linear":
        return kx.linear_problem(A, y, loss, convex.l2(2.0), **options), x[:4], x[4], best_z
    return (
        kx.kernel_problem(kx.kernels.linear(), A, y, loss, 2.0, **options),
        best_z / 2,
        x[4],
        best_z,
    )


@pytest.mark.parametrize("kind", ["kernel", "linear", "fenchel"])
def test_each_half_of_a_solution_gives_the_other(kind):
    problem, coef, intercept, best_z = ridge(kind)
    assert_allclose(kx.to_dual(problem, coef, intercept), best_z, atol=1e-12)
    assert_allclose(np.hstack(kx.to_primal(problem, best_z)), np.r_[coef, intercept], atol=1e-12)


@pytest.mark.parametrize("kind", ["kernel", "linear", "fenchel"])
def test_closed_form_gradients(kind):
    problem, coef, _, _ = ridge(kind)
    s = np.ones(7) if kind == "fenchel" else np.asarray(problem.weights)
    M, Q = (A @ A.T, A @ A.T) if kind == "kernel" else (A, np.eye(4))
    r = s * (M @ (coef + 1) + 0.5 - y)
    in_coef, in_intercept = kx.primal_grad(problem, coef + 1, 0.5, with_intercept=True)
    assert_allclose(in_coef, M.T @ r + 2 * Q @ (coef + 1), rtol=1e-12)
    assert_allclose(in_intercept, r.sum(), rtol=1e-12)
    assert_allclose(kx.primal_grad(problem, coef + 1, 0.5), in_coef)
    expected = np.where(s > 0, y - z, 0) - A @ A.T @ (s * z) / 2
    assert_allclose(kx.dual_grad(problem, s * z), expected, rtol=1e-12)
