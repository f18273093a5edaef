"""A search's tree as a piece of a certificate. docs/certificates.md gives the format."""

import struct
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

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


def branch_step(space: Space, word: int, witnesses: Array) -> bytes:
    return struct.pack("<cHH", b"B", word, len(witnesses)) + spelled(space, witnesses).tobytes()


def spelled(space: Space, maps: Array) -> Array:
    """Each equivalence as the `order` and `renaming` that `Space.image` takes, in one row."""
    axes = np.outer(places(space.symbols, space.matches), np.arange(space.symbols))
    moved = space.digits[maps[:, axes]]  # [map, coordinate, symbol, coordinate of the image]
    order = (moved[:, :, 0] != moved[:, :, 1]).argmax(axis=1)
    renaming = moved[np.arange(len(maps))[:, None], order, :, np.arange(space.matches)]
    return np.hstack([order, renaming.reshape(len(maps), axes.size)]).astype(np.uint8)


def piece(starts: Iterable[Case], *, compressed: bool = True) -> bytes:
    """The trees below these cases. Empty if none of them was settled."""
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
        return b""
    matrix = np.vstack(multipliers) if multipliers else np.zeros((0, 0), np.uint16)
    planes = matrix.astype(np.uint8), (matrix >> 8).astype(np.uint8)
    # Looking for repeats in the multipliers would take longer than the search.
    packer = zlib.compressobj(-1 if compressed else 0, strategy=zlib.Z_RLE)
    parts: list[Any] = [struct.pack("<I", len(matrix)), *planes, b"".join(text)]
    return b"".join(map(packer.compress, parts)) + packer.flush()


def _statement(case: Case) -> bytes:
    lists = [case.roots, case.tables, case.fixings]
    numbers = [case.size, _UNSET if case.least is None else case.least, case.depth]
    numbers += [_UNSET if rows is None else len(rows) for rows in lists]
    return struct.pack("<6I", *numbers) + b"".join(r.tobytes() for r in lists if r is not None)
