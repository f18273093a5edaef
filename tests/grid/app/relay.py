"""An app whose tasks count until the file `go` exists, and hand back their count if they must.

Its arguments are the folder in which it meets the test, and the number of tasks. Each start of
a task leaves a file there that describes its worker.
"""

import dataclasses
import json
import os
import sys
import time
from pathlib import Path

import mwpy


@dataclasses.dataclass
class Leg(mwpy.DataTask):
    number: int
    counted: int = 0
    count: int = mwpy.result_field(0)
    finished: bool = mwpy.result_field(False)


class Runner(mwpy.Worker):
    def unpack_worker_init_data(self, data):
        self.folder = Path(data)

    def execute_task(self, task):
        import baton  # The master never imports this sibling.

        note = {"pid": os.getpid(), "counted": task.counted, "python": sys.executable}
        note |= {"sibling": baton.__file__, "cwd": os.getcwd(), "files": os.listdir()}
        note |= {"supervisor": os.getppid(), "variables": dict(os.environ)}
        draft = self.folder / f"draft-{os.getpid()}"
        draft.write_text(json.dumps(note))
        draft.rename(self.folder / f"started-{time.time_ns()}")
        task.count = task.counted
        while True:
            task.count += baton.STEP
            task.finished = (self.folder / "go").exists()
            if task.finished or self.should_yield():
                return
            time.sleep(0.02)


class Relay(mwpy.Master):
    task_class, worker_class = Leg, Runner

    def get_userinfo(self, argv):
        self.folder, self.tasks, self.done = argv[0], int(argv[1]), []
        self.requires = json.loads(argv[2]) if argv[2:] else None

    def setup_initial_tasks(self):
        for number in range(self.tasks):
            self.add_task(Leg(number), requires=self.requires)
        return []

    def pack_worker_init_data(self):
        return self.folder

    def act_on_completed_task(self, task):
        if task.finished:
            self.done.append(task.number)
        else:
            self.add_task(Leg(task.number, task.count), requires=self.requires)

    def result(self):
        return sorted(self.done) == list(range(self.tasks))
