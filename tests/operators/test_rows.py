import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

from kernax.operators import rows as rows_module
from kernax.operators.design import as_matrix, design
from kernax.operators.rows import centred, rows_of


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rows_agree_with_the_matrix(form, rng):
    X = rng.normal(size=(6, 9)) * (rng.random((6, 9)) < 0.3)
    X[0], X[5], X[2] = 0, 0, 1
    W, c, s = rng.normal(size=(9, 2)), np.array([2.0, 0.0]), rng.random(6)

    @jax.jit
    def everything(rows):
        def each(i):
            return rows.dot(i, W, jnp.tanh), rows.add(i, c, W)

        return *jax.lax.map(each, jnp.arange(6)), *centred(rows, s)

    dots, sums, mean, squares = everything(rows_of(design(as_matrix(form(X), "X"))))
    np.testing.assert_allclose(dots, X @ np.tanh(W))
    np.testing.assert_allclose(sums, W + X[:, :, None] * c)
    np.testing.assert_allclose(mean, np.average(X, 0, s))
    np.testing.assert_allclose(squares, ((X - mean) ** 2).sum(1))


def test_reading_ahead_visits_the_same_rows(monkeypatch, rng):
    monkeypatch.setattr(rows_module, "CACHE_BYTES", 0)
    X, order = rng.normal(size=(100, 9)), jnp.asarray(rng.permutation(100))
    rows = rows_of(design(jnp.asarray(X)))
    total = rows.loop(rows.visit, order, 70, lambda k, w: rows.add(order[k], k, w), jnp.zeros(9))
    np.testing.assert_allclose(total, np.arange(70) @ X[order[:70]])
