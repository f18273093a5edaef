import math

import numpy as np
import pytest

from mwpy_apps.integer import highs
from mwpy_apps.integer.tightening import implied_bounds, tightened
from mwpy_apps.mip.cuts import Rounder, strengthened
from mwpy_apps.mip.presolve import Presolve
from mwpy_apps.mip.race import Racer
from mwpy_apps.mip.rays import find_ray, is_ray
from tests.apps.integer.samples import (
    all_solutions,
    brute_force,
    build,
    by_highs,
    checker,
    market_split,
    near,
    random_model,
)
from tests.support.processes import wait_until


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
        rounder = Rounder(model, random.uniform(model.lower, model.upper), np.full(5, 2.0))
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
            assert presolve.model.objective(x) == near(by_highs(model))
    assert reduced > 5


def test_a_solution_of_another_presolve_is_refused():
    with pytest.raises(RuntimeError, match="highspy"):
        Presolve(market_split(0, 1, 3)).restored(np.zeros(5), market_split(1, 1, 3).digest())


def test_a_ray_is_found_only_where_there_is_one():
    def wedge(slope):
        return build([-1, 0], [slope, -1], -np.inf, 1, 0, [np.inf, np.inf if slope > 1 else 0])

    assert is_ray(wedge(3), find_ray(wedge(3)))
    assert not is_ray(wedge(3), [1, 1])
    assert not is_ray(wedge(3), [10**17 + 1, 3 * 10**17])
    assert find_ray(wedge(1e-8)) is None  # Within HiGHS's tolerance, x could grow for ever.


def finish(racer):
    found = []
    while not racer.finished:
        found += racer.watch(1)
    return found


def test_a_racer_has_a_true_bound_as_it_goes_and_can_be_cancelled():
    model = market_split(0, 5, 40)
    racer = Racer(model, {}, checker(model))
    [(objective, _), *_] = wait_until(lambda: racer.watch(0.01))
    wait_until(lambda: racer.watch(0.01) is not None and racer.bound > -math.inf)
    racer.cancel()
    finish(racer)
    assert racer.bound < 1e-6 < objective


@pytest.mark.parametrize(("width", "largest"), [(3, 1), (20, 1e7)], ids=["small", "badly scaled"])
def test_a_false_infeasible_of_highs_is_not_believed(monkeypatch, width, largest):
    wrong = highs.Verdict(highs.Status.kInfeasible, math.inf, None)
    monkeypatch.setattr(highs, "solve", lambda *_: wrong)
    model = build([1] * width, [1] * (width - 1) + [largest], 1, 1 + largest)
    racer = Racer(model, {}, checker(model))
    finish(racer)
    assert racer.bound == (1 if width == 3 else -math.inf)


def test_a_solution_makes_a_big_m_small_enough_for_highs():
    unit = np.eye(15)
    rows = np.block([[-1e9 * unit, unit], [0 * unit, unit + np.roll(unit, 1, axis=1)]])
    sides = np.r_[[-np.inf] * 15, [2] * 15], np.r_[[0] * 15, [np.inf] * 15]
    whole = np.arange(30) < 15
    model = build(np.where(whole, 10, 1), rows, *sides, 0, np.where(whole, 1, np.inf), whole)
    racer = Racer(model, {}, checker(model))
    assert min(objective for objective, _ in finish(racer)) == racer.bound == 8 * 12


def test_tightening_keeps_just_the_solutions_up_to_the_cutoff():
    changed = 0
    for seed in range(100):
        random, model = np.random.default_rng(seed), random_model(seed, 5, mixed=False)
        model.values[random.random(len(model.values)) < 0.2] *= 1e5
        cutoff = brute_force(model) + 10
        tight, (lower, upper) = tightened(model, cutoff), implied_bounds(model, cutoff)
        before, after = (
            points[points @ model.cost + model.offset <= cutoff]
            for points in map(all_solutions, [model, tight])
        )
        assert np.array_equal(before, after)
        assert ((lower <= before) & (before <= upper)).all()
        changed += len(before) and (tight.values != model.values).any()
    assert changed > 10
