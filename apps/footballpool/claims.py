"""What a certificate or a receipt claims, as it is read from JSON and as it is said."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mwpy_apps.footballpool.statements import BLOCK_FORM, PAIR_FORM, Rejected, require

APP = "footballpool"
_MAX_BYTES = 2**24


class Claim(NamedTuple):
    """No code has `refuted` words; or none that the Kth of N parts looks at."""

    symbols: int
    matches: int
    radius: int
    refuted: int
    part: tuple[int, int] | None = None
    form: str = PAIR_FORM

    @property
    def name(self) -> str:
        return f"K_{self.symbols}({self.matches},{self.radius})"

    @property
    def needs_pieces(self) -> bool:
        """False if counting alone refutes it."""
        distances = range(min(self.radius, self.matches) + 1)
        ball = sum(math.comb(self.matches, d) * (self.symbols - 1) ** d for d in distances)
        return bool(self.refuted * ball >= self.symbols**self.matches)


def bounds_text(name: str, lower: int, upper: int | None) -> str:
    if upper is None:
        return f"{name} >= {lower}"
    return f"{name} = {upper}" if lower == upper else f"{lower} <= {name} <= {upper}"


def read_claim(path: Path, formats: Mapping[int, str | None]) -> tuple[Claim, dict[str, Any]]:
    """Return a file's claim, and all of its keys. A format may imply a form."""
    try:
        with open(path, "rb") as file:
            keys = json.loads(file.read(_MAX_BYTES))
    except (OSError, ValueError, RecursionError) as error:
        raise Rejected(f"it cannot be read: {error}") from None
    require(isinstance(keys, dict), "it holds no JSON object")
    require(keys.get("app") == APP, f"its app is not {APP}")
    found = keys.get("format")
    known = type(found) is int and found in formats
    require(known, f"its format is {found!r:.20}, and the newest known is {max(formats)}")
    limits = {"symbols": (2, 4), "matches": (3, 8), "radius": (0, math.inf), "refuted": (0, 729)}
    for name, (low, high) in limits.items():
        fits = type(keys.get(name)) is int and low <= keys[name] <= high
        require(fits, f"{name} must be a whole number from {low} to {high}")
    words = keys["symbols"] ** keys["matches"]
    require(words <= 256 or words == 729, f"a space of {words} words has no certificates")
    # Beyond that no code has exactly so many words, which would say nothing of smaller codes.
    require(keys["refuted"] < words, f"all {words} words are a code")
    form = formats[keys["format"]] or keys.get("form")
    require(form in (PAIR_FORM, BLOCK_FORM), f'form must be "{PAIR_FORM}" or "{BLOCK_FORM}"')
    if (part := keys.get("part")) is not None:
        pair = isinstance(part, list) and list(map(type, part)) == [int, int]
        require(pair and 1 <= part[0] <= part[1] < 2**32, "part must be [K, N] with 1 <= K <= N")
        require(form == PAIR_FORM, "the block form has no parts")
        part = tuple(part)
    return Claim(
        keys["symbols"], keys["matches"], keys["radius"], keys["refuted"], part, str(form)
    ), keys
