"""Both ends in one process, as two queues."""

import math
import threading
from typing import Any

from mwpy.transports.interface import Link, Listener

_PEER = b"inline"


class InlineLink(Link):
    """The worker's end, which holds both queues. It loses nothing."""

    connections = 1
    connected = True

    def __init__(self) -> None:
        self.to_master: list[bytes] = []
        self.to_worker: list[bytes] = []

    def idle_seconds(self) -> float:
        return 0.0 if self.to_worker else math.inf

    def receive(self) -> list[bytes]:
        frames, self.to_worker = self.to_worker, []
        return frames

    def send(self, frame: bytes) -> None:
        self.to_master.append(frame)

    def describe_attempts(self) -> str:
        return ""


class InlineListener(Listener):
    """The master's end. Its only peer is `link`."""

    def __init__(self) -> None:
        self.link = InlineLink()
        self._woken = threading.Event()

    def saved(self) -> dict[str, Any]:
        return {}

    def contact(self) -> dict[str, Any]:
        return {"name": "inline"}

    def receive(self, timeout_seconds: float) -> list[tuple[bytes, bytes]]:
        frames, self.link.to_master = self.link.to_master, []
        if not frames and not self.link.to_worker and timeout_seconds > 0:
            self._woken.wait(timeout_seconds)
            self._woken.clear()
        return [(_PEER, frame) for frame in frames]

    def wake(self) -> None:
        self._woken.set()

    def send(self, peer: bytes, frame: bytes) -> bool:
        self.link.to_worker.append(frame)
        return True
