"""One end of a transport as a process, which sends back every frame: echo.py END NAME DIR."""

import json
import select
import sys
from pathlib import Path

from mwpy import transports
from mwpy.store.run_directory import write_json


def echo_as_master(name, folder):
    listener = transports.listen(name, folder, None, {})
    write_json(folder / "contact.json", listener.contact())
    while True:
        for peer, frame in listener.receive(0.05):
            listener.send(peer, frame)


def echo_as_worker(_name, folder):
    link = transports.connect(json.loads((folder / "contact.json").read_text()), folder)
    while not link.connected:
        select.select(link.descriptors(), [], [], link.idle_seconds())
        link.receive()
    link.send(b"here")
    while True:
        select.select(link.descriptors(), [], [], min(link.idle_seconds(), 1))
        for frame in link.receive():
            link.send(frame)


if __name__ == "__main__":
    end, name, folder = sys.argv[1:]
    {"master": echo_as_master, "worker": echo_as_worker}[end](name, Path(folder))
