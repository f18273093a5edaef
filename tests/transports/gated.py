"""An app whose task N waits for `go-N` or `go` in its worker's folder, and names that folder."""

import dataclasses
import os
import time
from pathlib import Path

import mwpy


@dataclasses.dataclass
class Gate(mwpy.DataTask):
    number: int
    passed_in: str = mwpy.result_field("")


class Waiter(mwpy.Worker):
    def unpack_worker_init_data(self, data):
        pass

    def execute_task(self, task):
        Path(f"started-{task.number}-{os.getpid()}-{time.monotonic_ns()}").touch()
        while not (Path("go").exists() or Path(f"go-{task.number}").exists()):
            time.sleep(0.01)
        task.passed_in = Path.cwd().name


class Gated(mwpy.Master):
    task_class, worker_class = Gate, Waiter

    def get_userinfo(self, argv):
        self.count, self.passed = int(argv[0]), []

    def setup_initial_tasks(self):
        return map(Gate, range(self.count))

    def pack_worker_init_data(self):
        return None

    def act_on_completed_task(self, task):
        self.passed.append((task.number, task.passed_in))
        Path(f"applied-{task.number}").touch()

    def result(self):
        return sorted(self.passed)
