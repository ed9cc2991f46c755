import jax
import jax.numpy as jnp
import numpy as np
import pytest

from kernax import convex as cx
from kernax.core.parameters import enforce

X = np.array([-600.0, -2.0, -0.3, 0.0, 0.6, 1.0, 5.0, 600.0])


def exp(x):
    return jnp.exp(x)


@jax.jit
def by_entry(f, x):
    return jax.vmap(f.conjugate)(x), f.prox(x, 0.5)


def test_the_exponential(dtype):
    f, x = cx.custom(exp), X.astype(dtype)
    found = by_entry(f, x)
    assert f.smooth and f.separable
    assert found[0][3] == 0  # a supremum that is not attained
    np.testing.assert_allclose(found, by_entry(cx.exponential(), x), rtol=50 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("fn", "same"),
    [
        (lambda x: -jnp.log(x), cx.negative_log()),
        (lambda x: jnp.where(x < 0, jnp.inf, x), cx.orthant() + cx.affine(1)),
        (lambda x: jnp.abs(x) + x**2, cx.elastic_net(1, 2)),
    ],
    ids=["barrier", "wall", "kink"],
)
def test_functions_that_are_not_smooth(fn, same):
    f = cx.custom(fn)
    assert not f.smooth
    np.testing.assert_allclose(by_entry(f, X), by_entry(same, X), rtol=1e-13, atol=1e-14)


def test_exact_zeros_repair_and_second_derivatives():
    f = cx.custom(lambda x, lam: lam * jnp.abs(x), lam=2.0)
    assert f.prox(X)[1:6].tolist() == [0] * 5
    assert cx.conjugate(f).feasible_scale(X) == pytest.approx(2 / 600)
    curvature = jax.jit(jax.grad(jax.grad(cx.custom(exp).conjugate)))(4.0)
    assert curvature == pytest.approx(1 / 4)


def test_a_function_of_a_whole_array():
    Q, x = np.array([[2.0, 1.0], [1.0, 3.0]]), np.array([1.0, -2.0])
    f = cx.custom(
        lambda x, Q: x @ Q @ x / 2, conjugate=lambda u, Q: u @ jnp.linalg.solve(Q, u) / 2, Q=Q
    )
    enforce(f.argument_requirements(x))
    inverse = np.linalg.inv(np.eye(2) + Q)
    assert not f.separable
    np.testing.assert_allclose(f.prox(x), inverse @ x)
    np.testing.assert_allclose(jax.jit(jax.jacrev(f.prox))(x), inverse)


def test_what_is_given_is_checked_through_the_calculus():
    f = cx.custom(lambda x: jnp.sum(x**2), conjugate=lambda u: jnp.sum(u**2) / 5)
    with pytest.raises(ValueError, match="conjugate does not agree"):
        enforce(cx.conjugate(cx.translate(f, 1)).argument_requirements(X))
    with pytest.raises(ValueError, match="must be convex"):
        enforce((2 * cx.custom(lambda x: (x**2 - 1) ** 2)).argument_requirements(X))


def test_a_whole_array_needs_its_conjugate():
    with pytest.raises(TypeError, match="needs conjugate"):
        cx.custom(jax.nn.logsumexp)


def test_a_domain_that_is_forgotten_far_out():
    def huber(x):
        return jnp.sum(jnp.where(jnp.abs(x) < 50, x**2 / 2, 50 * (jnp.abs(x) - 25)))

    def conjugate(u, limit):
        return jnp.where(jnp.abs(u).max() <= limit, jnp.sum(u**2) / 2, jnp.inf)

    def make(limit, fn=lambda x, limit: huber(x)):
        return cx.custom(fn, conjugate=conjugate, limit=limit)

    enforce(make(50.0).argument_requirements(X))
    with pytest.raises(ValueError, match="conjugate does not agree"):
        enforce(make(np.inf).argument_requirements(X))


def test_a_narrow_domain_away_from_zero():
    f = cx.custom(lambda x: jnp.where((x < 100) | (x > 200), jnp.inf, 0.0))
    np.testing.assert_allclose(by_entry(f, X), by_entry(cx.box(100, 200), X), atol=1e-12)


def test_a_bend_in_large_units():
    f = cx.custom(lambda x: jnp.maximum(jnp.abs(x), 3 * jnp.abs(x) - 2e6))
    assert cx.conjugate(f).feasible_scale(np.float32(6)) == pytest.approx(0.5)
