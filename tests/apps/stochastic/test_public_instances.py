"""The public problems, if SMPS_INSTANCES names their folder. optima.csv lies beside it."""

import csv
import os
from pathlib import Path

import pytest

from tests.apps.stochastic.models import run
from tests.apps.stochastic.pool import Pool
from tests.support.processes import REPOSITORY

_BESIDE = REPOSITORY.parent / "shared/data/instances/smps"
FOLDER = Path(os.environ.get("SMPS_INSTANCES", _BESIDE)).absolute()
QUICK = "KandW3R airl_first lands_3scen lands3stage_dep lands3stage_indep pltexpA2_6"
OTHERS = "pgp2 baa99 pltexpA3_6 pltexpA4_6 fxm2_16 fxm3_6 stormG2_27 sgpf5y4 stocfor2 wati10_16"

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="the public instances are absent")


@pytest.mark.parametrize(
    "name", [*QUICK.split(), *(pytest.param(n, marks=pytest.mark.slow) for n in OTHERS.split())]
)
def test_the_listed_optimum(name):
    with open(FOLDER.parent / "optima.csv", newline="") as file:
        optima = {row["file"]: row["optimum"] for row in csv.DictReader(file)}
    result = Pool(FOLDER / f"{name}.cor").finish()
    assert result["status"] == "optimal"
    assert result["objective"] == pytest.approx(float(optima[f"smps/{name}.cor"]), rel=1e-6)


@pytest.mark.slow
def test_a_sample_of_storm_is_solved_though_its_cuts_are_in_the_millions():
    result = Pool(FOLDER / "storm.cor", "--samples", 1000, "--replications", 1).finish()
    assert result["objective"] == pytest.approx(15498318.5186, rel=1e-7)


@pytest.mark.slow
def test_the_intervals_for_lands_meet_the_published_ones():
    result = run(FOLDER / "lands.cor", "--samples", 200, "--replications", 5).result
    for side, mean, half_width in ("lower", 225.62, 0.02), ("upper", 225.624, 0.005):
        assert abs(result[side]["mean"] - mean) <= result[side]["half_width"] + half_width < 1
