"""The streams of `Master.record`, which grow within the checkpoint's transaction."""

from collections.abc import Iterator
from typing import Any

from mwpy.protocol import codec
from mwpy.store.database import Database

_CHUNK_BYTES = 2**20


class Records:
    """The record streams. Each is its chunks in the database, followed by what is buffered here."""

    def __init__(self, database: Database, chunks: dict[str, int]) -> None:
        self._database = database
        self._chunks = chunks  # How many each stream has in the database.
        self._unwritten: dict[str, list[bytes]] = {}
        self._unwritten_bytes = 0
        self._encode = codec.Encoder().encode

    def append(self, stream: str, value: Any) -> None:
        if not isinstance(stream, str):
            raise TypeError(f"a stream's name is a str, not {stream!r}")
        packed = self._encode(value)
        self._unwritten.setdefault(stream, []).append(packed)
        self._unwritten_bytes += len(packed) + 64
        if self._unwritten_bytes > _CHUNK_BYTES:
            self.flush()

    def read(self, stream: str) -> Iterator[Any]:
        chunks, unwritten = self._chunks.get(stream, 0), list(self._unwritten.get(stream, ()))
        for number in range(chunks):
            chunk = codec.decode(self._database.get(f"record/{stream}", number))
            yield from map(codec.decode, chunk)
        yield from map(codec.decode, unwritten)

    def flush(self) -> dict[str, int]:
        """Write what is buffered, and return the chunk counts for the checkpoint."""
        for stream, values in self._unwritten.items():
            number = self._chunks.get(stream, 0)
            self._database.put(f"record/{stream}", number, codec.encode(values, limit=False))
            self._chunks[stream] = number + 1
        self._unwritten, self._unwritten_bytes = {}, 0
        return self._chunks
