"""The objectives in NumPy and in CVXPY, written apart from the package."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import xlogy


def rbf(X, Y=None, lengthscale=1.0):
    X, Y = (np.asarray(Z, float).reshape(len(Z), -1) for Z in (X, X if Y is None else Y))
    return np.exp(-cdist(X, Y, "sqeuclidean") / (2 * lengthscale**2))


def _huber(r, delta):
    return np.where(abs(r) <= delta, r**2 / 2, delta * (abs(r) - delta / 2))


def _within(alpha, low, high, value):
    return np.where((low <= alpha) & (alpha <= high), value, -np.inf)


# name: (its arguments, ℓ(y, t), −ℓ*(y, −α))
LOSSES = {
    "squared": ((), lambda y, t: (y - t) ** 2 / 2, lambda y, a: a * y - a**2 / 2),
    "hinge": ((), lambda y, t: np.maximum(0, 1 - y * t), lambda y, a: _within(a * y, 0, 1, a * y)),
    "squared_hinge": (
        (),
        lambda y, t: np.maximum(0, 1 - y * t) ** 2,
        lambda y, a: _within(a * y, 0, np.inf, a * y - a**2 / 4),
    ),
    "smooth_hinge": (
        (0.5,),
        lambda y, t: _huber(np.maximum(0, 1 - y * t), 0.5) / 0.5,
        lambda y, a: _within(a * y, 0, 1, a * y - a**2 / 4),
    ),
    "logistic": (
        (),
        lambda y, t: np.logaddexp(0, -y * t),
        lambda y, a: -xlogy(a * y, a * y) - xlogy(1 - a * y, 1 - a * y),
    ),
    "absolute": ((), lambda y, t: abs(y - t), lambda y, a: _within(a, -1, 1, a * y)),
    "epsilon_insensitive": (
        (0.2,),
        lambda y, t: np.maximum(0, abs(y - t) - 0.2),
        lambda y, a: _within(a, -1, 1, a * y - 0.2 * abs(a)),
    ),
    "huber": (
        (0.3,),
        lambda y, t: _huber(y - t, 0.3),
        lambda y, a: _within(a, -0.3, 0.3, a * y - a**2 / 2),
    ),
    "pinball": (
        (0.3,),
        lambda y, t: np.maximum(0.3 * (y - t), -0.7 * (y - t)),
        lambda y, a: _within(a, -0.7, 0.3, a * y),
    ),
    "poisson": (
        (),
        lambda y, t: np.exp(t) - y * t + xlogy(y, y) - y,
        lambda y, a: xlogy(y, y) - a - xlogy(y - a, y - a),
    ),
}


def targets(name, signal):
    """Targets of the kind that a loss takes."""
    if "hinge" in name or name == "logistic":
        return np.where(signal > 0, 1.0, -1.0)
    return np.round(np.exp(np.minimum(signal, 3))) if name == "poisson" else signal


def objectives(name, K, y, lam, solution, weights=None):
    """P and D of the returned arrays, in float64."""
    _, loss, dual_term = LOSSES[name]
    a, b, z, y = (
        np.asarray(v, float) for v in (solution.coef, solution.intercept, solution.dual, y)
    )
    s = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    s, counted = s.reshape((-1,) + (1,) * (y.ndim - 1)), s > 0
    assert not z[~counted].any()
    primal = np.sum(s * loss(y, K @ a + b)) + lam / 2 * np.sum(a * (K @ a))
    dual = np.sum(s[counted] * dual_term(y[counted], z[counted] / s[counted]))
    return primal, dual - np.sum(z * (K @ z)) / (2 * lam)


def assert_certified(name, K, y, lam, solution, tol, weights=None, intercept=False):
    primal, dual = objectives(name, K, y, lam, solution, weights)
    scale, z = max(abs(primal), abs(dual)), np.asarray(solution.dual)
    assert solution.converged and solution.status == 0
    assert -tol / 10 * scale <= primal - dual <= 1.1 * tol * scale
    reported = solution.primal_value, solution.dual_value, solution.gap
    np.testing.assert_allclose(reported, (primal, dual, primal - dual), 0, tol / 10 * scale)
    if intercept:
        leeway = np.sqrt(len(z)) * np.finfo(z.dtype).eps * abs(z).sum(0)
        assert np.all(abs(z.astype(float).sum(0)) <= leeway)
    else:
        assert not np.any(solution.intercept)
