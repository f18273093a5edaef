"""The virtual clock, and what is to happen on it."""

import heapq
import itertools
from collections.abc import Callable
from typing import Any


class Timeline:
    """A queue of events by virtual time. `now` never goes back."""

    def __init__(self) -> None:
        self.now = 0.0
        self.halted = False
        self._events: list[tuple[float, int, Callable[..., None], tuple[Any, ...]]] = []
        self._order = itertools.count()

    def at(self, time: float, action: Callable[..., None], *arguments: Any) -> None:
        heapq.heappush(self._events, (time, next(self._order), action, arguments))

    def after(self, seconds: float, action: Callable[..., None], *arguments: Any) -> None:
        self.at(self.now + seconds, action, *arguments)

    def run_until(self, end: float) -> None:
        """Let events happen, in order of time and then of planning, unless one sets `halted`."""
        events = self._events
        while events and events[0][0] <= end:
            time, _, action, arguments = heapq.heappop(events)
            if time > self.now:
                self.now = time
            action(*arguments)
            if self.halted:
                return
        self.now = end
