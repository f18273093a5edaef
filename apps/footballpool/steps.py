"""A search's tree as a piece of a certificate. docs/certificates.md gives the format."""

import struct
import zlib
from collections.abc import Iterable

import numpy as np

from mwpy_apps.common.compiling import compiled
from mwpy_apps.footballpool.cases import Case
from mwpy_apps.footballpool.space import Array, Space, places

OPEN, BLOCKS, TABLES = b"O", b"S", b"T"
_UNSET = 2**32 - 1


def roots_step(roots: Array) -> bytes:
    return struct.pack("<cI", b"R", len(roots)) + roots.tobytes()


def deal_step(part: int, parts: int) -> bytes:
    return struct.pack("<cII", b"D", part, parts)


def part_step(start: int, stop: int) -> bytes:
    return struct.pack("<cII", b"P", start, stop)


def bound_step(left: int) -> bytes:
    return struct.pack("<cI", b"L", left)


def branch_step(word: int, witnesses: Array) -> bytes:
    """`witnesses` are rows of `spelled`."""
    return struct.pack("<cHH", b"B", word, len(witnesses)) + witnesses.tobytes()


def spelled(space: Space, maps: Array) -> Array:
    """Each equivalence as the `order` and `renaming` that `Space.image` takes, in one row."""
    axes = np.outer(places(space.symbols, space.matches), np.arange(space.symbols))
    moved = space.digits[maps[:, axes]]  # [map, coordinate, symbol, coordinate of the image]
    order = (moved[:, :, 0] != moved[:, :, 1]).argmax(axis=1)
    renaming = moved[np.arange(len(maps))[:, None], order, :, np.arange(space.matches)]
    return np.hstack([order, renaming.reshape(len(maps), axes.size)]).astype(np.uint8)


class PieceWriter:
    """It keeps its buffer, since fresh memory for each piece would cost more than its check."""

    def __init__(self) -> None:
        self._buffer = np.empty(0, np.uint8)

    def write(self, starts: Iterable[Case]) -> memoryview:
        """The trees below these cases, valid until the next call. Empty if none was settled."""
        text, multipliers = [], []
        for start in starts:
            if not start.step:
                continue
            text.append(_statement(start))
            stack = [start]
            while stack:
                case = stack.pop()
                text.append(case.step or OPEN)
                stack += reversed(case.children)
                if case.multipliers is not None:
                    multipliers.append(case.multipliers)
        if not text:
            return memoryview(b"")
        trees, plane = b"".join(text), sum([rows.size for rows in multipliers])
        length, at = 4 + 2 * plane + len(trees), 4
        if length > len(self._buffer):
            self._buffer = np.empty(2 * length, np.uint8)
        data = self._buffer.data[:length]
        struct.pack_into("<I", data, 0, plane and plane // multipliers[0].shape[-1])
        for rows in multipliers:
            at = _split(rows.ravel(), self._buffer, at, plane)
        data[length - len(trees) :] = trees
        return data


def deflated(piece: memoryview) -> bytes:
    # Looking for repeats in the multipliers would take longer than the search.
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    return packer.compress(piece) + packer.flush()


@compiled
def _split(entries: Array, buffer: Array, at: int, plane: int) -> int:
    """Write their low bytes from `at` on, and their high bytes a plane later."""
    low, high = buffer[at:], buffer[at + plane :]
    for place in range(len(entries)):
        low[place], high[place] = entries[place] & 255, entries[place] >> 8
    return at + len(entries)


def _statement(case: Case) -> bytes:
    lists = [case.roots, case.tables, case.fixings]
    numbers = [case.size, _UNSET if case.least is None else case.least, case.depth]
    numbers += [_UNSET if rows is None else len(rows) for rows in lists]
    return struct.pack("<6I", *numbers) + b"".join(r.tobytes() for r in lists if r is not None)
