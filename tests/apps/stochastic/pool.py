"""Runs the hooks with no framework, which is quick, on a pool that is as disorderly as can be."""

import random

from mwpy.protocol import codec
from mwpy_apps.stochastic.hooks import ClusterSolver, Stochastic


class Worker(ClusterSolver):
    def should_yield(self):
        return self.rng.random() < 0.2


class Pool(Stochastic):
    """Any open task may be the next to finish, on either of two workers."""

    pool_size, queue_length, stop_reason = 2, 0, "finished"

    def __init__(self, *argv, seed=0):
        self.argv, self.rng = [str(word) for word in argv], random.Random(seed)
        self.get_userinfo(self.argv)
        self.open = self.setup_initial_tasks()
        self.workers = Worker(), Worker()
        for worker in self.workers:
            worker.rng = self.rng
            worker.unpack_worker_init_data(self.pack_worker_init_data())

    def declare_input(self, path):
        pass

    def add_task(self, task):
        self.open.append(task)

    def delete_tasks_worse_than(self, bound):
        self.open = [task for task in self.open if self.task_bound(task) <= bound]

    def stop(self):
        self.open = []

    def step(self):
        task = self.open.pop(self.rng.randrange(len(self.open)))
        self.rng.choice(self.workers).execute_task(task)
        self.act_on_completed_task(task)

    def restart(self):
        state = codec.encode(self.write_master_state())
        self.get_userinfo(self.argv)
        self.read_master_state(codec.decode(state))

    def finish(self, restarts=0.0):
        """`restarts` is the chance that the master is restored from its state, after each task."""
        while self.open:
            self.step()
            if self.rng.random() < restarts:
                self.restart()
        return self.result()
