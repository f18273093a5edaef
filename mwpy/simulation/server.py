"""The virtual master: the real driver and database, as a server that takes time over messages."""

import math
import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mwpy.core.policy import TICK_SECONDS, Policy
from mwpy.runtime.driver import Driver
from mwpy.simulation.network import Network, Route
from mwpy.simulation.timeline import Timeline
from mwpy.store.database import Database

_STOP_GRACE_SECONDS = 0.8
_CHECKPOINT_SHARE = 0.03

_Connection = tuple[Route, Callable[[bytes, bytes], None]]


@dataclass(frozen=True)
class Pace:
    message_seconds: float = 0.0  # For each frame, in or out.
    task_seconds: float = 0.0  # For each result: its hook, its children, their checkpoint.
    tick_seconds: float = TICK_SECONDS
    checkpoint_seconds: float = 3.0
    # A real clock. What the driver takes on it is charged too, and the run is not repeatable.
    meter: Callable[[], float] = lambda: 0.0


class _PowerCut(Exception):
    pass


class _Disk(Database):
    fails_at_commit = False

    def commit(self) -> None:
        if self.fails_at_commit:
            self.fails_at_commit = False
            raise _PowerCut
        super().commit()


class Server:
    def __init__(
        self,
        timeline: Timeline,
        network: Network,
        rng: random.Random,
        master_class: Any,
        argv: list[str],
        policy: Policy,
        pace: Pace,
    ) -> None:
        self.timeline = timeline
        self.network = network
        self.master_class = master_class
        self.disk = _Disk(":memory:", create=True)
        self.up = False
        self.busy_seconds = 0.0
        self.result_seconds = 0.0  # The part of it spent on results and their checkpoints.
        self.messages = 0
        self.on_crashed: Callable[[], None] = lambda: None
        self.on_tick: Callable[[], None] = lambda: None
        self.trace: Callable[[str, bytes, bytes], None] | None = None
        self._rng = rng
        self._argv = argv
        self._policy = policy
        self._pace = pace
        self._connections: dict[bytes, _Connection | None] = {}
        self._inbox: deque[tuple[Callable[..., None], tuple[Any, ...]]] = deque()
        self.free_at = 0.0
        self._wake_planned = False
        self._starts = 0

    def start(self) -> None:
        """Begin the run, or resume it from what was committed."""
        self.disk.rollback()
        self.disk.fails_at_commit = False
        self.driver = driver = Driver(
            self.master_class(),
            self.disk,
            self._policy,
            run_dir=Path(),
            clock=lambda: max(self.timeline.now, self.free_at),
            say=lambda text: self.trace("says", b"", text.encode()) if self.trace else None,
            rng=self._rng,
        )
        driver.start(self._argv)
        driver.set_up()
        driver.checkpoint()
        driver.open(self, {})
        self.up, self._starts = True, self._starts + 1
        self._ticked_at = self.timeline.now
        self._checkpoint_at = self.timeline.now + self._pace.checkpoint_seconds
        self._load, self._busy_at_tick = 0.0, self.busy_seconds
        self.timeline.after(0.0, self._on_tick_due, self._starts)

    def close(self) -> None:
        self.disk.close()

    def crash(self) -> None:
        if self.up:
            self.up = False
            self._inbox.clear()
            self.free_at = self.timeline.now
            self.on_crashed()

    def crash_unsaved(self, seconds: float) -> None:
        """Checkpoint now, and crash after a while without another."""
        if self.up and self.free_at <= self.timeline.now:
            self._checkpoint()
            self._checkpoint_at = math.inf
            self.timeline.after(seconds, self.crash)

    def stop(self) -> None:
        """As on Ctrl-C: take what the workers hand back within a grace, checkpoint, and exit."""
        if self.up and self.driver.halt_at == math.inf:
            self.driver.halt_at = self.timeline.now + _STOP_GRACE_SECONDS
            self.driver.release_workers(_STOP_GRACE_SECONDS)

    def stall(self, seconds: float) -> None:
        """A slow hook."""
        self.free_at = max(self.free_at, self.timeline.now)
        self._spend(seconds)

    # The machines' side.

    def accept(self, peer: bytes, route: Route, deliver: Callable[[bytes, bytes], None]) -> None:
        self._connections[peer] = route, deliver

    def hang_up(self, peer: bytes, *, silently: bool = False) -> None:
        if self._connections.pop(peer, None) and silently:
            self._connections[peer] = None

    def on_frame(self, peer: bytes, frame: bytes) -> None:
        if self.up:
            self._inbox.append((self._take_frame, (peer, frame)))
            self._serve()

    def on_worker_died(self, name: str) -> None:
        if self.up:
            self._inbox.append((self.driver.on_worker_died, (name,)))
            self.timeline.after(0.0, self._serve)

    # The driver's outlet.

    def send(self, peer: bytes, frame: bytes) -> bool:
        self.messages += 1
        self._spend(self._pace.message_seconds)
        if self.trace:
            self.trace("sends", peer, frame)
        if connection := self._connections.get(peer):
            self.network.carry(connection[0], self.free_at, connection[1], peer, frame)
        return peer in self._connections

    def forget(self, peer: bytes) -> None:
        if not self._connections.get(peer):
            self._connections.pop(peer, None)

    # The master's loop.

    def _spend(self, seconds: float) -> None:
        self.free_at += seconds
        self.busy_seconds += seconds

    def _serve(self, woken: bool = False) -> None:
        now = self.timeline.now
        self._wake_planned &= not woken
        while self._inbox and self.free_at <= now:
            self.free_at = now
            action, arguments = self._inbox.popleft()
            action(*arguments)
            if self.up and self.free_at > self.driver.halt_at:
                self._exit()
            if self.up and self.driver.done:
                self.timeline.halted = True
                return
        if self._inbox and not self._wake_planned:
            self._wake_planned = True
            self.timeline.at(self.free_at, self._serve, True)

    def _take_frame(self, peer: bytes, frame: bytes) -> None:
        self.messages += 1
        self._spend(self._pace.message_seconds)
        if self.trace:
            self.trace("gets", peer, frame)
        tally = self.driver.scheduler.tally
        before = tally.tasks_completed
        seconds = self._metered(self.driver.on_frame, peer, frame)
        if results := tally.tasks_completed - before:
            self._spend(self._pace.task_seconds * results)
            self.result_seconds += seconds + self._pace.task_seconds * results

    def _metered(self, action: Callable[..., None], *arguments: Any) -> float:
        started = self._pace.meter()
        action(*arguments)
        seconds = self._pace.meter() - started
        self._spend(seconds)
        return seconds

    def _on_tick_due(self, start: int) -> None:
        if self.up and start == self._starts:
            self._inbox.appendleft((self._tick, ()))
            self._serve()

    def _tick(self) -> None:
        now = self.timeline.now
        seconds, self._ticked_at = now - self._ticked_at, now
        busy_seconds, self._busy_at_tick = self.busy_seconds - self._busy_at_tick, self.busy_seconds
        if seconds > 0:
            self._load += min(seconds, 1.0) * (min(busy_seconds / seconds, 1.0) - self._load)
        self._metered(self.driver.on_tick, self._load)
        self.on_tick()
        self.timeline.after(self._pace.tick_seconds, self._on_tick_due, self._starts)
        if now >= self._checkpoint_at:
            self._checkpoint()

    def _checkpoint(self) -> None:
        try:
            seconds = self._metered(self.driver.checkpoint)
        except _PowerCut:
            self.crash()
            return
        self.result_seconds += seconds
        interval = max(self._pace.checkpoint_seconds, seconds / _CHECKPOINT_SHARE)
        self._checkpoint_at = self.timeline.now + interval

    def _exit(self) -> None:
        self._checkpoint()
        if self.up:
            self.driver.dismiss_workers()
            self.crash()
