"""The order in which a pass visits the rows."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from kernax.core.arrays import Real
from kernax.core.loops import at, put, tight_loop, turns

SAMPLINGS = ("uniform", "permuted", "cyclic", "importance")


def as_sampling(sampling: Any, allowed: Sequence[str] = SAMPLINGS) -> str:
    if not isinstance(sampling, str) or sampling not in allowed:
        raise ValueError(f"sampling must be one of {tuple(allowed)}, not {sampling!r}.")
    return sampling


def visits(sampling: str, key: Array, n: int, importance: Array | None = None) -> Array:
    """n row numbers: drawn with replacement, evenly or by importance; shuffled; or in turn."""
    rows = jnp.arange(n, dtype=jnp.int32)
    if sampling == "uniform":
        return _below(n, seed_of(key), rows)
    if sampling == "permuted":
        return tight_loop(shuffle, rows, rows, n, seed_of(key))
    if sampling == "importance":
        return jax.random.choice(key, rows, (n,), p=importance)
    return rows


def seed_of(key: Array) -> Array:
    """Two random words, from a key that the driver has already mixed with the step."""
    return jax.random.key_data(key)


def shuffle(source: Array, out: Array, count: Real, seed: Array) -> Array:
    """`out`, beginning with the first `count` of `source` in random order.

    This is Fisher and Yates's method. JAX's own permutation sorts, which costs more than a pass.
    """

    def insert(k: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        out, place, displaced = state
        out = put(put(out, k, displaced), place, at(source, k))
        place = _below(k + 2, seed, k)
        return out, place, at(out, place)

    return turns(0, count, insert, (out, jnp.int32(0), out[0]))[0]


def _below(bound: Real, seed: Array, counter: Array) -> Array:
    """A random integer in [0, bound) for each value of the counter."""
    bits = _scrambled(_scrambled(counter.astype(jnp.uint32) + seed[0]) ^ seed[1])
    return lax.rem(bits, jnp.uint32(bound)).astype(jnp.int32)


def _scrambled(bits: Array) -> Array:
    """The finaliser of MurmurHash3, in which every bit depends on every other."""
    bits = (bits ^ bits >> 16) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ bits >> 13) * jnp.uint32(0xC2B2AE35)
    return bits ^ bits >> 16
