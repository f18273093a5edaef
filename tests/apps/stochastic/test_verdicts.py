"""No false status or bound, whatever the scale of the numbers."""

import math
import shutil
from collections import Counter
from fractions import Fraction
from pathlib import Path

import pytest

import mwpy
from mwpy.testing import check_app
from mwpy_apps.stochastic.hooks import Stochastic
from tests.apps.stochastic import generated
from tests.apps.stochastic.models import newsvendor, random_model, run, write_files
from tests.apps.stochastic.oracle import exact_optimum
from tests.apps.stochastic.pool import Pool

FILES = Path(__file__).parent / "files"
TIME = "PERIODS\n X A T1\n Y B T2\n"
FEW = "--replications", 2, "--evaluation-samples", 20, "--clusters", 2


def two_rows(kind, columns, sides, chances=None, more=""):
    """Row A is x >= 0, and B is of this kind, with these right-hand sides."""
    pairs = zip(sides, chances or [1 / len(sides)] * len(sides), strict=True)
    stoch = "".join(f" RHS B {side} {chance}\n" for side, chance in pairs)
    core = f"ROWS\n N Z\n G A\n {kind} B\nCOLUMNS\n X A 1\n{columns}{more}"
    return write_files(core, TIME, f"INDEP DISCRETE\n{stoch}")


def test_a_tiny_entry_bounds_the_program():
    result = run(FILES / "false-unbounded.cor").result
    assert (result["status"], result["objective"], result["bound"]) == ("optimal", -1e8, -1e8)
    assert result["solution"] == {"x": 1e8}


@pytest.mark.parametrize(
    "seeds", [range(24), pytest.param(range(24, 400), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_generated_programs_agree_with_the_oracle(seeds):
    trials = {seed: generated.trial(seed) for seed in seeds}
    assert {seed: trial for seed, trial in trials.items() if trial[-1] != "right"} == {}
    assert {trial[1] for trial in trials.values()} == set(generated.WAYS)
    assert {trial[2] for trial in trials.values()} == {"optimal", "infeasible", "unbounded"}


def test_crossed_bounds_in_a_late_period_end_the_search_along_a_direction():
    assert generated.trial(784) == ("wide", "decomposed", "infeasible", "right")


def test_the_oracle_agrees_with_highs_on_plain_programs():
    statuses = Counter()
    for seed in range(12):
        model = random_model(seed, 2, "SCENARIOS", recourse=0, boxed=0.4)
        (status, optimum), (expected, value) = exact_optimum(model), model.solve()
        assert status == expected
        assert status != "optimal" or optimum == pytest.approx(value)
        statuses[status] += 1
    assert len(statuses) == 3


@pytest.mark.parametrize(
    ("kind", "columns", "more", "status", "optimum"),
    [
        ("L", " X Z -1 B 1e-9\n Y Z 1 B 1\n", "", "optimal", -1e9),
        pytest.param(
            "L", " X Z -1 B 1e-13\n Y Z 1 B 1\n", "", "optimal", -1e13, marks=pytest.mark.slow
        ),
        ("G", " X Z 1 B 1e-9\n Y B -1\n", "", "optimal", 5e11),
        ("G", " X Z 1 B 1\n Y Z 2 B 1\n V Z -1e-10\n", "BOUNDS\n UP U V 1e12\n", "optimal", 275.5),
        ("G", " X Z 1 B 1\n Y Z 2 B 1\n V Z -1e-10\n", "", "unbounded", -math.inf),
        ("G", " X Z -1e-9 B 1\n Y Z 1e9 B 1\n", "", "unbounded", -math.inf),
        ("G", " X B 1e9\n Y B -1\n", "BOUNDS\n UP U X 4.99e-7\n", "infeasible", math.inf),
    ],
)
def test_many_scenarios_are_decomposed_safely_at_every_step(kind, columns, more, status, optimum):
    pool = Pool(two_rows(kind, columns, range(1, 501), more=more), "--clusters", 4)
    assert generated.judge_run(pool, 1, status, optimum) == "right"
    assert pool.study.proof.cuts.count > 1


def rescale(model, units):
    """Change the units of some rows, which leaves the optimum as it is."""

    def changed(line):
        words = line.split()
        if len(words) == 3 and words[1] in units:
            return f" {words[0]} {words[1]} {float(Fraction(words[2]) * units[words[1]])}"
        return line

    core = Path(model.write())
    for path in core, core.with_suffix(".sto"):
        lines = path.read_text().splitlines()
        path.write_text("".join(f"{changed(line)}\n" for line in lines))
    return core


@pytest.mark.parametrize(
    ("seed", "periods", "fan"),
    [
        (5, 2, 60),
        (5, 3, 12),
        *(
            pytest.param(s, *shape, marks=pytest.mark.slow)
            for s in range(3)
            for shape in [(2, 2000), (3, 30), (5, 4)]
        ),
    ],
)
def test_the_units_of_the_rows_of_a_large_program_do_not_matter(seed, periods, fan):
    model = random_model(seed, periods, "BLOCKS", recourse=1, boxed=1, width=5, fan=fan)
    units = {row: Fraction(10) ** [-9, 8, 0][number % 3] for number, row in enumerate(model.rows)}
    pool = Pool(rescale(model, units), "--clusters", 8)
    assert generated.judge_run(pool, model.sense, *model.solve(), error=1e-9) == "right"
    assert not pool.study.scaling.is_ordinary


def test_ordinary_entries_that_multiply_to_a_tiny_rate_lift_no_bound():
    """Each unit of X makes 10^-12 of Y3, which pays. Rows with 0.001 alone say so."""
    core = "ROWS\n N Z\n G A\n L B\n L C1\n L C2\n L C3\n G D\nCOLUMNS\n X A 1 B -0.001\n"
    core += " Y B 1 C1 -0.001\n Y1 C1 1 C2 -0.001\n Y2 C2 1 C3 -0.001\n Y3 C3 1 Z -1\n V Z 1 D 1\n"
    stoch = "".join(f" RHS D {side} 0.005\n" for side in range(200))
    pool = Pool(write_files(core, TIME, f"INDEP DISCRETE\n{stoch}"), "--clusters", 2)
    assert pool.study.scaling.is_ordinary
    assert generated.judge_run(pool, 1, "unbounded", -math.inf) == "right"


def test_huge_sides_that_cancel_give_no_false_feasibility_cut():
    """The side less the bound is 0.3 in decimals, and a little under it in doubles."""
    bounds = "RHS\n RHS A 0.3\nBOUNDS\n LO U Y 1e9\n"
    sides = [f"{10**9 + number}.3" for number in range(500)]
    pool = Pool(two_rows("L", " X Z 1 B 1\n Y B 1\n", sides, more=bounds), "--clusters", 2)
    assert pool.study.scaling.is_ordinary
    assert generated.judge_run(pool, 1, "optimal", 0.3) == "right"


def test_a_large_ordinary_program_needs_no_fractions():
    pool = Pool(newsvendor(range(1, 4001)))
    assert pool.finish()["status"] == "optimal"
    assert pool.study.proof is None


def test_samples_of_a_badly_scaled_program_are_solved_and_costed_exactly():
    core = two_rows("L", " X Z -1 B 1e-8\n Y Z 1 B 1\n", [1, 2])
    result = Pool(core, "--samples", 500, *FEW).finish(restarts=0.1)
    assert (result["status"], result["reason"]) == ("feasible", "sampled")
    assert result["lower"]["mean"] == result["upper"]["mean"] == pytest.approx(-1e8)


@pytest.mark.slow
def test_faults_change_nothing_in_exact_arithmetic():
    result = check_app(
        Stochastic, [two_rows("L", " X Z -1 B 1e-8\n Y Z 1 B 1\n", range(1, 501))], seeds=1
    )
    assert (result["status"], result["objective"]) == ("optimal", pytest.approx(-1e8))


@pytest.mark.parametrize(
    ("entry", "side", "fixed", "reading"),
    [
        ("0.3333333333", 1, 3, "simplest"),
        ("0.6666666666", 2000, 3000, "simplest"),
        ("0.1", "0.30000000000000004", 3, "simplest"),
        ("0.7853981634", "2.3561944902019", 3, "widened"),
    ],
)
def test_rounding_in_the_file_does_not_make_it_infeasible(entry, side, fixed, reading):
    bounds = f"BOUNDS\n FX U X {fixed}\n FX U Y 0\n"
    result = Pool(two_rows("E", f" X Z 1 B {entry}\n Y B 1\n", [side], more=bounds)).finish()
    assert (result["status"], result["objective"]) == ("optimal", fixed)
    assert result["rounded_numbers"] == reading


@pytest.mark.parametrize(
    ("entry", "side"), [("0.3333333333", 1.00001), ("0.333", 1), ("1e-9", 4e-9)]
)
def test_a_small_miss_that_rounding_does_not_explain_is_infeasible(entry, side):
    bounds = "BOUNDS\n FX U X 3\n FX U Y 0\n"
    core = two_rows("E", f" X Z 1 B {entry}\n Y B 1\n", [side], more=bounds)
    assert Pool(core).finish()["status"] == "infeasible"


@pytest.mark.parametrize(
    ("chance", "status"), [("0.3333333333", "optimal"), ("0.333", "unbounded")]
)
def test_rounded_probabilities_do_not_make_it_unbounded(chance, status):
    core = two_rows("G", " X Z -1 B -1\n Y Z 1 B 1\n", [1, 2, 3], [chance] * 3)
    assert Pool(core).finish()["status"] == status


def test_what_cannot_be_decided_keeps_a_true_bound_and_names_the_rows(monkeypatch):
    monkeypatch.setattr("mwpy_apps.stochastic.exact_search._MOST_CANDIDATES", 1)
    pool = Pool(two_rows("G", " X Z 1 B 1e-6\n Y Z 2e6 B 1\n", range(1, 501)))
    assert generated.judge_run(pool, 1, "optimal", 375.5e6) == "undecided"
    assert pool.result()["reason"].endswith("rescale row B")


@pytest.mark.parametrize(("name", "optimum"), [("false-ray", -1e8), ("false-cuts", 275)])
def test_what_format_1_stored_is_not_believed(name, optimum):
    """Resumed by the release that stored them, these end as unbounded, and as optimal at 375."""
    shutil.copytree(FILES / f"format-1-{name}", ".", dirs_exist_ok=True)
    result = mwpy.resume("run").result
    assert (result["status"], result["objective"], result["bound"]) == ("optimal", optimum, optimum)
