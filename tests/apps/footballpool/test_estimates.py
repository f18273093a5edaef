import dataclasses
import math

import numpy as np
import pytest

import mwpy
from mwpy.search import Node
from mwpy_apps.footballpool import nodes, options, sampling
from mwpy_apps.footballpool.blocks import BlockSearch
from mwpy_apps.footballpool.cases import Case
from mwpy_apps.footballpool.hooks import FootballPool
from mwpy_apps.footballpool.space import Space
from mwpy_apps.footballpool.tree import Tree

SMALL = "--matches 5 --radius 2 --refute 7 --method blocks"


def run(arguments, master_class=FootballPool, **more):
    return mwpy.run(master_class, arguments.split(), transport="inline", progress=False, **more)


def nodes_below(search, case):
    search.reset()
    search.waiting.append(case)
    while not search.finished:
        search.advance(1)
    return search.settled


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
    power = sampling._GUESS_POWER
    worth = [sum(kin[0].weight * guess**power for kin, guess in each) for each in (held, whole)]
    assert worth[0] == pytest.approx(worth[1], rel=0.3)


@pytest.mark.slow
def test_a_sample_comes_near_the_size_of_the_tree():
    search, root = BlockSearch(Space(3, 5, 2)), np.zeros((1, 0), np.uint8)
    state, rng = sampling.Sampling(7, 0, root), np.random.default_rng(0)
    while not (estimate := state.step(search, rng)):
        state = sampling.Sampling.unpack(state.pack(), 3**5)
    assert 0.5 < estimate.nodes / nodes_below(search, Case(7, 0, root)) < 2


@pytest.mark.slow
def test_most_samples_of_six_matches_come_near_and_not_only_their_mean():
    search = BlockSearch(Space(3, 6, 1), keeps_proof=False)
    roots = search._form.roots.of_size(7)[::40].copy()
    real, shares = nodes_below(search, Case(68, 7, roots)), []
    for seed in range(7):
        search.reset()
        state, rng = sampling.Sampling(68, 7, roots), np.random.default_rng(seed)
        while not (estimate := state.step(search, rng)):
            pass
        shares.append(estimate.nodes / real)
    assert 0.6 < np.median(shares) < 1.6


def test_a_sample_is_handed_back_between_its_steps_and_loses_nothing():
    job, _ = options.parse(["--symbols=2", "--matches=7", "--radius=2", "--refute=6", "--estimate"])
    tree, kinds, samples = Tree(job, hunts=False), set(), []
    open_nodes = [Node(0, 0, [nodes.EXACTLY, 6])]
    while open_nodes:
        tree.load(open_nodes)
        open_nodes = [] if tree.advance(0, math.inf).finished else tree.unload()
        kinds |= {node.data[0] for node in open_nodes}
        samples += tree.report()["samples"]
    assert nodes.SAMPLE in kinds
    tried = {each.least: each for each in map(sampling.Sample._make, samples) if each.roots}
    assert [(each.roots, least) for least, each in sorted(tried.items())] == [(1, 0), (1, 1)]
    assert tried[0].nodes > 3 * tried[0].surviving == 3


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
