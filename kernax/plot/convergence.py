"""How a solve converged."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from kernax.problems.solution import Solution


def gap(solution: Solution, axes: Axes, **style: Any) -> Axes:
    """Draw the relative gap (P − D)/max(|P|, |D|) against the step, on a logarithmic scale.

    >>> from matplotlib.figure import Figure
    >>> problem = kx.kernel_problem(kx.kernels.rbf(), [0.0, 1.0], [-1, 1], kx.losses.hinge(), 1)
    >>> kx.plot.gap(kx.solve(problem), Figure().subplots()).get_yscale()
    'log'
    """
    step, primal, dual, absolute = map(np.asarray, solution.history)
    limits = np.finfo(absolute.dtype)
    relative = absolute / np.maximum(np.maximum(abs(primal), abs(dual)), limits.tiny)
    axes.semilogy(step, np.maximum(relative, limits.eps), **{"marker": "o", **style})
    axes.set(xlabel="step", ylabel="relative duality gap")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    return axes
