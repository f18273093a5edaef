"""The worker's state machine: it feeds executors from the master's batches, and outlives both.

Methods named `on_*` take events. The output collects in `commands` and `uplink.frames`.
"""

import enum
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from mwpy.core import messages
from mwpy.core.chatter import Chatter
from mwpy.core.messages import Batch, Failure, Hello, Message, Report
from mwpy.core.uplink import Uplink

NOTICES_A_SECOND = 1000
_STALL_SECONDS = 2.0  # A longer gap between ticks is a suspension.
_FAREWELL_SECONDS = 2.0
_CANCEL_GRACE_SECONDS = 2.0
_MAX_FALSE_STARTS = 3


class Spawn(NamedTuple):
    """Start an executor in this slot, ending the one that is there."""

    slot: int


class Instruct(NamedTuple):
    slot: int
    message: Message


class Interrupt(NamedTuple):
    """Make the running task yield and the batch end, then call `on_interrupted`."""

    slot: int


class Exit(NamedTuple):
    error: str


Command = Spawn | Instruct | Interrupt | Exit


@dataclass(slots=True)
class _Job:
    batch: Batch
    received_at: float
    settled: set[int] = field(default_factory=set)
    kill_at: float | None = None

    def unsettled(self) -> list[int]:
        return [id_ for id_ in self.batch.ids if id_ not in self.settled]


class _Stage(enum.Enum):
    LOADING = enum.auto()
    LOADED = enum.auto()
    STARTING = enum.auto()
    SERVING = enum.auto()


@dataclass(slots=True)
class _Slot:
    spawned_at: float
    stage: _Stage = _Stage.LOADING
    job: _Job | None = None
    startup_seconds: float = 0.0


class Agent:
    def __init__(self, hello: Hello, patience_seconds: float, now: float) -> None:
        self.commands: list[Command] = [Spawn(slot) for slot in range(hello.cores)]
        self.uplink = Uplink()
        self.welcomed = False
        self._hello = hello
        self._chatter = Chatter()
        self._patience_seconds = patience_seconds
        self._slots = [_Slot(now) for _ in range(hello.cores)]
        self._queued: deque[_Job] = deque()
        self._crashes: dict[int, tuple[_Job, Failure]] = {}
        self._code: dict[str, str] | None = None
        self._welcome: messages.Welcome | None = None
        self._init = bytearray()
        self._published: dict[str, bytes] = {}
        self._benchmark_seconds: float | None = None
        self._ready_session = -1
        self._false_starts = 0
        self._notice_allowance = float(NOTICES_A_SECOND)
        self._ticked_at = now
        self._masterless_seconds = 0.0
        self._leave_by: float | None = None
        self._exit_by: float | None = None
        self._error = ""

    def on_connected(self) -> None:
        """The transport has a new connection, and what was in the old one may be lost."""
        self.uplink.greet()

    def on_frame(self, frame: bytes, now: float) -> None:
        for message in self.uplink.on_frame(frame):
            match message:
                case Batch():
                    self._queued.append(_Job(message, now))
                case messages.Published(values, replace_all):
                    self._published = values if replace_all else self._published | values
                    for index, slot in enumerate(self._slots):
                        if slot.stage in (_Stage.STARTING, _Stage.SERVING):
                            self.commands.append(Instruct(index, message))
                case messages.Hurry(lease):
                    self._recall(lease, now, kill=False)
                case messages.Cancel(lease):
                    self._recall(lease, now, kill=True)
                case messages.Welcome():
                    self._on_welcome(message, now)
                case messages.InitChunk(content):
                    self._init += content
                    self._fetch_init()
                case messages.Release() if self._exit_by is not None:
                    self._exit()
                case messages.Release(grace_seconds):
                    self.on_evicted(grace_seconds, now)
                case messages.Refusal(reason):
                    self._error = f"refused by the master: {reason}"
                    self._exit()
        self._advance(now)

    def on_evicted(self, grace_seconds: float, now: float) -> None:
        if self._leave_by is None:
            self.uplink.send(messages.Leaving())
            self.commands += [Interrupt(i) for i, slot in enumerate(self._slots) if slot.job]
            self._leave_by = now + grace_seconds
        self._leave_by = min(self._leave_by, now + grace_seconds)
        self._advance(now)

    def on_tick(self, now: float, connected: bool) -> None:
        """`connected` says whether the transport has its own proof that the master lives."""
        seconds, self._ticked_at = now - self._ticked_at, now
        stall_seconds = max(_STALL_SECONDS, 2 * self.uplink.heartbeat_seconds)
        suspended_seconds = seconds if seconds > stall_seconds else 0.0
        seconds -= suspended_seconds
        self.uplink.on_tick(seconds, suspended_seconds)
        self._chatter.on_tick(seconds)
        self._pass_on_output()
        self._notice_allowance = min(
            self._notice_allowance + seconds * NOTICES_A_SECOND, NOTICES_A_SECOND
        )
        disconnected_seconds = 0.0 if connected else self._masterless_seconds + seconds
        self._masterless_seconds = min(disconnected_seconds, self.uplink.silent_seconds)
        if self._masterless_seconds > self._patience_seconds:
            self._error = f"no word from the master for {self._patience_seconds:g} seconds"
            self._exit()
        for index, slot in enumerate(self._slots):
            if slot.job and slot.job.kill_at is not None and now >= slot.job.kill_at:
                self._end(slot.job, now)
                self._respawn(index, now)
        self._advance(now)

    def on_executor_message(self, index: int, message: Message, now: float) -> None:
        slot = self._slots[index]
        match message:
            case Report() if slot.job:
                seconds = now - slot.job.received_at
                self.uplink.report(message._replace(lease_seconds=seconds))
                if message.final:
                    slot.job = None
                else:
                    slot.job.settled.update(message.ids)
            case Failure() if slot.job:
                slot.job.settled.add(message.id)
                self._blame(message)
            case messages.Notice() if self._notice_allowance >= 1:
                self._notice_allowance -= 1
                self.uplink.send(message)
            case messages.Loaded(code):
                self._on_loaded(slot, code, now)
            case messages.Started(benchmark_seconds):
                slot.stage, slot.startup_seconds = _Stage.SERVING, now - slot.spawned_at
                self._false_starts = 0
                if index == 0 and self._benchmark_seconds is None:
                    self._benchmark_seconds = benchmark_seconds
                if index in self._crashes:
                    job, failure = self._crashes.pop(index)
                    self._blame(failure)
                    self._end(job, now)
            case messages.Broken(error):
                self._fail(error, now)
        self._advance(now)

    def on_printed(self, index: int, text: str, *, last: bool = False) -> None:
        self._chatter.on_text(index, text, last=last)
        self._pass_on_output()

    def _pass_on_output(self) -> None:
        if self.uplink.channel is not None:
            for output in self._chatter.take():
                self.uplink.send(output)

    def on_interrupted(self, index: int, position: int) -> None:
        """The executor is at this position in its batch, and will go no further."""
        job = self._slots[index].job
        if job and (unstarted := job.batch.ids[position + 1 :]):
            job.settled.update(unstarted)
            self.uplink.send(messages.Returned(job.batch.lease, unstarted))

    def on_executor_died(
        self, index: int, position: int, how: str, traceback: str, now: float
    ) -> None:
        slot = self._slots[index]
        if slot.stage is not _Stage.SERVING:
            self._false_starts += 1
            if self._false_starts >= _MAX_FALSE_STARTS:
                self._fail(f"an executor {how} as it started\n{traceback}".rstrip(), now)
        elif slot.job:
            # Blame waits for the next executor: if the whole machine is going, it is never sent.
            id_ = slot.job.batch.ids[position]
            failure = Failure(slot.job.batch.lease, id_, "crash", f"its process {how}", traceback)
            self._crashes[index] = slot.job, failure
        self._respawn(index, now)
        self._advance(now)

    def _on_loaded(self, slot: _Slot, code: dict[str, str], now: float) -> None:
        slot.stage = _Stage.LOADED
        if self._code is None:
            self._code = code
            self.uplink.greet(self._hello._replace(code=code))
        elif code != self._code:
            self._fail("the app's code has changed on disk since this worker started", now)

    def _on_welcome(self, welcome: messages.Welcome, now: float) -> None:
        if self._welcome and welcome.init_digest != self._welcome.init_digest:
            self._fail("the master now has other init data", now)
            return
        self._welcome, self.welcomed = welcome, True
        self._fetch_init()

    def _fetch_init(self) -> None:
        if self._welcome and len(self._init) < self._welcome.init_bytes:
            self.uplink.send(messages.Fetch(len(self._init)))

    def _advance(self, now: float) -> None:
        if self._exit_by is not None:
            if now >= self._exit_by:
                self._exit()
        elif self._leave_by is not None:
            self._wind_down(now)
        else:
            for index, slot in enumerate(self._slots):
                if slot.stage is _Stage.LOADED:
                    self._start(index, slot)
                elif self._queued and slot.stage is _Stage.SERVING and slot.job is None:
                    slot.job = self._queued.popleft()
                    self.commands.append(Instruct(index, slot.job.batch))
            self._declare_ready()

    def _start(self, index: int, slot: _Slot) -> None:
        if self._welcome and len(self._init) == self._welcome.init_bytes:
            slot.stage = _Stage.STARTING
            benchmark = index == 0 and self._benchmark_seconds is None
            start = messages.Start(bytes(self._init), benchmark, self._welcome.benchmark_work)
            self.commands.append(Instruct(index, start))
            for name, value in self._published.items():
                self.commands.append(Instruct(index, messages.Published({name: value}, False)))

    def _declare_ready(self) -> None:
        channel = self.uplink.channel
        if channel is None or channel.session == self._ready_session:
            return
        if self._benchmark_seconds is None:
            return
        self._ready_session = channel.session
        jobs = [slot.job for slot in self._slots if slot.job]
        jobs += [*self._queued, *(job for job, _ in self._crashes.values())]
        claims = {job.batch.lease: job.unsettled() for job in jobs}
        self.uplink.send(messages.Ready(self._benchmark_seconds, claims))

    def _recall(self, lease: int, now: float, *, kill: bool) -> None:
        for job in [job for job in self._queued if job.batch.lease == lease]:
            self._queued.remove(job)
            self._end(job, now)
        for index, slot in enumerate(self._slots):
            if slot.job and slot.job.batch.lease == lease:
                self.commands.append(Interrupt(index))
                if kill:  # Unless waiting would be cheaper than a new executor.
                    slot.job.kill_at = now + max(_CANCEL_GRACE_SECONDS, slot.startup_seconds)

    def _end(self, job: _Job, now: float) -> None:
        seconds = now - job.received_at
        self.uplink.report(Report(job.batch.lease, [], [], 0.0, 0.0, True, lease_seconds=seconds))

    def _blame(self, failure: Failure) -> None:
        if self._leave_by is None:  # An eviction's signal may have reached the task's children.
            self.uplink.send(failure)

    def _respawn(self, index: int, now: float) -> None:
        self._slots[index] = _Slot(now)
        if self._leave_by is None:
            self.commands.append(Spawn(index))

    def _fail(self, error: str, now: float) -> None:
        if self._error:
            return
        self._error = error
        if self._code is None:  # The master's refusal shows the reason at both ends.
            self._code = {}
            self.uplink.greet(self._hello._replace(load_error=error))
            self._exit_by = now + 5 * _FAREWELL_SECONDS
        else:
            self.on_evicted(0.0, now)

    def _wind_down(self, now: float) -> None:
        assert self._leave_by is not None
        while self._queued:
            self._end(self._queued.popleft(), now)
        if now < self._leave_by and any(slot.job for slot in self._slots):
            return
        if self.uplink.channel is None:
            self._exit()
        else:
            self._chatter.confess()
            self._pass_on_output()
            self.uplink.send(messages.Goodbye(self._error))
            self._exit_by = now + _FAREWELL_SECONDS

    def _exit(self) -> None:
        self.commands.append(Exit(self._error))
