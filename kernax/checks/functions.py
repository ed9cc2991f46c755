"""Checks of a loss, or of a convex function, against its conjugate."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy import ndarray

from kernax import convex
from kernax.checks.laws import SAMPLES, Laws, Subject, sample
from kernax.checks.report import Check, Report, default_tolerance
from kernax.convex.base import Convex, require_convex
from kernax.convex.survey import Formulas
from kernax.core.arrays import Real, float_type, is_traced
from kernax.core.inputs import as_array, finite
from kernax.core.parameters import Requirement, enforce
from kernax.losses.base import Loss


def check_loss(loss: Loss, y: Real = None, *, tol: float | None = None, seed: int = 0) -> Report:
    """Test that a loss is convex, and that its derivative, conjugate and prox are its own.

    `y` holds the targets to try, of which 16 at most are used. By default they are −1 and +1, and
    others that a built-in loss accepts. `tol` is relative. It cannot be traced.

    >>> kx.check_loss(kx.losses.hinge()).ok
    True
    """
    if not isinstance(loss, Loss):
        raise TypeError(f"loss must be one from kx.losses, such as custom(fn), not {loss!r}.")
    _require_known(loss, "check_loss")
    y = _default_targets(loss) if y is None else np.unique(as_array(y, "y"))
    enforce([*finite(y, "y"), (y.size > 0, "y is empty; pass at least one target.")])
    if not _is_custom(loss):
        enforce(loss.target_requirements(y))
    dtype = float_type(y)
    y = y[np.linspace(0, len(y) - 1, min(len(y), 16)).astype(int)].astype(dtype)

    def method(name: str, *, number: bool = False) -> Callable[..., ndarray]:
        run = _batched(partial(_loss_method, name, loss, y[:, None, None]), dtype)
        return (lambda *args: run(*args)[..., 0]) if number else run

    # A custom loss measures its constant at y = ±1, and claims nothing for other targets.
    claimed = not _is_custom(loss) or (np.abs(y) == 1).all()
    smoothness = float(loss.smoothness) if claimed else np.inf
    subject = Subject(
        method("__call__", number=True),
        method("derivative"),
        method("prox"),
        method("conjugate", number=True),
        method("conjugate_derivative"),
        method("conjugate_prox"),
        method("fenchel_young", number=True),
        smoothness,
        0.0,
    )
    z = sample(y, 1, seed).astype(dtype)
    checks = _run(subject, z, tol, loss.target_requirements(y), "t", y=y)
    return Report(f"Loss ({dtype})", checks)


def check_conjugate(
    f: Convex | Callable[..., Real],
    conjugate: Callable[..., Real] | None = None,
    *,
    shape: int | tuple[int, ...] | None = None,
    tol: float | None = None,
    seed: int = 0,
) -> Report:
    """Test that f is convex, and that its gradient, conjugate, prox and constants are its own.

    f comes from `kx.convex`, or is a plain function, perhaps with a `conjugate` to be tested.
    `shape` is that of its argument, by default a short vector that fits. It cannot be traced.

    >>> report = kx.check_conjugate(lambda x: x**2, lambda u: u**2 / 2)
    >>> report.ok, report["convexity"].ok, report["Fenchel–Young equality"].ok
    (False, True, False)
    """
    if conjugate is not None and isinstance(f, Convex):
        raise TypeError("conjugate is for a plain function; this f already has its own.")
    if callable(f) and not isinstance(f, Convex | Loss):
        f = convex.custom(f, conjugate=conjugate)
    f = require_convex(f)
    _require_known(f, "check_conjugate")
    dtype, dual = float_type(f), convex.conjugate(f)
    size = _fitting_shape(f, dtype) if shape is None else np.empty(shape).shape

    def method(g: Convex, name: str) -> Callable[..., ndarray]:
        return _batched(partial(_convex_method, name, size, g), dtype)

    subject = Subject(
        method(f, "__call__"),
        method(f, "gradient"),
        method(f, "prox"),
        method(dual, "__call__"),
        method(dual, "gradient"),
        method(dual, "prox"),
        method(f, "fenchel_young"),
        float(f.smoothness),
        float(f.strong_convexity),
    )
    z = sample(np.zeros(1), math.prod(size), seed).astype(dtype)
    checks = _run(subject, z, tol, f.argument_requirements(np.zeros(size, dtype)), "x")
    return Report(f"Convex function ({dtype})", checks)


def _run(
    subject: Subject, z: ndarray, tol: Any, audit: Iterable[Requirement], name: str, **labels: Any
) -> tuple[Check, ...]:
    tol = default_tolerance(z.dtype) if tol is None else tol
    with np.errstate(all="ignore"):
        checks = tuple(Laws(subject, z.astype(float), tol, name, **labels).all())
    refusals = [message.split(";")[0] for holds, message in audit if not np.all(holds)]
    reason = {"refusal": refusals[0]} if refusals else None
    return *checks, Check("accepted for certificates", float(len(refusals)), 0.0, reason)


def _batched(method: Callable[..., Any], dtype: np.dtype) -> Callable[..., ndarray]:
    """Run in blocks of one size, so that each method is compiled once."""

    def run(x: ndarray, other: Any = None) -> ndarray:
        def block(start: int) -> ndarray:
            args = [a[:, start : start + SAMPLES] if np.ndim(a) else a for a in (x, other)]
            return np.asarray(method(*(np.asarray(a, dtype) for a in args if a is not None)), float)

        return np.concatenate([block(start) for start in range(0, x.shape[1], SAMPLES)], 1)

    return run


@partial(jax.jit, static_argnums=0)
def _loss_method(name: str, loss: Loss, y: Any, *args: Any) -> Any:
    return getattr(loss, name)(y, *args)


@partial(jax.jit, static_argnums=(0, 1))
def _convex_method(name: str, shape: tuple[int, ...], f: Convex, *args: Any) -> Any:
    shaped = [a.reshape(SAMPLES, *shape) if a.ndim else a for a in args]
    result = jax.vmap(getattr(f, name), [0 if a.ndim else None for a in args])(*shaped)
    return result.reshape(args[0].shape) if name in ("gradient", "prox") else result[None]


def _require_known(tree: Any, name: str) -> None:
    if is_traced(tree):
        raise TypeError(f"{name} needs known values; call it outside jit, vmap and grad.")


def _is_custom(loss: Loss) -> bool:
    nodes = jax.tree.leaves(loss, is_leaf=lambda node: isinstance(node, Formulas))
    return any(isinstance(node, Formulas) for node in nodes)


def _default_targets(loss: Loss) -> ndarray:
    if _is_custom(loss):
        y = np.array([-1.0, 1.0])
        defined = np.isfinite(loss(y, 0.5))
        return y[defined] if defined.any() else y
    y = np.array([-1.0, 1.0, 0.0, -0.3, 2.5, 7.0])
    return y[[all(np.all(holds) for holds, _ in loss.target_requirements(v)) for v in y]]


def _fitting_shape(f: Convex, dtype: np.dtype) -> tuple[int, ...]:
    shapes = [jnp.shape(leaf) for leaf in jax.tree.leaves(f) if jnp.ndim(leaf)]
    for shape in [(4,), *(s[-1:] for s in shapes), *shapes, *((n,) for n in range(1, 65))]:
        try:
            if jax.eval_shape(Convex.gradient, f, np.zeros(shape, dtype)).shape == shape:
                return shape
        except (TypeError, ValueError, IndexError):
            continue
    raise ValueError("shape is needed, since f accepts no short vector; pass that of its argument.")
