"""Gets published values to the workers, without one event having to write to the whole pool.

A change spreads at a limited rate, those who have waited longest first, and a worker that has
missed several changes gets only the latest of each. A batch never overtakes a change.
"""

from collections import OrderedDict
from itertools import takewhile

from mwpy.core.messages import Published
from mwpy.core.pool import Member
from mwpy.core.roster import Roster

WORKERS_AT_ONCE = 256
WORKERS_A_SECOND = 2500
_LARGE_BYTES = 2**16


class Bulletin:
    def __init__(self, roster: Roster, now: float) -> None:
        self._roster = roster
        self._version = 0
        # Both are in order of version.
        self._changes: OrderedDict[str, tuple[int, bytes]] = OrderedDict()
        self._readers: OrderedDict[Member, int] = OrderedDict()
        self._behind = False
        self._allowance, self._spread_at = float(WORKERS_AT_ONCE), now

    def post(self, name: str, value: bytes) -> None:
        self._version += 1
        self._changes[name] = self._version, value
        self._changes.move_to_end(name)
        self._behind = True

    def subscribe(self, member: Member, values: dict[str, bytes]) -> None:
        self._send(member, values, replace_all=True)

    def unsubscribe(self, member: Member) -> None:
        self._readers.pop(member, None)

    def catch_up(self, member: Member) -> None:
        if self._behind and (seen := self._readers[member]) < self._version:
            missed = takewhile(lambda change: change[1][0] > seen, reversed(self._changes.items()))
            self._send(member, {name: value for name, (_, value) in missed}, replace_all=False)

    def spread(self, now: float) -> None:
        if not self._behind:
            return
        earned, self._spread_at = (now - self._spread_at) * WORKERS_A_SECOND, now
        self._allowance = min(self._allowance + earned, WORKERS_AT_ONCE)
        while self._allowance >= 1:
            member = next(iter(self._readers), None)
            if member is None or self._readers[member] == self._version:
                self._behind = False
                return
            self._allowance -= 1
            self.catch_up(member)

    def _send(self, member: Member, values: dict[str, bytes], *, replace_all: bool) -> None:
        """Large values go apart, since together they may exceed a message."""
        self._readers[member] = self._version
        self._readers.move_to_end(member)
        small = {name: value for name, value in values.items() if len(value) < _LARGE_BYTES}
        if small or replace_all:
            self._roster.send(member, Published(small, replace_all))
        for name in sorted(values.keys() - small.keys()):
            self._roster.send(member, Published({name: values[name]}, False))
