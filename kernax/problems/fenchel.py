"""The Fenchel problem: minimise f(Aw) + g(w)."""

from collections.abc import Iterable, Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct

from kernax.convex.base import Convex, require_convex
from kernax.core.arrays import DType, Real, cast, epsilon, float_type
from kernax.core.inputs import finite
from kernax.core.parameters import Function, Requirement, result_shape, whole_number
from kernax.operators.design import Design, as_matrix, design
from kernax.operators.linear_map import LinearMap
from kernax.problems.base import Iterate
from kernax.problems.penalised import Penalised

Shape = tuple[int, ...]


class FenchelProblem(Penalised):
    f: Convex
    A: Any  # an array, a `Sparse` or a `LinearMap`
    g: Convex
    origin: Array  # w = 0, which carries the shape and the type of w
    dual_shape: Shape = eqx.field(static=True)

    @property
    def dtype(self) -> DType:
        return self.origin.dtype

    @property
    def regulariser(self) -> Convex:
        return self.g

    @property
    def operator(self) -> Design | LinearMap:
        return self.A if isinstance(self.A, LinearMap) else design(self.A)

    def zero(self) -> Iterate:
        w, z = jnp.zeros_like(self.origin), jnp.zeros(self.dual_shape, self.dtype)
        return Iterate(w, jnp.zeros((), self.dtype), z, z, w)

    def forward(self, coef: Array) -> Array:
        return self.operator.times(coef)

    def adjoint(self, z: Array) -> Array:
        return self.operator.transpose_times(z)

    def multipliers(self, t: Array) -> Array:
        """z = −∇f(t), the dual point that t = Aw suggests."""
        return -self.f.gradient(t)

    def feasible(self, z: Array) -> Array:
        """The nearest point at which f*(−z) is finite."""
        return z if self.f.strongly_convex else -into_domain(self.f.dual(), -z)

    def primal_at(self, point: Iterate) -> Array:
        t = point.fitted + point.intercept
        return self.f(t, self.precision) + self.penalty_value(point.coef)

    def dual_at(self, point: Iterate) -> Array:
        first = self.f.conjugate(-point.dual, self.precision)
        return -first - self.penalty_conjugate(point.correlation)

    def gap_at(self, point: Iterate) -> Array:
        b, z = point.intercept, point.dual
        first = self.f.fenchel_young(point.fitted + b, -z, self.precision)
        return first + self.penalty_gap(point) - b * z.sum()

    def complete(self, point: Iterate) -> Iterate:
        w, _, z, fitted, _ = point
        if z is None:
            fitted = self.forward(w) if fitted is None else fitted
            z = self.multipliers(fitted)
            z = jnp.where(jnp.isfinite(z), z, 0)  # f has no slope off its domain
        z = self.feasible(z)
        correlation = self.adjoint(z)
        c = self.shrinkage(correlation)
        w = self.coef_from(c * correlation) if w is None else w
        fitted = self.forward(w) if fitted is None else fitted
        return Iterate(w, jnp.zeros((), self.dtype), c * z, fitted, c * correlation)

    def refresh(
        self, point: Iterate, tol: Real, error_bound: Array | None
    ) -> tuple[Iterate, Array]:
        w, b, z, *_ = point
        t = self.forward(w)
        row_walk = jnp.sqrt(self.operator.row_squares(w**2)) + abs(t)
        point, rounding = self.with_fresh_dual(
            Iterate(w, b, z, t), self.operator.column_squares(z**2)
        )
        noise = 4 * epsilon(self.dtype) * row_walk
        misses = (abs(self.multipliers(t + side * noise) - point.dual) for side in (1, -1))
        return point, rounding + jnp.sum(jnp.maximum(*misses) * noise)

    def requirements(self) -> Iterable[Requirement]:
        yield from finite(self.A, "A")
        yield from self.f.argument_requirements(ShapeDtypeStruct(self.dual_shape, self.dtype))
        yield from self.g.argument_requirements(ShapeDtypeStruct(self.origin.shape, self.dtype))


def into_domain(f: Convex, x: Array) -> Array:
    """The projection of x on the domain of f, which is the limit of its prox at a small step."""
    return f.prox(x, epsilon(x.dtype) ** 3)


def fenchel_problem(
    f: Convex, A: Any, g: Convex, *, shape: int | Shape | None = None, **params: Any
) -> FenchelProblem:
    """Minimise f(Aw) + g(w). The dual is to maximise −f*(−z) − g*(Aᵀz).

    A is an n × d matrix, dense or SciPy sparse, or a linear function `A(w, **params)` of an
    array of any shape, whose adjoint is derived. `shape` is that of w, and is needed only where
    neither the matrix nor an array in f or g shows it.

    Total-variation denoising, ‖Δw‖₁ + ½‖w − y‖²:

    >>> near_y = kx.convex.translate(kx.convex.l2(), [0.0, 1.0, 5.0])
    >>> problem = kx.fenchel_problem(kx.convex.l1(), jnp.diff, near_y)
    >>> kx.solve(problem).coef.round(2).tolist()
    [1.0, 1.0, 4.0]
    """
    f, g = require_convex(f, "f"), require_convex(g, "g")
    if callable(A):
        A = A.function if isinstance(A, LinearMap) else Function(A, params, "A")
        dtype = float_type(A, (f, g))
    elif params:
        raise TypeError(f"{', '.join(params)} can only be passed on to a function A, not a matrix.")
    else:
        A = as_matrix(A, "A", hint=(f, g))
        dtype = float_type(A)
    f, A, g = cast((f, A, g), dtype)
    source, target = _shapes(f, A, g, shape, dtype)
    if isinstance(A, Function):
        _require_widening(A, source, dtype)
        A = LinearMap(A, source, target, dtype)
    origin = jax.device_put(np.zeros(source, dtype))
    return FenchelProblem(f=f, A=A, g=g, origin=origin, dual_shape=target, precision=dtype)


def _shapes(f: Convex, A: Any, g: Convex, shape: Any, dtype: DType) -> tuple[Shape, Shape]:
    """The shapes of w and of Aw."""
    if shape is not None:
        shapes = [tuple(whole_number(size, "shape", least=1) for size in np.ravel(shape))]
    else:
        shapes = list(dict.fromkeys(_likely_shapes(f, A, g)))
    reasons = []
    for source in shapes:
        try:
            return source, _target(f, A, g, ShapeDtypeStruct(source, dtype))
        except (TypeError, ValueError, IndexError) as error:
            if "closes over a tracer" in str(error):
                raise
            reasons.append(f" With w of shape {source}: {error}")
    advice = "do not fit together." if shape else "show no shape of w that fits; pass shape=..."
    raise ValueError(f"f, A and g {advice}{''.join(reasons[:1])}")


def _likely_shapes(f: Convex, A: Any, g: Convex) -> Iterator[Shape]:
    held = [np.shape(leaf) for leaf in jax.tree.leaves((g, f)) if np.ndim(leaf)]
    if isinstance(A, Function):
        yield from held
    else:
        yield from ((A.shape[1], *shape[1:]) for shape in [(), *held] if len(shape) <= 2)


def _target(f: Convex, A: Any, g: Convex, w: ShapeDtypeStruct) -> Shape:
    if isinstance(A, Function):
        t = result_shape(A, w, name="A")
        if not isinstance(t, ShapeDtypeStruct) or t.dtype.kind != "f":
            raise ValueError(f"A must return one array of real floats, not {t}.")
    elif w.ndim in (1, 2) and w.shape[0] == A.shape[1]:
        t = ShapeDtypeStruct((A.shape[0], *w.shape[1:]), w.dtype)
    else:
        raise ValueError(f"A has shape {A.shape}.")
    if not t.size or not w.size:
        raise ValueError("A is empty.")
    for name, function, shape in ("f", f, t.shape), ("g", g, w.shape):
        fitting = _prox.eval_shape(function, ShapeDtypeStruct(shape, w.dtype)).shape
        if fitting != shape:
            raise ValueError(f"{name} is for arrays of shape {fitting}, not {shape}.")
    return t.shape


def _require_widening(A: Function, source: Shape, dtype: DType) -> None:
    """Certificates apply A in float64, whatever the problem's type is."""
    if dtype == np.float64:
        return
    with jax.enable_x64(True):
        try:
            jax.eval_shape(lambda A, w: cast(A, "float64")(w), A, ShapeDtypeStruct(source, float))
        except TypeError as error:
            raise TypeError(
                "A must accept float64 too, since certificates use it; pass the arrays that it "
                f"holds as keywords, as in fenchel_problem(f, A, g, mask=mask). ({error})"
            ) from None


@jax.jit
def _prox(f: Convex, x: Array) -> Array:
    return f.prox(x)
