"""A machine's own folder, with a worker that runs the `gated` app there."""

import json
import sys
from pathlib import Path

from tests.support.processes import wait_until

GATED_FILE = Path(__file__).with_name("gated.py")
GATED = f"{GATED_FILE}:Gated"
MWPY = sys.executable, "-m", "mwpy"


def connect_json(shell):
    file = shell.run_dir / "connect.json"
    wait_until(file.exists, "connect.json")
    return json.loads(file.read_text())


class Site:
    def __init__(self, shell, name):
        self.shell, self.folder = shell, shell.folder / name
        self.folder.mkdir()

    def worker(self, *words, prefix=(), program=MWPY, app=None, **contact):
        """Start a worker from a copy of connect.json, with changes to its app and its transport."""
        connect = connect_json(self.shell)
        connect["app"] |= app or {}
        connect["transport"] |= contact
        file = self.folder / "connect.json"
        file.write_text(json.dumps(connect))
        return self.shell.start(*prefix, *program, "worker", file, *words, cwd=self.folder)

    def starts(self):
        return sorted(int(file.name.split("-")[1]) for file in self.folder.glob("started-*"))

    def wait_for_starts(self, *numbers):
        wait_until(lambda: set(numbers) <= set(self.starts()), f"tasks {numbers} to start")

    def go(self, number=None):
        (self.folder / ("go" if number is None else f"go-{number}")).touch()
