"""Checks one certificate: its pieces, on every core, and that they link up as in Lemma 11."""

import itertools
import os
import string
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from mwpy_apps.common.cores import usable_cores
from mwpy_apps.footballpool.certificate import CLAIM, FORMAT, volume_name
from mwpy_apps.footballpool.checker import Checker
from mwpy_apps.footballpool.claims import Claim, read_claim
from mwpy_apps.footballpool.statements import (
    BLOCK_FORM,
    MAX_PIECE_BYTES,
    Checked,
    Rejected,
    Statement,
    Tally,
    require,
)

MAX_OPEN_STATEMENTS = 4_000_000
_SAY_EVERY_SECONDS = 10


class Certificate(NamedTuple):
    folder: Path
    claim: Claim
    volumes: list[int]
    code: list[str] | None


class _Piece(NamedTuple):
    path: Path
    offset: int
    length: int
    share: float  # Of all bytes, up to its end.

    def read(self) -> bytes:
        with open(self.path, "rb") as file:
            file.seek(self.offset + 4)
            return file.read(self.length)

    def __str__(self) -> str:
        return f"{self.path.name}, the piece at byte {self.offset}"


def read_certificate(folder: Path) -> Certificate:
    try:
        claim, keys = read_claim(folder / CLAIM, {1: BLOCK_FORM, FORMAT: None})
        volumes, code = keys.get("volumes", 0), keys.get("code")
        listed = isinstance(volumes, list) and all(type(n) is int and n > 0 for n in volumes)
        require(listed, "volumes must be a list of lengths")
        if code is not None:
            listed = isinstance(code, list) and all(isinstance(ticket, str) for ticket in code)
            require(listed and len(code) <= claim.symbols**claim.matches, "code must list tickets")
            _check_code(code, claim)
    except Rejected as error:
        raise Rejected(f"{CLAIM}: {error}") from None
    return Certificate(folder, claim, volumes, code)


def check(certificate: Certificate, say: Callable[[str], None]) -> Tally:
    """Raise `Rejected`, naming the place, unless the claim, or its part, is closed."""
    claim, tally = certificate.claim, Tally()
    awaited: Counter[int] = Counter()  # Opened by one piece, and not yet started by another.
    places: dict[int, tuple[int, _Piece]] = {}
    begun: set[int] = set()
    said_at = time.monotonic()
    for piece, checked in _checked_in_order(certificate):
        for size, digest in checked.started:
            if digest in awaited:
                awaited[digest] -= 1
                if not awaited[digest]:
                    del awaited[digest], places[digest]
            elif digest == Statement(size).digest():
                begun.add(size)
            else:
                raise _about(claim, piece, digest, "no earlier piece leaves this open")
        for size, digest in checked.opened:
            awaited[digest] += 1
            places[digest] = size, piece
        for _, digest, number, count in checked.dealt:
            if (number, count) != claim.part:
                complaint = f"it is dealt to part {number}/{count}, which is not the claim's"
                raise _about(claim, piece, digest, complaint)
        require(len(awaited) <= MAX_OPEN_STATEMENTS, f"{piece}: too many statements are left open")
        tally.add(checked.tally())
        if time.monotonic() > said_at + _SAY_EVERY_SECONDS:
            said_at = time.monotonic()
            say(f"checked {tally.pieces:,} pieces, {piece.share:.0%} of the bytes")
    if claim.needs_pieces:
        complaint = f"{CLAIM}: it refutes size {claim.refuted}, and no piece begins that size"
        require(claim.refuted in begun, complaint)
        for digest, (size, piece) in places.items():
            if size == claim.refuted:
                raise _about(claim, piece, digest, "this is left open, and no piece proves it")
    return tally


def _checked_in_order(certificate: Certificate) -> Iterator[tuple[_Piece, Checked]]:
    """Threads are enough, since inflating and the compiled steps release Python's lock."""
    own = threading.local()

    def check_piece(piece: _Piece) -> tuple[_Piece, Checked]:
        if not hasattr(own, "checker"):
            own.checker = Checker(*certificate.claim[:3], certificate.claim.form)
        try:
            return piece, own.checker.check(piece.read())
        except (Rejected, OSError) as error:
            raise Rejected(f"{piece}: {error}") from None

    cores = usable_cores()
    pool = ThreadPoolExecutor(cores)
    running: deque[Future[tuple[_Piece, Checked]]] = deque()
    try:
        for piece in _pieces(certificate):
            running.append(pool.submit(check_piece, piece))
            if len(running) > 8 * cores:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _pieces(certificate: Certificate) -> Iterator[_Piece]:
    done, total = 0, sum(certificate.volumes)
    for number, length in enumerate(certificate.volumes):
        path = certificate.folder / volume_name(number)
        try:
            with open(path, "rb") as file:
                found = os.fstat(file.fileno()).st_size
                complaint = f"{path.name}: it is cut short, at {found} of {length} bytes"
                require(found >= length, complaint)
                while (offset := file.tell()) < length:
                    count = int.from_bytes(file.read(4), "little")
                    piece = _Piece(path, offset, count, (done + offset + 4 + count) / total)
                    fits = count <= min(length - offset - 4, MAX_PIECE_BYTES)
                    require(fits, f"{piece}: it is cut short, or its length is damaged")
                    yield piece
                    file.seek(count, os.SEEK_CUR)
        except OSError as error:
            raise Rejected(f"{path.name}: it cannot be read: {error.strerror}") from None
        done += length


def _about(claim: Claim, piece: _Piece, digest: int, complaint: str) -> Rejected:
    """Only digests are kept, so the piece is read again to put the statement into words."""
    words = {}

    def name(statement: Statement) -> None:
        if statement.digest() == digest:
            words[digest] = str(statement)

    Checker(*claim[:3], claim.form).check(piece.read(), name)
    return Rejected(f"{piece}: {words.get(digest)}: {complaint}")


def _check_code(code: list[str], claim: Claim) -> None:
    spelled = itertools.product(string.digits[: claim.symbols], repeat=claim.matches)
    words = ["".join(word) for word in spelled]
    for ticket in set(code).difference(words):
        raise Rejected(f"{ticket!r:.40} is not a ticket")
    for word in words:
        covered = any(sum(map(str.__ne__, word, ticket)) <= claim.radius for ticket in code)
        require(covered, f"the code does not cover {word}")
