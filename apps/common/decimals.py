"""A file's decimal numbers as doubles, with no digit lost.

A plain float stands for its shortest decimal. Any other decimal is a `Long`.
"""

import decimal
import functools
import math
import re
import sys
from decimal import Decimal

UNSIGNED = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)"
_NUMBER = re.compile(rf"[+-]?(?:({UNSIGNED})(?:[ed][+-]?[0-9]+)?|inf(?:inity)?)", re.I | re.A)
_SAFE_DIGITS = 15  # A decimal of so few is the shortest for its double.
_EXACT = decimal.Context(prec=decimal.MAX_PREC, traps=[])


class Long(float):
    """The double that is nearest to `digits`."""

    __slots__ = ("digits",)
    digits: str


def number_of(word: str) -> float | None:
    """None if the word is no number, or one so small that its double would be 0."""
    if len(word) <= _SAFE_DIGITS and not word.strip("0123456789.+-"):  # Most words, and quickly.
        try:
            return float(word)
        except ValueError:
            return None
    return _any_number_of(word)


@functools.lru_cache(1 << 14)
def _any_number_of(word: str) -> float | None:
    if not (match := _NUMBER.fullmatch(word)):
        return None
    word = word.lower().replace("d", "e")  # Fortran writes 1.5D+03.
    value = float(word)
    if not value:
        return None if match[1].strip("0.") else value
    if math.isinf(value) or (len(match[1]) <= _SAFE_DIGITS and abs(value) >= sys.float_info.min):
        return value
    return rounded(Decimal(word))


def why_no_number(word: str) -> str:
    if _NUMBER.fullmatch(word):
        return f"{word[:30]} is too small for double precision"
    advice = "; write a decimal point, and no separators" if re.search(r"\d,\d", word) else ""
    return f"expected a number, found {word[:30]!r}{advice}"


def exact(value: float) -> Decimal:
    return Decimal(value.digits if isinstance(value, Long) else repr(value))


def rounded(number: Decimal) -> float:
    value = float(number)
    if not math.isfinite(value) or Decimal(repr(value)) == number:
        return value
    long = Long(value)
    long.digits = str(number)
    return long


def same(one: float, other: float) -> bool:
    return one == other and exact(one) == exact(other)


def negated(value: float) -> float:
    return rounded(exact(value).copy_negate()) if isinstance(value, Long) else -value


def add(one: float, other: float) -> float:
    return rounded(_EXACT.add(exact(one), exact(other)))


def multiply(one: float, other: float) -> float:
    return rounded(_EXACT.multiply(exact(one), exact(other)))


def negated_digits(digits: str) -> str:
    return str(Decimal(digits).copy_negate())
