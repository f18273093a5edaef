import dataclasses
import itertools
import math
import random
import sys
import threading
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import mwpy
import mwpy.testing
from mwpy.search import Problem, solve


class Choice(Problem):
    """Pick bits to optimize a linear objective, with their weights' sum in a range."""

    def __init__(self, seed, size=9, scale=1, offset=0):
        rng = random.Random(int(seed))
        self.size, self.offset = int(size), offset
        self.maximize, self.integral = rng.random() < 0.5, scale == 1 and rng.random() < 0.5
        self.values = [rng.randint(-20, 20) * scale for _ in range(self.size)]
        self.weights = [rng.randint(1, 30) for _ in range(self.size)]
        self.least = rng.randint(0, 18 * self.size)
        self.most = self.least + rng.choice([0, 3, 50])

    def root(self):
        return ()

    def bound(self, node):
        best, weight = max if self.maximize else min, np.dot(node, self.weights[: len(node)])
        if weight > self.most or weight + sum(self.weights[len(node) :]) < self.least:
            return -math.inf if self.maximize else math.inf
        return self.value(node) + sum(best(value, 0) for value in self.values[len(node) :])

    def branch(self, node):
        return [(*node, 0), (*node, 1)] if len(node) < self.size else []

    def solution(self, node):
        return node if len(node) == self.size and self.fits(node) else None

    def objective(self, solution):
        if not self.fits(solution):
            raise ValueError("the weights are out of range")
        return self.value(solution)

    def fits(self, bits):
        return self.least <= sum(itertools.compress(self.weights, bits)) <= self.most

    def value(self, bits):
        return self.offset + sum(itertools.compress(self.values, bits))

    def brute_force(self):
        feasible = filter(self.fits, itertools.product([0, 1], repeat=self.size))
        return (max if self.maximize else min)(map(self.value, feasible), default=None)


class Blind(Choice):
    """With no bound, all 2 ** (size + 1) - 1 nodes are searched."""

    def bound(self, node):
        return math.inf if self.maximize else -math.inf


def inline(problem, **options):
    return solve(problem, transport="inline", progress=False, **options)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (0.37, 0), (0, 0), (1, 2**70)])
def test_the_answer_equals_brute_force(scale, offset):
    seen = set()
    for seed in range(24):
        problem = Choice(seed, seed % 10, scale, offset)
        result, optimum = inline(problem).result, problem.brute_force()
        assert result["status"] == ("infeasible" if optimum is None else "optimal")
        assert result["objective"] == optimum
        if optimum is not None:
            assert result["bound"] == problem.objective(result["solution"]) == optimum
        assert (result["reason"], result["share_done"]) == ("proved", 1)
        seen.add((problem.maximize, result["status"]))
    assert len(seen) == 4


@pytest.mark.parametrize("gap", [{"absolute_gap": 15}, {"relative_gap": 0.5}])
def test_a_gap_is_kept_and_the_bound_stays_true(gap):
    reasons = set()
    for seed in range(12):
        problem = Choice(seed, 10)
        result, optimum = inline(problem, **gap).result, problem.brute_force()
        if optimum is not None:
            low, high = sorted([result["bound"], result["objective"]])
            assert low <= optimum <= high
            assert high - low <= gap.get("absolute_gap", 0.5 * abs(result["objective"]))
            reasons.add(result["reason"])
    assert "gap" in reasons


def test_an_integral_objective_prunes_more_and_forgives_rounding():
    class Loose(Choice):
        slack = 0.9

        def bound(self, node):
            return super().bound(node) + (self.slack if self.maximize else -self.slack)

    def search(integral, slack):
        problem = Loose(3, 12)
        problem.integral, problem.slack = integral, slack
        result = inline(problem).result
        assert result["objective"] == problem.brute_force()
        return result["nodes"]

    assert search(True, 0.9) == search(True, -1e-9) < search(False, 0.9)


@pytest.mark.parametrize("limit", [1, 300, 1500])
def test_a_node_limit_stops_the_search_and_a_resume_finishes_it(limit):
    problem = Blind(2, 10)
    outcome = inline(problem, node_limit=limit)
    assert (outcome.status, outcome.result["reason"]) == ("stopped", "node_limit")
    assert outcome.result["status"] in ("feasible", "unknown")
    assert limit <= outcome.result["nodes"] <= 2 * limit
    assert outcome.result["share_done"] == pytest.approx(outcome.result["nodes"] / 2047, abs=0.01)
    result = mwpy.resume(outcome.run_dir, progress=False).result
    assert (result["objective"], result["nodes"]) == (problem.brute_force(), 2047)


def test_pruned_tasks_count_as_done(monkeypatch):
    class Decoy(Blind):
        """The first solution prunes the half of the tree that is waiting."""

        def bound(self, node):
            return 0 if node[:1] == (1,) else -1

        def solution(self, node):
            return node if len(node) == self.size else None

        def objective(self, solution):
            return 0

    problem = Decoy(0, 16)
    problem.maximize = False
    monkeypatch.setattr("mwpy.search.worker._STEP_SECONDS", 0)
    monkeypatch.setattr("mwpy.search.SearchWorker.should_yield", lambda self: True)
    outcome = inline(problem, node_limit=60)
    assert 0.5 <= outcome.result["share_done"] < 0.51


def test_a_time_limit_is_a_reason_and_not_a_status():
    outcome = inline(Blind(3, 60), time_limit=0.1)
    assert (outcome.status, outcome.result["reason"]) == ("stopped", "time_limit")
    assert outcome.result["status"] in ("feasible", "unknown")


def test_a_starting_incumbent_is_checked_and_prunes():
    cold = inline(Choice(3, 12)).result
    warm = inline(Choice(3, 12), incumbent=cold["solution"]).result
    assert (warm["status"], warm["solution"]) == ("optimal", cold["solution"])
    assert warm["nodes"] < cold["nodes"]
    assert "out of range" in inline(Choice(3, 12), incumbent=(0,) * 12).error


def test_an_infinite_objective_is_unbounded():
    class Endless(Blind):
        def objective(self, solution):
            return self.bound(solution)

    assert inline(Endless(3)).result["status"] == "unbounded"


class Named(NamedTuple):
    bits: tuple


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    bits: tuple


@pytest.mark.parametrize("form", [Named, Frozen])
def test_nodes_keep_their_type_through_evictions_and_restarts(form):
    class Wrapped(Choice):
        def root(self):
            return form(())

        def bound(self, node):
            return super().bound(node.bits)

        def branch(self, node):
            return map(form, super().branch(node.bits))

        def solution(self, node):
            return super().solution(node.bits)

    result = mwpy.testing.check_app(Wrapped, [3, 12], seeds=1)
    assert result["objective"] == Choice(3, 12).brute_force()


class Named(NamedTuple):
    value: int


@pytest.mark.parametrize(
    ("methods", "complaint"),
    [
        ({"bound": lambda self, node: None}, "bound must return a number, not None"),
        ({"bound": lambda self, node: math.nan}, "bound must return a number, not nan"),
        ({"bound": lambda self, node: -999 if self.maximize else 999}, "bound is wrong"),
        ({"branch": lambda self, node: None}, "branch returned None"),
        ({"branch": lambda self, node: [[*node, 0]] * 2}, "must make new nodes"),
        ({"branch": lambda self, node: 3}, "branch returned 3; return a list"),
        ({"branch": lambda self, node: [node]}, "must make new nodes"),
        ({"root": lambda self: threading.Lock(), "bound": Blind.bound}, "lock"),
        (
            {"solution": lambda self, node: Named(7), "objective": lambda self, s: s.value}
            | {"bound": Blind.bound},
            "arrives as a plain one",
        ),
    ],
)
def test_a_mistake_is_explained_and_proves_nothing(methods, complaint):
    outcome = inline(type("Mistaken", (Choice,), methods)(3))
    assert outcome.status == "failed"
    assert complaint in outcome.error
    assert outcome.result["status"] == "unknown"


def test_bad_input_is_refused():
    with pytest.raises(mwpy.UsageError, match="an instance"):
        solve(Choice)
    with pytest.raises(mwpy.UsageError, match="relative gap"):
        inline(Choice(1), relative_gap=1)
    with pytest.raises(mwpy.UsageError, match="Half must define branch, objective"):
        methods = {name: vars(Choice)[name] for name in ("root", "bound", "solution")}
        mwpy.run(type("Half", (Problem,), methods))
    with pytest.raises(mwpy.UsageError, match=r"needs `def bound\(self, node\)`"):
        inline(type("Short", (Choice,), {"bound": lambda node: 0})(1))
    with pytest.raises(mwpy.UsageError, match="missing a required argument: 'seed'"):
        mwpy.run(Choice, transport="inline")
    locked = Choice(1)
    locked.lock = threading.Lock()
    with pytest.raises(mwpy.UsageError, match="cannot be sent to workers"):
        inline(locked)
    assert not list(Path("mwpy-runs").iterdir())


@pytest.mark.slow
def test_real_workers_and_the_command_line(shell):
    first = solve(Blind(3, 14), workers=2, node_limit=6000, run_dir=shell.run_dir)
    assert first.status == "stopped"
    assert shell.resume().outcome()["result"]["objective"] == Choice(3, 14).brute_force()
    command = shell.mwpy("run", f"{__file__}:Choice", 3, 12, "--json", "--absolute-gap", 0.5)
    assert command.outcome()["result"]["objective"] == Choice(3, 12).brute_force()


@pytest.mark.parametrize("offset", [2**70 - 1000, 10**400])
def test_a_gap_on_a_large_integer_is_exact(offset):
    problem = Choice(3, 8, offset=offset)
    result, optimum = inline(problem, absolute_gap=1.0).result, problem.brute_force()
    low, high = sorted([result["bound"], result["objective"]])
    assert low <= optimum <= high == low + 1


WITH_AN_ENUM = """
import enum, mwpy.search
class Mode(enum.Enum):
    ALL, FEW = 1, 2
class Pick(mwpy.search.Problem):
    def __init__(self): self.mode = Mode.ALL
    def root(self): return 0
    def bound(self, node): return 0
    def branch(self, node): return [] if node else [1, 5] if self.mode is Mode.ALL else [5]
    def solution(self, node): return node or None
    def objective(self, solution): return solution
if __name__ == "__main__":
    print(mwpy.search.solve(Pick(), workers=1).result["objective"])
"""


@pytest.mark.parametrize("words", [["pick.py"], ["-c", WITH_AN_ENUM]], ids=["script", "notebook"])
def test_an_attribute_keeps_its_class_on_the_workers(shell, words):
    Path("pick.py").write_text(WITH_AN_ENUM)
    command = shell.start(sys.executable, *words)
    assert (command.wait(), command.stdout.strip()) == (0, "1"), command.stderr


def test_a_resume_keeps_the_problem_whose_file_has_changed():
    class FromFile(Blind):
        def __init__(self, name):
            super().__init__(Path(name).read_text(), 10)

    Path("seed").write_text("2")
    options = {"transport": "inline", "progress": False}
    first = mwpy.run(FromFile, ["seed", "--node-limit", 5], **options)
    Path("seed").write_text("4")
    assert Choice(2, 10).brute_force() != Choice(4, 10).brute_force()
    result = mwpy.resume(first.run_dir, FromFile, **options).result
    assert (result["status"], result["objective"]) == ("optimal", Choice(2, 10).brute_force())
