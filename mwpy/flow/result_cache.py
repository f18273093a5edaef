"""The results of finished calls, kept in the run directory for the script's next run."""

import sqlite3
import zlib
from collections import Counter
from pathlib import Path

from mwpy.errors import UsageError

FORMAT = 2  # The table of format 1 is the same, but its pickles have older names.
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS calls (
    key BLOB PRIMARY KEY, checksum INTEGER NOT NULL, result BLOB NOT NULL
);
PRAGMA user_version = {FORMAT};
"""


class ResultCache:
    """The results in `calls.sqlite`, by the key of their call.

    It holds the file's lock until it is closed, so a directory has one executor.
    """

    def __init__(self, folder: Path) -> None:
        self._seen: Counter[bytes] = Counter()
        file = folder / "calls.sqlite"
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if not file.exists():  # To close an open database's file would drop its lock.
                file.touch(0o600)
            self._connection = sqlite3.connect(file, timeout=0.5, check_same_thread=False)
        except (OSError, sqlite3.Error) as error:
            raise UsageError(f"cannot use {folder} for a run: {error}") from None
        try:
            self._connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            [(found,)] = self._connection.execute("PRAGMA user_version")
            if 0 <= found <= FORMAT:
                self._connection.executescript(_SCHEMA)
                return
            trouble = f"{file} has format {found}; use the mwpy that wrote it, or a newer one"
        except sqlite3.Error as error:
            busy = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
            trouble = f"another executor is using {folder}" if busy else f"{file}: {error}"
        self._connection.close()
        raise UsageError(trouble)

    def nth(self, identity: bytes) -> bytes:
        """Equal calls are told apart by their order, since a function may be random."""
        self._seen[identity] += 1
        return identity + self._seen[identity].to_bytes(8)

    def get(self, key: bytes) -> bytes | None:
        query = "SELECT checksum, result FROM calls WHERE key = ?"
        row = self._connection.execute(query, (key,)).fetchone()
        return row[1] if row and row[0] == zlib.crc32(row[1], zlib.crc32(key)) else None

    def put(self, results: list[tuple[bytes, bytes]]) -> None:
        rows = [(key, zlib.crc32(result, zlib.crc32(key)), result) for key, result in results]
        with self._connection:
            self._connection.executemany("REPLACE INTO calls VALUES (?, ?, ?)", rows)

    def close(self) -> None:
        self._connection.close()
