"""Seeded instances, and their optima by methods that share nothing with the solver."""

import random

import numpy as np

from mwpy_apps.knapsack.bounds import root_bound
from mwpy_apps.knapsack.instance import Instance
from mwpy_apps.knapsack.reduction import reduce
from mwpy_apps.knapsack.tree import Branch, Limits, Tree

KINDS = ("any", "weak", "strong", "inverse", "subset sum", "even", "repeats", "magnitudes")


def generate(kind, count, size, seed):
    rng = random.Random(seed)

    def item():
        weight, shift = rng.randint(0, size), size // 10 + 1
        match kind:
            case "any":
                return rng.randint(0, size), weight
            case "weak":
                return max(weight + rng.randint(-shift, shift), 0), weight
            case "strong":
                return weight + shift, weight
            case "inverse":
                return weight, weight + shift
            case "subset sum":
                return weight, weight
            case "even":
                return weight // 3 * 3, weight // 2 * 2
            case "repeats":
                return (size // 4 + 1) * rng.randint(1, 4), (size // 3 + 1) * rng.randint(1, 3)
        base = size >> rng.choice([0, 1, 2, 3, 60])
        return base + rng.randint(1, 9), base + rng.randint(1, 9)

    items = [item() for _ in range(count)]
    profits, weights = [profit for profit, _ in items], [weight for _, weight in items]
    return Instance(profits, weights, rng.randint(0, sum(weights) + 1))


def brute_force(instance):
    subsets = [(0, 0)]
    for profit, weight in zip(instance.profits, instance.weights, strict=True):
        subsets += [(p + profit, w + weight) for p, w in subsets if w + weight <= instance.capacity]
    return max(subsets)[0]


def by_capacities(instance):
    best = np.zeros(instance.capacity + 1, np.int64)
    for profit, weight in zip(instance.profits, instance.weights, strict=True):
        if weight <= instance.capacity:
            best[weight:] = np.maximum(best[weight:], best[: len(best) - weight] + profit)
    return int(best[-1])


def solve(instance, limits=None, between_steps=lambda tree, problem: None):
    """The optimum. Every solution met on the way is checked."""
    problem = reduce(instance.profits, instance.weights, instance.capacity)
    tree, best, checked = Tree(problem, limits or Limits()), None, None
    tree.stack = [Branch(root_bound(problem), [])]
    while tree.stack:
        tree.step()
        if (found := tree.best) is not checked:
            checked = found
            best = instance.profit_of(problem.original_solution(found.items))
            assert best == problem.original_profit(found.profit)
        between_steps(tree, problem)
    return best


def plain_text(instance):
    rows = zip(instance.profits, instance.weights, strict=True)
    return f"{len(instance.weights)} {instance.capacity}\n" + "".join(f"{p} {w}\n" for p, w in rows)
