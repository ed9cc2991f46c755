import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse
from sklearn.svm import SVC

import kernax as kx
from kernax import kernels
from kernax.operators import sparse_pairs

RNG = np.random.default_rng(0)
X, Y = (RNG.normal(size=(n, 7)) * (RNG.random((n, 7)) < 0.4) for n in (45, 37))
X[0], X[1], Y[0] = 0, 1, X[2]
SX, SY = sparse.csr_array(X), sparse.coo_matrix(Y)


def cauchy(x, y, scale):
    return 1 / (1 + jnp.sum((x - y) ** 2) / scale**2)


def every_kind():
    return (
        kernels.matern(0.5, 2.0) * kernels.laplacian(3.0)
        + kernels.normalize(kernels.polynomial(2))
        + kernels.rescale(kernels.rbf(np.arange(1.0, 8)), jnp.sum)
        + kernels.warp(kernels.linear(), jnp.cos)
        + 2 * kernels.custom(cauchy, scale=2.0)
    )


def test_every_kind_of_kernel_agrees_with_dense_data(monkeypatch):
    monkeypatch.setattr(sparse_pairs, "DENSE_ENTRIES", 7 * 16)  # so that there are several pieces
    kernel = every_kind()
    expected = jax.jit(jax.vmap(jax.vmap(kernel, (None, 0)), (0, None)))(X, np.vstack([X, Y]))
    np.testing.assert_allclose(kx.gram(kernel, SX, SY), expected[:, 45:], atol=1e-12)
    np.testing.assert_allclose(kx.diagonal(kernel, SX), np.diag(expected), atol=1e-12)


def test_products_and_their_gradients_mix_sparse_and_dense_points():
    v = RNG.normal(size=37)

    def total(lengthscale, X, Y):
        return kx.matvec(kernels.rbf(lengthscale), X, Y, v).sum()

    differences = X[:, None] - Y
    terms = np.exp(-(differences**2).sum(2) / 8) * v
    slope = (terms * (differences**2).sum(2)).sum() / 8
    value, gradient = jax.jit(jax.value_and_grad(lambda scale: total(scale, SX, SY)))(2.0)
    np.testing.assert_allclose([value, gradient], [terms.sum(), slope])
    in_points = jax.jit(jax.grad(lambda Y: total(2.0, SX, Y)))(Y)
    np.testing.assert_allclose(in_points, (terms[..., None] * differences).sum(0) / 4, atol=1e-12)


def test_distances_do_not_cancel(dtype):
    points = sparse.csr_array(np.array([[0, 0], [30000, 0], [30001, 0], [30000, 1]], dtype))
    K = kx.gram(kernels.rbf(), points)
    assert K.dtype == dtype
    np.testing.assert_allclose(K[1], [0, 1, np.exp(-0.5), np.exp(-0.5)], rtol=1e-6)


def test_an_svm_on_sparse_rows_matches_libsvm():
    y = np.sign(X[:, :3].sum(1) - 0.1)
    problem = kx.kernel_problem(kernels.rbf(gamma=0.3), SX, y, kx.losses.hinge(), 1, intercept=True)
    solution = kx.solve(problem, tol=1e-10)
    expected = SVC(gamma=0.3, tol=1e-9).fit(X, y).decision_function(Y)
    for new in SY, Y:
        np.testing.assert_allclose(kx.predict(problem, solution, new), expected, atol=1e-4)
    assert kx.predict(problem, solution, sparse.csr_array((0, 7))).shape == (0,)
    with pytest.raises(ValueError, match="one shape"):
        kx.predict(problem, solution, SX[:, :3])


def test_memory_follows_the_non_zeros():
    n = 100_000
    data = sparse.vstack([sparse.eye_array(n - 1, n), np.ones((1, n))])
    kernel = kernels.rbf() + kernels.custom(cauchy, scale=2.0)
    problem = kx.kernel_problem(kernel, data, np.ones(n), kx.losses.squared(), 1)
    memory = jax.jit(kx.primal).lower(problem, np.ones(n)).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 200e6
