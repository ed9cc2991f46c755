"""Compile a loop of many tiny operations into one piece of machine code."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.core import eval_jaxpr
from jax.custom_batching import sequential_vmap
from jax.experimental.xla_metadata import set_xla_metadata


def as_one_kernel(fn: Callable[..., Array], *args: Any) -> Array:
    """fn(*args), without the dispatch that XLA's CPU runtime spends on each operation.

    It is a hint, worth up to four times on JAX 0.10. fn returns one array, and takes no keys.
    It must not sort, scatter, multiply matrices or reduce more than a few dozen entries,
    since XLA calls libraries for those.
    """
    if jax.default_backend() != "cpu":
        return fn(*args)
    program = jax.make_jaxpr(lambda: fn(*args))()
    given = {i: value for i, value in enumerate(program.consts) if jnp.size(value)}

    def kernel(given: dict[int, Array], never: Array) -> Array:
        values = [
            given[i] if i in given else jnp.zeros(jnp.shape(value), value.dtype)
            for i, value in enumerate(program.consts)
        ]
        (result,) = eval_jaxpr(program.jaxpr, values)
        # XLA aborts on an argument that ends up unused, so each has a use that it cannot drop.
        touched = sum(value.ravel()[0].astype(result.dtype) for value in given.values())
        return jnp.where(never, touched, result).astype(result.dtype)

    @sequential_vmap  # a batch would bring in scatters and library calls
    def marked(given: dict[int, Array]) -> Any:
        result = jax.jit(kernel)(*lax.optimization_barrier((given, False)))
        return set_xla_metadata(result, xla_cpu_small_call="true", inlineable="false")

    return marked(given)
