"""What a solve returns."""

import enum
from typing import NamedTuple

import equinox as eqx
from jax import Array


class ConvergenceWarning(UserWarning):
    """A solve ended without a certificate."""


class Status(enum.IntEnum):
    """Why a solve ended."""

    CONVERGED = 0
    STEP_LIMIT = 1
    PRECISION_LIMIT = 2
    NON_FINITE = 3
    INVALID_INPUT = 4
    INDEFINITE_KERNEL = 5


class History(NamedTuple):
    """The objectives along a solve, in arrays of one fixed length.

    The first 256 steps each have an entry, and later ones are sampled ever more sparsely.
    The last entry is repeated to the end, so the arrays can be plotted as they are.
    """

    step: Array
    primal: Array
    dual: Array
    gap: Array


class Solution(eqx.Module):
    """A primal point, a dual point, and the gap between their objectives.

    `coef` is a or w, and `dual` is z. `gap` is absolute: the optimum lies within it of
    `primal_value`. `status` holds the number of a `Status`.
    """

    coef: Array
    intercept: Array
    dual: Array
    primal_value: Array
    dual_value: Array
    gap: Array
    converged: Array
    status: Array
    steps: Array
    history: History
