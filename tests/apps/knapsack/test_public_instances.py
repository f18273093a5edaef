"""A sample of the public instances, if KNAPSACK_INSTANCES names their folder.

benchmarks/knapsack.py checks all of them.
"""

import itertools
import os
from pathlib import Path

import pytest

from mwpy_apps.knapsack.reader import read_collection, read_instance
from tests.apps.knapsack.cases import solve
from tests.support.processes import REPOSITORY

_BESIDE = REPOSITORY.parent / "shared/data/instances/knapsack"
FOLDER = Path(os.environ.get("KNAPSACK_INSTANCES", _BESIDE)).absolute()

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="the public instances are absent")


@pytest.mark.parametrize(
    ("name", "optimum"),
    [
        ("f5_l-d_kp_15_375", 481_069_368),
        ("f8_l-d_kp_23_10000", 9767),
        ("knapPI_2_10000_1000_1", 90204),
        ("knapPI_3_10000_1000_1", 146919),
        ("n_1200_c_100000000_g_6_f_0.3_eps_0.1_s_300.in", 99431479),
        ("n_400_c_10000000000_g_10_f_0.2_eps_0_s_100.in", 9980479559),
    ],
)
def test_published_optima(name, optimum):
    assert solve(read_instance(FOLDER / name)) == optimum


@pytest.mark.parametrize("name", ["knapPI_13_50_1000.csv", "knapPI_16_100_1000.csv"])
def test_pisingers_collections(name):
    lines = (FOLDER / name).read_text().splitlines()
    optima = [int(line.split()[1]) for line in lines if line.startswith("z ")]
    sample = itertools.islice(read_collection(FOLDER / name), 0, None, 5)
    assert [solve(instance) for _, instance in sample] == optima[::5]
