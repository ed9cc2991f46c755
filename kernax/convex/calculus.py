"""Ways to build convex functions from others, with their conjugates and proxes carried along."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from kernax.convex.base import Convex, require_convex
from kernax.convex.penalties import ElasticNet, Mixture, SquaredNorm
from kernax.convex.quadratics import Affine
from kernax.convex.rules import (
    Conjugate,
    Envelope,
    PlusSquaredNorm,
    Scaled,
    SeparableSum,
    Tilted,
    Translated,
)
from kernax.core.arrays import Real
from kernax.core.parameters import continuous, enforce, positive, scalar, whole_number


def conjugate(f: Convex) -> Convex:
    """f*(u) = supₓ u·x − f(x), again a convex function.

    >>> f = kx.convex.l2(4.0)
    >>> float(kx.convex.conjugate(f)(2.0)), kx.convex.conjugate(kx.convex.conjugate(f)) is f
    (0.5, True)
    """
    return f.function if isinstance(f, Conjugate) else Conjugate(require_convex(f))


def scale(f: Convex, weight: Real) -> Convex:
    """weight·f(x) for a positive weight, also written `weight * f`.

    >>> float((3 * kx.convex.l2_norm())([3.0, 4.0]))
    15.0
    """
    weight = scalar(weight, "weight")
    enforce([positive(weight, "weight")])
    if isinstance(f, ElasticNet):  # stays one, so that solvers still know it
        return jax.tree.map(lambda strength: weight * strength, f)
    return Scaled(require_convex(f), weight)


def scale_argument(f: Convex, factor: Real) -> Convex:
    """f(factor·x) for a non-zero factor: one number, or one an entry if f is separable.

    >>> float(kx.convex.scale_argument(kx.convex.l1(), [1.0, 10.0])([3.0, 4.0]))
    43.0
    """
    factor = continuous(factor, "factor")
    if not require_convex(f).separable and jnp.ndim(factor):
        raise ValueError("factor must be one number, since f is not separable.")
    return Scaled(f, factor=factor)


def translate(f: Convex, shift: Real) -> Convex:
    """f(x − shift), where shift broadcasts against x.

    >>> float(kx.convex.translate(kx.convex.l2(), [1.0, 1.0])([4.0, 5.0]))
    12.5
    """
    return Translated(require_convex(f), continuous(shift, "shift"))


def add_affine(f: Convex, slope: Real, constant: Real = 0.0) -> Convex:
    """f(x) + slope·x + constant, also written `f + affine(slope, constant)`.

    >>> float(kx.convex.add_affine(kx.convex.l1(), [1.0, 0.0], 0.5)([3.0, 4.0]))
    10.5
    """
    return Tilted(require_convex(f), continuous(slope, "slope")) + constant


def add_squared_norm(f: Convex, mu: Real) -> Convex:
    """f(x) + (μ/2)‖x‖², also written `f + l2(mu)`. Its conjugate is the envelope of f*.

    >>> float(kx.convex.add_squared_norm(kx.convex.orthant(), 2.0)([3.0, 4.0]))
    25.0
    """
    mu = scalar(mu, "mu")
    if isinstance(f, ElasticNet):
        enforce([positive(mu, "mu")])
        return f + SquaredNorm(mu)
    return PlusSquaredNorm(require_convex(f), mu)


def moreau_envelope(f: Convex, mu: Real = 1.0) -> Convex:
    """min over p of f(p) + ‖x − p‖²/(2μ), which is (1/μ)-smooth.

    >>> float(kx.convex.moreau_envelope(kx.convex.orthant(), 1.0)([3.0, -4.0]))
    8.0
    """
    return Envelope(require_convex(f), scalar(mu, "mu"))


def separable_sum(functions: Sequence[Convex], sizes: Sequence[int]) -> Convex:
    """Σ fᵢ(xᵢ), where the blocks xᵢ of these sizes follow each other along the first axis.

    >>> f = kx.convex.separable_sum([kx.convex.l1(), kx.convex.l2_norm()], sizes=[1, 2])
    >>> float(f([-1.0, 3.0, 4.0]))
    6.0
    """
    functions = tuple(require_convex(f, "each of functions") for f in functions)
    sizes = tuple(whole_number(size, "each of sizes", least=1) for size in sizes)
    if not functions or len(functions) != len(sizes):
        raise ValueError("functions must not be empty, and sizes must have one entry for each.")
    return SeparableSum(functions, sizes)


def add(f: Convex, g: Any) -> Convex:
    """f + g, for the sums whose conjugate is known."""
    if not isinstance(g, Convex):
        return Scaled(f, constant=scalar(g, "what is added to a convex function"))
    if isinstance(f, SquaredNorm) and isinstance(g, SquaredNorm):
        return SquaredNorm(f.lam + g.lam)
    if isinstance(f, ElasticNet) and isinstance(g, ElasticNet):
        return Mixture(f.l1 + g.l1, f.l2 + g.l2)
    for first, second in (f, g), (g, f):
        if isinstance(second, Affine):
            return add_affine(first, second.slope, second.constant)
    for first, second in (f, g), (g, f):
        if isinstance(second, SquaredNorm):
            return add_squared_norm(first, second.lam)
    raise TypeError(
        "This sum has no conjugate in closed form: only a number, affine(...) or l2(...) can be "
        "added. Give the two terms to kx.fenchel_problem, or write the sum with convex.custom."
    )
