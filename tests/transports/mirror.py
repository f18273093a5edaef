"""A second machine's view of the mailboxes, on a file system that is slow to agree with itself.

Frames and mailboxes appear late and in any order. A file's name comes before its content, and
some files appear twice.
"""

import contextlib
import os
import random
import shutil
import threading
import time

_LATEST_SECONDS = 0.06


class Mirror:
    def __init__(self, root, view):
        self.view = view
        self.connected = True
        self.overtakings = 0
        self._root = root
        self._random = random.Random(0)
        self._due = []
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def close(self):
        self._closing.set()
        self._thread.join()

    def _run(self):
        while not self._closing.wait(0.01):
            if self.connected:
                with contextlib.suppress(FileNotFoundError):
                    self._look()
                self._deliver()

    def _look(self):
        presence = (self._root / "master").read_bytes()
        start = presence.split()[3].decode()
        ours, theirs = self._root / start, self.view / start
        (theirs / "inbox").mkdir(parents=True, exist_ok=True)
        (self.view / "draft").write_bytes(presence)
        (self.view / "draft").replace(self.view / "master")
        for stale in set(os.listdir(self.view)) - {start, "master"}:
            shutil.rmtree(self.view / stale, ignore_errors=True)
        self._take(theirs / "inbox", ours / "inbox")
        for mailbox in set(os.listdir(theirs)) - {"inbox"}:
            if (ours / mailbox).exists():
                self._take(ours / mailbox, theirs / mailbox)
            elif self._random.random() < 0.1:
                (ours / mailbox).mkdir()

    def _take(self, source, target):
        for name in sorted(name for name in os.listdir(source) if not name.startswith(".")):
            content = (source / name).read_bytes()
            (source / name).unlink()
            at = time.monotonic()
            for shown in [content[: len(content) // 2], content, content][
                : self._random.randint(2, 3)
            ]:
                at += self._random.uniform(0, _LATEST_SECONDS / 2)
                self._due.append((at, target / name, shown))

    def _deliver(self):
        now = time.monotonic()
        ready = sorted(item for item in self._due if item[0] <= now)
        self._due = [item for item in self._due if item[0] > now]
        for _, path, content in ready:
            self.overtakings += any(
                other.parent == path.parent and other.name < path.name for _, other, _ in self._due
            )
            with contextlib.suppress(FileNotFoundError):
                path.write_bytes(content)
