"""A worker's end of the file transport. A connection is a mailbox under one start of the master."""

import contextlib
import math
import shutil
import time
from pathlib import Path
from typing import Any

from mwpy.transports import letters

_POLL_SHARE, _SLOWEST_POLL_SECONDS = 1 / 4, 0.25
_LOOK_SECONDS = 0.5
_PULSELESS_SECONDS = 3.0
_LOOKS_TO_BE_DISMISSED = 2
_KEY_BYTES = 32


class _Place:
    """A path where the run's mailboxes may be."""

    def __init__(self, root: Path, key: bytes) -> None:
        self.root = root
        self.outcome = "not looked at"
        self.start = ""  # Of the master whose beacon is there.
        self.has_our_key = self.has_changed = self.was_ours = False
        self.looks_since_closed = 0
        self._key = key
        self._beacon = b""

    def look(self) -> None:
        self.start, self.has_our_key, self.has_changed = "", False, False
        try:
            beacon = letters.read_file(self.root / letters.BEACON, 256)
        except FileNotFoundError:
            self.outcome = "no master has mailboxes there"
            # A master that ends removes its beacon. A file system that fails hides the rest too.
            with contextlib.suppress(OSError):
                self.looks_since_closed += (self.root.parent / "run.json").exists()
            return
        except OSError as error:
            self.outcome = str(error.strerror)
            return
        self.looks_since_closed = 0
        if not (match := letters.BEACON_TEXT.fullmatch(beacon)):
            self.outcome = "something that is not an mwpy master's beacon is there"
            return
        self.start = match[1].decode()
        seal = letters.Seal(self._key, self.start, "beacon")
        self.has_our_key = seal.proves("", match[2].decode())
        self.has_changed, self._beacon = beacon != self._beacon, beacon
        wrong_key = "the key is wrong, or is another run's"
        self.outcome = "its master shows no sign of life" if self.has_our_key else wrong_key


class _Connection:
    def __init__(self, place: _Place, key: bytes, complaints: letters.Complaints) -> None:
        self.place, self.start, self.mailbox = place, place.start, letters.random_name()
        folder = place.root / place.start
        self.pace = letters.Pace(_POLL_SHARE, _SLOWEST_POLL_SECONDS)
        inbox, seal = folder / letters.INBOX, letters.Seal(key, place.start, letters.TO_MASTER)
        self.writer = letters.Writer(seal, lambda _: inbox, complaints)
        seal = letters.Seal(key, place.start, letters.TO_WORKER)
        self.reader = letters.Reader(
            seal, folder / self.mailbox, self.mailbox, complaints, self.pace
        )


class FileLink:
    def __init__(self, contact: dict[str, Any], nearby: Path) -> None:
        self.connections = 0
        self.connected = self.refused = self.dismissed = False
        self._key = bytes.fromhex(contact["key"])
        if len(self._key) != _KEY_BYTES:
            raise ValueError("the key is malformed")
        # The run directory may be mounted at another path, or connect.json be a copy.
        roots = dict.fromkeys([nearby.absolute() / letters.FOLDER, Path(contact["folder"])])
        self._places = [_Place(root, self._key) for root in roots]
        self._complaints = letters.Complaints()
        self._live: _Connection | None = None
        self._look_at = self._heard_at = -math.inf

    def descriptors(self) -> list[int]:
        return []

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
        self.connected = self._live is not None and now - self._heard_at < _PULSELESS_SECONDS
        if self._live and self.connected:
            self._live.writer.retry()
        return frames

    def send(self, frame: bytes) -> None:
        if live := self._live:
            live.pace.on_frame(frame)
            # A master without a pulse may only be slow to show it, but must not be buried in files.
            (live.writer.post if self.connected else live.writer.keep)(live.mailbox, frame)

    def complaints(self) -> list[str]:
        return self._complaints.take()

    def master_seems_busy(self) -> bool:
        return False  # A busy master has a pulse.

    def account(self) -> str:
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
        except FileNotFoundError:  # Swept away, or the master has ended or been replaced.
            self._live = None
        except OSError as error:
            self._complaints.add("cannot read messages", f"{error.filename}: {error.strerror}")
        return []

    def _look(self, now: float) -> None:
        live = self._live
        places = [live.place] if live and self.connected else self._places
        for place in places:
            place.look()
        ours = [place for place in places if place.has_our_key]
        # A copy of a run directory has a beacon too, but no pulse.
        if beating := next((place for place in ours if place.has_changed), None):
            self._heard_at = now
            if not (live and live.place is beating and live.start == beating.start):
                self._connect(beating)
        elif ours and live is None:
            self._connect(ours[0])
        elif not ours and self.connections:
            self.dismissed = any(
                place.was_ours and place.looks_since_closed >= _LOOKS_TO_BE_DISMISSED
                for place in places
            )
        elif not ours and (foreign := next((place for place in places if place.start), None)):
            self._knock(foreign)

    def _connect(self, place: _Place) -> None:
        self._hang_up()
        connection = _Connection(place, self._key, self._complaints)
        try:
            connection.reader.folder.mkdir(0o700)
        except OSError as error:
            place.outcome = f"cannot make a mailbox: {error.strerror}"
            return
        self._live, place.was_ours = connection, True
        self.connections += 1

    def _knock(self, place: _Place) -> None:
        """Leave a letter under the wrong key, so that the master shows the reason too."""
        if not self.refused:
            stranger = _Connection(place, self._key, self._complaints)
            stranger.writer.post(stranger.mailbox, b"")
        self.refused = True

    def _hang_up(self) -> None:
        if self._live:
            shutil.rmtree(self._live.reader.folder, ignore_errors=True)
        self._live = None
