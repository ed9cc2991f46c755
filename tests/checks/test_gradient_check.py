import jax
import jax.numpy as jnp
import numpy as np
import pytest

import kernax as kx


def penalised(x):
    return jnp.sum(jnp.abs(x) + jnp.exp(x))


@pytest.mark.parametrize(
    ("at_kink", "ok"), [(-1, True), (0.3, True), (1.1, False), (np.nan, False)]
)
def test_any_subgradient_passes_at_a_kink(at_kink, ok, dtype):
    x = np.array([0.0, -2.0, 0.5], dtype)
    report = kx.check_gradient(penalised, np.exp(x) + [at_kink, -1, 1], x)
    assert [check.ok for check in report] == [ok, ok], report


def test_one_wrong_entry_among_many_is_found(rng):
    x = rng.normal(size=1000)
    right = np.sign(x) + np.exp(x)
    assert kx.check_gradient(penalised, right, x).ok
    report = kx.check_gradient(penalised, right * (1 + 1e-3 * (np.arange(1000) == 777)), x)
    assert [check.counterexample["direction"].argmax() for check in report] == [777, 777]


def test_a_branch_point_where_autodiff_is_wrong(dtype):
    def softplus(x):
        return jnp.maximum(x, 0) + jnp.log1p(jnp.exp(-jnp.abs(x)))

    assert kx.check_gradient(softplus, jax.nn.sigmoid, 0.0).ok
    assert not kx.check_gradient(softplus, jax.grad(softplus), 0.0).ok


def test_differences_catch_what_autodiff_agrees_with():
    def fn(p):
        return p["a"] * jax.lax.stop_gradient(p["a"]) + jnp.sum(p["b"] ** 2)

    report = kx.check_gradient(fn, jax.grad(fn), {"a": 1.5, "b": [1.0, 2.0]})
    assert report["autodiff"].ok and not report["finite differences"].ok


def test_bad_arguments():
    with pytest.raises(ValueError, match="shape of x"):
        kx.check_gradient(penalised, [1.0], [1.0, 2.0])
    with pytest.raises(ValueError, match="one finite number"):
        kx.check_gradient(jnp.exp, jnp.exp, [1.0, 2.0])


@pytest.mark.parametrize(
    ("fn", "grad", "x"),
    [
        (lambda x: jnp.sum((x - 1) ** 2), lambda x: 2 * (x - 1), [1.0, 1.0]),
        (lambda x: jnp.sum(jnp.exp(x) - 1 - x), jnp.expm1, [0.0, 0.0]),
        (lambda x: jnp.sum(jnp.log(x)), lambda x: 1 / x, [1e-4, 1e3]),
        (lambda x: jnp.sum(jnp.sin(50 * x)), lambda x: 50 * jnp.cos(50 * x), [10.0, 3.0]),
    ],
    ids=["minimum", "cancellation", "mixed units", "fast"],
)
def test_a_right_gradient_passes_at_awkward_points(fn, grad, x, dtype):
    x = np.array(x, dtype)
    assert (report := kx.check_gradient(fn, grad, x)).ok, report
    assert not any(check.ok for check in kx.check_gradient(fn, 1.1 * grad(x) + 0.01, x))
