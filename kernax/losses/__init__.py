"""Convex losses ℓ(y, t), each with its derivative, conjugate and prox."""

from kernax.losses.base import Loss
from kernax.losses.likelihoods import logistic, poisson
from kernax.losses.piecewise import (
    absolute,
    epsilon_insensitive,
    hinge,
    huber,
    pinball,
    smooth_hinge,
    squared,
    squared_hinge,
)

__all__ = [
    "Loss",
    "absolute",
    "epsilon_insensitive",
    "hinge",
    "huber",
    "logistic",
    "pinball",
    "poisson",
    "smooth_hinge",
    "squared",
    "squared_hinge",
]
