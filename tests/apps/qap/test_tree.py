import math

import numpy as np
import pytest

from mwpy_apps.qap.gilmore_lawler import quick_bound
from mwpy_apps.qap.instance import Instance
from mwpy_apps.qap.nodes import Branch
from mwpy_apps.qap.tabu import Tabu
from mwpy_apps.qap.tree import Tree
from tests.apps.qap.samples import KINDS, all_costs, plant, sample


def solve(instance, cutoff=math.inf, *, unloading=None, **options):
    """Without tabu search, which would hide a solution that the tree loses.

    `unloading` is the optimum, if the tree is to be unloaded and checked after each node.
    """
    tree, total = Tree(instance, tabu=False, **options), 0
    tree.load([Branch(quick_bound(instance.flow, instance.distance))])
    while not tree.finished:
        nodes, solutions = tree.advance(0, cutoff)
        total += nodes
        for cost, permutation in solutions:
            assert instance.cost(permutation) == cost < cutoff
            cutoff = cost
        if unloading is not None:
            branches = [Branch.unpack(each.bound, each.pack()) for each in tree.unload()]
            assert min([cutoff, *(each.bound for each in branches)]) <= unloading
            assert sum(each.share for each in branches) <= 1 + 1e-9
            tree.load(branches)
    return cutoff, total


@pytest.mark.parametrize("kind", KINDS)
def test_the_tree_agrees_with_brute_force(kind):
    for seed, size in enumerate([1, 2, 3, 4, 5, 6, 7, 7, 8, 8]):
        instance = sample(kind, size, seed)
        optimum = int(all_costs(instance)[1].min())
        assert solve(instance)[0] == optimum
        assert solve(instance, optimum + 1)[0] == optimum
        assert solve(instance, optimum + 1, max_ascent=seed % 2 * 5)[0] == optimum
        assert solve(instance, unloading=optimum)[0] == optimum


@pytest.mark.parametrize("kind", ["asymmetric", "negative", "grid second", "ring and twins"])
def test_both_bounds_agree_past_the_reach_of_brute_force(kind):
    instance = sample(kind, 10, 0)
    optimum, _ = solve(instance)
    assert solve(instance, optimum + 1, max_ascent=0)[0] == optimum


def test_symmetry_saves_nodes_in_whichever_matrix_it_is():
    instance = plant(3, 3)
    optimum, _ = solve(instance)
    # Unlike diagonal entries break the symmetry, and against zeros they change no cost.
    broken = instance.distance + np.diag(range(9))
    _, without = solve(Instance(instance.flow, broken), optimum, max_ascent=0)
    for matrices in [(instance.flow, instance.distance), (instance.distance, instance.flow)]:
        assert 2 * solve(Instance(*matrices), optimum, max_ascent=0)[1] < without


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [1, 2, 8])
def test_tabu_search_finds_a_small_optimum(kind, size):
    instance = sample(kind, size, 0)
    tabu = Tabu(instance, seed=0)
    for _ in range(5):
        tabu.walk()
    assert tabu.cost == instance.cost(tabu.best) == all_costs(instance)[1].min()


def test_a_node_of_another_format_is_refused():
    with pytest.raises(ValueError, match="QAP format 2"):
        Branch.unpack(0, [2, *Branch(0).pack()[1:]])
