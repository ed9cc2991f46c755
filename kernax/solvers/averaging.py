"""The average of the later passes of a run whose length is not known beforehand."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from kernax.core.arrays import choose


class TailAverage(NamedTuple):
    """The mean of a pytree over the last half to three quarters of the passes.

    Early passes drop out altogether, so averaging keeps a linear rate linear.
    """

    mean: Any
    successor: Any  # the mean since the last power of two, which takes over at the next
    passes: Array

    @staticmethod
    def of(first: Any) -> "TailAverage":
        """An average that shows `first` until something is added."""
        return TailAverage(first, first, jnp.int32(0))

    def add(self, new: Any) -> "TailAverage":
        passes = self.passes + 1
        power = jnp.int32(1) << (31 - jax.lax.clz(passes))
        mean = choose(passes == power, self.successor, self.mean)
        return TailAverage(
            _running(mean, new, passes - jnp.maximum(power // 2, 1) + 1),
            _running(self.successor, new, passes - power + 1),
            passes,
        )


def _running(mean: Any, new: Any, count: Array) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(count == 1, b, a + (b - a) / count), mean, new)
