import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.gaussian_process import kernels as gp
from sklearn.metrics import pairwise

import kernax as kx
from kernax import kernels
from kernax.kernels import Validity

SCALES = np.array([0.7, 1.3, 2.0])


def periodic_by_features(X, Y):
    parts = (gp.ExpSineSquared(SCALES[j], 1.7)(X[:, [j]], Y[:, [j]]) for j in range(3))
    return np.prod(list(parts), axis=0)


def composite(X, Y):
    cosine = pairwise.cosine_similarity(X, Y)
    warped = gp.RBF(1.0)(np.sin(2 * X), np.sin(2 * Y))
    return 0.5 * cosine**2 * np.exp(warped) + np.outer(X[:, 0], Y[:, 0]) * gp.Matern()(X, Y) + 2


CASES = {
    "linear": (kernels.linear, pairwise.linear_kernel),
    "polynomial": (
        lambda: kernels.polynomial(3, 2, 0.5),
        lambda X, Y: pairwise.polynomial_kernel(X, Y, 3, 0.5, 2),
    ),
    "homogeneous": (lambda: kernels.polynomial(2, offset=0), lambda X, Y: (X @ Y.T) ** 2),
    "sigmoid": (
        lambda: kernels.sigmoid(0.5, -1),
        lambda X, Y: pairwise.sigmoid_kernel(X, Y, 0.5, -1),
    ),
    "rbf": (lambda: kernels.rbf(SCALES), gp.RBF(SCALES)),
    "gamma": (lambda: kernels.rbf(gamma=0.3), lambda X, Y: pairwise.rbf_kernel(X, Y, 0.3)),
    "matern-1/2": (lambda: kernels.matern(0.5, 2), gp.Matern(2, nu=0.5)),
    "matern-3/2": (lambda: kernels.matern(1.5, SCALES), gp.Matern(SCALES, nu=1.5)),
    "matern-5/2": (lambda: kernels.matern(2.5), gp.Matern(nu=2.5)),
    "laplacian": (lambda: kernels.laplacian(2), lambda X, Y: pairwise.laplacian_kernel(X, Y, 0.5)),
    "rational": (lambda: kernels.rational_quadratic(0.7, 2), gp.RationalQuadratic(2, 0.7)),
    "periodic": (lambda: kernels.periodic(1.7, SCALES), periodic_by_features),
    "radial": (lambda: kernels.radial(lambda s, c: jnp.exp(-c * s), c=0.5), gp.RBF(1.0)),
    "dot_product": (
        lambda: kernels.dot_product(lambda s, p: s**p, p=2),
        lambda X, Y: (X @ Y.T) ** 2,
    ),
    "bare": (lambda: lambda x, y: jnp.exp(-jnp.sum((x - y) ** 2) / 2), gp.RBF(1.0)),
    "composite": (
        lambda: (
            np.float64(0.5)
            * kernels.normalize(kernels.linear()) ** 2
            * kernels.exp(kernels.warp(kernels.rbf(), lambda x, c: jnp.sin(c * x), c=2.0))
            + kernels.rescale(kernels.matern(1.5), lambda x: x[0])
            + 2
        ),
        composite,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_values_match_scikit_learn_and_are_positive_semi_definite(name, dtype, rng):
    make, reference = CASES[name]
    X, v = rng.normal(size=(20, 3)).astype(dtype), rng.normal(size=20).astype(dtype)

    def every_way(X, v):
        kernel = make()
        pointwise = jax.vmap(kernel, (0, None))(X, X[3])
        return kx.gram(kernel, X), kx.diagonal(kernel, X), kx.matvec(kernel, X[:5], X, v), pointwise

    found = jax.jit(every_way)(X, v)
    K = reference(X.astype(float), X.astype(float))
    tol = 100 * np.finfo(dtype).eps * abs(K).max()
    for value, expected in zip(found, (K, K.diagonal(), K[:5] @ v, K[3]), strict=True):
        assert value.dtype == dtype
        np.testing.assert_allclose(value, expected, rtol=0, atol=tol)
    assert name == "sigmoid" or np.linalg.eigvalsh(np.asarray(found[0], float))[0] > -tol


def test_conventions():
    assert kernels.matern(2.5)([0, 0], [1, 1]) == pytest.approx(0.317283, abs=1e-6)
    assert kernels.rbf(gamma=1 / 2.0**2)(0, 3) == pytest.approx(np.exp(-9 / 2.0**2))


@pytest.mark.parametrize(("nu", "curvature"), [(1.5, -3), (2.5, -5 / 3)])
def test_derivatives_at_zero_distance(nu, curvature):
    x, kernel = jnp.array([3.0, -1.0]), kernels.matern(nu)
    for k in lambda u: kernel(u, x), lambda u: kx.gram(kernel, u[None], jnp.stack([x, -x]))[0, 0]:
        np.testing.assert_allclose(jax.jit(jax.grad(k))(x), 0, atol=1e-12)
        np.testing.assert_allclose(jax.jit(jax.hessian(k))(x), curvature * np.eye(2), atol=1e-6)


def test_kinked_kernels_have_gradient_zero_at_zero_distance():
    x = jnp.array([3.0, -1.0])
    for k in kernels.matern(0.5), kernels.laplacian(), kernels.distance:
        np.testing.assert_array_equal(jax.jit(jax.grad(k))(x, x), 0)


def test_validity_is_carried_through_the_algebra():
    valid, unknown, invalid = kernels.rbf(), kernels.custom(jnp.vdot), kernels.sigmoid()
    rules = [
        lambda k: k + valid,
        lambda k: valid * k,
        lambda k: 2 * k / 3 + 1,
        lambda k: k**3,
        kernels.exp,
        kernels.normalize,
        lambda k: kernels.warp(k, jnp.sin),
        lambda k: kernels.rescale(k, jnp.sum),
    ]
    for rule in rules:
        found = [rule(k).validity for k in (valid, unknown, invalid)]
        assert found == [Validity.VALID, Validity.UNKNOWN, Validity.NOT_IN_GENERAL]
    assert (valid + jnp.vdot).validity == kernels.precomputed([[1]]).validity == Validity.UNKNOWN


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: -1 * kernels.rbf(), "zero or positive"),
        (lambda: kernels.rbf() ** 0.5, "whole number"),
        (lambda: kernels.rbf(0), "lengthscale"),
        (lambda: kernels.rbf([1, np.nan]), "lengthscale"),
        (lambda: kernels.rbf(1, gamma=1), "not both"),
        (lambda: kernels.rbf(gamma=-1), "gamma"),
        (lambda: kernels.rbf("wide"), "must be a number"),
        (lambda: kernels.matern(2), "nu"),
        (lambda: kernels.polynomial(2, offset=-1), "offset"),
        (lambda: kernels.periodic(0), "period"),
        (lambda: kernels.precomputed(np.ones((2, 3))), "square"),
        (lambda: kernels.periodic([1, 2])([1, 2, 3], [1, 2, 3]), "period has shape"),
        (lambda: kx.gram(lambda x, y: np.exp(x * y), [1.0]), "jax.numpy"),
        (lambda: kernels.custom(3), "function"),
        (lambda: kx.gram(kernels.rbf([1, 2]), np.ones((2, 3))), "3 features"),
        (lambda: kx.gram(lambda x, y: x * y, np.ones((2, 3))), "scalar"),
        (lambda: kx.gram(kernels.rbf, np.ones((2, 3))), "call it"),
        (lambda: kx.gram(kernels.precomputed(np.eye(2)), [0, 2]), "row numbers"),
        (lambda: kx.gram(kernels.precomputed(np.eye(2)), np.eye(2)), "row numbers"),
    ],
)
def test_bad_kernels_are_refused(build, words):
    with pytest.raises((ValueError, TypeError), match=words):
        build()


def test_closing_over_a_tracer_says_so():
    def total(scale):
        return kx.gram(lambda x, y: scale * x * y, jnp.ones(2)).sum()

    with pytest.raises(TypeError, match="closes over a tracer"):
        jax.grad(total)(1.0)


def test_new_values_do_not_recompile_and_static_ones_reach_the_function():
    @chex.assert_max_traces(n=1)
    def total(kernel):
        return kx.gram(kernel, jnp.ones((2, 2))).sum()

    def power(x, y, weight, degree, label):
        assert type(degree) is int and label == "plain"
        return weight * (x @ y) ** degree

    total = jax.jit(total)
    for value in 1, 0.5, np.float32(2), np.int64(3), jnp.array(4.0):
        custom = kernels.custom(power, weight=1.0 * value, degree=2, label="plain")
        assert total(value * kernels.rbf(value) + custom) == pytest.approx(20 * float(value))
    assert jax.grad(lambda k: k([1.0], [3.0]))(custom).params["weight"] == 9


def test_points_may_be_pytrees_and_integers_arrive_uncast(rng):
    X = {"position": rng.normal(size=(6, 2)), "colour": np.arange(6) % 3}

    def same_colour(x, y):
        assert jnp.issubdtype(x["colour"].dtype, jnp.integer)
        return x["colour"] == y["colour"]

    flat, same = np.c_[X["colour"], X["position"]], X["colour"][:, None] == X["colour"]
    kernel = kernels.rbf() * same_colour + kernels.linear()
    np.testing.assert_allclose(kx.gram(kernel, X), gp.RBF()(flat) * same + flat @ flat.T, 0, 1e-12)
