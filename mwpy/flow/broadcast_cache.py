"""Sends a large function or shared value to each worker once, as a published value."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mwpy.flow.packing import Shared
from mwpy.flow.worker import Payload

SMALL_BYTES = 200  # A function that workers import is only its name.
_MAX_NAMES = 1024
_MAX_IDLE_BYTES = 2**30


@dataclass(slots=True)
class _Item:
    """A published value, and how many open tasks refer to it."""

    payload: list[Any]
    size: int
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

    def acquire(self, shared: Shared, acquired: list[bytes]) -> Payload:
        """What a task carries for the value. Pass `acquired` to `release` when it is done."""
        if len(shared.packed) <= SMALL_BYTES or not shared.published:
            return shared.packed
        item = self._items.get(shared.digest)
        if item is None:
            while self._idle and (not self._free_names or self._idle_bytes > _MAX_IDLE_BYTES):
                self._discard_oldest()
            if not self._free_names:
                return shared.packed
            item = _Item([self._free_names.pop(), shared.digest], len(shared.packed))
            self._items[shared.digest] = item
            self._publish(item.payload[0], [shared.digest, shared.packed])
        elif not item.users:
            self._idle_bytes -= self._idle.pop(shared.digest).size
        item.users += 1
        acquired.append(shared.digest)
        return item.payload

    def release(self, acquired: list[bytes]) -> None:
        for digest in acquired:
            item = self._items[digest]
            item.users -= 1
            if not item.users:
                self._idle[digest] = item
                self._idle_bytes += item.size

    def _discard_oldest(self) -> None:
        digest, item = self._idle.popitem(last=False)
        del self._items[digest]
        self._idle_bytes -= item.size
        self._free_names.append(item.payload[0])
        self._publish(item.payload[0], [b"", b""])
