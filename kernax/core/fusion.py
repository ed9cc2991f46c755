"""Compile a loop of many tiny operations into one piece of machine code."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array
from jax.custom_batching import sequential_vmap
from jax.experimental.xla_metadata import set_xla_metadata


def as_one_kernel(fn: Callable[..., Array], *args: Any) -> Array:
    """fn(*args), without the dispatch that XLA's CPU runtime spends on each operation.

    It is a hint, worth up to four times on JAX 0.10. fn returns one array, and must not sort,
    scatter, multiply matrices or reduce more than a few dozen entries: XLA calls libraries for those.
    """
    if jax.default_backend() != "cpu":
        return fn(*args)

    @sequential_vmap  # a batch would bring in scatters and library calls
    def marked(*args: Any) -> Array:
        return set_xla_metadata(jax.jit(fn)(*args), xla_cpu_small_call="true", inlineable="false")

    return marked(*args)
