"""The workers that the master knows, and which of them can take work."""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field

from mwpy.core.messages import Attribute
from mwpy.core.placement import Placement, meets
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
    rank: tuple[float, int] | None = None  # Set while it counts as part of the pool.
    accounted_until: float = 0.0
    unspent_seconds: float = 0.0  # Uptime of its cores that no task or suspension has claimed.
    leases: dict[int, "Lease"] = field(default_factory=dict)
    exclusive: bool = False
    listed_idle: bool = False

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
    hurried_at: float = 0.0


class Pool:
    def __init__(self) -> None:
        self.cores = 0
        self.members: dict[str, Member] = {}
        self.joins = 0
        self._idle: list[tuple[tuple[float, int], Member]] = []  # Fastest last.
        self._roomy: dict[str, Member] = {}  # No idle core, but room for a prefetched batch.
        # Searches that found no idle worker, and need not be repeated until one is listed.
        self._fruitless: set[tuple[Placement, bool]] = set()

    @property
    def has_idle(self) -> bool:
        return bool(self._idle)

    @property
    def has_room(self) -> bool:
        return bool(self._idle or self._roomy)

    def idle_members(self) -> Iterator[Member]:
        return (member for _, member in reversed(self._idle))

    def roomy_member(self) -> Member | None:
        return next(iter(self._roomy.values()), None)

    def admit(self, member: Member) -> None:
        self.joins += 1
        member.rank = (member.score, -self.joins)
        self.members[member.id] = member
        self.cores += member.cores

    def dismiss(self, member: Member) -> None:
        member.ready = False
        self.refresh(member)
        del self.members[member.id]
        self.cores -= member.cores
        self._fruitless.clear()  # Tasks that avoided a worker may have no other left.

    def refresh(self, member: Member) -> None:
        """List a member as its leases and flags now say."""
        if member.rank is None:
            return
        available = member.ready and not member.leaving and not member.exclusive
        idle = available and len(member.leases) < member.cores
        if idle != member.listed_idle:
            member.listed_idle = idle
            if idle:
                bisect.insort(self._idle, (member.rank, member))
            else:
                del self._idle[bisect.bisect_left(self._idle, (member.rank,))]
        if idle and self._fruitless:
            self._fruitless = {key for key in self._fruitless if not self._fits(member, *key)}
        if available and member.cores <= len(member.leases) < 2 * member.cores:
            self._roomy[member.id] = member
        else:
            self._roomy.pop(member.id, None)

    def best_idle(
        self, placement: Placement | None, *, preferred: bool = False, remember: bool = True
    ) -> Member | None:
        """The fastest idle worker that the placement allows, and prefers too if `preferred`."""
        if placement is None:
            return self._idle[-1][1] if self._idle else None
        if (placement, preferred) in self._fruitless:
            return None
        for member in self.idle_members():
            if self._fits(member, placement, preferred):
                return member
        if remember:
            self._fruitless.add((placement, preferred))
        return None

    def anyone_meets(self, placement: Placement) -> bool:
        return any(
            member.id not in placement.avoids and meets(member.attributes, placement.requires)
            for member in self.members.values()
        )

    def _fits(self, member: Member, placement: Placement, preferred: bool) -> bool:
        return (
            meets(member.attributes, placement.requires)
            and (not preferred or meets(member.attributes, placement.prefers))
            and not (placement.alone and member.leases)
            and not (member.id in placement.avoids and self.anyone_meets(placement))
        )
