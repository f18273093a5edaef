"""The checker's lists, for the steps R and T: Lemmas 4 to 6 and 13 of docs/certificates.md."""

import functools
import hashlib
import itertools
import math

import numpy as np

from mwpy_apps.common.compiling import compiled
from mwpy_apps.footballpool.statements import PAIR_FORM, Array, require

MAX_LISTING_STEPS = 2**28


def digits_of(symbols: int, length: int) -> Array:
    """One row of coordinates for each word."""
    return np.array(list(itertools.product(range(symbols), repeat=length)))


def check_roots(symbols: int, length: int, roots: Array) -> None:
    """Roots are complete if they are of different classes and the classes' sizes add up."""
    (count, least), block = roots.shape, symbols ** (length - 2)
    require((roots < block).all() and (roots[:, 1:] > roots[:, :-1]).all(), "a bad root")
    covered = count  # The empty root's class has one member.
    if least:
        # A set's label is the sum of its words' labels, and a class is known by the greatest
        # label of its members that hold word 0. Labels that clash can only cause a rejection:
        # they merge classes, or swell a stabiliser and so shrink the total.
        shifts, labels = _shifts_and_labels(symbols, length - 2)
        names, stabilisers = np.zeros(count, np.int64), np.zeros(count, np.int64)
        _name_classes(roots, shifts, labels, names, stabilisers)
        require(np.diff(np.sort(names)).all(), "two roots are equivalent")
        covered = int((labels.size // stabilisers).sum())
    whole = math.comb(block, least)
    require(covered == whole, f"the roots stand for {covered} of the {whole} possible blocks")


@functools.lru_cache(16)
def listed_tables(
    symbols: int, length: int, radius: int, size: int, least: int, form: str
) -> Array:
    """Every oriented table with `least` in cell 0 that could cover, with its floor."""
    require(size >= symbols**2 * least, "the blocks hold more than the code")
    plane, weights = digits_of(symbols, 2), np.count_nonzero(digits_of(symbols, length - 2), axis=1)
    distances = (plane[:, None] != plane).sum(axis=2)
    reach = (distances[:, :, None] + weights <= radius).sum(axis=2)
    images = _equivalences(symbols, 2, list(itertools.permutations(range(symbols))))
    cells, groups = np.eye(symbols**2, dtype=np.int64), group_cells(symbols)
    in_row, in_column = plane.T == 0
    if form == PAIR_FORM:
        # This key takes the last cell of row 0 for its largest. That is so in the least image.
        keys = np.vstack([cells[: symbols - 1].sum(axis=0), in_row, groups])
    else:
        keys = np.vstack([cells[0], distances[0] == 1, cells])
    found, is_whole = _list_tables(
        size, least, form == PAIR_FORM, len(weights), reach, images, keys
    )
    require(is_whole, "too many tables")
    tables = np.array(found, np.int64).reshape(-1, symbols**2)
    if form == PAIR_FORM:
        light, total = (tables @ keys[:2].T).T
        floors = np.minimum(total, -(-symbols * (light + 1) // (symbols - 1)))
        tables = tables @ groups.T
    else:
        crossing, top = tables @ in_row + tables @ in_column, symbols * (least + 1)
        floors = np.full(len(tables), top)
        for tied in range(1, symbols + 1):
            slab = top - tied
            fits = tied * np.maximum(crossing - slab, slab) + (symbols - tied) * slab <= size
            floors[fits] = slab
    return np.unique(np.column_stack([tables, floors]).astype(np.uint8), axis=0)


def group_cells(symbols: int) -> Array:
    """By [group, cell]: 1 if the group holds the cell. The groups are those of the pair form."""
    row, column = digits_of(symbols, 2).T
    return np.eye(2 * symbols, dtype=np.int64)[:, (row > 0) * symbols + column]


def _equivalences(symbols: int, length: int, renamings: list[tuple[int, ...]]) -> Array:
    """Where each word goes, for each order of the coordinates and these renamings of each."""
    digits, coordinates = digits_of(symbols, length), np.arange(length)
    names = np.array(list(itertools.product(renamings, repeat=length)))
    orders = itertools.permutations(range(length))
    moved = np.concatenate([names[:, coordinates, digits[:, order]] for order in orders])
    images: Array = moved @ symbols ** coordinates[::-1]
    return np.ascontiguousarray(images)


@functools.cache
def _shifts_and_labels(symbols: int, length: int) -> tuple[Array, Array]:
    """Each equivalence is, in one way, a shift of a word to 0 and then a turn, which keeps 0.

    Returns the shifted words by [word to become 0, word], and the labels by [word, turn].
    """
    digits = digits_of(symbols, length)
    shifts = (digits - digits[:, None]) % symbols @ symbols ** np.arange(length)[::-1]
    keeping = [(0, *rest) for rest in itertools.permutations(range(1, symbols))]
    # Of 56 bits, so that those of a whole block add up to less than 2^63.
    labels = np.frombuffer(hashlib.shake_128(b"").digest(8 * len(digits)), "<u8") >> 8
    turned = labels[_equivalences(symbols, length, keeping)]
    return shifts, np.ascontiguousarray(turned.T, np.int64)


@compiled
def _name_classes(roots: Array, shifts: Array, labels: Array, names: Array, ties: Array) -> None:
    """Find each root's greatest label, and how many equivalences give it."""
    count, least = roots.shape
    turns = labels.shape[1]
    sums = np.empty(least * turns, np.int64)
    for row in range(count):
        sums[:] = 0
        for pivot in range(least):
            own = sums[pivot * turns :]
            for place in range(least):
                turned = labels[shifts[roots[row, pivot], roots[row, place]]]
                for turn in range(turns):
                    own[turn] += turned[turn]
        greatest = tied = 0
        for each in range(len(sums)):
            greatest = max(greatest, sums[each])
        for each in range(len(sums)):
            tied += sums[each] == greatest
        names[row], ties[row] = greatest, tied


@compiled
def _list_tables(
    size: int, least: int, is_pair: bool, block: int, reach: Array, images: Array, keys: Array
) -> tuple[list[int], bool]:
    """The listed tables' cells in one list, and whether the steps were enough to find them all."""
    cells, symbols = len(reach), round(len(reach) ** 0.5)
    table, found, at = np.zeros(cells, np.int64), [0][:0], 1
    table[0], table[1] = least, least - 1
    for _ in range(MAX_LISTING_STEPS):
        table[at] += 1
        left = size - _sum(table, 0, at + 1)
        if is_pair:  # By rule 2 row 0 never falls, and no other row or column is lighter.
            light = _sum(table, 0, min(at + 1, symbols - 1))
            needed = (symbols - 1 - at // symbols) * (light + light // (symbols - 1))
        else:
            needed = (cells - 1 - at) * least
        if table[at] > block or left < needed:
            at -= 1
            if at == 0:
                return found, True
        elif is_pair and _ends_a_lighter_line(table, at, symbols, light):
            continue
        elif at == cells - 2:
            table[cells - 1] = left
            if left <= block and _is_listed(table, block, reach, images, keys):
                found.extend(table)
        else:
            at += 1
            table[at] = (table[at - 1] * (at < symbols) if is_pair else least) - 1
    return found, False


@compiled(_nrt=False)
def _sum(table: Array, start: int, stop: int) -> int:
    total = 0
    for cell in range(start, stop):
        total += table[cell]
    return total


@compiled(_nrt=False)
def _ends_a_lighter_line(table: Array, at: int, symbols: int, light: int) -> bool:
    for step, ends in (1, at % symbols == symbols - 1), (symbols, at >= len(table) - symbols):
        total = largest = 0
        for back in range(symbols * ends):
            total, largest = total + table[at - back * step], max(largest, table[at - back * step])
        if ends and total - largest < light:
            return True
    return False


@compiled(_nrt=False)
def _is_listed(table: Array, block: int, reach: Array, images: Array, keys: Array) -> bool:
    cells = len(table)
    for cell in range(cells):
        covered = 0
        for other in range(cells):
            covered += reach[cell, other] * table[other]
        if covered < block:
            return False
    for image in range(len(images)):
        for key in range(len(keys)):
            lead = 0
            for cell in range(cells):
                lead += keys[key, cell] * (table[images[image, cell]] - table[cell])
            if lead < 0:
                return False
            if lead > 0:
                break
    return True
