"""The file that tells file-transport workers which master is there, and whether it lives.

    mwpy mailboxes 1 START TAG BEAT

START names one start of the master, and TAG proves it. BEAT changes while the master's process
lives, and becomes a second tag when the master ends in good order.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple

from mwpy.common.files import write_file
from mwpy.transports import mailbox

NAME = "master"
_PURPOSE = "beacon"  # Version 1 of the format derives the key from this word.
_TEXT = re.compile(rb"mwpy mailboxes 1 ([0-9a-f]{16}) ([0-9a-f]{16}) ([0-9a-f]{16})")


class Presence(NamedTuple):
    start: str
    beat: str
    has_our_key: bool
    has_ended: bool


def read(root: Path, key: bytes) -> Presence | None:
    """None if the file is something else. Raises OSError."""
    if not (match := _TEXT.fullmatch(mailbox.read_file(root / NAME, 256))):
        return None
    start, tag, beat = (group.decode() for group in match.groups())
    signer = mailbox.Signer(key, start, _PURPOSE)
    return Presence(start, beat, signer.proves("started", tag), signer.proves("ended", beat))


def announce(root: Path, key: bytes, start: str) -> None:
    tag = mailbox.Signer(key, start, _PURPOSE).tag("started")
    content = f"mwpy mailboxes 1 {start} {tag} {0:016}".encode()
    write_file(root / NAME, content, draft=root / start / NAME)


def announce_end(root: Path, key: bytes, start: str) -> None:
    """In place, so that it works on a full disk."""
    with open(root / NAME, "r+b") as file:
        file.seek(-16, os.SEEK_END)
        file.write(mailbox.Signer(key, start, _PURPOSE).tag("ended").encode())
