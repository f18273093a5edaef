"""Keeps every launcher at its target, without ever making the master wait for a scheduler."""

import contextlib
import dataclasses
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from mwpy.launchers.interface import OVER, Job, Launcher, LaunchError
from mwpy.launchers.scaling import Plan, ScalingPolicy
from mwpy.launchers.submission import SubmissionRecord

_WAKE_SECONDS = 0.25
_SOON_SECONDS = 1.0
_POLL_SHARE = 0.1  # Of the time, that a remote scheduler spends answering.


class Updates(NamedTuple):
    remarks: list[str]
    ended: list[str]  # Job ids.


class ShutdownWaits(NamedTuple):
    """How long closing waits."""

    exit_seconds: float  # For local workers to leave by themselves.
    drain_seconds: float  # For cancelled jobs to leave their queues.
    command_seconds: float = 150.0  # For the schedulers to answer.
    submit_seconds: float = 150.0  # For a submission under way, whose jobs would be left.


def _describe_jobs(jobs: Sequence[Job]) -> str:
    return f"job {jobs[0].id}" + (f" and {len(jobs) - 1:,} more" if jobs[1:] else "")


def _seconds_left(seconds: float, since: float) -> float:
    return max(since + seconds - time.monotonic(), 0.0)


class _ManagedLauncher:
    """Polls one launcher, and carries out its `ScalingPolicy`. No job is submitted once `closing`
    is set.
    """

    def __init__(self, launcher: Launcher, record: SubmissionRecord | None = None) -> None:
        self.launcher = launcher
        self._record = record
        self.submission = record and record.submission
        self.cancelling, self.answered = threading.Event(), threading.Event()
        self.cancelled = False
        self.remarks: deque[str] = deque()
        self.ended: deque[str] = deque()
        self.closing = threading.Event()
        self.gave_up = False  # Set only once the reason is among the remarks.
        self._policy = ScalingPolicy(launcher.rules, time.monotonic())
        self._policy_lock = threading.Lock()
        self._submitting = threading.Lock()
        self._retry_from = 0.0

    def on_pool(self, idle: Mapping[str, bool], open_tasks: int) -> None:
        with self._policy_lock:
            self._policy.on_pool(idle, open_tasks, time.monotonic())

    def expects_workers(self) -> bool:
        with self._policy_lock:
            return not self.gave_up and self._policy.expects_workers()

    def set_target(self, target: int) -> None:
        with self._policy_lock:
            self.launcher.rules = dataclasses.replace(self.launcher.rules, target=target)
            self._policy.set_rules(self.launcher.rules, time.monotonic())
            self.gave_up, self._retry_from = False, 0.0

    def stop_submitting(self) -> None:
        """Wait for a submission under way, whose jobs another launcher is to take over."""
        self.closing.set()
        with self._submitting:
            pass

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
        on_error = self._policy.on_poll_failed
        try:
            jobs = self.launcher.poll()
            on_error = self._policy.on_error
            if self._take_over(jobs):
                return
            with self._policy_lock:
                plan = self._policy.on_polled(jobs, time.monotonic())
            self._carry_out(plan)
        except LaunchError as error:
            if self.closing.is_set():
                return
            self._say(str(error))
            with self._policy_lock:
                self._retry_from = on_error(time.monotonic())
        if self._policy.gave_up and not self.gave_up:
            self._say("giving up, since no worker has been able to connect")
        self.gave_up = self._policy.gave_up

    def close(self, drain_seconds: float) -> None:
        self.closing.set()
        try:
            with self._submitting:
                self.cancelling.set()
                self.launcher.cancel_all()
                if self._record is not None:
                    self._record.close()
            self.cancelled = True
        except LaunchError as error:
            self._say(f"jobs may be left in the queue; `mwpy stop` removes them: {error}")
            return
        finally:
            self.answered.set()
        # A cancelled job stays in its queue until its process has gone.
        with contextlib.suppress(LaunchError):
            self.await_no_jobs(drain_seconds)

    def await_answer(self, waits: ShutdownWaits, since: float, say: Callable[[str], None]) -> None:
        """Wait for `close`, in another thread. A command that is not waited for runs to its end."""
        name = self.launcher.name
        if not self.cancelling.wait(_seconds_left(min(waits.submit_seconds, _SOON_SECONDS), since)):
            if waits.submit_seconds > _SOON_SECONDS:
                say(f"{name}: waiting for a submission to end, to remove its jobs too")
            self.cancelling.wait(_seconds_left(waits.submit_seconds, since))
            since = time.monotonic() if self.cancelling.is_set() else since
        if not self.answered.wait(_seconds_left(waits.command_seconds, since)):
            say(f"{name}: no answer yet; if jobs are left in the queue, `mwpy stop` removes them")

    def await_no_jobs(self, seconds: float) -> None:
        started = time.monotonic()
        while any(job.state not in OVER for job in self.launcher.poll()):
            waited_seconds = time.monotonic() - started
            if waited_seconds >= seconds:
                return
            time.sleep(max(0.005, waited_seconds / 4))

    def _take_over(self, jobs: Sequence[Job]) -> bool:
        if self._record is None:
            return False
        with self._submitting:
            return self.closing.is_set() or self._record.take_over(jobs)

    def _rest(self, started: float, least_seconds: float) -> None:
        while not self.closing.wait(_WAKE_SECONDS):
            now = time.monotonic()
            with self._policy_lock:
                seconds = max(self._policy.poll_seconds(now), min(least_seconds, 30.0))
            if now >= max(started + seconds, self._retry_from):
                return

    def _carry_out(self, plan: Plan) -> None:
        launcher = self.launcher
        self.ended.extend(plan.ended)
        if plan.held:
            self._say(f"replacing {_describe_jobs(plan.held)}, held: {plan.held[0].reason}")
        if plan.failed and not launcher.rules.output_shown:
            job, words = plan.failed[0], launcher.stderr_tail(plan.failed[0].id)
            self._say(
                f"{_describe_jobs(plan.failed)} ended before connecting"
                + (f" ({job.reason})" if job.reason else "")
                + (f"; its last lines:\n{words}" if words else ", and left no output")
            )
        if plan.cancel:
            launcher.cancel(plan.cancel)
        if plan.submit:
            with self._submitting:
                jobs = [] if self.closing.is_set() else launcher.submit(plan.submit)
            with self._policy_lock:
                self._policy.on_submitted(jobs, time.monotonic())
        with contextlib.suppress(LaunchError):  # Neither is worth a round of failure.
            if plan.ended:
                launcher.forget(plan.ended)
            if plan.ask_why and (reason := launcher.why_queued(plan.ask_why)):
                self._say(f"job {plan.ask_why} cannot start: {reason}")

    def _say(self, text: str) -> None:
        self.remarks.append(f"{self.launcher.name}: {text}")


class Factory:
    """Keeps a run's launchers at their targets.

    `local` launchers never block, so they are served in `tend`. Each other gets a thread, so the
    master never waits for a batch system until `close`.
    """

    def __init__(
        self, local: Sequence[Launcher], remote: Sequence[tuple[Launcher, SubmissionRecord | None]]
    ) -> None:
        self._local = [_ManagedLauncher(launcher) for launcher in local]
        self._remote = [_ManagedLauncher(*pair) for pair in remote]
        self._managed = self._local + self._remote
        self._unstarted = list(self._remote)

    @property
    def has_given_up(self) -> bool:
        """Whether workers were asked for, and none can be had."""
        asked = [managed for managed in self._managed if managed.launcher.rules.target]
        return bool(asked) and all(
            managed.gave_up and not managed.closing.is_set() for managed in asked
        )

    def expects_workers(self) -> bool:
        return any(managed.expects_workers() for managed in self._managed)

    def on_pool(self, jobs: Iterable[tuple[str, bool]], open_tasks: int) -> None:
        """Take the job of each connected worker, with whether it is idle."""
        by_launcher: dict[str, dict[str, bool]] = {}
        for id_, idle in jobs:
            by_launcher.setdefault(id_.rpartition("/")[0], {})[id_] = idle
        for managed in self._managed:
            managed.on_pool(by_launcher.get(managed.launcher.name, {}), open_tasks)
        while self._unstarted:
            threading.Thread(target=self._unstarted.pop().serve, daemon=True).start()

    def rescale(
        self, cores: int, remote: Sequence[tuple[Launcher, SubmissionRecord | None]]
    ) -> None:
        """Take the targets of these launchers. Those that are left out get the target 0."""
        wanted = {launcher.name: (launcher, record) for launcher, record in remote}
        for managed in self._local:
            managed.set_target(cores)
        for managed in list(self._remote):
            launcher, record = wanted.get(managed.launcher.name, (None, None))
            if launcher is None or (record and record.submission) == managed.submission:
                managed.set_target(launcher.rules.target if launcher else 0)
                wanted.pop(managed.launcher.name, None)
            else:  # Its jobs have other settings, so the new one's record cancels them.
                managed.stop_submitting()
                self._remote.remove(managed)
        added = [_ManagedLauncher(*pair) for pair in wanted.values()]
        self._remote += added
        self._unstarted = [each for each in self._unstarted if each in self._remote] + added
        self._managed = self._local + self._remote

    def tend(self) -> Updates:
        for managed in self._local:
            managed.step()
        return self._updates()

    def stop_submitting(self) -> None:
        for managed in self._managed:
            managed.closing.set()

    def close(self, waits: ShutdownWaits, say: Callable[[str], None]) -> bool:
        """End every job. Returns whether every scheduler has confirmed that."""
        started = time.monotonic()
        self.stop_submitting()
        closers = [
            threading.Thread(target=managed.close, args=[waits.drain_seconds], daemon=True)
            for managed in self._remote
        ]
        for closer in closers:
            closer.start()
        for managed in self._local:
            managed.await_no_jobs(waits.exit_seconds)
            managed.close(1.0)
        for managed in self._remote:
            managed.await_answer(waits, started, say)
        for closer in closers:
            closer.join(_seconds_left(waits.drain_seconds, started))
        for remark in self._updates().remarks:
            say(remark)
        return all(managed.cancelled for managed in self._managed)

    def _updates(self) -> Updates:
        updates = Updates([], [])
        for managed in self._managed:
            for source, sink in (managed.remarks, updates.remarks), (managed.ended, updates.ended):
                while source:
                    sink.append(source.popleft())
        return updates
