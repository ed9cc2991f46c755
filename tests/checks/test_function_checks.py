import jax
import jax.numpy as jnp
import numpy as np
import pytest

import kernax as kx
from kernax.convex.penalties import SquaredNorm
from kernax.losses.piecewise import Huber


class Planted(Huber):
    """Huber's loss with one mistake, chosen by a number so that all share a compilation."""

    fault: float

    def __call__(self, y, t):
        return super().__call__(y, t) + (self.fault == 1) * jnp.sin(3 * t)

    def conjugate(self, y, u):
        right = super().conjugate(y, u)
        wrong = right - 2 * u * y, right + 0.01, u * y + u**2 / 2, jnp.where(u > 0.5, np.inf, right)
        return jnp.select([self.fault == k for k in (2, 3, 4, 5)], wrong, right)

    def derivative(self, y, t):
        return super().derivative(y, t) * jnp.where(self.fault == 6, 0.9, 1)

    def prox(self, y, t, step):
        return super().prox(y, t, step * jnp.where(self.fault == 7, 2, 1))

    def conjugate_derivative(self, y, u):
        return super().conjugate_derivative(y, u) + (self.fault == 8)

    def fenchel_young(self, y, t, u):
        return super().fenchel_young(y, t, u) * jnp.where(self.fault == 9, 0.5, 1)


@pytest.mark.parametrize(
    ("fault", "names"),
    [
        (1, ["convexity"]),
        (2, ["Fenchel–Young inequality", "conjugate against numerical"]),  # a sign
        (3, ["Fenchel–Young equality", "biconjugate: f** = f", "Moreau's identity"]),  # a constant
        (4, ["Fenchel–Young inequality", "conjugate against numerical"]),  # too wide a domain
        (5, ["Fenchel–Young equality", "conjugate against numerical"]),  # too narrow a domain
        (6, ["gradient"]),
        (7, ["prox", "Moreau's identity"]),
        (8, ["∇f* inverts ∇f"]),
        (9, ["Fenchel–Young term"]),
    ],
)
def test_a_planted_mistake_is_named(fault, names, dtype):
    report = kx.check_loss(Planted(1.0, float(fault)))
    assert kx.check_loss(Planted(1.0, 0.0)).ok and not report.ok
    for name in names:
        assert not report[name].ok and "y" in report[name].counterexample, report
    assert report["convexity"].ok == (fault != 1)


def test_a_counterexample_is_one():
    loss = Planted(1.0, 2.0)
    y, t, u = kx.check_loss(loss)["Fenchel–Young inequality"].counterexample.values()
    assert loss(y, t) + loss.conjugate(y, u) < u * t - 0.1


def test_wrong_constants():
    class Boastful(SquaredNorm):
        smoothness = property(lambda self: self.lam / 2)
        strong_convexity = property(lambda self: 2 * self.lam)

    names = [check.name for check in kx.check_conjugate(Boastful(1.0)).failures]
    assert names == ["smoothness", "strong convexity: f* is (1/μ)-smooth"]


def test_a_users_hinge_with_the_domain_forgotten():
    loss = kx.losses.custom(lambda y, t: jnp.maximum(0, 1 - y * t), conjugate=lambda y, u: y * u)
    report = kx.check_loss(loss)
    assert report["Fenchel–Young equality"].ok and not report["Fenchel–Young inequality"].ok
    assert "conjugate does not agree" in report["accepted for certificates"].where()


def test_bad_arguments():
    with pytest.raises(TypeError, match="kx.losses"):
        kx.check_loss(lambda y, t: t)
    with pytest.raises(ValueError, match="labels"):
        kx.check_loss(kx.losses.hinge(), [0, 1])
    with pytest.raises(TypeError, match="outside jit"):
        jax.jit(kx.check_conjugate)(kx.convex.l1())


def test_rounding_in_the_prox_of_a_weak_function_is_no_fault(dtype):
    assert (report := kx.check_loss(Planted(10 * float(np.finfo(dtype).eps), 0.0))).ok, report


def test_a_loss_whose_curvature_depends_on_the_target():
    loss = kx.losses.custom(lambda y, t: (1 - t / y) ** 2)
    assert loss.smoothness == pytest.approx(2)
    assert (report := kx.check_loss(loss, [0.1, 4.0])).ok, report
