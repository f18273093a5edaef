"""Who gets which task: leasing waiting work, and finding more for idle workers."""

from itertools import islice

from mwpy.core.bulletin import Bulletin
from mwpy.core.frontier import Frontier
from mwpy.core.grain import MAX_BATCH_BYTES, Grain
from mwpy.core.leases import Leases
from mwpy.core.messages import Batch, Cancel, Hurry
from mwpy.core.placement import Placement
from mwpy.core.policy import Policy
from mwpy.core.pool import Lease, Member, Pool
from mwpy.core.queue import ID, PLACEMENT, WORK, Entry
from mwpy.core.roster import Roster
from mwpy.core.tally import Tally

_STRAGGLER_OVER_TYPICAL = 4
_MAX_LEASES_A_TICK = 250


class Dispatcher:
    def __init__(
        self,
        policy: Policy,
        frontier: Frontier,
        pool: Pool,
        leases: Leases,
        roster: Roster,
        bulletin: Bulletin,
        tally: Tally,
    ) -> None:
        self.grain = Grain(policy)
        self._policy = policy
        self._frontier = frontier
        self._pool = pool
        self._leases = leases
        self._roster = roster
        self._bulletin = bulletin
        self._tally = tally

    def lease_waiting_tasks(self, now: float) -> None:
        while self._pool.has_room and self._frontier.waiting:
            member, placement = self._match()
            if member is None:
                return
            count = self.grain.batch_size(self._frontier.waiting, self._pool.cores)
            if placement is not None and (placement.alone or not placement.duplicable):
                count = 1  # A crash would run its finished neighbours again.
                member.exclusive = placement.alone
            self._send(member, self._frontier.take(placement, count, MAX_BATCH_BYTES), now)

    def rebalance(self, now: float) -> None:
        """Find work for the workers that `lease_waiting_tasks` left idle."""
        if count := min(self._pool.idle_cores, _MAX_LEASES_A_TICK):
            self._hurry(count, now)
            self._duplicate_stragglers(count, now)
        elif count := min(self._frontier.waiting, _MAX_LEASES_A_TICK):
            for lease in list(islice(self._leases.duplicates, count)):
                if lease in self._leases.duplicates:
                    self.cancel(lease)  # New work beats a second copy of old work.

    def cancel(self, lease: Lease) -> None:
        """Tell a worker to drop a lease. Its core stays taken until the worker says it is free."""
        self._leases.requeue(self._leases.release(lease, sorted(lease.ids)))
        self._leases.unlist(lease)
        if lease.member.ready:
            self._roster.send(lease.member, Cancel(lease.number))

    def _match(self) -> tuple[Member | None, Placement | None]:
        if not self._pool.idle_cores and not self.grain.prefetching:
            return None, None
        placements = self._frontier.placements()
        for placement in placements:
            choosy = placement is not None and placement.prefers
            if choosy and (member := self._pool.best_idle(placement, preferred=True)):
                return member, placement
        for placement in placements:
            if member := self._pool.best_idle(placement):
                return member, placement
        if self.grain.prefetching and None in placements:
            return self._pool.roomy_member(), None
        return None, None

    def _send(
        self, member: Member, entries: list[Entry], now: float, *, duplicate: bool = False
    ) -> None:
        self._bulletin.catch_up(member)
        ids = [entry[ID] for entry in entries]
        lease = self._leases.grant(member, ids, now, duplicate=duplicate)
        works = [entry[WORK] for entry in entries]
        cutoff_seconds = 2 * self.grain.batch_seconds
        self._roster.send(
            member, Batch(lease.number, ids, works, self.grain.slice_seconds, cutoff_seconds)
        )

    def _hurry(self, count: int, now: float) -> None:
        for lease in list(islice(self._leases.unhurried, count)):
            if now - lease.started_at < self.grain.short_slice_seconds:
                return
            self._leases.note_hurried(lease, now)
            if lease.member.ready:
                self._roster.send(lease.member, Hurry(lease.number))

    def _duplicate_stragglers(self, count: int, now: float) -> None:
        if not self.grain.measured:
            return
        too_long = max(
            self._policy.straggler_seconds, _STRAGGLER_OVER_TYPICAL * self.grain.task_seconds
        )
        for lease in list(islice(self._leases.hurried, count)):
            assert lease.hurried_at is not None
            if now - lease.hurried_at < too_long or not self._pool.idle_cores:
                return
            del self._leases.hurried[lease]
            ids = sorted(lease.ids - self._leases.other_holders.keys())
            entries = [self._frontier.held[id_] for id_ in ids]
            placement = (entries and entries[0][PLACEMENT]) or Placement()
            if not entries or not placement.duplicable or lease.member.exclusive:
                continue
            histories = filter(None, map(self._leases.histories.get, ids))
            failed_on = [name for history in histories for name in history.failed_on]
            elsewhere = placement._replace(avoids=frozenset([lease.member.id, *failed_on]))
            if helper := self._pool.best_idle(elsewhere):
                self._send(helper, entries, now, duplicate=True)
                self._tally.tasks_duplicated += len(entries)
            else:
                self._leases.note_hurried(lease, now)
