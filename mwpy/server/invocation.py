"""One start of a master, from its directory to its outcome."""

import contextlib
import random
import shlex
import time
from dataclasses import dataclass, replace
from typing import Any

from mwpy.boinc.ledger import Ledger
from mwpy.common.tracebacks import user_traceback
from mwpy.errors import CodecError, DamageError, StoreError, UsageError
from mwpy.monitor.text import answer_of, cost_of, format_duration
from mwpy.outcome import Outcome, Stats, Status, as_json, check_result, without_proof
from mwpy.server.console import Console
from mwpy.server.continuity import Continuity
from mwpy.server.driver import Driver
from mwpy.server.launching import AFTER_A_SIGNAL, FULL_WAITS, NO_WAITS, end_leftover_workers
from mwpy.server.lifecycle import Phase
from mwpy.server.monitoring import Monitoring
from mwpy.server.server import Server
from mwpy.server.signals import HookInterrupted, SignalHandler
from mwpy.server.start import ACCEPT, Start
from mwpy.shipping.pickling import Code
from mwpy.store.checkpoint import write_value
from mwpy.store.generations import Generations
from mwpy.store.run_directory import RunDirectory

_IF_MENDED = "mend the cause, and if the results so far still hold"


@dataclass
class Invocation:
    """One call of `run` or `resume`: it takes the driver through the phases, and makes the outcome.

    However it ends, the server is closed before the app's `result` is called.
    """

    _start: Start
    _directory: RunDirectory
    _generations: Generations
    _status: Status = "failed"
    _error: str = ""
    _signalled: bool = False

    def __post_init__(self) -> None:
        start, directory = self._start, self._directory
        self._database, self._options = self._generations.database, (options := start.options)
        self._console = console = Console(options.progress, may_draw=options.transport != "inline")
        policy = options.policy()
        if start.master_class._mwpy_lends:  # A loan ends only when it is recalled or evicted.
            policy = replace(policy, grain_seconds=1e9, batching=False, rebalances=False)
        state = start.master_class(), self._database, policy, directory.path
        code = Code.BY_NAME if start.app.importable else Code.BY_VALUE
        rng = random.SystemRandom()
        self._driver = Driver(*state, time.monotonic, console.remark, rng, options.checkpoint, code)
        self._lifecycle = self._driver.lifecycle
        self._continuity = Continuity(
            start, self._driver, directory, self._generations, console.tell
        )
        parts = self._driver, directory, start.app, options, console
        self._monitoring = Monitoring(*parts)
        self._server = Server(*parts, self._monitoring, self._generations)

    @property
    def code_version(self) -> str:
        return self._continuity.origin.code_folder

    @property
    def worth_resuming(self) -> bool:
        """False for a run that was refused, or failed, before it had begun."""
        begun_by = Phase.SETTING_UP if self._driver.resumed else Phase.SERVING
        return begun_by in self._lifecycle.entered or self._status != "failed"

    def run(self) -> Outcome:
        try:
            with contextlib.ExitStack() as self._until_concluded:
                outcome = self._conclude(self._serve())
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

    def _serve(self) -> Status:
        if self._options.time_limit is not None:
            self._lifecycle.request_stop(time.monotonic() + self._options.time_limit, "time_limit")
        with SignalHandler(self._lifecycle) as signals:
            try:
                self._status = self._work(signals)
                if self._error:  # No last checkpoint has brought the clocks up to now.
                    self._driver.scheduler.account(time.monotonic())
                signals.interruptible = False
                self._server.close(AFTER_A_SIGNAL if signals.signalled else FULL_WAITS)
            finally:
                self._server.close(NO_WAITS)
        self._signalled = signals.signalled
        return self._status

    def _work(self, signals: SignalHandler) -> Status:
        driver, continuity = self._driver, self._continuity
        try:
            self._until_concluded.enter_context(continuity.begun())
            self._monitoring.begin(self._start.argv, continuity.origin)
            verb = "resuming" if driver.resumed else "running"
            self._console.inform(f"{verb} in {self._directory.path}")
            for difference in self._start.changes.differences:
                self._console.inform(f"accepted a change: {difference}")
            if not continuity.set_up():
                return "stopped"
            if driver.resumed and (self._lifecycle.finished or continuity.workers_are_stale):
                end_leftover_workers(self._directory, self._options, self._console.remark)
            if driver.resumed and (self._lifecycle.finished or not self._options.boinc):
                Ledger(self._directory.jobs_folder).end(self._console.remark)
            if not self._lifecycle.finished:
                self._server.open(continuity.copy, continuity.origin)
                self._server.serve()
            signals.interruptible, continuity.is_last_commit = False, True
            driver.checkpoint()
        except HookInterrupted:
            self._error = "a hook was interrupted, so the last checkpoint stands"
            return "stopped"
        except StoreError as error:
            self._error = f"{error}; the last checkpoint stands"
            return "stopped"
        except (Exception, SystemExit) as error:
            if isinstance(error, DamageError) and Phase.SERVING in self._lifecycle.entered:
                self._error = f"{error}; a resume goes on from its spare"
                return "stopped"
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
        driver.final_reason = self._stop_reason(status)
        if self._error:
            driver.on_error()
            self._console.tell(self._brief_error)
        try:
            if Phase.SETTING_UP in self._lifecycle.entered:
                with self._continuity.concluding():
                    result = type(driver.master).result(driver.master)
            check_result(result)
        except Exception as error:
            result = None
            self._console.tell(user_traceback(error))
            status, self._error = "failed", self._error or user_traceback(error)
        if self._error and Phase.SERVING in self._lifecycle.entered:
            self._continuity.reset_variables()
        if stats["tasks_failed"]:
            result = without_proof(result)
        if status == "finished":
            self._store(result, stats)
        return Outcome(status, result, stats, self._directory.path, self._error, self._signalled)

    def _summary(self, outcome: Outcome) -> list[str]:
        lines = []
        if self._options.progress:
            heading = f"{outcome.status} after {format_duration(outcome.stats.wall_seconds)}"
            answer = answer_of(outcome.result)
            lines += [f"{heading}: {answer}" if answer else heading, cost_of(outcome.stats)]
        if outcome.status != "finished" and self.worth_resuming and self._options.checkpoint:
            command = f"mwpy resume {shlex.quote(path := str(self._directory.path))}"
            if outcome.status != "failed" or not self._start.code.users.is_used:
                lines.append(f"go on with: {command}")
            elif self._start.app.importable:
                lines.append(f"{_IF_MENDED}, go on with: {command} {ACCEPT}")
            else:
                command = f"mwpy.resume({path!r}, MENDED_CLASS, accept_changes=True)"
                lines.append(f"{_IF_MENDED}, go on with: {command}")
        return lines

    def _stop_reason(self, status: Status) -> str:
        if status == "stopped" and self._lifecycle.stop_at <= time.monotonic():
            return self._lifecycle.stop_reason
        return "finished" if status == "finished" else "error"

    def _store(self, result: Any, stats: Stats) -> None:
        rest = {"stats": stats, "reopens": self._start.reopens}
        with contextlib.suppress(StoreError):  # A resume would then call `result` again.
            try:
                write_value(self._database, "outcome", {"result": result, **rest})
            except CodecError:
                write_value(self._database, "outcome", {"result": as_json(result), **rest})
            self._database.commit()
