import math

import numpy as np
import pytest

from mwpy_apps.integer import highs
from mwpy_apps.mip.cuts import Rounder, strengthened
from mwpy_apps.mip.presolve import Presolve
from mwpy_apps.mip.race import Racer
from mwpy_apps.mip.rays import find_ray, is_ray
from tests.apps.integer.samples import (
    all_solutions,
    build,
    by_highs,
    checker,
    market_split,
    near,
    random_model,
)
from tests.support.processes import wait_until


@pytest.fixture(autouse=True)
def _one_thread():
    highs.release_threads()


def test_cuts_raise_the_bound_and_keep_every_solution():
    raised = 0
    for seed in range(25):
        model = random_model(seed, 6, mixed=False)
        stronger, value = strengthened(model, math.inf, 10)
        assert np.array_equal(all_solutions(stronger), all_solutions(model))
        raised += value > highs.solve(model.relaxed()).bound + 1e-3
    assert raised >= 8


def test_cuts_keep_the_optimum_of_a_mixed_model():
    for seed in range(10):
        model = random_model(seed, 9, mixed=True)
        assert by_highs(strengthened(model, math.inf, 10)[0]) == near(by_highs(model))


def test_a_cut_is_valid_whatever_the_multipliers():
    random, made = np.random.default_rng(0), 0
    for seed in range(100):
        model = random_model(seed, 5, mixed=False)
        rounder = Rounder(model, random.uniform(model.lower, model.upper))
        if cut := rounder.cut(random.normal(size=model.height)):
            assert (all_solutions(model) @ cut.entries >= cut.floor).all()
            made += 1
    assert made > 50


def test_a_presolved_optimum_is_restored_to_the_original_one():
    reduced = 0
    for seed in range(15):
        model = random_model(seed, 12, mixed=True)
        presolve = Presolve(model)
        reduced += presolve.model is not model
        if (x := highs.solve(presolve.model).x) is not None:
            restored = Presolve(model).restored(x, presolve.model.digest())
            assert checker(model)(restored)[0] == near(by_highs(model))
    assert reduced > 5


def test_a_solution_of_another_presolve_is_refused():
    with pytest.raises(RuntimeError, match="highspy"):
        Presolve(market_split(0, 1, 3)).restored(np.zeros(5), market_split(1, 1, 3).digest())


def test_a_ray_is_found_only_where_there_is_one():
    def wedge(slope):
        return build([-1, 0], [slope, -1], -np.inf, 1, 0, [np.inf, np.inf if slope > 1 else 0])

    assert is_ray(wedge(3), find_ray(wedge(3)))
    assert not is_ray(wedge(3), np.array([1.0, 1.0]))
    assert find_ray(wedge(1e-8)) is None  # Within HiGHS's tolerance, x could grow for ever.


def finish(racer):
    found = []
    while not racer.finished:
        found += racer.watch(1)
    return found


def test_a_racer_has_a_true_bound_as_it_goes_and_can_be_cancelled():
    model = market_split(0, 5, 40)
    racer = Racer(model, {}, checker(model))
    [(objective, _)] = wait_until(lambda: racer.watch(0.01))
    wait_until(lambda: racer.watch(0.01) is not None and racer.bound > -math.inf)
    racer.cancel()
    finish(racer)
    assert racer.bound < 1e-6 < objective


def test_a_false_infeasible_from_presolve_is_overruled(monkeypatch):
    solve, model = highs.solve, build([1, 2], [1, 1], 1, 2)

    def buggy(model, options, *rest):
        wrong = highs.Verdict(highs.Status.kInfeasible, math.inf, None)
        return solve(model, options) if options.get("presolve") == "off" else wrong

    monkeypatch.setattr(highs, "solve", buggy)
    racer = Racer(model, {}, checker(model))
    assert finish(racer)[-1][0] == racer.bound == 1
