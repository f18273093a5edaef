"""Ctrl-C and SIGTERM on the master: the first stops the run cleanly, a second at once."""

import signal
import threading
from collections.abc import Callable
from typing import Any

from mwpy.common import posix

_HOOK_SECONDS = 1.5


class HookInterrupted(BaseException):
    """Raised inside a hook that did not return soon after a signal."""


class SignalHandler:
    """Handles SIGINT and SIGTERM while it is entered, and then puts the earlier handlers back.

    After the first signal, a hook that runs on is interrupted only while `interruptible` is set.
    """

    def __init__(self, on_first: Callable[[], None]) -> None:
        self.interruptible = True
        self._on_first = on_first
        self._timer: threading.Timer | None = None
        self._overdue = False
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "SignalHandler":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._on_signal)
        return self

    def __exit__(self, *_: object) -> None:
        self.interruptible = False
        if self._timer is not None:
            self._timer.cancel()
            self._timer.join()
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @property
    def signalled(self) -> bool:
        return self._timer is not None

    def _on_signal(self, _number: int, _frame: object) -> None:
        if self._timer is None:
            self._timer = threading.Timer(_HOOK_SECONDS, self._on_overdue)
            self._timer.start()
            self._on_first()
        elif not self._overdue:
            raise KeyboardInterrupt
        else:
            self._overdue = False
            if self.interruptible:
                raise HookInterrupted

    def _on_overdue(self) -> None:
        if self.interruptible:
            self._overdue = True
            posix.signal_main_thread(signal.SIGINT)
