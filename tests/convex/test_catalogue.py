import chex
import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import kernax as kx
from kernax import convex as cx
from kernax.core.parameters import all_hold

V, X = np.array([0.3, -1.2, 2.0, 0.7]), np.array([1.1, -0.4, 0.25, 2.3])
B = np.random.default_rng(0).normal(size=(4, 2))

# Each function, and the same in CVXPY: an objective, then constraints.
CASES = {
    "l2": (lambda: cx.l2(0.7), lambda x: [0.35 * cp.sum_squares(x)]),
    "l1": (lambda: cx.l1(0.7), lambda x: [0.7 * cp.norm1(x)]),
    "elastic": (lambda: cx.elastic_net(0.7, 2), lambda x: [0.7 * cp.norm1(x) + cp.sum_squares(x)]),
    "huber": (lambda: cx.huber(0.6), lambda x: [cp.sum(cp.huber(x, 0.6)) / 2]),
    "l2_norm": (lambda: cx.l2_norm(2), lambda x: [2 * cp.norm2(x)]),
    "linf_norm": (lambda: cx.linf_norm(2), lambda x: [2 * cp.norm_inf(x)]),
    "group": (lambda: cx.group_norm(1, [7, 7, 2, 2]), lambda x: [cp.norm(x[:2]) + cp.norm(x[2:])]),
    "box": (lambda: cx.box(-np.inf, V), lambda x: [0, x <= V]),
    "point": (lambda: cx.point(V), lambda x: [0, x == V]),
    "simplex": (lambda: cx.simplex(2), lambda x: [0, x >= 0, cp.sum(x) == 2]),
    "exponential": (cx.exponential, lambda x: [cp.sum(cp.exp(x))]),
    "negative_log": (cx.negative_log, lambda x: [-cp.sum(cp.log(x))]),
    "log_sum_exp": (cx.log_sum_exp, lambda x: [cp.log_sum_exp(x)]),
    "quadratic": (
        lambda: cx.quadratic(B @ B.T, V, 1),
        lambda x: [cp.sum_squares(B.T @ x) / 2 + V @ x + 1],
    ),
    "moved": (
        lambda: 3 * cx.translate(cx.scale_argument(cx.negative_entropy(), V), -V) - 1,
        lambda x: [-3 * cp.sum(cp.entr(cp.multiply(V, x + V))) - 1],
    ),
    "added": (
        lambda: cx.l2(2) + cx.l2_ball(0.5) + cx.affine(V, 2),
        lambda x: [cp.sum_squares(x) + V @ x + 2, cp.norm(x) <= 0.5],
    ),
    "blocks": (
        lambda: cx.separable_sum([cx.orthant(), cx.maximum()], [2, 2]),
        lambda x: [cp.max(x[2:]), x[:2] >= 0],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_laws(name, dtype):
    report = kx.check_conjugate(CASES[name][0]())
    assert report.ok, report


@pytest.mark.parametrize("name", CASES)
def test_prox_against_cvxpy_and_its_derivatives_against_differences(name):
    f, x = CASES[name][0](), cp.Variable(4)
    objective, *constraints = CASES[name][1](x)
    problem = cp.Problem(cp.Minimize(0.8 * objective + cp.sum_squares(x - X) / 2), constraints)
    problem.solve(solver=cp.CLARABEL)

    @jax.jit
    def along(h):
        p, slope = jax.jvp(lambda h: f.prox(X + h * V, 0.8 + h), (h,), (1.0,))
        return p, slope, f(p)

    p, slope, value = along(0.0)
    np.testing.assert_allclose(p, x.value, atol=2e-4)
    assert 0.8 * value + np.sum((np.array(p) - X) ** 2) / 2 == pytest.approx(problem.value, 1e-6)
    np.testing.assert_allclose(slope, (along(1e-6)[0] - along(-1e-6)[0]) / 2e-6, atol=1e-7)
    assert cx.conjugate(cx.conjugate(f)) is f


@pytest.mark.parametrize(
    "make",
    [
        lambda: cx.simplex(0.1),
        lambda: cx.l1_ball(0.1),
        lambda: cx.group_ball(0.1, axis=0),
        lambda: cx.translate(cx.l2_ball(0.1), 1e3 / 3),
        lambda: cx.scale_argument(cx.translate(cx.linf_ball(0.1), 0.1), 3.3),
    ],
)
def test_a_projection_is_inside_despite_rounding(make, rng):
    f = make()
    x = (np.geomspace(1e-2, 1e8, 30)[:, None, None] * rng.normal(size=(30, 50, 20))).astype("f4")

    @jax.jit
    @jax.vmap
    def values(x):
        p = f.prox(x)
        return f(p), f(p.astype(float), "float32"), f(x + 1)

    narrow, wide, outside = values(x)
    assert not narrow.any() and not wide.any() and np.isinf(outside).all()


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (cx.l1(0.7), 0.7 / 2.3),
        (cx.elastic_net(0.7, 0), 0.7 / 2.3),
        (cx.elastic_net(0.7, 1), 1),
        (cx.l1(5), 1),
        (cx.l2_norm(0.7), 0.7 / np.linalg.norm(X)),
        (2 * cx.linf_norm(0.7), 1.4 / abs(X).sum()),
        (cx.translate(cx.huber(0.7), 3), 0.7 / 2.3),
        (cx.l1(0.7) + cx.affine(0.2), 0.9 / 2.3),
        (cx.separable_sum([cx.l1(0.7), cx.l2()], [2, 2]), 0.7 / 1.1),
        (cx.orthant(), 0),
        (cx.maximum(), 1),  # 0 is outside the simplex
    ],
)
def test_the_scale_that_repairs_a_dual_guess(f, expected):
    c = float(jax.jit(lambda f: cx.conjugate(f).feasible_scale(X, "float32"))(f))
    assert c == pytest.approx(expected, rel=3e-6)
    conjugate = jax.jit(cx.Convex.conjugate)
    assert (
        conjugate(f, (c * X).astype("f4").astype(float)) < np.inf or conjugate(f, 0 * X) == np.inf
    )


def test_the_edges_of_the_elastic_net_when_traced():
    @jax.jit
    def facts(f):
        dual = cx.conjugate(f)
        constants = f.l1, f.l2, f.smoothness, f.strong_convexity
        return constants, dual(X), dual(X / 3), dual.prox(X), f.fenchel_young(V, X / 3)

    for (l1, l2), edge in ((0, 1), cx.l2(1)), ((1, 0), cx.l1(1)):
        chex.assert_trees_all_close(facts(cx.elastic_net(l1, l2)), facts(edge))
    assert facts(cx.elastic_net(1, 0))[1:3] == (np.inf, 0)
    assert facts(cx.elastic_net(0, 1))[1] == pytest.approx(X @ X / 2)


def test_fenchel_young_does_not_cancel():
    x = np.float32([1e4])
    assert cx.l2(1).fenchel_young(x, x + 0.5) == 0.125
    assert cx.elastic_net(2, 1).fenchel_young(x, x + 2.5) == 0.125
    assert cx.l1(1).fenchel_young(x, np.float32([1 - 2**-20])) == 1e4 * 2**-20


def test_sums_and_multiples_of_penalties_stay_penalties():
    f = np.float64(2) * (cx.l1(1) + cx.l2(3)) / 4
    assert isinstance(f, cx.ElasticNet) and (f.l1, f.l2) == (0.5, 1.5)
    assert isinstance(cx.l2(1) + cx.l2(2), cx.SquaredNorm)


def test_flags_and_constants():
    f = 2 * cx.scale_argument(cx.moreau_envelope(cx.l1(), 0.5) + cx.l2(1), 3)
    assert f.smooth and f.separable and f.strongly_convex
    assert (f.smoothness, f.strong_convexity) == pytest.approx((54, 18))
    g = cx.conjugate(cx.log_sum_exp())
    assert not g.smooth and not g.separable and g.strong_convexity == 2


def test_a_step_for_each_entry():
    f = cx.separable_sum([cx.l1(), cx.l2()], [1, 1])
    assert f.prox([3.0, 3.0], np.array([1.0, 2.0])).tolist() == [2, 1]
    with pytest.raises(ValueError, match="not separable"):
        cx.l2_norm().prox([3.0, 3.0], np.array([1.0, 2.0]))


def test_the_gradient_through_a_quadratic_with_repeated_eigenvalues():
    gradient = jax.jit(jax.grad(lambda a: cx.quadratic(a * jnp.eye(4)).prox(X).sum()))(1.0)
    assert gradient == pytest.approx(-X.sum() / 4)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (cx.l1, "lam"),
        (lambda v: cx.elastic_net(1, v), "l2"),
        (cx.l2_ball, "radius"),
        (lambda v: cx.box(0, v), "low"),
        (lambda v: v * cx.maximum(), "weight"),
        (lambda v: cx.conjugate(cx.moreau_envelope(cx.l1(), v)), "mu"),
        (lambda v: cx.quadratic(v * jnp.eye(4)), "semi-definite"),
    ],
)
def test_bad_parameters(make, name):
    with pytest.raises(ValueError, match=name):
        make(-1.0)
    assert not jax.jit(lambda v: all_hold(make(v)))(-1.0)


def test_a_sum_without_a_known_conjugate():
    with pytest.raises(TypeError, match="fenchel_problem"):
        cx.l1() + cx.maximum()
