"""Count tables: how many codewords begin with each prefix, refined one coordinate at a time.

A table of level m has one cell for each choice of m coordinates. Its children split it into one
*layer* for each symbol of a further coordinate, and lie in memory layer after layer. The tables of
the last level are the codes.

Isomorphs are rejected by orderly generation. Tables are compared by their level-1 ancestors, then
by those of level 2, and so on, and only the greatest of each class is kept. The parent of such a
table is again the greatest of its class, so no list of earlier tables is needed.
"""

from collections.abc import Iterator

import numpy as np

from mwpy_apps.common.compiling import compiled
from mwpy_apps.footballpool.space import Array, Space, ball_size, digits_of

_CHILDREN_A_CALL = 64
_WORK_A_CALL = 20_000_000  # Array elements touched, roughly.
_WORK_A_TEST = 20_000_000


class Refiner:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._levels: dict[int, tuple[Array, Array, Array]] = {}

    def refine(self, table: Array, cursor: Array | None = None) -> tuple[Array, Array | None]:
        """Return some of a table's children, and the cursor for the rest or None if none is left.

        One call takes some milliseconds at most.
        """
        symbols = self._space.symbols
        digits, own, other = self._level(len(table))
        support = np.flatnonzero(table)
        distances = np.count_nonzero(digits[support, None] != digits, axis=2)
        room = self._space.words // (len(table) * symbols)
        needs = (room - table[support] @ other[distances]).astype(np.int32)
        values = np.full((symbols - 1) * len(support), -1, np.int32)
        if cursor is not None:
            values[:] = cursor
        children = np.zeros((_CHILDREN_A_CALL, symbols * len(table)), np.int32)
        level = digits.shape[1] + 1
        count, finished = _split(
            table, support, own[distances], needs, room, symbols, level, values, children
        )
        return children[:count].copy(), None if finished else values

    def classes(self, size: int, level: int) -> Iterator[Array]:
        """One table of each class, for codes of `size` words."""
        if level == 0:
            yield np.array([size], np.int32)
            return
        for parent in self.classes(size, level - 1):
            children, cursor = self.refine(parent)
            yield from children
            while cursor is not None:
                children, cursor = self.refine(parent, cursor)
                yield from children

    def _level(self, cells: int) -> tuple[Array, Array, Array]:
        """The cells' digits, and how many words of a child's cell one codeword covers.

        That depends on the distance between the parent's cells. `other` holds for a codeword in
        another layer, and `own` is the further gain from one in the same layer.
        """
        if cells not in self._levels:
            symbols, radius = self._space.symbols, self._space.radius
            level = round(np.log(cells) / np.log(symbols))
            rest = self._space.matches - level - 1
            balls = [ball_size(symbols, rest, radius - d) for d in range(level + 2)]
            covered = np.array(balls, np.int32)
            digits = digits_of(symbols, level).astype(np.uint8)
            self._levels[cells] = digits, covered[:-1] - covered[1:], covered[1:]
        return self._levels[cells]


@compiled
def _split(
    table: Array,
    support: Array,
    gains: Array,
    needs: Array,
    room: int,
    symbols: int,
    level: int,
    values: Array,
    children: Array,
) -> tuple[int, bool]:
    """Enumerate layers in falling lexicographic order, each cell's values from high to low.

    `values` has an entry for each nonempty cell of each layer but the last, and -1 where none is
    chosen yet. On entry it says where to go on, and on return where to go on next time.
    """
    cells, width = len(table), len(support)
    left = np.empty((symbols, width), np.int32)  # For this layer and the later ones.
    # By how much a row can still be exceeded: in this layer, and in the later ones together.
    spare = np.empty((symbols, cells), np.int32)
    spare_later = np.empty((symbols, cells), np.int32)
    tied = np.zeros(len(values) + 1, np.bool_)  # With the layer before, so far.
    applied = np.zeros(len(values), np.bool_)
    for cell in range(width):
        left[0, cell] = table[support[cell]]
    count = work = at = 0
    replaying = entering = True
    while at >= 0:
        layer, cell = at // width, at % width
        later = symbols - 1 - layer
        if entering and cell == 0:
            tied[at] = layer > 0
            for row in range(cells):
                total = 0
                for other in range(width):
                    total += gains[other, row] * left[layer, other]
                spare[layer, row] = total - needs[row]
                spare_later[layer, row] = total - later * max(needs[row], 0)
            work += cells * width
        here = left[layer, cell]
        if applied[at]:
            applied[at] = False
            kept, passed = values[at], np.int32(here - values[at])
            for row in range(cells):
                spare[layer, row] += gains[cell, row] * passed
                spare_later[layer, row] += gains[cell, row] * kept
        if not entering:
            values[at] -= 1
        elif not replaying or values[at] < 0:
            replaying = False
            values[at] = min(here, room, values[at - width] if tied[at] else room)
        entering = False
        if values[at] < max(here - later * room, 0):
            values[at] = -1
            replaying = False
            at -= 1
            continue
        if not replaying and (count == len(children) or work > _WORK_A_CALL):
            return count, False
        applied[at] = True
        kept, passed = values[at], np.int32(here - values[at])
        signs = np.int32(0)
        for row in range(cells):
            spare[layer, row] -= gains[cell, row] * passed
            spare_later[layer, row] -= gains[cell, row] * kept
            signs |= spare[layer, row] | spare_later[layer, row]
        work += cells + 50
        left[layer + 1, cell] = passed
        if signs >= 0 and at + 1 < len(values):
            tied[at + 1] = tied[at] and kept == values[at - width]
            at += 1
            entering = True
            continue
        replaying = False
        if signs >= 0:
            for other in range(width):
                for each in range(symbols - 1):
                    children[count, each * cells + support[other]] = values[each * width + other]
                children[count, (symbols - 1) * cells + support[other]] = left[symbols - 1, other]
            greatest, effort = _is_greatest(children[count], symbols, level)
            count += greatest
            work += effort
    return count, True


@compiled
def _is_greatest(table: Array, symbols: int, level: int) -> tuple[bool, int]:
    """Whether no equivalence gives a greater table, and the work that it took to tell.

    An image is built by choosing a coordinate, then the symbol for each of its layers, then the
    next coordinate. A test that takes too long says yes, which only repeats some work.
    """
    size = len(table)
    # At depth d: `wanted` is the table's own ancestor of level d + 1, `found` is the image's
    # before its layers are ordered, and `prefix` is where the choices so far send each cell.
    wanted = np.zeros((level, size), np.int32)
    found = np.empty((level, size), np.int32)
    prefix = np.zeros((level + 1, size), np.int32)
    digits = np.empty((level, size), np.int32)
    counts = np.empty(size, np.int32)
    widths = np.empty(level, np.int32)
    filled = 0
    for cell in range(size):
        if table[cell]:
            rest, width, low = cell, 1, 0
            for depth in range(level):
                widths[depth] = width
                digits[depth, filled] = rest % symbols
                low += rest % symbols * width
                wanted[depth, low] += table[cell]
                rest //= symbols
                width *= symbols
            counts[filled] = table[cell]
            filled += 1
    stride = symbols + 1
    choice = np.full(level * stride + 1, -1, np.int32)
    rank = np.empty(symbols, np.int32)
    work, at = 30 * filled * level + size * level, 0
    while at >= 0 and work < _WORK_A_TEST:
        depth, layer = at // stride, at % stride - 1
        if depth == level:
            # An automorphism. Below its first choice that is not the identity's, all is as it was
            # below the identity's, which came first.
            first = 0
            while first < at - 1 and choice[first] == (
                first % stride - 1 if first % stride else first // stride
            ):
                first += 1
            while at > first:
                choice[at] = -1
                at -= 1
            continue
        choice[at] += 1
        picked, width = choice[at], widths[depth]
        work += 20
        if picked == (level if layer < 0 else symbols):
            choice[at] = -1
            at -= 1
            continue
        taken = False
        if layer < 0:
            for earlier in range(depth):
                taken |= choice[earlier * stride] == picked
            if not taken:
                for cell in range(width * symbols):
                    found[depth, cell] = 0
                for cell in range(filled):
                    found[depth, digits[picked, cell] * width + prefix[depth, cell]] += counts[cell]
                work += width * symbols + 4 * filled
                at += 1
            continue
        for earlier in range(at - layer, at):
            taken |= choice[earlier] == picked
        if taken:
            continue
        difference = 0
        for cell in range(width):
            difference = found[depth, picked * width + cell] - wanted[depth, layer * width + cell]
            if difference:
                break
        if difference > 0:
            return False, work
        if difference == 0:
            if layer == symbols - 1:
                for each in range(symbols):
                    rank[choice[at - layer + each]] = each
                coordinate = choice[depth * stride]
                for cell in range(filled):
                    step = rank[digits[coordinate, cell]] * width
                    prefix[depth + 1, cell] = prefix[depth, cell] + step
            at += 1
    return True, work
