import itertools
import math
from unittest import mock

import numpy as np
import pytest

from mwpy_apps.integer.box import Box
from mwpy_apps.integer.tree import Tree
from mwpy_apps.mip import root
from mwpy_apps.mip.branch_and_cut import BranchAndCut
from mwpy_apps.mip.orbits import Group
from mwpy_apps.mip.presolve import Presolve
from mwpy_apps.mip.symmetry import find_generators, is_symmetry
from tests.apps.integer.samples import brute_force, build, checker, dense, market_split, near


def ring(seed, copies, size, upper=1):
    """Rows and costs that turn with the copies of a block, in shuffled columns."""
    random, width = np.random.default_rng(seed), copies * size
    rows = random.integers(1, 9, (2, width)) * (random.random((2, width)) < 0.6)
    matrix = np.vstack([np.roll(rows, size * turn, axis=1) for turn in range(copies)])
    cost, order = np.tile(random.integers(3, 9, size), copies), random.permutation(width)
    return build(cost[order], matrix[:, order], matrix.sum(axis=1) * upper // 2, np.inf, 0, upper)


def test_the_group_of_the_petersen_graph_has_120_elements():
    pairs = list(itertools.combinations(range(5), 2))
    edges = [(a, b) for a, b in itertools.combinations(pairs, 2) if not set(a) & set(b)]
    model = build([1] * 10, [[pair in edge for pair in pairs] for edge in edges], 1, np.inf)
    assert len(Group(find_generators(model, 60)).elements) == 119


def test_what_colours_cannot_tell_apart_is_not_taken_for_symmetric():
    # Two triangles and a hexagon: every column has two neighbours.
    cycles = [0, 1, 2], [3, 4, 5], [6, 7, 8, 9, 10, 11]
    edges = [{cycle[k - 1], cycle[k]} for cycle in cycles for k in range(len(cycle))]
    model = build([1] * 12, [[j in edge for j in range(12)] for edge in edges], 1, np.inf)
    generators = find_generators(model, 60)
    assert len(generators) and (generators[:, :6] < 6).all()


@pytest.mark.parametrize("field", ["cost", "upper", "row_lower", "values"])
def test_one_changed_number_ends_a_symmetry(field):
    model = ring(0, 3, 3)
    turn = find_generators(model, 60)[0]
    getattr(model, field)[0] += 1e-9
    assert not is_symmetry(model, turn)


def search(model, prepared, cutoff):
    tree = BranchAndCut(prepared, Presolve(model), checker(model)).tree
    tree.cutoff = cutoff
    tree.load([Box.whole(tree.model)])
    tree.advance(math.inf)
    return tree.cutoff, tree.nodes


def test_orbital_branching_keeps_the_optimum_and_saves_nodes(monkeypatch):
    monkeypatch.setattr(root, "_SEARCHES", 0)  # So that the tree must find it.
    monkeypatch.setattr(root, "_CUT_SECONDS", 0)
    totals = np.zeros(2)
    for seed in range(40):
        model = ring(seed, 3, 2, 3) if seed % 2 else ring(seed, 4, 3)
        optimum = brute_force(model)
        cutoff = optimum + 1 + seed % 3
        start = root.Root(Presolve(model), checker(model), cutoff)
        prepared = start.prepare()
        outcomes = [
            search(model, each, start.cutoff) for each in (prepared, prepared | {"symmetries": ()})
        ]
        assert [best for best, _ in outcomes] == near([optimum] * 2), seed
        totals += [nodes for _, nodes in outcomes]
    assert totals[0] < 0.9 * totals[1]


def test_a_symmetry_that_never_pays_does_not_keep_nodes_from_the_dive(monkeypatch):
    split = market_split(0, 4, 24)
    twins = np.c_[dense(split), np.ones((split.height, 2))]  # Continuous, so never branched on.
    upper, kinds = np.r_[split.upper, 0.25, 0.25], np.r_[split.kinds, 0, 0]
    model = build(np.r_[split.cost, 0, 0], twins, split.row_lower, split.row_upper, 0, upper, kinds)
    prepared = {"model": model.pack(), "presolved": model.digest()}
    prepared["symmetries"] = np.array([[*range(32), 33, 32]])
    assert is_symmetry(model, prepared["symmetries"][0])
    splits = mock.create_autospec(Tree.split, side_effect=Tree.split)
    monkeypatch.setattr(Tree, "split", splits)
    tree = BranchAndCut(prepared, Presolve(model, enabled=False), checker(model)).tree
    tree.load([Box.whole(tree.model)])
    while not tree.finished:
        tree.advance(1)
    assert 0 < splits.call_count < tree.nodes / 10
