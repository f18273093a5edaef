"""Tells a task's failure from a machine's, and sets a bad machine aside.

The rules:

- A failure is held while its worker has other tasks to show by. It is delivered, with no second
  run, if one of those succeeds, or if the worker has been succeeding and has only one or two.
- Otherwise the worker is in doubt, and one of its failures is checked on a worker that is not
  failing. If that succeeds, all of them run again at no cost. If checks fail, all are delivered.
- If every worker is failing, one task at a time is checked on several, for the whole pool.
- A worker pauses after a few failures in a row, and is set aside only when tasks that failed on
  it have succeeded elsewhere. Either way it gets a task now and then.
- With nobody else to ask, a failure is delivered at once, unless more workers are on their way.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from mwpy.errors import TaskError
from mwpy.scheduler.commands import Command, Say
from mwpy.scheduler.dispatch import Dispatcher
from mwpy.scheduler.held_failures import HeldFailures
from mwpy.scheduler.leases import Leases
from mwpy.scheduler.open_tasks import OpenTasks
from mwpy.scheduler.placement import Conditions
from mwpy.scheduler.policy import Outlook
from mwpy.scheduler.pool import Lease, Pool, WorkerRecord
from mwpy.scheduler.standing import STREAK, FailedRun, Standing

_HOLD_SECONDS = 1.0, 10.0  # For its worker's next outcome: twice the failed run, within these.
_ENOUGH = 8  # The weight of checks that have failed too.
_ALIKE = 4  # The weight of one that failed in the same words everywhere. Any other weighs 1.
_UNLIKE_FOR_POOL = 0.25  # Such a one shows several causes, so it says less of other workers.
_MAX_RUNS = 4  # Of one task, on workers that nothing speaks for.
_MAX_CHECKS = 20  # That wait for a core.
_SMALL_POOL = 50  # In a larger one a review is costly, and mostly waits for a tick.


class _Able(NamedTuple):
    """The workers that meet some requirement. Each set is within the one before."""

    unstruck: set[str]
    not_failing: set[str]
    succeeding: set[str]


@dataclass
class Blame:
    """Takes every outcome, and decides in `review` on the failures that are held.

    A worker that is failing, paused or holds a failure is in `troubled`.
    """

    _tasks: OpenTasks
    _pool: Pool
    _leases: Leases
    _dispatcher: Dispatcher
    _held: HeldFailures
    _commands: list[Command]
    troubled: dict[Standing, None] = field(default_factory=dict)
    review_at: float | None = None  # The time of an event that calls for a review.
    _to_serve: dict[WorkerRecord, None] = field(default_factory=dict)
    _standings: dict[WorkerRecord, Standing] = field(default_factory=dict)
    _succeeded: set[str] = field(default_factory=set)
    _told: set[str] = field(default_factory=set)
    _successes: int = 0
    _able_cache: dict[Conditions, _Able] = field(default_factory=dict)
    _wanted: dict[int, set[str]] = field(default_factory=dict)  # Checks, and who may run each.
    # These three are since the pool's last success.
    _confirmed: float = 0.0
    _symptoms: set[str] = field(default_factory=set)  # Those that several workers have shown.
    _alone_since: float | None = None

    # Outcomes.

    def on_succeeded(self, ids: Collection[int], now: float) -> None:
        """These tasks have results that are not marked as failed."""
        for id_ in sorted(self._held.runs.keys() & ids) if self._held.runs else ():
            for run in self._held.forget(id_):
                standing = run.standing
                standing.on_succeeded_elsewhere(run, now)
                if standing.check == id_:
                    self._held.run_again([*self._held_by(standing).keys() - set(ids)])

    def on_success(self, worker: WorkerRecord, lease: Lease | None) -> None:
        self._successes += 1
        standing = self._standing(worker)
        if self.troubled:
            self._confirmed, self._symptoms, self._alone_since = 0, set(), None
        elif standing.succeeded and not standing.streak:
            return
        self._succeeded.add(worker.id)
        standing.on_success()
        # A task that began earlier says nothing: the disk may have filled since.
        for run in self._held_by(standing).values() if lease else ():
            assert lease is not None
            run.own_fault |= run.lease == lease.number or run.ended <= lease.started_at

    def on_failure(
        self,
        worker: WorkerRecord,
        lease: Lease | None,
        id_: int,
        outcome: bytes | TaskError,
        reason: str,
        now: float,
    ) -> None:
        standing, asker = self._standing(worker), self._held.holder(id_)
        number, began = (lease.number, lease.started_at) if lease else (0, now)
        run = FailedRun(standing, outcome, reason, number, began, now)
        trusted = standing.succeeded and not standing.failing
        if not (asker and trusted):  # A check is likely to fail, so that is nothing against it.
            standing.on_failure(run, self._successes)
        self._held.add(id_, run)
        if trusted or asker in (None, standing):
            self._held.hold(id_, run)
        self.troubled[standing] = None

    def on_heard_from(self, worker: WorkerRecord, now: float) -> None:
        """Any message may have freed a core, or have been the outcome that a failure awaited."""
        self._to_serve[worker] = None
        standing = self._standings.get(worker)
        groups = [self._pool.meeting(requires) for requires in standing.held] if standing else []
        concerned = min(map(len, groups), default=len(self._pool.workers))
        if concerned <= _SMALL_POOL and (self._leases.held or standing in self.troubled):
            self.review_at = now

    def on_worker_gone(self, worker: WorkerRecord, now: float) -> None:
        if self.troubled and len(self._pool.workers) <= _SMALL_POOL:
            self.review_at = now
        self._succeeded.discard(worker.id)
        if standing := self._standings.pop(worker, None):
            standing.gone = True

    def set_aside(self) -> list[tuple[WorkerRecord, str]]:
        return [(each.worker, each.reason) for each in self.troubled if each.set_aside]

    # Decisions.

    def review(self, outlook: Outlook, now: float) -> None:
        self.review_at = None
        self._able_cache.clear()
        self._wanted.clear()
        unanswered: dict[Conditions, list[Standing]] = {}
        for standing in self.troubled:
            for requires in list(standing.held):
                if not self._decide(standing, requires, outlook, now):
                    unanswered.setdefault(requires, []).append(standing)
        for requires, doubted in unanswered.items():
            self._check_pool(doubted, requires)
        present = [each for each in self.troubled if each.is_in_pool]
        unstruck = len(self._pool.workers) - sum(each.strikes > 0 for each in present)
        not_failing = len(self._pool.workers) - sum(each.failing for each in present)
        for standing in list(self.troubled):
            self._pause_or_resume(standing, unstruck, not_failing)
        paused = (each.worker for each in self.troubled if each.worker.paused)
        self._to_serve = dict.fromkeys(self._pool.workers.values() if self._wanted else paused)

    def lease(self, now: float) -> None:
        """Send out the checks that there is room for, and give tasks to paused workers."""
        workers, self._to_serve = self._to_serve, {}
        for worker in workers:
            for id_, able in list(self._wanted.items()) if self._wanted else ():
                if worker.id in able and self._dispatcher.has_room(worker):
                    del self._wanted[id_]
                    if id_ in self._leases.held and id_ not in self._leases.holder:
                        self._dispatcher.lease_again(worker, id_, now)
            if worker.paused and worker.ready:
                standing = self._standings[worker]
                if now >= standing.probe_at and self._dispatcher.lease_one(worker, now):
                    standing.probes += standing.blamed
                    standing.plan_probe(now)
                self._dispatcher.lease_what_no_other_can_run(worker, standing.held, now)

    def _decide(
        self, standing: Standing, requires: Conditions, outlook: Outlook, now: float
    ) -> bool:
        """Returns False if a check is needed, and every worker that could run it is failing."""
        held, able = standing.held[requires], self._able(requires)
        alone = len(able.unstruck) == (standing.worker.id in able.unstruck)
        if standing.gone and (standing.doubted or standing.failing):
            self._held.run_again(held)
        elif standing.gone:
            self._deliver(held)
        elif alone:
            trusted = standing.succeeded and not standing.strikes
            if trusted or not self._awaits_others(len(held), outlook, now):
                self._deliver(held)
        elif standing.strikes:
            self._held.run_again(held)
        elif not self._awaits_check(standing):
            if not standing.failing:
                self._deliver([id_ for id_, run in held.items() if run.own_fault])
            return not held or self._weigh(standing, requires, outlook, now)
        return True

    def _weigh(
        self, standing: Standing, requires: Conditions, outlook: Outlook, now: float
    ) -> bool:
        held = standing.held[requires]
        due = self._has_had_its_chance(standing, next(reversed(held.values())), now)
        if not due and standing.unexplained < standing.patience:
            return True
        standing.doubted |= min(standing.streak, len(held)) >= STREAK
        if not standing.doubted:
            self._deliver(held if due else ())
        elif not self._able(requires).not_failing - {standing.worker.id}:
            if self._awaits_others(len(held), outlook, now):
                return True
            if not due or len(held) >= STREAK or not self._is_known(held.values()):
                return False
            self._deliver(held)
        else:
            while held and standing.confirmed < _ENOUGH and self._check(standing, requires):
                pass
            if standing.confirmed >= _ENOUGH:
                self._deliver(held)
                standing.excuse()
        return True

    def _check_pool(self, doubted: list[Standing], requires: Conditions) -> None:
        """One check at a time speaks for them all, so an outage costs few runs."""
        doubted.sort(key=lambda each: (each.check not in each.held[requires], -each.unexplained))
        if any(map(self._awaits_check, self.troubled)):
            return
        for standing in doubted:
            while requires in standing.held and self._confirmed < _ENOUGH:
                if not self._check(standing, requires):
                    return
        if self._confirmed >= _ENOUGH:
            self._confirmed = 0
            for standing in self.troubled:
                held = standing.held.get(requires, {})
                is_able = standing.worker.id in self._able(requires).unstruck
                if is_able and not self._has_its_own_symptom(standing, held.values()):
                    self._deliver(held)
                    standing.excuse()

    def _check(self, standing: Standing, requires: Conditions) -> bool:
        """Ask for a check, or deliver its task and return True if nobody is left to ask."""
        id_, able = standing.choose_check(requires), self._able(requires)
        if len(self._wanted) >= _MAX_CHECKS or id_ in self._leases.holder:
            return False
        runs = self._held.runs[id_]
        tried = {run.standing.worker.id for run in runs}
        asked = able.not_failing - tried
        if (succeeding := able.succeeding - tried) and len(runs) > 1:
            asked = succeeding
        elif len(runs) >= _MAX_RUNS:
            if any(self._pool.workers[name].leases for name in asked):
                return False  # What it runs will show whether it is worth asking.
            asked = self._unlike(able.unstruck - tried, runs) if len(runs) == _MAX_RUNS else set()
        elif not asked:
            asked = self._unlike(able.unstruck - tried, runs) or able.unstruck - tried
        if asked:
            self._wanted[id_] = asked
        else:
            self._deliver([id_])
        return not asked

    def _unlike(self, names: set[str], runs: list[FailedRun]) -> set[str]:
        """Of workers that all fail, those that fail in other words are likeliest to be sound."""
        seen = {run.symptom for run in runs}
        return names & {each.worker.id for each in self.troubled if each.symptom not in seen}

    def _deliver(self, ids: Iterable[int]) -> None:
        for id_ in list(ids):
            runs = self._held.runs[id_]
            if len(runs) > 1:
                alike = len({run.symptom for run in runs}) == 1
                weight = _ALIKE if alike else 1
                self._confirmed += weight if alike else _UNLIKE_FOR_POOL
                self._symptoms.update([runs[0].symptom] if alike else ())
                for run in runs:
                    # If it has never succeeded, its own words may be those of a fault of its own.
                    if run.standing.check == id_ and (alike or run.standing.succeeded):
                        run.standing.confirmed += weight
            self._held.deliver(id_)

    def _pause_or_resume(self, standing: Standing, unstruck: int, not_failing: int) -> None:
        worker = standing.worker
        if standing.strikes:
            paused = unstruck > 0
        else:
            has_reason = bool(not_failing or standing.held)
            paused = standing.unexplained >= standing.patience and has_reason
        if worker.paused != paused and standing.is_in_pool:
            self._pool.pause(worker, paused)
        if standing.set_aside and worker.id not in self._told:
            self._told.add(worker.id)
            text = f"worker {worker.name} is set aside, since what fails there succeeds elsewhere"
            self._commands.append(Say(f"{text}: {standing.reason}"))
        if not standing.held and (standing.gone or not (standing.failing or worker.paused)):
            del self.troubled[standing]

    # Questions.

    def _standing(self, worker: WorkerRecord) -> Standing:
        return self._standings.get(worker) or self._standings.setdefault(worker, Standing(worker))

    def _held_by(self, standing: Standing) -> dict[int, FailedRun]:
        return {id_: run for held in standing.held.values() for id_, run in held.items()}

    def _able(self, requires: Conditions) -> _Able:
        if requires not in self._able_cache:
            present = [each for each in self.troubled if each.is_in_pool]
            struck = {each.worker.id for each in present if each.strikes}
            unstruck = self._pool.meeting(requires) - struck
            not_failing = unstruck - {each.worker.id for each in present if each.failing}
            self._able_cache[requires] = _Able(unstruck, not_failing, not_failing & self._succeeded)
        return self._able_cache[requires]

    def _is_known(self, runs: Iterable[FailedRun]) -> bool:
        return all(run.symptom in self._symptoms for run in runs)

    def _has_its_own_symptom(self, standing: Standing, runs: Iterable[FailedRun]) -> bool:
        """Then checks of other workers' failures say nothing about this one's."""
        shown = {run.symptom for run in runs}
        is_unproven = bool(self._symptoms) or not standing.succeeded
        is_apart = is_unproven and len(shown) == 1 and not shown <= self._symptoms
        return is_apart and standing.confirmed < _ENOUGH

    def _awaits_check(self, standing: Standing) -> bool:
        """Its check runs, or has failed on a worker that has yet to show that it is still sound."""
        holder = self._held.holder(standing.check)
        if holder is standing:
            return standing.check in self._leases.holder
        # Only the doubted wait, and only for the undoubted, so no two wait for each other.
        return standing.doubted and holder is not None and not (holder.failing or holder.doubted)

    def _awaits_others(self, failures: int, outlook: Outlook, now: float) -> bool:
        is_single = failures == 1 and not self._tasks.waiting and not self._leases.holder
        seconds = outlook.for_one_task if is_single else outlook.for_many_tasks
        if seconds and self._alone_since is None:
            self._alone_since = now
        return self._alone_since is not None and now < self._alone_since + seconds

    def _has_had_its_chance(self, standing: Standing, last: FailedRun, now: float) -> bool:
        """Whether no other outcome of this worker's is to be expected soon."""
        least, most = _HOLD_SECONDS
        seconds = min(max(2 * (last.ended - last.began), least), most)
        leases = standing.worker.leases.values()
        is_busy = any(each.ids and each.started_at > last.began - least for each in leases)
        return now >= last.ended + seconds or not (is_busy or self._tasks.waiting)
