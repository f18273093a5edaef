"""The nodes of the block search.

A *slab* is the words with one coordinate fixed, and a *block* those with two. The blocks of the
first two coordinates are the *cells*, and cell 0 is the words from 0 up. Every code is equivalent
to one in which cells 0 and 1 are a lightest pair of blocks that share a slab, cell 0 holds a root,
and the table of the cells' counts is oriented. docs/certificates.md has the exact rules.
"""

import zlib
from dataclasses import dataclass, field
from typing import Any

import msgpack
import numpy as np

from mwpy_apps.footballpool.space import Array

ZERO, ONE, FREE = 0, 1, 2


@dataclass(slots=True, eq=False)
class Case:
    """The codes of `size` words that meet every field that is set."""

    size: int
    least: int | None = None
    """The codewords in cell 0."""
    roots: Array | None = None
    """Cell 0 holds one of these rows."""
    tables: Array | None = None
    """One of these rows has the code's counts, then a slab's least. Only under one root."""
    fixings: Array | None = None
    """ZERO, ONE or FREE for each word, ZERO in cell 0. Only under one root."""
    depth: int = 0
    mass: float = 0.0
    """A guess at the work below, which the children share. 0 until a root survives its LP."""

    # The rest stays with one worker.
    warm: Array | None = None
    may_fold: bool = True
    """False once the folded LP has found no word to branch on, or one past row 0 is fixed."""
    member: int = 0
    """The root to try first."""
    weight: float = 1.0
    """How many cases this one stands for in a sample."""
    step: bytes = b""
    """How it was settled, in the certificate's terms. That may be a run of steps in preorder."""
    multipliers: Array | None = None
    """The row or rows that those steps take."""
    children: list["Case"] = field(default_factory=list)

    @property
    def screened(self) -> bool:
        """Whether it is, or lies below, a root that has survived its LP."""
        return self.mass > 0 or self.tables is not None or self.fixings is not None

    @property
    def members(self) -> tuple[str, Array]:
        """The field that may have several rows, and its rows."""
        assert self.roots is not None
        return ("roots", self.roots) if self.tables is None else ("tables", self.tables)

    def child(self, **changes: Any) -> "Case":
        child = Case(
            self.size,
            self.least,
            self.roots,
            self.tables,
            self.fixings,
            self.depth + 1,
            self.mass,
            may_fold=self.may_fold,
            weight=self.weight,
        )
        for name, value in changes.items():
            setattr(child, name, value)
        return child

    def pack(self) -> list[Any]:
        """All but the size is one string of bytes, since hundreds pass the master in a result."""
        fixed = None
        if self.fixings is not None:
            fixed = [np.packbits(self.fixings == value).tobytes() for value in (ONE, FREE)]
        roots, tables = _pack_rows(self.roots), _pack_rows(self.tables)
        fields = [self.least, roots, tables, fixed, self.depth, self.mass]
        return [self.size, zlib.compress(msgpack.packb(fields, default=lambda n: n.item()), 1)]

    @classmethod
    def unpack(cls, data: list[Any], words: int) -> "Case":
        size, *fields = data
        if len(fields) == 1:  # Before format 3 the fields followed the size, with arrays.
            fields = msgpack.unpackb(zlib.decompress(fields[0]))
            fields[1:3] = map(_unpack_rows, fields[1:3])
        least, roots, tables, fixed, depth, mass = fields
        fixings = None
        if fixed is not None:
            ones, free = (np.unpackbits(np.frombuffer(bits, np.uint8))[:words] for bits in fixed)
            fixings = ones * ONE + free * FREE
        roots, tables = (None if rows is None else np.array(rows) for rows in (roots, tables))
        return cls(size, least, roots, tables, fixings, depth, mass)


def _pack_rows(rows: Array | None) -> list[Any] | None:
    return None if rows is None else [rows.shape, rows.dtype.str, rows.tobytes()]


def _unpack_rows(packed: list[Any] | None) -> Array | None:
    return None if packed is None else np.ndarray(*packed)
