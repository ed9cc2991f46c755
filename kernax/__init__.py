"""Kernel methods and Fenchel duality in JAX, with a certificate for every answer."""

import lazy_loader

# Names load on first use, from the list in __init__.pyi, so `kernax --help` never imports JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # pyright: ignore
