import contextlib

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mwpy.protocol import wire
from mwpy.protocol.messages import NUMBERS, Notice, Preempt, Release, Report
from mwpy.protocol.session import PART_BYTES, Session
from tests.protocol.strategies import any_message, repeatable

some_messages = any_message(st.integers(0, 2**64 - 1))
structures = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text("ab", max_size=2)
    | st.binary(max_size=2)
    | st.builds(msgpack.ExtType, st.integers(0, 127), st.binary(max_size=2)),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.integers(0, 3), inner),
    max_leaves=4,
)


def assert_refused_or_sound(packed):
    try:
        message = wire.decode_message(packed)
    except wire.WireError:
        return
    # Compared as bytes, where True is not 1.
    unpacked = msgpack.unpackb(packed, strict_map_key=False)
    assert wire.encode_message(message) == msgpack.packb(unpacked)


@settings(repeatable, max_examples=200)
@given(some_messages)
def test_every_message_survives_the_round_trip(message):
    decoded = wire.decode_message(wire.encode_message(message))
    assert (type(decoded), decoded) == (type(message), message)


@settings(repeatable, max_examples=300)
@given(st.integers(0, 4), st.binary(max_size=60))
def test_random_bytes_are_a_wire_error_at_worst(form, content):
    assert_refused_or_sound(content)
    for frame in (content, bytes([form]) + content):
        with contextlib.suppress(wire.WireError):
            wire.read_frame(frame)


@settings(repeatable, max_examples=200)
@given(some_messages, st.integers(0, 255))
def test_a_damaged_message_is_a_wire_error_at_worst(message, byte):
    packed = wire.encode_message(message)
    for place in range(len(packed)):
        assert_refused_or_sound(packed[:place] + bytes([byte]) + packed[place + 1 :])
        with pytest.raises(wire.WireError):
            wire.decode_message(packed[:place])


@settings(repeatable, max_examples=200)
@given(some_messages, structures)
def test_a_field_of_another_type_is_a_wire_error_at_worst(message, value):
    fields = [NUMBERS[type(message)], *message]
    for place in range(len(fields)):
        assert_refused_or_sound(msgpack.packb([*fields[:place], value, *fields[place + 1 :]]))


@pytest.mark.parametrize(
    "packed",
    [
        msgpack.packb([-1, "counted from the end"]),
        msgpack.packb(bytes([NUMBERS[Release], 5])),
        msgpack.packb({NUMBERS[Preempt]: 0, 5: 0}),
        wire.encode_message(Release(float("nan"))),
        wire.encode_message(Release(-1.0)),
        wire.encode_message(Preempt(True)),
        wire.encode_message(Report(1, [1, 2], [b""], 0.0, 0.0, True)),
        b"\x91" * 100_000 + b"\x00",
        b"\xdd\xff\xff\xff\xff",
        b"\x92\x00\xc7\x0c\xff" + b"\xff" * 12,
    ],
    ids=lambda packed: packed[:12].hex(),
)
def test_near_misses_are_refused(packed):
    with pytest.raises(wire.WireError):
        wire.decode_message(packed)


def deliver(session, frames):
    return [message for frame in frames for message in session.accept(wire.read_frame(frame))]


@settings(repeatable, max_examples=100)
@given(st.lists(st.integers(0, 7), max_size=30))
def test_a_session_delivers_once_and_in_order_up_to_the_first_gap(arrivals):
    sender = Session(5)
    frames = [sender.frames(Preempt(number))[0] for number in range(8)]
    gap = min(set(range(9)) - set(arrivals))
    delivered = deliver(Session(5), [frames[number] for number in arrivals])
    assert delivered == [Preempt(number) for number in range(gap)]


@pytest.mark.parametrize("extra", range(-8, -4))
def test_a_large_message_travels_in_parts(extra):
    message = Notice(bytes(2 * PART_BYTES + extra))
    frames = Session(5).frames(message)
    assert len(frames) > 1
    assert deliver(Session(5), reversed(frames)) == [message]


@pytest.mark.parametrize("spoiler", [Preempt(-1), Notice(bytes(3 * PART_BYTES))], ids=type)
def test_a_session_delivers_nothing_past_a_bad_message(spoiler, monkeypatch):
    """Going on would hide the gap, which only a new session repairs."""
    monkeypatch.setattr("mwpy.protocol.session.MAX_MESSAGE_BYTES", PART_BYTES)
    sender, receiver = Session(5), Session(5)
    frames = iter(sender.frames(spoiler) + sender.frames(Preempt(1)))
    with pytest.raises(wire.WireError):
        deliver(receiver, frames)
    received = receiver.received
    assert deliver(receiver, frames) == []
    assert receiver.received == received
