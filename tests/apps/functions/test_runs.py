"""What all the functions share: loading, the run directory, and where they can be called from."""

import importlib.util
import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize

import mwpy
import mwpy_apps
from mwpy_apps import milp
from tests.apps.functions.models import INLINE, is_feasible, market_split, packing
from tests.support.processes import REPOSITORY, wait_until

VARIABLES = os.environ | {"PYTHONPATH": str(REPOSITORY)}
EVERY_FUNCTION = """
from mwpy_apps import *
print(milp([-1], integrality=1, bounds=(0, 2.5), callback=lambda now: print(now.fun)).fun)
print(solve_knapsack([6, 5, 5], [6, 5, 5], 10, workers=1).objective)
print(quadratic_assignment([[0, 1], [2, 0]], [[0, 3], [4, 0]], workers=1).fun)
print(solve_symmetric([[1, 1, 0], [0, 1, 1], [1, 0, 1]], workers=1).objective)
print(covering_code(2, workers=1).objective)
print(two_stage([1], lambda rng: Scenario([3], [1], [1], lb=2), samples=2, replications=1).x[0])
"""


def test_importing_the_package_loads_no_solver(shell):
    code = "import sys, mwpy_apps; print(*{'numpy', 'scipy', 'highspy', 'mwpy'} & {*sys.modules})"
    command = shell.start(sys.executable, "-c", code)
    assert (command.wait(), command.stdout.strip()) == (0, "")


def test_no_function_has_the_name_of_a_module():
    for name in mwpy_apps.__all__:
        assert importlib.util.find_spec(f"mwpy_apps.{name}") is None
        assert getattr(mwpy_apps, name).__name__ == name and name in dir(mwpy_apps)


def test_a_directory_is_kept_only_if_it_was_named_or_the_run_can_go_on():
    assert milp(1).run_dir is None and not list(Path("mwpy-runs").iterdir())
    assert milp(1, run_dir="run").run_dir == Path("run").absolute()
    stopped = milp(**packing(0), time_limit=0, **INLINE)
    assert (stopped.status, stopped.x) == (1, None)
    assert milp(**packing(0), run_dir=stopped.run_dir).fun == milp(**packing(0)).fun


def test_a_directory_answers_for_its_own_instance_alone():
    model = {"c": [1, 2], "bounds": (0, 3), "constraints": ([[1, 1]], 2, 4), "run_dir": "run"}
    assert milp(**model).fun == milp(**model | {"c": np.float32([1, 2])}).fun == 2
    for change in {"c": [2, 1]}, {"bounds": (0, 1)}, {"integrality": 1}, {"constraints": None}:
        with pytest.raises(mwpy.UsageError, match="another instance"):
            milp(**model | change, accept_changes=True)
    with pytest.raises(mwpy.UsageError, match="holds a run of"):
        mwpy_apps.covering_code(2, run_dir="run")
    with pytest.raises(mwpy.UsageError, match="already holds a run"):
        milp(**model, or_resume=False)
    next(Path("run").glob("instance-*")).unlink()
    with pytest.raises(mwpy.UsageError):
        milp(**model | {"c": [2, 1]})


def test_a_run_that_ended_within_a_gap_does_not_answer_for_a_smaller_one():
    assert milp(**packing(0), options={"mip_rel_gap": 0.5}, run_dir="run").success
    with pytest.raises(mwpy.UsageError, match="gap"):
        milp(**packing(0), run_dir="run")


def test_a_run_goes_on_in_another_place_without_its_script(monkeypatch, tmp_path):
    Path("old").mkdir()
    monkeypatch.chdir("old")
    milp(**packing(0), time_limit=0, run_dir="run", **INLINE)
    monkeypatch.chdir(tmp_path)
    for name in "moved", "damaged", "called":
        shutil.copytree("old/run", name)
    shutil.rmtree("old")
    least = milp(**packing(0)).fun
    assert mwpy.resume("moved", progress=False).result["objective"] == least
    assert milp(**packing(0), run_dir="called").fun == least
    next(Path("damaged").glob("instance-*")).write_bytes(b"PK")
    with pytest.raises(mwpy.UsageError, match="instance"):
        mwpy.resume("damaged")


def test_ctrl_c_ends_the_caller_even_if_the_run_then_finishes():
    with pytest.raises(KeyboardInterrupt, match="run_dir="):
        milp(1, callback=lambda now: signal.raise_signal(signal.SIGINT))


def test_threads_can_solve_at_once():
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda seed: milp(**packing(seed)).fun, range(3)))
    assert found == pytest.approx([optimize.milp(**packing(seed)).fun for seed in range(3)])


@pytest.mark.slow
@pytest.mark.parametrize("words", [["script.py"], ["-c", EVERY_FUNCTION]], ids=["script", "prompt"])
def test_they_need_no_guard_and_no_file(shell, words):
    Path("script.py").write_text(EVERY_FUNCTION)
    command = shell.start(sys.executable, *words)
    assert command.wait(300) == 0, command.stderr
    assert [*map(float, command.stdout.split())] == pytest.approx([-2, -2, 10, 10, 2, 3, 2])


@pytest.mark.slow
def test_a_hard_model_goes_to_workers_and_survives_its_master(shell):
    code = (
        "from mwpy_apps import milp; from tests.apps.functions.models import market_split\n"
        "from mwpy_apps.functions.milp_hooks import Milp; Milp.seconds_before_pool = 0\n"
        "milp(**market_split(3, 25), run_dir='run', workers=1, checkpoint_interval=0.1)"
    )
    command = shell.start(sys.executable, "-c", code, env=VARIABLES)
    wait_until(lambda: list(Path("run/workers").glob("*.json")), "a worker")
    command.end_all()
    model, seen = market_split(3, 25), []
    found = milp(**model, run_dir="run", callback=seen.append)
    assert found.success and is_feasible(found.x, **model) and seen[-1].fun == found.fun
    assert found.fun == pytest.approx(optimize.milp(**model).fun, abs=1e-5)
    assert shell.resume().outcome()["stats"]["restarts"] == 1
