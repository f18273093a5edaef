"""The results of finished calls, kept in the run directory for the script's next run."""

import contextlib
import itertools
import os
import sqlite3
import zlib
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from mwpy.common.files import replacing
from mwpy.common.printing import say
from mwpy.errors import UsageError
from mwpy.flow.salvage import salvage_rows

FORMAT = 2
_MOST_FORMATS = 100
# A row of format 1 has no record of what its call read.
_SCHEMA = """CREATE TABLE IF NOT EXISTS calls (
    key BLOB PRIMARY KEY, checksum INTEGER NOT NULL, result BLOB NOT NULL, reads BLOB NOT NULL
)"""
_WRITE = "REPLACE INTO calls VALUES (?, ?, ?, ?)"
_LAST_WRITTEN = b"the date of format 1"  # The key of a row that holds it.
_NOT_DAMAGE = "BUSY", "LOCKED", "FULL", "CANTOPEN", "PERM", "NOMEM", "IOERR"


class Stored(NamedTuple):
    result: bytes
    reads: bytes


class ResultCache:
    """The results in `calls.sqlite`, by the key of their call.

    It holds the file's lock until it is closed, so a directory has one executor.
    """

    def __init__(self, folder: Path) -> None:
        self._seen: Counter[bytes] = Counter()
        self._file = file = folder / "calls.sqlite"
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if not file.exists():  # To close an open database's file would drop its lock.
                file.touch(0o600)
            self._date_row = _row(_LAST_WRITTEN, Stored(file.stat().st_mtime_ns.to_bytes(8), b""))
            self._connect()
        except (OSError, sqlite3.Error) as error:
            raise UsageError(f"cannot use {folder} for a run: {error}") from None
        try:
            self.first_format_date: int | None = self._mending(self._prepare)
        except sqlite3.Error as error:
            self.close()
            busy = getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_BUSY
            trouble = f"another executor is using {folder}" if busy else f"{file}: {error}"
            raise UsageError(trouble) from None

    def nth(self, identity: bytes) -> bytes:
        """Equal calls are told apart by their order, since a function may be random."""
        self._seen[identity] += 1
        return identity + self._seen[identity].to_bytes(8)

    def get(self, key: bytes) -> Stored | None:
        return self._mending(lambda: self._get(key))  # type: ignore[no-any-return]

    def put(self, results: list[tuple[bytes, Stored]]) -> None:
        def write() -> None:
            with self._connection:
                self._connection.executemany(_WRITE, itertools.starmap(_row, results))

        self._mending(write)

    def close(self) -> None:
        self._connection.close()

    def _connect(self) -> None:
        self._connection = sqlite3.connect(self._file, timeout=0.5, check_same_thread=False)
        self._connection.text_factory = bytes

    def _prepare(self) -> int | None:
        """Returns when the last result of format 1 was written, if there are any."""
        self._connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        [(found,)] = self._connection.execute("PRAGMA user_version")
        if not 0 <= found <= _MOST_FORMATS:
            raise sqlite3.DatabaseError("its header is damaged")
        if found > FORMAT:
            self.close()
            raise UsageError(
                f"{self._file} has format {found}; use the mwpy that wrote it, or a newer one"
            )
        with self._connection:
            self._connection.execute("BEGIN EXCLUSIVE")
            self._connection.execute(_SCHEMA)
            if len(self._connection.execute("SELECT * FROM calls LIMIT 0").description) == 3:
                self._connection.execute("ALTER TABLE calls ADD reads BLOB NOT NULL DEFAULT x''")
                self._connection.execute(_WRITE, self._date_row)
            self._connection.execute(f"PRAGMA user_version = {FORMAT}")
        date = self._get(_LAST_WRITTEN)
        return date and int.from_bytes(date.result)

    def _get(self, key: bytes) -> Stored | None:
        row = self._connection.execute("SELECT * FROM calls WHERE key = ?", (key,)).fetchone()
        return Stored(*row[2:]) if row and _is_sound(row) and row[0] == key else None

    def _mending(self, action: Callable[[], Any]) -> Any:
        try:
            return action()
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            name = getattr(error, "sqlite_errorname", "")
            # A damaged header can say that a file is read-only.
            is_read_only = "READONLY" in name and not os.access(self._file, os.W_OK)
            if is_read_only or any(word in name for word in _NOT_DAMAGE):
                raise
        self._rebuild()
        return action()

    def _rebuild(self) -> None:
        """From the rows that are sound. The damaged file is kept beside it."""
        self.close()
        with replacing(self._file) as draft:
            draft.touch(0o600)
            with contextlib.closing(sqlite3.connect(draft)) as fresh, fresh:
                fresh.execute(_SCHEMA)
                rows = ([*row, b""][:4] for row in salvage_rows(self._file))
                count = fresh.executemany(_WRITE, filter(_is_sound, rows)).rowcount
                if fresh.execute("SELECT 1 FROM calls WHERE reads = x''").fetchone():
                    fresh.execute(_WRITE.replace("REPLACE", "INSERT OR IGNORE"), self._date_row)
            damaged = self._file.with_name("calls.damaged.sqlite")
            os.replace(self._file, damaged)
        self._connect()
        self._prepare()
        say(f"{self._file} was damaged, and is now {damaged.name}; {count:,} results are kept")


def _row(key: bytes, stored: Stored) -> tuple[Any, ...]:
    return key, _checksum(key, *stored), *stored


def _checksum(*blobs: bytes) -> int:
    """With a length, so that bytes cannot pass from one column to the next unnoticed."""
    checksum = len(blobs[-1]) % 2**32
    for blob in blobs:
        checksum = zlib.crc32(blob, checksum)
    return checksum


def _is_sound(row: Any) -> bool:
    blobs = *row[:1], *row[2:]
    is_row = len(row) == 4 and all(type(blob) is bytes for blob in blobs)
    return is_row and row[1] == _checksum(*blobs)
