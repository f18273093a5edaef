"""The master's own work, and how it shares the race and the root with workers."""

import itertools
import math
import threading

import pytest

import mwpy
from mwpy_apps.common import compiling
from mwpy_apps.integer.tree import Tree
from mwpy_apps.mip import head_start, kernel, main_racer, nodes, race, racing
from mwpy_apps.mip.hooks import MixedInteger
from tests.apps.integer.samples import INLINE, market_split, near, write
from tests.apps.mip.test_runs import Restless, least_miss, solve
from tests.support.processes import wait_until

MODEL = market_split(2, 4, 22)
OPTIMUM = "optimal", near(least_miss(MODEL, 22))


@pytest.fixture(autouse=True)
def _the_pool_starts_at_once(monkeypatch):
    monkeypatch.setattr(MixedInteger, "seconds_before_pool", 1e-9)
    monkeypatch.setattr(head_start, "SECONDS", math.inf)
    monkeypatch.setattr(racing, "_CORES", 2)


@pytest.fixture
def _only_the_tree(monkeypatch):
    """With its kernels loaded, which the master would not compile."""
    monkeypatch.setattr(race.Racer, "_run", lambda self: None)
    solve(write("a.mps", MODEL), "--race", 0)


@pytest.fixture
def preparers(monkeypatch):
    """For each root that is prepared, whether the master's own thread did it."""
    found, prepare = [], kernel.MipKernel._prepare

    def watched(*words):
        progress = prepare(*words)
        found.append(threading.current_thread().name == "racer")
        return progress

    monkeypatch.setattr(kernel.MipKernel, "_prepare", watched)
    return found


def verdict(result):
    return result["status"], result["objective"]


def test_highs_settles_an_easy_model_with_no_worker(monkeypatch):
    monkeypatch.setattr(racing, "_CORES", 1)
    model = market_split(0, 1, 15)
    outcome = mwpy.run(MixedInteger, [write("a.mps", model)], workers=0, progress=False)
    assert verdict(outcome.result) == ("optimal", near(least_miss(model, 15)))


@pytest.mark.usefixtures("_only_the_tree")
def test_the_masters_tree_settles_a_model_with_no_worker():
    assert verdict(mwpy.run(MixedInteger, ["a.mps"], workers=0, progress=False).result) == OPTIMUM


@pytest.mark.usefixtures("_only_the_tree")
def test_a_worker_goes_on_from_the_masters_open_nodes(monkeypatch, preparers):
    boxes, load = [], kernel.MipKernel.load

    def watched(self, given):
        boxes.extend(node for node in given if nodes.kind(node) == nodes.BOX)
        load(self, given)

    def after_some_steps(self):
        return next(steps) > 30

    steps = itertools.count()
    monkeypatch.setattr(head_start, "_TREE_STEP_SECONDS", 0)
    monkeypatch.setattr(
        head_start.EarlyTree, "is_wanted_by_pool", property(after_some_steps, lambda *_: None)
    )
    monkeypatch.setattr(kernel.MipKernel, "load", watched)
    assert verdict(solve("a.mps")) == OPTIMUM
    assert preparers == [True] and min(box.depth for box in boxes) > 0


@pytest.mark.usefixtures("_only_the_tree")
def test_a_worker_prepares_the_root_if_the_master_would_have_to_compile(monkeypatch, preparers):
    @compiling.compiled
    def never_compiled():
        return 1

    def dive(*words, usual=Tree._dive):
        return never_compiled() if threading.current_thread().name == "racer" else usual(*words)

    monkeypatch.setattr(Tree, "_dive", dive)
    assert verdict(solve("a.mps")) == OPTIMUM
    assert preparers == [False] and not never_compiled.signatures


@pytest.mark.usefixtures("_only_the_tree")
def test_a_resumed_run_does_not_wait_for_the_root_of_the_master_before(monkeypatch, preparers):
    class Stopping(MixedInteger):
        def act_on_completed_task(self, task):
            super().act_on_completed_task(task)
            if not self.resumed:
                self.stop(resumable=True)

    monkeypatch.setattr(head_start, "_SECONDS_BEFORE_TREE", 600)
    assert solve("a.mps", master=Stopping, run_dir="run")["status"] == "unknown"
    assert verdict(mwpy.resume("run", Stopping, **INLINE).result) == OPTIMUM
    assert preparers == [False]


def turns_until(wanted, **hooks):
    """Run a hard model until these solvers have reported in this order."""
    reports = []

    def take_report(self, report):
        MixedInteger._take_report(self, report)
        reports.extend(report.keys() & {"main", "tree"})
        if [name for name, _ in itertools.groupby(reports)] == wanted:
            self.stop(resumable=True)

    hooks |= {"worker_class": Restless, "_take_report": take_report}
    master = type("Watched", (MixedInteger,), hooks)
    return solve(write("a.mps", market_split(0, 6, 50)), master=master, time_limit=60)


@pytest.mark.parametrize("in_master", [True, False])
def test_a_lone_worker_takes_turns_with_the_main_racer(monkeypatch, in_master):
    entries, enter = [], kernel.MipKernel._enter_race
    monkeypatch.setattr(
        kernel.MipKernel, "_enter_race", lambda *words: entries.append(words[1]) or enter(*words)
    )
    monkeypatch.setattr(racing, "_CORES", 1)
    monkeypatch.setattr(main_racer, "HEAD_START_SECONDS", 0.01)
    monkeypatch.setattr(main_racer, "_ROOT_SECONDS", 0.01)
    monkeypatch.setattr(main_racer, "_SHARE_WHEN_BEHIND", 1.0)
    turns = ["main", "tree", "main", "tree"]
    assert turns_until(turns, seconds_before_pool=1e-9 * in_master)["reason"] == "app"
    assert entries == [nodes.MAIN]
    wait_until(lambda: all(thread.name != "racer" for thread in threading.enumerate()))


@pytest.mark.parametrize("cause", ["another host", "the core is gone"])
def test_the_main_racer_moves_to_a_worker(monkeypatch, cause):
    class Watched(MixedInteger):
        worker_class = Restless

        def act_on_report(self, report):
            super().act_on_report(report)
            if nodes.LEAVES_CORE in report and self._early_race:
                self._early_race._deadline = 0
            if "main" in report:
                self.stop(resumable=True)

    monkeypatch.setattr(racing, "_CORES", 1)
    if cause == "another host":
        monkeypatch.setattr(kernel, "_HOST", "elsewhere")
    path = write("a.mps", market_split(0, 6, 50))
    assert solve(path, master=Watched, time_limit=60)["reason"] == "app"
    wait_until(lambda: all(thread.name != "racer" for thread in threading.enumerate()))


def test_a_lost_main_racer_is_started_again(monkeypatch):
    monkeypatch.setattr(racing, "_MAIN_LOST_SECONDS", 0.1)
    assert turns_until(["tree", "main"], root_nodes=lambda self: [nodes.root()])["reason"] == "app"
