"""Convex losses ℓ(y, t), each with its derivative, conjugate and prox."""

from kernax.losses.base import Loss
from kernax.losses.custom import custom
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
from kernax.losses.smoothing import smoothed

__all__ = [
    "Loss",
    "absolute",
    "custom",
    "epsilon_insensitive",
    "hinge",
    "huber",
    "logistic",
    "pinball",
    "poisson",
    "smooth_hinge",
    "smoothed",
    "squared",
    "squared_hinge",
]
