import itertools
import math
import random

import numpy as np
import pytest

from mwpy_apps.knapsack import backpointers, merging
from mwpy_apps.knapsack.bounds import break_item, flip_bounds, root_bound
from mwpy_apps.knapsack.instance import MAX_TOTAL, Instance
from mwpy_apps.knapsack.reduction import reduce
from mwpy_apps.knapsack.tree import Branch, Limits, Tree
from tests.apps.knapsack.cases import KINDS, brute_force, by_capacities, generate, solve

SIZES = (3, 30, 10**4, 10**17 * 6)
TIGHT = [
    Limits(),
    Limits(most=4, narrow=2, least=2, beams=(), table_items=0),
    Limits(most=8, narrow=4, least=2, beams=(1, 2), table_items=3),
]


def reduced(instance):
    return reduce(instance.profits, instance.weights, instance.capacity)


@pytest.mark.parametrize("interpreted_states", [math.inf, 0], ids=["interpreted", "compiled"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_optimum_is_that_of_brute_force(kind, interpreted_states, monkeypatch):
    monkeypatch.setattr(merging, "_INTERPRETED_STATES", interpreted_states)
    for count, size in itertools.product(range(13), SIZES):
        instance = generate(kind, count, size, seed=f"{count} {size} {interpreted_states}")
        assert [solve(instance, limits) for limits in TIGHT] == [brute_force(instance)] * 3


@pytest.mark.parametrize("kind", KINDS)
def test_long_searches_keep_true_bounds_and_survive_packing(kind):
    for seed in range(4):
        instance = generate(kind, 150, 300, seed)
        optimum, rng = by_capacities(instance), random.Random(seed)

        def hand_over(tree, problem, optimum=optimum, rng=rng):
            bound = max([tree.needed - 1, *(branch.bound for branch in tree.stack)])
            assert problem.original_profit(bound) >= optimum
            if rng.random() < 0.1:
                tree.stack = [tree.unpack(branch.pack()) for branch in tree.stack]
                rng.shuffle(tree.stack)

        limits = Limits(most=2048, beams=(2,) * (seed % 2), table_items=4)
        assert solve(instance, limits, hand_over) == optimum


def test_split_lists_stay_within_their_limit_and_share_the_whole():
    weights = [random.Random(seed).randint(10**11, 10**12) for seed in range(19)]
    instance = Instance(weights, weights, sum(weights) // 2)
    longest, waiting = [], []

    def watch(tree, _):
        longest.extend(len(rival) for branch in tree.stack for rival in branch.rivals)
        waiting.append(sum(branch.share for branch in tree.stack))

    limits = Limits(most=256, narrow=64, least=16, beams=(), table_items=4)
    assert solve(instance, limits, watch) == brute_force(instance)
    assert 128 < max(longest) <= 256
    assert all(after <= before + 1e-12 for before, after in itertools.pairwise([1, *waiting]))
    assert len(set(waiting)) > 10


@pytest.mark.parametrize("kind", KINDS)
def test_root_and_flip_bounds_hold(kind):
    for seed, size in itertools.product(range(6), SIZES):
        problem = reduced(generate(kind, 8, size, seed))
        count = len(problem.weights)
        subsets = np.arange(2**count)[:, None] >> np.arange(count) & 1
        subsets = subsets[subsets @ problem.weights <= problem.capacity]
        profits = subsets @ problem.profits
        assert root_bound(problem) >= profits.max()
        for item, bound in enumerate(flip_bounds(problem)):
            flipped = subsets[:, item] != (item < break_item(problem))
            assert bound >= profits[flipped].max(initial=-1)


@pytest.mark.parametrize("kind", ["strong", "inverse"])
def test_the_count_of_items_closes_the_gap_of_correlated_instances(kind):
    instance = generate(kind, 400, 200, seed=1)
    problem = reduced(instance)
    assert problem.original_profit(root_bound(problem)) == by_capacities(instance)


def test_a_long_core_is_paired_with_a_table_before_it_is_split():
    weights = [random.Random(seed).randint(10**6, 10**7) for seed in range(200)]
    instance, splits = Instance(weights, weights, sum(weights) // 2), set()
    limits = Limits(most=2**16, beams=(), table_items=16)
    best = solve(instance, limits, lambda tree, _: splits.update(b.splits for b in tree.stack))
    assert (best, splits) == (instance.capacity, {0})


def test_sums_next_to_the_limit_are_exact():
    weights = [MAX_TOTAL // 12 - 3 * item for item in range(1, 13)]
    profits = [weight - item * item % 7 for item, weight in enumerate(weights)]
    for capacity in (sum(weights) - 1, sum(weights[3:9]), weights[5]):
        instance = Instance(profits, weights, capacity)
        assert [solve(instance, limits) for limits in TIGHT] == [brute_force(instance)] * 3


def test_items_that_need_no_search_are_settled():
    #          free  worthless  oversize  dominated
    profits = [7, 0, 99, 4, 10, 6, 8]
    weights = [0, 1, 13, 9, 6, 3, 6]
    problem = reduce(profits, weights, 12)
    assert (problem.certain.tolist(), problem.positions.tolist()) == ([0], [5, 4, 6])
    assert (problem.profits.tolist(), problem.weights.tolist()) == ([3, 5, 4], [1, 2, 2])
    assert (problem.capacity, problem.original_profit(8), problem.profit_above(23)) == (4, 23, 9)


def test_compacted_backpointers_tell_the_same_decisions():
    rng = np.random.default_rng(0)
    tags, layers = rng.integers(2**32, size=50), ()
    for _ in range(5):
        layers += (tags,)
        tags = rng.choice(backpointers.fresh_tags(50), 50) | rng.integers(2**32, size=50)
    shorter, new_tags = backpointers.compact(layers, tags)
    assert backpointers.entries(shorter) < backpointers.entries(layers)
    for old, new in zip(tags.tolist(), new_tags.tolist(), strict=True):
        assert (
            backpointers.decisions(shorter, new).tolist()
            == backpointers.decisions(layers, old).tolist()
        )


def test_a_node_of_another_format_is_refused():
    tree = Tree(reduced(generate("any", 5, 30, 0)), Limits())
    with pytest.raises(ValueError, match="format 99"):
        tree.unpack(Branch(1, []).pack() | {"format": 99})


@pytest.mark.parametrize(
    ("solution", "cause"), [([0, 0], "twice"), ([-1], "not exist"), ([0, 1], "weighs more")]
)
def test_the_check_refuses_what_is_no_solution(solution, cause):
    with pytest.raises(ValueError, match=cause):
        Instance([1, 1], [2, 3], 4).profit_of(solution)
