"""A user's folder with a small app, which is stopped, changed and resumed by real commands."""

import os
from pathlib import Path

from tests.support.processes import PATIENCE_SECONDS, wait_until

# Adds the squares of 1 to N, one task after another. With STOP set, it stops at task 5.
SUM = """\
import dataclasses, os, pathlib, time
import mwpy

@dataclasses.dataclass
class Item(mwpy.DataTask):
    n: int
    value: int = mwpy.result_field()

class Raiser(mwpy.Worker):
    def unpack_worker_init_data(self, data):
        self.power = data
    def execute_task(self, task):
        task.value = task.n ** self.power

class Sum(mwpy.Master):
    task_class, worker_class = Item, Raiser
    def get_userinfo(self, argv):
        self.last, self.total = int(argv[0]), 0
    def setup_initial_tasks(self):
        return [Item(1)]
    def pack_worker_init_data(self):
        return 2
    def act_on_completed_task(self, task):
        self.total += task.value
        if task.n < self.last:
            self.add_task(Item(task.n + 1))
        if task.n == 5 and "STOP" in os.environ:
            self.stop(resumable=True)
    def result(self):
        return self.total
"""
SQUARES = sum(n**2 for n in range(1, 21))

# Task 11 makes the file `holding`, and waits for the file `go`.
HELD = SUM.replace(
    "task.value =",
    """while task.n == 11 and not os.path.exists("go"):
            pathlib.Path("holding").touch()
            time.sleep(0.01)
        task.value =""",
)


def squares_then_cubes(stopped):
    """The sum if the power is mended after that outcome."""
    done = stopped["stats"]["tasks_completed"]
    return sum(n ** (2 if n <= done else 3) for n in range(1, 21))


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def wait_for(name):
    wait_until(Path(name).exists, name)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


class Project:
    """Its commands run in one process, unless they are given `--workers`."""

    def __init__(self, shell):
        self.shell = shell

    def start(self, command, first, *words, variables=(), cwd=".", **options):
        inline = [] if "--workers" in words else ["--transport", "inline"]
        environment = os.environ | dict(variables)
        words = command, first, "--json", "--no-progress", *inline, *words
        return self.shell.mwpy(*words, env=environment, cwd=Path(cwd).absolute(), **options)

    def result(self, *words, seconds=PATIENCE_SECONDS, **options):
        return self.start(*words, **options).outcome(seconds=seconds)["result"]

    def stop_half_way(self, app, *words, run="run", seconds=PATIENCE_SECONDS, **options):
        words = "run", app, "--run-dir", run, *words
        return self.start(*words, variables={"STOP": "1"}, **options).outcome(3, seconds)

    def refusal(self, *words, run="run", **options):
        """The message. The run's directory must be left as it was."""
        before = contents(run)
        command = self.start(*words, **options)
        assert (command.wait(), command.stdout) == (2, ""), command.stderr
        assert contents(run) == before
        return command.stderr
