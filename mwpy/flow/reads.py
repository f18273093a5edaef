"""What a call has read, in a form that any process can compare with what it finds now."""

import contextlib
import hashlib
import os
import re
import shutil
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mwpy.shipping.digest import file_digest

Reads = dict[tuple[str, str], bytes]  # From a kind and a name to a digest.

_HASHED_BYTES = 2**28  # A larger file counts by its size and date.
_MOST_ENTRIES = 1000
# These tell one login, job or process from another.
_OF_THIS_PROCESS = re.compile(
    r"_|_CONDOR.*|(MWPY|SLURM|SSH|XDG|PBS|TERM|TMUX|DBUS|PYTEST|VSCODE|JPY|KMP|LC)_.*|.*_NUM_THREADS"
    r"|(OLD)?PWD|SHLVL|TE?MP(DIR)?|TERM|TMUX|STY|DISPLAY|WINDOWID|HOSTNAME|COLUMNS|LINES|KRB5CCNAME"
)


def is_of_this_process(variable: str) -> bool:
    return bool(_OF_THIS_PROCESS.fullmatch(variable))


def digest_of(kind: str, name: str, folder: str, environment: Mapping[str, str]) -> bytes:
    try:
        found = _look(kind, name, folder, environment)
    except OSError as error:
        found = error.errno
    return hashlib.sha256(repr(found).encode()).digest()[:16]


def as_list(reads: Reads) -> list[list[Any]]:
    return [[kind, os.fsencode(name), digest] for (kind, name), digest in reads.items()]


def are_unchanged(listed: Any, folder: str, environment: Mapping[str, str]) -> bool:
    with contextlib.suppress(TypeError, ValueError, KeyError):  # A worker may send anything.
        return all(
            digest_of(kind, os.fsdecode(name), folder, environment) == digest
            for kind, name, digest in listed
        )
    return False


def _look(kind: str, name: str, folder: str, environment: Mapping[str, str]) -> object:
    if kind == "variable":
        return environment.get(name)
    if kind == "environment":
        return sorted(each for each in environment.items() if not is_of_this_process(each[0]))
    if kind == "program":
        found = shutil.which(name, path=environment.get("PATH", os.defpath))
        return found and _look("content", found, folder, environment)
    path = Path(folder, name)
    facts = path.stat()
    if kind == "names":
        return sorted(os.listdir(path))
    if kind == "dates":
        return _dates_in(path)
    if kind == "presence" or not stat.S_ISREG(facts.st_mode):
        return stat.S_IFMT(facts.st_mode)
    if kind == "date" or facts.st_size > _HASHED_BYTES:
        return facts.st_size, facts.st_mtime_ns
    return file_digest(path)


def _dates_in(folder: Path) -> list[tuple[str, int, int]]:
    found = []
    for parent, folders, names in os.walk(folder):
        folders.sort()
        for path in (os.path.join(parent, name) for name in sorted(names)):
            with contextlib.suppress(OSError):
                facts = os.stat(path)
                found.append((os.path.relpath(path, folder), facts.st_size, facts.st_mtime_ns))
        if len(found) > _MOST_ENTRIES:
            break
    return found
