"""The loop's real surroundings: the listener, the launchers, the monitor and the stop file."""

import dataclasses
import math
import time
from dataclasses import dataclass

from mwpy import transports
from mwpy.common.files import read_json
from mwpy.launchers.factory import ShutdownWaits
from mwpy.node.inline import InlineWorker
from mwpy.server.console import Console
from mwpy.server.driver import Driver
from mwpy.server.launching import Launching
from mwpy.server.loop import Loop
from mwpy.server.monitoring import Monitoring
from mwpy.server.options import Options
from mwpy.shipping.app import App, code_digests
from mwpy.store.run_directory import RunDirectory, write_json
from mwpy.transports.inline import InlineListener
from mwpy.version import PROTOCOL_VERSION, VERSION

_GOODBYE_SECONDS = 0.3


class _NestedFailure(BaseException):
    """Carries the master's error through an inline task, which must not be blamed for it."""


@dataclass
class Server:
    """Feeds the loop from a transport. Whatever `open` has started, `close` ends, even if either
    was cut short.
    """

    _driver: Driver
    _directory: RunDirectory
    _app: App
    _options: Options
    _console: Console
    _monitoring: Monitoring
    _listener: transports.Listener | None = None
    _launching: Launching | None = None
    _inline: InlineWorker | None = None

    def open(self) -> None:
        """Listen, and tell workers how to connect."""
        directory, options, master_class = self._directory, self._options, type(self._driver.master)
        code = code_digests(self._app, master_class)  # Before anyone is told, and moves the files.
        saved = read_json(directory.transport_file) if directory.transport_file.exists() else {}
        self._listener = listener = transports.listen(
            options.transport, directory.path, options.address, saved.get(options.transport, {})
        )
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
        self._loop = Loop(self._driver, time.monotonic, options.checkpoint_interval, self._on_tick)
        self._loop.open(listener, code)

    def serve(self) -> None:
        """Turn the loop until the run is done or is to stop."""
        while not self._loop.over:
            try:
                if self._inline:
                    self._inline.step()
            except _NestedFailure as carrier:
                raise carrier.args[0] from None
            self._turn(self._loop.tick_at)

    def close(self, waits: ShutdownWaits) -> None:
        """Send the workers away. This calls no hook, so it is safe after a failure."""
        if self._listener is None:
            return
        listener, self._listener = self._listener, None
        scheduler = self._driver.scheduler
        seconds = 0.0 if self._inline else min(waits.exit_seconds, _GOODBYE_SECONDS)
        try:
            self._driver.close()
            deadline = time.monotonic() + seconds
            while scheduler.has_sessions() and time.monotonic() < deadline:
                for peer, frame in listener.receive(0.02):
                    self._driver.on_frame(peer, frame)
        finally:
            if self._launching is not None:
                seen = scheduler.stats.workers_seen
                self._launching.close(waits if seen else waits._replace(exit_seconds=0.0))
            listener.close(seconds)

    def _turn(self, wait_until: float) -> None:
        assert self._listener is not None
        before = time.monotonic()
        frames = self._listener.receive(0.0 if self._driver.calls else max(wait_until - before, 0))
        # An inline task's time is not the master's load.
        self._loop.turn(frames, math.inf if self._inline else time.monotonic() - before)

    def _nested_turn(self) -> None:
        """A turn while an inline task runs."""
        try:
            self._turn(0.0)
            if self._driver.lifecycle.finished:
                self._driver.release_workers(0.0)
        except (Exception, SystemExit) as error:
            raise _NestedFailure(error) from None

    def _on_tick(self) -> None:
        assert self._listener is not None and self._launching is not None
        for warning in self._listener.warnings():
            self._console.remark(warning)
        if self._directory.stop_file.exists():
            self._driver.lifecycle.request_stop(time.monotonic(), "request")
        self._launching.tend()
        self._monitoring.on_tick(self._loop.load)
