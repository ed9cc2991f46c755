"""Each conversion in the manual, as an identity between objectives."""

import numpy as np
import pytest

import kernax as kx
from kernax import losses

RNG = np.random.default_rng(0)
N, LAM = 8, 0.3
X, A, ALPHA = RNG.normal(size=(N, 2)), RNG.normal(size=N), RNG.uniform(size=N)
Y, W = np.sign(RNG.normal(size=N)), X.T @ A
HINGE = np.maximum(0, 1 - Y * (X @ W))


def problem(loss, lam):
    return kx.kernel_problem(kx.kernels.linear(), X, Y, loss, lam)


def test_libsvm():
    C, alpha = 4, 4 * ALPHA
    libsvm = np.sum((X.T @ (Y * alpha)) ** 2) / 2 - alpha.sum()
    assert -C * kx.dual(problem(losses.hinge(), 1 / C), Y * alpha / C) == pytest.approx(libsvm)


def test_averaged_losses():
    ours, z = problem(losses.hinge(), N * LAM), Y * ALPHA
    assert kx.primal(ours, A) == pytest.approx(N * (HINGE.mean() + LAM / 2 * W @ W))
    paper = np.mean(z * Y) - LAM / 2 * np.sum((X.T @ z / (LAM * N)) ** 2)
    assert kx.dual(ours, z) == pytest.approx(N * paper)


def test_objectives_without_halves():
    squares = np.sum((Y - X @ W) ** 2) + LAM * W @ W
    assert kx.primal(problem(losses.squared(), LAM), A) == pytest.approx(squares / 2)
    assert kx.primal(problem(losses.hinge(), 2 * LAM), A) == pytest.approx(
        HINGE.sum() + LAM * W @ W
    )


def test_the_svm_dual():
    textbook = ALPHA.sum() - np.sum(((Y[:, None] * X).T @ ALPHA) ** 2) / (2 * LAM)
    assert kx.dual(problem(losses.hinge(), LAM), Y * ALPHA) == pytest.approx(textbook)
