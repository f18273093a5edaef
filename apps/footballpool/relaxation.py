"""The node LP, as the arrays that `iteration` works on.

With A the covering matrix, G that of some side rows, and b their bounds, a code of M words has
Ax >= 1, sum(x) = M, and Gx on the right side of b. Multipliers for those rows, `lam`, `nu` and
`mu`, refute a node when its *margin* is positive:

    sum(lam) + b.mu - nu*M + the least r.x within the node's fixings,  r = nu - A'lam - G'mu.

While only the first row of cells has fixings, the LP is the same under any order of the other rows.
It is then *folded*: one row stands for them all, and its multipliers are copied to each.

G has three kinds of rows. *Caps* bound from above the blocks into which a later coordinate cuts
row 0, or a column but the last, so their `mu` is not positive. Slabs of the later coordinates have
a floor. *Groups* are each cell of row 0, and the rest of each column. All are sums of *marginals*,
each of which counts one cell's words with one symbol at one later coordinate.

A table gives 3q + 1 *bounds*, which are all the values in b: the groups' counts, the floor, and the
caps of row 0 and of those columns.
"""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mwpy_apps.common.simd import rows, rows_by_lane
from mwpy_apps.footballpool.space import Array, Space
from mwpy_apps.footballpool.statements import PAIR_FORM

UNIT = 2**13
"""1, in the iterates."""
MULTIPLIER_UNIT = 2**14
MARGINAL_UNIT = 2**9
OBJECTIVE = 0.265
"""The cost of a word. It keeps the multipliers, and their sums over a ball, in range."""
# For cell 0, cell 1 and the others. Near the fixings a ball has few free words and a large
# multiplier. These steps converge only while many rows are slack, so `dive` watches for swings.
_PRIMAL_STEPS = 0.0, 0.5, 1.0
_COVER_STEPS = 10.3, 5.5, 2.4  # Times the square of a ball's size.
# The all-ones direction has by far the largest singular value. Taking this much of the row
# sum(x) = M out of each other row allows longer steps. For balls, caps and slabs.
_CENTRINGS = 0.35, 0.42, 0.84
_SIDE_STEPS = 1.5, 1.15, 0.41  # For caps, slabs and groups, times their squared norms.
# Filling in one small cell beside the root raises the bound far faster than spreading out. Under
# the hardest roots, though, its last words gain less than the best ones of the next cells. Row 0
# and column 0 must compete for that, since either can have a cell that is too large to fill in.
_CELL_1, _FIRST_ROW, _FIRST_COLUMN, _ELSEWHERE = 1.0, 0.6, 0.5, 0.05
_SIDE = np.dtype(
    [("step", "f4"), ("centring", "f4"), ("lowest", "f4"), ("highest", "f4"), ("bound", "u4")]
)


class Layout(NamedTuple):
    """Words go by tiles, which share all but their last coordinates. A word's ball is its cross
    within its own tile, and its own place in a few other tiles. A width of 1 suits any space."""

    near: Array
    """By tile: the first words of those other tiles. In a folded LP some come twice."""
    balls: Array
    groups: Array
    """By word: its ball, and its group."""
    weights: Array
    """By tile: how many it stands for."""
    primal_steps: Array
    cover_steps: Array
    """By tile, times 2^15."""
    marginals: Array
    """By tile: those that hold it whole, then the first of its rows' and of its columns'."""
    starts: Array
    members: Array
    """The marginals in row i of G, from starts[i] to starts[i + 1]."""
    holders: Array
    """By marginal: the rows of G that hold it, or a row past the last."""
    shares: Array
    """By marginal: whether it carries `nu`."""
    sides: Array
    """By row of G: its step and its centring, the range of its multiplier under a table, and which
    of the bounds it has. Without a table no multiplier is negative."""
    places: Array
    """For each multiplier of a certificate but `nu`: its word, or `words` plus its row of G."""
    preference: Array
    """By word: how much it is wanted for branching. A folded LP looks at row 0 and column 0."""
    fixable: int
    """The words below this can be fixed. A fixing past row 0 ends a fold."""
    first_slab: int
    first_group: int
    block: int
    """The words in a cell."""
    cover_centring: float
    most: int
    """The largest multiplier that cannot overflow 32 bits in a margin."""


class Lanes(NamedTuple):
    """One node in each lane. A row of an array is a vector."""

    x: Array
    lam: Array
    mu: Array
    bounds: Array
    """The bounds, at a point of the tables' hull; then M; then 1 if there are tables, or else 0."""
    damping: Array
    """What the primal steps are multiplied by."""
    memory: Array
    """The last mean's share in the next. Both are times 2^15."""
    free: Array
    """All bits set for a free word."""
    ahead: Array
    counts: Array
    """The marginals of `ahead`."""
    short_mu: Array
    prices: Array
    """By marginal: the sum of `mu` over its rows, less `nu`."""
    sampled_lam: Array
    sampled_mu: Array
    """Means of iterates."""
    exact_mu: Array
    slopes: Array
    """By bound: the sum of `exact_mu` over its rows."""
    exact_prices: Array
    costs: Array
    """r, exactly."""
    totals: Array
    """The margin without its terms in b and M; the same with r.x at the iterate; and what to add
    to `nu`, since a margin gains from it while r is noisy."""
    choices: Array
    """The word to branch on, as `branching` writes it."""
    lane_x: Array
    lane_lam: Array
    lane_free: Array
    lane_sampled_lam: Array
    """As [lane, word]. Between two rounds the nodes are here."""


def tile_width(space: Space) -> int:
    return 9 if space == Space(3, 6, 1) else 1


def make_layout(space: Space, form: str, *, folded: bool) -> Layout:
    symbols, width = space.symbols, tile_width(space)
    slab, block = space.words // symbols, space.words // symbols**2
    held_in = np.arange(symbols).clip(max=1 if folded else symbols)  # By row of cells.
    word_of = (held_in[:, None] * slab + np.arange(slab)).ravel()
    words = int(word_of.max()) + 1
    firsts = space.balls[:words:width]
    near = word_of[firsts[firsts // width != firsts[:, :1] // width].reshape(len(firsts), -1)]

    a_cell, cells = (space.matches - 2) * symbols, np.arange(0, words, width)[:, None] // block
    count = words // block * a_cell
    marginals = cells * a_cell + np.arange(0, a_cell, symbols) + space.digits[:words:width, 2:]
    if width == 1:  # Its one row and column go to a marginal that nothing reads, at a price of 0.
        marginals = np.column_stack([marginals, np.full((len(cells), 2), count)])
    caps, slabs, groups = kinds = _side_rows(space, held_in)
    members = [*caps, *slabs, *groups]
    holders = np.full((count + 1, 4), len(members))
    for number, held in enumerate(members):
        for marginal in set(held):
            holders[marginal, (holders[marginal] == len(members)).argmax()] = number

    row, column = space.digits[:, 0], space.digits[:, 1]
    kinds_of_cell = [(row == 0) & (column == 1), row == 0, column == 0]
    preference = np.select(kinds_of_cell, [_CELL_1, _FIRST_ROW, _FIRST_COLUMN], _ELSEWHERE)
    kind_of_tile = cells[:, 0].clip(max=2)
    return Layout(
        near=_indices(near),
        balls=_indices(word_of[space.balls[:words]]),
        groups=_indices((row.clip(max=1) * symbols + column)[:words]),
        weights=_indices(np.bincount(word_of)[::width]),
        primal_steps=_factors(np.array(_PRIMAL_STEPS)[kind_of_tile]),
        cover_steps=_factors(np.array(_COVER_STEPS)[kind_of_tile] / space.ball**2),
        marginals=_indices(marginals),
        starts=_indices(np.cumsum([0, *map(len, members)])),
        members=_indices(np.concatenate(members)),
        holders=_indices(holders),
        shares=np.append(np.arange(count) % a_cell < symbols, False),
        sides=_side_steps(space, form, kinds),
        places=_indices(np.r_[word_of, words + _side_places(space, form, kinds)]),
        preference=preference[: slab + block if folded else words].astype(np.float32),
        fixable=slab if folded else words,
        first_slab=len(caps),
        first_group=len(caps) + len(slabs),
        block=block,
        cover_centring=_CENTRINGS[0] * space.ball / space.words,
        most=min(2**15 - 1, 2**30 // (space.words * (space.ball + 3 * space.matches))),
    )


def _indices(values: Array) -> Array:
    """Unsigned, so that numba need not test them for wrapping around."""
    return np.ascontiguousarray(values, np.uint32)


def _factors(values: Array) -> Array:
    return np.asarray(np.minimum(values * 2**15, 2**15 - 1), np.int16)


def _side_rows(space: Space, held_in: Array) -> list[list[list[int]]]:
    """The caps, the slabs and the groups, each as its marginals."""
    symbols, a_cell = space.symbols, (space.matches - 2) * space.symbols
    every, ks = range(symbols), range(a_cell)

    def of(rows: Iterable[int], columns: Iterable[int], places: Iterable[int]) -> list[int]:
        product = itertools.product(rows, columns, places)
        return [(held_in[row] * symbols + column) * a_cell + k for row, column, k in product]

    # Caps on the other rows and on the last column would not shrink the tree.
    caps = [of([0], every, [k]) for k in ks]
    caps += [of(every, [column], [k]) for column in every[:-1] for k in ks]
    groups = [of(part, [column], every) for part in (every[:1], every[1:]) for column in every]
    return [caps, [of(every, every, [k]) for k in ks], groups]


def _side_steps(space: Space, form: str, kinds: list[list[list[int]]]) -> Array:
    symbols, inner, block = space.symbols, space.matches - 2, space.words // space.symbols**2
    kind = np.repeat([0, 1, 2], [len(each) for each in kinds])
    sizes = np.array([len(row) for each in kinds for row in each]) * block / symbols
    overlaps = np.array([2 * inner, inner, 1])[kind]  # The rows of its kind that hold one word.
    sides = np.zeros(len(kind), _SIDE)
    sides["step"] = np.array(_SIDE_STEPS)[kind] / (sizes * overlaps)
    # Groups share what the sum is off by. Otherwise their multipliers would take over `nu`, and
    # every open node would end with `lam` = 0, which is no start for a child.
    centrings = [*_CENTRINGS[1:], space.words / (space.words - block)]
    sides["centring"] = np.array(centrings)[kind] * sizes / space.words
    sides["lowest"] = np.array([-(form == PAIR_FORM), 0, -1])[kind]
    sides["highest"] = np.array([0, 1, 1])[kind]
    sides[-2 * symbols] = 0  # Cell 0 never moves.
    of_caps_and_slabs = np.repeat(2 * symbols + np.roll(range(symbols + 1), -1), inner * symbols)
    sides["bound"] = np.append(of_caps_and_slabs, range(2 * symbols))
    return sides


def _side_places(space: Space, form: str, kinds: list[list[list[int]]]) -> Array:
    """The row of G for each side row of a certificate, or a row past the last."""
    symbols = space.symbols
    first_slab, first_group, height = np.cumsum([len(each) for each in kinds])
    groups, slabs = np.arange(first_group, height), np.arange(first_slab, first_group)
    if form == PAIR_FORM:
        return np.concatenate([groups, range(first_slab), [height] * len(slabs), slabs])
    cells = groups.reshape(2, symbols).repeat([1, symbols - 1], axis=0).ravel()
    other_blocks = (math.comb(space.matches, 2) - 1) * symbols**2
    return np.concatenate([cells, [height] * other_blocks, slabs])


def make_lanes(space: Space, layout: Layout) -> Lanes:
    words = len(layout.near) * tile_width(space)
    sides, marginals, bounds = len(layout.sides), len(layout.holders), 3 * space.symbols + 1
    return Lanes(
        x=rows(words, np.int16),
        lam=rows(words, np.int16),
        mu=rows(sides + 1, np.float32),
        bounds=rows(bounds + 2, np.float32),
        damping=rows(1, np.int16),
        memory=rows(1, np.int16),
        free=rows(words, np.int16),
        ahead=rows(words, np.int16),
        counts=rows(marginals, np.int16),
        short_mu=rows(sides + 1, np.int16),
        prices=rows(marginals, np.int16),
        sampled_lam=rows(words, np.int16),
        sampled_mu=rows(sides + 1, np.float32),
        exact_mu=rows(sides + 2, np.int32),
        slopes=rows(bounds, np.int32),
        exact_prices=rows(marginals, np.int32),
        costs=rows(words, np.int32),
        totals=rows(3, np.int32),
        choices=rows(1, np.int32),
        lane_x=rows_by_lane(words, np.int16),
        lane_lam=rows_by_lane(words, np.int16),
        lane_free=rows_by_lane(words, np.int16),
        lane_sampled_lam=rows_by_lane(words, np.int16),
    )
