"""Keeps every launcher at its target, without ever making the master wait for a scheduler."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from mwpy.launchers.interface import OVER, Job, Launcher, LaunchError
from mwpy.launchers.keeper import Keeper, Plan
from mwpy.launchers.ledger import Ledger

_WAKE_SECONDS = 0.25
_SOON_SECONDS = 1.0
_POLL_SHARE = 0.1  # Of the time, that a slow scheduler spends answering.


class News(NamedTuple):
    remarks: list[str]
    ended: list[str]  # Job ids.


class Patience(NamedTuple):
    """How long closing waits."""

    exit_seconds: float  # For local workers to leave by themselves.
    drain_seconds: float  # For cancelled jobs to leave their queues.
    command_seconds: float = 150.0  # For the schedulers to answer.
    submit_seconds: float = 150.0  # For a submission under way, whose jobs would be left.


def _name(jobs: Sequence[Job]) -> str:
    return f"job {jobs[0].id}" + (f" and {len(jobs) - 1:,} more" if jobs[1:] else "")


def _left(seconds: float, since: float) -> float:
    return max(since + seconds - time.monotonic(), 0.0)


class _Line:
    """One launcher with its keeper."""

    def __init__(self, launcher: Launcher, ledger: Ledger | None = None) -> None:
        self.launcher = launcher
        self._ledger = ledger
        self.cancelling, self.answered = threading.Event(), threading.Event()
        self.cancelled = False
        self.remarks: deque[str] = deque()
        self.ended: deque[str] = deque()
        self.closing = threading.Event()
        self.gave_up = False  # Set only once the reason is among the remarks.
        self._keeper = Keeper(launcher.terms, time.monotonic())
        self._keeping = threading.Lock()
        self._submitting = threading.Lock()
        self._retry_from = 0.0

    def on_pool(self, idle: Mapping[str, bool], open_tasks: int) -> None:
        with self._keeping:
            self._keeper.on_pool(idle, open_tasks, time.monotonic())

    def serve(self) -> None:
        try:
            while not self.closing.is_set():
                started = time.monotonic()
                self.step()
                self._rest(started, (time.monotonic() - started) / _POLL_SHARE)
        except Exception as error:  # Or the run would wait for ever on a thread that has died.
            self.remarks.append(f"{self.launcher.name}: giving up: {error!r}")
            self.gave_up = True

    def step(self) -> None:
        on_error = self._keeper.on_poll_failed
        try:
            jobs = self.launcher.poll()
            on_error = self._keeper.on_error
            if self._take_over(jobs):
                return
            with self._keeping:
                plan = self._keeper.on_polled(jobs, time.monotonic())
            self._carry_out(plan)
        except LaunchError as error:
            if self.closing.is_set():
                return
            self._say(str(error))
            with self._keeping:
                self._retry_from = on_error(time.monotonic())
        if self._keeper.gave_up and not self.gave_up:
            self._say("giving up, since no worker has been able to connect")
        self.gave_up = self._keeper.gave_up

    def close(self, drain_seconds: float) -> None:
        self.closing.set()
        try:
            with self._submitting:
                self.cancelling.set()
                self.launcher.cancel_all()
                if self._ledger is not None:
                    self._ledger.close()
            self.cancelled = True
        except LaunchError as error:
            self._say(f"jobs may be left in the queue; `mwpy stop` removes them: {error}")
            return
        finally:
            self.answered.set()
        # A cancelled job stays in its queue until its process has gone.
        with contextlib.suppress(LaunchError):
            self.await_no_jobs(drain_seconds)

    def await_answer(self, patience: Patience, since: float, say: Callable[[str], None]) -> None:
        """Wait for `close`, in another thread. A command that is not waited for runs to its end."""
        name = self.launcher.name
        if not self.cancelling.wait(_left(min(patience.submit_seconds, _SOON_SECONDS), since)):
            if patience.submit_seconds > _SOON_SECONDS:
                say(f"{name}: waiting for a submission to end, to remove its jobs too")
            self.cancelling.wait(_left(patience.submit_seconds, since))
            since = time.monotonic() if self.cancelling.is_set() else since
        if not self.answered.wait(_left(patience.command_seconds, since)):
            say(f"{name}: no answer yet; if jobs are left in the queue, `mwpy stop` removes them")

    def await_no_jobs(self, seconds: float) -> None:
        started = time.monotonic()
        while any(job.state not in OVER for job in self.launcher.poll()):
            waited_seconds = time.monotonic() - started
            if waited_seconds >= seconds:
                return
            time.sleep(max(0.005, waited_seconds / 4))

    def _take_over(self, jobs: Sequence[Job]) -> bool:
        if self._ledger is None:
            return False
        with self._submitting:
            return self.closing.is_set() or self._ledger.take_over(jobs)

    def _rest(self, started: float, least_seconds: float) -> None:
        while not self.closing.wait(_WAKE_SECONDS):
            now = time.monotonic()
            with self._keeping:
                seconds = max(self._keeper.poll_seconds(now), min(least_seconds, 30.0))
            if now >= max(started + seconds, self._retry_from):
                return

    def _carry_out(self, plan: Plan) -> None:
        launcher = self.launcher
        self.ended.extend(plan.ended)
        if plan.held:
            self._say(f"replacing {_name(plan.held)}, held: {plan.held[0].reason}")
        if plan.failed and not launcher.terms.output_shown:
            job, words = plan.failed[0], launcher.last_words(plan.failed[0].id)
            self._say(
                f"{_name(plan.failed)} ended before connecting"
                + (f" ({job.reason})" if job.reason else "")
                + (f"; its last lines:\n{words}" if words else ", and left no output")
            )
        if plan.cancel:
            launcher.cancel(plan.cancel)
        if plan.submit:
            with self._submitting:
                jobs = [] if self.closing.is_set() else launcher.submit(plan.submit)
            with self._keeping:
                self._keeper.on_submitted(jobs, time.monotonic())
        with contextlib.suppress(LaunchError):  # Neither is worth a round of failure.
            if plan.ended:
                launcher.forget(plan.ended)
            if plan.ask_why and (reason := launcher.why_queued(plan.ask_why)):
                self._say(f"job {plan.ask_why} cannot start: {reason}")

    def _say(self, text: str) -> None:
        self.remarks.append(f"{self.launcher.name}: {text}")


class Factory:
    """`prompt` launchers never block, so they are served in `tend`. Each other gets a thread."""

    def __init__(
        self, prompt: Sequence[Launcher], slow: Sequence[tuple[Launcher, Ledger | None]]
    ) -> None:
        self._prompt = [_Line(launcher) for launcher in prompt]
        self._slow = [_Line(*pair) for pair in slow]
        self._lines = self._prompt + self._slow
        self._unstarted = list(self._slow)

    @property
    def has_given_up(self) -> bool:
        """Whether workers were asked for, and none can be had."""
        asked = [line for line in self._lines if line.launcher.terms.target]
        return bool(asked) and all(line.gave_up and not line.closing.is_set() for line in asked)

    def on_pool(self, jobs: Iterable[tuple[str, bool]], open_tasks: int) -> None:
        """Take the job of each connected worker, with whether it is idle."""
        by_launcher: dict[str, dict[str, bool]] = {}
        for id_, idle in jobs:
            by_launcher.setdefault(id_.rpartition("/")[0], {})[id_] = idle
        for line in self._lines:
            line.on_pool(by_launcher.get(line.launcher.name, {}), open_tasks)
        while self._unstarted:
            threading.Thread(target=self._unstarted.pop().serve, daemon=True).start()

    def tend(self) -> News:
        for line in self._prompt:
            line.step()
        return self._news()

    def stop_submitting(self) -> None:
        for line in self._lines:
            line.closing.set()

    def close(self, patience: Patience, say: Callable[[str], None]) -> bool:
        """End every job. Returns whether every scheduler has confirmed that."""
        started = time.monotonic()
        self.stop_submitting()
        closers = [
            threading.Thread(target=line.close, args=[patience.drain_seconds], daemon=True)
            for line in self._slow
        ]
        for closer in closers:
            closer.start()
        for line in self._prompt:
            line.await_no_jobs(patience.exit_seconds)
            line.close(1.0)
        for line in self._slow:
            line.await_answer(patience, started, say)
        for closer in closers:
            closer.join(_left(patience.drain_seconds, started))
        for remark in self._news().remarks:
            say(remark)
        return all(line.cancelled for line in self._lines)

    def _news(self) -> News:
        news = News([], [])
        for line in self._lines:
            for source, sink in (line.remarks, news.remarks), (line.ended, news.ended):
                while source:
                    sink.append(source.popleft())
        return news
