"""Derivatives of the solution of a linear or Fenchel problem, from one saddle-point system.

The conditions z = Z(z, t) and w = prox_{τg}(w + τAᵀz) have symmetric Jacobians H = ∂Z/∂z,
W = −∂Z/∂t and G = ∂prox. With c and r their rates at fixed w and z, put dz = c + Wq and
dw = r + Gp. Then p, db and q solve a symmetric system, in which no Jacobian is inverted.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.scipy import linalg

from kernax.core.arrays import Real, divide, epsilon, flagged_first
from kernax.derivatives.optimality import (
    Interval,
    Motion,
    accuracy,
    balance,
    data_term,
    dual_step,
    envelope,
    flattened,
    next_dual,
    settled,
    solve_symmetric,
)
from kernax.linalg.minres import minres
from kernax.operators.design import Dense, Design
from kernax.problems.base import Iterate
from kernax.problems.linear import LinearProblem

Linear = Callable[[Array], Array]
Unknown = tuple[Array, Array, Array]  # p, db and q

DENSE_COLUMNS = 512


def penalised_tangents(motion: Motion, point: Iterate, tol: Real) -> tuple[Iterate, Array]:
    """The tangents of w, b and z, and of the optimal value."""
    problem, (w, b, z, fitted, _) = motion.problem, point
    g = problem.regulariser
    t, correlation = fitted + b, problem.adjoint(z)
    sigma, tau = dual_step(problem, z, t), 1 / balance(correlation, w)
    centred = isinstance(problem, LinearProblem) and problem.intercept
    shifted = settled(w + tau * correlation)

    H = jax.linearize(lambda z: next_dual(problem, z, t, sigma), z)[1]
    W = jax.linearize(lambda t: -next_dual(problem, z, t, sigma), t)[1]
    G = jax.linearize(lambda x: g.prox(x, tau), shifted)[1]
    c = motion.rate(lambda moving: next_dual(moving, z, moving.forward(w) + b, sigma))
    r = motion.rate(
        lambda moving: moving.regulariser.prox(settled(w + tau * moving.adjoint(z)), tau)
    )
    # A trace of give makes a degenerate solution's system solvable.
    rigid = 1 - 10 * epsilon(w.dtype)

    def multiply(unknown: Unknown) -> Unknown:
        dw, db, dz = G(unknown[0]), unknown[1], W(unknown[2])
        return (
            (dw - rigid * G(dw)) / tau - G(problem.adjoint(dz)),
            -dz.sum(0) if centred else db,
            rigid * H(dz) - dz - W(problem.forward(dw) + centred * db),
        )

    def solve(right: Unknown) -> Unknown:
        precondition = _preconditioner(problem, point, (H, W, G), sigma, tau)
        flat, unflatten = ravel_pytree(right)
        rtol = accuracy(tol / 100, w.dtype)
        A, M = flattened(multiply, unflatten), flattened(precondition, unflatten)
        return unflatten(minres(A, flat, M, rtol, max_steps=1000 + 20 * min(w.size, z.size)))

    right = (
        G(r / tau + problem.adjoint(c)),
        c.sum(0) if centred else jnp.zeros_like(b),
        W(problem.forward(r)) - H(c),
    )
    p, db, q = solve_symmetric(multiply, right, solve)
    dw = r + G(p)
    if interval := Interval.of(problem, z, t, W(jnp.ones_like(t)) != 0):
        db += interval.rate(motion, problem.forward(dw) + motion.rate(lambda m: m.forward(w)))

    # The envelope theorem: the value moves as the Lagrangian does with the solution held still.
    value = motion.rate(
        lambda moving: (
            data_term(moving, moving.forward(w) + b, problem, z, sigma)
            + envelope(moving.regulariser, shifted, tau)
        )
    )
    return Iterate(dw, db, c + W(q)), value


def _preconditioner(
    problem: Any, point: Iterate, jacobians: tuple[Linear, ...], sigma: Array, tau: Array
) -> Callable[[Unknown], Unknown]:
    """The inverses of the system's block in q, and of about its Schur complement in p and db."""
    (H, W, G), rows, columns = jacobians, jnp.ones_like(point.dual), jnp.ones_like(point.coef)
    risk = isinstance(problem, LinearProblem)
    A = problem.design if risk else problem.operator
    # A separable function's Jacobian is its own diagonal; any other counts as the identity.
    h, w = (H(rows), W(rows)) if risk or problem.f.separable else (rows, sigma * rows)
    g = G(columns) if problem.regulariser.separable else columns
    dense = (
        isinstance(A, Design) and g.ndim == 1 and (isinstance(A, Dense) or len(g) <= DENSE_COLUMNS)
    )
    exact = dense and problem.regulariser.separable and (risk or problem.f.separable)
    give = jnp.where(exact and jnp.sum(g > 0) <= DENSE_COLUMNS, epsilon(g.dtype) ** 0.25, 1)

    weights = divide(w, 1 - h + give * h)
    mass = weights.sum(0)
    centred = risk and problem.intercept
    centre = divide(problem.adjoint(weights), mass) if centred else 0 * g
    own = g * (1 - g) / tau
    spread = g**2 * jnp.maximum(A.column_squares(weights) - mass * centre**2, 0)
    diagonal = own + spread + (spread == 0) * g / tau

    chosen, factor = flagged_first(g.ravel() > 0)[:DENSE_COLUMNS], None
    if exact:
        S = g[chosen, None] * A.gram(weights, centre[chosen], chosen) * g[chosen]
        lift = diagonal - spread + epsilon(g.dtype) ** 0.5 * diagonal + (g == 0)
        factor = linalg.cho_factor(S + jnp.diag(lift[chosen]))

    def schur(v: Array) -> Array:
        jacobi = divide(v, diagonal)
        return (
            jacobi if factor is None else jacobi.at[chosen].set(linalg.cho_solve(factor, v[chosen]))
        )

    def precondition(unknown: Unknown) -> Unknown:
        p, db, q = unknown
        p = schur(p - g * centre * db)
        db = divide(db, mass) - jnp.sum(g * centre * p, 0) if centred else db
        return p, db, divide(q * weights, w**2)

    return precondition
