import dataclasses
import itertools
import math
import sys
import threading
from unittest import mock

import numpy as np
import pytest

import mwpy
from mwpy.search.tolerances import Pruning
from mwpy.search.worker import Subtrees
from mwpy_apps.integer import highs, hooks
from mwpy_apps.mip import nodes, race
from mwpy_apps.mip.hooks import MipWorker, MixedInteger
from tests.apps.integer.mishaps import Unlucky, survive
from tests.apps.integer.samples import (
    INLINE,
    build,
    by_highs,
    dense,
    market_split,
    near,
    needs_instances,
    published,
    random_model,
    write,
)


@pytest.fixture
def _never_small(monkeypatch):
    """So that HiGHS and the tree get the models that the exact search would."""
    monkeypatch.setattr("mwpy_apps.integer.exact_search._SMALL_SIDE", 0)


@pytest.fixture(params=["exact", "race", "tree"])
def way(request):
    if request.param != "exact":
        request.getfixturevalue("_never_small")
    return ["--race", 0] if request.param == "tree" else []


def solve(*argv, master=MixedInteger, **options):
    return mwpy.run(master, argv, **INLINE, **options).result


def least_miss(model, width):
    """The optimum of a market split, by trying every subset."""
    matrix = dense(model).astype(np.int16)

    def sums(columns):
        table = np.zeros((model.height, 1), np.int16)
        for column in columns:
            table = np.hstack([table, table + matrix[:, [column]]])
        return table

    misses = sums(range(15)) - model.row_lower.astype(np.int16)[:, None]
    return min(
        np.abs(misses + rest[:, None]).sum(axis=0).min() for rest in sums(range(15, width)).T
    )


def test_behind_a_relay_no_step_searches_a_root_that_the_master_has_not_published():
    class Stepping(MipWorker):
        def should_yield(self):
            return True

    model, worker, task = market_split(0, 3, 20), Stepping(), Subtrees([nodes.root()])
    worker._mwpy = mock.Mock(published={}, steps_left=None, **{"leave_interim.return_value": True})
    kernel = {"model": model.pack(), "race": 0}
    worker.unpack_worker_init_data({"pruning": Pruning(math.inf, 0, 0), "kernel": kernel})
    worker._mwpy_execute_in_steps(task)
    assert task.open_nodes == [nodes.whole_box()] and nodes.PREPARED in task.report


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


@pytest.mark.parametrize(
    "way",
    ["exact", *(pytest.param(each, marks=pytest.mark.slow) for each in ("race", "tree"))],
    indirect=True,
)
def test_open_bounds_and_badly_scaled_rows_get_the_right_status(way):
    statuses = set()
    for seed in range(14):
        random, model = np.random.default_rng(seed), random_model(seed, 6, mixed=False)
        model.lower[random.random(6) < 0.2] = -np.inf
        model.upper[random.random(6) < 0.4] = np.inf
        model.kinds[random.random(6) < 0.4] = 0
        if by_highs(dataclasses.replace(model, cost=0 * model.cost)) == math.inf:
            expected = "infeasible", None
        elif highs.solve(model.relaxed()).status != highs.Status.kOptimal:
            expected = "unbounded", -math.inf
        else:
            expected = "optimal", near(by_highs(model))
        scales = 10.0 ** random.integers(-2, 5, model.height)
        model.values[:] *= scales[model.rows]
        model.row_lower[:], model.row_upper[:] = model.row_lower * scales, model.row_upper * scales
        result = solve(write("a.mps", model), *way)
        assert (result["status"], result["objective"]) == expected, seed
        statuses.add(result["status"])
    assert statuses == {"optimal", "infeasible", "unbounded"}


def test_highs_takes_over_a_subproblem_that_resists_the_dive(monkeypatch):
    monkeypatch.setattr("mwpy_apps.mip.branch_and_cut._LONGEST_PATIENCE", 0)
    monkeypatch.setattr("mwpy_apps.mip.branch_and_cut._FIRST_REST", 0)
    monkeypatch.setattr("mwpy_apps.mip.root._SEARCHES", 0)
    monkeypatch.setattr("mwpy.search.worker._STEP_SECONDS", 0)
    model = market_split(0, 2, 15)
    result = solve(write("a.mps", model), "--race", 0)
    assert (result["status"], result["objective"]) == ("optimal", near(least_miss(model, 15)))
    assert result["nodes"] < 10  # The root is solved several times as it is prepared.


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
    "semicontinuous, and large": (
        "min\n x + 1e6 y\nst\n x + 3e5 y >= 2e5\nbounds\n 5 <= x <= 9e5\nbin\n y\nsemi\n x\nend",
        "optimal",
        2e5,
    ),
    "semi-integer, and negative": (
        "min\n x + y\nst\n 2 x >= -9\n y >= -1\nbounds\n -7 <= x <= -2\n -7 <= y <= -2\n"
        "general\n x\nsemi\n x y\nend",
        "optimal",
        -4,
    ),
}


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
        master.evaluate({"x": np.zeros(2), "ray": [1, 1]})


@pytest.mark.parametrize("way", ["race", "tree"], indirect=True)
def test_a_gap_ends_a_hard_search(way):
    model = dataclasses.replace(market_split(0, 5, 40), offset=1000.0)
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


@pytest.mark.usefixtures("_never_small")
def test_a_task_yields_while_highs_is_at_a_long_lp(monkeypatch):
    yielded, run = threading.Event(), race.Racer._run
    monkeypatch.setattr(race.Racer, "_run", lambda *words: yielded.wait(60) and run(*words))

    class Releasing(MixedInteger):
        worker_class = Restless

        def act_on_report(self, report):
            super().act_on_report(report)
            yielded.set()

    model = build([1, 2], [2, 1], 1, 2, kinds=0)
    assert solve(write("a.mps", model), "--race", 0, master=Releasing)["objective"] == 0.5


@pytest.mark.usefixtures("_never_small")
def test_an_lp_that_highs_fails_on_is_solved_without_it(monkeypatch):
    monkeypatch.setattr(highs, "solve", lambda *_: highs.Verdict(None, -math.inf, None))
    result = solve(write("a.mps", build([1, 2], [2, 1], 1, 2, kinds=0)))
    assert (result["status"], result["objective"]) == ("optimal", 0.5)


def test_a_stopped_run_has_a_true_bound_and_resumes_in_its_own_format(monkeypatch):
    model = market_split(2, 4, 20)
    with monkeypatch.context() as patch:
        patch.setattr("mwpy.search.worker._STEP_SECONDS", 0)
        stopped = solve(write("a.mps", model), "--race", 0, master=Brief, run_dir="run")
    assert stopped["status"] in ("feasible", "unknown")
    assert -1e-5 < stopped["bound"] <= least_miss(model, 20)
    with monkeypatch.context() as patch:
        patch.setattr(hooks, "FORMAT", 1)
        with pytest.raises(mwpy.UsageError, match="in format 2"):
            mwpy.resume("run")
    assert mwpy.resume("run").result["objective"] == near(least_miss(model, 20))


class UnluckyMip(Unlucky, MixedInteger):
    seconds_before_pool = 0  # Or the master would settle it alone.


@pytest.mark.slow
def test_a_proof_outlives_lost_workers_and_a_killed_master(shell):
    model = market_split(3, 5, 29)
    result = survive(shell, f"{__name__}:UnluckyMip", write("a.mps", model), "--race", 0.2)
    assert (result["status"], result["objective"]) == ("optimal", near(least_miss(model, 29)))


@pytest.mark.parametrize("width", [3, 15], ids=["exact", "highs"])
def test_the_master_and_a_race_do_without_numba(shell, width):
    write("a.mps", market_split(0, 1, width))
    script = "import sys, mwpy; from mwpy_apps.mip.hooks import MixedInteger"
    script += "; MixedInteger.seconds_before_pool = 0"
    script += "; mwpy.run(MixedInteger, ['a.mps'], transport='inline')"
    script += "; sys.exit('numba' in sys.modules)"
    assert shell.start(sys.executable, "-c", script).wait() == 0


@pytest.mark.slow
@needs_instances
@pytest.mark.parametrize(
    ("name", "words"),
    [
        *((name, []) for name in ["bell5", "boeing2", "dsbmip", "gesa2", "stein27_inf"]),
        *itertools.product(
            ["p0033", "flugpl", "egout", "exmip1", "gr4x6", "MANN_a9", "stein27_inf", "dcmulti"],
            [["--race", 0]],
        ),
    ],
)
def test_a_public_model_has_its_published_optimum(name, words):
    path, optimum = published(f"mip/{name}.")
    result = solve(path, *words)
    assert result["status"] == ("infeasible" if optimum is None else "optimal")
    assert result["objective"] == near(optimum)
