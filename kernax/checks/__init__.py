"""Numerical checks of built-in and hand-derived formulas, which return reports."""
