"""Sends a large or much used `Packed` to each worker once, as a published value."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from mwpy.flow.parts import Packed
from mwpy.flow.task import Payload

_SMALL_BYTES = 200  # A function that its module holds is only its name.
_MAX_NAMES = 1024
_MAX_IDLE_BYTES = 2**30
_DIGESTS_KEPT = 2**14


@dataclass(slots=True)
class _Item:
    """A published value, and how many open tasks and other items refer to it."""

    size: int
    name: str = ""
    payload: str = ""
    parts: list[bytes] = field(default_factory=list)
    users: int = 0


@dataclass(slots=True)
class Hold:
    """Keeps values published for some open tasks, each of which carries `payloads` for them."""

    key: object
    payloads: list[Payload]
    acquired: list[bytes]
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
        self._last: Hold | None = None
        self._free_names = [str(number) for number in range(_MAX_NAMES)]
        self._sent_once: OrderedDict[bytes, None] = OrderedDict()

    def hold(self, values: tuple[Packed, ...]) -> Hold:
        """For one task. Consecutive tasks with the very same tuple share the work."""
        hold = self._last
        if hold is None or hold.key is not values:
            acquired: list[bytes] = []
            hold = Hold(values, [self._acquire(each, acquired) for each in values], acquired)
            is_final = all(each.digest in self._items or _is_small(each) for each in values)
            self._last = hold if is_final else None
        hold.users += 1
        return hold

    def release(self, hold: Hold) -> None:
        hold.users -= 1
        if not hold.users:
            self._release(hold.acquired)
            self._last = None if hold is self._last else self._last

    def _acquire(self, packed: Packed, acquired: list[bytes]) -> Payload:
        if _is_small(packed):
            return packed.data
        digest = packed.digest
        item = self._items.get(digest)
        if item is None and (item := self._add(packed)) is None:
            parts = [self._acquire(part, acquired) for part in packed.parts]
            return [packed.data, parts] if parts else packed.data
        if not item.users and digest in self._idle:
            self._idle_bytes -= self._idle.pop(digest).size
        item.users += 1
        acquired.append(digest)
        return item.payload

    def _release(self, acquired: list[bytes]) -> None:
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
        parts = [self._acquire(part, item.parts) for part in packed.parts]
        while self._idle and (not self._free_names or self._idle_bytes > _MAX_IDLE_BYTES):
            self._discard_oldest()
        if not self._free_names:
            self._release(item.parts)
            return None
        item.name = self._free_names.pop()
        item.payload = f"{item.name} {packed.digest.hex()}"
        self._items[packed.digest] = item
        self._publish(item.name, [item.payload, packed.data, parts])
        return item

    def _discard_oldest(self) -> None:
        digest, item = self._idle.popitem(last=False)
        del self._items[digest]
        self._idle_bytes -= item.size
        self._free_names.append(item.name)
        self._publish(item.name, ["", b"", []])
        self._release(item.parts)


def _is_small(packed: Packed) -> bool:
    return packed.size <= _SMALL_BYTES and not packed.parts
