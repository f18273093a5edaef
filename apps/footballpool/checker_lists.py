"""The checker's lists, for the steps R, T and F: Lemmas 4 to 7 of docs/certificates.md."""

import functools
import hashlib
import itertools
import math

import numpy as np

from mwpy_apps.compiling import compiled
from mwpy_apps.footballpool.statements import FOLDED_AWAY, Array, require

MAX_LABELLED_TABLES = 3_000_000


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
def listed_tables(symbols: int, length: int, radius: int, size: int, least: int) -> Array:
    """Every oriented table with this least count in cell 0 that could cover, with its floor."""
    cells, block = symbols**2, symbols ** (length - 2)
    spare = size - cells * least
    require(spare >= 0, "the blocks hold more than the code")
    labelled = math.comb(spare + cells - 2, spare)
    require(labelled <= MAX_LABELLED_TABLES, "too many tables")
    plane, weights = digits_of(symbols, 2), np.count_nonzero(digits_of(symbols, length - 2), axis=1)
    distances = (plane[:, None] != plane).sum(axis=2)
    reach = (distances[:, :, None] + weights <= radius).sum(axis=2)
    beside = (distances[0] == 1).astype(np.int64)
    images = _equivalences(symbols, 2, list(itertools.permutations(range(symbols))))
    first = np.array([least] * (cells - 1) + [least + spare])
    found = np.empty((labelled, cells), np.uint8)
    tables = found[: _list_tables(first, block, reach, beside, images, found)]
    crossing, top = tables @ beside + 2 * least, symbols * (least + 1)
    floors = np.full(len(tables), top)
    for tied in range(1, symbols + 1):
        slab = top - tied
        floors[tied * np.maximum(crossing - slab, slab) + (symbols - tied) * slab <= size] = slab
    return np.column_stack([tables, floors]).astype(np.uint8)


@functools.lru_cache(16)
def folded_tables(symbols: int, length: int, radius: int, size: int, least: int) -> Array:
    tables = listed_tables(symbols, length, radius, size, least).copy()
    for cell in range(2 * symbols, symbols**2):
        tables[:, symbols + cell % symbols] += tables[:, cell]  # At most 2 * 81 or 3 * 16.
        tables[:, cell] = FOLDED_AWAY
    distinct = b"".join(sorted({table.tobytes() for table in tables}))
    return np.frombuffer(distinct, np.uint8).reshape(-1, symbols**2 + 1).copy()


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
    table: Array, block: int, reach: Array, beside: Array, images: Array, found: Array
) -> int:
    """Go from the first table to consider through all, in order, and keep the listed ones."""
    count, least, last = 0, table[0], len(table) - 1
    while True:
        if _is_listed(table, block, reach, beside, images):
            for cell in range(len(table)):
                found[count, cell] = table[cell]
            count += 1
        # The last cell with spare words gives one to the cell before, and the rest to the end.
        giver = last
        while giver > 1 and table[giver] == least:
            giver -= 1
        if giver == 1:
            return count
        rest = table[giver] - 1
        table[giver - 1] += 1
        table[giver] = least
        table[last] = rest


@compiled(inline="always")
def _is_listed(table: Array, block: int, reach: Array, beside: Array, images: Array) -> bool:
    cells = len(table)
    for cell in range(cells):
        covered = 0
        for other in range(cells):
            covered += reach[cell, other] * table[other]
        if table[cell] > block or covered < block:
            return False
    for image in range(len(images)):
        lead = table[images[image, 0]] - table[0]  # The first difference that is not 0.
        if lead == 0:
            for cell in range(cells):
                lead += beside[cell] * (table[images[image, cell]] - table[cell])
            for cell in range(cells):
                lead = lead or table[images[image, cell]] - table[cell]
        if lead < 0:
            return False
    return True
