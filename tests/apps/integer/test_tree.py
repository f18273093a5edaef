import math

import numpy as np
import pytest

from mwpy_apps.integer import highs, sparse_lp
from mwpy_apps.integer.box import Box
from mwpy_apps.integer.simplex import INFEASIBLE, OPTIMAL, OVER_LIMIT, UNSOLVED
from mwpy_apps.integer.tree import Tree
from tests.apps.integer.samples import (
    brute_force,
    build,
    by_highs,
    checker,
    market_split,
    near,
    random_model,
)

SPARSE = {"max_dense_cells": 0}


@pytest.fixture(autouse=True)
def _one_thread():
    highs.release_threads()


def search(model, **options):
    tree = Tree(model, checker(model), **options)
    tree.load([Box.whole(model)])
    while not tree.finished:
        tree.advance(1)
    return tree.cutoff


@pytest.mark.parametrize("options", [{}, SPARSE], ids=["dense", "sparse"])
def test_the_optimum_equals_brute_force(options):
    models = [random_model(seed, 2 + seed % 7, mixed=False) for seed in range(60)]
    optima = [brute_force(model) for model in models]
    assert [search(model, **options) for model in models] == near(optima)
    assert 3 < optima.count(math.inf) < 30


@pytest.mark.parametrize("options", [{}, SPARSE], ids=["dense", "sparse"])
def test_the_optimum_equals_that_of_highs(options):
    models = [random_model(seed, 3 + seed % 10, mixed=True) for seed in range(25)]
    assert [search(model, **options) for model in models] == near(list(map(by_highs, models)))


@pytest.mark.parametrize("seed", range(8))
def test_nothing_is_lost_when_the_nodes_change_hands_after_every_step(seed):
    model = random_model(seed, 12, mixed=True) if seed else market_split(0, 2, 8)
    trees, optimum = [Tree(model, checker(model)) for _ in range(2)], by_highs(model)
    boxes, best = [Box.whole(model)], math.inf
    while boxes:
        assert min(best, *(box.bound for box in boxes)) <= optimum + 1e-6
        trees.reverse()
        tree = trees[0]
        tree.cutoff = best
        tree.load([Box.unpack(model, *box[:2], box.pack(model)) for box in boxes[:2]])
        for _ in range(1 + seed % 4):
            tree.advance(0)
        boxes, best = tree.unload() + boxes[2:], tree.cutoff
    assert best == near(optimum)


@pytest.mark.parametrize("lie", [INFEASIBLE, OVER_LIMIT, OPTIMAL, UNSOLVED])
def test_an_lp_that_goes_wrong_prunes_nothing(monkeypatch, lie):
    random = np.random.default_rng(lie)

    def solve(self, lower, upper, limit, answer):
        answer.x[:] = lower
        answer.multipliers[:] = random.normal(size=len(answer.multipliers))
        return lie

    monkeypatch.setattr(sparse_lp.SparseLp, "solve", solve)
    monkeypatch.setattr(Tree, "hand_to_highs", lambda self, box, seconds: by_hand(self, box))
    for seed in range(10):
        model = random_model(seed, 5, mixed=False)
        assert search(model, **SPARSE) == near(brute_force(model))


def by_hand(tree, box):
    """Fail on all but single points, so that the tree has to split."""
    if (box.lower < box.upper).any():
        return False
    tree.offer(box.lower)
    return True


def test_a_node_that_nothing_can_solve_fails_the_search(monkeypatch):
    monkeypatch.setattr(sparse_lp.SparseLp, "solve", lambda *_: UNSOLVED)
    monkeypatch.setattr(highs, "solve", lambda *_: highs.Verdict(None, -math.inf, None))
    with pytest.raises(ArithmeticError, match="rescale"):
        search(build([1, 1], [1, 1], 1, 2), **SPARSE)


@pytest.mark.parametrize("seed", range(6))
def test_highs_closes_a_subproblem_without_losing_a_better_solution(seed):
    model = random_model(seed, 7, mixed=False)
    optimum = brute_force(model)
    tree = Tree(model, checker(model))
    tree.cutoff = optimum + (model.objective_step or 0.01)
    assert tree.hand_to_highs(Box.whole(model), math.inf)
    assert tree.cutoff == near(optimum)


def test_highs_at_its_time_limit_closes_nothing():
    model = market_split(0, 4, 30)
    assert not Tree(model, checker(model)).hand_to_highs(Box.whole(model), 0.01)


def test_a_big_m_does_not_pass_for_a_solution():
    # y = 1e-7 would open the arc, and is an integer within the tolerance.
    model = build([1000, -1], [-1e7, 1], -np.inf, 0, 0, 1, [1, 0])
    assert search(model) == search(model, **SPARSE) == 0


@pytest.mark.parametrize(
    ("x", "fault"),
    [
        ([1, 0.5], None),
        ([0.5, 0.5], "column 0 is no integer"),
        ([1, 1.5], "column 1 is out of bounds"),
        ([1, 0.50001], "row 0 is above its limit"),
        ([0, 0.5], "row 0 is below its limit"),
        ([1, math.nan], "it is not 2 finite numbers"),
    ],
)
def test_the_check_names_a_fault(x, fault):
    assert build([1, 1], [1, 1], 1, 1.5, kinds=[1, 0]).fault(np.array(x, float)) == fault
