import itertools
import math

import numpy as np
import pytest

from mwpy_apps.integer import highs
from mwpy_apps.integer.model import Model
from mwpy_apps.integer.tightening import implied_bounds, tightened
from mwpy_apps.mip.cuts import strengthened
from mwpy_apps.mip.highs_cuts import with_highs_cuts
from mwpy_apps.mip.presolve import Presolve
from mwpy_apps.mip.probing import Prober
from mwpy_apps.mip.race import Racer
from mwpy_apps.mip.rays import find_ray, is_ray
from mwpy_apps.mip.root import Root
from mwpy_apps.mip.rounding import Rounder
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
        stronger, value = strengthened(model, math.inf, math.inf)
        assert np.array_equal(all_solutions(stronger), all_solutions(model))
        raised += value > highs.solve(model.relaxed()).bound + 1e-3
    assert raised >= 8


def test_cuts_keep_the_optimum_of_a_mixed_model():
    for seed in range(10):
        model = random_model(seed, 9, mixed=True)
        assert by_highs(strengthened(model, math.inf, math.inf)[0]) == near(by_highs(model))


def test_a_cut_is_valid_whatever_the_multipliers():
    random, made = np.random.default_rng(0), 0
    for seed in range(100):
        model = random_model(seed, 5, mixed=False)
        rounder = Rounder(model, random.uniform(model.lower, model.upper), np.full(5, 2.0))
        if cut := rounder.cut(np.arange(model.height), random.normal(size=model.height)):
            assert (all_solutions(model)[:, cut.columns] @ cut.values >= cut.floor).all()
            made += 1
    assert made > 50


def lot_sizing(seed, periods=6):
    """Setups, production and stock. It has equations, and bounds that switch."""
    random, unit = np.random.default_rng(seed), np.eye(periods)
    demand, none = random.integers(1, 60, periods) / 7, 0 * unit
    rows = np.block([[none, unit, np.eye(periods, k=-1) - unit], [-1e5 * unit, unit, none]])
    sides = np.r_[demand, [-np.inf] * periods], np.r_[demand, [0] * periods]
    cost, whole = random.integers(1, 9, 3 * periods), np.arange(3 * periods) < periods
    return build(cost * (1 + 9 * whole), rows, *sides, 0, np.where(whole, 1, 60), whole)


@pytest.mark.parametrize("seed", range(4))
def test_cuts_close_most_of_a_lot_sizing_gap_and_hold_for_every_plan(seed):
    model = lot_sizing(seed)
    stronger, value = strengthened(tightened(model, math.inf), math.inf, math.inf)  # As the root.
    plain, optimum = highs.solve(model.relaxed()).bound, math.inf
    for setups in itertools.product([0, 1], repeat=5):
        bounds = (np.r_[1, setups, side[6:]] for side in (model.lower, model.upper))
        lower, upper = bounds
        own, cut = (highs.solve(m.relaxed().within(lower, upper)).bound for m in (model, stronger))
        assert cut == near(own)
        optimum = min(optimum, own)
    assert value > plain + 0.9 * (optimum - plain)


def test_probing_cuts_a_switch_that_a_big_m_leaves_all_but_off():
    model = build([9, 1], [-1e7, 1], -np.inf, 0, 0, [1, 60], [1, 0])
    x = np.array([4e-7, 4])
    [cut] = Prober(model, math.inf).cuts(x)
    assert cut.values @ x[cut.columns] < cut.floor - 3
    assert Rounder(model, x, model.upper).units.tolist() == [1, 60]


def test_probing_cuts_off_no_solution():
    random, made = np.random.default_rng(0), 0
    for seed in range(60):
        model = random_model(seed, 6, mixed=False)
        points = all_solutions(model)
        for cut in Prober(model, math.inf).cuts(random.uniform(model.lower, model.upper)):
            assert (points[:, cut.columns] @ cut.values >= cut.floor).all()
            made += 1
    assert made > 20


def test_the_cuts_of_highs_keep_what_beats_its_solution_and_need_that_to_be_one():
    cut = 0
    for seed in range(20):
        model, offered = random_model(seed, 8, mixed=False), [math.inf]

        def offer(x, model=model, offered=offered):
            offered.append(model.objective(model.snapped(x)))
            return offered[-1]

        stronger = with_highs_cuts(model, -math.inf, offer)
        before, after = (
            points[points @ model.cost + model.offset < offered[-1] - 1e-6]
            for points in map(all_solutions, [model, stronger])
        )
        assert np.array_equal(before, after)
        if stronger.height > model.height and len(offered) > 1:
            assert with_highs_cuts(model, -math.inf, lambda x: math.inf) is model
            cut += 1
    assert cut


def in_unlike_units(seed, largest=1):
    """Knapsacks whose continuous columns HiGHS scales, even without presolve."""
    random, whole = np.random.default_rng(seed), np.arange(20) < 14
    matrix = np.rint(10 ** random.uniform(0, 2, (4, 20))) * (random.random((4, 20)) < 0.7)
    upper = np.where(whole, 3, 20)
    units = np.where(whole, 1, 8.0 ** -random.integers(0, 3, 20))
    cost, sides = random.integers(-50, 50, 20) - matrix.sum(axis=0), matrix @ upper // 3
    matrix, sides = largest * matrix * units, largest * sides
    return build(cost * units, matrix, -np.inf, sides, 0, upper / units, whole)


def test_the_cuts_of_highs_are_in_the_units_of_the_model():
    checked = 0
    for seed in range(8):
        model, offered = in_unlike_units(seed), [math.inf]

        def offer(x, model=model, offered=offered):
            assert model.fault(model.snapped(x)) is None
            offered.append(model.objective(x))
            return offered[-1]

        stronger, best = with_highs_cuts(model, -math.inf, offer), highs.solve(model)
        if best.bound < offered[-1] - 1e-4:
            assert stronger.fault(model.snapped(best.x)) is None, seed
            checked += stronger.height > model.height
    assert checked > 2


def test_highs_gives_no_cuts_if_it_would_still_change_the_columns(monkeypatch):
    monkeypatch.setattr("mwpy_apps.mip.highs_cuts._units", lambda model: np.ones(model.width))
    model = in_unlike_units(0)
    assert with_highs_cuts(model, -math.inf, lambda x: -math.inf) is model


@pytest.mark.parametrize("smallest", [0, 60], ids=["believed", "not believed"])
def test_the_prepared_model_keeps_an_optimum_unless_the_root_has_found_one(monkeypatch, smallest):
    monkeypatch.setattr("mwpy_apps.integer.exact_search._SMALL_SIDE", smallest)
    for seed in range(24):
        monkeypatch.setattr("mwpy_apps.mip.root._SEARCHES", seed % 3)
        model = random_model(seed, 7, mixed=False)
        optimum = brute_force(model)
        root = Root(Presolve(model), checker(model), optimum + 20)
        prepared = Model(**root.prepare()["model"])
        assert all(model.fault(x) is None for _, x in root.found)
        assert min(root.cutoff, brute_force(prepared)) == near(optimum), seed


def test_the_digits_of_a_file_follow_their_numbers_when_others_are_dropped():
    model = build([1, 2, 3], [[1, 1, 0], [1, 4, 5]], 0, [6, 7])
    model.digits.update(
        {"cost 2": "3.0", "values 4": "5.0", "values 0": "1.0", "row_upper 1": "7."}
    )
    small = model.keeping_columns(np.array([False, True, True])).keeping_rows(
        np.array([False, True])
    )
    assert small.digits == {"cost 1": "3.0", "values 1": "5.0", "row_upper 0": "7."}
    assert (small.columns.tolist(), small.values.tolist()) == ([0, 1], [4, 5])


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


@pytest.mark.parametrize("seconds", [1e-9, 60])
def test_the_plain_tree_closes_the_root_only_at_the_optimum(monkeypatch, seconds):
    monkeypatch.setattr("mwpy_apps.mip.root._PLAIN_SECONDS", seconds)
    monkeypatch.setattr("mwpy_apps.mip.root._SEARCHES", 0)
    monkeypatch.setattr("mwpy_apps.mip.root._SHARE_OF_THE_LP", 0)
    monkeypatch.setattr("mwpy_apps.integer.tree._WORK_A_CALL", 1)
    closed = 0
    for seed in range(12):
        model = market_split(seed, 2, 13)
        root = Root(Presolve(model), checker(model), math.inf)
        root.prepare()
        closed += root.is_closed
        assert not root.is_closed or root.cutoff == near(by_highs(model))
    assert closed == (12 if seconds > 1 else 0)
