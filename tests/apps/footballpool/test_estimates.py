import dataclasses

import numpy as np
import pytest

import mwpy
from mwpy_apps.footballpool import sampling
from mwpy_apps.footballpool.blocks import BlockSearch
from mwpy_apps.footballpool.cases import Case
from mwpy_apps.footballpool.hooks import FootballPool
from mwpy_apps.footballpool.space import Space

SMALL = "--matches 5 --radius 2 --refute 7 --method blocks"


def run(arguments, master_class=FootballPool, **options):
    return mwpy.run(master_class, arguments.split(), transport="inline", progress=False, **options)


def test_thinning_keeps_each_cases_weight_on_average():
    rng = np.random.default_rng(0)
    guesses = np.geomspace(1, 3000, 100)
    families = [([Case(size, weight=2.0)], guess) for size, guess in enumerate(guesses)]
    weights = np.zeros(len(families))
    for _ in range(1000):
        kept = sampling._cases(sampling._thinned(families, sampling._WIDTH, rng))
        assert abs(len(kept) - sampling._WIDTH) <= 1
        for case in kept:
            weights[case.size] += case.weight / 1000
    assert weights == pytest.approx(2.0, rel=0.6)
    assert weights.mean() == pytest.approx(2.0, rel=0.05)


def test_a_wide_level_is_thinned_as_it_comes(monkeypatch):
    search, rng = BlockSearch(Space(3, 5, 2)), np.random.default_rng(0)
    [([root], _)], _ = sampling._level(search, [Case(7, 0, np.zeros((1, 0), np.uint8))])
    [(children, _)], _ = sampling._level(search, [root])

    def copies():
        return [dataclasses.replace(children[-1], warm=None, children=[]) for _ in range(64)]

    whole, _ = sampling._level(search, copies())
    monkeypatch.setattr(sampling, "_MOST_HELD", 16)
    held, _ = sampling._level(search, copies(), rng)
    assert len(held) < 16 < len(whole) / 2
    worth = [sum(kin[0].weight * guess**0.5 for kin, guess in each) for each in (held, whole)]
    assert worth[0] == pytest.approx(worth[1], rel=0.3)


@pytest.mark.slow
def test_a_sample_comes_near_the_size_of_the_tree():
    search, root = BlockSearch(Space(3, 5, 2)), np.zeros((1, 0), np.uint8)
    estimate = sampling.sample(search, Case(7, 0, root), np.random.default_rng(0))
    search.reset()
    search.waiting.append(Case(7, 0, root))
    while not search.finished:
        search.advance(1)
    assert 0.5 < estimate.nodes / search.settled < 2


def test_an_estimate_proves_nothing():
    result = run("--symbols 2 --matches 7 --radius 2 --refute 6 --estimate").result
    assert (result["status"], result["bound"]) == ("unknown", 5)
    estimate = result["estimate"]
    assert 0 < estimate["low"] < estimate["cpu_seconds"] < estimate["high"]
    assert estimate["by_smallest_block"][0]["surviving"] == 1


@pytest.mark.slow
def test_the_share_done_rises_to_the_whole():
    shares = []

    class Watched(FootballPool):
        def act_on_completed_task(self, task):
            super().act_on_completed_task(task)
            shares.append(self.progress_figures().get("done"))

    assert run(SMALL, Watched, task_grain=0.01).result["status"] == "infeasible"
    shares = [float(share.rstrip("%")) for share in shares if share]
    assert shares == sorted(shares)
    assert shares[0] < shares[-1] == 100
