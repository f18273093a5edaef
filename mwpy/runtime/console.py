"""What a run says on standard error."""

import contextlib
import sys
import time
from collections.abc import Mapping
from typing import Any

_FIRST_PROGRESS_SECONDS, _LONGEST_PROGRESS_SECONDS = 2.0, 60.0
_REMARKS_A_MINUTE = 30
_CONTROLS = {code: "?" for code in [*range(32), *range(127, 160)] if chr(code) not in "\n\t"}


def say(text: str) -> None:
    """Workers' words pass through here, so control characters are taken out."""
    with contextlib.suppress(OSError):  # A closed terminal must not end a week's run.
        print(f"mwpy: {text.translate(_CONTROLS)}", file=sys.stderr, flush=True)


def format_figure(value: Any) -> str:
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def format_duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


class Console:
    def __init__(self, progress: bool) -> None:
        self._progress = progress
        self._interval = _FIRST_PROGRESS_SECONDS
        self._due_at = time.monotonic() + self._interval
        self._minute_ends_at = 0.0
        self._remarks: set[str] = set()

    def inform(self, text: str) -> None:
        if self._progress:
            say(text)

    def remark(self, text: str) -> None:
        """Say something that others can cause at any rate: once a minute, and only so many."""
        if time.monotonic() > self._minute_ends_at:
            self._minute_ends_at, self._remarks = time.monotonic() + 60, set()
        if text not in self._remarks and len(self._remarks) < _REMARKS_A_MINUTE:
            self._remarks.add(text)
            say(text)

    def progress_is_due(self) -> bool:
        return self._progress and time.monotonic() >= self._due_at

    def show_progress(self, seconds: float, figures: Mapping[str, Any]) -> None:
        shown = ", ".join(f"{name} {format_figure(value)}" for name, value in figures.items())
        say(f"{format_duration(seconds)}: {shown}")
        self._interval = min(1.25 * self._interval, _LONGEST_PROGRESS_SECONDS)
        self._due_at = time.monotonic() + self._interval
