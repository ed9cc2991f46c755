"""Loops that touch one entry at a time, in a form that XLA runs well on a CPU.

A loop that reads `a[i]` and then writes it may copy all of `a` at every turn on JAX 0.10. So
each loop here and in the solvers reads its next entry after the write, and carries it along.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.core import eval_jaxpr
from jax.custom_batching import sequential_vmap
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import jaxprs_in_params

from kernax.core.arrays import Real

# What XLA writes out as plain machine code. For much else it calls a library, which one kernel
# cannot do.
_INLINE = frozenset(
    """
    abs add add_any and atan2 bitcast_convert_type broadcast_in_dim ceil clamp concatenate cond
    convert_element_type copy cos custom_jvp_call custom_linear_solve custom_root div dot_general
    dynamic_slice dynamic_update_slice eq erf exp exp2 expm1 floor gather ge gt integer_pow iota
    is_finite jit le log log1p logistic lt max min mul ne neg nextafter not optimization_barrier or
    pad population_count pow reduce_and reduce_max reduce_min reduce_or reduce_sum rem reshape rev
    round rsqrt scan select_n shift_left shift_right_arithmetic shift_right_logical sign sin slice
    split sqrt square squeeze stack stop_gradient sub tanh transpose unstack while
    xla_metadata_value xor
    """.split()  # noqa: SIM905
)
_LIBRARY_SIZE = 4096  # sums this long go to a library too, as do all products of two matrices


def at(array: Array, i: Real) -> Array:
    """array[i] for i ≥ 0; past the end, the last entry."""
    return lax.dynamic_index_in_dim(array, i, keepdims=False, allow_negative_indices=False)


def put(array: Array, i: Real, value: Real) -> Array:
    """The array with a new entry at i ≥ 0, written in place."""
    return lax.dynamic_update_index_in_dim(array, value, i, 0, allow_negative_indices=False)


def turns(first: Real, stop: Real, body: Callable[[Array, Any], Any], state: Any) -> Any:
    """`lax.fori_loop`, for a body that is light although it touches large arrays."""

    def whole(k: Array, state: Any) -> Any:
        # From 0.12, XLA would take the body's operations apart to run them side by side.
        return _marked(lambda: body(k, state))

    needed = jax.default_backend() == "cpu" and jax.__version_info__ >= (0, 12)
    return lax.fori_loop(jnp.int32(first), jnp.int32(stop), whole if needed else body, state)


def tight_loop(fn: Callable[..., Any], *args: Any) -> Any:
    """fn(*args), as one piece of machine code if its operations allow, a user's among them.

    It returns any pytree of arrays. Under `vmap` the lanes run one after another.
    """
    program, shapes = jax.make_jaxpr(lambda: fn(*args), return_shape=True)()

    def run(values: Sequence[Any]) -> Any:
        return jax.tree.structure(shapes).unflatten(eval_jaxpr(program.jaxpr, values))

    def kernel(values: Sequence[Any]) -> Any:
        values = lax.optimization_barrier(values)
        return _marked(lambda: run(values), values)

    if jax.default_backend() == "cpu" and _is_inline(program.jaxpr):
        return sequential_vmap(kernel)(program.consts)
    return run(program.consts)


def _marked(fn: Callable[[], Any], used: Sequence[Array] = ()) -> Any:
    """fn(), as a call that XLA compiles whole. JAX 0.10 aborts unless it reads every argument."""

    def kernel() -> tuple[Any, Array]:
        firsts = (a.ravel()[0].astype(jnp.float32) for a in used if a.size)
        return fn(), sum(firsts, jnp.zeros((), jnp.float32) + 0)

    result, handle = jax.jit(kernel)()
    handle = set_xla_metadata(handle, xla_cpu_small_call="true", inlineable="false")
    return lax.optimization_barrier((result, handle))[0]


def _is_inline(jaxpr: Any) -> bool:
    for step in jaxpr.eqns:
        name, shapes = step.primitive.name, [variable.aval for variable in step.invars]
        is_sum = name == "dot_general" or name.startswith("reduce_")
        if (
            name not in _INLINE
            or is_sum
            and any(shape.size >= _LIBRARY_SIZE for shape in shapes)
            or name == "dot_general"
            and all(shape.ndim > 1 for shape in shapes)
            or not all(map(_is_inline, jaxprs_in_params(step.params)))
        ):
            return False
    return True
