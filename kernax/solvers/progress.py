"""A one-line progress bar for eager solves."""

import math
import sys
from typing import Any

import numpy as np

from kernax.problems.solution import History

WIDTH = 30


class ProgressBar:
    """The share of the way from a relative gap of 1 down to `tol`, on a logarithmic scale."""

    def __init__(self, tol: float, shown: bool) -> None:
        self.tol, self.shown = min(max(tol, 1e-16), 0.5), shown

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, *_: Any) -> None:
        if self.shown:
            print(file=sys.stderr)

    def show(self, history: History) -> None:
        if not self.shown:
            return
        step, primal, dual, gap = (np.asarray(column)[-1].item() for column in history)
        relative = gap / (max(abs(primal), abs(dual)) or 1)
        share = math.log(max(relative, self.tol), self.tol) if relative < 1 else 0
        bar = ("#" * round(share * WIDTH)).ljust(WIDTH, "-")
        print(f"\r[{bar}] step {step}, gap {relative:.1e} ", end="", file=sys.stderr, flush=True)
