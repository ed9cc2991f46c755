import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

from kernax.operators import design as designs
from kernax.operators.design import as_matrix, design
from kernax.operators.design_columns import columns_of

FORMS = pytest.mark.parametrize("form", [np.asarray, sparse.coo_array], ids=["dense", "sparse"])


@pytest.fixture
def ragged(rng):
    """With a full row and column, and an empty row and column."""
    A = rng.normal(size=(301, 263)) * (rng.random((301, 263)) < 0.05)
    A[5], A[:, 7] = rng.normal(size=263), rng.normal(size=301)
    A[0], A[:, -1] = 0, 0
    return A


@FORMS
def test_every_operation_matches_numpy(form, ragged, dtype, rng, monkeypatch):
    monkeypatch.setattr(designs, "BLOCK_ENTRIES", 2**13)  # several blocks, the last one partial
    A, (n, d) = ragged.astype(dtype), ragged.shape
    W, Z, centre = (rng.normal(size=shape).astype(dtype) for shape in ((d, 2), (n, 2), d))
    s, v = np.maximum(Z[:, 0], 0), abs(W[:, 0])
    some = np.array([9, 7, 200, d - 1])

    @jax.jit
    def operations(X):
        columns = columns_of(X)
        return [
            *(X.times(W), X.times(v), X.transpose_times(Z), X.transpose_times(s), X.toarray()),
            *(X.row_squares(), X.row_squares(W), X.column_squares(), X.column_squares(Z)),
            *(X.gram(s, centre), X.gram(s, centre[some], some), X.row_gram(v)),
            *(columns.dot(7, jnp.multiply, s, Z[:, 1]), columns.add(9, 2.0, jnp.asarray(s))),
        ]

    gram = (A - centre).T * s @ (A - centre)
    expected = [
        *(A @ W, A @ v, A.T @ Z, A.T @ s, A),
        *((A**2).sum(1), A**2 @ W, (A**2).sum(0), (A**2).T @ Z),
        *(gram, gram[np.ix_(some, some)], A * v @ A.T),
        *(A[:, 7] @ (s * Z[:, 1]), s + 2 * A[:, 9]),
    ]
    for found, wanted in zip(operations(design(as_matrix(form(A), "X"))), expected, strict=True):
        assert found.dtype == dtype
        np.testing.assert_allclose(
            found, wanted, atol=100 * np.finfo(dtype).eps * abs(wanted).max()
        )


def test_sparse_products_differentiate_and_batch(ragged, rng):
    X, w, z = as_matrix(sparse.csr_array(ragged), "X"), rng.normal(size=263), rng.normal(size=301)

    @jax.jit
    def derivatives(X):
        by_X, by_w = jax.grad(lambda X, w: z @ X.times(w), (0, 1), allow_int=True)(X, w)
        return by_X.data, by_w, jax.vmap(X.transpose_times)(jnp.stack([z, 2 * z]))

    by_data, by_w, batch = derivatives(X)
    np.testing.assert_allclose(by_data, np.outer(z, w)[ragged != 0])
    np.testing.assert_allclose(by_w, z @ ragged)
    np.testing.assert_allclose(batch, [z @ ragged, 2 * z @ ragged])


def test_memory_follows_the_non_zeros_despite_a_full_row_and_column():
    n = 100_000
    index, zero = np.arange(n), np.zeros(n, int)
    X = as_matrix(sparse.coo_array((np.ones(2 * n), (np.r_[index, zero], np.r_[zero, index]))), "X")

    def operations(X, v):
        return X.times(v), X.transpose_times(v), X.row_squares(), columns_of(X).add(0, 1.0, v)

    usage = jax.jit(operations).lower(X, np.ones(n)).compile().memory_analysis()
    assert usage.argument_size_in_bytes + usage.temp_size_in_bytes < 200 * n


def test_duplicates_are_summed_and_the_callers_matrix_is_left_alone():
    A = sparse.csr_matrix(([1, 2, 4], [1, 0, 1], [0, 3, 3]), shape=(2, 2))
    X = as_matrix(A, "X")
    assert A.nnz == 3 and X.data.dtype == np.float64
    A.data[:] = 0
    np.testing.assert_array_equal(X.tocsr().toarray(), [[2, 5], [0, 0]])


def test_a_matrix_without_non_zeros():
    X = as_matrix(sparse.csr_array((3, 2)), "X")
    np.testing.assert_array_equal(X.times(jnp.ones(2)), np.zeros(3))
