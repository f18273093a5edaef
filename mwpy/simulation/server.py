"""The virtual master: the real loop, driver and database, on a clock that charges for work."""

import math
import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from mwpy.protocol.session import TICK_SECONDS
from mwpy.scheduler import Policy
from mwpy.server.driver import Driver
from mwpy.server.loop import Loop
from mwpy.simulation.network import Network, Route
from mwpy.simulation.timeline import Timeline
from mwpy.store.database import Database

_Connection = tuple[Route, Callable[[bytes, bytes], None]]


@dataclass(frozen=True)
class MasterCosts:
    message_seconds: float = 0.0  # For each frame, in or out.
    task_seconds: float = 0.0  # For each result: its hook, its children, their checkpoint.
    tick_seconds: float = TICK_SECONDS
    checkpoint_seconds: float = 3.0
    # A real clock. What the driver takes on it is charged too, and the run is not repeatable.
    meter: Callable[[], float] = lambda: 0.0


class _PowerCut(Exception):
    pass


class _Disk(Database):
    """A database in memory whose next commit can be made to fail, as in a power cut."""

    fails_at_commit = False

    def commit(self) -> None:
        if self.fails_at_commit:
            self.fails_at_commit = False
            raise _PowerCut
        super().commit()


@dataclass
class VirtualServer:
    """Feeds the real loop from the virtual network, one event a turn.

    The master is busy until `free_at`, and events that arrive sooner wait in order.
    """

    timeline: Timeline
    network: Network
    _rng: random.Random
    master_class: Any
    _argv: list[str]
    _policy: Policy
    _costs: MasterCosts

    def __post_init__(self) -> None:
        self.disk = _Disk(":memory:", create=True)
        self.up = self._wake_planned = False
        self.free_at = self.busy_seconds = self._metered_seconds = self._waited_seconds = 0.0
        self.result_seconds = 0.0  # The busy time that went on results and checkpoints.
        self.messages = 0
        self.on_crashed: Callable[[], None] = lambda: None
        self.on_tick: Callable[[], None] = lambda: None
        self.trace: Callable[[str, bytes, bytes], None] = lambda verb, peer, content: None
        self._connections: dict[bytes, _Connection | None] = {}
        self._inbox: deque[Callable[[], None]] = deque()

    def start(self) -> None:
        """Begin the run, or resume it from what was committed."""
        self.disk.rollback()
        self.disk.fails_at_commit = False
        self._begin_work()
        state = self.master_class(), self.disk, self._policy, Path()
        self.driver = driver = Driver(*state, self._clock, self._say, self._rng)
        driver.load(self._argv)
        driver.set_up()
        costs = self._costs
        self._loop = Loop(
            driver, self._clock, costs.checkpoint_seconds, self.on_tick, costs.tick_seconds
        )
        self._loop.open(self, {})
        self.up = True
        self._plan_tick()

    def close(self) -> None:
        self.disk.close()

    # Faults.

    def crash(self) -> None:
        if self.up:
            self.up = False
            self._inbox.clear()
            self.free_at = self.timeline.now
            self.on_crashed()

    def crash_unsaved(self, seconds: float) -> None:
        """Checkpoint now, and crash after a while without another."""
        if self.up and self.free_at <= self.timeline.now and not self.disk.fails_at_commit:
            self._begin_work()
            self.driver.checkpoint()
            self._loop.checkpoint_at = math.inf
            self.timeline.after(seconds, self.crash)

    def stop(self) -> None:
        """As on Ctrl-C."""
        self.driver.lifecycle.request_stop(self.timeline.now, "signal")

    def stall(self, seconds: float) -> None:
        """A slow hook."""
        self._begin_work()
        self._spend(seconds)

    # The machines' side.

    def accept(self, peer: bytes, route: Route, deliver: Callable[[bytes, bytes], None]) -> None:
        self._connections[peer] = route, deliver

    def hang_up(self, peer: bytes, *, silently: bool = False) -> None:
        if self._connections.pop(peer, None) and silently:
            self._connections[peer] = None

    def on_frame(self, peer: bytes, frame: bytes) -> None:
        if self.up:
            self._inbox.append(partial(self._take_frame, peer, frame))
            self._serve()

    def on_worker_died(self, name: str) -> None:
        if self.up:
            self._inbox.append(partial(self.driver.on_worker_died, name))
            self.timeline.after(0.0, self._serve)

    # The driver's outlet.

    def send(self, peer: bytes, frame: bytes) -> bool:
        self._count("sends", peer, frame)
        if connection := self._connections.get(peer):
            self.network.carry(connection[0], self.free_at, connection[1], peer, frame)
        return peer in self._connections

    def forget(self, peer: bytes) -> None:
        if not self._connections.get(peer):
            self._connections.pop(peer, None)

    def wake(self) -> None:
        return  # There is no other thread.

    def _say(self, text: str) -> None:
        self.trace("says", b"", text.encode())

    # Virtual time.

    def _spend(self, seconds: float) -> None:
        self.free_at += seconds
        self.busy_seconds += seconds

    def _count(self, verb: str, peer: bytes, frame: bytes) -> None:
        self.messages += 1
        self._spend(self._costs.message_seconds)
        self.trace(verb, peer, frame)

    def _begin_work(self) -> None:
        """The master's code is about to run, after waiting until now if it was free."""
        self._waited_seconds += max(self.timeline.now - self.free_at, 0.0)
        self.free_at = max(self.free_at, self.timeline.now)
        self._reading = self._costs.meter()

    def _clock(self) -> float:
        before, self._reading = self._reading, self._costs.meter()
        self._spend(self._reading - before)
        self._metered_seconds += self._reading - before
        return self.free_at

    def _serve(self, planned: bool = False) -> None:
        self._wake_planned &= not planned
        while self._inbox and self.free_at <= self.timeline.now and not self.timeline.halted:
            self._begin_work()
            try:
                self._inbox.popleft()()
                if self._loop.over:
                    self._exit()
            except _PowerCut:
                self.crash()
        if self._inbox and not self._wake_planned:
            self._wake_planned = True
            self.timeline.at(self.free_at, self._serve, True)

    def _take_frame(self, peer: bytes, frame: bytes) -> None:
        self._count("gets", peer, frame)
        self._turn([(peer, frame)])

    def _plan_tick(self) -> None:
        self.timeline.at(self._loop.tick_at, self._on_tick_due, self._loop)

    def _on_tick_due(self, loop: Loop) -> None:
        if self.up and loop is self._loop:
            self._inbox.extendleft([self._plan_tick, partial(self._turn, [])])
            self._serve()

    def _turn(self, frames: list[tuple[bytes, bytes]]) -> None:
        stats, checkpointed_at = self.driver.scheduler.stats, self.driver.checkpointed_at
        completed, self._metered_seconds = stats.tasks_completed, 0.0
        waited_seconds, self._waited_seconds = self._waited_seconds, 0.0
        self._loop.turn(frames, waited_seconds)
        results = stats.tasks_completed - completed
        self._spend(self._costs.task_seconds * results)
        if results or self.driver.checkpointed_at != checkpointed_at:
            self.result_seconds += self._metered_seconds + self._costs.task_seconds * results

    def _exit(self) -> None:
        if self.driver.done:
            self.timeline.halted = True
        else:
            self.driver.checkpoint()
            self.driver.close()
            self.crash()
