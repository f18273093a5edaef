"""What one worker's successes and failures say of its machine."""

import re
from dataclasses import dataclass, field
from itertools import filterfalse

from mwpy.errors import TaskError
from mwpy.scheduler.placement import Conditions
from mwpy.scheduler.pool import WorkerRecord

STREAK = 3  # So many failures in a row put a worker in doubt.
_STRIKES = 3
_MAX_PATIENCE = 192
_PROBE_SECONDS = 10.0, 600.0  # For a worker that is set aside: at first, and at most.
_PARTICULARS = re.compile(r"[\d/]")  # In a word that is a number, a path or a host's name.
_CODES = re.compile(r"(?:code|signal|status|Errno) (-?\d+)")  # These numbers do tell causes apart.


@dataclass(slots=True, eq=False)
class FailedRun:
    standing: "Standing"
    outcome: bytes | TaskError  # The result that was marked as failed, or the error.
    reason: str
    lease: int
    began: float
    ended: float
    own_fault: bool = False  # A task that its worker began later has succeeded.
    symptom: str = field(init=False)  # What two machines' reasons share if they have one cause.

    def __post_init__(self) -> None:
        words = filterfalse(_PARTICULARS.search, self.reason.split())
        self.symptom = " ".join([*words, *_CODES.findall(self.reason)])


@dataclass(slots=True, eq=False)
class Standing:
    """A worker's record of outcomes. One success of its own clears all that is against it."""

    worker: WorkerRecord
    gone: bool = False
    succeeded: bool = False
    streak: int = 0  # Failures since its last success.
    reason: str = ""  # Of the last of those.
    symptom: str = ""
    unexplained: int = 0  # Those since failures of its were last found to be their tasks' own.
    patience: int = STREAK  # At so many, it pauses. It grows, so that checks stay few.
    doubted: bool = False  # Its held failures wait for a check.
    confirmed: int = 0  # The weight of its checks that failed elsewhere too.
    strikes: int = 0  # Its failures that succeeded elsewhere.
    struck_at: float = 0.0
    blamed: bool = False
    check: int | None = None  # The task that is tried elsewhere.
    checks: int = 0
    held: dict[Conditions, dict[int, FailedRun]] = field(default_factory=dict)  # Oldest first.
    pool_successes: int = 0  # At its last failure.
    probe_at: float = 0.0
    probes: int = 0

    @property
    def is_in_pool(self) -> bool:
        return self.worker.rank is not None and not self.gone

    @property
    def failing(self) -> bool:
        """Whether one more failure here would say nothing about the task."""
        return self.streak >= (STREAK if self.succeeded else 1) or self.strikes > 0

    @property
    def set_aside(self) -> bool:
        return self.blamed and self.worker.paused and not self.gone

    def on_success(self) -> None:
        self.succeeded, self.doubted, self.blamed = True, False, False
        self.streak = self.unexplained = self.confirmed = self.strikes = self.probes = 0

    def on_failure(self, run: FailedRun, pool_successes: int) -> None:
        self.streak += 1
        self.unexplained += 1
        others_succeed = pool_successes > self.pool_successes
        self.doubted |= not self.succeeded or (self.streak > self.patience and others_succeed)
        self.reason, self.symptom, self.pool_successes = run.reason, run.symptom, pool_successes
        self.plan_probe(run.ended)

    def on_succeeded_elsewhere(self, run: FailedRun, now: float) -> None:
        if not self.streak:
            return
        self.struck_at = self.struck_at if self.strikes else now
        self.strikes += 1
        # Earlier failures may be of an outage that has just ended for everyone.
        if self.strikes >= _STRIKES and run.began > self.struck_at and not self.blamed:
            self.blamed = True
            self.plan_probe(now)

    def choose_check(self, requires: Conditions) -> int:
        """The newest task and the oldest by turns: a stretch of bad tasks seldom has both."""
        held = self.held[requires]
        if self.check is None or self.check not in held:
            self.check = min(held) if self.checks % 2 else max(held)
            self.checks += 1
        return self.check

    def excuse(self) -> None:
        """Its failures so far were their tasks' own, or an outage's."""
        self.unexplained = self.confirmed = 0
        self.doubted = not self.succeeded and self.streak > 0
        self.patience = min(4 * self.patience, _MAX_PATIENCE)

    def plan_probe(self, now: float) -> None:
        """A paused worker gets a task now and then, with which it may clear itself."""
        first, most = _PROBE_SECONDS
        if self.blamed:
            self.probe_at = now + min(first * 2 ** min(self.probes, 10), most)
        else:
            self.probe_at = now + min(0.1 * max(self.unexplained, 1), first)
