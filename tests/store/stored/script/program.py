"""A script whose master's attributes hold the master itself and the outcome of another run."""

import dataclasses
import sys
from pathlib import Path

import mwpy


@dataclasses.dataclass
class Square(mwpy.DataTask):
    number: int
    square: int = mwpy.result_field()


class Squarer(mwpy.Worker):
    def unpack_worker_init_data(self, data):
        pass

    def execute_task(self, task):
        task.square = task.number**2 + self.published["offset"]


class Total:
    def __init__(self, master):
        self.master, self.value = master, 0


class Squares(mwpy.Master):
    task_class, worker_class = Square, Squarer

    def get_userinfo(self, argv):
        self.count, self.total, self.pilot = int(argv[0]), Total(self), None

    def setup_initial_tasks(self):
        self.pilot = PILOT
        self.publish("offset", 1000)
        return [Square(number) for number in range(self.count)]

    def pack_worker_init_data(self):
        pass

    def act_on_completed_task(self, task):
        self.total.value += task.square
        self.record("numbers", task.number)
        if task.number == 2:
            self.stop(resumable=True)

    def result(self):
        return {
            "total": self.total.value,
            "numbers": sorted(self.recorded("numbers")),
            "refers_back": self.total.master is self,
            "pilot": isinstance(self.pilot, mwpy.Outcome) and self.pilot.stats.tasks_completed,
        }


PILOT = None
if __name__ == "__main__":
    if sys.argv[1:] == ["resume"]:
        print(mwpy.resume("run", progress=False).result)
    else:
        PILOT = mwpy.run(Squares, [2], transport="inline", run_dir="pilot")
        PILOT = dataclasses.replace(PILOT, run_dir=Path("pilot"))
        mwpy.run(Squares, [8], transport="inline", run_dir="run")
