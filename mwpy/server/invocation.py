"""One start of a master, from its directory to its outcome."""

import contextlib
import random
import shlex
import time
from dataclasses import dataclass
from typing import Any

from mwpy.common.tracebacks import user_traceback
from mwpy.errors import CodecError, StoreError, UsageError
from mwpy.monitor.text import answer_of, cost_of, format_duration
from mwpy.outcome import Outcome, Stats, Status, as_json, check_result, without_proof
from mwpy.server.console import Console
from mwpy.server.driver import Driver
from mwpy.server.launching import AFTER_A_SIGNAL, FULL_WAITS, NO_WAITS, end_leftover_workers
from mwpy.server.lifecycle import Phase
from mwpy.server.monitoring import Monitoring
from mwpy.server.options import Options
from mwpy.server.server import Server
from mwpy.server.signals import HookInterrupted, SignalHandler
from mwpy.shipping.app import App
from mwpy.shipping.pickling import Code
from mwpy.store.checkpoint import read_value, write_value
from mwpy.store.database import Database
from mwpy.store.run_directory import RunDirectory


def stored_outcome(database: Database, directory: RunDirectory) -> Outcome | None:
    """The outcome of a finished run."""
    stored = read_value(database, "outcome")
    if stored is None:
        return None
    return Outcome("finished", stored["result"], Stats(stored["stats"]), directory.path)


@dataclass
class Invocation:
    """One call of `run` or `resume`: it takes the driver through the phases, and makes the outcome.

    However it ends, the server is closed before the app's `result` is called.
    """

    _master_class: Any
    _app: App
    _directory: RunDirectory
    _database: Database
    _options: Options
    _status: Status = "failed"
    _error: str = ""

    def __post_init__(self) -> None:
        options, directory = self._options, self._directory
        self._console = console = Console(options.progress, may_draw=options.transport != "inline")
        state = self._master_class(), self._database, options.policy(), directory.path
        code = Code.BY_NAME if self._app.importable else Code.BY_VALUE
        rng = random.SystemRandom()
        self._driver = Driver(*state, time.monotonic, console.remark, rng, options.checkpoint, code)
        self._lifecycle = self._driver.lifecycle
        parts = self._driver, directory, self._app, options, console
        self._monitoring = Monitoring(*parts)
        self._server = Server(*parts, self._monitoring)

    @property
    def worth_resuming(self) -> bool:
        """False for a run that was refused, or failed, before it had begun."""
        begun_by = Phase.SETTING_UP if self._driver.resumed else Phase.SERVING
        return begun_by in self._lifecycle.entered or self._status != "failed"

    def run(self, argv: list[str]) -> Outcome:
        try:
            outcome = self._conclude(self._serve(argv))
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                self._monitoring.end("stopped", "signal", "interrupted", None)
            else:
                self._monitoring.end("failed", "error", user_traceback(error), None)
            self._console.close([], seconds=1.0)
            raise
        reason = self._driver.stop_reason
        self._monitoring.end(outcome.status, reason, self._brief_error, outcome.result)
        self._console.close(self._summary(outcome))
        return outcome

    @property
    def _brief_error(self) -> str:
        """A failed task's traceback is shown by itself."""
        return self._error.partition("; first, gave up on ")[0]

    def _serve(self, argv: list[str]) -> Status:
        if self._options.time_limit is not None:
            self._lifecycle.request_stop(time.monotonic() + self._options.time_limit, "time_limit")
        with SignalHandler(
            lambda: self._lifecycle.request_stop(time.monotonic(), "signal")
        ) as signals:
            try:
                self._status = self._work(argv, signals)
                if self._error:  # No last checkpoint has brought the clocks up to now.
                    self._driver.scheduler.account(time.monotonic())
                signals.interruptible = False
                self._server.close(AFTER_A_SIGNAL if signals.signalled else FULL_WAITS)
            finally:
                self._server.close(NO_WAITS)
        return self._status

    def _work(self, argv: list[str], signals: SignalHandler) -> Status:
        driver = self._driver
        try:
            driver.load(argv)
            self._directory.upgrade()
            self._monitoring.begin(argv)
            verb = "resuming" if driver.resumed else "running"
            self._console.inform(f"{verb} in {self._directory.path}")
            if not driver.set_up():
                return "stopped"
            if not self._lifecycle.finished:
                self._server.open()
                self._server.serve()
            elif driver.resumed:
                end_leftover_workers(self._directory, self._options, self._console.remark)
            signals.interruptible = False
            driver.checkpoint()
        except HookInterrupted:
            self._error = "a hook was interrupted, so the last checkpoint stands"
            return "stopped"
        except StoreError as error:
            self._error = f"{error}; the last checkpoint stands"
            return "stopped"
        except (Exception, SystemExit) as error:
            refusal = UsageError if self.worth_resuming else (UsageError, SystemExit)
            if isinstance(error, refusal):
                raise
            self._error = user_traceback(error)
            return "failed"
        if self._lifecycle.finished:
            return "finished"
        if driver.done:
            count = driver.scheduler.tasks_given_up()
            self._error = f"{count:,} of the tasks failed; first, {driver.first_failure}"
            return "failed"
        return "stopped"

    def _conclude(self, status: Status) -> Outcome:
        driver, result = self._driver, None
        stats = Stats(driver.scheduler.figures())
        driver.stop_reason = self._stop_reason(status)
        if self._error:
            driver.on_error()
            self._console.tell(self._brief_error)
        try:
            if Phase.SETTING_UP in self._lifecycle.entered:
                result = type(driver.master).result(driver.master)
            check_result(result)
        except Exception as error:
            result = None
            self._console.tell(user_traceback(error))
            status, self._error = "failed", self._error or user_traceback(error)
        if stats["tasks_failed"]:
            result = without_proof(result)
        if status == "finished":
            self._store(result, stats)
        return Outcome(status, result, stats, self._directory.path, self._error)

    def _summary(self, outcome: Outcome) -> list[str]:
        lines = []
        if self._options.progress:
            heading = f"{outcome.status} after {format_duration(outcome.stats.wall_seconds)}"
            answer = answer_of(outcome.result)
            lines += [f"{heading}: {answer}" if answer else heading, cost_of(outcome.stats)]
        if outcome.status != "finished" and self.worth_resuming and self._options.checkpoint:
            lines.append(f"go on with: mwpy resume {shlex.quote(str(self._directory.path))}")
        return lines

    def _stop_reason(self, status: Status) -> str:
        if status == "stopped" and self._lifecycle.stop_at <= time.monotonic():
            return self._lifecycle.stop_reason
        return "finished" if status == "finished" else "error"

    def _store(self, result: Any, stats: Stats) -> None:
        with contextlib.suppress(StoreError):  # A resume would then call `result` again.
            try:
                write_value(self._database, "outcome", {"result": result, "stats": stats})
            except CodecError:
                write_value(self._database, "outcome", {"result": as_json(result), "stats": stats})
            self._database.commit()
