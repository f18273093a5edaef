import csv
import math
import signal
import sys

import numpy as np
import pytest

import mwpy
from mwpy_apps.integer import hooks
from mwpy_apps.mip import hooks as mip_hooks
from mwpy_apps.mip.hooks import MipWorker, MixedInteger
from tests.apps.integer.samples import (
    INLINE,
    INSTANCES,
    build,
    by_highs,
    market_split,
    near,
    needs_instances,
    random_model,
    write,
)
from tests.support.processes import wait_until

both_ways = pytest.mark.parametrize("way", [[], ["--race", 0]], ids=["race", "tree"])


def solve(*argv, master=MixedInteger, **options):
    return mwpy.run(master, argv, **INLINE, **options).result


def least_miss(model, width):
    """The optimum of a market split, by trying every subset."""
    matrix = np.zeros((model.height, model.width), np.int16)
    matrix[model.rows, model.columns] = model.values
    misses = -model.row_lower.astype(np.int16)[:, None]
    for column in range(width):
        misses = np.hstack([misses, misses + matrix[:, [column]]])
    return np.abs(misses).sum(axis=0).min()


@both_ways
@pytest.mark.parametrize("seed", range(8))
def test_a_random_model_agrees_with_highs(seed, way):
    model, sign = random_model(seed, 4 + seed, mixed=True), (-1) ** seed
    result = solve(write("a.mps", model, maximize=sign < 0), *way)
    optimum = by_highs(model)
    assert result["status"] == ("optimal" if optimum < math.inf else "infeasible")
    assert result["bound"] == near(sign * optimum)
    if optimum < math.inf:
        x = np.array(list(result["solution"].values()), float)
        assert model.fault(x) is None
        assert sign * result["objective"] == near(model.objective(x)) == near(optimum)


CASES = {
    "an LP": ("max\n x + y\nst\n 2 x + y <= 3\n x + 2 y <= 2\nend", "optimal", 5 / 3),
    "an infeasible LP": ("min\n x\nst\n x + y <= -1\nend", "infeasible", None),
    "an unbounded LP": ("max\n x\nst\n x - y <= 1\nend", "unbounded", math.inf),
    "unbounded": ("min\n - x\nst\n 2 x - 3 y = 1\ngeneral\n x y\nend", "unbounded", -math.inf),
    "a ray, but no solution": (
        "min\n - z\nst\n 3 x + 5 y = 7\n z - x >= 0\ngeneral\n x y\nend",
        "infeasible",
        None,
    ),
    "no rows": ("max\n x + 1\nst\nbounds\n x <= 2.5\ngeneral\n x\nend", "optimal", 3),
    "no objective": ("min\nst\n 3 x + 5 y = 8\ngeneral\n x y\nend", "optimal", 0),
    "no whole value": ("min\n x\nst\nbounds\n .2 <= x <= .8\ngeneral\n x\nend", "infeasible", None),
    "semicontinuous": (
        "min\n x + 3 y\nst\n x + y >= 1\nbounds\n 5 <= x <= 9\nsemi\n x\nend",
        "optimal",
        3,
    ),
}


@both_ways
@pytest.mark.parametrize("case", CASES)
def test_each_kind_of_model_gets_its_status(tmp_path, case, way):
    text, status, objective = CASES[case]
    (tmp_path / "a.lp").write_text(text)
    result = solve("a.lp", *way)
    assert (result["status"], result["objective"]) == (status, near(objective))


def test_the_solution_is_named_and_written(tmp_path):
    (tmp_path / "a.lp").write_text("max\n 3 a + b\nst\n 2 a + b <= 4.5\ngeneral\n a\nend")
    assert solve("a.lp", "--sol", "a.sol")["solution"] == {"a": 2, "b": 0.5}
    assert (tmp_path / "a.sol").read_text() == "=obj= 6.5\na 2\nb 0.5\n"


def test_the_master_refuses_a_solution_that_breaks_a_row():
    master = MixedInteger()
    master.instance = hooks.Instance(build([-1, -1], [1, 1], 0, 1, 0, np.inf), ["x", "y"])
    with pytest.raises(ValueError, match="row 0 is above"):
        master.evaluate({"x": np.ones(2), "ray": None})
    with pytest.raises(ValueError, match="ray"):
        master.evaluate({"x": np.zeros(2), "ray": np.ones(2)})


@both_ways
def test_a_gap_ends_a_hard_search(way):
    model = market_split(0, 5, 40)
    model = type(model)(**model.pack() | {"offset": 1000.0})
    result = solve(write("a.mps", model), "--gap", 0.1, *way)
    assert (result["status"], result["reason"]) == ("optimal", "gap")
    assert 0.9 * result["objective"] - 1e-9 <= result["bound"] <= 1000


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--gap", 5], "for 1%, give 0.01"),
        (["--race", -1], "--race"),
        (["--sol", "nowhere/a.sol"], "cannot write"),
        (["--sol", "a.mps"], "the model itself"),
    ],
)
def test_a_bad_option_is_refused(words, cause):
    with pytest.raises(mwpy.UsageError, match=cause):
        solve(write("a.mps", market_split(0, 1, 3)), *words)


class Restless(MipWorker):
    def should_yield(self):
        super().should_yield()
        return True


class Brief(MixedInteger):
    worker_class, node_limit = Restless, 1


def test_a_lone_worker_leaves_the_race_for_the_tree(monkeypatch):
    monkeypatch.setattr(mip_hooks, "_LEAD_SECONDS", 0.05)
    model, kinds = market_split(1, 3, 18), set()

    class Watched(MixedInteger):
        worker_class = Restless

        def act_on_report(self, report):
            kinds.update(report)
            super().act_on_report(report)

    result = solve(write("a.mps", model), master=Watched)
    assert (result["status"], result["objective"]) == ("optimal", near(least_miss(model, 18)))
    assert kinds >= {"lead", "dive", "prepared", "pseudocosts"}


def test_a_stopped_run_has_a_true_bound_and_resumes_in_its_own_format(monkeypatch):
    model = market_split(2, 4, 20)
    stopped = solve(write("a.mps", model), "--race", 0, master=Brief, run_dir="run")
    assert stopped["status"] in ("feasible", "unknown")
    assert -1e-5 < stopped["bound"] <= least_miss(model, 20)
    with monkeypatch.context() as patch:
        patch.setattr(hooks, "FORMAT", 2)
        with pytest.raises(mwpy.UsageError, match="in format 1"):
            mwpy.resume("run")
    assert mwpy.resume("run").result["objective"] == near(least_miss(model, 20))


@pytest.mark.slow
def test_a_proof_outlives_an_eviction_and_a_killed_master(shell):
    model = market_split(3, 5, 26)
    options = "--workers", 0, "--task-grain", 0.05, "--checkpoint-interval", 0.05, "--race", 0.2
    master = shell.run("mip", write("a.mps", model), *options)
    evicted, _ = shell.worker(), shell.worker()

    def nodes():
        return figures(shell).get("nodes", 0)

    wait_until(lambda: nodes() > 10_000, "the tree", 120)
    evicted.popen.send_signal(signal.SIGTERM)
    evicted.wait()
    assert master.popen.poll() is None
    master.kill()
    outcome = shell.resume("--workers", 1).outcome(seconds=120)
    assert outcome["stats"]["restarts"] == 1
    result = outcome["result"]
    assert (result["status"], result["objective"]) == ("optimal", near(least_miss(model, 26)))


def test_the_master_and_a_race_do_without_numba(shell):
    write("a.mps", market_split(0, 1, 3))
    script = "import sys, mwpy; mwpy.run('mip', ['a.mps'], transport='inline')"
    script += "; sys.exit('numba' in sys.modules)"
    assert shell.start(sys.executable, "-c", script).wait() == 0


@pytest.mark.slow
@needs_instances
@both_ways
@pytest.mark.parametrize(
    "name", ["p0033.mps.gz", "flugpl.mps.gz", "egout.mps.gz", "exmip1.mps", "MANN_a9.clq.lp"]
)
def test_a_public_model_has_its_published_optimum(name, way):
    with open(INSTANCES / "optima.csv") as file:
        [optimum] = [row["optimum"] for row in csv.DictReader(file) if row["file"] == f"mip/{name}"]
    assert solve(INSTANCES / "mip" / name, *way)["objective"] == near(float(optimum))
