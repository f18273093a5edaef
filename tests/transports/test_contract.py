"""What `transports.interface` promises, held against every transport."""

import os
import select
import time

import pytest

from mwpy import transports
from mwpy.transports.interface import MAX_FRAME_BYTES
from tests.transports.ends import REMOTE, wrong_keys

every_transport = pytest.mark.parametrize("transport", transports.NAMES)
remote_transports = pytest.mark.parametrize("transport", REMOTE)


def exchange(ends, link, peer, frames):
    """Send all the frames each way before either end reads one."""
    for frame in frames:
        link.send(frame)
        assert ends.listener.send(peer, frame)
    ends.until(lambda: min(len(ends.at_master), len(ends.at_worker[link])) >= len(frames))
    assert sorted(ends.at_master) == sorted((peer, frame) for frame in frames)
    assert sorted(ends.at_worker[link]) == sorted(frames)
    ends.at_master.clear()
    ends.at_worker[link].clear()


@every_transport
def test_frames_of_every_allowed_size_arrive_whole(ends):
    link, peer = ends.join()
    exchange(ends, link, peer, [os.urandom(size) for size in (0, 1, 255, 2**16, MAX_FRAME_BYTES)])
    assert (link.connections, ends.warnings, link.warnings()) == (1, [], [])


@every_transport
def test_nothing_is_dropped_while_the_reader_does_not_read(ends):
    link, peer = ends.join()
    exchange(ends, link, peer, [b"%d" % number for number in range(2500)])


@every_transport
def test_the_master_waits_out_its_timeout_when_nothing_comes(ends):
    started = time.monotonic()
    assert ends.listener.receive(0.05) == []
    assert time.monotonic() - started >= 0.045


@every_transport
def test_a_worker_that_waits_as_it_is_told_is_woken(ends):
    link, peer = ends.join()
    for number in range(5):
        link.send(b"sending may swallow the descriptors' signal")
        ends.listener.send(peer, b"%d" % number)
        while True:
            seconds = min(link.idle_seconds(), 30)
            assert select.select(link.descriptors(), [], [], seconds)[0] or seconds < 30
            if frames := link.receive():
                break
        assert frames == [b"%d" % number]


@every_transport
def test_what_was_sent_to_a_forgotten_peer_arrives(ends):
    link, peer = ends.join()
    ends.listener.send(peer, b"farewell")
    ends.listener.forget(peer)
    assert ends.until(lambda: ends.at_worker[link]) == [b"farewell"]


@every_transport
def test_a_worker_s_last_frame_outlives_it(ends):
    link, peer = ends.join()
    link.send(b"farewell")
    ends.hang_up(link, linger_seconds=30)
    assert ends.until(lambda: ends.at_master) == [(peer, b"farewell")]


@remote_transports
def test_each_worker_gets_its_own_frames_alone(ends):
    peers = dict(ends.join() for _ in range(4))
    assert len(set(peers.values())) == 4
    for peer in peers.values():
        ends.listener.send(peer, b"for " + peer)
    ends.until(lambda: all(ends.at_worker.values()))
    assert ends.at_worker == {link: [b"for " + peer] for link, peer in peers.items()}


@remote_transports
def test_a_worker_that_has_gone_does_not_hold_up_the_others(ends):
    (gone, gone_peer), (link, peer) = ends.join(), ends.join()
    ends.hang_up(gone)
    for _ in range(50):
        ends.listener.send(gone_peer, b"into the void")
        ends.turn()
    exchange(ends, link, peer, [b"still here"])
    assert ends.warnings == []


@remote_transports
def test_a_restarted_master_is_found_again(ends):
    link, _ = ends.join()
    contact = ends.listener.contact()
    ends.restart()
    assert ends.listener.contact() == contact
    ends.until(lambda: link.connections == 2 and link.connected)
    exchange(ends, link, ends.peer_of(link), [b"again"])


@remote_transports
def test_a_wrong_key_is_refused_with_a_reason_at_both_ends(ends):
    for changes, at_master, at_worker in wrong_keys(ends.name):
        stranger = ends.endpoint(**changes)
        while not (stranger.refused and at_master in "".join(ends.warnings)):
            stranger.send(b"let me in")
            ends.at_master += ends.listener.receive(0.01)
            ends.turn()
        assert at_worker in stranger.describe_attempts()
        assert (stranger.connections, ends.at_worker[stranger], ends.at_master) == (0, [], [])
        ends.hang_up(stranger)
