"""Annotations and counters, which Python 3.14 keeps and pickles in other ways."""

import itertools
import pickle
import sys
from pathlib import Path

import pytest

from mwpy.shipping import pickling

# Before 3.14, a name that is not defined must be quoted.
UNDEFINED = "Undefined" if sys.version_info >= (3, 14) else '"Undefined"'
CALLS = f"""
import abc, dataclasses, inspect, itertools, os, typing, mwpy

class Plain(abc.ABC):
    size: int = 1
class Pair(typing.NamedTuple):
    left: float
class Row(typing.TypedDict):
    name: str
@dataclasses.dataclass
class Late:
    part: {UNDEFINED} = None
NUMBERS = itertools.count(5)

def typed(x: int, pair: Pair) -> str: ...
def late(x: {UNDEFINED}): return Late(x).part

def describe():
    hints = [typing.get_type_hints(each) for each in (Plain, Pair, Row, typed)]
    return repr(hints), str(inspect.signature(typed)), late(3), next(NUMBERS)

def marked():
    open("log", "a").write("ran ")
    return describe()

with mwpy.Executor(1, run_dir="run") as pool:
    there = pool.submit(marked).result()
assert there == describe(), (there, describe())
"""
NOTEBOOK = f"""
import dataclasses, mwpy

@dataclasses.dataclass
class Late:
    part: {UNDEFINED} = None

class Square(mwpy.DataTask):
    n: int
    value: int = mwpy.result_field(default=0)

class Squarer(mwpy.Worker):
    factor: int = 1
    def unpack_worker_init_data(self, data: {UNDEFINED}): pass
    def execute_task(self, task):
        assert Squarer.__annotations__ == {{"factor": int}}
        task.value = Late(task.n).part ** 2

class Sum(mwpy.Master):
    task_class, worker_class, total = Square, Squarer, 0
    def get_userinfo(self, argv): pass
    def pack_worker_init_data(self): pass
    def setup_initial_tasks(self): return [Square(n) for n in range(4)]
    def act_on_completed_task(self, task): self.total += task.value
    def result(self): return self.total

print(mwpy.run(Sum, workers=1, run_dir="run").result)
"""


@pytest.mark.slow
def test_a_call_sees_its_annotations_and_an_edit_elsewhere_does_not_repeat_it(shell):
    for ending in "", "def unrelated(): pass":
        Path("script.py").write_text(CALLS + ending)
        script = shell.start(sys.executable, "script.py")
        assert script.wait() == 0, script.stderr
    assert Path("log").read_text() == "ran "


@pytest.mark.slow
def test_an_app_that_travels_by_value_keeps_its_annotations(shell):
    script = shell.start(sys.executable, "-c", NOTEBOOK)
    assert (script.wait(), script.stdout) == (0, "14\n"), script.stderr


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("arguments", [(), (-3, 2), (0.5, 0.1), (10**30,)])
def test_a_counter_goes_on_where_it_was(arguments):
    next(counter := itertools.count(*arguments))
    copy = pickle.loads(pickling.dumps(counter)[0])
    assert [next(copy), next(copy)] == [next(counter), next(counter)]
