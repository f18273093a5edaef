"""A thread for writes that may block or fail, so that the master's loop does neither."""

import contextlib
import threading
from collections.abc import Callable, Hashable

_MAX_WAITING = 2000


class BackgroundWriter:
    """Runs jobs in order in one thread. `put` never blocks, and the waiting jobs are bounded."""

    def __init__(self) -> None:
        self._waiting: dict[Hashable, Callable[[], object]] = {}
        self._changed = threading.Condition()
        self._closed = False
        self._thread: threading.Thread | None = None

    def put(self, job: Callable[[], object], key: Hashable = None) -> None:
        """A job replaces one with its key that still waits. If too many wait, it is dropped."""
        with self._changed:
            if key is not None or len(self._waiting) < _MAX_WAITING:
                self._waiting[object() if key is None else key] = job
                self._changed.notify()
            if self._thread is None:
                self._closed = False
                thread = threading.Thread(target=self._serve, name="mwpy writer", daemon=True)
                with contextlib.suppress(RuntimeError):  # No thread can be had, as Python exits.
                    thread.start()
                    self._thread = thread

    def drain(self, seconds: float | None = None) -> None:
        """Wait for the jobs to be done, and end the thread. Another job starts another."""
        with self._changed:
            thread, self._closed = self._thread, True
            self._changed.notify()
        if thread is not None:
            thread.join(seconds)

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if not self._waiting:
                    self._thread = None
                    return
                job = self._waiting.pop(next(iter(self._waiting)))
            with contextlib.suppress(OSError, ValueError):  # A full disk, a closed stream.
                job()
