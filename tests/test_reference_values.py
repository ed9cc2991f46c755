"""Published results on real data."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_svmlight_file

import kernax as kx
from kernax import kernels


def svm(kernel, X, y, C):
    problem = kx.kernel_problem(kernel, X, y, kx.losses.hinge(), 1 / C, intercept=True)
    solution = kx.solve(problem, tol=1e-8)
    return solution, lambda new: np.asarray(kx.predict(problem, solution, new))


def read(path):
    X, y = load_svmlight_file(str(path))
    return X.toarray(), np.where(y > 0, 1, -1)


@pytest.fixture
def mixture(data_folder):
    train = pd.read_csv(data_folder / "esl_mixture_train.csv").to_numpy()
    grid = pd.read_csv(data_folder / "esl_mixture_grid.csv.gz")

    def test_error(decide):
        positive = decide(grid.to_numpy()[:, :2]) > 0
        return grid["marginal"] @ np.where(positive, 1 - grid["prob"], grid["prob"])

    return train[:, :2], 2 * train[:, -1] - 1, test_error


def test_heart(data_folder):
    solution, _ = svm(kernels.rbf(gamma=1 / 13), *read(data_folder / "heart_scale.libsvm"), 1)
    assert solution.primal_value == pytest.approx(100.87729, abs=1e-5)
    assert solution.intercept == pytest.approx(-0.4245, abs=1e-4)
    assert np.count_nonzero(solution.coef) == 132


def test_svmguide1(data_folder):
    X, y = read(data_folder / "svmguide1_train.libsvm")
    new, labels = read(data_folder / "svmguide1_test.libsvm.gz")
    solution, decide = svm(kernels.rbf(gamma=1 / 4), X, y, 1)
    assert solution.primal_value == pytest.approx(1061.529, abs=1e-3)
    assert np.mean(np.sign(decide(new)) == labels) == 0.66925
    X, new = (2 * (Z - X.min(0)) / np.ptp(X, axis=0) - 1 for Z in (X, new))
    # The published 96.15% is LIBSVM's at its default tolerance. One test point lies 2e-4 from the
    # boundary, and at a tolerance of 1e-7 LIBSVM too gives 96.125%.
    for gamma, C, accuracy in (1 / 4, 1, 0.96125), (2, 2, 0.96875):
        assert (
            np.mean(np.sign(svm(kernels.rbf(gamma=gamma), X, y, C)[1](new)) == labels) == accuracy
        )


@pytest.mark.parametrize(
    ("kernel", "C", "error"),
    [(kernels.rbf(gamma=1), 1, 0.2182), (kernels.polynomial(4), 1, 0.2454)],
)
def test_mixture(mixture, kernel, C, error):
    X, y, test_error = mixture
    assert test_error(svm(kernel, X, y, C)[1]) == pytest.approx(error, abs=5e-5)


def test_mixture_with_a_linear_kernel(mixture):
    # LIBSVM, which gave the published 0.2877, stops 1e-4 above the optimum; CVXPY does not.
    X, y, test_error = mixture
    w, b = cp.Variable(2), cp.Variable()
    objective = cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b))) + cp.sum_squares(w) / 2e4
    optimum = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    solution, decide = svm(kernels.linear(), X, y, 1e4)
    assert solution.primal_value == pytest.approx(optimum, rel=1e-7)
    assert test_error(decide) == pytest.approx(test_error(lambda new: new @ w.value + b.value))
    assert round(test_error(decide), 3) == round(0.2877, 3)
