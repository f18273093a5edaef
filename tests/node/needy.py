"""An app whose tasks need a variable of the environment. It runs until the file `go` exists."""

import os
import time
from pathlib import Path

import mwpy


class Job(mwpy.DataTask):
    failed: bool = mwpy.result_field(False)


class Needer(mwpy.Worker):
    def unpack_worker_init_data(self, data):
        self.how = data
        while "LATE" in os.environ and not Path("failed").exists():
            time.sleep(0.01)

    def execute_task(self, task):
        if "LICENCE" in os.environ:
            Path("started").touch()
            time.sleep(0.05)
        elif self.how == "raise":
            raise OSError("no licence")
        elif self.how == "crash":
            os._exit(7)
        else:
            Path("failed").touch()
            task.failed = True
            self.mark_failed("no licence")


class Needy(mwpy.Master):
    """Its result is the number of failures."""

    task_class, worker_class = Job, Needer

    def get_userinfo(self, argv):
        self.how, self.failures = argv[0], 0

    def setup_initial_tasks(self):
        return [Job() for _ in range(20)]

    def pack_worker_init_data(self):
        return self.how

    def act_on_completed_task(self, task):
        self.failures += task.failed
        if not Path("go").exists():
            self.add_task(Job())

    def act_on_failed_task(self, task, error):
        self.failures += 1

    def result(self):
        return self.failures


NEEDY = f"{__file__}:Needy"
