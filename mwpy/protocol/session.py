"""Sessions, which deliver messages once and in order over frames that may be lost or repeated."""

from mwpy.protocol.codec import MAX_VALUE_BYTES
from mwpy.protocol.messages import Message
from mwpy.protocol.wire import Part, WireError, decode_message, encode_message, part_frame

TICK_SECONDS = 0.05  # How often each end looks at its timers.
PART_BYTES = 2**20
MAX_MESSAGE_BYTES = MAX_VALUE_BYTES + 64 * 2**20
_MAX_EARLY_PARTS = 4096


class Session:
    """One end of a session.

    Nothing is sent twice. After a lost frame or a malformed message it delivers nothing
    more, which its owner sees as silence, and a new session repairs that. A large message travels
    in parts, so that a slow transfer is not silence.
    """

    __slots__ = ("_broken", "_early", "_partial", "_sent", "id", "received")

    def __init__(self, id_: int) -> None:
        self.id = id_
        self.received = 0
        self._sent = 0
        self._broken = False
        self._early: dict[int, Part] = {}
        self._partial = bytearray()

    def frames(self, message: Message) -> list[bytes]:
        packed = encode_message(message)
        frames = []
        for start in range(0, len(packed), PART_BYTES):
            end = start + PART_BYTES
            frames.append(part_frame(self.id, self._sent, end >= len(packed), packed[start:end]))
            self._sent += 1
        return frames

    def accept(self, part: Part) -> list[Message]:
        """Take a part of this session, and return the messages that it completes."""
        if self._broken or not 0 <= part.sequence - self.received < _MAX_EARLY_PARTS:
            return []
        self._early[part.sequence] = part
        try:
            return self._assemble()
        except WireError:
            self._broken, self._early, self._partial = True, {}, bytearray()
            raise

    def _assemble(self) -> list[Message]:
        messages = []
        while (ready := self._early.pop(self.received, None)) is not None:
            self.received += 1
            if ready.last and not self._partial:
                messages.append(decode_message(ready.content))
                continue
            self._partial += ready.content
            if len(self._partial) > MAX_MESSAGE_BYTES:
                raise WireError("a message over the size limit")
            if ready.last:
                whole, self._partial = self._partial, bytearray()
                messages.append(decode_message(whole))
        return messages
