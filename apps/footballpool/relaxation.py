"""The node LP, solved by a primal-dual iteration for sixteen nodes side by side.

With A the covering matrix, G the blocks' matrix and b their least counts, a code of M words has
Ax >= 1, Gx >= b and sum(x) <= M. Multipliers for those rows, `lam`, `mu` and `nu`, refute a node
when its *margin* is positive:

    sum(lam) + b.mu - nu*M + the least r.x within the node's fixings,  r = nu - A'lam - G'mu.

The iteration only proposes multipliers, in float32. `Relaxation.confirm` decides, in integers.
"""

import itertools

import numpy as np

from mwpy_apps.footballpool.cases import FREE, ONE
from mwpy_apps.footballpool.compiling import compiled
from mwpy_apps.footballpool.simd import (
    LANES,
    choose,
    load,
    maximum,
    minimum,
    rows,
    splat,
    store,
)
from mwpy_apps.footballpool.space import Array, Space, places

ROUND = 20
"""Iterations between two looks at the margins."""

_SAMPLE_EVERY = 4  # A round's multipliers are the mean of such iterates, which cancels their swing.
_PRIMAL_STEP = 0.17
_OVER_RELAXATION = 1.6
# The all-ones direction has by far the largest singular value, in A and in G. Taking this much of
# the row sum(x) = M out of each of their rows allows steps that are half as long again.
_COVER_CENTRING, _BLOCK_CENTRING = 0.35, 0.45
_BLOCK_SHARE = 0.45  # Of A's squared norm, which the scaled G has.
_FLOOR = 1e-9  # Over-relaxed multipliers would decay towards 0 through slow denormal numbers.
_MAX_MULTIPLIER = 2**16 - 1


class Relaxation:
    """A node's iterate, outside its lane, is one array: x, then `lam`, then `mu`."""

    def __init__(self, space: Space) -> None:
        words, symbols, digits = space.words, space.symbols, space.digits
        self._cells = symbols**2
        self._balls = space.balls.astype(np.uint32)
        padding = np.full((words, -(space.ball - 1) % 4), words)  # A row that stays zero.
        near = np.hstack([space.balls[:, 1:], padding]).astype(np.uint32)
        pairs = list(itertools.combinations(range(space.matches), 2))
        self.members = np.array(
            [
                np.flatnonzero(digits[:, first] * symbols + digits[:, second] == cell)
                for first, second in pairs
                for cell in range(self._cells)
            ],
            np.uint32,
        )
        parts, block_parts = _partial_sums(space, pairs, self.members)
        blocks, block_words = self.members.shape
        self._structure = near, parts, block_parts
        self._x, self._lam, self._mu = rows(words), rows(words + 1), rows(blocks)
        self._mean_lam, self._mean_mu = rows(words + 1), rows(blocks)
        self._least = rows(blocks + 1)  # Its last row is M.
        self._scratch = rows(words + 1), rows(int(parts.max()) + 1)
        self._free = np.zeros(words + 1, np.uint16)  # A bit a lane. The last entry: has a table.
        self._outputs = rows(2)
        self.margins, self._nu = self._outputs
        block_weight = _BLOCK_SHARE * space.ball**2 / (block_words * len(pairs))
        dual_step = 1 / (_PRIMAL_STEP * self._squared_norm(space, block_weight))
        self._steps = np.array(
            [
                dual_step,
                dual_step * block_weight,
                _COVER_CENTRING * space.ball / words,
                _BLOCK_CENTRING / self._cells,
            ],
            np.float32,
        )
        self.cold = np.repeat(
            np.array([1, 1.3, 0], np.float32) / space.ball, [words, words, blocks]
        )

    def _squared_norm(self, space: Space, block_weight: float) -> float:
        """Of the centred and scaled rows, by power iteration, over the columns outside cell 0."""
        covering = np.full((space.words, space.words), -_COVER_CENTRING * space.ball / space.words)
        covering[np.arange(space.words)[:, None], space.balls] += 1
        blocks = np.full((len(self.members), space.words), -_BLOCK_CENTRING / self._cells)
        blocks[np.arange(len(blocks))[:, None], self.members] += 1
        matrix = np.vstack([covering, blocks * block_weight**0.5])[:, self.members.shape[1] :]
        vector = np.random.default_rng(0).normal(size=matrix.shape[1])
        for _ in range(40):
            vector = matrix.T @ (matrix @ (vector / np.linalg.norm(vector)))
        return float(np.linalg.norm(vector))

    def put(
        self, lane: int, size: int, root: Array, table: Array, fixings: Array, warm: Array
    ) -> None:
        """Start a node in a lane. `table` is empty for a node that has none."""
        _put(
            lane, size, root, table, fixings, warm,
            self._x, self._lam, self._mu, self._least, self._free,
        )  # fmt: skip

    def iterate(self) -> None:
        """Take every lane through one round, and set `margins`."""
        _iterate(
            *self._structure, self._steps, self._cells, self._free, self._least,
            self._x, self._lam, self._mu, self._mean_lam, self._mean_mu,
            *self._scratch, self._outputs,
        )  # fmt: skip

    def take(self, lane: int) -> Array:
        """A lane's iterate."""
        return _take(lane, self._x, self._mean_lam, self._mean_mu)

    def rounded(self, lane: int, warm: Array, scale: float) -> Array:
        """The multipliers of a lane's iterate as 16-bit integers: `lam`, `mu`, then `nu`."""
        return _round(warm, len(self._x), self._cells, self._nu[lane], scale)

    def confirm(
        self, multipliers: Array, size: int, roots: Array, tables: Array, fixings: Array
    ) -> Array:
        """The exact margin for each pair of a root and a table. A table may be an empty row."""
        return _margins(multipliers, size, roots, tables, fixings, self._balls, self.members)


def _partial_sums(
    space: Space, pairs: list[tuple[int, int]], members: Array
) -> tuple[Array, Array]:
    """Factor G through three smaller tables, each of which sums out a third of the coordinates.

    Returns each word's entry in the three, and each block's entries in one that keeps its pair.
    """
    third = space.matches // 3
    kept = [
        [c for c in range(space.matches) if not start <= c < start + third]
        for start in (0, third, 2 * third)
    ]
    entries = space.symbols ** len(kept[0])
    values = places(space.symbols, len(kept[0]))
    parts = np.stack([n * entries + space.digits[:, each] @ values for n, each in enumerate(kept)])
    holders = [next(n for n in range(3) if set(pair) <= set(kept[n])) for pair in pairs]
    block_parts = [
        np.unique(parts[holders[block // space.symbols**2], words])
        for block, words in enumerate(members)
    ]
    return np.ascontiguousarray(parts.T, np.uint32), np.array(block_parts, np.uint32)


@compiled
def _iterate(
    near: Array,
    parts: Array,
    block_parts: Array,
    steps: Array,
    cells: int,
    free: Array,
    least: Array,
    x: Array,
    lam: Array,
    mu: Array,
    mean_lam: Array,
    mean_mu: Array,
    ahead: Array,
    sums: Array,
    outputs: Array,
) -> None:
    words, blocks = len(x), len(mu)
    zero, one, floor = splat(0), splat(1), splat(_FLOOR)
    primal_step, relaxation = splat(_PRIMAL_STEP), splat(_OVER_RELAXATION)
    cover_step, block_step = splat(steps[0]), splat(steps[1])
    cover_centring, block_centring = splat(steps[2]), splat(steps[3])
    size, tabled = load(least, blocks), free[words]
    lam_sum = zero
    for word in range(words):
        lam_sum += load(lam, word)
    for iteration in range(1, ROUND + 2):
        # The pass after the last iteration prices the mean multipliers, and moves nothing.
        pricing = iteration > ROUND
        row_lam, row_mu = (mean_lam, mean_mu) if pricing else (lam, mu)
        if pricing:
            lam_sum = zero
            for word in range(words):
                lam_sum += load(mean_lam, word)
        for part in range(len(sums)):
            store(sums, part, zero)
        mu_sum, margin = zero, lam_sum
        for block in range(blocks):
            value = load(row_mu, block)
            mu_sum += value
            margin += value * load(least, block)
            for k in range(block_parts.shape[1]):
                store(sums, block_parts[block, k], load(sums, block_parts[block, k]) + value)
        nu = one + cover_centring * lam_sum + block_centring * mu_sum
        excess = zero - size
        for word in range(words):
            left = load(row_lam, word) + load(sums, parts[word, 0])
            right = load(sums, parts[word, 1]) + load(sums, parts[word, 2])
            for k in range(0, near.shape[1], 4):
                left += load(row_lam, near[word, k]) + load(row_lam, near[word, k + 1])
                right += load(row_lam, near[word, k + 2]) + load(row_lam, near[word, k + 3])
            cost, old = nu - left - right, load(x, word)
            if pricing:
                margin += choose(free[word], minimum(cost, zero), cost * old)
            else:
                new = minimum(maximum(old - primal_step * cost, zero), one)
                change = choose(free[word], new - old, zero)
                store(x, word, old + relaxation * change + choose(free[word], floor, zero))
                store(ahead, word, old + change + change)
                excess += old + change + change
        if pricing:
            store(outputs, 0, margin - nu * size)
            store(outputs, 1, nu)
            break

        for part in range(len(sums)):
            store(sums, part, zero)
        wanted, lam_sum = one + cover_centring * excess, zero
        for word in range(words):
            left, right = load(ahead, word), zero
            for k in range(3):
                store(sums, parts[word, k], load(sums, parts[word, k]) + left)
            for k in range(0, near.shape[1], 4):
                left += load(ahead, near[word, k]) + load(ahead, near[word, k + 1])
                right += load(ahead, near[word, k + 2]) + load(ahead, near[word, k + 3])
            old = load(lam, word)
            new = maximum(old + cover_step * (wanted - left - right), floor)
            new = old + relaxation * (new - old)
            store(lam, word, new)
            lam_sum += new
        cell_sum = zero
        for block in range(blocks):
            lack = load(least, block) + block_centring * excess
            for k in range(block_parts.shape[1]):
                lack -= load(sums, block_parts[block, k])
            old = load(mu, block)
            new = old + block_step * lack
            if 0 < block < cells:
                new = choose(tabled, new, maximum(new, floor))
            else:
                new = maximum(new, floor)
            new = old + relaxation * (new - old)
            store(mu, block, new)
            if 0 < block < cells:
                cell_sum += new
        # A table's rows add up to sum(x) = M. Left free, their multipliers would take over `nu`,
        # and every open node would have the margin 0 and `lam` = 0, which is no start for a child.
        shift = choose(tabled, cell_sum * splat(1 / (cells - 1)), zero)
        for block in range(1, cells):
            store(mu, block, load(mu, block) - shift)

        if iteration % _SAMPLE_EVERY == 0:
            share, first = splat(_SAMPLE_EVERY / ROUND), iteration == _SAMPLE_EVERY
            for word in range(words):
                before = zero if first else load(mean_lam, word)
                store(mean_lam, word, before + share * maximum(load(lam, word), zero))
            for block in range(blocks):
                value = load(mu, block)
                value = choose(tabled if 0 < block < cells else 0, value, maximum(value, zero))
                store(mean_mu, block, (zero if first else load(mean_mu, block)) + share * value)


@compiled
def _put(
    lane: int,
    size: int,
    root: Array,
    table: Array,
    fixings: Array,
    warm: Array,
    x: Array,
    lam: Array,
    mu: Array,
    least: Array,
    free: Array,
) -> None:
    words, blocks = len(x), len(mu)
    others = (1 << LANES) - 1 - (1 << lane)
    for word in range(words):
        is_free = fixings[word] == FREE
        free[word] = free[word] & others | is_free << lane
        x[word, lane] = warm[word] if is_free else np.float32(fixings[word])
        lam[word, lane] = warm[words + word]
    free[words] = free[words] & others | (len(table) > 0) << lane
    for word in root:
        x[word, lane] = 1
    for block in range(blocks):
        mu[block, lane] = warm[2 * words + block]
        least[block, lane] = table[block] if block < len(table) else len(root)
    least[blocks, lane] = size


@compiled
def _take(lane: int, x: Array, lam: Array, mu: Array) -> Array:
    words = len(x)
    warm = np.empty(2 * words + len(mu), np.float32)
    for word in range(words):
        warm[word] = x[word, lane]
        warm[words + word] = lam[word, lane]
    for block in range(len(mu)):
        warm[2 * words + block] = mu[block, lane]
    return warm


@compiled
def _round(warm: Array, words: int, cells: int, nu: float, scale: float) -> Array:
    # Under a table, adding the same to `nu` and to every cell's multiplier changes no margin.
    shift = 0.0
    for cell in range(cells):
        shift = max(shift, -warm[2 * words + cell])
    count = len(warm) - words
    multipliers = np.empty(count + 1, np.uint16)
    scale = min(scale, _MAX_MULTIPLIER / (2 * (nu + shift)))
    for row in range(count):
        value = warm[words + row] + (shift if words <= row < words + cells else 0.0)
        multipliers[row] = min(max(0.0, value * scale + 0.5), _MAX_MULTIPLIER)
    multipliers[count] = min(max(0.0, (nu + shift) * scale + 0.5), _MAX_MULTIPLIER)
    return multipliers


@compiled
def _margins(
    multipliers: Array,
    size: int,
    roots: Array,
    tables: Array,
    fixings: Array,
    balls: Array,
    members: Array,
) -> Array:
    words, least = len(balls), roots.shape[1]
    nu = np.int64(multipliers[-1])
    costs = np.empty(words, np.int64)
    common = -nu * size
    for word in range(words):
        common += multipliers[word]
        cost = nu
        for k in range(balls.shape[1]):
            cost -= np.int64(multipliers[balls[word, k]])
        costs[word] = cost
    for block in range(len(members)):
        mu = np.int64(multipliers[words + block])
        if mu:
            common += mu * least if block >= tables.shape[1] else 0
            for k in range(members.shape[1]):
                costs[members[block, k]] -= mu
    for word in range(words):
        common += costs[word] * (fixings[word] == ONE)
        common += min(costs[word], 0) * (fixings[word] == FREE)
    margins = np.empty(len(roots) * len(tables), np.int64)
    for root in range(len(roots)):
        with_root = common
        for k in range(least):
            with_root += costs[roots[root, k]]
        for table in range(len(tables)):
            margin = with_root
            for cell in range(tables.shape[1]):
                margin += np.int64(multipliers[words + cell]) * np.int64(tables[table, cell])
            margins[root * len(tables) + table] = margin
    return margins
