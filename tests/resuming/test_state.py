"""State outside a master's plain attributes, which a resume in a new process must have too."""

import sys

import pytest

from tests.resuming.project import SQUARES, SUM, write

APPS = """
import collections, decimal, itertools, random, threading
import numpy as np
import helper

SEEN = []

def remember(value, memory=[]):
    memory.append(value)
    return len(memory)

def counter():
    count = 0
    def step():
        nonlocal count
        count += 1
        return count
    return step

STEP = counter()
draw, next_id = random.Random(1).random, itertools.count().__next__
TALLY = collections.defaultdict(lambda: 0)

class Guarded:
    def __init__(self):
        self.lock, self.count = threading.Lock(), 0

GUARDED = Guarded()

class Weighted(Sum):
    def get_userinfo(self, argv):
        super().get_userinfo(argv)
        random.seed(1)
        np.random.seed(1)
        self.table = np.zeros((self.last + 1, 2), int)
        self.column = self.table[1:, 1]
        self.weights, self.gauss = [], random.gauss
    def act_on_completed_task(self, task):
        self.weights.append(self.weigh(task))
        super().act_on_completed_task(task)
    def result(self):
        return self.weights

class Everywhere(Weighted):
    values = []
    calls = 0
    def weigh(self, task):
        self.values.append(task.n)
        Everywhere.calls += 1
        SEEN.append(task.n)
        helper.total += task.n
        TALLY[task.n % 2] += 1
        GUARDED.count += 1
        self.column[task.n - 1] = task.value
        return {
            "class": [len(self.values), self.calls],
            "module": [len(SEEN), helper.total],
            "function": [remember(task.n), STEP()],
            "generators": [random.random(), float(np.random.random())],
            "methods": [draw(), next_id(), self.gauss(0, 1)],
            "in parts": [TALLY[0], TALLY[2], GUARDED.count],
            "view": int(self.table.sum()),
        }

NUMBERS = (n for n in range(100))

class Generator(Weighted):
    def weigh(self, task):
        return next(NUMBERS)

next_colour = itertools.cycle(each for each in "rgb").__next__

class Cycle(Weighted):
    def weigh(self, task):
        return next_colour()

class Rounded(Weighted):
    def setup_initial_tasks(self):
        decimal.getcontext().prec = 3
        return super().setup_initial_tasks()
    def weigh(self, task):
        return str(decimal.Decimal(task.n) / 9)

class Rebuilt(Sum):
    transient = ("add",)
    def setup_initial_tasks(self):
        self.parts = []
        self.act_on_resume()
        return super().setup_initial_tasks()
    def act_on_resume(self):
        self.add = (sum(self.parts) for _ in itertools.count())
        self.before = sum(self.parts)
    def act_on_completed_task(self, task):
        self.parts.append(task.value)
        super().act_on_completed_task(task)
    def result(self):
        return [self.before, next(self.add)]
"""


@pytest.fixture(autouse=True)
def _apps():
    write("app.py", SUM + APPS)
    write("helper.py", "total = 0\n")


def test_variables_generators_and_views_are_saved(project):
    unbroken = project.result("run", "app.py:Everywhere", 20)
    project.stop_half_way("app.py:Everywhere", 20)
    assert project.result("resume", "run") == unbroken
    assert unbroken[-1]["view"] == SQUARES


def test_a_variable_that_cannot_be_saved_stops_the_run_at_its_start(project):
    outcome = project.start("run", "app.py:Generator", 20).outcome(code=1)
    assert "NUMBERS" in outcome["error"] and outcome["stats"]["tasks_completed"] == 0


@pytest.mark.slow
def test_so_does_the_method_of_an_iterator_that_cannot_be_saved(project):
    assert "next_colour" in project.start("run", "app.py:Cycle", 20).outcome(code=1)["error"]


def test_a_hook_rebuilds_transient_attributes_from_the_restored_state(project):
    _, so_far = project.stop_half_way("app.py:Rebuilt", 20)["result"]
    assert project.result("resume", "run") == [so_far, SQUARES] and so_far >= 55


def test_check_app_finds_state_that_only_a_new_process_loses(shell):
    check = "import app, mwpy.testing; mwpy.testing.check_app(app.{}, [8], seeds=1)"
    sound = shell.start(sys.executable, "-c", check.format("Everywhere"))
    faulty = shell.start(sys.executable, "-c", check.format("Rounded"))
    assert sound.wait() == 0, sound.stderr
    assert faulty.wait() == 1 and "when the master resumes in a new process" in faulty.stderr


@pytest.mark.slow
@pytest.mark.timeout(700)
def test_a_state_of_over_a_gigabyte_is_saved_and_restored(project):
    grows = """
class Grows(Sum):
    def setup_initial_tasks(self):
        self.table = bytes(1_050_000_000) + b"end"
        return super().setup_initial_tasks()
    def result(self):
        return [self.total, len(self.table), self.table[-3:].decode()]
"""
    write("app.py", SUM + grows)
    seconds = 300  # Each command writes gigabytes, which takes minutes on a busy disk.
    project.stop_half_way("app.py:Grows", 20, seconds=seconds)
    assert project.result("resume", "run", seconds=seconds) == [SQUARES, 1_050_000_003, "end"]
