"""The statements of a proof, and the sums that link its pieces. See docs/certificates.md."""

import hashlib
import struct
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

MAX_PIECE_BYTES = 2**27
ZERO, ONE, FREE = 0, 1, 2
UNSET = 2**32 - 1
PAIR_FORM, BLOCK_FORM = "pair", "block"


class Rejected(ValueError):
    """The certificate does not prove what it claims."""


def require(condition: Any, complaint: str) -> None:
    if not condition:
        raise Rejected(complaint)


class Statement(NamedTuple):
    """No code of `size` words meets every field that is not None."""

    size: int
    least: int | None = None
    depth: int = 0  # Grows with each step, so that no statement can rest on itself.
    roots: Array | None = None
    tables: Array | None = None
    fixings: Array | None = None

    def digest(self) -> int:
        lists = self[3:]
        numbers = [self.size, UNSET if self.least is None else self.least, self.depth]
        numbers += [UNSET if rows is None else len(rows) for rows in lists]
        body = b"".join([rows.tobytes() for rows in lists if rows is not None])
        return int.from_bytes(hashlib.sha256(struct.pack("<6I", *numbers) + body).digest())

    def __str__(self) -> str:
        parts = [f"size {self.size}"]
        if self.least is not None:
            parts.append(f"{self.least} in cell 0")
        for name, rows in (("root", self.roots), ("table", self.tables)):
            if rows is not None and len(rows):
                more = f" and {len(rows) - 1} more" if len(rows) > 1 else ""
                parts.append(f"{name} {rows[0].tolist()}{more}")
        if self.fixings is not None:
            parts.append(f"further words {np.flatnonzero(self.fixings == ONE).tolist()}")
        return ", ".join([*parts, f"depth {self.depth}"])


@dataclass
class Checked:
    """What a sound piece shows: the `started` statements hold if the `opened` ones do, and if the
    other parts take their shares of the `dealt` ones."""

    started: list[tuple[int, int]] = field(default_factory=list)  # Size and digest.
    opened: list[tuple[int, int]] = field(default_factory=list)
    dealt: list[tuple[int, int, int, int]] = field(default_factory=list)  # The same, K and N.
    bounds: int = 0

    def tally(self) -> list[Any]:
        balances: dict[int, int] = {}
        for sign, statements in ((1, self.started), (-1, self.opened)):
            for size, digest in statements:
                balances[size] = balances.get(size, 0) + sign * digest
        return [balances, self.bounds, [list(each) for each in self.dealt]]


@dataclass
class Tally:
    """Checked pieces in little space: for each size, the digests started less those opened."""

    balances: dict[int, int] = field(default_factory=dict)
    pieces: int = 0
    bounds: int = 0
    dealt: list[list[int]] = field(default_factory=list)

    def add(self, tally: list[Any]) -> None:
        balances, bounds, dealt = tally
        for size, change in balances.items():
            self.balances[size] = self.balances.get(size, 0) + change
        self.pieces += 1
        self.bounds += bounds
        self.dealt += dealt

    def closes(self, size: int, part: tuple[int, int] | None = None) -> bool:
        """Whether the claim and all that was opened have been started, and dealt to this part."""
        own = all((number, count) == part for _, _, number, count in self.dealt)
        return own and self.balances.get(size) == Statement(size).digest()

    def dealt_set(self, size: int) -> frozenset[int]:
        return frozenset(digest for its_size, digest, _, _ in self.dealt if its_size == size)
