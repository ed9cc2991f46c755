"""`verify` passes what is right, and names what is wrong."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import kernax as kx
from kernax import convex, losses
from kernax.checks import representer, slopes
from kernax.losses.piecewise import Squared

rng = np.random.default_rng(0)
N = representer.PART_ROWS + 2  # so that a large problem's part needs no new solver
X = rng.normal(size=(1100, 3))
target = X[:, 0] * X[:, 1] + X[:, 2] + 0.3 * rng.normal(size=1100)
weights = rng.integers(0, 3, 1100).astype(float)


def cauchy(x, y, scale):
    return 1 / (1 + jnp.sum((x - y) ** 2) / scale**2)


def svm(n=N):
    kernel = kx.kernels.custom(cauchy, scale=2.0) + 0.1 * kx.kernels.linear()
    options = {"intercept": True, "weights": weights[:n]}
    return kx.kernel_problem(kernel, X[:n], np.sign(target[:n]), losses.hinge(), 0.5, **options)


def failed(report):
    assert all(check.counterexample for check in report.failures)
    return {check.name for check in report.failures}


def test_a_kernel_problem_passes_at_its_kinks(dtype):
    report = kx.verify(svm())
    assert report.ok, report
    assert str(report).startswith(f"Kernel problem ({dtype}): all 14 checks passed")


def test_a_fenchel_problem_passes_at_its_kinks_and_on_its_constraint(dtype):
    # The nearest point to (3, 4) in the L1 ball of radius ½ is a corner of it.
    f, g = convex.l1_ball(1.0), convex.translate(convex.l2(), [3.0, 4.0])
    problem = kx.fenchel_problem(f, lambda w: 2 * w[::-1], g)
    report = kx.verify(problem, kx.certify(problem, [0.0, 0.5], dual=[-1.75, -1.5]))
    assert report.ok and len(report.checks) == 11, report
    outside = kx.certify(problem, [0.0, 0.6], dual=[-1.75, -1.5])
    assert outside.status == kx.Status.NON_FINITE
    assert kx.verify(problem, outside)["strong duality"].counterexample["primal"] == np.inf


def test_a_perturbed_solution_is_caught_and_located():
    problem = svm()
    solution = kx.solve(problem)

    def changed(**fields):
        return kx.verify(problem, dataclasses.replace(solution, **fields))

    report = changed(intercept=solution.intercept + 0.05)
    loss_side = "optimality: −z ∈ s·∂ℓ(t)"
    assert failed(report) == {"strong duality", "reported values", loss_side, "representer theorem"}
    row = int(np.argmax((solution.dual == 0) & (weights[:N] > 0)))
    report = changed(dual=solution.dual.at[row].set(0.5 * problem.y[row]))
    assert {"optimality: λKa = Kz", "optimality: Σz = 0"} < failed(report)
    assert report[loss_side].counterexample["row"] == row
    assert failed(changed(gap=solution.gap + 0.01)) == {"reported values"}
    assert "strong duality" in failed(changed(coef=solution.coef * np.nan))


def test_tol_is_the_gap_that_is_asked_for():
    assert ridge_report(shift=0.01, tol=1e-3).ok
    assert "strong duality" in failed(ridge_report(shift=0.01))


class Faulty(Squared):
    """The squared loss, with one mistake for each number that is not 0."""

    faults: dict

    def __call__(self, y, t):
        return (y - t) ** 2 / 2 + self.faults["wiggle"] * (1 - jnp.cos(3 * (y - t)))

    def derivative(self, y, t):
        slope = t - y + 3 * self.faults["wiggle"] * jnp.sin(3 * (t - y))
        return (1 + self.faults["derivative"]) * slope

    def conjugate(self, y, u):
        value = (1 - self.faults["sign"]) * u * y + u**2 / 2 + self.faults["constant"]
        return jnp.where(abs(u) * self.faults["domain"] > 1, jnp.inf, value)

    def conjugate_derivative(self, y, u):
        return y + (1 + self.faults["inverse"]) * u

    def fenchel_young(self, y, t, u):
        return (1 + self.faults["term"]) * (t - y - u) ** 2 / 2


def ridge_report(shift=0.0, tol=None, **faults):
    names = ("wiggle", "derivative", "sign", "constant", "domain", "inverse", "term")
    loss, B, y = Faulty(dict.fromkeys(names, 0.0) | faults), X[:40], target[:40]
    problem = kx.linear_problem(B, y, loss, convex.l2(2.0))
    w = np.linalg.solve(B.T @ B + 2 * np.eye(3), B.T @ y)
    return kx.verify(problem, kx.certify(problem, w + shift, dual=y - B @ w), tol=tol)


def test_a_linear_problem_passes(dtype):
    report = ridge_report()
    assert report.ok and report["representer theorem"].ok, report


def both(side):
    return {f"{side} gradient: autodiff = closed form", f"{side} gradient: finite differences"}


@pytest.mark.parametrize(
    ("fault", "caught"),
    [
        ({"constant": -0.01}, {"weak duality", "strong duality", "gap split by row"}),
        ({"constant": 0.01}, {"strong duality", "gap split by row"}),
        ({"sign": 2.0}, {"strong duality", "gap split by row"} | both("dual")),
        ({"domain": 1.0}, {"strong duality"}),
        ({"derivative": 0.01}, both("primal")),
        ({"inverse": 0.01}, both("dual")),
        ({"term": 0.001}, {"gap split by row"}),
        (
            {"shift": 0.1},
            {
                "strong duality",
                "representer theorem",
                "optimality: −z ∈ s·∂ℓ(t)",
                "optimality: Xᵀz ∈ ∂g(w)",
            },
        ),
    ],
)
def test_a_planted_fault_is_named_and_nothing_else_is(fault, caught):
    assert failed(ridge_report(**fault)) == caught


def test_a_loss_that_is_not_convex_is_caught():
    assert {"strong duality", "gap split by row"} <= failed(ridge_report(wiggle=0.5))


def test_a_wrong_adjoint_is_caught():
    @jax.custom_vjp
    def shift(w):
        return jnp.roll(w, 1)

    shift.defvjp(lambda w: (shift(w), None), lambda _, z: (jnp.roll(z, 1),))
    problem = kx.fenchel_problem(convex.l2(), shift, convex.translate(convex.l2(), X[0]))
    assert "adjoint" in failed(kx.verify(problem, kx.certify(problem, X[0] / 2, dual=-X[0] / 2)))


def entry(i, j, K):
    return K[i, j]


@pytest.mark.parametrize(
    ("K", "caught"),
    [([[1, 3], [3, 1]], "K is positive semi-definite"), ([[2, 1], [0, 2]], "symmetry of K")],
)
def test_an_invalid_kernel_is_caught(K, caught):
    K, y = np.array(K, float), np.array([1.0, 2.0])
    kernel = kx.kernels.custom(entry, K=K)
    problem = kx.kernel_problem(kernel, [0, 1], y, losses.squared(), 1.0)
    report = kx.verify(problem, kx.certify(problem, np.linalg.solve(K + np.eye(2), y)))
    assert {caught, "representer theorem"} <= failed(report)


def test_a_large_problem_takes_linear_memory():
    def resized(a, n=100_000):
        return jax.ShapeDtypeStruct((n, *a.shape[1:]), a.dtype)

    problem = eqx.tree_at(lambda p: (p.X, p.y, p.weights), svm(), replace_fn=resized)
    point = jax.eval_shape(lambda p: p.zero(), problem)
    memory = slopes._gradients.lower(problem, point).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 100 * 2**20


def test_the_representer_theorem_of_a_large_problem_is_tried_on_a_part():
    problem = svm(1100)
    solved = representer.Sample(problem.zero(), *[None] * 5)
    checks = list(representer.representer_checks(problem, solved, 1e-6))
    assert [check.ok for check in checks] == [True, True]


def test_bad_input_is_refused():
    with pytest.raises(TypeError, match="certify"):
        kx.verify(svm(), np.zeros(N))
    with pytest.raises(TypeError, match="outside jit"):
        jax.jit(kx.verify)(svm())
    with pytest.raises(TypeError, match="problem must"):
        kx.verify(losses.hinge())
