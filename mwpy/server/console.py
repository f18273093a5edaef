"""What a run says on standard error."""

import contextlib
import functools
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from mwpy.common.printing import say
from mwpy.monitor.background import BackgroundWriter
from mwpy.monitor.recorder import Recorder
from mwpy.monitor.screen import Screen
from mwpy.monitor.text import format_duration, format_figure

_FIRST_PROGRESS_SECONDS, _LONGEST_PROGRESS_SECONDS = 2.0, 60.0
_FIRST_VIEW_SECONDS = 0.5  # A shorter run need not load rich.
_REMARKS_A_MINUTE = 30

_held_summary: ContextVar[list[str] | None] = ContextVar("held_summary", default=None)


@contextlib.contextmanager
def summary_last() -> Iterator[None]:
    """Hold a run's closing summary back, so that a long result does not scroll it away."""
    lines: list[str] = []
    token = _held_summary.set(lines)
    try:
        yield
    finally:
        _held_summary.reset(token)
        for line in lines:
            say(line)


def _is_terminal() -> bool:
    with contextlib.suppress(AttributeError, ValueError):  # Absent, or closed.
        return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    return False


class Console:
    """A run's messages and live view. It writes from a thread, so a full pipe stalls nothing."""

    def __init__(self, progress: bool, *, may_draw: bool) -> None:
        self.listener: Recorder | None = None
        self._progress = progress
        self._draws = progress and may_draw and _is_terminal()
        self._screen: Screen | None = None
        self._writer = BackgroundWriter()
        self._interval = _FIRST_PROGRESS_SECONDS
        self._due_at = time.monotonic() + (_FIRST_VIEW_SECONDS if self._draws else self._interval)
        self._minute_ends_at = 0.0
        self._remarks: set[str] = set()

    def tell(self, text: str) -> None:
        self._writer.put(functools.partial(say, text))

    def inform(self, text: str) -> None:
        if self._progress:
            self.tell(text)

    def remark(self, text: str) -> None:
        """Say something that others can cause at any rate: once a minute, and only so many."""
        if time.monotonic() > self._minute_ends_at:
            self._minute_ends_at, self._remarks = time.monotonic() + 60, set()
        if text not in self._remarks and len(self._remarks) < _REMARKS_A_MINUTE:
            self._remarks.add(text)
            self.tell(text)
            if self.listener is not None and not text.startswith("gave up on "):
                self.listener.on_remark(text, time.monotonic())  # It lists failed tasks apart.

    def show(self, status: Mapping[str, Any]) -> None:
        if not self._progress or time.monotonic() < self._due_at:
            return
        if self._draws:
            self._screen = self._screen or Screen()
            self._writer.put(functools.partial(self._screen.show, status), "view")
            return
        self.tell(_progress_line(status))
        self._interval = min(1.25 * self._interval, _LONGEST_PROGRESS_SECONDS)
        self._due_at = time.monotonic() + self._interval

    def close(self, summary: list[str], seconds: float | None = None) -> None:
        """Wait until all has been said."""
        if self._screen is not None:
            self._writer.put(self._screen.close, "view")
        if (held := _held_summary.get()) is not None:
            held += summary
        elif summary:
            self.tell("\nmwpy: ".join(summary))
        self._writer.drain(seconds)


def _progress_line(status: Mapping[str, Any]) -> str:
    stats = status["stats"]
    figures = {
        "workers": sum(sum(each.values()) - each["joining"] for each in status["workers"].values()),
        "tasks done": stats["tasks_completed"],
        "open": status["tasks_waiting"] + status["tasks_running"],
        **status["figures"],
    }
    shown = ", ".join(f"{name} {format_figure(value)}" for name, value in figures.items())
    if status["seconds_left"] is not None:
        shown += f", about {format_duration(status['seconds_left'])} left"
    return f"{format_duration(stats['wall_seconds'])}: {shown}"
