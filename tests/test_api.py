"""The hooks and calls, as an app sees them."""

import dataclasses
import importlib.metadata
import inspect
import math
import os
import random
import subprocess
import sys
import threading
import time
import tomllib
from pathlib import Path

import pytest

import mwpy
from tests.support.processes import wait_until

both_transports = pytest.mark.parametrize("transport", ["inline", "zeromq"])


@dataclasses.dataclass
class Square(mwpy.DataTask):
    number: int
    square: int = mwpy.result_field()


class Squarer(mwpy.Worker):
    def unpack_worker_init_data(self, data):
        pass

    def execute_task(self, task):
        task.square = task.number**2


class Squares(mwpy.Master):
    task_class, worker_class = Square, Squarer

    def get_userinfo(self, argv):
        self.numbers, self.seen = [int(word) for word in argv], []

    def setup_initial_tasks(self):
        return map(Square, self.numbers)

    def pack_worker_init_data(self):
        return None

    def act_on_completed_task(self, task):
        self.seen.append((task.number, task.square))

    def result(self):
        return [number for number, _ in self.seen]


def inline(master_class, argv=(), **options):
    return mwpy.run(master_class, argv, transport="inline", progress=False, **options)


def test_the_ten_hooks_are_the_only_abstract_methods_and_everything_is_documented():
    classes = mwpy.Master, mwpy.Worker, mwpy.Task
    assert [len(each.__abstractmethods__) for each in classes] == [4, 2, 4]
    for each in classes:
        for name, member in vars(each).items():
            if name[0] != "_" and hasattr(member, "__get__"):
                assert inspect.getdoc(member), name


def test_a_long_hook_can_see_that_a_stop_is_due():
    class Patient(Squares):
        def setup_initial_tasks(self):
            wait_until(lambda: self.stop_reason == "time_limit")
            return super().setup_initial_tasks()

    assert mwpy.run(Patient, [1], transport="inline", time_limit=0.05).status == "stopped"


def test_a_worker_starts_without_the_masters_code():
    program = "import mwpy.cli.worker, mwpy.node.child, mwpy.search, sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"mwpy.server", "mwpy.scheduler", "mwpy.launchers"} & set(loaded)


def test_import_loads_no_heavy_library():
    program = "import mwpy, mwpy.search, sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numpy", "scipy", "numba", "highspy", "rich", "zmq", "mwpy_apps"} & set(loaded)


def test_a_worker_needs_no_library_but_pyzmq_msgpack_and_psutil():
    modules = "mwpy.cli.worker, mwpy.cli.relay, mwpy.node.child, mwpy.flow, mwpy.search"
    modules += ", mwpy.transports.zeromq_link"
    program = (
        f"import sys; old = {{*sys.modules}}; import {modules}; print(*{{*sys.modules}} - old)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    providers = importlib.metadata.packages_distributions()
    needed = {each for name in loaded for each in providers.get(name, ())}
    assert needed - {"mwpy"} == {"pyzmq", "msgpack", "psutil"}


@both_transports
def test_a_run_gives_status_result_and_stats(transport):
    class Checked(Squares):
        def result(self):
            return dict(self.seen)

    outcome = mwpy.run(Checked, range(300), workers=2, transport=transport)
    assert outcome.status == "finished"
    assert outcome.result == {number: number**2 for number in range(300)}
    stats = outcome.stats
    assert stats["tasks_completed"] == stats.tasks_completed == 300
    assert stats.workers_seen == stats.workers_max == (1 if transport == "inline" else 2)
    assert 0 < stats.utilization <= 1
    assert 0 < stats.workers_average <= stats.workers_max
    assert stats.worker_cpu_seconds > 0 < stats.normalized_cpu_seconds
    assert outcome.run_dir.parent == Path("mwpy-runs").absolute()
    assert mwpy.resume(outcome.run_dir) == outcome


def test_a_run_without_tasks_finishes():
    assert mwpy.run(Squares, [], workers=1).result == []


def test_the_default_order_is_first_in_first_out():
    assert inline(Squares, [5, 3, 9, 1]).result == [5, 3, 9, 1]


@pytest.mark.parametrize("memory_limit", [None, "1M"])
def test_keys_order_deletion_and_bounds(memory_limit):
    numbers = random.Random(0).sample(range(2000), 2000)
    readings = {}

    class Ordered(Squares):
        sign = 1

        def task_key(self, task):
            return (self.sign * task.number, "a tuple")

        def task_bound(self, task):
            return task.number

        def act_on_completed_task(self, task):
            super().act_on_completed_task(task)
            if task.number == 9:
                readings["before"] = self.queue_length, self.best_bound, self.pool_size
                readings["spilled"] = self.memory_pressure > 1
                readings["deleted"] = self.delete_tasks_worse_than(999)
                self.sign = -1
                self.reorder_tasks()
                readings["after"] = self.queue_length, self.best_bound
            readings["last"] = self.best_bound

    outcome = inline(Ordered, numbers, memory_limit=memory_limit)
    assert outcome.result == [*range(10), *range(999, 9, -1)]
    assert readings == {
        "before": (1990, 10, 1),
        "spilled": memory_limit is not None,
        "deleted": 1000,
        "after": (990, 10),
        "last": math.inf,
    }


def test_act_on_idle_adds_phases_and_stop_ends_the_run():
    class Phases(Squares):
        def act_on_idle(self):
            for step in (1, 2):
                self.add_task(Square(len(self.seen) + step))

        def act_on_completed_task(self, task):
            super().act_on_completed_task(task)
            if task.number == 5:
                self.stop()

    outcome = inline(Phases)
    assert (outcome.status, outcome.result) == ("finished", [1, 2, 3, 4, 5])


@both_transports
def test_a_running_task_notifies_and_sees_what_is_published(transport):
    class Asker(Squarer):
        def execute_task(self, task):
            self.notify(("question", task.number))
            wait_until(lambda: "answer" in self.published)
            task.square = dict(self.published)

    class Answerer(Squares):
        worker_class = Asker

        def setup_initial_tasks(self):
            self.publish("early", {1, 2})
            return [Square(6)]

        def act_on_notice(self, value):
            self.publish("answer", value[1] * 7)

        def result(self):
            return self.seen

    outcome = mwpy.run(Answerer, workers=1, transport=transport)
    assert outcome.result == [(6, {"early": {1, 2}, "answer": 42})]


class Yielder(Squarer):
    def execute_task(self, task):
        task.square = self.should_yield()
        wait_until(self.should_yield)


@pytest.mark.parametrize(
    "options",
    [
        {"transport": "inline", "task_grain": 0.3},
        {"workers": 1, "task_grain": 0.3},
        {"workers": 2, "task_grain": 3600},
    ],
    ids=["inline grain", "grain", "idle worker"],
)
def test_should_yield_turns_true(options):
    class Yields(Squares):
        worker_class = Yielder

        def result(self):
            return self.seen

    assert mwpy.run(Yields, [1], **options).result == [(1, False)]


def test_a_failed_task_goes_to_its_hook_and_stays_in_the_bound():
    class Divider(Squarer):
        def execute_task(self, task):
            task.square = 1 // task.number

    class Tolerant(Squares):
        worker_class = Divider

        def task_key(self, task):
            return task.number

        def act_on_failed_task(self, task, error):
            self.failed = task.number, error

        def result(self):
            return {"status": "infeasible", "failed": self.failed, "bound": self.best_bound}

    outcome = inline(Tolerant, [0, 1])
    number, error = outcome.result["failed"]
    assert (outcome.status, outcome.result["status"]) == ("finished", "unknown")
    assert (number, error.kind, outcome.result["bound"]) == (0, "exception", 0)
    assert error.message.startswith("ZeroDivisionError")
    assert "1 // task.number" in error.traceback


def test_requirements_choose_the_worker(shell):
    class Reporter(Squarer):
        def execute_task(self, task):
            task.square = os.getppid()

    class Choosy(Squares):
        worker_class = Reporter

        def setup_initial_tasks(self):
            self.add_task(Square(0), requires="gpu")
            self.add_task(Square(1), requires={"memory": "900G", "site": "north"})
            self.add_task(Square(2), requires={"gpu": False}, prefers={"host": "nowhere"})
            return []

        def result(self):
            return dict(self.seen)

    workers = []
    tags = "--tag", "gpu", "--tag", "memory=1T", "--tag", "site=north"
    starter = threading.Thread(target=lambda: workers.append(shell.worker(*tags)))
    starter.start()
    result = mwpy.run(Choosy, workers=1, run_dir=shell.run_dir).result
    starter.join()
    assert result[0] == result[1] == workers[0].popen.pid != result[2]


def test_a_benchmark_task_runs_once_and_is_not_a_result():
    ran = []

    class Noting(Squarer):
        def execute_task(self, task):
            ran.append(task.number)

    class Benchmarked(Squares):
        worker_class = Noting

        def benchmark_task(self):
            return Square(-1)

    outcome = inline(Benchmarked, [1, 2])
    assert (ran, outcome.result) == ([-1, 1, 2], [1, 2])
    assert outcome.stats.normalized_cpu_seconds == pytest.approx(outcome.stats.worker_cpu_seconds)


def test_an_app_may_reuse_any_name_as_an_attribute():
    class Shadowing(Squares):
        def get_userinfo(self, argv):
            super().get_userinfo(argv)
            self.result = self.best_bound = self.pool_size = self.run_dir = self.task_key = 7

        def act_on_completed_task(self, task):
            self.seen.append((self.best_bound + self.result, None))

    assert inline(Shadowing, [1]).result == [14]


class Interruptible(Squares):
    """Fails on the number 3, after a checkpoint, until the file `go` exists."""

    transient = ("lock",)

    def get_userinfo(self, argv):
        super().get_userinfo(argv)
        self.lock, self.note = threading.Lock(), self.note_result
        self.add_task(Square(0))
        self.record("log", "begun")
        if Path("input.txt").exists():
            self.declare_input("input.txt")

    def note_result(self, task):
        self.seen.append((task.number, task))

    def act_on_completed_task(self, task):
        with self.lock:
            self.note(task)
        self.record("log", task.number)
        self.publish("last", task.number)
        if task.number == 2:
            time.sleep(0.2)  # A slow hook, so that a checkpoint is due after it.
        if task.number == 3 and not Path("go").exists():
            raise RuntimeError("not yet")

    def result(self):
        return super().result(), list(self.recorded("log"))


def fail_then_fix(master_class):
    outcome = inline(master_class, [1, 2, 3, 4], checkpoint_interval=0.01)
    assert outcome.status == "failed"
    assert "RuntimeError: not yet" in outcome.error
    Path("go").touch()
    return outcome.run_dir


def test_ten_hooks_are_enough_to_resume(monkeypatch):
    run_dir = fail_then_fix(Interruptible)
    monkeypatch.chdir("/")
    outcome = mwpy.resume(run_dir)
    assert outcome.result == ([0, 1, 2, 3, 4], ["begun", 0, 1, 2, 3, 4])
    assert (outcome.stats.tasks_completed, outcome.stats.restarts) == (5, 1)
    assert os.getcwd() == "/"


def test_packed_state_outlives_its_class():
    class Packed(Interruptible):
        def write_master_state(self):
            return [number for number, _ in self.seen]

        def read_master_state(self, data):
            self.seen = [(number, None) for number in data]

    class Renamed(Packed):
        def result(self):
            return "renamed", Squares.result(self)

    outcome = mwpy.resume(fail_then_fix(Packed), Renamed, accept_changes=True)
    assert outcome.result == ("renamed", [0, 1, 2, 3, 4])


def test_a_changed_input_is_refused_and_nothing_is_lost():
    Path("input.txt").write_text("one")
    run_dir = fail_then_fix(Interruptible)
    Path("input.txt").write_text("two")
    with pytest.raises(mwpy.UsageError, match=r"input\.txt has changed"):
        mwpy.resume(run_dir)
    Path("input.txt").write_text("one")
    assert mwpy.resume(run_dir).status == "finished"


def test_a_run_stopped_in_its_set_up_starts_over():
    stopped = inline(Squares, range(50), time_limit=0)
    assert stopped.status == "stopped"
    assert mwpy.resume(stopped.run_dir).result == list(range(50))


def test_an_attribute_that_cannot_be_saved_is_named_at_the_start():
    class Careless(Squares):
        def get_userinfo(self, argv):
            super().get_userinfo(argv)
            self.guard = threading.Lock()

    outcome = inline(Careless, [1], run_dir="run")
    assert (outcome.status, outcome.stats.tasks_completed) == ("failed", 0)
    assert "'guard' cannot be checkpointed" in outcome.error
    assert inline(Careless, [1], run_dir="run", checkpoint=False).result == [1]


def test_a_directory_that_holds_a_run_is_never_overwritten():
    inline(Squares, [2], run_dir="run")
    with pytest.raises(mwpy.UsageError, match="already holds a run"):
        inline(Squares, [3], run_dir="run")
    assert mwpy.resume("run").result == [2]


@pytest.mark.parametrize(
    ("hooks", "complaint"),
    [
        ({"setup_initial_tasks": lambda self: [7]}, "exactly a Square"),
        ({"setup_initial_tasks": lambda self: [Square(object())]}, "pack_work of Square"),
        ({"pack_worker_init_data": lambda self: print}, "pack_worker_init_data: a builtin"),
        ({"task_key": lambda self, task: math.nan}, "must be comparable"),
        ({"task_key": lambda self, task: Path("a")}, "task_key or task_bound"),
    ],
)
def test_a_likely_mistake_is_explained(hooks, complaint):
    outcome = inline(type("Mistaken", (Squares,), hooks), [1])
    assert outcome.status == "failed"
    assert complaint in outcome.error


@both_transports
def test_a_mistake_in_a_worker_s_start_fails_the_run(transport, capfd):
    class Broken(Squarer):
        def unpack_worker_init_data(self, data):
            self.size = data["size"]

    master_class = type("Doomed", (Squares,), {"worker_class": Broken})
    outcome = mwpy.run(master_class, [1], workers=2, transport=transport)
    assert outcome.status == "failed"
    assert transport == "inline" or outcome.stats.wall_seconds > 0.05  # Two processes started.
    errors = capfd.readouterr().err
    assert 'self.size = data["size"]' in errors, errors


def test_a_missing_hook_or_class_is_named():
    with pytest.raises(mwpy.UsageError, match="Idle must define execute_task, unpack_worker"):
        inline(type("Lacking", (Squares,), {"worker_class": type("Idle", (mwpy.Worker,), {})}))
    with pytest.raises(mwpy.UsageError, match=r"Lacking\.task_class must be"):
        inline(type("Lacking", (Squares,), {"task_class": None}))
    assert not Path("mwpy-runs").exists()


def test_a_data_task_needs_no_decorator_and_keeps_defaults():
    class Plain(mwpy.DataTask):
        found: list = mwpy.result_field(default_factory=list)
        size: int

    class Extended(Plain):
        label: str = "x"

    blank = object.__new__(Extended)
    blank.unpack_work(Extended(3).pack_work())
    assert blank == Extended(3, "x", found=[])
    blank.unpack_result(Extended(9, found=[1]).pack_result())
    assert blank == Extended(3, "x", found=[1])


def test_a_worker_can_be_tested_outside_a_run():
    worker = Squarer()
    worker.notify(1)
    assert (worker.should_yield(), dict(worker.published)) == (False, {})


def test_every_package_is_in_the_wheel():
    root = Path(__file__).parents[1]
    listed = tomllib.loads((root / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    files = [*root.glob("mwpy/**/*.py"), *root.glob("apps/**/*.py")]
    folders = {".".join(file.parent.relative_to(root).parts) for file in files}
    assert folders == {name.removeprefix("mwpy_") for name in listed}
