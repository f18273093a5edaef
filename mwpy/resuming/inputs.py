"""The files that a master reads as it sets up, whether or not it declares them."""

import contextlib
import fnmatch
import functools
import glob
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psutil

from mwpy.shipping.digest import file_digest, short_digest
from mwpy.shipping.user_code import is_installed

_GLOBS = "glob.glob", "pathlib.Path.glob", "pathlib.Path.rglob"
_EVENTS = frozenset({"open", "os.rename", "os.remove", "os.listdir", "os.scandir", *_GLOBS})
_OUTPUT = re.compile(r"(?<![a-z])(out|output|outfile|log|logfile|results?)(?![a-z])|^-o$", re.I)
_SYSTEM = "/proc/", "/sys/", "/dev/", "/etc/", "/usr/", "/run/", "/var/cache/"
_LIBRARIES_FOLDERS = {"__pycache__", ".cache", ".config", ".local", ".matplotlib"}
_watchers: list["InputWatcher"] = []


def input_digest(path: str) -> str | None:
    """Of a file's content, or of the names in a folder or for a pattern. None if it is unread."""
    with contextlib.suppress(OSError):
        if os.path.isdir(path):
            names = sorted(name for name in os.listdir(path) if not name.startswith("."))
            return short_digest(os.fsencode("/".join(names)))
        if os.path.isfile(path):
            return file_digest(Path(path)).hex()
        if glob.has_magic(path):
            folder = os.path.dirname(re.split(r"[*?[]", path)[0])
            names = glob.glob(os.path.relpath(path, folder), root_dir=folder, recursive=True)
            return short_digest(os.fsencode("\0".join(sorted(names))))
    return None


class InputWatcher:
    """Keeps `digests` to the files that were read while `reading`, and that nothing here writes.

    Python reports each file that it opens. Compiled libraries do not, so a file that an argument
    names counts as read, unless it is open for writing, or it or its option is named as an output.
    """

    def __init__(self, digests: dict[str, str], run_dir: Path) -> None:
        self.digests = digests
        self._run_dir = run_dir
        self._reader: int | None = None  # The thread.
        self._read: set[str] = set()
        self._listed: set[str] = set()
        self._patterns: set[str] = set()
        self._written: set[str] = set()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        _listen()
        _watchers.append(self)
        try:
            yield
        finally:
            _watchers.remove(self)

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        self._reader = threading.get_ident()
        try:
            yield
        finally:
            self._reader = None

    def look_again(self) -> None:
        for path in list(self.digests):
            self.digests[path] = input_digest(path) or self.digests[path]

    def settle(self, argv: list[str], is_known: Callable[[str], bool]) -> None:
        """Take the digests of what has been read, but for the paths for which `is_known`."""
        named = {
            os.path.abspath(word)
            for before, each in zip(["", *argv], argv, strict=False)
            for option, word in [(before, each), each.partition("=")[::2]]
            if word and "\0" not in word and not _is_named_as_output(option, word)
        }
        sources = {os.path.dirname(path) for path in self._read} - {*sys.path, *self._globbed()}
        listed = (named | sources) & self._listed
        folders = {each for each in listed if not self._run_dir.is_relative_to(each)}
        patterns = {each for each in self._patterns if not self._matches_output(each)}
        files = set(filter(os.path.isfile, named | self._read))
        if files:
            files -= {each.path for each in psutil.Process().open_files() if each.mode != "r"}
        for path in (folders | patterns | files) - self._written:
            is_new = path not in self.digests and _is_users(path) and not is_known(path)
            if is_new and (digest := input_digest(path)):
                self.digests[path] = digest
        self._read, self._listed, self._patterns = set(), set(), set()

    def _globbed(self) -> set[str]:
        return set(map(os.path.dirname, self._patterns))

    def _matches_output(self, pattern: str) -> bool:
        return any(_matches(path, pattern) for path in self._written)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """What changes within this block is an output, even if a compiled library writes it."""
        before = {path: _date(path) for path in self.digests}
        try:
            yield
        finally:
            for path, date in before.items():
                if _date(path) != date:
                    self.digests.pop(path, None)

    def on_event(self, event: str, details: tuple[Any, ...]) -> None:
        if event in _GLOBS:
            if self._reader == threading.get_ident():
                parts = details[:1] if event == "glob.glob" else details[:2]
                separator = "/**/" if event.endswith("rglob") else "/"
                self._patterns.add(os.path.abspath(separator.join(map(os.fsdecode, parts))))
            return
        for given in details[: 2 if event == "os.rename" else 1]:
            if not isinstance(given, str | bytes | os.PathLike):
                continue
            path = os.path.abspath(os.fsdecode(given))
            writes = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
            if writes or event in ("os.rename", "os.remove"):
                patterns = [each for each in self.digests if "*" in each and _matches(path, each)]
                for each in path, os.path.dirname(path), *patterns:
                    self.digests.pop(each, None)
                    if self._reader is not None:
                        self._written.add(each)
            elif self._reader == threading.get_ident():
                (self._read if event == "open" else self._listed).add(path)


def _is_named_as_output(option: str, path: str) -> bool:
    names = os.path.basename(path), option if option.startswith("-") else ""
    return any(map(_OUTPUT.search, names))


def _matches(path: str, pattern: str) -> bool:
    is_as_deep = "**" in pattern or path.count("/") == pattern.count("/")
    return is_as_deep and fnmatch.fnmatchcase(path, pattern.replace("**/", "*"))


def _is_users(path: str) -> bool:
    is_library = is_installed(Path(path)) or path.startswith((*_SYSTEM, sys.prefix + "/lib/"))
    return not is_library and _LIBRARIES_FOLDERS.isdisjoint(Path(path).parts)


def _date(path: str) -> int | None:
    with contextlib.suppress(OSError):
        return os.stat(path).st_mtime_ns
    return None


@functools.cache
def _listen() -> None:
    """Once, since an audit hook cannot be removed."""

    def on_event(event: str, details: tuple[Any, ...]) -> None:
        if event in _EVENTS:
            for watcher in _watchers:
                with contextlib.suppress(OSError):  # The working directory may be gone.
                    watcher.on_event(event, details)

    sys.addaudithook(on_event)
