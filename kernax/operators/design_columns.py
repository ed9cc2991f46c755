"""A design matrix one column at a time, in time proportional to that column's non-zeros."""

import abc
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax

from kernax.core.loops import at, tight_loop
from kernax.operators.compressed import Compressed, add_at
from kernax.operators.design import Design, Sparse


class Columns(eqx.Module):
    @abc.abstractmethod
    def dot(self, j: Array, fn: Callable[..., Array], *arrays: Array) -> Array:
        """Σᵢ xᵢⱼ·fn(each array's entry i)."""

    @abc.abstractmethod
    def add(self, j: Array, amount: Array, t: Array) -> Array:
        """t + amount × column j, in place."""

    def loop(self, fn: Callable[..., Any], *args: Any) -> Any:
        """fn(*args), compiled as suits a loop over these columns."""
        return tight_loop(fn, *args)


class DenseColumns(Columns):
    transposed: Array

    def dot(self, j: Array, fn: Callable[..., Array], *arrays: Array) -> Array:
        return jnp.sum(at(self.transposed, j) * fn(*arrays))

    def add(self, j: Array, amount: Array, t: Array) -> Array:
        # A loop of one turn or none, since a cond would copy t.
        turns = jnp.asarray(amount != 0, jnp.int32)
        return lax.fori_loop(0, turns, lambda k, t: t + amount * at(self.transposed, j + k), t)

    def loop(self, fn: Callable[..., Any], *args: Any) -> Any:
        return fn(*args)  # long sums are for XLA's libraries


class SparseColumns(Columns):
    transposed: Compressed

    def dot(self, j: Array, fn: Callable[..., Array], *arrays: Array) -> Array:
        def term(i: Array, x: Array, total: Array) -> Array:
            return total + x * fn(*(at(a, i) for a in arrays))

        return self.transposed.fold(j, term, jnp.zeros((), self.transposed.data.dtype))

    def add(self, j: Array, amount: Array, t: Array) -> Array:
        return self.transposed.fold(j, lambda i, x, t: add_at(t, i, amount * x), t, amount != 0)


def columns_of(X: Design) -> Columns:
    return SparseColumns(X.transposed()) if isinstance(X, Sparse) else DenseColumns(X.toarray().T)
