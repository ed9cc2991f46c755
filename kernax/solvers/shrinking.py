"""Shrinking for SDCA: spend the visits on the rows that move.

Under a piecewise loss most rows rest at a bound. They are ranked by their slack, which is how far
a prediction must drift before its row moves again. Most sweeps take only the head of that list;
every eighth goes four times as far down it, every sixty-fourth sixteen times, and so on. So a row
that was set aside too soon is found long before the next full pass.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from kernax.core.arrays import DType, choose
from kernax.core.loops import at, put, turns
from kernax.solvers.dual_ascent import Anchor, DualAscent, Position
from kernax.solvers.sampling import shuffle

PASSES = 5  # the work of one step, in full passes
RANKS = 256  # a slack's rank is its exponent as a float32


class Head(NamedTuple):
    """The least share of the rows that a sweep takes. It grows whenever shrinking has misled."""

    share: Array
    motion: Array  # of the last full pass

    @staticmethod
    def first(dtype: DType) -> "Head":
        return Head(jnp.asarray(1 / 16, dtype), jnp.asarray(jnp.inf, dtype))

    def after(self, motion: Array) -> "Head":
        share = jnp.where(motion > self.motion, 4 * self.share, self.share / 1.5)
        return Head(jnp.clip(share, 1 / 64, 1), motion)


def shrinking_step(
    ascent: DualAscent, position: Position, anchor: Anchor, head: Head, seed: Array
) -> tuple[Position, Anchor, Head]:
    """One full pass in random order, and then shorter ones."""
    n = len(ascent.y)
    # Moving the anchor touches the whole of w, which costs as much as so many rows.
    overhead = min(n, int(ascent.accelerated / ascent.rows.density / 8))

    def rank(notes: Any, k: Array, y: Array, t: Array, u: Array, moved: Array) -> Any:
        form = ascent.loss.dual_form(y)  # pyright: ignore[reportAttributeAccessIssue]
        miss = (y if form.target is None else form.target) - t + form.mu * u
        slack = abs(abs(miss) - (0 if form.epsilon is None else form.epsilon))
        exponent = lax.bitcast_convert_type(slack.astype(jnp.float32), jnp.int32) >> 23
        return put(notes[0], k, jnp.where(moved, 0, exponent % RANKS)), notes[1] + moved

    def sweep(state: tuple[Any, ...]) -> tuple[Any, ...]:
        position, anchor, head, ranked, order, ranks, count, turn, work = state
        order = shuffle(ranked, order, count, seed + turn.astype(jnp.uint32) * 0x10001)
        position, motion, (ranks, moved) = ascent.sweep(
            position, order, count, note=rank, notes=(ranks, jnp.int32(0))
        )
        position, anchor = ascent.follow(position, anchor, motion)
        head = choose(turn == 1, head.after(motion), head)
        ranked = _sorted(order, ranks, count, ranked)
        trailing_zeros = lax.population_count((turn & -turn) - 1)
        reach = 1 << 2 * (trailing_zeros // 3)
        length = jnp.maximum(1.5 * moved, 16 + head.share * n) * reach
        work += (count + overhead) / n
        count = jnp.minimum(length, n).astype(jnp.int32)
        return position, anchor, head, ranked, order, ranks, count, turn + 1, work

    rows = jnp.arange(n, dtype=jnp.int32)
    state = (position, anchor, head, rows, rows, rows, jnp.int32(n), jnp.int32(1), jnp.float32(0))
    return lax.while_loop(lambda state: state[-1] < PASSES, sweep, state)[:3]


def _sorted(rows: Array, ranks: Array, count: Array, out: Array) -> Array:
    """`out`, beginning with the first `count` rows in order of rank: a counting sort."""

    def bump(ends: Array, rank: Array, amount: Any) -> Array:
        return put(ends, rank, at(ends, rank) + amount)

    def accumulate(rank: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        ends = bump(state[0], rank, state[1])
        return ends, at(ends, rank)

    def place(k: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        ends = bump(state[0], at(ranks, k), -1)
        return ends, put(state[1], at(ends, at(ranks, k)), at(rows, k))

    zero, ends = jnp.int32(0), jnp.zeros(RANKS, jnp.int32)
    ends = turns(0, count, lambda k, ends: bump(ends, at(ranks, k), 1), ends)
    ends, _ = turns(0, RANKS, accumulate, (ends, zero))
    return turns(0, count, place, (ends, out))[1]
