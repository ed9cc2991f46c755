"""Kernels, as formulas on two single points, and the algebra that keeps them valid."""

from kernax.kernels.base import Kernel, Validity
from kernax.kernels.given import custom, precomputed
from kernax.kernels.inner import dot_product, linear, polynomial, sigmoid
from kernax.kernels.rules import exp, normalize, rescale, warp
from kernax.kernels.stationary import laplacian, matern, periodic, radial, rational_quadratic, rbf
from kernax.kernels.vectors import distance

__all__ = [
    "Kernel",
    "Validity",
    "custom",
    "distance",
    "dot_product",
    "exp",
    "laplacian",
    "linear",
    "matern",
    "normalize",
    "periodic",
    "polynomial",
    "precomputed",
    "radial",
    "rational_quadratic",
    "rbf",
    "rescale",
    "sigmoid",
    "warp",
]
