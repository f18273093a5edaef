"""The instance: words of a given length, and the balls that a code must cover them with.

A word is an integer whose digits, in base `symbols`, are its coordinates, the first coordinate
being the most significant. A ticket is a word written out.
"""

import functools
import itertools
import math
import string
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

ALPHABET = string.digits + string.ascii_lowercase
MAX_WORDS = 20_000
MAX_INCIDENCES = 2**24  # Words times the size of a ball.


def ball_size(symbols: int, length: int, radius: int) -> int:
    distances = range(min(radius, length) + 1)
    return sum(math.comb(length, d) * (symbols - 1) ** d for d in distances)


def digits_of(symbols: int, length: int) -> Array:
    """One row of coordinates for each word."""
    digits: Array = np.arange(symbols**length)[:, None] // places(symbols, length) % symbols
    return digits


def places(symbols: int, length: int) -> Array:
    return symbols ** np.arange(length)[::-1]


@dataclass(frozen=True)
class Space:
    symbols: int
    matches: int
    radius: int

    def __post_init__(self) -> None:
        if not 2 <= self.symbols <= len(ALPHABET):
            raise ValueError(f"there must be 2 to {len(ALPHABET)} symbols, not {self.symbols}")
        if self.matches < 1:
            raise ValueError(f"there must be 1 match or more, not {self.matches}")
        if self.radius < 0:
            raise ValueError(f"the radius must be 0 or more, not {self.radius}")
        if self.matches > MAX_WORDS.bit_length() or self.words > MAX_WORDS:
            raise ValueError(
                f"{self.symbols}^{self.matches} words are past the limit of {MAX_WORDS:,}"
            )
        if self.words * self.ball > MAX_INCIDENCES:
            raise ValueError(
                f"{self.words:,} words, each covering {self.ball:,}, are past the limit of "
                f"{MAX_INCIDENCES:,} for that product"
            )

    @property
    def words(self) -> int:
        return int(self.symbols**self.matches)

    @property
    def ball(self) -> int:
        return ball_size(self.symbols, self.matches, self.radius)

    @property
    def sphere_bound(self) -> int:
        """No fewer balls hold as many words as there are."""
        return -(-self.words // self.ball)

    @property
    def has_blocks(self) -> bool:
        """Whether the block search takes this space. Larger ones have too many roots."""
        small = self.words <= 256 or (self.symbols, self.matches) == (3, 6)
        return small and self.symbols <= 4 and self.matches >= 3

    @functools.cached_property
    def digits(self) -> Array:
        return digits_of(self.symbols, self.matches)

    @functools.cached_property
    def balls(self) -> Array:
        """Row w lists the words that w covers, which are also those that cover w. w is first."""
        shifts = self.digits[np.count_nonzero(self.digits, axis=1) <= self.radius]
        values = places(self.symbols, self.matches)
        columns = [(self.digits + shift) % self.symbols @ values for shift in shifts]
        return np.stack(columns, axis=1, dtype=np.int32)

    def image(self, order: Sequence[int], renaming: Array) -> Array:
        """Where an equivalence sends each word.

        Coordinate c of the image is `renaming[c]` applied to coordinate `order[c]` of the word.
        """
        moved = renaming[np.arange(self.matches), self.digits[:, order]]
        image: Array = moved @ places(self.symbols, self.matches)
        return image

    def tickets(self, code: Iterable[int]) -> list[str]:
        return ["".join(ALPHABET[digit] for digit in self.digits[word]) for word in sorted(code)]

    def check_cover(self, tickets: Sequence[str]) -> None:
        """Raise unless the tickets cover. This uses none of the arrays that the searches use."""
        alphabet = ALPHABET[: self.symbols]
        for ticket in tickets:
            if len(ticket) != self.matches or not set(ticket) <= set(alphabet):
                raise ValueError(f"{ticket!r} is not a ticket")
        covered = rim = set(tickets)
        for _ in range(min(self.radius, self.matches)):
            changes = itertools.product(rim, range(self.matches), alphabet)
            rim = {word[:at] + symbol + word[at + 1 :] for word, at, symbol in changes} - covered
            covered = covered | rim
        if len(covered) < self.words:
            raise ValueError(f"the tickets cover {len(covered)} of {self.words} outcomes")
