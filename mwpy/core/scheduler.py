"""The master's state machine. Methods named `on_*` take events, and `commands` collects the output.

The rules:

- A result or a claimed lease is accepted exactly when its task is open, whoever was given the
  task. The first result closes it, and the other leases on it are cancelled.
- An open task is always waiting, leased, being applied or given up, so none is lost.
- Only an exception or a crash counts against a task's tries. Eviction, silence and suspension
  do not; a task that sees very many unannounced deaths is run alone, and then given up.
- A worker may forget a report once a checkpoint covers it. Safety does not rest on that: the
  task of a forgotten report is merely run again.
"""

import dataclasses
import enum
from dataclasses import dataclass, field
from typing import Any

from mwpy.core import messages
from mwpy.core.bulletin import Bulletin
from mwpy.core.commands import Apply, Command, GiveUp, Notify, Say, Suspect
from mwpy.core.dispatch import Dispatcher
from mwpy.core.frontier import Frontier
from mwpy.core.leases import Leases
from mwpy.core.pages import Shelf
from mwpy.core.placement import Placement
from mwpy.core.policy import DEATHS_BEFORE_GIVING_UP, DEATHS_BEFORE_RUNNING_ALONE, Policy
from mwpy.core.pool import Lease, Member, Pool
from mwpy.core.roster import Offer, Roster
from mwpy.core.tally import Tally
from mwpy.core.watcher import Departure, Watcher
from mwpy.errors import TaskError

_TIDY_SECONDS = 10.0
_LONGEST_SECONDS = 1e8  # A worker's word is taken up to here, so that no sum or ratio overflows.


class Loss(enum.Enum):
    LEFT = enum.auto()
    SILENT = enum.auto()
    DIED = enum.auto()


@dataclass
class Saved:
    """What a checkpoint holds of the scheduler, beside the pages of open tasks."""

    serial: int = 0
    abandoned_bounds: list[Any] = field(default_factory=list)
    tally: dict[str, Any] = field(default_factory=dict)
    reference_seconds: float = 0.0  # The benchmark's time at a score of 1.
    supervisors: list[str] = field(default_factory=list)


class Scheduler:
    def __init__(self, policy: Policy, shelf: Shelf, epoch: int, saved: Saved, now: float) -> None:
        self.commands: list[Command] = []
        self.tally = Tally(**saved.tally)
        self.watcher = Watcher()
        self.frontier = Frontier(shelf, policy.frontier_bytes, epoch, saved.serial)
        self.frontier.abandoned_bounds = saved.abandoned_bounds
        self.pool = Pool()
        self.leases = Leases(self.frontier, self.pool, epoch)
        self.roster = Roster(policy, epoch, self.commands)
        self._bulletin = Bulletin(self.roster, now)
        self._dispatcher = Dispatcher(
            policy, self.frontier, self.pool, self.leases, self.roster, self._bulletin, self.tally
        )
        self.grain = self._dispatcher.grain
        self.given_up: set[int] = set()
        self.published: dict[str, bytes] = {}
        self._policy = policy
        self.reference_seconds = saved.reference_seconds
        self._uncommitted: dict[str, Member] = {}
        self._ticked_at = self.accounted_at = self._tidied_at = now
        self._unmet: set[Placement] = set()
        self._release: messages.Release | None = None
        # The last master's workers may be running its tasks. Leasing waits a moment for claims.
        self._awaited = set(saved.supervisors)
        self._lease_from = now + policy.rejoin_seconds

    @property
    def exhausted(self) -> bool:
        """Whether no task is left to wait for."""
        return self.frontier.open == len(self.given_up)

    def open(self, offer: Offer, now: float) -> None:
        """Start taking workers."""
        self.roster.open(offer)
        self._ticked_at = now
        self._lease_from = now + self._policy.rejoin_seconds

    def publish(self, name: str, value: bytes) -> None:
        self.published[name] = value
        self._bulletin.post(name, value)

    def dispatch(self, now: float) -> None:
        """Pass on what the hooks have published and added. Call it after every event."""
        self._bulletin.spread(now)
        if self._may_lease(now):
            self._dispatcher.lease_waiting_tasks(now)

    def release_workers(self, grace_seconds: float) -> None:
        self._release = messages.Release(grace_seconds)
        for member in self.roster.members.values():
            if member.channel.received:
                self.roster.send(member, self._release)

    def save(self, now: float) -> Saved:
        """Put the open tasks on the shelf, and return the rest of a checkpoint."""
        self.frontier.save()
        self.account(now)
        ending = self._release or (self.given_up and self.exhausted)
        supervisors = [] if ending else [*self.pool.members, *self._awaited]
        return Saved(
            self.frontier.serial,
            self.frontier.abandoned_bounds,
            dataclasses.asdict(self.tally),
            self.reference_seconds,
            supervisors,
        )

    def account(self, now: float) -> None:
        """Bring the tally's clocks up to now."""
        seconds, self.accounted_at = now - self.accounted_at, now
        self.tally.wall_seconds += seconds
        self.tally.worker_up_seconds += seconds * self.pool.cores

    def on_committed(self) -> None:
        for member in self._uncommitted.values():
            member.reports_committed = member.reports_received
        self._uncommitted.clear()

    def on_message(self, member: Member, message: messages.Message, now: float) -> None:
        """Take a message from `roster.on_frame`. Carry out the commands before the next one."""
        if self.roster.members.get(member.id) is not member:
            return
        match message:
            case messages.Report():
                self._on_report(member, message, now)
            case messages.WorkerBeat(suspended_seconds):
                seconds = self._spend(member, suspended_seconds * member.cores, now)
                self.tally.worker_suspended_seconds += seconds
            case messages.Notice(value):
                self.commands.append(Notify(value))
            case messages.Returned(number, ids) if number in member.leases:
                self.leases.requeue(self.leases.release(member.leases[number], ids))
            case messages.Failure():
                self._on_failure(member, message)
            case messages.Hello():
                member.ready = False
                self._bulletin.unsubscribe(member)
                self.pool.refresh(member)
            case messages.Ready():
                self._on_ready(member, message, now)
            case messages.Output():
                self.watcher.on_output(member, message, now)
            case messages.Leaving():
                member.leaving = True
                self.pool.refresh(member)
            case messages.Goodbye(error):
                if error:
                    self.commands.append(Say(f"worker {member.name} failed:\n{error}"))
                self.roster.send(member, messages.Release(0.0))
                self._on_worker_lost(member, Loss.LEFT, now)

    def on_parting_message(self, member: Member, message: messages.Message) -> None:
        """Take a message after the run has ended. The tasks and the tally stay as they are."""
        if self.roster.members.get(member.id) is not member:
            return
        if isinstance(message, messages.Output):
            self.watcher.on_output(member, message, self._ticked_at)
        if isinstance(message, messages.WorkerBeat | messages.Goodbye):
            self.roster.send(member, messages.Release(0.0))  # A new session starts with a beat.
        if isinstance(message, messages.Goodbye):
            self.roster.remove(member)

    def on_worker_died(self, worker: str, now: float) -> None:
        """A launcher saw the worker's process end."""
        self._awaited.discard(worker)
        if member := self.roster.members.get(worker):
            self._on_worker_lost(member, Loss.DIED, now)

    def on_tick(self, now: float, master_load: float) -> None:
        seconds, self._ticked_at = now - self._ticked_at, now
        for member in self.roster.on_tick(seconds):
            self._on_worker_lost(member, Loss.SILENT, now)
        self.grain.on_tick(seconds, master_load, self.pool.cores)
        if self._may_lease(now):
            self._dispatcher.lease_waiting_tasks(now)
            self._dispatcher.rebalance(now)
        if now - self._tidied_at > _TIDY_SECONDS:
            self._tidied_at = now
            self._warn_of_unmet_requirements()
            self.pool.drop_unused_shortlists()
            self.leases.forget_histories_of_absent_tasks()

    def _may_lease(self, now: float) -> bool:
        if self._awaited and now >= self._lease_from:
            self._awaited = set()
        return not self._awaited and self._release is None

    def _on_ready(self, member: Member, ready: messages.Ready, now: float) -> None:
        if member.rank is None:
            self._admit(member, ready.benchmark_seconds, now)
        member.ready = True
        self._bulletin.subscribe(member, self.published)
        for lease in list(member.leases.values()):
            # What the worker does not claim was lost on the way, in one direction or the other.
            if lease.number in ready.claims:
                unclaimed = sorted(lease.ids.difference(ready.claims[lease.number]))
                self._reschedule(self.leases.release(lease, unclaimed))
            else:
                self._reschedule(self.leases.end(lease))
        for number, ids in ready.claims.items():
            lease = member.leases.get(number) or self._adopt(member, number, ids, now)
            if not lease.ids:
                self._dispatcher.cancel(lease)
            elif lease.hurried_at is not None:  # The last session may have lost the message.
                self.roster.send(member, messages.Hurry(number))
        self.pool.refresh(member)
        if self._release:
            self.roster.send(member, self._release)

    def _admit(self, member: Member, benchmark_seconds: float, now: float) -> None:
        self.account(now)
        benchmark_seconds = min(max(benchmark_seconds, 1e-9), _LONGEST_SECONDS)
        self.reference_seconds = self.reference_seconds or benchmark_seconds
        member.score = self.reference_seconds / benchmark_seconds
        member.accounted_until = now
        self.pool.admit(member)
        self.watcher.on_joined(member, now)
        if member.id in self._awaited:
            self._awaited.remove(member.id)
        else:
            self.tally.workers_seen += member.cores
        self.tally.workers_max = max(self.tally.workers_max, self.pool.cores)

    def _adopt(self, member: Member, number: int, ids: list[int], now: float) -> Lease:
        open_ids = self.frontier.claim([id_ for id_ in ids if id_ not in self.given_up])
        for id_ in self.leases.histories.keys() & open_ids:
            history = self.leases.histories[id_]
            history.deaths = max(history.deaths - 1, 0)  # That was no death after all.
        return self.leases.adopt(member, number, open_ids, now)

    def _on_report(self, member: Member, report: messages.Report, now: float) -> None:
        member.reports_received = report.number
        self._uncommitted[member.id] = member
        lease = member.leases.get(report.lease)
        open_ids = self.frontier.claim(report.ids)
        if open_ids:
            self.given_up.difference_update(open_ids if self.given_up else ())
            for emptied in self.leases.settle(lease, open_ids):
                self._dispatcher.cancel(emptied)
            self.grain.on_tasks_timed(len(report.ids), min(report.wall_seconds, _LONGEST_SECONDS))
            self.commands.append(Apply(report.ids, report.results))
        if lease or open_ids:  # Otherwise an earlier master has counted this work.
            seconds = self._spend(member, report.wall_seconds, now)
            self.tally.worker_task_seconds += seconds
            self.watcher.on_report(member, lease, report, seconds, now)
            cpu_seconds = min(report.cpu_seconds, _LONGEST_SECONDS)
            self.tally.worker_cpu_seconds += cpu_seconds
            self.tally.normalized_cpu_seconds += cpu_seconds * member.score
        if lease and report.final:
            if not lease.adopted:
                self.grain.on_overhead(now - lease.started_at - report.lease_seconds)
            self.leases.requeue(self.leases.end(lease))

    def _spend(self, member: Member, seconds: float, now: float) -> float:
        """Grant as much of `seconds` as the member was up for, on this master's watch."""
        if member.rank is None:
            return 0.0
        member.unspent_seconds += (now - member.accounted_until) * member.cores
        member.accounted_until = now
        granted = min(seconds, member.unspent_seconds)
        member.unspent_seconds -= granted
        return granted

    def _on_failure(self, member: Member, failure: messages.Failure) -> None:
        lease = member.leases.get(failure.lease)
        if lease is None or failure.id not in lease.ids:
            return
        orphans = self.leases.release(lease, [failure.id])
        failed_on = self.leases.history(failure.id).failed_on
        failed_on.append(member.id)
        if orphans and len(failed_on) >= self._policy.tries:
            self._give_up(failure.id, TaskError(failure.kind, failure.message, failure.traceback))
        else:
            self._reschedule(orphans)

    def _on_worker_lost(self, member: Member, loss: Loss, now: float) -> None:
        self.roster.remove(member)
        self._bulletin.unsubscribe(member)
        self._uncommitted.pop(member.id, None)
        if member.rank is None:
            return
        self.account(now)
        self.pool.dismiss(member)
        announced = loss is Loss.LEFT or member.leaving
        how: Departure = "released" if self._release else "evicted" if announced else "lost"
        self.watcher.on_left(member, how, now)
        orphans = [id_ for lease in list(member.leases.values()) for id_ in self.leases.end(lease)]
        if self._release is None and announced:
            self.tally.workers_evicted += member.cores
        elif self._release is None:
            self.tally.workers_lost += member.cores
            orphans = [id_ for id_ in orphans if self._survives_death(id_)]
        self._reschedule(orphans)

    def _survives_death(self, id_: int) -> bool:
        history = self.leases.history(id_)
        history.deaths += 1
        if history.deaths == DEATHS_BEFORE_RUNNING_ALONE:
            self.commands.append(Suspect(self.frontier.held[id_], history.deaths))
        if history.deaths < DEATHS_BEFORE_GIVING_UP:
            return True
        message = f"{history.deaths} workers vanished while they held it; it may exhaust memory"
        self._give_up(id_, TaskError("lost", message))
        return False

    def _give_up(self, id_: int, error: TaskError) -> None:
        del self.leases.histories[id_]
        self.given_up.add(id_)
        self.commands.append(GiveUp(self.frontier.held[id_], error))

    def _reschedule(self, ids: list[int]) -> None:
        self.tally.tasks_rescheduled += len(ids)
        self.leases.requeue(ids)

    def _warn_of_unmet_requirements(self) -> None:
        unmet = {
            Placement(requires=placement.requires)
            for placement in self.frontier.placements()
            if placement and placement.requires
        }
        unmet = {placement for placement in unmet if not self.pool.anyone_meets(placement)}
        for requires in sorted(str(dict(placement.requires)) for placement in unmet - self._unmet):
            self.commands.append(Say(f"tasks wait for a worker with {requires}, and none has it"))
        self._unmet = unmet
