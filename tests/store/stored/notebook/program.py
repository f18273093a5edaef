"""A notebook's app, sent by value, with a cached function.

Its worker names `mwpy`, `runtime` and `core`, so cloudpickle stores imports of those submodules.
"""

import functools

import mwpy


@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


class Term(mwpy.DataTask):
    n: int
    value: int = mwpy.result_field()


class Adder(mwpy.Worker):
    def unpack_worker_init_data(self, data):
        self.runtime, self.core = mwpy.__version__, data

    def execute_task(self, task):
        task.value = fibonacci(task.n)


class Series(mwpy.Master):
    task_class, worker_class = Term, Adder

    def get_userinfo(self, argv):
        self.values = []
        self.finish = self.stop

    def setup_initial_tasks(self):
        return [Term(n) for n in range(80, 88)]

    def pack_worker_init_data(self):
        pass

    def act_on_completed_task(self, task):
        self.values.append(task.value)
        if task.n == 82:
            self.finish(resumable=True)

    def result(self):
        return {"sum": sum(self.values), "refers_back": self.finish.__self__ is self}


mwpy.run(Series, transport="inline", run_dir="run")
