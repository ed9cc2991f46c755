"""Primal–dual splitting (Chambolle–Pock), with Halpern's anchoring, restarts and balanced steps."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from kernax.core.arrays import choose, epsilon
from kernax.core.parameters import whole_number
from kernax.solvers.base import Solver
from kernax.solvers.composite import Composite, squared_length
from kernax.solvers.first_order import FirstOrder

Pair = tuple[Array, Array]  # x and z


class Splitting(NamedTuple):
    pair: Pair
    anchor: Pair  # where the last restart was
    past: Pair  # a running mean of the anchors before it
    balance: Array  # the dual step is balance/‖M‖, and the primal step 1/(balance·‖M‖)
    norm: Array
    plain: Array  # whether to go without reflection, which lets rounding errors pile up
    age: Array  # iterations since the last restart
    total: Array
    first_residual: Array  # the first and the latest since that restart
    last_residual: Array

    @property
    def steps(self) -> Pair:
        return 1 / (self.balance * self.norm), self.balance / self.norm


class PrimalDual(FirstOrder):
    def start(self, form: Composite, x: Array, z: Array) -> Splitting:
        pair, norm = (x, z), form.geometry.norm
        zero, balance = jnp.zeros_like(norm), _first_balance(form, z)
        return Splitting(pair, pair, pair, balance, norm, jnp.array(False), zero, zero, zero, zero)

    def advance(self, form: Composite, state: Splitting) -> tuple[Splitting, Array, Array]:
        _, primal_metric, dual_metric, _ = form.geometry
        tau, sigma = state.steps

        def iterate(k: Array, carried: tuple[Pair, ...]) -> tuple[Pair, ...]:
            x, z = old = carried[0]
            new_x = form.prox(x + tau * primal_metric * form.adjoint(z), tau)
            new_z = form.dual_prox(z - sigma * dual_metric * form.forward(2 * new_x - x), sigma)

            def anchored(new: Array, old: Array, anchor: Array) -> Array:
                reflected = 2 * new - old
                drawn = reflected + (anchor - reflected) / (state.age + k + 2)
                return jnp.where(state.plain, new, drawn)

            return jax.tree.map(anchored, (new_x, new_z), old, state.anchor), old, (new_x, new_z)

        pair, old, new = lax.fori_loop(0, self.iterations, iterate, (state.pair,) * 3)
        age, total = state.age + self.iterations, state.total + self.iterations
        residual, norm = _measure(form, state, old, new)
        first = jnp.where(state.age == 0, residual, state.first_residual)
        going = state._replace(
            pair=pair, age=age, total=total, first_residual=first, last_residual=residual
        )
        fresh = going._replace(
            pair=new,
            anchor=new,
            past=jax.tree.map(lambda a, b: a + (b - a) / 5, state.past, state.anchor),
            balance=_rebalanced(form, state, new),
            norm=norm,
            plain=residual > first,
            age=jnp.zeros_like(age),
        )
        restart = (
            (residual <= 0.2 * first)
            | (residual <= 0.8 * first) & (residual > state.last_residual)
            | (age >= 0.36 * total)
            | fresh.plain & ~state.plain
            | (norm > state.norm)
        )
        return choose(restart, fresh, going), *new


def _measure(form: Composite, state: Splitting, old: Pair, new: Pair) -> tuple[Array, Array]:
    """The length of a move in the norm in which the method contracts, and a better ‖M‖."""
    _, primal_metric, dual_metric, _ = form.geometry
    (tau, sigma), dx, dz = state.steps, new[0] - old[0], new[1] - old[1]
    dx_square, image = squared_length(dx, primal_metric), form.forward(dx)
    square = dx_square / tau + squared_length(dz, dual_metric) / sigma + 2 * jnp.sum(dz * image)
    # Were ‖M‖ underestimated, the moves would line up with the direction that shows it.
    stretch = jnp.sqrt(jnp.sum(dual_metric * image**2) / dx_square)
    shown = (stretch > state.norm) & (abs(dx).max() > epsilon(dx.dtype) * abs(new[0]).max())
    return jnp.sqrt(abs(square)), jnp.where(shown, 1.03 * stretch, state.norm)


def _first_balance(form: Composite, like: Array) -> Array:
    """A guess at the size of z over that of x, in the problem's own units; 1 if there is none."""
    _, primal_metric, dual_metric, norm = form.geometry
    zero, tiny = jnp.zeros_like(like), epsilon(like.dtype) ** 2
    wanted = form.dual_prox(zero, tiny) / tiny  # where F is least, weighted
    x = primal_metric * form.adjoint(wanted) / norm**2
    by_f = jnp.sqrt(squared_length(form.problem.multipliers(zero), dual_metric))
    by_g = jnp.sqrt(jnp.sum(primal_metric * form.G.gradient(x) ** 2)) / norm
    balance = jnp.where(by_f > 0, by_f, by_g) / jnp.sqrt(squared_length(x, primal_metric))
    return jnp.where((balance > 0) & (balance < jnp.inf), balance, 1)


def _rebalanced(form: Composite, state: Splitting, new: Pair) -> Array:
    """Halfway, in logarithms, to the ratio of the distances that z and x have travelled."""
    metrics = form.geometry.primal_metric, form.geometry.dual_metric

    def ratio_since(old: Pair) -> Array:
        moves = (abs(a - b) + epsilon(a.dtype) * abs(a) for a, b in zip(new, old, strict=True))
        x_square, z_square = map(squared_length, moves, metrics)
        return jnp.sqrt(z_square) / jnp.sqrt(x_square)

    # The side with longer steps drifts further, so the latest ratio alone would feed on itself.
    ratio = ratio_since(state.anchor) ** 0.75 * ratio_since(state.past) ** 0.25
    change = jnp.clip(jnp.sqrt(ratio / state.balance), 0.1, 10)
    return state.balance * jnp.where(jnp.isnan(change), 1, change)


def primal_dual(*, iterations: int = 10) -> Solver:
    """Primal–dual splitting for any Fenchel or linear problem: neither term need be smooth.

    An iteration is w⁺ = prox_τg(w + τAᵀz), then −z⁺ = prox_σf*(σA(2w⁺ − w) − z), reflected and
    drawn towards an anchor. Restarts move the anchor and set the ratio of σ to τ, so there is
    nothing to tune. One step of a solve is `iterations` of these.

    >>> X, y = [[1.0], [1.0], [1.0]], [1.0, 2.0, 7.0]
    >>> problem = kx.linear_problem(X, y, kx.losses.absolute(), kx.convex.l1(0.5))
    >>> kx.solve(problem, kx.solvers.primal_dual()).coef.round(3).tolist()
    [2.0]
    """
    return PrimalDual(whole_number(iterations, "iterations", least=1))
