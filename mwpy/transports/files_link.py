"""A worker's end of the file transport. A connection is a mailbox under one start of the master."""

import math
import shutil
import time
from pathlib import Path
from typing import Any

from mwpy.transports import mailbox, master_presence
from mwpy.transports.interface import Link

_POLL_SHARE, _SLOWEST_POLL_SECONDS = 1 / 4, 0.25
_LOOK_SECONDS = 0.5
_SILENCE_SECONDS = 3.0


class _Location:
    """A path where the run's mailboxes may be."""

    def __init__(self, root: Path, key: bytes) -> None:
        self.root = root
        self.outcome = "not looked at"
        self.presence: master_presence.Presence | None = None
        self.has_changed = False
        self._key = key

    def look(self) -> None:
        last, self.presence, self.has_changed = self.presence, None, False
        try:
            self.presence = master_presence.read(self.root, self._key)
        except OSError as error:
            missing = mailbox.is_missing(error)
            self.outcome = "no master has mailboxes there" if missing else str(error.strerror)
            return
        self.has_changed = self.presence != last
        if self.presence is None:
            self.outcome = "its file `master` was not written by mwpy"
        elif not self.presence.has_our_key:
            self.outcome = "the key is wrong, or is another run's"
        elif self.presence.has_ended:
            self.outcome = "its master has ended"
        else:
            self.outcome = "its master shows no sign of life"


class _Connection:
    """A mailbox under one start of the master, with the keys that are good only for that start."""

    def __init__(
        self, place: _Location, start: str, key: bytes, warnings: mailbox.Warnings
    ) -> None:
        self.place, self.start, self.mailbox = place, start, mailbox.random_name()
        folder = place.root / start
        self.polling = mailbox.PollSchedule(_POLL_SHARE, _SLOWEST_POLL_SECONDS)
        inbox, signer = folder / mailbox.INBOX, mailbox.Signer(key, start, mailbox.TO_MASTER)
        self.writer = mailbox.Writer(signer, lambda _: inbox, warnings)
        signer = mailbox.Signer(key, start, mailbox.TO_WORKER)
        self.reader = mailbox.Reader(
            signer, folder / self.mailbox, self.mailbox, warnings, self.polling
        )


class FileLink(Link):
    """Finds the master by its presence file. It has at most one connection at a time."""

    def __init__(self, contact: dict[str, Any], nearby: Path) -> None:
        self._key = bytes.fromhex(contact["key"])
        if len(self._key) != mailbox.KEY_BYTES:
            raise ValueError("the key is malformed")
        # The run directory may be mounted at another path, or connect.json be a copy.
        roots = dict.fromkeys([nearby.absolute() / mailbox.FOLDER, Path(contact["folder"])])
        self._places = [_Location(root, self._key) for root in roots]
        self._warnings = mailbox.Warnings()
        self._live: _Connection | None = None
        self._last_place: _Location | None = None
        self._look_at = self._heard_at = -math.inf

    def idle_seconds(self) -> float:
        seconds = max(self._look_at - time.monotonic(), 0.0)
        return min(seconds, self._live.reader.seconds_to_poll()) if self._live else seconds

    def receive(self) -> list[bytes]:
        frames, now = self._collect(), time.monotonic()
        if frames:
            self._heard_at, self._look_at = now, now + _LOOK_SECONDS
        elif now >= self._look_at:
            self._look_at = now + _LOOK_SECONDS
            self._look(now)
        self.connected = self._live is not None and now - self._heard_at < _SILENCE_SECONDS
        if self._live and self.connected:
            self._live.writer.retry()
        return frames

    def send(self, frame: bytes) -> None:
        if live := self._live:
            live.polling.on_frame(frame)
            # The master's heartbeat may only be late, but files must not pile up for a dead one.
            (live.writer.post if self.connected else live.writer.keep)(live.mailbox, frame)

    def warnings(self) -> list[str]:
        return self._warnings.take()

    def describe_attempts(self) -> str:
        return "\n".join(f"  {place.root}: {place.outcome}" for place in self._places)

    def close(self, linger_seconds: float) -> None:
        deadline = time.monotonic() + linger_seconds
        while self._live and self._live.writer.unsent and self.connected and not self.dismissed:
            if time.monotonic() >= deadline:
                break
            time.sleep(self.idle_seconds())
            self.receive()
        self._hang_up()

    def _collect(self) -> list[bytes]:
        if self._live is None:
            return []
        try:
            return [frame for _, frame in self._live.reader.collect()]
        except OSError as error:
            if mailbox.is_missing(error):  # Swept away, or the master has ended or been replaced.
                self._live, self._look_at = None, -math.inf
            else:
                self._warnings.add("cannot read messages", f"{error.filename}: {error.strerror}")
        return []

    def _look(self, now: float) -> None:
        live = self._live
        places = [live.place] if live and self.connected else self._places
        for place in places:
            place.look()
        seen = [(place, place.presence) for place in places if place.presence]
        ours = [(place, found) for place, found in seen if found.has_our_key]
        running = [(place, found.start) for place, found in ours if not found.has_ended]
        # A copy of a run directory has a presence file too, but no heartbeat.
        if beating := [(place, start) for place, start in running if place.has_changed]:
            self._heard_at = now
            if live is None or (live.place, live.start) not in beating:
                self._connect(*beating[0])
        elif any(found.has_ended and place is self._last_place for place, found in ours):
            self.dismissed = True
        elif running and live is None:
            self._connect(*running[0])
        elif seen and not ours and not self.connections:
            self._report_wrong_key(seen[0][0], seen[0][1].start)

    def _connect(self, place: _Location, start: str) -> None:
        self._hang_up()
        connection = _Connection(place, start, self._key, self._warnings)
        try:
            connection.reader.folder.mkdir(0o700)
        except OSError as error:
            place.outcome = f"cannot make a mailbox: {error.strerror}"
            return
        self._live, self._last_place = connection, place
        self.connections += 1

    def _report_wrong_key(self, place: _Location, start: str) -> None:
        """Write a frame under the wrong key, so that the master shows the reason too."""
        if not self.refused:
            stranger = _Connection(place, start, self._key, self._warnings)
            stranger.writer.post(stranger.mailbox, b"")
        self.refused = True

    def _hang_up(self) -> None:
        if self._live:
            shutil.rmtree(self._live.reader.folder, ignore_errors=True)
        self._live = None
