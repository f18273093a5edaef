"""Sends a large or much used `Packed` to each worker once, as a published value."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from mwpy.flow.parts import Packed
from mwpy.flow.task import Payload

SMALL_BYTES = 200  # A function that its module holds is only its name.
_MAX_NAMES = 1024
_MAX_IDLE_BYTES = 2**30
_DIGESTS_KEPT = 2**14


@dataclass(slots=True)
class _Item:
    """A published value, and how many open tasks and other items refer to it."""

    size: int
    payload: list[Any] = field(default_factory=list)
    parts: list[bytes] = field(default_factory=list)
    users: int = 0


class BroadcastCache:
    """The values that are published for an executor's calls.

    A value stays published while an open task refers to it. After that its name may be reused, so a
    long run does not gather names.
    """

    def __init__(self, publish: Callable[[str, Any], None]) -> None:
        self._publish = publish
        self._items: dict[bytes, _Item] = {}
        self._idle: OrderedDict[bytes, _Item] = OrderedDict()
        self._idle_bytes = 0
        self._free_names = [f"mwpy.flow.{number}" for number in range(_MAX_NAMES)]
        self._sent_once: OrderedDict[bytes, None] = OrderedDict()

    def acquire(self, packed: Packed, acquired: list[bytes]) -> Payload:
        """What a task carries for the value. Pass `acquired` to `release` when it is done."""
        if packed.size <= SMALL_BYTES and not packed.parts:
            return packed.data
        digest = packed.digest
        item = self._items.get(digest)
        if item is None and (item := self._add(packed)) is None:
            parts = [self.acquire(part, acquired) for part in packed.parts]
            return [packed.data, parts] if parts else packed.data
        if not item.users and digest in self._idle:
            self._idle_bytes -= self._idle.pop(digest).size
        item.users += 1
        acquired.append(digest)
        return item.payload

    def release(self, acquired: list[bytes]) -> None:
        for digest in acquired:
            item = self._items[digest]
            item.users -= 1
            if not item.users:
                self._idle[digest] = item
                self._idle_bytes += item.size

    def _add(self, packed: Packed) -> _Item | None:
        if not packed.published and packed.digest not in self._sent_once:
            self._sent_once[packed.digest] = None
            if len(self._sent_once) > _DIGESTS_KEPT:
                self._sent_once.popitem(last=False)
            return None
        item = _Item(packed.size)
        parts = [self.acquire(part, item.parts) for part in packed.parts]
        while self._idle and (not self._free_names or self._idle_bytes > _MAX_IDLE_BYTES):
            self._discard_oldest()
        if not self._free_names:
            self.release(item.parts)
            return None
        item.payload = [self._free_names.pop(), packed.digest]
        self._items[packed.digest] = item
        self._publish(item.payload[0], [packed.digest, packed.data, parts])
        return item

    def _discard_oldest(self) -> None:
        digest, item = self._idle.popitem(last=False)
        del self._items[digest]
        self._idle_bytes -= item.size
        self._free_names.append(item.payload[0])
        self._publish(item.payload[0], [b"", b"", []])
        self.release(item.parts)
