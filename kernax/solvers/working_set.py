"""The dual of a piecewise loss, solved a block of rows at a time.

It maximises  Σ (linearᵢ·zᵢ − ε|zᵢ| − ridgeᵢ·zᵢ²/2) − zᵀKz/(2λ)  over a box. With an intercept
Σz is held at a constant. Without one, the last entry of every block is a slack, unbounded and
unrelated to the rest, so that the same moves of pairs can change Σz.
"""

from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from kernax.core.arrays import divide, dot, flagged_first, take_rows, tally
from kernax.core.parameters import whole_number
from kernax.operators.kernel_matrix import KernelMatrix
from kernax.problems.base import Iterate, Problem
from kernax.problems.kernel import KernelProblem
from kernax.solvers.base import Solver
from kernax.solvers.columns import SingleTarget
from kernax.solvers.smo import Box, smo

BLOCKS_PER_STEP = 5  # more, in proportion, when shrinking has made them cheaper
MOST_BLOCKS_PER_STEP = 50
BLOCK_REDUCTION = 0.1  # a block is left when its worst violation has fallen by this factor
STEP_REDUCTION = 0.05  # and a step ends early when that of all the active rows has


class Rows(NamedTuple):
    """The dual's state, one entry a row."""

    box: Box
    z: Array
    residual: Array  # linear − Kz/λ


class DualState(NamedTuple):
    K: KernelMatrix | Array  # stored if one block holds every row
    linear: Array
    total: Array  # Σz
    travel: Array  # how far each z has moved in all, which is what rounding errors grow with
    rows: Rows


class WorkingSet(SingleTarget):
    size: int = eqx.field(static=True)
    shrinking: bool = eqx.field(static=True)
    float32_blocks: bool = eqx.field(static=True)

    patience: ClassVar[int | None] = 5

    def check(self, problem: Problem) -> None:
        if not isinstance(problem, KernelProblem) or not problem.loss.piecewise:
            raise ValueError(
                "working_set is for kernel problems whose loss is made of linear and quadratic "
                "pieces; solvers.newton() takes any loss."
            )

    def init(self, problem: KernelProblem, start: Iterate, key: Array) -> DualState:
        box, linear = dual_of(problem)
        K, n = problem.matrix(self.float32_blocks), len(linear)
        if n < 2 * self.size:
            padded = jnp.arange(n + 64 - n % 64)  # room for the slack, in a size that halves well
            K = _zero_from(n, K.take(padded, padded).dense())
        # Nothing is known of the errors in a warm start's products.
        travel = jnp.where(start.dual == 0, start.dual, jnp.inf)
        state = DualState(
            K, linear, jnp.zeros_like(linear[0]), travel, Rows(box, start.dual, linear)
        )
        return self.resume(problem, state, start)

    def resume(self, problem: KernelProblem, state: DualState, exact: Iterate) -> DualState:
        residual = state.linear - exact.correlation / problem.lam
        return state._replace(rows=Rows(state.rows.box, exact.dual, residual))

    def read(self, problem: KernelProblem, state: DualState) -> Iterate:
        _, z, residual = state.rows
        _, _, level = _slopes(state.rows, True, problem.intercept)
        return Iterate(None, level, z, None, problem.lam * (state.linear - residual))

    def error_bound(self, problem: KernelProblem, state: DualState) -> Array | None:
        if not isinstance(state.K, KernelMatrix):
            return None
        return state.K.product_error(state.travel / problem.lam, problem.diagonal())

    def step(self, problem: KernelProblem, state: DualState, key: Array) -> DualState:
        K, rows = state.K, state.rows
        if isinstance(K, KernelMatrix):
            new = self._by_blocks(problem, K, rows, state.total)
            return state._replace(rows=new, travel=state.travel + abs(new.z - rows.z))
        n, block = len(rows.z), jnp.arange(len(K))
        z = _solve_block(problem, K, rows, state.total, block, block < n, STEP_REDUCTION, 50)[:n]
        change = jnp.pad(z - rows.z, (0, len(K) - n)).astype(K.dtype)
        residual = rows.residual - dot(K, change)[:n] / problem.lam
        return state._replace(rows=Rows(rows.box, z, residual))

    def _by_blocks(self, problem: KernelProblem, K: KernelMatrix, rows: Rows, total: Array) -> Rows:
        """Solve blocks among the active rows, which go to the front; then catch the others up."""
        n, half = len(rows.z), self.size // 2
        wish = _wishes(rows, True, problem.intercept)
        active = _is_active(wish) | (not self.shrinking)
        order, count = flagged_first(active), tally(active)
        K, start, live = K.take(order, order), take_rows(rows, order), jnp.arange(n) < count

        def one_block(carry: tuple[Any, ...]) -> tuple[Any, ...]:
            z, residual, wish, last, done = carry
            # Half of a block is the last one's new rows, so the two do not undo each other.
            block = jnp.concatenate([_most_wanting(wish, last, done, half // 2), last])
            real = (block < n).at[-1].set(False)
            Q = K.take(block, block).dense()
            Q = Q if problem.intercept else _zero_from(len(Q) - 1, Q)
            now = Rows(start.box, z, residual)
            new = _solve_block(problem, Q, now, total, block, real, BLOCK_REDUCTION, 8)
            change = jnp.where(real, new - take_rows(z, block), 0)
            residual -= K.take(columns=block).times(change, count) / problem.lam
            z = z.at[jnp.where(real, block, n)].set(new, mode="drop")
            wish = _wishes(Rows(start.box, z, residual), live, problem.intercept)
            return z, residual, wish, block[:half], done + 1

        wish = jnp.where(live, wish[:, order], -jnp.inf)
        goal = jnp.maximum(STEP_REDUCTION * wish.max(), 0)
        most = jnp.minimum(BLOCKS_PER_STEP * n / count, MOST_BLOCKS_PER_STEP)
        z, residual, *_ = lax.while_loop(
            lambda carry: (carry[2].max() > goal) & (carry[4] < most),
            one_block,
            (start.z, start.residual, wish, jnp.full(half, n, jnp.int32), jnp.uint32(0)),
        )
        if self.shrinking:
            behind = K.times(z - start.z, n - count, from_end=True)
            residual = jnp.where(live, residual, start.residual - behind / problem.lam)
        return Rows(rows.box, *(jnp.zeros_like(z).at[order].set(a) for a in (z, residual)))


def dual_of(problem: KernelProblem) -> tuple[Box, Array]:
    """The box and the linear term of a problem's dual."""
    loss: Any = problem.loss
    form, zero = loss.dual_form(problem.y), jnp.zeros_like(problem.y)
    ridge = divide(form.mu, problem.weights) if loss.smooth else None
    epsilon = None if form.epsilon is None else zero + form.epsilon
    linear = problem.y if form.target is None else zero + form.target
    return Box(*problem.bounds(), ridge, epsilon, zero), linear


def _slopes(rows: Rows, live: Array | bool, intercept: bool) -> tuple[Array, Array, Array]:
    """The dual's slopes as live rows rise and fall, and b, the one that free rows share."""
    up, down = rows.box.slopes(rows.z, rows.residual)
    up, down = jnp.where(live, up, -jnp.inf), jnp.where(live, down, jnp.inf)
    if not intercept:
        return up, down, jnp.zeros_like(up[0])
    free, middle = live & rows.box.is_free(rows.z), (up.max() + down.min()) / 2
    return up, down, (jnp.where(free, up, 0).sum() + middle) / (tally(free) + 1)


def _wishes(rows: Rows, live: Array | bool, intercept: bool) -> Array:
    """How much each live z wants to rise, and to fall."""
    up, down, level = _slopes(rows, live, intercept)
    return jnp.stack([up - level, level - down])


def _is_active(wishes: Array) -> Array:
    """The rows that are not content at a bound by twice the typical violation."""
    wish = jnp.maximum(*wishes)
    return wish >= -2 * jnp.sqrt(divide(jnp.sum(jnp.maximum(wish, 0) ** 2), tally(wish > 0)))


def _most_wanting(wishes: Array, taken: Array, salt: Array, count: int) -> Array:
    """`count` rows to rise and as many to fall, not among `taken`; n where there are too few."""
    n = wishes.shape[1]
    # The very worst rows crowd together, so a hash of the row number spreads the choice.
    hashed = (jnp.arange(n, dtype=jnp.uint32) + 7919 * salt) * jnp.uint32(2654435761)
    spread = ((hashed >> 8).astype(jnp.float32) + 1) / 2**24
    scores = jnp.where(wishes > 0, wishes * spread, wishes).astype(jnp.float32)  # a fast top_k
    rising = scores[0] >= scores[1]
    scores = jnp.where(jnp.stack([rising, ~rising]), scores, -jnp.inf)
    values, rows = lax.top_k(scores.at[:, taken].set(-jnp.inf, mode="drop"), count)
    return jnp.where(values > -jnp.inf, rows, n).ravel()


def _solve_block(
    problem: KernelProblem,
    Q: Array,
    rows: Rows,
    total: Array,
    block: Array,
    real: Array,
    reduction: float,
    passes: int,
) -> Array:
    """New values of z at the rows `block`, of which those that are not `real` take no part."""
    box, z, residual = jax.tree.map(lambda a: jnp.where(real, take_rows(a, block), 0), rows)
    block_total = z.sum()
    if problem.intercept:
        block_total += total - rows.z.sum()
    else:
        box = box._replace(low=box.low.at[-1].set(-jnp.inf), high=box.high.at[-1].set(jnp.inf))
    return smo(Q, problem.lam, box, z, residual, block_total, reduction, passes * len(Q))


def _zero_from(first: int, Q: Array) -> Array:
    inside = jnp.arange(len(Q)) < first
    return jnp.where(inside[:, None] & inside, Q, 0)


def working_set(
    size: int = 1024, *, shrinking: bool = False, float32_blocks: bool = False
) -> Solver:
    """Sequential minimal optimisation on blocks of the dual, for a kernel and a piecewise loss.

    A step solves several blocks of `size` rows; under twice that many rows are one block.
    `shrinking` leaves rows that are content at a bound out of a step, and `float32_blocks`
    steps with float32 kernel values.

    >>> problem = kx.kernel_problem(kx.kernels.rbf(), [0.0, 1.0], [-1, 1], kx.losses.hinge(), 1)
    >>> kx.solve(problem, kx.solvers.working_set()).dual.tolist()
    [-1.0, 1.0]
    """
    size = whole_number(size, "size", least=1)
    return WorkingSet(size + -size % 16, shrinking, float32_blocks)
