"""The file that tells file-transport workers which master is there, and whether it lives.

    mwpy mailboxes 1 START TAG PULSE

START names one start of the master, and TAG proves it. PULSE changes while the master's process
lives, and becomes a second tag when the master ends in good order.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple

from mwpy.transports import letters

NAME = "master"
_TEXT = re.compile(rb"mwpy mailboxes 1 ([0-9a-f]{16}) ([0-9a-f]{16}) ([0-9a-f]{16})")


class Beacon(NamedTuple):
    start: str
    pulse: str
    has_our_key: bool
    has_ended: bool


def read(root: Path, key: bytes) -> Beacon | None:
    """None if the file is something else. Raises OSError."""
    if not (match := _TEXT.fullmatch(letters.read_file(root / NAME, 256))):
        return None
    start, tag, pulse = (group.decode() for group in match.groups())
    seal = letters.Seal(key, start, "beacon")
    return Beacon(start, pulse, seal.proves("started", tag), seal.proves("ended", pulse))


def light(root: Path, key: bytes, start: str) -> None:
    tag = letters.Seal(key, start, "beacon").tag("started")
    draft = root / start / NAME
    letters.write_file(draft, f"mwpy mailboxes 1 {start} {tag} {0:016}".encode())
    draft.replace(root / NAME)


def put_out(root: Path, key: bytes, start: str) -> None:
    """In place, so that it works on a full disk."""
    with open(root / NAME, "r+b") as file:
        file.seek(-16, os.SEEK_END)
        file.write(letters.Seal(key, start, "beacon").tag("ended").encode())
