"""Between a running master and its monitor: when to look, and what to do with what is seen."""

import math
import time
from collections.abc import Mapping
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

_SHARE = 0.01  # Of the master's time, for each of observing and copying the history.
_OBSERVING_SECONDS = 0.25, 1.0  # At first, and later on.
_SAVING_SECONDS = 2.0, 60.0


def _interval(limits: tuple[float, float], age_seconds: float, cost_seconds: float) -> float:
    return max(min(max(age_seconds / 20, limits[0]), limits[1]), min(cost_seconds / _SHARE, 20.0))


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
        self._observe_at = self._save_at = math.inf
        self._load = 0.0
        self._figures: Mapping[str, Any] = {}
        self._figures_failed = False

    def begin(self, argv: list[str]) -> None:
        """Start recording, once the driver has its state."""
        self._argv, self._began_at = argv, time.monotonic()
        about = {
            "options": self._options.lasting(),
            "code": code_digests(self._app, type(self._driver.master)),
        }
        folder, scheduler = self._directory.monitor_folder, self._driver.scheduler
        self._journal = self._console.listener = Journal(folder, scheduler, self._began_at, about)
        self._journal.save_status(self._observe(self._began_at))
        self._observe_at = self._save_at = self._began_at

    def on_tick(self, master_load: float) -> None:
        self._load = master_load
        now = time.monotonic()
        if self._journal is None or now < self._observe_at:
            return
        self._ask_for_figures()
        status = self._observe(now)
        self._journal.save_status(status)
        self._console.show(status)
        if now >= self._save_at:
            started = time.monotonic()
            self._journal.save_history(now, self._driver.inputs)
            cost_seconds = 3 * (time.monotonic() - started)  # The thread that writes it needs more.
            self._save_at = now + _interval(_SAVING_SECONDS, now - self._began_at, cost_seconds)

    def end(self, state: str, reason: str, error: str, result: Any) -> None:
        """Record the ending. The run's clock has stopped by now."""
        journal, self._journal, self._console.listener = self._journal, None, None
        if journal is None:
            return
        master, now = self._driver.master, self._driver.scheduler.accounted_at
        try:
            if not error:  # Or the master's state may be half changed.
                self._ask_for_figures()
            status = self._status(journal.observe(now, self._load, self._figures, last=True))
            ending = {"state": state, "reason": reason, "error": printable(error)}
            journal.save_history(now, self._driver.inputs)
            journal.save_status(status | ending | {"answer": answer_of(result)})
            if not error and overrides(master, "report_pictures"):
                journal.save_pictures(type(master).report_pictures(master))
        except Exception as raised:
            self._console.remark(f"the report will be incomplete:\n{user_traceback(raised)}")
        finally:
            journal.close()

    def _ask_for_figures(self) -> None:
        master = self._driver.master
        try:
            self._figures = dict(type(master).progress_figures(master))
        except Exception as error:
            if not self._figures_failed:
                self._console.remark(f"progress_figures failed:\n{user_traceback(error)}")
            self._figures, self._figures_failed = {}, True

    def _observe(self, now: float) -> dict[str, Any]:
        assert self._journal is not None
        status = self._status(self._journal.observe(now, self._load, self._figures))
        cost_seconds = time.monotonic() - now
        self._observe_at = now + _interval(_OBSERVING_SECONDS, now - self._began_at, cost_seconds)
        return status

    def _status(self, observed: dict[str, Any]) -> dict[str, Any]:
        saved_at, now = self._driver.checkpointed_at, time.time()
        return observed | {
            "state": "live",
            "app": self._app.name,
            "arguments": self._argv,
            "time": now,
            "checkpoint_time": None if saved_at is None else now - time.monotonic() + saved_at,
        }
