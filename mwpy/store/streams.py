"""A value of any size as the numbered blobs of one kind. SQLite takes no blob over 1 GB."""

import io
from typing import Any, BinaryIO

from mwpy.store.database import Database

_CHUNK_BYTES = 2**23


def write_stream(database: Database, kind: str) -> BinaryIO:
    """A file that replaces the kind's blobs. Close it before the commit."""
    for number in database.numbers(kind):
        database.delete(kind, number)
    return io.BufferedWriter(_Chunks(database, kind), _CHUNK_BYTES)


def read_stream(database: Database, kind: str) -> BinaryIO:
    return io.BufferedReader(_Chunks(database, kind))


class _Chunks(io.RawIOBase):
    """Is read, or written, once from start to end."""

    def __init__(self, database: Database, kind: str) -> None:
        self._database, self._kind = database, kind
        self._unread_numbers = database.numbers(kind)[::-1]
        self._unread = memoryview(b"")
        self._written = 0

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._unread and self._unread_numbers:
            self._unread = memoryview(self._database.get(self._kind, self._unread_numbers.pop()))
        count = min(len(buffer), len(self._unread))
        buffer[:count], self._unread = self._unread[:count], self._unread[count:]
        return count

    def write(self, content: Any) -> int:
        chunk = bytes(content[:_CHUNK_BYTES])
        self._database.put(self._kind, self._written, chunk)
        self._written += 1
        return len(chunk)
