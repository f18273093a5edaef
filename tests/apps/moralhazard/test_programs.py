"""The mathematics, without a pool: both methods against references, and what theory demands."""

import dataclasses
import itertools

import numpy as np
import pytest
from scipy.optimize import linprog

from mwpy_apps.moralhazard import configuration, contract, highs, programs, simplex, structured
from mwpy_apps.moralhazard.iteration import METHODS, STAGES, Pass
from tests.apps.moralhazard.models import (
    REFERENCE,
    assert_same_tables,
    random_configuration,
    small,
    solve_pass,
    solve_stage,
)

SMALL = configuration.parse(REFERENCE)
SURPLUS_TABLES = "stage1", "stage2", "stage4", "stage5"


def assert_close(found, expected, tolerance=1e-7):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


@pytest.fixture(scope="module")
def full():
    found = configuration.parse(configuration.FULL_SIZE)
    return solve_pass(found.model, found.initial_surplus)


@pytest.fixture(scope="module")
def first():
    return solve_pass(SMALL.model, SMALL.initial_surplus)


@pytest.mark.parametrize("method", METHODS)
def test_the_first_pass_matches_the_reference(method):
    done = solve_pass(SMALL.model, SMALL.initial_surplus, method)
    assert_same_tables(done.as_json(), REFERENCE["first_pass"], 1e-7)


def test_the_stated_programs_have_the_reference_as_their_fixed_point():
    done = solve_pass(SMALL.model, np.array(REFERENCE["converged"]["stage5"], float), "lp")
    assert_same_tables(done.as_json(), REFERENCE["converged"], 1e-6)


def test_the_default_start_is_the_references():
    assert_close(configuration.parse(small()).initial_surplus, REFERENCE["initial_surplus"], 1e-12)


# HiGHS's simplex methods all end as "unknown" at one infeasible point of seed 23.
@pytest.mark.parametrize("seed", [*range(10), 23])
@pytest.mark.slow
def test_the_methods_agree_on_lopsided_models(seed):
    found = random_configuration(seed)
    done = Pass(found.model, found.initial_surplus)
    for stage in STAGES:
        table = done.table_for(stage)
        done.values[stage], fallbacks = solve_stage("structured", found.model, stage, table)
        assert_close(done.values[stage], solve_stage("lp", found.model, stage, table)[0])
        assert fallbacks == 0


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("changes", "feasible"),
    [
        ({"V": [100, 101]}, 0),
        ({"R": [100, 101]}, 0),
        ({"C": [0], "W": [4], "V": [2], "R": [4], "M": [0.5], "surplus_levels": 1}, 1),
    ],
)
def test_empty_and_single_cell_tables(method, changes, feasible):
    found = configuration.parse(small(**changes))
    done = solve_pass(found.model, found.initial_surplus, method)
    assert np.isfinite(done.optima(5)).sum() == feasible
    if feasible:  # Nothing can be promised, so both rest for ever.
        assert_close(done.optima(5), [[2 * 1.1 / (1 - 0.5)]])


def test_points_without_a_certificate_go_to_highs(first, monkeypatch):
    """Without the hull's points the kernel stops short, which its check of all columns sees."""
    monkeypatch.setattr(structured, "_on_hull", lambda plane: np.arange(len(plane)) % 3 == 0)
    values, fallbacks = solve_stage("structured", SMALL.model, 3, first.table_for(3))
    assert fallbacks > 20
    assert_close(values, first.values[3])


def test_the_kernel_vouches_for_nothing_from_a_singular_basis(first):
    blocks = structured.StructuredStage(SMALL.model, 4, first.table_for(4))._blocks
    maps = blocks.maps.copy()
    maps[:, 2] = 0
    _, verdicts = dataclasses.replace(blocks, maps=maps).solve(np.array([[6.0, 6.0]]))
    assert verdicts.tolist() == [simplex.UNSURE]


def test_lp_follows_a_changed_program(first, monkeypatch):
    """The manual's example: both agents must consume the same."""
    lottery = programs.lottery

    def equal_consumption(gain, *, targets, labels):
        unequal = labels["c1"] != labels["c2"]
        return lottery(gain, targets=targets, zero=[unequal], labels=labels)

    monkeypatch.setattr(programs, "lottery", equal_consumption)
    stage1 = solve_stage("lp", SMALL.model, 1, SMALL.initial_surplus)[0][..., 0]
    assert_close(np.diag(stage1), np.diag(first.optima(1)), 0.1)
    assert np.isnan(stage1[0, -1])
    assert stage1[1, 4] < first.optima(1)[1, 4] - 0.1


def test_full_size_sizes(full):
    found = [programs.stated(full.model, n, full.table_for(n), 0).rows.shape for n in STAGES]
    assert found[:3] == [(3, 291_600), (23, 10_816), (30, 10_816)]
    assert [full.optima(n).size for n in STAGES] == [676, 1600, 5252, 1600, 900]


def test_full_size_figures(full):
    assert_close(full.optima(5)[[-1, 15], [-1, 15]], [-11.5, 5.2425573])
    assert_close(full.tables()["group_share"], 0.4199617)


@pytest.mark.parametrize("name", SURPLUS_TABLES)
def test_surpluses_are_concave_and_symmetric(full, name):
    table = full.tables()[name]
    assert_close(table, table.T)
    padded = np.pad(table, 2, constant_values=np.nan)
    for step in [(0, 1), (1, 0), (1, 1), (1, -1), (1, 2), (2, -1)]:
        ends = np.roll(padded, step, (0, 1)) + np.roll(padded, np.negative(step), (0, 1))
        assert not np.isnan(padded[~np.isnan(ends)]).any()
        assert np.nanmax(ends - 2 * padded) < 1e-7


def test_a_groups_value_is_concave_and_its_split_is_symmetric(full):
    tables = full.tables()
    assert np.nanmax(np.diff(tables["stage3_value"], 2)) < 1e-7
    assert_close(tables["stage3_u1"], tables["stage3_u2"][::-1])


def test_groups_appear_mainly_where_promises_are_unequal(full):
    probability, gap = (
        full.tables()["group_probability"],
        np.abs(np.subtract(*np.indices((30, 30)))),
    )
    assert np.nanmean(probability[gap <= 2]) < 0.2
    assert np.nanmean(probability[gap >= 15]) > 0.7


def without_incentives(done, stage):
    model, table, optima = done.model, done.table_for(stage), []
    for row in range(model.shape(stage)[0]):
        stated = programs.stated(model, stage, table, row)
        kept = slice(stated.equalities)
        solver = highs.Solver(
            dataclasses.replace(stated, rows=stated.rows[kept], right=stated.right[kept], tie=None)
        )
        optima.append([solver.values(x)[0] for x in programs.targets(model, stage, table, row)])
    return np.array(optima)


def test_the_first_best_bounds_both_regimes():
    found = configuration.parse(small(kappa=0.3))
    done = solve_pass(found.model, found.initial_surplus)
    relative, group = without_incentives(done, 2), without_incentives(done, 3)
    for best, table in [(relative, 2), (group, 3), (relative + 0.3, 4)]:
        gains = (best - done.optima(table))[~np.isnan(done.optima(table))]
        assert gains.min() > -1e-7
        assert gains.max() > 1e-3


def test_a_constant_added_to_the_surplus_comes_back_discounted(first):
    tables, raised = first.tables(), solve_pass(SMALL.model, SMALL.initial_surplus + 3).tables()
    for name in tables:
        shift = SMALL.model.beta * 3 if name in (*SURPLUS_TABLES, "surplus_grid") else 0
        assert_close(raised[name], tables[name] + shift)


def one_agent(model, chance, promise):
    """The static problem of one agent, over (effort, output, consumption)."""
    e, q, c = np.array(list(itertools.product((0, 1), (0, 1), range(len(model.C))))).T
    p = np.column_stack([1 - chance, chance])
    u, h = 2 * np.sqrt(model.C[c]), model.effort_utility
    nature = [(e == effort) * ((q == 1) - chance[effort]) for effort in (0, 1)]
    temptation = p[1 - e, q] / p[e, q] * (u + h[1 - e]) - (u + h[e])
    found = linprog(
        model.C[c] - model.outputs[q],
        [(e == effort) * temptation for effort in (0, 1)],
        [0, 0],
        [np.ones(len(e)), u + h[e], *nature],
        [1, promise, 0, 0],
    )
    return -found.fun if found.success else np.nan


@pytest.mark.parametrize("method", METHODS)
def test_independent_agents_in_one_period_are_two_problems(method):
    chances, consumption = np.array([[0.1, 0.6], [0.2, 0.9]]), np.linspace(0, 2.25, 5)
    technology = np.kron(*(np.column_stack([1 - chance, chance]) for chance in chances))
    grids = {"C": consumption.tolist(), "V": (2 * np.sqrt(consumption)).tolist()}
    found = configuration.parse(
        small(beta=0, technology=technology.tolist(), R=[1.7, 2, 2.6, 3.5, 5], **grids)
    )
    stage1, _ = solve_stage(method, found.model, 1, found.initial_surplus)
    stage2, _ = solve_stage(method, found.model, 2, stage1[..., 0])
    alone = [[one_agent(found.model, chance, r) for r in found.model.R] for chance in chances]
    assert np.isfinite(stage2[..., 0]).sum() == 16
    assert_close(stage2[..., 0], np.add.outer(*alone))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("scale", [1 / 3000, 200])
def test_the_units_change_nothing(first, method, scale):
    model, goods = SMALL.model, scale**2  # Utility is the square root of consumption.
    changes = {name: getattr(model, name) * scale for name in ("effort_utility", "W", "V", "R")}
    changes |= {name: getattr(model, name) * goods for name in ("kappa", "outputs", "C")}
    data = small(**{name: np.array(value).tolist() for name, value in changes.items()})
    del data["tolerance"]
    found = configuration.parse(data)
    assert 0.5e-3 < found.tolerance / min(goods, 1) < 2e-3
    done = solve_pass(found.model, SMALL.initial_surplus * goods, method)
    for name, unit in ("stage3_u1", scale), ("stage5", goods), ("group_probability", 1):
        assert_close(done.tables()[name] / unit, first.tables()[name])
    promise = np.array(contract.middle_promise(first))
    surplus, outcomes = contract.Contracts(done, method).at(*promise * scale)
    assert_close(surplus / goods, contract.Contracts(first, method).at(*promise)[0])
    efforts = dict(zip(("low", "high"), model.effort_utility, strict=True))
    kept = sum(
        each["probability"]
        * (
            model.utility(each["c1"] / goods)
            + efforts[each["e1"]]
            + model.beta * each["w1"] / scale
        )
        for each in outcomes
    )
    assert_close(kept, promise[0])


def test_a_constant_in_the_outputs_changes_no_regime(first):
    found = configuration.parse(small(outputs=(SMALL.model.outputs + 30_000).tolist()))
    done = solve_pass(found.model, found.initial_surplus)
    assert_close(done.tables()["group_probability"], first.tables()["group_probability"], 1e-5)
