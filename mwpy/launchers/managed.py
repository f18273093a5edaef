"""One launcher under the factory's care: its polls, its submissions and its closing."""

import contextlib
import dataclasses
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from mwpy.launchers.interface import OVER, Job, Launcher, LaunchError, QueueFull, TooManyAtOnce
from mwpy.launchers.scaling import Plan, ScalingPolicy
from mwpy.launchers.submission import SubmissionRecord

_WAKE_SECONDS = 0.25
_SOON_SECONDS = 1.0
_POLL_SHARE = 0.1  # Of the time, that a remote scheduler spends answering polls.
_SUBMITTING_SECONDS = 120.0  # At most between polls, which show whether the jobs fail.


class ShutdownWaits(NamedTuple):
    """How long closing waits."""

    exit_seconds: float  # For local workers to leave by themselves.
    drain_seconds: float  # For cancelled jobs to leave their queues.
    command_seconds: float = 150.0  # For the schedulers to answer.
    submit_seconds: float = 150.0  # For a submission under way, whose jobs would be left.


def _describe_jobs(jobs: Sequence[Job]) -> str:
    return f"job {jobs[0].id}" + (f" and {len(jobs) - 1:,} more" if jobs[1:] else "")


def seconds_left(seconds: float, since: float) -> float:
    return max(since + seconds - time.monotonic(), 0.0)


class ManagedLauncher:
    """Polls one launcher, and carries out its `ScalingPolicy`. No job is submitted once `closing`
    is set.
    """

    def __init__(
        self,
        launcher: Launcher,
        record: SubmissionRecord | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.launcher = launcher
        self._clock = clock
        self._record = record
        self.submission = record and record.submission
        self.cancelling, self.answered = threading.Event(), threading.Event()
        self.cancelled = False
        self.remarks: deque[str] = deque()
        self.ended: deque[str] = deque()
        self.closing = threading.Event()
        self.gave_up = False  # Set only once the reason is among the remarks.
        self._policy = ScalingPolicy(launcher.rules, self._clock())
        self._policy_lock = threading.Lock()
        self._submitting = threading.Lock()
        self._retry_from = self._polled_at = self._poll_took_seconds = 0.0
        self._limit = ""  # The name of the last that refused a submission.
        self._limits_said: set[tuple[str, int]] = set()

    def on_pool(self, idle: Mapping[str, bool], open_tasks: int) -> None:
        with self._policy_lock:
            self._policy.on_pool(idle, open_tasks, self._clock())

    def expects_workers(self) -> bool:
        with self._policy_lock:
            return not self.gave_up and self._policy.expects_workers()

    def set_target(self, target: int) -> None:
        with self._policy_lock:
            self.launcher.rules = dataclasses.replace(self.launcher.rules, target=target)
            self._policy.set_rules(self.launcher.rules, self._clock())
            self.gave_up, self._retry_from = False, 0.0

    def stop_submitting(self) -> None:
        """Wait for a submission under way, whose jobs another launcher is to take over."""
        self.closing.set()
        with self._submitting:
            pass

    def serve(self) -> None:
        try:
            while not self.closing.is_set():
                self.step()
                while not (self.closing.wait(_WAKE_SECONDS) or self.is_due()):
                    pass
        except Exception as error:  # Or the run would wait for ever on a thread that has died.
            self.remarks.append(f"{self.launcher.name}: giving up: {error!r}")
            self.gave_up = True

    def is_due(self) -> bool:
        """Whether it is time for the next step."""
        now, least_seconds = self._clock(), min(self._poll_took_seconds / _POLL_SHARE, 30.0)
        with self._policy_lock:
            seconds = max(self._policy.poll_seconds(now), least_seconds)
        return now >= max(self._polled_at + seconds, self._retry_from)

    def step(self) -> None:
        on_error, self._polled_at = self._policy.on_poll_failed, self._clock()
        try:
            jobs = self.launcher.poll()
            self._poll_took_seconds = self._clock() - self._polled_at
            on_error = self._policy.on_error
            if self._take_over(jobs):
                return
            with self._policy_lock:
                plan = self._policy.on_polled(jobs, self._clock())
            self._carry_out(plan)
        except LaunchError as error:
            if self.closing.is_set():
                return
            self._say(str(error))
            with self._policy_lock:
                self._retry_from = on_error(self._clock())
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
        if not self.cancelling.wait(seconds_left(min(waits.submit_seconds, _SOON_SECONDS), since)):
            if waits.submit_seconds > _SOON_SECONDS:
                say(f"{name}: waiting for a submission to end, to remove its jobs too")
            self.cancelling.wait(seconds_left(waits.submit_seconds, since))
            since = time.monotonic() if self.cancelling.is_set() else since
        if not self.answered.wait(seconds_left(waits.command_seconds, since)):
            say(f"{name}: no answer yet; if jobs are left in the queue, `mwpy stop` removes them")

    def await_no_jobs(self, seconds: float) -> None:
        started = time.monotonic()
        while any(job.state not in OVER for job in self.launcher.poll()):
            waited_seconds = time.monotonic() - started
            if waited_seconds >= seconds:
                return
            time.sleep(max(0.005, waited_seconds / (4 if self.launcher.rules.batch else 20)))

    def _take_over(self, jobs: Sequence[Job]) -> bool:
        if self._record is None:
            return False
        with self._submitting:
            return self.closing.is_set() or self._record.take_over(jobs)

    def _carry_out(self, plan: Plan) -> None:
        launcher = self.launcher
        self.ended.extend(plan.ended)
        if plan.held:
            self._say(f"replacing {_describe_jobs(plan.held)}, held: {plan.held[0].reason}")
        if plan.put_back:
            reason = plan.put_back[0].reason or "perhaps its machine cannot start a --job-image"
            self._say(
                f"replacing {_describe_jobs(plan.put_back)}, put back in the queue again and again "
                f"before connecting: {reason}"
            )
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
            self._submit_all(plan.submit)
            self._say_if_at_limit()
        with contextlib.suppress(LaunchError):  # Neither is worth a round of failure.
            if plan.ended:
                launcher.forget(plan.ended)
            if plan.ask_why and (reason := launcher.why_queued(plan.ask_why)):
                self._say(f"job {plan.ask_why} cannot start: {reason}")

    def _submit_all(self, missing: int) -> None:
        started = self._clock()
        while missing and not self.closing.is_set():
            with self._policy_lock:
                # By the time at the start, or a slow scheduler's full queue would be tried again.
                size = self._policy.next_size(missing, started)
            if not size or self._clock() > started + _SUBMITTING_SECONDS:
                return
            missing -= self._submit(size)

    def _submit(self, size: int) -> int:
        """Returns how many jobs the queue has taken."""
        try:
            with self._submitting:
                jobs = [] if self.closing.is_set() else self.launcher.submit(size)
        except LaunchError as error:
            with self._policy_lock:
                if isinstance(error, QueueFull):
                    self._limit = str(error)
                    self._policy.on_queue_full(size, self._clock())
                elif isinstance(error, TooManyAtOnce):
                    self._policy.on_too_many_at_once(size)
                    self._say_once(str(error), -1, f"{error} limits a submission; making several")
                else:
                    self._policy.on_submit_failed(size)
                    raise
            return 0
        with self._policy_lock:
            self._policy.on_submitted(jobs, self._clock())
        return size

    def _say_if_at_limit(self) -> None:
        with self._policy_lock:
            count = self._policy.jobs_at_limit()
        if count is None:
            return
        text = f"the queue has no room under its limit {self._limit}; waiting for other jobs to end"
        if count:
            text = (
                f"running with {count:,} of {self.launcher.rules.target:,} jobs, at the queue's "
                f"limit {self._limit}; more follow when there is room"
            )
        # The room changes with every other job, so this is said again only when it has doubled.
        self._say_once(self._limit, count.bit_length(), text)

    def _say_once(self, limit: str, level: int, text: str) -> None:
        if (limit, level) not in self._limits_said:
            self._limits_said.add((limit, level))
            self._say(text)

    def _say(self, text: str) -> None:
        self.remarks.append(f"{self.launcher.name}: {text}")
