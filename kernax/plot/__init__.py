"""Figures, drawn on matplotlib axes."""

from kernax.plot.convergence import gap

__all__ = ["gap"]
