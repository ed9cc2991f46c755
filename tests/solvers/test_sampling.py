import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

from kernax.solvers.averaging import TailAverage
from kernax.solvers.sampling import visits

KEYS = jax.random.split(jax.random.key(0), 6000)


def test_every_permutation_is_equally_likely():
    orders = np.asarray(jax.vmap(lambda key: visits("permuted", key, 4))(KEYS))
    kinds, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(kinds) == 24 and (np.sort(kinds) == np.arange(4)).all()
    assert stats.chisquare(counts).pvalue > 1e-3


def test_uniform_draws_are_even_and_independent():
    draws = np.asarray(visits("uniform", KEYS[0], 50_000)) % 10
    assert stats.chisquare(np.bincount(10 * draws[::2] + draws[1::2])).pvalue > 1e-3


def test_the_tail_average_forgets_the_early_passes():
    def add(average, value):
        average = average.add(value)
        return average, average.mean

    means = jax.lax.scan(add, TailAverage.of(jnp.array(np.nan)), jnp.arange(1.0, 21))[1]
    firsts = [1, 1, 1] + [2] * 4 + [4] * 8 + [8] * 5
    np.testing.assert_allclose(means, (np.array(firsts) + np.arange(1, 21)) / 2)
