"""What a call has read, in a form that any process can compare with what it finds now."""

import contextlib
import glob
import hashlib
import itertools
import os
import re
import shutil
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mwpy.shipping.digest import file_digest

Reads = dict[tuple[str, str], bytes]  # From a kind and a name to a digest.

_HASHED_BYTES = 2**28  # A larger file counts by its size and date.
_MOST_ENTRIES = 10_000
# These tell one login, job or process from another.
_OF_THIS_PROCESS = re.compile(
    r"_|_CONDOR.*|(MWPY|SLURM(?!_ARRAY_TASK_ID)|SSH|XDG|PBS|TERM|TMUX|DBUS|PYTEST|VSCODE|JPY|KMP|LC)_.*|.*_NUM_THREADS"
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


def with_seeds(environment: Mapping[str, str], seeds: Iterable[Any]) -> Mapping[str, str]:
    """The state of a global generator is read as a variable is, under a name that none can have."""
    return {**environment, **{f"={name}": digest for name, digest, _ in seeds}}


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
        return sorted(each for each in environment.items() if _is_lasting(each[0]))
    if kind == "program":
        found = shutil.which(name, path=environment.get("PATH", os.defpath))
        return found and _look("content", found, folder, environment)
    if kind == "matches":
        return [(each, _look("content", each, folder, {})) for each in matches(name, folder)]
    path = Path(folder, name)
    facts = path.stat()
    if kind == "names":
        return sorted(os.listdir(path))
    if kind == "presence" or not stat.S_ISREG(facts.st_mode):
        return stat.S_IFMT(facts.st_mode)
    if kind == "date" or facts.st_size > _HASHED_BYTES:
        return facts.st_size, facts.st_mtime_ns
    return file_digest(path)


def matches(pattern: str, folder: str) -> list[str]:
    found = itertools.islice(glob.iglob(pattern, root_dir=folder), _MOST_ENTRIES)
    return sorted(found)


def _is_lasting(variable: str) -> bool:
    return not (variable.startswith("=") or is_of_this_process(variable))
