"""A certificate's folder: a claim, and volumes of pieces. `verify` needs only `checker`."""

import itertools
import json
import math
import os
import string
import struct
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from mwpy_apps.footballpool.checker import MAX_PIECE_BYTES, Checker, Rejected, Statement, require

FORMAT = 1
CLAIM = "claim.json"
_VOLUME_BYTES = 2**28
_MAX_CLAIM_BYTES = 2**24
MAX_OPEN_STATEMENTS = 4_000_000
_LENGTH = struct.Struct("<I")
_SAY_EVERY_SECONDS = 10


def volume_name(number: int) -> str:
    return f"pieces-{number:05}.bin"


class Writer:
    """Appends pieces. A checkpoint holds the volumes' lengths, and a resume cuts them back."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lengths: list[int] = []
        self._unsynced: set[Path] = set()

    def append(self, piece: bytes) -> None:
        if not self._lengths or self._lengths[-1] >= _VOLUME_BYTES:
            self.folder.mkdir(exist_ok=True)
            self._lengths.append(0)
            self._unsynced |= {self.folder, self.folder.parent}
        path = self.folder / volume_name(len(self._lengths) - 1)
        with open(path, "ab" if self._lengths[-1] else "wb") as file:
            file.write(_LENGTH.pack(len(piece)) + piece)
        self._lengths[-1] += _LENGTH.size + len(piece)
        self._unsynced.add(path)

    def sync(self) -> list[int]:
        """Put the pieces on disk, and return the volumes' lengths."""
        while self._unsynced:
            descriptor = os.open(self._unsynced.pop(), os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        return self._lengths

    def rewind(self, lengths: list[int]) -> None:
        self._lengths = list(lengths)
        for number, length in enumerate(lengths):
            path = self.folder / volume_name(number)
            if not path.is_file() or path.stat().st_size < length:
                raise ValueError(f"{path} is missing or cut short, so the proof cannot go on")
            os.truncate(path, length)
        for number in itertools.count(len(lengths)):
            if not (path := self.folder / volume_name(number)).exists():
                break
            path.unlink()

    def claim(self, claim: dict[str, Any]) -> None:
        self.folder.mkdir(exist_ok=True)
        whole = {"app": "footballpool", "format": FORMAT, **claim, "volumes": self._lengths}
        draft = self.folder / f".{CLAIM}"
        draft.write_text(json.dumps(whole) + "\n", encoding="ascii")
        self._unsynced.add(draft)
        self.sync()
        draft.replace(self.folder / CLAIM)


def verify(folder: Path, say: Callable[[str], None] = print) -> dict[str, Any]:
    """Return what the certificate proves, or raise `Rejected`, naming the place."""
    claim = _read_claim(folder / CLAIM)
    symbols, length, radius = claim["symbols"], claim["matches"], claim["radius"]
    size, code = claim["refuted"], claim["code"]
    checker = Checker(symbols, length, radius)
    awaited: Counter[int] = Counter()  # Opened by one piece, and not yet started by another.
    places: dict[int, tuple[int, str]] = {}
    begun: set[int] = set()
    pieces = bounds = 0
    said_at = time.monotonic()
    for place, piece, share in _pieces(folder, claim["volumes"]):
        try:
            receipt = checker.check(piece)
        except Rejected as error:
            raise Rejected(f"{place}: {error}") from None
        for its_size, digest, words in receipt.started:
            if digest == Statement(its_size).digest():
                begun.add(its_size)
                continue
            require(digest in awaited, f"{place}: {words}: no earlier piece leaves this open")
            awaited[digest] -= 1
            if not awaited[digest]:
                del awaited[digest], places[digest]
        for its_size, digest, words in receipt.opened:
            awaited[digest] += 1
            places[digest] = its_size, f"{place}: {words}"
        require(len(awaited) <= MAX_OPEN_STATEMENTS, f"{place}: too many statements are left open")
        pieces, bounds = pieces + 1, bounds + receipt.bounds
        if time.monotonic() > said_at + _SAY_EVERY_SECONDS:
            said_at = time.monotonic()
            say(f"checked {pieces:,} pieces, {share:.0%} of the bytes")
    ball = sum(math.comb(length, d) * (symbols - 1) ** d for d in range(min(radius, length) + 1))
    if size * ball >= symbols**length:  # Otherwise counting alone refutes it.
        require(size in begun, f"{CLAIM}: it refutes size {size}, and no piece begins that size")
        for its_size, place in places.values():
            require(its_size != size, f"{place}: this is left open, and no piece proves it")
    if code is not None:
        _check_code(code, symbols, length, radius)
    name = f"K_{symbols}({length},{radius})"
    if code is None:
        proved = f"{name} >= {size + 1}"
    elif len(code) == size + 1:
        proved = f"{name} = {len(code)}"
    else:
        proved = f"{size + 1} <= {name} <= {len(code)}"
    return {"proved": proved, "bound": size + 1, "pieces": pieces, "inequalities": bounds}


def _read_claim(path: Path) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            claim = json.loads(file.read(_MAX_CLAIM_BYTES))
    except (OSError, ValueError, RecursionError) as error:
        raise Rejected(f"{CLAIM}: it cannot be read: {error}") from None
    require(isinstance(claim, dict), f"{CLAIM}: it holds no JSON object")
    found = claim.get("format")
    require(found == FORMAT, f"{CLAIM}: its format is {found!r:.20}, and {FORMAT} is known")
    limits = {"symbols": (2, 4), "matches": (3, 8), "radius": (0, math.inf), "refuted": (0, 729)}
    for name, (low, high) in limits.items():
        fits = type(claim.get(name)) is int and low <= claim[name] <= high
        require(fits, f"{CLAIM}: {name} must be a whole number from {low} to {high}")
    words = claim["symbols"] ** claim["matches"]
    require(words <= 256 or words == 729, f"{CLAIM}: a space of {words} words has no certificates")
    # Beyond that no code has exactly so many words, which would say nothing of smaller codes.
    require(claim["refuted"] < words, f"{CLAIM}: all {words} words are a code")
    volumes, code = claim.get("volumes"), claim.setdefault("code", None)
    listed = isinstance(volumes, list) and all(type(n) is int and n > 0 for n in volumes)
    require(listed, f"{CLAIM}: volumes must be a list of lengths")
    listed = isinstance(code, list) and all(isinstance(ticket, str) for ticket in code)
    require(code is None or (listed and len(code) <= words), f"{CLAIM}: code must list tickets")
    return dict(claim)


def _pieces(folder: Path, lengths: list[int]) -> Iterator[tuple[str, bytes, float]]:
    """Each piece, after its place and before the share of all bytes that is read with it."""
    done, total = 0, sum(lengths)
    for number, length in enumerate(lengths):
        name = volume_name(number)
        try:
            with open(folder / name, "rb") as file:
                found = os.fstat(file.fileno()).st_size
                require(found >= length, f"{name}: it is cut short, at {found} of {length} bytes")
                while (offset := file.tell()) < length:
                    place = f"{name}, the piece at byte {offset}"
                    room = min(length - offset - _LENGTH.size, MAX_PIECE_BYTES)
                    count = int.from_bytes(file.read(_LENGTH.size), "little")
                    require(count <= room, f"{place}: it is cut short, or its length is damaged")
                    yield place, file.read(count), (done + file.tell()) / total
        except OSError as error:
            raise Rejected(f"{name}: it cannot be read: {error.strerror}") from None
        done += length


def _check_code(code: list[str], symbols: int, length: int, radius: int) -> None:
    words = ["".join(word) for word in itertools.product(string.digits[:symbols], repeat=length)]
    for ticket in set(code).difference(words):
        raise Rejected(f"{CLAIM}: {ticket!r:.40} is not a ticket")
    for word in words:
        covered = any(sum(map(str.__ne__, word, ticket)) <= radius for ticket in code)
        require(covered, f"{CLAIM}: the code does not cover {word}")
