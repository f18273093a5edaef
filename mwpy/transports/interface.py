"""What the master and a worker need of a transport.

A transport carries frames of up to `MAX_FRAME_BYTES`, whole and unaltered, and only between holders
of the run's key. It may lose, repeat or reorder them when something fails; a `Session` deals with
that. It drops nothing because a reader is slow, and no call blocks on the other end.
"""

from typing import Any, Protocol

MAX_FRAME_BYTES = 2 * 2**20
MAX_SEALED_BYTES = MAX_FRAME_BYTES + 256  # With what encryption adds.


class _End(Protocol):
    def warnings(self) -> list[str]:
        """Refusals and other trouble since the last call, for the user."""
        return []

    def close(self, linger_seconds: float) -> None:
        """What has been sent gets this long to leave."""
        return


class Listener(_End, Protocol):
    """The master's end. A peer is one connection: a worker that reconnects is a new peer."""

    def saved(self) -> dict[str, Any]:
        """What a restarted master needs to be found by the same workers, secrets included."""

    def contact(self) -> dict[str, Any]:
        """What `connect` needs, for connect.json."""

    def receive(self, timeout_seconds: float) -> list[tuple[bytes, bytes]]:
        """Some pairs of peer and frame, after waiting at most the timeout for the first."""

    def wake(self) -> None:
        """Make `receive` return soon. This alone may be called from any thread."""

    def send(self, peer: bytes, frame: bytes) -> bool:
        """Returns False if the peer is known to be gone."""

    def forget(self, peer: bytes) -> None:
        """The peer is no longer a worker. What was sent to it should still arrive."""
        return


class Link(_End, Protocol):
    """A worker's end. It keeps trying to reach the master until it is closed."""

    connections: int = 0  # How many times it has connected.
    connected: bool = False  # Whether it has proof that the master's process lives, busy or not.
    refused: bool = False  # Whether trying is pointless.
    dismissed: bool = False  # Whether it has proof that the master has ended in good order.

    def descriptors(self) -> list[int]:
        """What to watch for reading while waiting."""
        return []

    def idle_seconds(self) -> float:
        """The longest wait before `receive` is due again. Ask after the last `send`.

        If it is infinite, `receive` is due only once a descriptor is ready.
        """

    def receive(self) -> list[bytes]: ...

    def send(self, frame: bytes) -> None:
        """Without a connection the frame is dropped."""

    def master_seems_busy(self) -> bool:
        """Whether a master may be there, too busy to admit it. This alone can take a moment."""
        return False

    def describe_attempts(self) -> str:
        """What was tried and what came of it, one line a place."""
