import numpy as np
import pytest

from kernax import convex as cx

GRID = np.arange(-100, 101) / 50


def test_the_conjugate_against_brute_force(rng):
    values, slopes = rng.normal(size=201), np.linspace(-200, 200, 41)
    values[[0, 1, 77, 200]] = np.inf
    expected = (slopes[:, None] * GRID - values).max(1)
    np.testing.assert_allclose(cx.grid_conjugate(values, GRID, slopes), expected, atol=1e-12)


def test_the_biconjugate_fills_a_double_well(dtype):
    hull = cx.grid_biconjugate(lambda x: (x**2 - 1) ** 2, GRID)
    np.testing.assert_allclose(hull, (GRID**2 - 1).clip(0) ** 2, atol=1e-5)


def test_the_biconjugate_keeps_the_domain():
    values = np.where(abs(GRID) <= 1, 1 - GRID**2, np.inf)
    assert (cx.grid_biconjugate(values, GRID) == np.where(abs(GRID) <= 1, 0, np.inf)).all()


def test_bad_grids():
    with pytest.raises(ValueError, match="increasing"):
        cx.grid_biconjugate(GRID, GRID[::-1])
    with pytest.raises(ValueError, match="one number a grid point"):
        cx.grid_biconjugate(GRID[1:], GRID)
