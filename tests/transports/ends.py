"""Both ends of a transport in the test's process, each turned by hand."""

import json

from mwpy import transports
from tests.support.processes import wait_until

REMOTE = "zeromq", "files"


class Ends:
    def __init__(self, name, run_dir):
        self.name, self.run_dir = name, run_dir
        self.listener = transports.listen(name, run_dir, None, {})
        self.contact = as_stored(self.listener.contact())
        self.at_master = []  # Pairs of peer and frame.
        self.at_worker = {}  # The frames of each link.
        self.warnings = []

    def endpoint(self, **changes):
        if self.name == "inline":
            link = self.listener.link
        else:
            link = transports.connect(self.contact | changes, self.run_dir)
        self.at_worker[link] = []
        return link

    def join(self):
        """A connected link, and the peer that the master knows it as."""
        link = self.endpoint()
        self.until(lambda: link.connected)
        return link, self.peer_of(link)

    def peer_of(self, link):
        link.send(b"who am I")
        self.until(lambda: self.at_master)
        peer, frame = self.at_master.pop()
        assert (frame, self.at_master) == (b"who am I", [])
        return peer

    def hang_up(self, link, linger_seconds=0.0):
        del self.at_worker[link]
        link.close(linger_seconds)

    def restart(self):
        saved = as_stored(self.listener.saved())
        self.listener.close(0.0)
        self.listener = transports.listen(self.name, self.run_dir, None, saved)

    def turn(self):
        if self.listener is not None:
            self.at_master += self.listener.receive(0.0)
            self.warnings += self.listener.warnings()
        for link, frames in self.at_worker.items():
            frames += link.receive()

    def until(self, condition):
        def holds():
            for _ in range(20):
                self.turn()
            return condition()

        return wait_until(holds)

    def end_master(self, linger_seconds=0.0):
        if self.listener is not None:
            self.listener.close(linger_seconds)
        self.listener = None

    def close(self):
        for link in list(self.at_worker):
            self.hang_up(link)
        self.end_master()


def as_stored(value):
    return json.loads(json.dumps(value))


def wrong_keys(name):
    """Changes to a contact, each with what the master and the worker should say."""
    if name == "files":
        return [({"key": "00" * 32}, "its sender has the wrong key", "the key is wrong")]
    import zmq

    public, secret = (key.decode() for key in zmq.curve_keypair())
    theirs = {"worker_public": public, "worker_secret": secret}
    return [
        ({"master_public": public}, "the wrong key for this master", "the key is wrong"),
        (theirs, "it has the wrong worker key", "the master refused this worker's key"),
    ]
