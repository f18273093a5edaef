"""An app whose tasks do as their names say, and meet the test through files in its folder.

Each argument is a task, `ACTION` or `ACTION*COUNT`. A task leaves `started-N-PID-TIME` as it
starts, and the waiting actions go on once the file `go` exists.
"""

import ctypes
import dataclasses
import os
import subprocess
import time
from pathlib import Path

import mwpy


def wait_for_go(name="go"):
    while not Path(name).exists():
        time.sleep(0.01)


def hold_the_gil(seconds):
    ctypes.PyDLL(None).usleep(int(seconds * 1e6))


@dataclasses.dataclass
class Step(mwpy.DataTask):
    number: int
    action: str
    laps: int = 0
    unfinished: bool = mwpy.result_field(False)


class Actor(mwpy.Worker):
    def unpack_worker_init_data(self, data):
        pass

    def execute_task(self, task):
        action, _, argument = task.action.partition(":")
        if action != "quick":
            Path(f"started-{task.number}-{os.getpid()}-{time.monotonic_ns()}").touch()
        if action == "wait":
            wait_for_go()
        elif action == "two-laps":
            wait_for_go(f"go-{task.laps}")
            task.unfinished = task.laps == 0
        elif action == "yield":
            while not Path("go").exists() and not task.unfinished:
                time.sleep(0.01)
                task.unfinished = self.should_yield()
        elif action == "hang-once" and len(list(Path().glob(f"started-{task.number}-*"))) == 1:
            time.sleep(3600)
        elif action == "raise" and not Path("go").exists():
            raise ZeroDivisionError("the user's own mistake")
        elif action == "segfault":
            ctypes.string_at(0)
        elif action == "orphan":
            Path("orphan").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
            os._exit(7)
        elif action == "exit":
            os._exit(7)
        elif action == "gil":
            hold_the_gil(float(argument))
        elif action == "print":
            print("a worker's print")


class Scripted(mwpy.Master):
    task_class, worker_class = Step, Actor

    def get_userinfo(self, argv):
        self.actions = []
        for word in argv:
            action, _, count = word.partition("*")
            self.actions += [action] * int(count or 1)
        self.done, self.laps = [], 0

    def setup_initial_tasks(self):
        return [Step(number, action) for number, action in enumerate(self.actions)]

    def pack_worker_init_data(self):
        return None

    def act_on_completed_task(self, task):
        if task.unfinished:
            self.laps += 1
            self.add_task(Step(task.number, task.action, task.laps + 1))
            Path(f"lap-{task.laps + 1}").touch()
            return
        self.done.append(task.number)
        self.record("done", task.number)
        action, _, argument = task.action.partition(":")
        if action == "slow-hook":
            hold_the_gil(float(argument))
        elif action == "stuck-hook":
            Path("in-hook").touch()
            wait_for_go()
        elif action == "bad-hook" and not Path("go").exists():
            raise KeyError("the master's own mistake")
        elif action == "fat":
            self.record("fat", os.urandom(100_000))
        elif action == "print":
            print("a hook's print")
            os.write(1, b"a hook's C output\n")
        if action != "quick":
            Path(f"applied-{task.number}").touch()

    def result(self):
        once = sorted(self.done) == list(range(len(self.actions)))
        return {
            "status": "optimal",
            "all_once": once and list(self.recorded("done")) == self.done,
            "done": len(self.done),
            "laps": self.laps,
        }


SCRIPTED = f"{__file__}:Scripted"


def starts(number):
    """The process id of each start of a task, oldest first."""
    parts = [file.name.split("-") for file in Path().glob(f"started-{number}-*")]
    return [int(pid) for _, _, pid, _ in sorted(parts, key=lambda part: int(part[3]))]
