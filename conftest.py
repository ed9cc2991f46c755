"""Set-up shared by the tests and the doctests."""

import os
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import kernax as kx

jax.config.update("jax_enable_x64", True)
if "JAX_DISABLE_MOST_OPTIMIZATIONS" not in os.environ:  # the tests spend their time compiling
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    doctest_namespace.update(jax=jax, jnp=jnp, np=np, kx=kx)


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    """Each precision as users meet it: float32 with JAX's default setting."""
    with jax.enable_x64(request.param == "float64"):
        yield np.dtype(request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data_folder():
    folder = Path(__file__).parent.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data are not beside this checkout")
    return folder


@pytest.fixture(autouse=True)
def _release_compiled_code():
    """Each compiled program holds memory maps, and Linux gives a process only 65,530."""
    yield
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 40_000:
        jax.clear_caches()
