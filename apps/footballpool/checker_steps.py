"""The checker's compiled steps, P, L and B: Lemmas 7 to 10 of docs/certificates.md.

Lists of roots and of tables are transposed here, as [byte of a row, row], so that loops over the
rows vectorise. numba checks no index, so each one that comes from a piece is tested before its use.
The caller has tested that the multipliers are all there, and that the statement is well formed.
"""

from typing import NamedTuple

import numpy as np

from mwpy_apps.common.compiling import compiled
from mwpy_apps.footballpool.statements import FREE, ONE, ZERO, Array

LANES = 128  # Rows of multipliers that are priced side by side.
TERMS_A_BATCH = 8
STATEMENT_BYTES = 500  # What a waiting statement takes besides its lists.

COMPLAINTS = (
    "",
    "the piece ends where a step should follow",
    "a part is empty",
    "a bound has no multipliers",
    "the inequality leaves {}, not {}",
    "a step for one root is taken on several",
    "word {} is not free",
    "a witness is not an equivalence that keeps the first two coordinates",
    "a witness does not keep the statement",
)
_SOUND, _ENDS, _EMPTY, _NO_ROW, _LEAVES, _SEVERAL, _NOT_FREE, _NO_MAP, _NOT_KEPT = range(9)
_P, _L, _B = b"PLB"


class Layout(NamedTuple):
    """The space, and room to work in."""

    symbols: int
    length: int
    keeps_row_0: bool  # Whether a witness must.
    terms: Array  # [word, batch, 8]: the entries in its cost, padded with the row of zeros.
    lowering: int  # The batches that lower a cost. The later ones raise it.
    bounds: Array  # [(a table's bytes, M, s), side row]: each b is linear in those.
    no_table: Array  # Times s, the table of a statement that has none.
    groups: Array  # By word: its group's byte in a table.
    unfixed: Array  # The marks of a statement without fixings.
    multipliers: Array  # uint16 [lane, entry]
    lanes: Array  # The same as [entry, lane], and then one row of zeros.
    sums: Array  # int32 [word, lane]
    costs: Array  # The same as [lane, word].


@compiled
def walk(
    layout: Layout,
    data: Array,
    at: int,
    used: int,
    size: int,
    least: int,
    root: Array,
    tabled: bool,
    start: tuple[int, Array, Array],
    room: int,
) -> tuple[list[tuple[int, Array, Array]], int, int, tuple[int, int, int]]:
    """Take steps from `data[at]` on, until the tree below `start` ends, another kind of step comes,
    a step is unsound, or the waiting statements take more than `room` bytes.

    A statement is its depth, its rows and its fixings, which are empty if not set. If `tabled`, the
    rows are tables under `root`, and otherwise they are roots.

    Returns the statements that wait, the next one last; `at`; the rows
    of multipliers `used`; and a complaint about the next statement, with two numbers for its text.
    """
    count = _number(data, 0, 4)
    symbols, length, unfixed = layout.symbols, layout.length, layout.unfixed
    slopes = np.empty(len(layout.bounds), np.int64)
    # No statement below has more rows than the first.
    gains, flags = np.empty(start[1].shape[1], np.int64), np.empty(start[1].shape[1], np.bool_)
    stack = [start]
    while stack and room >= 0 and at < len(data):
        depth, rows, fixings = stack[-1]
        step, members = data[at], rows.shape[1]
        marks = fixings if len(fixings) else unfixed
        if step != _P and step != _L and step != _B:
            break
        if at + (9 if step == _P else 5) > len(data):
            return stack, at, used, (_ENDS, 0, 0)
        if step == _P:
            first, stop = _number(data, at + 1, 4), _number(data, at + 5, 4)
            if not (first < stop <= members and stop - first < members):
                return stack, at, used, (_EMPTY, 0, 0)
            for member in range(members):
                flags[member] = not first <= member < stop
            stack[-1] = depth + 1, _chosen(rows, flags, members - stop + first), fixings
            for member in range(members):
                flags[member] = not flags[member]
            stack.append((depth + 1, _chosen(rows, flags, stop - first), fixings))
            room -= STATEMENT_BYTES + len(fixings)
            at += 9
        elif step == _L:
            if used == count:
                return stack, at, used, (_NO_ROW, 0, 0)
            if used % LANES == 0:
                _price(layout, data, used, count)
            row, costs = layout.multipliers[used % LANES], layout.costs[used % LANES]
            _find_slopes(layout.bounds, row[len(marks) :], slopes)
            shared = (
                _shared_margin(row, costs, size, marks) + slopes[-2] * size + slopes[-1] * least
            )
            if tabled:
                for place in range(len(root)):
                    shared += costs[root[place]]
                _table_gains(slopes, rows, gains)
            else:
                for byte in range(len(layout.no_table)):
                    shared += slopes[byte] * layout.no_table[byte] * least
                _root_gains(costs, rows, gains)
            left = 0
            for member in range(members):
                flags[member] = shared + gains[member] <= 0
                left += flags[member]
            if left != _number(data, at + 1, 4):
                return stack, at, used, (_LEAVES, left, _number(data, at + 1, 4))
            if left:
                stack[-1] = depth + 1, _chosen(rows, flags, left), fixings
            else:
                stack.pop()
                room += STATEMENT_BYTES + len(fixings)
            room += (members - left) * len(rows)
            at, used = at + 5, used + 1
        else:
            word, witnesses = _number(data, at + 1, 2), _number(data, at + 3, 2)
            if members > 1 and not tabled:
                return stack, at, used, (_SEVERAL, 0, 0)
            if word >= len(marks) or marks[word] != FREE:
                return stack, at, used, (_NOT_FREE, word, 0)
            taken, refused = marks.copy(), marks.copy()
            taken[word], refused[word] = ONE, ZERO
            at += 5
            for _ in range(witnesses):
                end = at + length * (1 + symbols)
                if end > len(data):
                    return stack, at, used, (_ENDS, 0, 0)
                image = _image(symbols, length, data[at:end], len(marks))
                if len(image) == 0:
                    return stack, at, used, (_NO_MAP, 0, 0)
                if not _keeps(layout, data[at:end], image, root, tabled, rows, marks):
                    return stack, at, used, (_NOT_KEPT, 0, 0)
                refused[image[word]] = ZERO
                at = end
            stack[-1] = depth + 1, rows, refused
            stack.append((depth + 1, rows, taken))
            room -= STATEMENT_BYTES + rows.size + 2 * len(marks) - len(fixings)
    return stack, at, used, (_SOUND, 0, 0)


@compiled
def _number(data: Array, at: int, width: int) -> int:
    number = np.int64(0)
    for place in range(width):
        number += np.int64(data[at + place]) << 8 * place
    return int(number)


@compiled
def _chosen(rows: Array, flags: Array, count: int) -> Array:
    """The `count` rows whose flags are set."""
    chosen, filled = np.empty((len(rows), count), np.uint8), 0
    for row in range(rows.shape[1]):
        if flags[row]:
            for place in range(len(rows)):
                chosen[place, filled] = rows[place, row]
            filled += 1
    return chosen


@compiled
def _price(layout: Layout, data: Array, first: int, count: int) -> None:
    """Read the next rows of multipliers, one to a lane, and find every word's reduced cost.

    A word has fewer than 800 terms, each below 2^16, so a cost fits 32 bits.
    """
    multipliers, lanes, sums, terms = layout.multipliers, layout.lanes, layout.sums, layout.terms
    width, filled = multipliers.shape[1], min(LANES, count - first)
    for lane in range(filled):
        low, high = data[4 + (first + lane) * width :], data[4 + (count + first + lane) * width :]
        for entry in range(width):
            multipliers[lane, entry] = low[entry] + 256 * high[entry]
    for entry in range(width):
        for lane in range(filled):
            lanes[entry, lane] = multipliers[lane, entry]
    for word in range(len(terms)):
        for lane in range(filled):
            sums[word, lane] = lanes[-2, lane]  # nu
        for batch in range(terms.shape[1]):
            a, b, c, d, e, f, g, h = terms[word, batch]
            sign = np.int32(-1 if batch < layout.lowering else 1)
            for lane in range(filled):
                some = lanes[a, lane] + lanes[b, lane] + lanes[c, lane] + lanes[d, lane]
                more = lanes[e, lane] + lanes[f, lane] + lanes[g, lane] + lanes[h, lane]
                sums[word, lane] += sign * np.int32(some + more)
    costs = layout.costs
    for lane in range(filled):
        for word in range(len(terms)):
            costs[lane, word] = sums[word, lane]


@compiled
def _find_slopes(bounds: Array, mu: Array, slopes: Array) -> None:
    """What the side rows' terms gain from each byte of a table, from M and from s."""
    for at in range(len(bounds)):
        slope = np.int64(0)
        for side in range(bounds.shape[1]):
            slope += np.int64(bounds[at, side]) * mu[side]
        slopes[at] = slope


@compiled
def _shared_margin(row: Array, costs: Array, size: int, marks: Array) -> int:
    """The margin without the root and the side rows. It is far inside 64 bits: 2,000 terms below
    2^26."""
    words = len(marks)
    margin = -size * np.int64(row[-1])
    for word in range(words):
        margin += row[word]
    for word in range(words):
        cost, mark = np.int64(costs[word]), marks[word]
        margin += cost * (mark == ONE) + min(cost, 0) * (mark == FREE)
    return int(margin)


@compiled
def _root_gains(costs: Array, roots: Array, gains: Array) -> None:
    """What each root adds to the margin. Up to 81 costs above -2^26 need 64 bits."""
    for member in range(roots.shape[1]):
        gains[member] = 0
    for place in range(len(roots)):
        for member in range(roots.shape[1]):
            gains[member] += costs[roots[place, member]]


@compiled
def _table_gains(slopes: Array, tables: Array, gains: Array) -> None:
    """What each table adds to the margin."""
    for member in range(tables.shape[1]):
        gains[member] = 0
    for byte in range(len(tables)):
        for member in range(tables.shape[1]):
            gains[member] += slopes[byte] * tables[byte, member]


@compiled
def _image(symbols: int, length: int, witness: Array, words: int) -> Array:
    """Where a witness sends each word. Empty unless it is an equivalence of the allowed kind."""
    image = np.zeros(words, np.int64)
    targets = np.zeros(length, np.int64)  # The coordinate of the image that each one goes to.
    sources = 0
    for target in range(length):
        source, names = witness[target], 0
        for symbol in range(symbols):
            names |= 1 << min(witness[length + target * symbols + symbol], symbols)
        if source >= length or (source < 2) != (target < 2) or names != 2**symbols - 1:
            return image[:0]
        sources |= 1 << source
        targets[source] = target
    if sources != 2**length - 1:
        return image[:0]
    known = 1  # From the images of the words' last k coordinates to those of the last k + 1.
    for source in range(length - 1, -1, -1):
        target = targets[source]
        for symbol in range(symbols - 1, -1, -1):
            value = witness[length + target * symbols + symbol] * symbols ** (length - 1 - target)
            for rest in range(known):
                image[symbol * known + rest] = image[rest] + value
        known *= symbols
    return image


@compiled
def _keeps(
    layout: Layout,
    witness: Array,
    image: Array,
    root: Array,
    tabled: bool,
    rows: Array,
    marks: Array,
) -> bool:
    marks = marks.copy()
    for place in range(len(root)):
        marks[root[place] if tabled else rows[place, 0]] = ONE
    kept = not layout.keeps_row_0 or witness[0] == witness[layout.length] == 0
    for word in range(len(marks)):
        kept &= marks[image[word]] == marks[word]
    if tabled:
        for word in range(0, len(marks), len(marks) // layout.symbols**2):  # One of each cell.
            group, other = layout.groups[word], layout.groups[image[word]]
            for member in range(rows.shape[1]):
                kept &= rows[other, member] == rows[group, member]
    return kept
