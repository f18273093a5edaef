"""Packed values, which may have others as parts. A part that many hold travels once."""

import hashlib
import pickle
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mwpy.protocol import codec

LARGE_BYTES = 2**16
_MAX_BYTES = codec.MAX_VALUE_BYTES - 2**20
_BUFFER_BYTES_KEPT = 2**29


class Fingerprint(NamedTuple):
    digest: bytes
    paths: Sequence[Path] = ()  # Their content may yet change, so it is not in the digest.
    words: Sequence[str] = ()  # Strings that may name files.


class Packed:
    """A pickle with its parts, and with what a call that uses it must bring along."""

    __slots__ = (
        *("_digest", "data", "fingerprint", "futures", "generators", "parts", "published"),
        *("roots", "size"),
    )

    def __init__(self, data: bytes, parts: Sequence["Packed"] = ()) -> None:
        self.data, self.parts = within_limit(data), parts
        self.size: int = len(data) + sum(part.size for part in parts)
        self.published = self.size >= LARGE_BYTES  # Any other is once a second call needs it.
        self.roots: Mapping[Any, Any] = {}  # The user's code that it names.
        self.generators: Mapping[int, Any] = {}
        self.futures: Mapping[int, Any] = {}
        self.fingerprint = Fingerprint(b"")
        self._digest = b""

    @property
    def digest(self) -> bytes:
        if not self._digest:
            digest = hashlib.sha256(self.data)
            digest.update(b"".join(part.digest for part in self.parts))
            self._digest = digest.digest()[:16]
        return self._digest


class Shared:
    """A constant that travels to each worker once. Use it in the value's place."""

    def __init__(self, packed: Packed, first_format: Fingerprint | None = None) -> None:
        self._packed, self._first_format = packed, first_format

    def __reduce__(self) -> Any:
        raise TypeError("a shared value can only be sent to a call")


class Buffers:
    """Copies of the large arrays that were packed last. Comparing is quicker than hashing."""

    def __init__(self) -> None:
        self._known: OrderedDict[tuple[int, bytes], Packed] = OrderedDict()
        self._bytes = 0

    def copy_of(self, buffer: pickle.PickleBuffer, *, published: bool) -> Packed:
        view = buffer.raw()
        key = len(view), view[:: len(view) // 64].tobytes()
        known = self._known.pop(key, None)
        self._bytes += len(view) if known is None else 0
        if known is None or not known.data.startswith(view):
            known = Packed(view.tobytes())
            known.published = False
        known.published |= published
        self._known[key] = known
        while self._bytes > _BUFFER_BYTES_KEPT and len(self._known) > 1:
            self._bytes -= self._known.popitem(last=False)[1].size
        return known


def within_limit(data: bytes) -> bytes:
    if len(data) > _MAX_BYTES:
        raise ValueError(f"a value of {len(data) >> 20:,} MiB is over the limit of 511 MiB")
    return data
