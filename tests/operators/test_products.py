import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import kernax as kx
from kernax import kernels
from tests import reference


def test_tiles_cover_awkward_sizes_and_zeros_are_skipped_rightly(rng):
    X, Y, v = rng.normal(size=(2501, 2)), rng.normal(size=(1033, 2)), rng.normal(size=(1033, 2))
    v[rng.random(len(v)) < 0.5] = 0
    K = reference.rbf(X, Y)
    np.testing.assert_allclose(kx.gram(kernels.rbf(), X, Y), K, atol=1e-12)
    for part in v, v[:, 0], 0 * v[:, 0]:
        np.testing.assert_allclose(kx.matvec(kernels.rbf(), X, Y, part), K @ part, atol=1e-10)


def test_the_gradient_of_matvec_matches_the_dense_one_even_at_zeros(rng):
    X, Y, v = rng.normal(size=(1100, 2)), rng.normal(size=(700, 2)), rng.normal(size=700)
    v[::2] = 0

    def dense(scale, X, Y, v):
        return jnp.sum(jnp.sin(jnp.exp(-jnp.sum((X[:, None] - Y) ** 2, -1) / 2 / scale**2) @ v))

    def tiled(scale, X, Y, v):
        return jnp.sum(jnp.sin(kx.matvec(kernels.rbf(scale), X, Y, v)))

    found, expected = (jax.jit(jax.grad(f, (0, 1, 2, 3)))(0.8, X, Y, v) for f in (tiled, dense))
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-8)


@pytest.mark.parametrize("make", [kernels.rbf, kernels.laplacian])
def test_matvec_and_its_gradient_take_linear_memory(make):
    n = 100_000
    X, v = jax.ShapeDtypeStruct((n, 8), float), jax.ShapeDtypeStruct((n,), float)
    both = jax.value_and_grad(lambda s, X, v: kx.matvec(make(s), X, X, v) @ v, (0, 1, 2))
    assert jax.jit(both).lower(1.0, X, v).compile().memory_analysis().temp_size_in_bytes < 2**28


@pytest.mark.parametrize("features", [1, 64])
@pytest.mark.parametrize("lengthscale", [1.0, 0.7])
def test_widely_spread_points_do_not_cancel(features, lengthscale):
    X = np.pad(np.float32([[0], [30000], [30001]]), ((0, 0), (0, features - 1)))
    kernel, expected = kernels.rbf(lengthscale), np.exp(-0.5 / lengthscale**2)
    assert kx.gram(kernel, X)[1, 2] == pytest.approx(expected, rel=1e-6)
    assert kx.matvec(2 * kernel, X, X, [0, 0, 1])[1] == pytest.approx(2 * expected, rel=1e-6)


def test_a_kinked_profile_is_accurate_at_duplicates(rng):
    X = np.repeat(rng.normal(size=(20, 50)).astype("float32") + 100, 2, axis=0)
    np.testing.assert_allclose(
        kx.gram(kernels.matern(0.5, 9), X), np.exp(-cdist(X, X) / 9), 0, 1e-6
    )


def test_time_stamps_are_never_run_together():
    stamps, expected = 1.7e9 + np.arange(3), reference.rbf(np.arange(3))
    np.testing.assert_allclose(kx.gram(kernels.rbf(), stamps), expected, atol=1e-12)
    with jax.enable_x64(False):
        np.testing.assert_allclose(kx.gram(kernels.rbf(), stamps.astype(int)), expected, atol=1e-6)
        for lost in stamps, np.append(stamps, 0), 1000 * stamps.astype(int):
            with pytest.raises(ValueError, match="float64"):
                kx.gram(kernels.rbf(), lost)


def test_lists_integers_and_data_frames_are_ordinary_input():
    rows = [[1, 0], [0, 1], [1, 1]]
    mixed = pd.DataFrame({"a": [1.0, 0, 1], "b": [False, True, True]})
    for X in rows, np.uint8(rows), np.array(rows, bool), tuple(map(tuple, rows)), mixed:
        np.testing.assert_allclose(kx.gram(kernels.rbf(), X), reference.rbf(rows), atol=1e-12)


def test_vmap_over_a_lengthscale(rng):
    X, v, scales = rng.normal(size=(600, 2)), rng.normal(size=600), jnp.array([1e-3, 1.0])
    found = jax.vmap(lambda scale: kx.matvec(kernels.rbf(scale), X, X, v))(scales)
    np.testing.assert_allclose(found, [reference.rbf(X, X, float(s)) @ v for s in scales], 0, 1e-10)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (([[1.0, np.nan]], [[1.0, 2.0]], [1]), "X contains NaN"),
        (([[1.0, 2.0]], [[1.0]], [1]), "one shape"),
        (([[1.0]], [[1.0]], [1, 2]), r"v must have shape \(1,\)"),
        (([[1.0], [1.0, 2.0]], [[1.0]], [1]), "rectangular"),
        ((["a"], [1.0], [1]), "text"),
        (([1j], [1.0], [1]), "complex"),
        (([], [1.0], [1]), "empty"),
    ],
)
def test_bad_input(arguments, words):
    with pytest.raises((ValueError, TypeError), match=words):
        kx.matvec(kernels.rbf(), *arguments)
