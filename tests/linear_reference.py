"""Linear problems written out for CVXPY, and small data to try them on."""

import cvxpy as cp
import numpy as np

import kernax as kx

LOSSES = {
    "squared": (kx.losses.squared(), lambda y, t: cp.square(y - t) / 2),
    "hinge": (kx.losses.hinge(), lambda y, t: cp.pos(1 - cp.multiply(y, t))),
    "squared_hinge": (kx.losses.squared_hinge(), lambda y, t: cp.pos(1 - cp.multiply(y, t)) ** 2),
    "smooth_hinge": (
        kx.losses.smooth_hinge(0.5),
        lambda y, t: cp.huber(cp.pos(1 - cp.multiply(y, t)), 0.5),
    ),
    "logistic": (kx.losses.logistic(), lambda y, t: cp.logistic(-cp.multiply(y, t))),
    "absolute": (kx.losses.absolute(), lambda y, t: cp.abs(y - t)),
    "epsilon": (kx.losses.epsilon_insensitive(0.2), lambda y, t: cp.pos(cp.abs(y - t) - 0.2)),
    "huber": (kx.losses.huber(0.3), lambda y, t: cp.huber(y - t, 0.3) / 2),
    "pinball": (kx.losses.pinball(0.8), lambda y, t: cp.maximum(0.8 * (y - t), 0.2 * (t - y))),
    "poisson": (
        kx.losses.poisson(),
        lambda y, t: cp.exp(t) - cp.multiply(y, t) + y * np.log(np.maximum(y, 1)) - y,
    ),
}

# Each gives the penalty's value in CVXPY, and its constraints.
PENALTIES = {
    "l2": (kx.convex.l2(0.5), lambda w: (cp.sum_squares(w) / 4, [])),
    "l1": (kx.convex.l1(2.0), lambda w: (2 * cp.sum(cp.abs(w)), [])),
    "elastic_net": (
        kx.convex.elastic_net(2.0, 1.0),
        lambda w: (2 * cp.sum(cp.abs(w)) + cp.sum_squares(w) / 2, []),
    ),
    "rows": (kx.convex.group_norm(6.0), lambda w: (6 * cp.sum(cp.norm(w, 2, axis=1)), [])),
    "max": (kx.convex.linf_norm(5.0), lambda w: (5 * cp.norm_inf(w), [])),
    "l1_ball": (kx.convex.l1_ball(0.8), lambda w: (0, [cp.norm1(w) <= 0.8])),
    "box": (
        kx.convex.box(np.linspace(-0.3, 0, 8), 0.3),
        lambda w: (0, [w >= np.linspace(-0.3, 0, 8), w <= 0.3]),
    ),
    "simplex": (kx.convex.simplex(), lambda w: (0, [w >= 0, cp.sum(w) == 1])),
    "positive": (
        kx.convex.orthant() + kx.convex.l2(1.0),
        lambda w: (cp.sum_squares(w) / 2, [w >= 0]),
    ),
}


def sample(loss, shape=(60, 8), targets=(), seed=0):
    """X with half its entries zero, a y that suits the loss, and weights that include zeros."""
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=shape) + 0.5) * (np.random.default_rng(0).random(shape) < 0.5)
    t = X[:, :3] @ rng.normal(size=(3, *targets)) + 0.3
    y = t + rng.normal(size=t.shape) / 2
    if "hinge" in loss or loss == "logistic":
        y = np.where(y > np.median(y), 1.0, -1.0)
    if loss == "poisson":
        y = rng.poisson(np.exp(t / 2)).astype(float)
    return X, y, rng.uniform(0.5, 2, len(X)) * (np.arange(len(X)) % 7 > 0)


def make(X, y, loss, penalty, intercept=False, weights=None):
    parts = LOSSES[loss][0], PENALTIES[penalty][0]
    return kx.linear_problem(X, y, *parts, intercept=intercept, weights=weights)


def optimum(X, y, loss, penalty, intercept=False, weights=None):
    s = np.ones(len(y)) if weights is None else weights
    X, y, s = X[s > 0], y[s > 0], s[s > 0]
    w = cp.Variable((X.shape[1], *y.shape[1:]))
    t = X @ w
    if intercept:
        t = t + np.ones((len(y), 1)) @ cp.Variable((1, *y.shape[1:]))
    size, constraints = PENALTIES[penalty][1](w)
    objective = cp.sum(s @ LOSSES[loss][1](y, t)) + size
    return cp.Problem(cp.Minimize(objective), constraints).solve("CLARABEL")


def assert_optimal(solution, best, tol=1e-6):
    """The certificate holds, and brackets the optimum up to CVXPY's own accuracy."""
    assert solution.converged
    slack = (1e-7 + tol / 10) * abs(best)
    assert solution.dual_value - slack <= best <= solution.primal_value + slack
    assert abs(solution.primal_value - best) <= tol * abs(best) + slack
