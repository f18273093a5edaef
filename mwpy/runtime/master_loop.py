"""The master's loop: frames in, ticks, checkpoints and launchers, until the run ends."""

import dataclasses
import math
import time

from mwpy import transports
from mwpy.core.policy import TICK_SECONDS
from mwpy.runtime.app import App, code_digests
from mwpy.runtime.console import Console
from mwpy.runtime.driver import Driver
from mwpy.runtime.inline_worker import InlineWorker
from mwpy.runtime.launching import AT_LEISURE, AT_ONCE, IN_A_HURRY, Launching
from mwpy.runtime.monitoring import Monitoring
from mwpy.runtime.options import Options
from mwpy.store.run_directory import RunDirectory, read_json, write_json
from mwpy.transports.inline import InlineListener
from mwpy.version import PROTOCOL_VERSION, VERSION

STOP_GRACE_SECONDS = 0.8  # For running tasks to hand back their partial work.
_CHECKPOINT_SHARE = 0.03
_PARTING_SECONDS = 0.3


class _NestedFailure(BaseException):
    """Carries the master's error through an inline task, which must not be blamed for it."""


class MasterLoop:
    def __init__(
        self, driver: Driver, directory: RunDirectory, app: App, options: Options, console: Console
    ) -> None:
        self.stop_at, self.stop_reason = math.inf, ""
        self.monitoring = Monitoring(driver, directory, app, options, console)
        self._driver = driver
        self._directory = directory
        self._app = app
        self._options = options
        self._console = console
        self._listener: transports.Listener | None = None
        self._launching: Launching | None = None
        self._inline: InlineWorker | None = None
        self._released = False
        self._checkpoint_at = math.inf
        self._ticked_at = time.monotonic()
        self._waited_seconds = self._load = 0.0

    def request_stop(self, at: float, reason: str) -> None:
        if at < self.stop_at:
            self.stop_at, self.stop_reason = at, reason
        self._driver.halt_at = self.stop_at + STOP_GRACE_SECONDS

    def run(self) -> None:
        """Serve workers until the run is done or is to stop. The caller checkpoints after that."""
        while not self._driver.done and not self._has_stopped():
            if self._inline is None:
                self._turn(self._ticked_at + TICK_SECONDS - time.monotonic())
                continue
            try:
                self._inline.step()
            except _NestedFailure as carrier:
                raise carrier.args[0] from None
            self._turn(TICK_SECONDS)

    def close(self, *, hurried: bool = False, at_once: bool = False) -> None:
        """Send the workers away. This calls no hook, so it is safe after a failure."""
        if self._listener is None:
            return
        listener, self._listener = self._listener, None
        seconds = 0.0 if at_once or self._inline else _PARTING_SECONDS
        try:
            self._driver.dismiss_workers()
            deadline = time.monotonic() + seconds
            while self._driver.scheduler.roster.members and time.monotonic() < deadline:
                for peer, frame in listener.receive(0.02):
                    self._driver.on_frame(peer, frame)
        finally:
            if self._launching is not None:
                patience = AT_ONCE if at_once else IN_A_HURRY if hurried else AT_LEISURE
                if not self._driver.scheduler.tally.workers_seen:
                    patience = patience._replace(exit_seconds=0.0)
                self._launching.close(patience)
            listener.close(seconds)

    def open(self) -> None:
        """Listen, and tell workers how to connect."""
        directory, options, master_class = self._directory, self._options, type(self._driver.master)
        code = code_digests(self._app, master_class)  # Before anyone is told, and moves the files.
        saved = read_json(directory.transport_file) if directory.transport_file.exists() else {}
        self._listener = listener = transports.listen(
            options.transport, directory.path, options.address, saved.get(options.transport, {})
        )
        self._driver.wake = listener.wake  # type: ignore[method-assign]
        if isinstance(listener, InlineListener):
            self._inline = InlineWorker(master_class, listener.link, self._nested_turn)
        else:
            if saved.get(options.transport) != listener.saved():
                write_json(directory.transport_file, saved | {options.transport: listener.saved()})
            connect = {"protocol": PROTOCOL_VERSION, "mwpy": VERSION}
            connect |= {"transport": listener.contact(), "app": dataclasses.asdict(self._app)}
            write_json(directory.connect_file, connect)
        self._launching = Launching(self._driver, directory, options, self._console.remark)
        self._launching.prepare()
        if not (options.local_cores or options.launches_elsewhere or self._inline):
            self._console.inform(f"start workers with: mwpy worker {directory.connect_file}")
        self._driver.open(listener, code)
        self._checkpoint_at = time.monotonic() + options.checkpoint_interval
        self._ticked_at = time.monotonic() - TICK_SECONDS

    def _has_stopped(self) -> bool:
        now = time.monotonic()
        if self._driver.wants_to_stop:
            self.request_stop(now, "app")
        if now < self.stop_at:
            return False
        if not self._released:
            self._released = True
            self._driver.release_workers(STOP_GRACE_SECONDS)
        return now > self._driver.halt_at or not self._driver.scheduler.pool.members

    def _nested_turn(self) -> None:
        try:
            self._turn(0.0)
            self._has_stopped()
            if self._driver.complete:
                self._driver.release_workers(0.0)
        except (Exception, SystemExit) as error:
            raise _NestedFailure(error) from None

    def _turn(self, timeout_seconds: float) -> None:
        assert self._listener is not None
        before = time.monotonic()
        frames = self._listener.receive(0.0 if self._driver.calls else max(timeout_seconds, 0.0))
        self._waited_seconds += time.monotonic() - before
        for peer, frame in frames:
            self._driver.on_frame(peer, frame)
        if self._driver.calls:
            self._driver.run_calls()
        if time.monotonic() >= self._ticked_at + TICK_SECONDS and not self._driver.done:
            self._tick()

    def _tick(self) -> None:
        assert self._listener is not None and self._launching is not None
        now = time.monotonic()
        seconds, self._ticked_at = now - self._ticked_at, now
        busy = 0.0 if self._inline else max(1 - self._waited_seconds / seconds, 0.0)
        self._load += min(seconds, 1.0) * (busy - self._load)
        self._waited_seconds = 0.0
        for complaint in self._listener.complaints():
            self._console.remark(complaint)
        if self._directory.stop_file.exists():
            self.request_stop(now, "request")
        if now >= self.stop_at:
            self._launching.stop_submitting()
        self._launching.tend()
        self._driver.on_tick(self._load)
        if now >= self._checkpoint_at:
            started = time.monotonic()
            self._driver.checkpoint()
            cost_seconds = time.monotonic() - started
            interval = max(self._options.checkpoint_interval, cost_seconds / _CHECKPOINT_SHARE)
            self._checkpoint_at = started + interval
        self.monitoring.on_tick(self._load)
