"""Messages as frames of bytes, and sessions that deliver them once and in order.

A transport may lose, repeat or reorder frames. A frame's first byte gives its form:

    0  greeting   protocol version (2 bytes), message
    1  refusal    UTF-8 text
    2  last part  session (8 bytes), sequence number (8 bytes), the end of a message
    3  more       the same, and the message goes on in the next frame

Forms 0 and 1 are the same in every protocol version, so any two releases can refuse each other.
"""

import math
import operator
import struct
import types
import typing
from collections.abc import Callable
from typing import Any, NamedTuple

import msgpack

from mwpy.codec import MAX_VALUE_BYTES
from mwpy.core.messages import Batch, Message, Refusal, Report
from mwpy.version import PROTOCOL_VERSION

PART_BYTES = 2**20
MAX_MESSAGE_BYTES = MAX_VALUE_BYTES + 64 * 2**20
_MAX_EARLY_PARTS = 4096

_GREETING, _REFUSAL, _LAST, _MORE = range(4)
_GREETING_HEADER = struct.Struct("<BH")
_PART_HEADER = struct.Struct("<BQQ")


class WireError(Exception):
    """The peer sent bytes that are not a message."""


class Part(NamedTuple):
    session: int
    sequence: int
    last: bool
    content: bytes


class OtherProtocol(NamedTuple):
    version: int


def _checker(annotation: Any) -> Callable[[Any], bool]:
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is list:
        only = set(parts)
        return lambda value: type(value) is list and only.issuperset(map(type, value))
    if origin is dict:
        is_key, is_item = map(_checker, parts)
        return lambda value: (
            type(value) is dict and all(map(is_key, value)) and all(map(is_item, value.values()))
        )
    if origin is types.UnionType:
        return lambda value: type(value) in parts
    if annotation is float:  # Every float field is a duration.
        return lambda value: type(value) in (float, int) and 0 <= value < math.inf
    if annotation is int:
        return lambda value: type(value) is int and value >= 0
    return lambda value: type(value) is annotation


_KINDS: tuple[Any, ...] = typing.get_args(Message)
_CODES = {kind: code for code, kind in enumerate(_KINDS)}
_CHECKS = [[_checker(field) for field in typing.get_type_hints(kind).values()] for kind in _KINDS]


def encode_message(message: Message) -> bytes:
    packed: bytes = msgpack.packb(
        (_CODES[type(message)], *message), unicode_errors="backslashreplace", buf_size=1024
    )
    return packed


def decode_message(packed: bytes | bytearray) -> Message:
    try:
        whole = msgpack.unpackb(packed, strict_map_key=False)
    except (ValueError, TypeError) as error:
        raise WireError(f"not a message: {error!r:.200}") from None
    code, *fields = whole if whole and type(whole) is list else [None]
    if type(code) is not int or not 0 <= code < len(_KINDS):
        raise WireError("not a message of a known kind")
    checks = _CHECKS[code]
    if len(fields) != len(checks) or not all(map(operator.call, checks, fields)):
        raise WireError(f"a malformed {_KINDS[code].__name__}")
    message: Message = _KINDS[code](*fields)
    if isinstance(message, Batch | Report) and len(message.ids) != len(message[2]):
        raise WireError("ids and tasks differ in number")
    return message


def greeting_frame(message: Message) -> bytes:
    if isinstance(message, Refusal):
        return bytes([_REFUSAL]) + message.reason.encode(errors="replace")
    return _GREETING_HEADER.pack(_GREETING, PROTOCOL_VERSION) + encode_message(message)


def read_frame(frame: bytes) -> Part | Message | OtherProtocol:
    form = frame[0] if frame else None
    if form in (_LAST, _MORE) and len(frame) >= _PART_HEADER.size:
        _, session, sequence = _PART_HEADER.unpack_from(frame)
        return Part(session, sequence, form == _LAST, frame[_PART_HEADER.size :])
    if form == _GREETING and len(frame) >= _GREETING_HEADER.size:
        _, version = _GREETING_HEADER.unpack_from(frame)
        if version != PROTOCOL_VERSION:
            return OtherProtocol(version)
        return decode_message(frame[_GREETING_HEADER.size :])
    if form == _REFUSAL:
        return Refusal(frame[1:].decode(errors="replace"))
    raise WireError("not a frame")


class Channel:
    """One end of a session.

    Nothing is sent twice. After a lost frame or a malformed message the channel delivers nothing
    more, which its owner sees as silence, and a new session repairs that. A large message travels
    in parts, so that a slow transfer is not silence.
    """

    __slots__ = ("_broken", "_early", "_partial", "_sent", "received", "session")

    def __init__(self, session: int) -> None:
        self.session = session
        self.received = 0
        self._sent = 0
        self._broken = False
        self._early: dict[int, Part] = {}
        self._partial = bytearray()

    def frames(self, message: Message) -> list[bytes]:
        packed = encode_message(message)
        frames = []
        for start in range(0, len(packed), PART_BYTES):
            form = _LAST if start + PART_BYTES >= len(packed) else _MORE
            header = _PART_HEADER.pack(form, self.session, self._sent)
            frames.append(header + packed[start : start + PART_BYTES])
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
