"""Run one function in float64 inside any program, whatever JAX's setting is.

`jax.enable_x64` covers tracing alone: an enclosing `jit` or `vmap` reads the trace again
after the context has closed, and truncates it. A primitive keeps the function closed until it
is lowered.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from kernax.core.arrays import DType, cast

Flat = Callable[..., Sequence[Any]]


def in_float64(fn: Callable[..., Any], *args: Any, dtype: DType) -> Any:
    """fn(*args) with floats widened on the way in, and rounded to `dtype` on the way out.

    fn must take every traced value as an argument. The result has no derivative.
    """

    def widened(*args: Any) -> Any:
        return cast(fn(*cast(args, "float64")), dtype)

    if jax.config.jax_enable_x64:  # pyright: ignore[reportAttributeAccessIssue]
        return widened(*args)

    leaves, structure = jax.tree.flatten(args)
    results = []

    @jax.jit
    def flat(*leaves: Any) -> Sequence[Any]:
        outputs, result = jax.tree.flatten(widened(*structure.unflatten(leaves)))
        results.append(result)
        narrow = {"int64": "int32", "float64": dtype}
        return [a.astype(narrow.get(a.dtype.name, a.dtype)) for a in map(jnp.asarray, outputs)]

    outputs = _float64.bind(*leaves, fn=flat)
    return results[0].unflatten(outputs)


def _evaluate(*leaves: Any, fn: Flat) -> Sequence[Any]:
    with jax.enable_x64(True):
        return fn(*leaves)


def _shapes(*avals: Any, fn: Flat) -> Sequence[Any]:
    with jax.enable_x64(True):
        return [ShapedArray(a.shape, a.dtype) for a in jax.eval_shape(fn, *avals)]


def _lower(context: Any, *leaves: Any, fn: Flat) -> Any:
    with jax.enable_x64(True):
        return mlir.lower_fun(fn, multiple_results=True)(context, *leaves)


def _batch(leaves: Sequence[Any], axes: Sequence[Any], *, fn: Flat) -> Any:
    outputs = _float64.bind(*leaves, fn=jax.vmap(fn, tuple(axes)))
    return outputs, [0] * len(outputs)


_float64 = Primitive("float64")
_float64.multiple_results = True
_float64.def_impl(_evaluate)
_float64.def_abstract_eval(_shapes)
mlir.register_lowering(_float64, _lower)
batching.primitive_batchers[_float64] = _batch
