"""Between a running master and its monitor: when to look, and what to do with what is seen."""

import contextlib
import math
import time
from collections.abc import Iterator, Mapping
from typing import Any

from mwpy.monitor.journal import Journal
from mwpy.monitor.text import answer_of, printable
from mwpy.runtime.app import App, code_digests
from mwpy.runtime.console import Console
from mwpy.runtime.driver import Driver
from mwpy.runtime.master_state import overrides
from mwpy.runtime.options import Options
from mwpy.runtime.tracebacks import user_traceback
from mwpy.store.run_directory import RunDirectory

_SHARE = 0.01  # Of the master's time, for observing.
_LONGEST_SECONDS = 20.0
_OBSERVING_SECONDS = 0.25, 1.0  # At first, and later on.
_SAVING_SECONDS = 2.0, 60.0


def _interval(limits: tuple[float, float], age_seconds: float) -> float:
    return min(max(age_seconds / 8, limits[0]), limits[1])


class Monitoring:
    def __init__(
        self, driver: Driver, directory: RunDirectory, app: App, options: Options, console: Console
    ) -> None:
        self._driver = driver
        self._directory = directory
        self._app = app
        self._options = options
        self._console = console
        self._journal: Journal | None = None
        self._observe_at, self._save_at = math.inf, 0.0
        self._load = 0.0
        self._figures: Mapping[str, Any] = {}
        self._figures_failed = False

    def begin(self, argv: list[str]) -> None:
        """Start recording, once the driver has its state."""
        self._argv, self._began_at = argv, time.monotonic()
        with self._harmless():
            about = {
                "options": self._options.lasting(),
                "code": code_digests(self._app, type(self._driver.master)),
            }
            folder, scheduler = self._directory.monitor_folder, self._driver.scheduler
            self._journal = journal = Journal(folder, scheduler, self._began_at, about)
            self._console.listener = journal
            journal.save_status(self._status(journal.observe(self._began_at, 0.0, {})))
            self._observe_at = self._began_at

    def on_tick(self, master_load: float) -> None:
        self._load, journal = master_load, self._journal
        if journal is None or time.monotonic() < self._observe_at:
            return
        with self._harmless():
            started = time.thread_time()
            self._ask_for_figures()
            now = time.monotonic()
            status = self._status(journal.observe(now, master_load, self._figures))
            journal.save_status(status)
            self._console.show(status)
            age_seconds, cost_seconds = now - self._began_at, time.thread_time() - started
            seconds = _interval(_OBSERVING_SECONDS, age_seconds)
            self._observe_at = now + max(seconds, min(cost_seconds / _SHARE, _LONGEST_SECONDS))
            if now >= self._save_at:
                journal.save_history(now, self._driver.inputs)
                self._save_at = now + _interval(_SAVING_SECONDS, age_seconds)

    def end(self, state: str, reason: str, error: str, result: Any) -> None:
        """Record the ending. The run's clock has stopped by now."""
        journal, self._journal, self._console.listener = self._journal, None, None
        if journal is None:
            return
        master, now = self._driver.master, self._driver.scheduler.accounted_at
        with contextlib.closing(journal), self._harmless():
            if not error:  # Or the master's state may be half changed.
                self._ask_for_figures()
            status = self._status(journal.observe(now, self._load, self._figures, last=True))
            ending = {"state": state, "reason": reason, "error": printable(error)}
            journal.save_history(now, self._driver.inputs, last=True)
            journal.save_status(status | ending | {"answer": answer_of(result)})
            if not error and overrides(master, "report_pictures"):
                journal.save_pictures(type(master).report_pictures(master))

    @contextlib.contextmanager
    def _harmless(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._observe_at = time.monotonic() + _LONGEST_SECONDS
            self._console.remark(f"the run's record will be incomplete:\n{user_traceback(error)}")

    def _ask_for_figures(self) -> None:
        master = self._driver.master
        try:
            self._figures = dict(type(master).progress_figures(master))
        except Exception as error:
            if not self._figures_failed:
                self._console.remark(f"progress_figures failed:\n{user_traceback(error)}")
            self._figures, self._figures_failed = {}, True

    def _status(self, observed: dict[str, Any]) -> dict[str, Any]:
        saved_at, now = self._driver.checkpointed_at, time.time()
        return observed | {
            "state": "live",
            "app": self._app.name,
            "arguments": self._argv,
            "time": now,
            "checkpoint_time": None if saved_at is None else now - time.monotonic() + saved_at,
        }
