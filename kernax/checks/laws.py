"""The laws that tie a convex function to its gradient, conjugate and prox, tried on samples.

Arrays have the shape (groups, samples, entries). A group is one function, such as a loss at one
target, and an inequality is tried on every pair of its samples. Errors are relative to the sizes
of the terms.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from numpy.linalg import norm

from kernax.checks.report import Check

STEP = 0.7
SAMPLES = 64


class Subject(NamedTuple):
    """What is under test. Each function maps the samples in such an array, one by one."""

    value: Callable[..., ndarray]
    gradient: Callable[..., ndarray]
    prox: Callable[..., ndarray]
    conjugate: Callable[..., ndarray]
    conjugate_gradient: Callable[..., ndarray]
    conjugate_prox: Callable[..., ndarray]
    fenchel_young: Callable[..., ndarray]
    smoothness: float
    strong_convexity: float


def sample(centres: ndarray, entries: int, seed: int) -> ndarray:
    """Points of many sizes, about 0 and the centres. Some are round, as branch points are."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(len(centres), SAMPLES, entries))
    z *= np.geomspace(0.03, 6, SAMPLES)[:, None]
    z[:, ::8] = np.round(z[:, ::8])
    z[:, 1::4] = np.abs(z[:, 1::4])
    z[:, 8::3] += centres[:, None, None]
    return z


def _inner(a: ndarray, b: ndarray) -> ndarray:
    return np.sum(a * b, -1)


def _rows(a: ndarray) -> ndarray:
    return a[:, :, None]


def _columns(a: ndarray) -> ndarray:
    return a[:, None]


class Laws:
    def __init__(self, f: Subject, z: ndarray, tolerance: float, name: str, **labels: Any) -> None:
        self.f, self.z, self.tolerance, self.name, self.labels = f, z, tolerance, name, labels
        # A prox lands inside the domain, and often on a kink.
        self.p, self.q = f.prox(z, STEP), f.conjugate_prox(z / STEP, 1 / STEP)
        self.x = np.concatenate([z, self.p], 1)
        self.fx, self.g = f.value(self.x), f.gradient(self.x)
        self.inside = self.fx != np.inf
        self.sloped = self.inside & ~np.isinf(self.g).any(-1)
        self.u = np.concatenate([np.where(self.sloped[..., None], self.g, 0), self.q, z], 1)
        self.fu = f.conjugate(self.u)
        sizes = np.abs(self.fx[np.isfinite(self.fx)])
        self.floor = float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0

    def all(self) -> Iterator[Check]:
        yield self.convexity()
        yield self.subgradients("gradient", self.x, self.fx, self.g, self.sloped)
        yield from self.fenchel_young()
        yield self.inverse()
        v, fp = (self.z - self.p) / STEP, self.fx[:, SAMPLES:]
        # v is a difference, so it carries the rounding of z, however small the slopes of f are.
        yield self.subgradients("prox", self.p, fp, v, np.full(fp.shape, True), np.abs(self.z) / 20)
        yield self.moreau()
        if self.f.smoothness < np.inf:
            yield self.lipschitz("smoothness", self.x, self.g, self.sloped, self.f.smoothness)
        if self.f.strong_convexity > 0:
            name, slopes = "strong convexity: f* is (1/μ)-smooth", self.f.conjugate_gradient(self.u)
            yield self.lipschitz(name, self.u, slopes, True, 1 / self.f.strong_convexity)
        yield self.numerical_conjugate()

    def check(self, name: str, errors: ndarray, applies: Any, **inputs: ndarray) -> Check:
        inputs = {k.replace("x", self.name): v for k, v in inputs.items()}
        for key, v in inputs.items():
            inputs[key] = v[..., 0] if v.ndim > errors.ndim and v.shape[-1] == 1 else v
        errors = np.where(applies, errors, 0)
        return Check.worst(name, errors, self.tolerance, **self.labels, **inputs)

    def relative(self, error: ndarray, *terms: ndarray) -> ndarray:
        size = sum(np.abs(term) for term in terms) + self.floor
        return np.where(np.isinf(error), error, error / size)

    def slack(self, x: ndarray, fx: ndarray, u: ndarray, fu: ndarray) -> ndarray:
        """f(x) + f*(u) − u·x."""
        return self.relative(fx + fu - _inner(u, x), fx, fu, _inner(np.abs(u), np.abs(x)))

    def convexity(self) -> Check:
        order = np.argsort(np.where(self.inside, self.x[..., 0], np.inf), 1)
        shifts = (1, 5, 23, 64)  # neighbours, and points far apart
        first = np.tile(order, len(shifts))
        second = np.concatenate([np.roll(order, shift, 1) for shift in shifts], 1)
        a, b = (np.take_along_axis(self.x, i[..., None], 1) for i in (first, second))
        fa, fb = (np.take_along_axis(self.fx, i, 1) for i in (first, second))
        errors = self.relative(self.f.value((a + b) / 2) - (fa + fb) / 2, fa, fb)
        errors = errors if self.inside.any(1).all() else errors + np.nan
        applies = (fa != np.inf) & (fb != np.inf) | ~self.inside.any(1, keepdims=True)
        return self.check("convexity", errors, applies, x1=a, x2=b)

    def subgradients(
        self, name: str, a: ndarray, fa: ndarray, g: ndarray, valid: ndarray, doubt: Any = 0
    ) -> Check:
        """f(b) ≥ f(a) + g·(b − a), where g is known to within tolerance·(|g| + doubt)."""
        steepness = _rows(np.abs(g) + doubt)
        a, fa, g, b, fb = _rows(a), _rows(fa), _rows(g), _columns(self.x), _columns(self.fx)
        size = _inner(steepness, np.abs(a) + np.abs(b))
        errors = self.relative(fa + _inner(g, b - a) - fb, fa, fb, size)
        return self.check(name, errors, _rows(valid) & _columns(self.inside), x=a, slope=g, x2=b)

    def fenchel_young(self) -> Iterator[Check]:
        x, fx, u, fu = _rows(self.x), _rows(self.fx), _columns(self.u), _columns(self.fu)
        slack, inside = self.slack(x, fx, u, fu), _rows(self.inside)
        yield self.check("Fenchel–Young inequality", -slack, inside, x=x, u=u)
        equality = np.abs(np.diagonal(slack, axis1=1, axis2=2))
        yield self.check("Fenchel–Young equality", equality, self.sloped, x=self.x, u=self.g)
        yield self.check("biconjugate: f** = f", np.abs(slack.min(2)), self.sloped, x=self.x)

        u, fu = self.u[:, ::-1][:, SAMPLES:-SAMPLES], self.fu[:, ::-1][:, SAMPLES:-SAMPLES]
        term, plain = self.f.fenchel_young(self.x, u), self.fx + fu - _inner(u, self.x)
        size = _inner(np.abs(u), np.abs(self.x))
        errors = self.relative(np.abs(term - plain), self.fx, fu, size)
        yield self.check("Fenchel–Young term", errors, self.inside & (term != plain), x=self.x, u=u)

    def inverse(self) -> Check:
        """∇f*(∇f(x)) is x, or another point with the same slope."""
        u = self.u[:, : 2 * SAMPLES]
        back = self.f.conjugate_gradient(u)
        size = _inner(np.abs(u), np.abs(self.x) + np.abs(back))
        errors = self.relative(
            self.f.value(back) - self.fx - _inner(u, back - self.x), self.fx, size
        )
        attained = self.sloped & ~np.isinf(back).any(-1)
        return self.check("∇f* inverts ∇f", np.abs(errors), attained, x=self.x, u=u, found=back)

    def moreau(self) -> Check:
        """z = p + step·q, where q is the prox of f*, and so a slope of f at p."""
        z, p, q = self.z, self.p, self.q
        size = norm(z, axis=-1) + norm(p, axis=-1) + STEP
        split = norm(p + STEP * q - z, axis=-1) / size
        paired = self.slack(p, self.fx[:, SAMPLES:], q, self.fu[:, 2 * SAMPLES : 3 * SAMPLES])
        errors = np.maximum(split, np.abs(paired))
        return self.check("Moreau's identity", errors, True, x=z, step=np.array(STEP))

    def lipschitz(self, name: str, x: ndarray, g: ndarray, valid: Any, constant: float) -> Check:
        rise, run = (norm(_rows(a) - _columns(a), axis=-1) for a in (g, x))
        size = norm(g, axis=-1) + constant * (1 + norm(x, axis=-1)) + 1e-30
        errors = (rise - constant * run) / (_rows(size) + _columns(size))
        valid = np.broadcast_to(valid, size.shape)
        return self.check(name, errors, _rows(valid) & _columns(valid), a=_rows(x), b=_columns(x))

    def numerical_conjugate(self) -> Check:
        """Climb ux − f(x) by proximal steps. That errs low, so equality waits for convergence."""
        u, claimed = self.u[:, 2 * SAMPLES :], self.fu[:, 2 * SAMPLES :]
        x = last = np.zeros_like(u)
        steps = np.minimum(2.0 ** np.arange(30), self.tolerance**-0.35)
        for step in steps:
            last, x = x, self.f.prox(x + step * u, step)
        fx = self.f.value(x)
        slack = self.slack(x, fx, u, claimed)
        drift = norm(x - last, axis=-1) * (1 + norm(x, axis=-1))
        # At the very edge of the domain, rounding decides between a number and +∞.
        aside = 0.01 * np.sign(u) * (1 + np.abs(u))
        edge = np.minimum(self.f.conjugate(u - aside), self.f.conjugate(u + aside)) < np.inf
        settled = (drift < self.tolerance * min(self.floor, 1) / 10) & ~(edge & (claimed == np.inf))
        errors = np.where(settled, np.abs(slack), -slack)
        inputs = {"u": u, "given": claimed, "numerical": _inner(u, x) - fx}
        return self.check("conjugate against numerical", errors, np.isfinite(fx), **inputs)
