"""The master's side of sessions: greetings, heartbeats, init data and published values."""

import hashlib
from collections import deque
from dataclasses import dataclass

from mwpy.core import wire
from mwpy.core.commands import Command, Forget, Say, Send
from mwpy.core.frontier import ID_STEP
from mwpy.core.messages import (
    Fetch,
    Hello,
    InitChunk,
    MasterBeat,
    Message,
    Refusal,
    Rejoin,
    Welcome,
)
from mwpy.core.policy import Policy
from mwpy.core.pool import Member
from mwpy.version import PROTOCOL_VERSION, VERSION

_INIT_CHUNK_BYTES = 4 * 2**20
_BEATS_TO_RECONNECT = 3
_BEATS_TO_SEEM_SILENT = 5
_MAX_CORES = 4096


@dataclass(frozen=True)
class Offer:
    """What every worker gets from the master, and must agree with."""

    init: bytes
    benchmark_work: bytes | None
    code: dict[str, str]


class Roster:
    def __init__(self, policy: Policy, epoch: int, commands: list[Command]) -> None:
        self.members: dict[str, Member] = {}
        self._policy = policy
        self._offer = Offer(b"", None, {})
        self._init_digest = ""
        self._commands = commands
        self._last_session = epoch
        self._by_session: dict[int, Member] = {}
        self._by_peer: dict[bytes, Member] = {}
        self._beats_due: deque[tuple[float, Member]] = deque()
        # Time in which the master was listening. A slow hook adds at most one heartbeat to it.
        self._clock = 0.0

    def open(self, offer: Offer) -> None:
        self._offer = offer
        self._init_digest = hashlib.sha256(offer.init).hexdigest()

    def send(self, member: Member, message: Message) -> None:
        for frame in member.channel.frames(message):
            self._commands.append(Send(member.peer, frame))

    def on_frame(self, peer: bytes, frame: bytes) -> tuple[Member | None, list[Message]]:
        """Return the sender, if it is known, and its messages for the scheduler."""
        try:
            item = wire.read_frame(frame)
            if isinstance(item, wire.Part):
                return self._on_part(peer, item)
        except wire.WireError as error:
            self._commands.append(Say(f"ignored junk from a worker: {error}"))
            return None, []
        if isinstance(item, Hello):
            return self._on_hello(peer, item), [item]
        if isinstance(item, wire.OtherProtocol):
            self._refuse(
                peer,
                "a worker",
                f"the worker speaks protocol {item.version}, and the master protocol "
                f"{PROTOCOL_VERSION} (mwpy {VERSION}); install the same mwpy on both",
            )
        return None, []

    def on_unreachable(self, peer: bytes) -> None:
        """A connection has closed. If its worker lives, it will be back within a moment."""
        if member := self._by_peer.get(peer):
            wait = _BEATS_TO_RECONNECT * self._policy.heartbeat_seconds(len(self.members))
            member.silent_at = min(member.silent_at, self._clock + wait)

    def on_tick(self, seconds: float) -> list[Member]:
        """Send the heartbeats that are due, and return the members that have gone silent."""
        self._clock += min(seconds, self._policy.heartbeat_seconds(0))
        interval = self._policy.heartbeat_seconds(len(self.members))
        silent = []
        while self._beats_due and self._beats_due[0][0] + interval <= self._clock:
            _, member = self._beats_due.popleft()
            if self.members.get(member.id) is not member:
                continue
            if member.silent_at <= self._clock:
                silent.append(member)
                continue
            self._beats_due.append((self._clock, member))
            if member.channel.received:  # Or the beat could overtake the welcome.
                self.send(member, MasterBeat(member.reports_committed, interval))
        return silent

    def quiet_mark(self) -> float:
        """A member whose `silent_at` is below this has missed several heartbeats."""
        beat_seconds = self._policy.heartbeat_seconds(len(self.members))
        silence_seconds = self._policy.silence_seconds
        missed_seconds = min(_BEATS_TO_SEEM_SILENT * beat_seconds, 0.75 * silence_seconds)
        return self._clock + silence_seconds - missed_seconds

    def remove(self, member: Member) -> None:
        del self.members[member.id]
        del self._by_session[member.channel.session]
        self._forget(member.peer)

    def _forget(self, peer: bytes) -> None:
        self._by_peer.pop(peer, None)
        self._commands.append(Forget(peer))

    def _on_part(self, peer: bytes, part: wire.Part) -> tuple[Member | None, list[Message]]:
        member = self._by_session.get(part.session)
        if member is None:
            self._reply(peer, Rejoin(part.session))
            return None, []
        before = member.channel.received
        messages = member.channel.accept(part)
        if member.channel.received > before:
            member.silent_at = self._clock + self._policy.silence_seconds
        for message in messages:
            if isinstance(message, Fetch):
                end = message.offset + _INIT_CHUNK_BYTES
                self.send(member, InitChunk(self._offer.init[message.offset : end]))
        return member, messages

    def _on_hello(self, peer: bytes, hello: Hello) -> Member | None:
        member = self.members.get(hello.worker)
        if member is not None and hello.attempt <= member.attempt:
            return None
        if reason := self._objection(hello):
            self._refuse(peer, f"a worker on {hello.attributes.get('host')}", reason)
            return None
        self._last_session += ID_STEP
        channel = wire.Channel(self._last_session)
        silent_at = self._clock + self._policy.silence_seconds
        if member is None:
            member = Member(
                hello.worker, hello.cores, hello.attributes, peer, channel, hello.attempt, silent_at
            )
            self.members[member.id] = member
            self._beats_due.append((self._clock, member))
        else:
            del self._by_session[member.channel.session]
            if member.peer != peer:
                self._forget(member.peer)
            member.peer, member.channel = peer, channel
            member.attempt, member.silent_at = hello.attempt, silent_at
        self._by_session[channel.session] = self._by_peer[peer] = member
        welcome = Welcome(
            attempt=hello.attempt,
            session=channel.session,
            reports_received=member.reports_received,
            init_digest=self._init_digest,
            init_bytes=len(self._offer.init),
            benchmark_work=self._offer.benchmark_work,
            heartbeat_seconds=self._policy.heartbeat_seconds(len(self.members)),
            silence_seconds=self._policy.silence_seconds,
        )
        self._reply(peer, welcome)
        return member

    def _objection(self, hello: Hello) -> str:
        if hello.load_error:
            return f"the worker could not load the app:\n{hello.load_error}"
        if not 0 < hello.cores <= _MAX_CORES:
            return f"a worker has 1 to {_MAX_CORES} cores, not {hello.cores}"
        for name, digest in hello.code.items():
            if self._offer.code.get(name, digest) != digest:
                return (
                    f"the app's code differs: {name} is {digest} on the worker "
                    f"(mwpy {hello.release}) and {self._offer.code[name]} on the master "
                    f"(mwpy {VERSION})"
                )
        return ""

    def _refuse(self, peer: bytes, who: str, reason: str) -> None:
        self._reply(peer, Refusal(reason))
        self._commands.append(Say(f"refused {who}: {reason}"))

    def _reply(self, peer: bytes, message: Message) -> None:
        self._commands.append(Send(peer, wire.greeting_frame(message)))
