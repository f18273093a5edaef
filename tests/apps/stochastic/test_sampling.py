from pathlib import Path

import numpy as np
import pytest

import mwpy
from mwpy_apps.stochastic.intervals import interval
from mwpy_apps.stochastic.smps import find_files, read_smps
from mwpy_apps.stochastic.tree import ROOT, Sample, sampled
from tests.apps.stochastic.models import newsvendor, random_model, write_files
from tests.apps.stochastic.pool import Pool

FEW = "--replications", 4, "--evaluation-samples", 200, "--clusters", 4


def drawn(tree, sample, start=0, stop=None):
    return sampled(tree, sample).outcomes(1, ROOT, start, stop or sample.size).values[:, 0]


def test_samples_follow_the_distribution_and_depend_on_the_seed_alone():
    _, tree = read_smps(find_files(newsvendor([0, 1, 2], [0.5, 0.3, 0.2])))
    latin, plain = Sample(1000, True, (1,)), Sample(1000, False, (1,))
    assert np.bincount(drawn(tree, latin).astype(int)).tolist() == [500, 300, 200]
    counts = np.bincount(drawn(tree, plain).astype(int)).tolist()
    assert [500, 300, 200] != counts == pytest.approx([500, 300, 200], abs=50)
    for sample in latin, plain:
        assert (drawn(tree, sample, 400, 500) == drawn(tree, sample)[400:500]).all()
        assert (drawn(tree, sample._replace(seed=(2,))) != drawn(tree, sample)).any()


def test_the_interval_is_students():
    expected = {"mean": 2, "half_width": pytest.approx(4.302653 / 3**0.5), "count": 3}
    assert interval([1, 2, 3]) == expected


@pytest.mark.parametrize("sampling", ["latin", "monte-carlo"])
@pytest.mark.parametrize("seed", [0, 3])
def test_the_intervals_enclose_the_optimum_and_claim_no_proof(seed, sampling):
    model = random_model(seed, 2, "INDEP", recourse=1, boxed=1, fan=6)
    result = Pool(model.write(), "--samples", 20, "--sampling", sampling, *FEW).finish()
    assert (result["status"], result["reason"], result["bound"]) == ("feasible", "sampled", None)
    lower, upper = result["lower"], result["upper"]
    assert lower["count"] == upper["count"] == 4
    assert lower["mean"] - lower["half_width"] <= model.solve()[1]
    assert upper["mean"] + upper["half_width"] >= model.solve()[1]
    costed = upper if model.sense > 0 else lower
    assert result["objective"] == costed["mean"]
    assert abs(model.solve(result["solution"])[1] - costed["mean"]) <= costed["half_width"]


def test_estimates_do_not_depend_on_the_order_of_results_or_on_restarts():
    argv = newsvendor(range(1, 101)), "--samples", 20, *FEW
    calm, upset = Pool(*argv).finish(), Pool(*argv, seed=1).finish(restarts=0.3)
    assert upset["lower"] == pytest.approx(calm["lower"])
    assert upset["upper"] == pytest.approx(calm["upper"])
    assert Pool(*argv, "--seed", 1).finish()["lower"] != pytest.approx(calm["lower"])


def test_a_solution_that_fails_in_a_further_scenario_gets_no_upper_bound():
    core = Path(newsvendor(range(1, 201)))
    core.write_text(core.read_text().replace("L STOCK", "E STOCK"))
    result = Pool(core, "--samples", 2, *FEW).finish()
    assert (result["status"], result["upper"], result["objective"]) == ("unknown", None, None)
    assert "infeasible in a further scenario" in result["reason"]


def test_an_infeasible_sample_is_a_proof_and_an_unbounded_one_is_not():
    assert Pool(newsvendor([-1, 5]), "--samples", 10).finish()["status"] == "infeasible"
    core = Path(newsvendor([1, 5]))
    core.write_text(core.read_text().replace("ORDER COST 1", "ORDER COST -1"))
    result = Pool(core, "--samples", 10).finish()
    assert (result["status"], result["reason"]) == ("unknown", "a sample's program is unbounded")


def coins(count):
    numbers = range(count)
    core = "ROWS\n N Z\n" + "".join(f" G R{n}\n" for n in numbers) + "COLUMNS\n X Z 1\n"
    core += "".join(f" Y{n} Z 1 R{n} 1\n" for n in numbers)
    stoch = "".join(f" RHS R{n} {side} 0.5\n" for n in numbers for side in (0, 1))
    return write_files(core, "PERIODS\n X Z T1\n Y0 R0 T2\n", f"INDEP DISCRETE\n{stoch}")


@pytest.mark.parametrize(
    ("count", "argv", "message"),
    [
        (20, [], r"1,048,576 scenarios.*--samples N --replications R"),
        (2000, [], r"1\.1e\+602 scenarios"),
        (3, ["--max-scenarios", 7], "8 scenarios"),
        (100, ["--samples", 10**7], "a sample may have 5,000,000"),
        (3, ["--samples", 0], "expected a whole number from 1"),
        (3, ["--replications", 5], "--replications needs --samples"),
        (3, ["--gap", "nan"], "expected a number from"),
    ],
)
def test_sizes_and_options_are_refused(count, argv, message):
    with pytest.raises(mwpy.UsageError, match=message):
        Pool(coins(count), *argv)


def test_only_two_periods_are_sampled():
    with pytest.raises(mwpy.UsageError, match="3 periods, and --samples takes two"):
        Pool(random_model(0, 3, "INDEP").write(), "--samples", 5)
