"""Convex functions, each with its conjugate and prox, and a calculus that keeps them."""

from kernax.convex.base import Convex
from kernax.convex.calculus import (
    add_affine,
    add_squared_norm,
    conjugate,
    moreau_envelope,
    scale,
    scale_argument,
    separable_sum,
    translate,
)
from kernax.convex.custom import custom
from kernax.convex.entropies import exponential, log_sum_exp, negative_entropy, negative_log
from kernax.convex.grid import grid_biconjugate, grid_conjugate
from kernax.convex.norms import (
    group_ball,
    group_norm,
    l1_ball,
    l2_ball,
    l2_norm,
    linf_ball,
    linf_norm,
)
from kernax.convex.penalties import ElasticNet, L1Norm, SquaredNorm, elastic_net, huber, l1, l2
from kernax.convex.quadratics import affine, point, quadratic, zero
from kernax.convex.sets import box, maximum, orthant, simplex

__all__ = [
    "Convex",
    "ElasticNet",
    "L1Norm",
    "SquaredNorm",
    "add_affine",
    "add_squared_norm",
    "affine",
    "box",
    "conjugate",
    "custom",
    "elastic_net",
    "exponential",
    "grid_biconjugate",
    "grid_conjugate",
    "group_ball",
    "group_norm",
    "huber",
    "l1",
    "l1_ball",
    "l2",
    "l2_ball",
    "l2_norm",
    "linf_ball",
    "linf_norm",
    "log_sum_exp",
    "maximum",
    "moreau_envelope",
    "negative_entropy",
    "negative_log",
    "orthant",
    "point",
    "quadratic",
    "scale",
    "scale_argument",
    "separable_sum",
    "simplex",
    "translate",
    "zero",
]
