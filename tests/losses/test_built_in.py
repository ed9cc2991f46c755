import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import xlogy

import kernax as kx
from kernax.core.parameters import all_hold

L = kx.losses
LABELS, REALS, COUNTS = [-1.0, 1.0, 1.0], [-1.5, 0.0, 2.25], [0.0, 1.0, 6.0]


def hinge(y, t):
    return np.maximum(0, 1 - y * t)


def huber(r, delta):
    return np.where(abs(r) <= delta, r**2 / 2, delta * (abs(r) - delta / 2))


CASES = {
    "squared": (L.squared(), lambda y, t: (y - t) ** 2 / 2, REALS),
    "hinge": (L.hinge(), hinge, LABELS),
    "squared_hinge": (L.squared_hinge(), lambda y, t: hinge(y, t) ** 2, LABELS),
    "smooth_hinge": (L.smooth_hinge(0.4), lambda y, t: huber(hinge(y, t), 0.4) / 0.4, LABELS),
    "logistic": (L.logistic(), lambda y, t: np.logaddexp(0, -y * t), LABELS),
    "absolute": (L.absolute(), lambda y, t: abs(y - t), REALS),
    "epsilon": (L.epsilon_insensitive(0.25), lambda y, t: (abs(y - t) - 0.25).clip(0), REALS),
    "huber": (L.huber(0.7), lambda y, t: huber(y - t, 0.7), REALS),
    "pinball": (L.pinball(0.2), lambda y, t: np.maximum(0.2 * (y - t), -0.8 * (y - t)), REALS),
    "poisson": (L.poisson(), lambda y, t: np.exp(t) - y * t + xlogy(y, y) - y, COUNTS),
    "smoothed": (L.smoothed(L.absolute(), 0.5), lambda y, t: huber(y - t, 0.5) / 0.5, REALS),
}
each_loss = pytest.mark.parametrize(("loss", "formula", "y"), CASES.values(), ids=CASES)
GRID = np.arange(-12 * 512, 12 * 512 + 1)[:, None, None] / 512  # holds every kink


@jax.jit
def everything(loss, y, t, u):
    slope, u = loss.derivative(y, t), jnp.clip(u, *loss.slopes(y))
    values = loss(y, t), loss.conjugate(y, u), loss.fenchel_young(y, t, u)
    return u, *values, loss.prox(y, t, 0.5), slope, loss.fenchel_young(y, t, slope)


@each_loss
def test_against_brute_force(loss, formula, y, dtype):
    y, t = np.array(y, dtype)[:, None], np.linspace(-3, 3, 9, dtype=dtype)
    u, value, conjugate, term, prox, slope, tight = results = everything(loss, y, t, t / 2)
    assert all(a.dtype == dtype for a in results)
    u, values = np.asarray(u, float), formula(y.astype(float), GRID)
    np.testing.assert_allclose(value, formula(y, t), atol=1e-6, rtol=1e-6)
    np.testing.assert_allclose(conjugate, (u * GRID - values).max(0), atol=5e-5)
    np.testing.assert_allclose(term, value + conjugate - u * t, atol=1e-5)
    best = GRID.ravel()[(0.5 * values + (GRID - t) ** 2 / 2).argmin(0)]
    np.testing.assert_allclose(prox, best, atol=1 / 512)
    assert (values - value - slope * (GRID - t)).min() > -1e-5
    assert term.min() >= 0 and abs(tight).max() < 1e-6


@each_loss
def test_extreme_arguments(loss, formula, y, dtype):
    t = np.array([-1e15, -1e4, -80, -1e-30, 0, 1e-30, 80, 1e4, 1e15], dtype)
    _, value, conjugate, term, prox, slope, _ = everything(loss, np.array(y, dtype)[:, None], t, t)
    with np.errstate(over="ignore"):
        expected = formula(np.array(y)[:, None], t.astype(float))
    np.testing.assert_allclose(value, expected, rtol=1e-5, atol=1e-30)
    assert np.isfinite(prox).all() and np.isfinite(conjugate).all()
    assert (term >= 0).all() and not np.isnan(slope).any()


@each_loss
def test_laws(loss, formula, y, dtype):
    report = kx.check_loss(loss, np.array(y, dtype))
    assert report.ok, report


def test_the_conjugate_is_infinite_off_its_domain_and_zero_at_the_logistic_ends():
    assert L.hinge().conjugate(1.0, jnp.array([-1.001, 0.001])).tolist() == [np.inf] * 2
    assert L.logistic().conjugate(1.0, jnp.array([-1.0, 0.0])).tolist() == [0, 0]


def test_the_squared_term_does_not_cancel():
    y, t, u = np.float32([1e4, 0, -1e4 + 0.5])
    assert L.squared().fenchel_young(y, t, u) == 0.125


def test_smoothness_constants():
    names = "squared", "squared_hinge", "smooth_hinge", "logistic", "hinge", "poisson", "smoothed"
    assert [CASES[name][0].smoothness for name in names] == [1, 2, 2.5, 0.25, np.inf, np.inf, 2]


def test_smoothing_keeps_the_dual_form():
    loss = L.smoothed(L.hinge(), 0.4)
    assert loss.smooth and loss.piecewise and not L.smoothed(L.logistic()).piecewise
    chex.assert_trees_all_close(loss.dual_form(-1.0), L.smooth_hinge(0.4).dual_form(-1.0))


@pytest.mark.parametrize(
    ("make", "value", "name"),
    [
        (L.huber, 0.0, "delta"),
        (L.smooth_hinge, np.nan, "width"),
        (L.pinball, 1.0, "quantile"),
        (L.epsilon_insensitive, -1.0, "epsilon"),
        (lambda mu: L.smoothed(L.hinge(), mu), 0.0, "mu"),
    ],
)
def test_bad_parameters(make, value, name):
    with pytest.raises(ValueError, match=name):
        make(value)
    assert not jax.jit(lambda value: all_hold(make(value)))(value)


def test_a_new_parameter_does_not_recompile():
    chex.clear_trace_counter()
    value = jax.jit(chex.assert_max_traces(lambda loss: loss(0.0, 4.0), n=1))
    assert [value(L.huber(delta)) for delta in (1, 0.5, np.float32(2))] == [3.5, 1.875, 6]
