"""Programs whose numbers each look harmless, and numbers that no double holds."""

import math
from fractions import Fraction

import pytest

from tests.apps.stochastic import generated
from tests.apps.stochastic.models import write_files
from tests.apps.stochastic.pool import Pool


def program(costs, rows, bounds="", outcomes=4):
    """The rows are `terms >= side`, in the second period. Its outcomes add size, and no cost."""
    core = "ROWS\n N Z\n G A\n G D\n" + "".join(f" G R{i}\n" for i in range(len(rows)))
    core += "COLUMNS\n X A 1\n V D 1\n"
    for column in sorted({*costs, *(column for terms, _ in rows for column in terms)}):
        core += f" Y{column} Z {costs.get(column, 0)}\n"
        for i, (terms, _) in enumerate(rows):
            core += f" Y{column} R{i} {terms[column]}\n" if column in terms else ""
    core += "RHS\n" + "".join(f" RHS R{i} {side}\n" for i, (_, side) in enumerate(rows))
    stoch = "".join(f" RHS D {side} {1 / outcomes}\n" for side in range(outcomes))
    time = "PERIODS\n X A T1\n V D T2\n"
    return write_files(f"{core}BOUNDS\n{bounds}", time, f"INDEP DISCRETE\n{stoch}")


def chain(*factors):
    """Each column is at least its factor times the one before."""
    return [({i + 1: 1, i: -factor}, 0) for i, factor in enumerate(factors)]


DOWN_AND_UP = [*chain(*[1e-4] * 3, *[1e4] * 3), (dict.fromkeys(range(7), -1), -100)]
DOWN_TO_NOTHING = " LO U Y0 1\n UP U Y4 0\n"
NEARLY_LEVEL = chain(1.000001, 0.999999)


@pytest.mark.parametrize(
    ("costs", "rows", "bounds", "status", "optimum"),
    [
        ({6: 1}, DOWN_AND_UP, " LO U Y0 1\n", "optimal", 1),
        ({0: 1}, chain(*[1e-3] * 4), DOWN_TO_NOTHING, "infeasible", math.inf),
        ({5: -1}, chain(*[1e-3] * 4), DOWN_TO_NOTHING, "infeasible", math.inf),
        ({0: 1}, [*NEARLY_LEVEL, ({0: 1, 2: -1}, 1)], "", "optimal", 10**12),
    ],
)
def test_entries_that_compound_mislead_no_large_program(costs, rows, bounds, status, optimum):
    with generated.without_shortcut():
        pool = Pool(program(costs, rows, bounds))
        assert pool.study.scaling.is_ordinary
        assert generated.judge_run(pool, 1, status, optimum) == "right"


def test_entries_that_compound_mislead_no_sample():
    sizes = "--samples", 4, "--evaluation-samples", 4, "--replications", 2
    result = Pool(program({6: 1}, DOWN_AND_UP, " LO U Y0 1\n"), *sizes).finish()
    assert result["lower"]["mean"] == result["upper"]["mean"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("costs", "rows", "bounds", "status", "optimum"),
    [
        ({0: -1, 2: 1}, NEARLY_LEVEL, "", "unbounded", None),
        ({0: -1, 2: 1}, NEARLY_LEVEL, " UP U Y0 1e12\n", "optimal", -1),
        ({1: 1e4}, [({0: -1, 1: -1}, -1), ({0: 1, 1: 1.0001}, 1.000000001)], "", "optimal", 0.1),
    ],
)
def test_terms_that_nearly_cancel_mislead_no_modest_program(costs, rows, bounds, status, optimum):
    result = Pool(program(costs, rows, bounds, outcomes=250), "--clusters", 2).finish()
    assert (result["status"], result["objective"]) == (status, optimum)


@pytest.mark.parametrize(
    ("costs", "rows", "bounds", "optimum"),
    [
        ({0: 1, 1: -1}, [], f" LO U Y0 {10**16 + 1}\n UP U Y1 {10**16}\n", 1),
        ({0: 1, 1: -1}, [], f" LO U Y0 {10**17 + 3}\n UP U Y1 {10**17 + 1}\n", 2),
        ({0: 1}, [({0: 1, 1: -1}, 0)], f" LO U Y1 {2**60}\n UP U Y0 {2**60}\n", 2**60),
        ({0: 1}, [({0: 1, 1: -1}, 1), ({0: -1, 1: "1.00000000000000001"}, 0)], "", 10**17 + 1),
        ({0: "0.25000000000000000001", 1: -0.25}, [], " FX U Y0 1e19\n FX U Y1 1e19\n", 0.1),
    ],
)
def test_digits_beyond_a_double_count(costs, rows, bounds, optimum):
    pool = Pool(program(costs, rows, bounds))
    assert generated.judge_run(pool, 1, "optimal", Fraction(optimum)) == "right"


def test_the_long_print_of_a_double_is_that_double():
    pool = Pool(program({0: 1}, [({0: "0.10000000000000001"}, 0.1)], " FX U Y0 1\n"))
    assert pool.study.scaling.is_ordinary
    assert pool.finish()["objective"] == 1
