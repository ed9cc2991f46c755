"""Derivatives through `solve`, against finite differences and closed forms."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import kernax as kx
from kernax import convex, kernels, losses
from tests import reference

N = 24
RNG = np.random.default_rng(1)
X = RNG.normal(size=(N, 3))
TARGETS = X[:, 0] - X[:, 1] ** 2 + 0.3 * RNG.normal(size=N)
LABELS = np.where(TARGETS > -0.5, 1.0, -1.0)
WEIGHTS = RNG.uniform(0.5, 2, N)


def outputs(problem, solver=None):
    s = kx.solve(problem, solver, tol=1e-13, max_steps=100_000)
    return s.coef, s.intercept, s.dual, s.primal_value, s.dual_value


def assert_derivatives(fn, params, step=1e-5, rtol=2e-4):
    """Reverse mode against central differences, for a random probe of each output."""
    rng = np.random.default_rng(0)
    params = {name: np.asarray(value, float) for name, value in params.items()}

    @jax.jit
    def pull_back(params, probes):
        values, back = jax.vjp(fn, params)
        return values, back(probes)[0]

    shapes = jax.eval_shape(fn, params)
    none = tuple(np.zeros(s.shape) for s in shapes)
    for name, value in params.items():
        direction = rng.normal(size=value.shape)
        ahead, behind = (
            pull_back({**params, name: value + side * step * direction}, none)[0]
            for side in (1, -1)
        )
        for k, shape in enumerate(shapes):
            probe = rng.normal(size=shape.shape)
            gradient = pull_back(params, (*none[:k], probe, *none[k + 1 :]))[1][name]
            expected = np.sum(probe * (ahead[k] - behind[k])) / (2 * step)
            found = np.sum(gradient * direction)
            np.testing.assert_allclose(found, expected, rtol, 1e-5, err_msg=f"{name}, output {k}")


@pytest.mark.parametrize(
    ("loss", "y", "intercept"),
    [
        (lambda p: losses.squared(), np.c_[TARGETS, LABELS], True),
        (lambda p: losses.hinge(), LABELS, True),
        (lambda p: losses.logistic(), LABELS, False),
        (losses.epsilon_insensitive, TARGETS, False),
        (losses.pinball, TARGETS, True),
    ],
    ids=["squared", "hinge", "logistic", "epsilon", "pinball"],
)
def test_kernel_problem(loss, y, intercept):
    def fn(p):
        kernel, targets = kernels.rbf(p["scale"]), p.get("y", y)
        return outputs(
            kx.kernel_problem(
                kernel, p["X"], targets, loss(p["p"]), p["lam"], intercept=intercept, weights=p["s"]
            )
        )

    params = {"scale": [1.0, 1.5, 2.0], "X": X, "p": 0.3, "lam": 0.4, "s": WEIGHTS}
    params["scale"] = np.array(params["scale"])
    assert_derivatives(fn, params if y is LABELS else {**params, "y": y})


@pytest.mark.parametrize(
    ("loss", "y", "penalty"),
    [
        (losses.squared(), TARGETS, lambda lam: convex.l1(10 * lam)),
        (losses.hinge(), LABELS, convex.l2),
        (losses.logistic(), LABELS, lambda lam: convex.elastic_net(lam, 2 * lam)),
    ],
    ids=["lasso", "hinge", "logistic"],
)
def test_linear_problem(loss, y, penalty):
    def fn(p):
        problem = kx.linear_problem(
            p["X"], p.get("y", y), loss, penalty(p["lam"]), intercept=True, weights=p["s"]
        )
        return outputs(problem)

    params = {"X": X, "lam": 0.4, "s": WEIGHTS}
    assert_derivatives(fn, params if y is LABELS else {**params, "y": y})


def test_total_variation():
    def fn(p):
        g = convex.translate(convex.l2(1.0), p["y"])
        return outputs(kx.fenchel_problem(convex.l1(p["lam"]), jnp.diff, g))

    assert_derivatives(fn, {"y": TARGETS, "lam": 0.4})


def ridge_loss(lam, scale=1.0, solver=None):
    problem = kx.kernel_problem(kernels.rbf(), X, TARGETS, losses.squared(), lam)
    return scale * jnp.sum(kx.predict(problem, kx.solve(problem, solver), X + 0.1) ** 2)


def ridge_loss_by_hand(lam):
    K, new = kx.gram(kernels.rbf(), X), kx.gram(kernels.rbf(), X + 0.1, X)
    return jnp.sum((new @ jnp.linalg.solve(K + lam * jnp.eye(N), TARGETS)) ** 2)


def test_forward_mode_and_second_derivatives():
    found = jax.jit(lambda lam: jax.jvp(jax.grad(ridge_loss), (lam,), (1.0,)))(0.5)
    np.testing.assert_allclose(found, jax.jvp(jax.grad(ridge_loss_by_hand), (0.5,), (1.0,)), 1e-6)


def test_tiny_cotangent():
    with jax.enable_x64(False):
        tiny, plain = jax.vmap(jax.grad(ridge_loss), (None, 0))(0.5, jnp.array([1e-25, 1.0]))
    np.testing.assert_allclose(tiny, 1e-25 * float(plain), rtol=1e-4)
    np.testing.assert_allclose(plain, jax.grad(ridge_loss_by_hand)(0.5), rtol=1e-3)


def test_an_unconverged_solve_still_warns_under_grad():
    def value(lam):
        problem = kx.kernel_problem(kernels.rbf(), X, TARGETS, losses.squared(), lam)
        return kx.solve(problem, max_steps=0).primal_value

    with pytest.warns(kx.ConvergenceWarning, match="step limit"):
        assert jax.grad(value)(0.5) == 0  # ½aᵀKa, at a = 0


def test_zero_weight_has_the_derivative_of_a_little_weight():
    def value(first):
        weights = jnp.ones(N).at[np.argmax(TARGETS)].set(first)
        problem = kx.kernel_problem(
            kernels.rbf(), X, TARGETS, losses.absolute(), 1, weights=weights
        )
        solution = kx.solve(problem, tol=1e-13)
        return solution.primal_value + solution.coef @ TARGETS

    both = jax.jit(jax.value_and_grad(value))
    (here, slope), (there, _) = both(0.0), both(1e-5)
    np.testing.assert_allclose(slope, (there - here) / 1e-5, rtol=1e-3)


# An iterative solve's own error needs a wide difference, and the hinge's kinks a narrow one.
@pytest.mark.parametrize(
    ("loss", "step"), [(losses.hinge(), 1e-5), (losses.squared(), 3e-3)], ids=["hinge", "squared"]
)
def test_large_problems_in_linear_memory(loss, step, rng):
    def value(scale, X, y):
        problem = kx.kernel_problem(kernels.rbf(scale), X, y, loss, 1.0, intercept=True)
        solution = kx.solve(problem, tol=1e-11)
        return jnp.sum(kx.predict(problem, solution, X[:50]) ** 2) + solution.primal_value

    X = rng.normal(size=(2500, 3))
    y = np.sign(X[:, 0] * X[:, 1] + 0.3 * rng.normal(size=len(X)))
    both = jax.jit(jax.value_and_grad(value)).lower(1.0, X, y).compile()
    expected = (both(1 + step, X, y)[0] - both(1 - step, X, y)[0]) / (2 * step)
    np.testing.assert_allclose(both(1.0, X, y)[1], expected, rtol=1e-3)
    assert both.memory_analysis().temp_size_in_bytes < 128 * 2**20


def test_a_network_in_warp_trains_through_the_svm_in_one_trace(rng):
    X = rng.normal(size=(120, 6))
    y = np.sign(X[:, 0] * X[:, 1])
    layers = [0.4 * rng.normal(size=shape) for shape in [(6, 12), (12, 2)]]
    optimizer = optax.adam(0.03)

    def network(x, layers):
        return jnp.tanh(x @ layers[0]) @ layers[1]

    def held_out_loss(layers):
        kernel = kernels.warp(kernels.rbf(), network, layers=layers)
        problem = kx.kernel_problem(kernel, X[:60], y[:60], losses.hinge(), 0.5, intercept=True)
        return losses.logistic()(y[60:], kx.predict(problem, kx.solve(problem), X[60:])).mean()

    @jax.jit
    @chex.assert_max_traces(n=1)
    def train(layers, state):
        value, gradient = jax.value_and_grad(held_out_loss)(layers)
        updates, state = optimizer.update(gradient, state)
        return optax.apply_updates(layers, updates), state, value

    state, values = optimizer.init(layers), []
    for _ in range(60):
        layers, state, value = train(layers, state)
        values.append(value)
    assert values[-1] < 0.6 * values[0]


def test_a_row_at_the_origin_moves_the_intercept():
    def prediction(lam):
        x, y = np.arange(4.0), [1.0, 3, 2, 5]
        problem = kx.kernel_problem(kernels.linear(), x, y, losses.squared(), lam, intercept=True)
        return kx.predict(problem, kx.solve(problem), [5.0])[0]

    # The prediction is 2.75 + 3.5·5.5/(5 + λ).
    assert jax.jit(jax.grad(prediction))(1.0) == pytest.approx(-3.5 * 5.5 / 36)


def test_an_intercept_that_no_row_pins():
    y = np.sign(TARGETS - np.median(TARGETS))

    def fn(p):
        kernel = kernels.rbf(p["scale"])
        problem = kx.kernel_problem(kernel, X, y, losses.hinge(), p["lam"], intercept=True)
        return outputs(problem, kx.solvers.working_set())  # float32 blocks would blur b

    assert_derivatives(fn, {"scale": 1.0, "lam": 100.0})


def test_a_custom_loss_with_kinks_at_some_targets_only():
    def banded(y, t, weight):
        return weight * jnp.where((y > 0.4) & (y < 0.9), abs(y - t), (y - t) ** 2 / 2)

    def fn(p):
        loss = losses.custom(banded, weight=p["weight"])
        return outputs(kx.kernel_problem(kernels.rbf(), X, TARGETS, loss, 0.1))

    assert_derivatives(fn, {"weight": 1.3}, step=1e-4)


def test_an_ill_conditioned_system_is_solved_closely_at_the_default_tolerance(rng):
    X, y = rng.normal(size=(2100, 5)), rng.normal(size=2100)

    def prediction(y):
        problem = kx.kernel_problem(kernels.rbf(), X, y, losses.squared(), 1e-3)
        return kx.predict(problem, kx.solve(problem, kx.solvers.cholesky()), X[:1] + 0.1)[0]

    K, k = reference.rbf(X), reference.rbf(X, X[:1] + 0.1)[:, 0]
    expected = np.linalg.solve(K + 1e-3 * np.eye(len(X)), k)
    np.testing.assert_allclose(
        jax.jit(jax.grad(prediction))(y), expected, atol=1e-3 * expected.max()
    )
