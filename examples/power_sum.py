"""The ten hooks, on a sum of powers.

python examples/power_sum.py
mwpy run examples/power_sum.py:PowerSum 100000
"""

import mwpy


class Span(mwpy.Task):
    def __init__(self, lo, hi):
        self.lo, self.hi = lo, hi

    def pack_work(self):
        return self.lo, self.hi

    def unpack_work(self, data):
        self.lo, self.hi = data

    def pack_result(self):
        return self.total

    def unpack_result(self, data):
        self.total = data


class Adder(mwpy.Worker):
    def unpack_worker_init_data(self, data):
        self.power = data

    def execute_task(self, task):
        task.total = sum(i**self.power for i in range(task.lo, task.hi))


class PowerSum(mwpy.Master):
    task_class, worker_class = Span, Adder

    def get_userinfo(self, argv):
        self.n, self.total = int(argv[0]), 0

    def setup_initial_tasks(self):
        return [Span(i, min(i + 100, self.n)) for i in range(0, self.n, 100)]

    def pack_worker_init_data(self):
        return 2

    def act_on_completed_task(self, task):
        self.total += task.total

    def result(self):
        return {"total": self.total}


if __name__ == "__main__":
    print(mwpy.run(PowerSum, ["100000"], workers=2).result)
