import os
import random
import signal
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import mwpy
from mwpy_apps.knapsack.hooks import Knapsack
from mwpy_apps.knapsack.instance import Instance
from tests.apps.knapsack.cases import KINDS, brute_force, by_capacities, generate, plain_text
from tests.support.processes import REPOSITORY, wait_until


class Pausing(Knapsack):
    node_limit = 400_000


class Dying(Knapsack):
    """Is killed, once, when several tasks have come back."""

    completed = 0

    def act_on_completed_task(self, task):
        super().act_on_completed_task(task)
        self.completed += 1
        if self.completed == 4 and not Path("died").exists():
            Path("died").touch()
            os.kill(os.getpid(), signal.SIGKILL)


def run(text, *arguments, master_class=Knapsack, **options):
    Path("items").write_text(text)
    options |= {"transport": "inline", "progress": False}
    return mwpy.run(master_class, ["items", *arguments], **options)


def answer(result):
    return result["status"], result["objective"], result["bound"]


def subset_sum(count):
    """An instance that no bound shortens, and its optimum by meeting in the middle."""
    rng = random.Random(count)
    weights = [rng.randint(10**16, 10**17) for _ in range(count)]
    capacity, halves = sum(weights) // 2, []
    for half in (weights[::2], weights[1::2]):
        sums = np.zeros(1, np.int64)
        for weight in half:
            sums = np.concatenate((sums, sums + weight))
        halves.append(np.sort(sums[sums <= capacity]))
    left, right = halves
    best = left + right[right.searchsorted(capacity - left, side="right") - 1]
    return Instance(weights, weights, capacity), int(best.max())


@pytest.mark.parametrize(
    ("text", "objective", "solution"),
    [
        ("0 5\n", 0, []),
        ("2 5\n9 6\n9 7\n", 0, []),
        ("3 0\n4 0\n9 1\n2 0\n", 6, [0, 2]),
        (f"2 {10**30}\n4 1\n9 1\n", 13, [0, 1]),
        ("4 10\n99 11\n7 6\n5 5\n5 5\n", 10, [2, 3]),
        ("3 0.3\n0.1 0.1\n0.2 0.2\n0.29 0.25\n", 0.3, [0, 1]),
        (f"3 10\n{2**61 + 1} 6\n{2**60 + 1} 5\n{2**60 + 1} 5\n", 2**61 + 2, [1, 2]),
    ],
)
def test_edge_cases(text, objective, solution):
    result = run(text).result
    assert (*answer(result), result["solution"]) == ("optimal", objective, objective, solution)


def test_decimals_beyond_a_float_are_given_in_full():
    text = "profit,weight\n1000000000.000000001,1.5\n1000000000.000000002,1.5\n"
    result = run(text, "--capacity", "2").result
    assert (result["solution"], result["weight"]) == ([1], 1.5)
    assert result["exact_objective"] == "1000000000.000000002"


@pytest.mark.parametrize("kind", KINDS)
def test_runs_whose_tasks_yield_at_once(kind):
    small, large = generate(kind, 14, 10**17, seed=2), generate(kind, 100, 500, seed=2)
    for instance, optimum, most in [(small, brute_force, "16"), (large, by_capacities, "4096")]:
        result = run(plain_text(instance), "--max-states", most, task_grain=0.001).result
        assert answer(result) == ("optimal", optimum(instance), optimum(instance))
        assert instance.profit_of(result["solution"]) == result["objective"]


def test_stopped_runs_give_true_bounds_and_resume():
    instance, optimum = subset_sum(40)
    outcome = run(plain_text(instance), "--max-states", "8192", master_class=Pausing)
    stops = 0
    while outcome.status == "stopped":
        result, stops = outcome.result, stops + 1
        assert result["status"] == "feasible"
        assert instance.profit_of(result["solution"]) == result["objective"] <= optimum
        assert optimum <= result["bound"] <= instance.capacity
        outcome = mwpy.resume(outcome.run_dir, progress=False)
    assert stops > 0
    assert answer(outcome.result) == ("optimal", optimum, optimum)


@pytest.mark.slow
def test_a_killed_master_resumes(shell):
    instance, optimum = subset_sum(39)
    Path("items").write_text(plain_text(instance))
    options = ["--workers", 2, "--task-grain", 0.02, "--checkpoint-interval", 0.02]
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY)}
    app = "tests.apps.knapsack.test_runs:Dying"
    dying = shell.run(app, "items", "--max-states", 8192, *options, env=environment)
    wait_until(lambda: dying.descendants() is None or dying.popen.poll() is not None)
    assert dying.wait() == -signal.SIGKILL, dying.stderr
    result = shell.resume(env=environment).outcome()["result"]
    assert answer(result) == ("optimal", optimum, optimum)
    assert instance.profit_of(result["solution"]) == optimum


def test_a_resume_refuses_a_changed_file():
    text = plain_text(subset_sum(40)[0])
    outcome = run(text, "--max-states", "8192", master_class=Pausing)
    Path("items").write_text(text.replace("\n", "1\n", 1))
    with pytest.raises(mwpy.UsageError, match="changed"):
        mwpy.resume(outcome.run_dir, progress=False)


def test_a_total_is_left_out_in_every_part_of_a_run(monkeypatch, capsys):
    instance, optimum = subset_sum(36)
    rows = [f"item,{weight},{weight}" for weight in instance.weights]
    total = sum(instance.weights)
    text = "\n".join(["name,profit,weight", f"Total,{total},{total}", *rows])
    options = "--capacity", str(instance.capacity), "--max-states", "1024"
    monkeypatch.setattr(Pausing, "node_limit", 1)
    stopped = run(text, *options, master_class=Pausing, task_grain=0.001)
    assert (stopped.status, stopped.result["lines_left_out"]) == ("stopped", [2])
    assert "items: left out line 2 (totals" in capsys.readouterr().err
    result = mwpy.resume(stopped.run_dir, progress=False, task_grain=1).result
    assert result["objective"] == instance.profit_of(result["solution"]) == optimum


def test_decimal_tables_agree_with_exact_enumeration():
    rng = random.Random(0)

    def number():
        return Decimal(rng.choice([0, 1, 3, 10**9 + 1, rng.randrange(10**9)])).scaleb(scale)

    for _ in range(12):
        scale = rng.choice([-30, -9, -1, 0, 8])
        items = [(number(), number()) for _ in range(rng.randint(1, 7))]
        capacity = sum(weight for _, weight in items[::2]) * rng.choice([1, Decimal("0.9999999")])
        subsets = [(0, 0)]
        for profit, weight in items:
            subsets += [(p + profit, w + weight) for p, w in subsets if w + weight <= capacity]
        text = "profit,weight\n" + "".join(f"{profit},{weight}\n" for profit, weight in items)
        result = run(text, "--capacity", str(capacity), "--all-rows").result
        exact = Decimal(result.get("exact_objective", result["objective"]))
        assert (result["status"], exact) == ("optimal", max(subsets)[0]), text


def test_a_bad_file_gets_one_message_and_exit_code_2(shell):
    Path("items").write_text("2 6\n5 3\n7 x\n")
    command = shell.run("knapsack", "items")
    assert command.wait() == 2
    (message,) = command.stderr.splitlines()
    assert "items, line 3: the weight 'x' is not a number" in message


def test_a_small_instance_never_loads_the_compiler():
    Path("items").write_text(plain_text(generate("weak", 200, 1000, seed=0)))
    script = (
        "import sys, mwpy; from mwpy_apps.knapsack.hooks import Knapsack;"
        "outcome = mwpy.run(Knapsack, ['items'], transport='inline', progress=False);"
        "print(outcome.result['status'], outcome.result['nodes'] > 0, 'numba' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert printed.stdout.split() == ["optimal", "True", "False"], printed.stderr
