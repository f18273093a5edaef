from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from mwpy_apps.stochastic.highs import StageLp
from tests.apps.stochastic.models import assert_solves, newsvendor, random_model, write_files
from tests.apps.stochastic.pool import Pool

SECTIONS = ["INDEP", "BLOCKS", "SCENARIOS"]


def solve_many(seeds, periods, section, **shape):
    statuses = Counter()
    for seed in seeds:
        model = random_model(seed, periods, section, **shape)
        pool = Pool(model.write(), "--clusters", [1, 3, 500][seed % 3], seed=seed)
        statuses[assert_solves(model, pool.finish(restarts=0.05))] += 1
    return statuses


@pytest.mark.parametrize("section", SECTIONS)
@pytest.mark.parametrize("periods", [2, 3, 4])
def test_decomposition_agrees_with_the_extensive_form(periods, section):
    assert solve_many(range(12 // periods), periods, section, fan=2)["optimal"]


@pytest.mark.parametrize("periods", [2, 3])
def test_incomplete_recourse_and_open_bounds_give_every_status(periods):
    statuses = solve_many(range(10), periods, "SCENARIOS", recourse=0, boxed=0.4)
    assert statuses.keys() == {"optimal", "infeasible", "unbounded"}


@pytest.mark.slow
@pytest.mark.parametrize("section", SECTIONS)
@pytest.mark.parametrize(
    ("periods", "shape"),
    [
        (2, {"fan": 20, "recourse": 0.8, "width": 6}),
        (2, {"recourse": 0, "boxed": 0.3, "scale": 1e4}),
        (3, {"recourse": 0.5, "boxed": 0.5, "width": 6, "fan": 2, "scale": 0.01}),
        (4, {"recourse": 0.8, "fan": 2}),
    ],
)
def test_many_more_programs(periods, shape, section):
    assert solve_many(range(100, 120), periods, section, **shape)["optimal"]


def test_many_scenarios_share_bases_after_a_warm_up():
    demands = range(1, 401)
    pool = Pool(newsvendor(demands))
    assert pool.study.record.phase == "warm-up"
    result = pool.finish()
    best = min(order - 3 * np.minimum(order, demands).mean() for order in demands)
    assert (result["status"], result["objective"]) == ("optimal", pytest.approx(best))
    assert result["solution"] == {"ORDER": pytest.approx(267)}


def test_a_rare_scenario_that_no_warm_up_sees_still_constrains_the_solution():
    core = newsvendor(range(1, 201), chances=[1e-9, *[1 / 199] * 199])
    Path(core).write_text(Path(core).read_text().replace("L STOCK", "E STOCK"))  # Sell it all.
    assert Pool(core).finish()["solution"] == {"ORDER": pytest.approx(1)}


@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_the_unit_of_the_variables_does_not_matter(unit):
    result = Pool(newsvendor([unit * demand for demand in (10, 20, 30, 40)])).finish()
    assert (result["status"], result["objective"]) == ("optimal", pytest.approx(-37.5 * unit))


def test_a_ray_is_not_unbounded_if_a_scenario_is_infeasible():
    core = "ROWS\n N Z\n G A\n L B\nCOLUMNS\n X Z -1 A 1\n Y B 1\n"
    for rhs, status in (1, "unbounded"), (-1, "infeasible"):
        stoch = f"INDEP DISCRETE\n RHS B 2 0.5\n RHS B {rhs} 0.5\n"
        path = write_files(core, "PERIODS\n X A T1\n Y B T2\n", stoch)
        assert Pool(path).finish()["status"] == status


def test_new_points_start_while_one_task_is_held_back():
    pool = Pool(newsvendor(range(1, 101)))
    held, search = pool.open.pop(), pool.study.search
    while pool.open:
        pool.step()
    assert held.number in search.basket
    assert pool.result()["status"] == "optimal"
    assert pool.result()["candidates"] > 3


def test_the_bounds_enclose_the_optimum_throughout_and_idle_cuts_go():
    model = random_model(15, 2, "INDEP", recourse=1, boxed=1, width=12, fan=8)
    (_, optimum), pool, counts = model.solve(), Pool(model.write()), []
    while pool.open:
        pool.step()
        counts.append(len(pool.study.search.cuts))
        best, bound = pool.study.bounds()
        assert best is None or model.sense * (best - optimum) >= -1e-7
        assert bound is None or model.sense * (optimum - bound) >= -1e-7
    assert pool.result()["status"] == "optimal"
    assert min(np.diff(counts)) < 0


@pytest.mark.parametrize("periods", [2, 3])
@pytest.mark.parametrize("part", [0, 1], ids=["solution", "duals"])
def test_wrong_answers_from_highs_are_caught(monkeypatch, periods, part):
    honest, rng = StageLp._solution, np.random.default_rng(1)
    lied_last = set()

    def sometimes_wrong(lp):
        answer = honest(lp)
        if lp in lied_last or rng.random() < 0.7:
            lied_last.discard(lp)
        else:
            lied_last.add(lp)
            answer[part][:] *= 0.5
        return answer

    monkeypatch.setattr(StageLp, "_solution", sometimes_wrong)
    for seed in range(3):
        model = random_model(seed, periods, "BLOCKS", recourse=1, boxed=1)
        assert_solves(model, Pool(model.write()).finish())


def test_a_solver_that_calls_everything_infeasible_proves_nothing(monkeypatch):
    honest = StageLp._run

    def naysayer(lp, *limit):
        status = honest(lp, *limit)
        return status if lp._clusters else type(status).kInfeasible

    monkeypatch.setattr(StageLp, "_run", naysayer)
    monkeypatch.setattr("mwpy_apps.stochastic.checks.Proof.reaches", lambda *_: np.False_)
    result = Pool(newsvendor([1, 2])).finish()
    assert (result["status"], result["objective"]) == ("optimal", -2.5)
