"""Keeps the live view at the foot of a terminal, under whatever else is printed there.

rich's own `Live` would draw the view again for each line that a hook prints, read a flushed print
as markup, and leave the cursor hidden when the master is killed.
"""

import io
import logging
import os
import sys
import threading
from collections.abc import Iterable, Mapping
from typing import Any, TextIO


class _Stream:
    """Stands in for a standard stream, and wipes the view before anything is written."""

    def __init__(self, screen: "Screen", stream: TextIO) -> None:
        self._screen, self._stream = screen, stream

    def write(self, text: str) -> int:
        return self._screen.write(self._stream, text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _redirect(name: str, old: Any, new: Any) -> None:
    """Logging's handlers keep the stream that they were made with."""
    setattr(sys, name, new)
    for logger in logging.root, *logging.root.manager.loggerDict.values():
        for handler in getattr(logger, "handlers", ()):
            if vars(handler).get("stream") is old:
                handler.stream = new


class Screen:
    """Owns the standard streams while the view is shown, so no text is written over it."""

    def __init__(self) -> None:
        self._terminal = sys.stderr
        self._lock = threading.RLock()
        self._pid = os.getpid()
        self._height = 0
        self._mid_line = False
        self._replaced = {
            name: stream
            for name in ("stdout", "stderr")
            if (stream := getattr(sys, name)) and not stream.closed and stream.isatty()
        }
        for name, stream in self._replaced.items():
            _redirect(name, stream, _Stream(self, stream))

    def write(self, stream: TextIO, text: str) -> int:
        if os.getpid() != self._pid:  # A hook's fork may have copied the lock while it was held.
            return stream.write(text)
        with self._lock:
            self._replace_view([])
            self._mid_line = not text.endswith("\n") if text else self._mid_line
            return stream.write(text)

    def show(self, status: Mapping[str, Any]) -> None:
        from rich.console import Console

        from mwpy.monitor.view import glance

        columns, rows = os.get_terminal_size(self._terminal.fileno())
        buffer = io.TextIOWrapper(io.BytesIO(), self._terminal.encoding, "replace")
        console = Console(file=buffer, force_terminal=True, width=max((columns or 80) - 1, 20))
        with console.capture() as capture:
            console.print(glance(status))
        with self._lock:
            if not self._mid_line:
                self._replace_view(capture.get().splitlines()[: (rows or 24) - 1])

    def close(self) -> None:
        for name, stream in self._replaced.items():
            if isinstance(ours := getattr(sys, name), _Stream):
                _redirect(name, ours, stream)
        with self._lock:
            self._replace_view([])

    def _replace_view(self, lines: list[str]) -> None:
        if self._height or lines:
            wipe = f"\x1b[{self._height}F\x1b[J" if self._height else ""
            self._height = len(lines)
            self._terminal.write(wipe + "".join(f"{line}\n" for line in lines))
            self._terminal.flush()
