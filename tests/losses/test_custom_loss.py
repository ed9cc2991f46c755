import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import kernax as kx
from kernax.core.parameters import enforce

L = kx.losses
Y, T = np.tile([-1.0, 1.0], 20), np.repeat(np.arange(-10, 10) / 2, 2)
STEP = np.geomspace(1e-3, 1e3, 40)[np.random.default_rng(0).permutation(40)]


def branching_logistic(y, t):
    return jnp.maximum(-y * t, 0) + jnp.log1p(jnp.exp(-jnp.abs(y * t)))


def overflowing_logistic(y, t):
    return jnp.log(1 + jnp.exp(-y * t))


def tube(y, t, epsilon):
    return jnp.maximum(0, jnp.abs(y - t) - epsilon)


def huber(y, t, delta):
    r = jnp.abs(y - t)
    return jnp.where(r < delta, r**2 / 2, delta * (r - delta / 2))


def squared(y, t):
    return (y - t) ** 2 / 2


@jax.jit
def everything(loss, y, t, u, step):
    proxes = loss.prox(y, t, step), loss.conjugate_prox(y, t, step)
    slopes = [s + 0 * y for s in loss.slopes(y)]
    return loss.derivative(y, t), *proxes, *slopes, loss.fenchel_young(y, t, u)


@pytest.mark.parametrize(
    ("fn", "params", "built_in"),
    [
        (overflowing_logistic, {}, L.logistic()),
        (tube, {"epsilon": 0.5}, L.epsilon_insensitive(0.5)),
    ],
)
def test_equals_the_built_in(fn, params, built_in, dtype):
    loss, (y, t, step) = L.custom(fn, **params), np.array([Y, T, STEP], dtype)
    assert (loss.smooth, loss.piecewise) == (built_in.smooth, built_in.piecewise)
    u = np.linspace(-1.2, 1.2, 40).round(1).astype(dtype)  # past both ends, and on them
    found, expected = (everything(each, y, t, u, step) for each in (loss, built_in))
    assert all(a.dtype == dtype for a in found)
    tol = 1e-11 if dtype == "float64" else 1e-3  # Moreau's identity multiplies rounding by the step
    chex.assert_trees_all_close(found, expected, atol=tol, rtol=tol / 100)


def test_a_branch_point_where_autodiff_is_wrong():
    loss = L.custom(branching_logistic)
    assert jax.grad(branching_logistic, 1)(1.0, 0.0) != -0.5
    assert loss.smooth and loss.smoothness == pytest.approx(0.25)
    assert loss.derivative(1.0, 0.0) == pytest.approx(-0.5)
    assert jax.grad(loss, 1)(1.0, 0.0) == pytest.approx(-0.5)
    assert jax.grad(loss.derivative, 1)(1.0, 0.0) == pytest.approx(0.25)
    u = np.array([-1.0, -0.75, -0.5, 0.0, 1e-3])
    expected = L.logistic().conjugate(1.0, u)
    np.testing.assert_allclose(loss.conjugate(1.0, u), expected, atol=1e-13)
    np.testing.assert_allclose(loss.fenchel_young(1.0, 0.0, u), expected + np.log(2), atol=1e-13)


@pytest.mark.parametrize(("fn", "make"), [(tube, L.epsilon_insensitive), (huber, L.huber)])
def test_derivatives_in_every_argument(fn, make):
    def custom(value):
        return L.custom(fn, **{fn.__code__.co_varnames[2]: value})

    def gradients(make):
        def total(value, y, t, step):
            loss = make(value)
            u = 0.4 * jnp.tanh(t)
            parts = loss.prox(y, t, step), loss.conjugate_prox(y, t, step), loss.conjugate(y, u)
            return jnp.sum(jnp.sin(jnp.stack(parts)))

        return jax.jit(jax.grad(total, (0, 1, 2, 3)))(0.45, Y, T + 0.01, STEP)

    chex.assert_trees_all_close(gradients(custom), gradients(make), atol=1e-8)


def test_the_dual_form_finds_a_kink_away_from_y(dtype):
    loss = L.custom(lambda y, t: 3 * jnp.maximum(0, 2 - y * t))
    form = loss.dual_form(np.array([-1.0, 1.0], dtype))
    assert loss.piecewise and not loss.smooth and form.epsilon is None and not form.mu.any()
    np.testing.assert_allclose([form.low, form.high, form.target], [[-3, 0], [0, 3], [-2, 2]])


def test_the_dual_form_of_huber():
    form = L.custom(huber, delta=0.45).dual_form(np.array([-30.0, 0.0]))
    expected = [[-0.45] * 2, [0.45] * 2, [1, 1], [-30, 0]]
    np.testing.assert_allclose([form.low, form.high, form.mu, form.target], expected, atol=1e-10)


def test_three_kinks_have_no_dual_form():
    loss = L.custom(lambda y, t: jnp.abs(y - t) + tube(y, t, 1.0))
    assert not loss.piecewise and not loss.smooth


@pytest.mark.parametrize(
    "fn",
    [
        lambda y, t: jnp.log1p(((y - t) / 1e3) ** 2),
        lambda y, t: jnp.where(y * t < 0, 1.0, 0.0),
        lambda y, t: 1e-12 * jnp.minimum(jnp.abs(y - t), 2),
    ],
    ids=["cauchy", "zero-one", "capped"],
)
def test_a_non_convex_loss_is_refused(fn):
    loss = L.custom(fn)
    with pytest.raises(ValueError, match="must be convex"):
        enforce(loss.target_requirements(Y))
    assert not jax.jit(lambda y: next(iter(loss.target_requirements(y)))[0])(Y)


def test_rounding_is_not_taken_for_a_dent():
    def cross_entropy(y, t):
        return -y * jnp.log(jax.nn.sigmoid(t)) - (1 - y) * jnp.log(1 - jax.nn.sigmoid(t))

    assert all(holds for holds, _ in L.custom(cross_entropy).target_requirements((Y + 1) / 2))


def test_a_certified_solve_equals_the_built_in():
    X, y = T[:, None], np.sign(np.sin(T) + 0.5 * Y)
    custom, built_in = (
        kx.kernel_problem(kx.kernels.rbf(), X, y, loss=loss, lam=1.0)
        for loss in (L.custom(branching_logistic), L.logistic())
    )
    found = kx.solve(custom, tol=1e-10)
    assert found.converged and kx.gap(built_in, found.coef, found.dual) < 1e-10 * found.primal_value


def test_each_given_formula_is_checked():
    loss = L.custom(
        squared,
        conjugate=lambda y, u, *_: u * y + u**2 / 2,
        derivative=lambda y, t: t - y,
        prox=lambda y, t, step: (t + step * jnp.abs(y)) / (1 + step),
    )
    assert all(holds for holds, _ in loss.target_requirements(np.array([0.0, 1e-6, 1e6])))
    with pytest.raises(ValueError, match="prox does not agree"):
        enforce(loss.target_requirements(Y))


def test_a_new_parameter_does_not_recompile():
    chex.clear_trace_counter()
    slope = jax.jit(chex.assert_max_traces(lambda loss: loss.derivative(0.0, 4.0), n=1))
    assert [slope(L.custom(huber, delta=d)) for d in (1.0, np.float32(2))] == [1, 2]


def test_bad_functions():
    with pytest.raises(TypeError, match="one number"):
        L.custom(lambda y, t: jnp.stack([y, t]))
    with pytest.raises(TypeError, match="conjugate must be a function"):
        L.custom(squared, conjugate=1.0)
    with pytest.raises(TypeError, match="closes over a tracer"):
        jax.grad(lambda a: L.custom(lambda y, t: a * t**2)(1.0, 1.0))(1.0)


def test_traced_parameters_do_not_merge_kinks():
    def build(a, b):
        return L.custom(lambda y, t, a, b: tube(y, t, a) + tube(y, t, b), a=a, b=b)

    assert not jax.eval_shape(build, 0.2, 1.0).piecewise


def test_a_kink_at_some_targets_only():
    def censored(y, t, low, high):
        r = y - t
        rounded = branching_logistic(1.0, r) + branching_logistic(-1.0, r)
        return jnp.where((low <= y) & (y <= high), jnp.maximum(r, 0), rounded)

    for low, high in (3.0, np.inf), (5e5, np.inf), (-np.inf, -40.0), (0.0, 0.0):
        assert not L.custom(censored, low=low, high=high).smooth
    assert L.custom(censored, low=np.inf, high=np.inf).smooth


def test_a_rare_label_is_checked():
    loss = L.custom(squared, conjugate=lambda y, u: u * y + u**2 / 2 - (y == 0))
    with pytest.raises(ValueError, match="conjugate does not agree"):
        enforce(loss.target_requirements(np.where(np.arange(40) == 3, 0, Y)))


def test_smoothness_is_measured_at_the_problems_own_targets():
    relative = kx.losses.custom(lambda y, t: (1 - t / y) ** 2)
    problem = kx.linear_problem([1.0, 2.0], [0.1, 3.0], relative, kx.convex.l2(1.0))
    assert problem.smoothness == pytest.approx(2 / 0.1**2, rel=0.02)
