"""Calls whose results hold a script's class, a cached function and a run's outcome."""

import dataclasses
import functools
from pathlib import Path

import mwpy


class Point:
    def __init__(self, x):
        self.x = x


def note(name):
    with open("ran", "a") as file:
        file.write(f"{name} ")


def make_point():
    note("point")
    return Point(3)


def move(point):
    note("move")
    return Point(point.x + 1)


def make_function():
    note("function")

    @functools.cache
    def double(x):
        return 2 * x

    return double


class Nothing(mwpy.DataTask):
    pass


class Idler(mwpy.Worker):
    def unpack_worker_init_data(self, data):
        pass

    def execute_task(self, task):
        pass


class Once(mwpy.Master):
    task_class, worker_class = Nothing, Idler

    def get_userinfo(self, argv):
        pass

    def setup_initial_tasks(self):
        return [Nothing()]

    def pack_worker_init_data(self):
        pass

    def act_on_completed_task(self, task):
        pass


def make_outcome():
    note("outcome")
    outcome = mwpy.run(Once, transport="inline", run_dir="inner")
    return dataclasses.replace(outcome, run_dir=Path("inner"))


with mwpy.Executor(transport="inline", run_dir="run") as pool:
    moved = pool.submit(move, pool.submit(make_point))
    function, outcome = pool.submit(make_function), pool.submit(make_outcome)
    assert (type(moved.result()), moved.result().x) == (Point, 4)
    assert function.result()(21) == 42
    assert isinstance(outcome.result(), mwpy.Outcome)
    assert outcome.result().stats.tasks_completed == 1
