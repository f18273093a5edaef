"""The workers that the master knows, and which of them can take work."""

import heapq
from collections import OrderedDict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from mwpy.core.messages import Attribute
from mwpy.core.placement import Conditions, Placement, meets
from mwpy.core.wire import Channel


@dataclass(slots=True, eq=False)
class Member:
    """One supervisor, with all its cores."""

    id: str
    cores: int
    attributes: dict[str, Attribute]
    peer: bytes
    channel: Channel
    attempt: int
    silent_at: float  # On the roster's clock, which stands still while the master does.
    reports_received: int = 0
    reports_committed: int = 0
    ready: bool = False  # In this session.
    leaving: bool = False
    score: float = 1.0
    rank: tuple[float, int] | None = None  # Fastest first. Set once it is part of the pool.
    accounted_until: float = 0.0
    unspent_seconds: float = 0.0  # Uptime of its cores that no task or suspension has claimed.
    leases: dict[int, "Lease"] = field(default_factory=dict)
    hurried_leases: int = 0  # Nothing is prefetched behind these.
    exclusive: bool = False
    idle_cores: int = 0  # Those that may be given work.

    @property
    def name(self) -> str:
        return f"{self.id} on {self.attributes.get('host', 'an unknown host')}"


@dataclass(slots=True, eq=False)
class Lease:
    """A batch of tasks on one worker. It fills a core until the worker ends it."""

    number: int
    member: Member
    ids: set[int]  # Those still open and unreported.
    started_at: float
    duplicate: bool = False
    adopted: bool = False
    hurried_at: float | None = None


class _Shortlist:
    """The members that meet some conditions, with the idle ones in a lazily cleaned heap."""

    def __init__(self, wanted: Conditions, whole: bool, members: Iterable[Member]) -> None:
        self.ids: set[str] = set()
        self.used = True
        self._wanted = wanted
        self._whole = whole  # Whether a member is idle only when all its cores are.
        self._heap: list[tuple[tuple[float, int] | None, Member]] = []
        self._heaped: set[Member] = set()
        for member in members:
            self.admit(member)
            self.offer(member)

    def admit(self, member: Member) -> None:
        if meets(member.attributes, self._wanted):
            self.ids.add(member.id)

    def dismiss(self, member: Member) -> None:
        self.ids.discard(member.id)
        if len(self._heap) > 2 * len(self.ids) + 16:
            self._heaped = set(filter(self._is_idle, self._heaped))
            self._heap = sorted((each.rank, each) for each in self._heaped)

    def offer(self, member: Member) -> None:
        if member not in self._heaped and member.id in self.ids and self._is_idle(member):
            self._heaped.add(member)
            heapq.heappush(self._heap, (member.rank, member))

    def fastest_idle(self, avoids: Collection[str] = ()) -> Member | None:
        heap, skipped, found = self._heap, [], None
        while heap and found is None:
            member = heap[0][1]
            if not self._is_idle(member):
                self._heaped.remove(heapq.heappop(heap)[1])
            elif member.id in avoids:
                skipped.append(heapq.heappop(heap))
            else:
                found = member
        for item in skipped:
            heapq.heappush(heap, item)
        return found

    def _is_idle(self, member: Member) -> bool:
        return member.idle_cores > 0 and not (self._whole and member.leases)


class Pool:
    """The first task with new conditions costs one pass over the members. Nothing else does."""

    def __init__(self) -> None:
        self.cores = 0
        self.idle_cores = 0
        self.members: dict[str, Member] = {}
        self.joins = 0
        self._everyone = _Shortlist((), False, ())
        self._shortlists: dict[tuple[Conditions, bool], _Shortlist] = {((), False): self._everyone}
        # No idle core, but room for a prefetched batch. A plain dict's first item is not O(1).
        self._roomy: OrderedDict[str, Member] = OrderedDict()

    @property
    def has_room(self) -> bool:
        return bool(self.idle_cores or self._roomy)

    def roomy_member(self) -> Member | None:
        return next(iter(self._roomy.values()), None)

    def admit(self, member: Member) -> None:
        self.joins += 1
        member.rank = (-member.score, self.joins)
        self.members[member.id] = member
        self.cores += member.cores
        for shortlist in self._shortlists.values():
            shortlist.admit(member)

    def dismiss(self, member: Member) -> None:
        member.ready = False
        self.refresh(member)
        del self.members[member.id]
        self.cores -= member.cores
        for shortlist in self._shortlists.values():
            shortlist.dismiss(member)

    def refresh(self, member: Member) -> None:
        """List a member as its leases and flags now say."""
        available = member.ready and not member.leaving and not member.exclusive
        free_cores = member.cores - len(member.leases)
        idle_cores = free_cores if available and free_cores > 0 else 0
        self.idle_cores += idle_cores - member.idle_cores
        member.idle_cores = idle_cores
        if idle_cores:
            for shortlist in self._shortlists.values():
                shortlist.offer(member)
        if available and member.hurried_leases - member.cores < free_cores <= 0:
            self._roomy[member.id] = member
        else:
            self._roomy.pop(member.id, None)

    def best_idle(self, placement: Placement | None, *, preferred: bool = False) -> Member | None:
        """The fastest idle worker that the placement allows, and prefers too if `preferred`."""
        if not self.idle_cores:
            return None
        if placement is None:
            return self._everyone.fastest_idle()
        wanted = placement.requires + placement.prefers if preferred else placement.requires
        # Avoided workers will do when there is no other.
        avoids = placement.avoids if placement.avoids and self.anyone_meets(placement) else ()
        return self._shortlist(wanted, placement.alone).fastest_idle(avoids)

    def anyone_meets(self, placement: Placement) -> bool:
        ids = self._shortlist(placement.requires, False).ids
        return len(ids) > len(ids & placement.avoids)

    def drop_unused_shortlists(self) -> None:
        """Forget the conditions that no task has asked for since the last call."""
        self._everyone.used = True
        self._shortlists = {key: each for key, each in self._shortlists.items() if each.used}
        for shortlist in self._shortlists.values():
            shortlist.used = False

    def _shortlist(self, wanted: Conditions, whole: bool) -> _Shortlist:
        if (wanted, whole) not in self._shortlists:
            self._shortlists[wanted, whole] = _Shortlist(wanted, whole, self.members.values())
        shortlist = self._shortlists[wanted, whole]
        shortlist.used = True
        return shortlist
