"""Hyperparameters, the conditions on them, and users' functions bound to theirs."""

from collections.abc import Callable, Iterable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer

from kernax.core.arrays import Real, is_traced, tally, type_of

Requirement = tuple[Real, str]  # a condition, entry by entry, and what to say if it fails


def enforce(requirements: Iterable[Requirement]) -> None:
    """Raise for the first condition known to fail. Traced ones are left to `all_hold`."""
    for holds, message in requirements:
        if holds is not True and not isinstance(holds, Tracer) and not np.asarray(holds).all():
            raise ValueError(message)


def all_hold(tree: Any) -> Array:
    """Whether every `Checked` object in a pytree meets its requirements."""
    verdict = jnp.array(True)
    for node in jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, Checked)):
        if isinstance(node, Checked):
            for holds, _ in node.requirements():
                verdict &= tally(jnp.logical_not(holds)) == 0
            verdict &= all_hold(list(vars(node).values()))
    return verdict


def known(value: Real) -> Real:
    """A NumPy view unless traced: a condition on it then compiles nothing."""
    return value if isinstance(value, Tracer | float) else np.asarray(value)


def is_finite(value: Real) -> Real:
    return jnp.isfinite(value) if isinstance(value, Tracer) else np.isfinite(np.asarray(value))


def positive(value: Real, name: str) -> Requirement:
    value = known(value)
    return (value > 0) & (value < np.inf), f"{name} must be positive and finite."


def non_negative(value: Real, name: str) -> Requirement:
    value = known(value)
    return (value >= 0) & (value < np.inf), f"{name} must be finite, and zero or positive."


class Checked(eqx.Module):
    """A pytree with conditions on its values: an error when known, a status when traced."""

    def requirements(self) -> Iterable[Requirement]:
        return ()

    def __check_init__(self) -> None:
        enforce(self.requirements())


def continuous(value: Any, name: str) -> Real:
    """A Python float or a float array, so that 1, 0.5 and NumPy scalars compile alike."""
    if type(value) is float:
        return value
    if is_traced(value):
        array = jnp.asarray(value)
        return array if jnp.issubdtype(array.dtype, jnp.floating) else array.astype(float)
    array = np.asarray(value)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must be a number, not {value!r}.")
    return float(array) if array.ndim == 0 else jax.device_put(array.astype(type_of(float)))


def scalar(value: Any, name: str) -> Real:
    value = continuous(value, name)
    if type(value) is not float and value.ndim:
        raise ValueError(f"{name} must be one number, not shape {value.shape}; use vmap for many.")
    return value


def whole_number(value: Any, name: str, least: int = 0) -> int:
    """A static integer, such as a degree or a size."""
    if isinstance(value, Tracer):
        raise TypeError(f"{name} fixes the compiled program, so it cannot be traced.")
    if np.ndim(value) or np.asarray(value).dtype.kind not in "fiu" or value % 1 or value < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


class Static(eqx.Module):
    """A value that is part of the compiled program."""

    value: Any = eqx.field(static=True)


class Function(eqx.Module):
    """A user's function with its parameters: floats and arrays are leaves, the rest static."""

    fn: Any
    params: dict[str, Any]

    def __init__(self, fn: Callable[..., Any], params: dict[str, Any], name: str = "fn") -> None:
        if not callable(fn):
            raise TypeError(f"{name} must be a function, not {fn!r}.")
        self.fn, self.params = jax.tree.map(_freeze, (fn, params))

    def __call__(self, *args: Any) -> Any:
        fn, params = jax.tree.map(
            lambda leaf: leaf.value if isinstance(leaf, Static) else leaf,
            (self.fn, self.params),
            is_leaf=lambda leaf: isinstance(leaf, Static),
        )
        return fn(*args, **params)


def _freeze(leaf: Any) -> Any:
    if isinstance(leaf, float | np.floating):
        return float(leaf)
    if isinstance(leaf, jax.Array | np.ndarray):
        is_number = leaf.ndim == 0 and jnp.issubdtype(leaf.dtype, jnp.floating)
        return scalar(leaf, "a parameter") if is_number else jnp.asarray(leaf)
    return Static(leaf.item() if isinstance(leaf, np.generic) else leaf)


def result_shape(fn: Any, *args: Any, name: str) -> Any:
    """The shapes that a callable pytree returns. One that closes over a tracer is refused."""
    try:
        jaxpr, shape = jax.make_jaxpr(lambda fn, *args: fn(*args), return_shape=True)(fn, *args)
    except jax.errors.JAXTypeError as error:
        raise TypeError(
            f"{name} cannot be compiled; write it with jax.numpy, not NumPy or math, and with "
            "jnp.where, not `if`."
        ) from error
    if is_traced(jaxpr.consts):
        raise TypeError(
            f"{name} closes over a tracer. Make that value an argument of your function and "
            "pass it in **params, as in custom(fn, scale=scale)."
        )
    return shape
