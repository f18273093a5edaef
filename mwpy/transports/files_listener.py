"""The master's end of the file transport."""

import contextlib
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from mwpy.errors import StoreError, os_error_as
from mwpy.transports import heartbeat_process, mailbox, master_presence
from mwpy.transports.interface import Listener

_POLL_SHARE, _SLOWEST_POLL_SECONDS = 1 / 16, 0.05
_SWEEP_SECONDS = 10.0


class FileListener(Listener):
    """Owns `mailboxes/`. Signatures name this start, so no file of an earlier one is read."""

    def __init__(self, run_dir: Path, saved: dict[str, Any]) -> None:
        self._root = run_dir.absolute() / mailbox.FOLDER
        self._key = bytes.fromhex(saved["key"]) if saved else secrets.token_bytes(mailbox.KEY_BYTES)
        self._warnings = mailbox.Warnings()
        self._polling = mailbox.PollSchedule(_POLL_SHARE, _SLOWEST_POLL_SECONDS)
        with os_error_as(StoreError, f"cannot make {self._root}"):
            self._begin()
        program = sys.executable, "-I", "-S", heartbeat_process.__file__
        self._heartbeat = subprocess.Popen(
            [*program, self._root / master_presence.NAME, str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def saved(self) -> dict[str, Any]:
        return {"key": self._key.hex()}

    def contact(self) -> dict[str, Any]:
        return {"name": "files", "folder": str(self._root), "key": self._key.hex()}

    def receive(self, timeout_seconds: float) -> list[tuple[bytes, bytes]]:
        deadline = time.monotonic() + timeout_seconds
        while True:
            self._writer.retry()
            try:
                if time.monotonic() >= self._sweep_at:
                    self._sweep()
                if found := self._reader.collect():
                    return [(name.encode(), frame) for name, frame in found]
            except OSError as error:
                self._warnings.add("cannot read messages", f"{error.filename}: {error.strerror}")
                if mailbox.is_missing(error):  # Someone has tidied up, and frames may be lost.
                    with contextlib.suppress(OSError):
                        self._begin()
            if (seconds := deadline - time.monotonic()) <= 0:
                return []
            time.sleep(min(seconds, self._reader.seconds_to_poll()))

    def wake(self) -> None:
        return  # The master waits for one tick at most, which is short beside a poll.

    def send(self, peer: bytes, frame: bytes) -> bool:
        self._unused_seconds[peer.decode()] = 0.0
        self._writer.post(peer.decode(), frame)
        self._polling.on_frame(frame)
        return True

    def warnings(self) -> list[str]:
        return self._warnings.take()

    def close(self, linger_seconds: float) -> None:
        deadline = time.monotonic() + linger_seconds
        while time.monotonic() < deadline and any(map(self._has_unread, self._unused_seconds)):
            self._writer.retry()
            time.sleep(0.02)
        with self._heartbeat:
            self._heartbeat.kill()
        with contextlib.suppress(OSError):  # For whoever missed a release.
            master_presence.announce_end(self._root, self._key, self._start)
        with contextlib.suppress(OSError):
            self._clear()

    def _begin(self) -> None:
        """Make a new start. Every worker leaves its mailbox, and connects anew."""
        self._start = start = mailbox.random_name()
        self._folder = self._root / start
        signer = mailbox.Signer(self._key, start, mailbox.TO_WORKER)
        self._writer = mailbox.Writer(signer, self._folder.joinpath, self._warnings)
        signer = mailbox.Signer(self._key, start, mailbox.TO_MASTER)
        inbox = self._folder / mailbox.INBOX
        self._reader = mailbox.Reader(signer, inbox, None, self._warnings, self._polling)
        # Counted in sweeps, so that a long hook does not age the mailboxes.
        self._unused_seconds: dict[str, float] = {}
        self._sweep_at = time.monotonic() + _SWEEP_SECONDS
        self._root.mkdir(0o700, exist_ok=True)
        self._root.chmod(0o700)
        self._clear()
        self._folder.mkdir(0o700)
        inbox.mkdir(0o700)
        master_presence.announce(self._root, self._key, start)

    def _has_unread(self, name: str) -> bool:
        with contextlib.suppress(OSError):
            return bool(os.listdir(self._folder / name)) or name in self._writer.unsent
        return False

    def _clear(self) -> None:
        """Remove the folders of all starts, and nothing that is not ours."""
        for name in filter(mailbox.RANDOM_NAME.fullmatch, os.listdir(self._root)):
            with contextlib.suppress(OSError):  # Renamed first, so that no worker adds to it.
                renamed = (self._root / name).rename(self._root / mailbox.random_name())
                shutil.rmtree(renamed, ignore_errors=True)

    def _sweep(self) -> None:
        """Remove the mailboxes that nothing was sent to for long. Live workers get heartbeats."""
        self._sweep_at = time.monotonic() + _SWEEP_SECONDS
        for name in filter(mailbox.RANDOM_NAME.fullmatch, os.listdir(self._folder)):
            self._unused_seconds.setdefault(name, 0.0)
        for name, seconds in list(self._unused_seconds.items()):
            self._unused_seconds[name] += _SWEEP_SECONDS
            if seconds >= mailbox.LATE_SECONDS:
                del self._unused_seconds[name]
                self._writer.unsent.pop(name, None)
                shutil.rmtree(self._folder / name, ignore_errors=True)
        if not self._is_announced():
            master_presence.announce(self._root, self._key, self._start)

    def _is_announced(self) -> bool:
        with contextlib.suppress(OSError):
            found = master_presence.read(self._root, self._key)
            return found is not None and found.start == self._start and found.has_our_key
        return False
