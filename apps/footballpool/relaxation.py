"""The node LP, solved by a primal-dual iteration for sixteen nodes side by side.

With A the covering matrix, G that of the blocks and slabs, and b their least counts, a code of M
words has Ax >= 1, Gx >= b and sum(x) <= M. Multipliers for those rows, `lam`, `mu` and `nu`, refute
a node when its *margin* is positive:

    sum(lam) + b.mu - nu*M + the least r.x within the node's fixings,  r = nu - A'lam - G'mu.

The iteration only proposes multipliers, in float32. `Relaxation.confirm` decides, in integers.
"""

import itertools

import numpy as np

from mwpy_apps.compiling import compiled
from mwpy_apps.footballpool.cases import FREE, ONE
from mwpy_apps.footballpool.iteration import PRIMAL_STEP, round_for
from mwpy_apps.footballpool.simd import LANES, rows
from mwpy_apps.footballpool.space import Array, Space, places

# The all-ones direction has by far the largest singular value, in A and in G. Taking this much of
# the row sum(x) = M out of each of their rows allows steps that are half as long again.
_CENTRINGS = 0.35, 0.45, 0.8  # For balls, blocks and slabs.
_SHARES = 1.0, 0.45, 0.15  # Their squared norms after scaling, over that of A.
_MAX_MULTIPLIER = 2**16 - 1


class Relaxation:
    """A node's iterate, outside its lane, is one array: x, then `lam`, then `mu`."""

    def __init__(self, space: Space) -> None:
        words, symbols, digits = space.words, space.symbols, space.digits
        self._cells = symbols**2
        self._balls = space.balls.astype(np.uint32)
        width = 9 if space == Space(3, 6, 1) else 1
        self._round = round_for(width)
        firsts = self._balls[::width]  # Of each tile.
        near = firsts[firsts // width != firsts[:, :1] // width].reshape(len(firsts), -1)
        pairs = list(itertools.combinations(range(space.matches), 2))
        self.members = np.array(
            [
                np.flatnonzero(digits[:, first] * symbols + digits[:, second] == cell)
                for first, second in pairs
                for cell in range(self._cells)
            ],
            np.uint32,
        )
        slabs = itertools.product(range(2, space.matches), range(symbols))
        self._slabs = np.array([np.flatnonzero(digits[:, c] == a) for c, a in slabs], np.uint32)
        parts, *set_parts = _partial_sums(space, self.members, self._slabs)
        self._structure = near, parts[::width].copy(), *set_parts
        sets = len(self.members) + len(self._slabs)
        self._x, self._lam, self._mu = rows(words), rows(words), rows(sets)
        self._mean_lam, self._mean_mu = rows(words), rows(sets)
        self._least = rows(sets + 1)  # Its last row is M.
        self._scratch = rows(words), rows(int(parts.max()) + 1)
        self._free = np.zeros(words + 1, np.uint16)  # A bit a lane. The last entry: has a table.
        self._outputs = rows(2)
        self.margins, self._nu = self._outputs
        self._steps = _steps(space, self._balls, self.members, self._slabs)
        self.cold = np.repeat(np.array([1, 1.3, 0], np.float32) / space.ball, [words, words, sets])

    def put(
        self, lane: int, size: int, root: Array, table: Array, fixings: Array, warm: Array
    ) -> None:
        """Start a node in a lane. `table` is empty for a node that has none."""
        _put(
            lane, size, root, table, fixings, warm, len(self.members),
            self._x, self._lam, self._mu, self._least, self._free,
        )  # fmt: skip

    def iterate(self) -> None:
        """Take every lane through one round, and set `margins`."""
        self._round(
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
        sets = self._balls, self.members, self._slabs
        return _margins(multipliers, size, roots, tables, fixings, *sets)


def _steps(space: Space, balls: Array, blocks: Array, slabs: Array) -> Array:
    """The dual step and the centring of each kind of row, as long as convergence allows."""
    scaled, steps = [], []
    for sets, share, centring in zip((balls, blocks, slabs), _SHARES, _CENTRINGS, strict=True):
        density = sets.shape[1] / space.words
        weight = share * space.ball**2 / (sets.size * density)
        matrix = np.full((len(sets), space.words), -centring * density)
        matrix[np.arange(len(sets))[:, None], sets] += 1
        scaled.append(matrix[:, blocks.shape[1] :] * weight**0.5)  # Cell 0 never moves.
        steps.append([weight, centring * density])
    matrix = np.vstack(scaled)
    vector = np.random.default_rng(0).normal(size=matrix.shape[1])
    for _ in range(40):  # Its length tends to the matrix's squared norm.
        vector = matrix.T @ (matrix @ (vector / np.linalg.norm(vector)))
    return np.array(np.divide(steps, [PRIMAL_STEP * np.linalg.norm(vector), 1]), np.float32).ravel()


def _partial_sums(space: Space, *families: Array) -> list[Array]:
    """Factor G through three smaller tables, each of which sums out a third of the coordinates.

    Returns each word's entry in the three. Then, for each family of sets of words, each set's
    entries in a table that keeps the coordinates which define it.
    """
    third = space.matches // 3
    entries = space.symbols ** (space.matches - third)
    values = places(space.symbols, space.matches - third)
    kept = [np.delete(space.digits, range(n * third, (n + 1) * third), axis=1) for n in range(3)]
    parts = np.stack([n * entries + digits @ values for n, digits in enumerate(kept)], axis=1)
    lists = [[min(map(np.unique, parts[words].T), key=len) for words in sets] for sets in families]
    return [np.array(each, np.uint32) for each in (parts, *lists)]


@compiled
def _put(
    lane: int,
    size: int,
    root: Array,
    table: Array,
    fixings: Array,
    warm: Array,
    blocks: int,
    x: Array,
    lam: Array,
    mu: Array,
    least: Array,
    free: Array,
) -> None:
    words, cells = len(x), len(table) - 1
    others = (1 << LANES) - 1 - (1 << lane)
    for word in range(words):
        is_free = fixings[word] == FREE
        free[word] = free[word] & others | is_free << lane
        x[word, lane] = warm[word] if is_free else np.float32(fixings[word])
        lam[word, lane] = warm[words + word]
    free[words] = free[words] & others | (len(table) > 0) << lane
    for word in root:
        x[word, lane] = 1
    for row in range(len(mu)):
        mu[row, lane] = warm[2 * words + row]
        if row < blocks:
            least[row, lane] = table[row] if row < cells else len(root)
        else:
            least[row, lane] = table[cells] if len(table) else 0
    least[len(mu), lane] = size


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
    slabs: Array,
) -> Array:
    words, least, cells = len(balls), roots.shape[1], tables.shape[1] - 1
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
            common += mu * least if block >= cells else 0
            for k in range(members.shape[1]):
                costs[members[block, k]] -= mu
    slab_sum = np.int64(0)
    for slab in range(len(slabs)):
        mu = np.int64(multipliers[words + len(members) + slab])
        slab_sum += mu
        for k in range(slabs.shape[1] if mu else 0):
            costs[slabs[slab, k]] -= mu
    for word in range(words):
        common += costs[word] * (fixings[word] == ONE)
        common += min(costs[word], 0) * (fixings[word] == FREE)
    margins = np.empty(len(roots) * len(tables), np.int64)
    for root in range(len(roots)):
        with_root = common
        for k in range(least):
            with_root += costs[roots[root, k]]
        for table in range(len(tables)):
            margin = with_root + (slab_sum * tables[table, cells] if cells > 0 else 0)
            for cell in range(cells):
                margin += np.int64(multipliers[words + cell]) * np.int64(tables[table, cell])
            margins[root * len(tables) + table] = margin
    return margins
