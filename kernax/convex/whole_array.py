"""A user's convex function of a whole array, which comes with its conjugate."""

from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.sparse.linalg import cg

from kernax.convex.base import Convex, Slack
from kernax.convex.survey import AGREEMENT, complaint, exactly
from kernax.core.arrays import Real, epsilon
from kernax.core.parameters import Function, Requirement, result_shape

norm = jnp.linalg.vector_norm


class WholeArray(Convex):
    fn: Function
    conjugate_fn: Function
    prox_fn: Function | None

    def value(self, x: Array, slack: Slack) -> Array:
        return _evaluate(self.fn, x, slack)

    def subgradient(self, x: Array) -> Array:
        return _gradient(self.fn, x)

    def proximal(self, x: Array, step: Array) -> Array:
        if self.prox_fn is None:
            return _newton_prox(self.fn, x, step)
        return jnp.asarray(self.prox_fn(x, step))

    def dual(self) -> Convex:
        return WholeArrayConjugate(self)

    def argument_requirements(self, x: Real) -> Iterable[Requirement]:
        example = np.zeros(x.shape, np.float32)
        result_shape(self.fn, example, name="fn")
        result_shape(self.conjugate_fn, example, name="conjugate")
        convex, conjugate, prox = _verdicts(self, example)
        yield convex, complaint("fn", "check_conjugate")
        yield conjugate, complaint("conjugate", "check_conjugate")
        yield prox, complaint("prox", "check_conjugate") if self.prox_fn else _NEEDS_PROX


_NEEDS_PROX = "fn is not smooth, so its prox cannot be derived; pass prox=... too."


class WholeArrayConjugate(Convex):
    function: WholeArray

    def value(self, x: Array, slack: Slack) -> Array:
        return _evaluate(self.function.conjugate_fn, x, slack)

    def subgradient(self, x: Array) -> Array:
        return _gradient(self.function.conjugate_fn, x)

    def dual(self) -> Convex:
        return self.function

    def argument_requirements(self, x: Real) -> Iterable[Requirement]:
        return self.function.argument_requirements(x)


def _total(fn: Function, x: Array) -> Array:
    return jnp.sum(fn(x)).astype(x.dtype)


def _evaluate(fn: Function, x: Array, slack: Slack) -> Array:
    """NaN counts as outside the domain, and a point just outside is drawn towards 0."""
    value = _total(fn, x)
    value = jnp.where(value < jnp.inf, value, _total(fn, x - 4 * jnp.sign(x) * slack.at(x)))
    return jnp.where(jnp.isnan(value) & ~jnp.isnan(x).any(), jnp.inf, value)


def _gradient(fn: Function, x: Array) -> Array:
    """Taken just beside x, since autodiff can be wrong exactly at a branch point."""
    eps, rng = epsilon(x.dtype), np.random.default_rng(0)
    aside = eps * (jnp.abs(x) + eps) * rng.uniform(1, 2, x.shape).astype(x.dtype)
    return jax.grad(_total, 1)(fn, x + lax.stop_gradient(aside))


@jax.jit
def _newton_prox(fn: Function, x: Array, step: Array) -> Array:
    """The root of p + step·∇f(p) − x, by damped Newton steps; NaN if a kink leaves none."""
    eps = epsilon(x.dtype)

    def residual(p: Array) -> Array:
        return p + step * _gradient(fn, p) - x

    def solve(residual: Callable[[Array], Array], start: Array) -> Array:
        def improve(state: tuple[Array, ...]) -> tuple[Array, ...]:
            p, _, count = state
            r, hessian = jax.linearize(residual, p)
            move = cg(hessian, r, tol=eps**0.5, maxiter=200)[0]

            def worse(length: Array) -> Array:
                return ~(norm(residual(p - length * move)) < (1 - length / 4) * norm(r))

            length = lax.while_loop(
                lambda length: (length > 1e-6) & worse(length),
                lambda length: length / 2,
                jnp.ones((), x.dtype),
            )
            return jnp.where(length > 1e-6, p - length * move, p), length > 1e-6, count + 1

        state = (start, jnp.array(True), jnp.int32(0))
        p = lax.while_loop(lambda s: s[1] & (s[2] < 200), improve, state)[0]
        return jnp.where(norm(residual(p)) <= eps**0.5 * (norm(x) + norm(p)), p, jnp.nan)

    def solve_linear(linear: Callable[[Array], Array], b: Array) -> Array:
        return lax.custom_linear_solve(
            linear, b, lambda A, b: cg(A, b, tol=10 * eps)[0], symmetric=True
        )

    start = jnp.where(jnp.isfinite(_total(fn, x)), x, jnp.ones_like(x))
    return lax.custom_root(residual, lax.stop_gradient(start), solve, solve_linear)


@exactly
def _verdicts(f: WholeArray, like: Array) -> tuple[Array, Array, Array]:
    """Fenchel–Young's inequality and equality, on random points of several sizes."""
    rng = np.random.default_rng(0)
    sizes = np.array([0.03, 0.1, 0.3, 1, 2, 5]).reshape((6,) + (1,) * like.ndim)
    z = jnp.asarray(sizes * rng.normal(size=(6, *like.shape)))
    p = jax.vmap(lambda z: f.prox(z, 0.7))(z)
    value, conjugate = jax.vmap(f), jax.vmap(f.conjugate)
    x = jnp.concatenate([z, jnp.abs(z), p])
    u = jax.vmap(f.gradient)(x)

    def products(a: Array, b: Array) -> Array:
        return a.reshape(len(a), -1) @ b.reshape(len(b), -1).T

    def terms(x: Array, u: Array, conjugates: Array) -> Array:
        """f(xᵢ) + f*(uⱼ) − xᵢ·uⱼ, in units of the error allowed."""
        values, inner = value(x)[:, None], products(x, u)
        size = jnp.abs(values) + jnp.abs(conjugates) + products(jnp.abs(x), jnp.abs(u)) + 1e-3
        total = values + conjugates - inner
        return jnp.where(jnp.isinf(total), total, total / (AGREEMENT * size))

    valid = jnp.isfinite(value(x)) & jnp.isfinite(products(u, u).diagonal())
    tangents = jnp.where(valid, products(x, u).diagonal() - value(x), jnp.inf)
    convex = ~(terms(x, u, tangents) < -1).any()

    # A domain that is too wide shows on a long ray, and one that is too narrow at the slopes.
    rays = jnp.concatenate([x, 1e3 * x])
    slopes = jnp.concatenate([u, 1.01 * u, z, -u])
    above = ~(terms(rays, slopes, conjugate(slopes)) < -1).any()
    # Far out a formula may lose digits, so only a conjugate that is plainly too low counts.
    far = jnp.concatenate([size * x[::3] for size in (1e2, 1e4, 1e7)])
    steep = jax.vmap(f.gradient)(far)
    steep = jnp.where(jnp.abs(steep) < 1e100, steep, 0)
    steep = jnp.concatenate([steep, 2 * steep, far])
    above &= ~(terms(far, steep, conjugate(steep)) < -1e-3 / AGREEMENT).any()
    touches = jnp.all((terms(x, u, conjugate(u)).diagonal() <= 1) | ~valid)
    v = (z - p) / 0.7
    # Rounding can put v outside the domain of f*, so test it as a subgradient of f instead.
    supported = ~(terms(x, v, products(p, v).diagonal() - value(p)) < -1).any()
    excess = terms(p, v, conjugate(v)).diagonal()
    prox = supported & jnp.isfinite(value(p)).all() & jnp.all((excess <= 1) | jnp.isinf(excess))
    return convex, above & touches, prox
