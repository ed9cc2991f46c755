from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import pytest

import kernax as kx
from kernax import kernels, losses
from tests import reference

X, Y = np.arange(4.0), np.array([-1, -1, 1, 1])


@pytest.mark.parametrize("name", reference.LOSSES)
def test_objectives_match_numpy_and_obey_weak_duality(name, rng):
    X, weights = rng.normal(size=(12, 2)), np.append(0, rng.uniform(0.5, 2, 11))
    y, loss = reference.targets(name, X[:, 0]), getattr(losses, name)(*reference.LOSSES[name][0])
    problem = kx.kernel_problem(kernels.rbf(), X, y, loss, 0.7, intercept=True, weights=weights)

    @jax.jit
    def at_random_pair(a, z):
        z = problem.feasible(z)
        return z, kx.primal(problem, a, 0.3), kx.dual(problem, z), kx.gap(problem, a, z, 0.3)

    for a, z in rng.normal(size=(10, 2, 12)):
        z, *found = at_random_pair(a, z)
        pair = SimpleNamespace(coef=a, intercept=0.3, dual=z)
        primal, dual = reference.objectives(name, reference.rbf(X), y, 0.7, pair, weights)
        np.testing.assert_allclose(found, (primal, dual, primal - dual), rtol=1e-10)
        assert primal >= dual


def test_an_infeasible_dual_point_has_no_value():
    problem = kx.kernel_problem(
        kernels.rbf(), X, Y, losses.hinge(), 1, intercept=True, weights=[0, 1, 1, 1]
    )
    assert np.isfinite(kx.dual(problem, [0, -1, 0.5, 0.5]))
    for z in [0, -1.01, 0.5, 0.51], [0, -1, 0.5, 0.4], [-0.1, -0.9, 0.5, 0.5]:
        assert kx.dual(problem, z) == -np.inf
        assert kx.gap(problem, np.zeros(4), z) == np.inf


def test_the_gap_does_not_cancel():
    problem = kx.kernel_problem(kernels.linear(), [1.0], [2e6], losses.squared(), 1)
    a = 1e6 + 2**-20
    assert kx.gap(problem, [a], [a]) == pytest.approx((2 * 2**-20) ** 2 / 2, rel=1e-9)


def test_arguments_stay_readable_and_are_not_shared_with_the_caller():
    table, labels = pd.DataFrame({"x": X}), Y.astype(float)
    problem = kx.kernel_problem(kernels.rbf(2), table, labels, losses.hinge(), 3)
    labels[:] = 0
    np.testing.assert_array_equal(problem.y, Y)
    np.testing.assert_array_equal(problem.X, X[:, None])
    assert (problem.kernel.lengthscale, problem.lam, problem.intercept) == (2, 3, False)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"X": [0, 1, np.inf, 2]}, "X contains NaN or infinity"),
        ({"y": [1, np.nan, 1, -1]}, "y contains NaN"),
        ({"y": [1, -1]}, r"y must have shape \(4,\)"),
        ({"X": np.zeros((0, 2)), "y": []}, "empty"),
        ({"y": [0, 0, 1, 1]}, r"-1 and \+1"),
        ({"y": ["a", "a", "b", "b"]}, "text"),
        ({"y": [1, 1, 1, 1], "intercept": True}, "one class"),
        ({"weights": [0, 0, 1, 1], "intercept": True}, "one class"),
        ({"weights": [1, -1, 1, 1]}, "weights must be zero or positive"),
        ({"weights": [0, 0, 0, 0]}, "all zero"),
        ({"weights": [1, 1]}, "weights must have shape"),
        ({"lam": -1}, "lam"),
        ({"lam": 0}, "squared loss alone"),
        ({"lam": [1, 2]}, "vmap"),
        ({"loss": "hinge"}, "loss must be"),
        ({"loss": losses.poisson()}, "counts"),
        ({"kernel": "rbf"}, "kernel must be"),
        ({"kernel": lambda x, y: (x * y)[None]}, "scalar"),
    ],
)
def test_bad_input_is_named(change, words):
    arguments = {"kernel": kernels.rbf(), "X": X, "y": Y, "loss": losses.hinge(), "lam": 1}
    with pytest.raises((ValueError, TypeError), match=words):
        kx.kernel_problem(**{**arguments, **change})


def test_prediction_with_a_precomputed_kernel_and_with_bad_points():
    K, new = reference.rbf(X), reference.rbf([0.5, 7.0], X)
    problem = kx.kernel_problem(kernels.precomputed(K), np.arange(4), Y, losses.squared(), 1)
    solution, a = kx.solve(problem), np.linalg.solve(K + np.eye(4), Y)
    np.testing.assert_allclose(kx.predict(problem, solution, new), new @ a)
    np.testing.assert_allclose(kx.predict(problem, solution, [3, 0]), K[[3, 0]] @ a)
    assert kx.predict(problem, solution, np.zeros(0, int)).shape == (0,)
    for points, words in ([4], "row numbers"), (new[:, :3], "shape"), (new * np.nan, "NaN"):
        with pytest.raises(ValueError, match=words):
            kx.predict(problem, solution, points)


def test_prediction_uses_the_support_vectors_alone():
    seen = []

    def counting(x, y):
        jax.debug.callback(seen.append, y)
        return x * y

    points = np.arange(3000.0)
    problem = kx.kernel_problem(counting, points, points, losses.squared(), 1)
    solution = SimpleNamespace(coef=1.0 * (points % 1000 == 999), intercept=0.0)
    assert kx.predict(problem, solution, [1.0]) == 999 + 1999 + 2999
    assert 3 <= len(seen) <= 512  # one tile
