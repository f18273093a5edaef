"""One start of a master, from its directory to its outcome."""

import contextlib
import dataclasses
import random
import shlex
import time
from typing import Any

from mwpy.errors import CodecError, StoreError, UsageError
from mwpy.monitor.text import answer_of, cost_of, format_duration
from mwpy.runtime.app import App
from mwpy.runtime.checkpoint import read_value, write_value
from mwpy.runtime.console import Console
from mwpy.runtime.driver import Driver
from mwpy.runtime.interrupts import HookInterrupted, Interrupts
from mwpy.runtime.launching import end_leftover_workers
from mwpy.runtime.master_loop import MasterLoop
from mwpy.runtime.options import Options
from mwpy.runtime.outcome import Outcome, Stats, Status, as_json, check_result, without_proof
from mwpy.runtime.tracebacks import user_traceback
from mwpy.store.database import Database
from mwpy.store.run_directory import RunDirectory


def stored_outcome(database: Database, directory: RunDirectory) -> Outcome | None:
    """The outcome of a finished run."""
    stored = read_value(database, "outcome")
    if stored is None:
        return None
    return Outcome("finished", stored["result"], Stats(stored["stats"]), directory.path)


class Invocation:
    def __init__(
        self,
        master_class: Any,
        app: App,
        directory: RunDirectory,
        database: Database,
        options: Options,
    ) -> None:
        # False for a run that was refused, or failed, before it had begun.
        self.worth_resuming = False
        self._directory = directory
        self._database = database
        self._options = options
        self._console = Console(options.progress, may_draw=options.transport != "inline")
        self._driver = Driver(
            master_class(),
            database,
            options.policy(),
            run_dir=directory.path,
            clock=time.monotonic,
            say=self._console.remark,
            rng=random.SystemRandom(),
            saves_state=options.checkpoint,
            by_value=not app.importable,
        )
        self._loop = MasterLoop(self._driver, directory, app, options, self._console)
        self._has_state = False
        self._error = ""

    def run(self, argv: list[str]) -> Outcome:
        try:
            outcome = self._conclude(self._serve(argv))
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                self._loop.monitoring.end("stopped", "signal", "interrupted", None)
            else:
                self._loop.monitoring.end("failed", "error", user_traceback(error), None)
            self._console.close([], seconds=1.0)
            raise
        reason = self._driver.stop_reason
        self._loop.monitoring.end(outcome.status, reason, self._brief_error, outcome.result)
        self._console.close(self._summary(outcome))
        return outcome

    @property
    def _brief_error(self) -> str:
        """A failed task's traceback is shown by itself."""
        return self._error.partition("; first, gave up on ")[0]

    def _serve(self, argv: list[str]) -> Status:
        if self._options.time_limit is not None:
            self._loop.request_stop(time.monotonic() + self._options.time_limit, "time_limit")
        with Interrupts(lambda: self._loop.request_stop(time.monotonic(), "signal")) as interrupts:
            try:
                status = self._work(argv, interrupts)
                if self._error:  # No last checkpoint has brought the clocks up to now.
                    self._driver.scheduler.account(time.monotonic())
                interrupts.interruptible = False
                self.worth_resuming = self.worth_resuming or status != "failed"
                self._loop.close(hurried=interrupts.signalled)
            finally:
                self._loop.close(at_once=True)
        return status

    def _work(self, argv: list[str], interrupts: Interrupts) -> Status:
        driver = self._driver
        try:
            driver.start(argv)
            self._has_state = True
            self._loop.monitoring.begin(argv)
            verb = "resuming" if driver.resumed else "running"
            self._console.inform(f"{verb} in {self._directory.path}")
            self.worth_resuming = driver.resumed
            if not driver.set_up():
                return "stopped"
            driver.checkpoint()
            if not driver.complete:
                self._loop.open()
                self.worth_resuming = True
                self._loop.run()
            elif driver.resumed:
                end_leftover_workers(self._directory, self._options, self._console.remark)
            interrupts.interruptible = False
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
        if driver.complete:
            return "finished"
        if driver.done:
            count = len(driver.scheduler.given_up)
            self._error = f"{count:,} of the tasks failed; first, {driver.first_failure}"
            return "failed"
        return "stopped"

    def _conclude(self, status: Status) -> Outcome:
        driver, result = self._driver, None
        tally = driver.scheduler.tally
        stats = Stats(dataclasses.asdict(tally) | tally.derived())
        stats["tasks_failed"] += len(driver.scheduler.given_up)
        driver.stop_reason = self._stop_reason(status)
        if self._error:
            driver.on_broken_off()
            self._console.tell(self._brief_error)
        try:
            result = type(driver.master).result(driver.master) if self._has_state else None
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
        if status == "stopped" and self._loop.stop_at <= time.monotonic():
            return self._loop.stop_reason
        return "finished" if status == "finished" else "error"

    def _store(self, result: Any, stats: Stats) -> None:
        with contextlib.suppress(StoreError):  # A resume would then call `result` again.
            try:
                write_value(self._database, "outcome", {"result": result, "stats": stats})
            except CodecError:
                write_value(self._database, "outcome", {"result": as_json(result), "stats": stats})
            self._database.commit()
