"""Models on which floating point, and HiGHS, give wrong answers."""

import collections
import itertools
import math
import random
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import mwpy
from mwpy_apps.integer import highs, lattice, trust
from mwpy_apps.integer.exact import ExactModel
from mwpy_apps.integer.exact_search import ExactSearch
from mwpy_apps.mip.hooks import MixedInteger
from mwpy_apps.mip.lp_proof import bound_from_basis
from mwpy_apps.mip.rays import find_ray
from tests.apps.integer import generated
from tests.apps.integer.samples import INLINE, build, checker, read, write

FILES = Path(__file__).parent / "files"
OPTIMA = {
    "lot-sizing": 1421275,
    "facility-constant": 100000541,
    "scaled-optimum": 90.9785,
    "scaled-infeasible": -301.5,
    "scaled-presolve": -126.53,
    "tiny-coefficient": 1e9,
    "wide-bounds": -52,
    "endless-wide": -130,
    "endless-free": -12,
    "slow-optimum": 323.75,
    "slow-infeasible": -8,
    "equations-presolve": 31.5,
    "equations-large": -38.25,
}


def solve(path, *words):
    outcome = mwpy.run(MixedInteger, [path, *words], **INLINE)
    assert outcome.status == "finished"
    return outcome.result


def solve_text(text, *words):
    Path("a.lp").write_text(text)
    return solve("a.lp", *words)


@pytest.mark.parametrize("words", [[], ["--race", 0]], ids=["race", "no race"])
@pytest.mark.parametrize("name", OPTIMA)
def test_a_hard_case_has_its_optimum(name, words):
    result, optimum = solve(FILES / f"{name}.lp", *words), pytest.approx(OPTIMA[name], rel=1e-13)
    assert (result["status"], result["objective"], result["bound"]) == ("optimal", optimum, optimum)


@pytest.mark.parametrize("name", list(OPTIMA)[:7])
def test_a_hard_case_has_its_optimum_without_the_exact_search(monkeypatch, name):
    monkeypatch.setattr("mwpy_apps.integer.exact_search._SMALL_SIDE", 0)
    result = solve(FILES / f"{name}.lp")
    assert (result["status"], result["objective"]) == (
        "optimal",
        pytest.approx(OPTIMA[name], 1e-13),
    )


@pytest.mark.parametrize(
    "seeds", [range(12), pytest.param(range(12, 400), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_generated_models_get_their_exact_verdicts(seeds):
    for seed in seeds:
        program = generated.generate(seed)
        assert generated.judge(solve_text(program.as_lp()), generated.optimum(program)) == "right"


@pytest.mark.parametrize(
    "seeds", [range(8), pytest.param(range(8, 100), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_generated_models_get_their_exact_verdicts_inside_larger_ones(seeds):
    for seed in seeds:
        program = generated.generate(seed)
        larger, more = generated.padded(program, seed)
        least = generated.optimum(program) + more
        assert generated.judge(solve_text(larger.as_lp()), least) == "right", seed


def test_the_exact_search_has_a_true_bound_at_every_step():
    kinds = collections.Counter()
    for seed in range(1000, 1120):
        program = generated.generate(seed)
        model, least = read(program), generated.optimum(program)
        kinds[least if math.isinf(least) else "finite"] += 1
        if find_ray(model):
            assert math.isinf(least)
            continue
        search = ExactSearch(model, checker(model))
        while not search.finished:
            search.step()
            assert search.bound <= least + (0 if math.isinf(least) else 1e-15 * abs(least) + 1e-9)
        assert search.bound == search.cutoff == pytest.approx(float(least), 1e-13, 1e-9)
    assert min(kinds.values()) > 2


FREE = "bounds\n x free\n y free\n z free\ngeneral\n x y z\nend"
CASES = {
    "parity": (f"min\n x\nst\n 6 x + 10 y - 4 z = 1\n{FREE}", "infeasible", None),
    "a thin strip": (
        f"min\n z\nst\n 3 x - 3 y + z >= 1\n 3 x - 3 y + z <= 2\n z >= 0\n z <= 0.5\n{FREE}",
        "infeasible",
        None,
    ),
    "a strip with a continuous slack": (
        f"min\n s\nst\n 1001 x - 2002 y + 7007 z + s = 500.5\n{FREE}",
        "optimal",
        500.5,
    ),
    "a thin prism that is parallel to no row": (
        f"min\nst\n 4 x - 4 z >= 1\n 4 y - 4 z >= 1\n 4 x + 4 y - 8 z <= 7\n{FREE}",
        "infeasible",
        None,
    ),
    "a thin cone": (
        f"min\n x\nst\n 1000000 y - 999999 x >= 1\n 1000001 y - 1000000 x <= 0\n{FREE}",
        "optimal",
        1000001,
    ),
    "a ray and a parity": (f"max\n z\nst\n 2 x - 2 y = 1\n{FREE}", "infeasible", None),
    "a Frobenius number": (
        "min\nst\n 12223 a + 12224 b + 36674 c + 61119 d + 85569 e = 89643481\n"
        "general\n a b c d e\nend",
        "infeasible",
        None,
    ),
    "one more than it": (
        "min\nst\n 12223 a + 12224 b + 36674 c + 61119 d + 85569 e = 89643482\n"
        "general\n a b c d e\nend",
        "optimal",
        0,
    ),
    "a ray that a tiny entry ends": ("max\n x\nst\n 1e-12 x <= 1\nend", "optimal", 1e12),
    "a ray with a tiny gain": ("max\n 1e-11 x - y\nst\n x + y >= 1\nend", "unbounded", math.inf),
    "a row that is all within 1e-6": (
        "min\n x\nst\n 1e-8 x >= 5e-8\ngeneral\n x\nend",
        "optimal",
        5,
    ),
    "a leak through a bound": (
        "min\n 100 y\nst\n 1e9 x >= 1\n x - y <= 0\nbinary\n y\nend",
        "optimal",
        100,
    ),
    "digits that a double loses": (
        "max\n y\nst\n 1e9 x + 1e-6 y <= 20000000000.000003\n x >= 20\nend",
        "optimal",
        3,
    ),
    "thirds, rounded": (
        "min\n x\nst\n 0.3333333 x + 0.3333333 y = 1\n y <= 1\ngeneral\n x y\nend",
        "optimal",
        2,
    ),
    "a sum of doubles": (
        "min\n x + y\nst\n 0.1 x + 0.2 y = 0.30000000000000004\n x <= 1\n y <= 1\nend",
        "optimal",
        2,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_kind_of_trap_gets_its_status(case):
    text, status, objective = CASES[case]
    result = solve_text(text)
    assert (result["status"], result["objective"]) == (
        status,
        objective and pytest.approx(objective, 1e-11),
    )


MODEST = {
    "a ray that gains little in the unit cube": (
        "min\n - x + 5 u\nst\n 10000 x - y - u <= 0\n 10000 y - z + u <= 0\n x + y - z <= 4\n",
        -math.inf,
    ),
    "nearly parallel rows": ("min\n x\nst\n x - y >= 1\n x - 1.000000001 y <= 0\n", 1000000001),
    "a chain of modest big Ms": (
        "min\n 1000 k0\nst\n x >= 5\n x - 1e4 y <= 0\n y - 1e4 w <= 0\n w - 1e4 k0 <= 0\n",
        1000,
    ),
}


@pytest.mark.parametrize("words", [[], ["--race", 0]], ids=["race", "no race"])
@pytest.mark.parametrize("case", MODEST)
def test_modest_numbers_that_compound_mislead_nothing(case, words):
    text, objective = MODEST[case]
    names = [f"k{j}" for j in range(14)]
    result = solve_text(f"{text} {' + '.join(names)} <= 9\nbinary\n {' '.join(names)}\nend", *words)
    assert result["objective"] == result["bound"] == objective


def test_highs_is_believed_if_a_row_only_needs_scaling():
    model = build([1] * 20, [[1] * 20, range(100, 2100, 100)], [3, 0], [np.inf, 5e7])
    assert not trust.is_believed(model)
    assert trust.is_believed(trust.believable(model, math.inf))


@pytest.mark.parametrize(
    ("entry", "is_integer", "believed", "tolerance"),
    [
        (1e4, False, True, 1e-6),
        (1e5, False, False, 1e-7),
        (1e5, True, True, 1e-7),
        (1e6, True, False, 1e-7),
    ],
)
def test_only_an_integer_column_may_have_a_larger_entry(entry, is_integer, believed, tolerance):
    model = build([1] * 20, [entry, *[1] * 19], 3, np.inf, kinds=[is_integer, *[True] * 19])
    assert trust.is_believed(model) == believed
    given = highs.new_highs(model).getOptionValue("mip_feasibility_tolerance")[1]
    assert given == pytest.approx(tolerance, rel=1e-9)


def test_an_equation_may_not_have_a_larger_entry():
    assert not trust.is_believed(build([1] * 20, [1e5, *[1] * 19], 3, 3))


@pytest.mark.parametrize("other", [1e5, 99_999])
def test_a_row_may_have_only_one_such_entry(other):
    assert not trust.is_believed(build([1] * 20, [1e5, -other, *[1] * 18], 3, np.inf))


def test_a_basis_bounds_a_dense_lp_with_free_columns():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        matrix = rng.normal(size=(24, 8))
        cost = matrix.T @ rng.random(24)
        model = build(cost, matrix, -rng.random(24), np.inf, -np.inf, np.inf, kinds=0)
        exact, basis = ExactModel(model), highs.solve(model).basis
        least = exact.relax(exact.region(model.lower, model.upper), basis).solution.objective
        assert least - Fraction(1, 10**9) < bound_from_basis(model, basis, math.inf) <= least
        other = highs.solve(model.changed(cost=matrix.T @ rng.random(24) ** 8)).basis
        assert bound_from_basis(model, other, math.inf) <= least


@pytest.mark.slow
def test_twelve_free_integers_in_three_equations_end():
    rng = np.random.default_rng(0)
    matrix = rng.integers(-999, 1000, (3, 12))
    sides = matrix @ rng.integers(-50, 50, 12)
    model = build([0] * 12, matrix, sides, sides, -np.inf, np.inf)
    assert solve(write("a.mps", model))["status"] == "optimal"


@pytest.mark.parametrize("side", [60, 0], ids=["exact", "tree"])
def test_a_solution_that_doubles_cannot_hold_leaves_the_run_undecided(monkeypatch, side):
    monkeypatch.setattr("mwpy_apps.integer.exact_search._SMALL_SIDE", side)
    rows = "start: x = 999999999\n steep: y - 999999999 x = 0\n odd: 2 z - y = 1"
    result = solve_text(f"min\n y - 2 z\nst\n {rows}\ngeneral\n x y z\nend")
    assert result["status"] == "unknown"
    assert result["bound"] <= -1
    assert result["reason"].startswith("undecided in double precision; rescale steep")


def test_a_large_constant_does_not_widen_the_gap(monkeypatch):
    monkeypatch.setattr("mwpy_apps.integer.exact_search._SMALL_SIDE", 0)
    text = (FILES / "facility-constant.lp").read_text().replace("+ 100000000\n", "+ 1e14\n")
    assert solve_text(text, "--race", 0)["objective"] == 1e14 + 541


def test_a_reduced_basis_spans_the_same_lattice_and_is_short():
    def gram_schmidt(vectors):
        stars = []
        for vector in vectors:
            for star in stars:
                share = Fraction(lattice._dot(vector, star)) / lattice._dot(star, star)
                vector = [a - share * b for a, b in zip(vector, star, strict=True)]
            stars.append(vector)
        return [lattice._dot(star, star) for star in stars]

    for seed in range(20):
        rng, count = random.Random(seed), 1 + seed % 7
        weights = [rng.randrange(10**30) for _ in range(count)]
        vectors = [[int(j == k) for j in range(count)] + [weights[k]] for k in range(count)]
        basis = lattice.reduced(vectors)
        assert all(lattice._dot(vector[:-1], weights) == vector[-1] for vector in basis)
        assert math.prod(gram_schmidt(basis)) == math.prod(gram_schmidt(vectors))
        assert all(0.65 * a <= b for a, b in itertools.pairwise(gram_schmidt(basis)))


@pytest.mark.slow
def test_bases_from_highs_change_no_exact_verdict(monkeypatch):
    monkeypatch.setattr(highs, "_LEAST_ENTRIES_TO_PROPOSE", 0)
    for seed in range(400, 600):
        program = generated.generate(seed)
        assert generated.judge(solve_text(program.as_lp()), generated.optimum(program)) == "right"
