"""Seeded instances of each awkward kind, and brute force."""

import itertools

import numpy as np

from mwpy_apps.qap.instance import MAX_COST, Instance


def grid(rows, columns):
    points = np.array(list(itertools.product(range(rows), range(columns))))
    return np.abs(points[:, None] - points).sum(axis=2)


def plant(rows, columns, seed=0):
    """Sparse, symmetric flows between the cells of a grid."""
    size = rows * columns
    flow = np.triu(np.random.default_rng(seed).integers(-3, 8, (size, size)).clip(0), 1)
    return Instance(flow + flow.T, grid(rows, columns))


def _random(rng, size, low, high):
    return rng.integers(low, high + 1, (size, size))


def _symmetric(rng, size):
    half = np.triu(_random(rng, size, 0, 9), 1)
    return half + half.T


def _directed_ring(rng, size):
    return rng.integers(0, 9, size)[np.subtract.outer(range(size), range(size))]


def _twins(rng, size):
    kinds = rng.integers(0, 4, size)
    matrix = _random(rng, 4, 0, 5)[np.ix_(kinds, kinds)]
    np.fill_diagonal(matrix, rng.integers(0, 2, size) * rng.integers(0, 9))
    return matrix


def _board(size):
    return grid(2, size // 2) if size % 2 == 0 else grid(1, size)


def _extreme(rng, size):
    largest = int((MAX_COST / size**2) ** 0.5) - 1
    return rng.choice([-largest, 1 - largest, 0, 1, largest - 1, largest], (size, size))


KINDS = {
    "asymmetric": lambda rng, n: (_random(rng, n, 0, 20), _random(rng, n, 0, 20)),
    "negative": lambda rng, n: (_random(rng, n, -9, 9), _random(rng, n, -20, 3)),
    "symmetric": lambda rng, n: (3 * _symmetric(rng, n), _symmetric(rng, n)),
    "odd diagonal": lambda rng, n: (
        _symmetric(rng, n) + np.diag(rng.integers(0, 4, n)),
        _symmetric(rng, n) + np.diag(rng.integers(0, 4, n)),
    ),
    "grid second": lambda rng, n: (_random(rng, n, 0, 9), _board(n)),
    "grid first": lambda rng, n: (_board(n), _symmetric(rng, n)),
    "ring and twins": lambda rng, n: (_directed_ring(rng, n), _twins(rng, n)),
    "twins and grid": lambda rng, n: (_twins(rng, n), _board(n)),
    "ties": lambda rng, n: (_random(rng, n, 0, 1), _random(rng, n, 0, 1)),
    "zero": lambda rng, n: (_random(rng, n, 0, 0), _random(rng, n, -MAX_COST, MAX_COST)),
    "extreme": lambda rng, n: (_extreme(rng, n), _extreme(rng, n)),
    "lopsided": lambda rng, n: (10 ** _random(rng, n, 0, 11), _random(rng, n, 0, 9)),
}


def sample(kind, size, seed):
    return Instance(*KINDS[kind](np.random.default_rng([size, seed]), size))


def all_costs(instance):
    """Every permutation, and its cost."""
    size = instance.size
    permutations = np.array(list(itertools.permutations(range(size))))
    costs = np.zeros(len(permutations), np.int64)
    for i, k in itertools.product(range(size), repeat=2):
        costs += instance.flow[i, k] * instance.distance[permutations[:, i], permutations[:, k]]
    return permutations, costs


def write(path, instance):
    rows = [" ".join(map(str, row)) for row in [*instance.flow, [], *instance.distance]]
    path.write_text("\n".join([str(instance.size), "", *rows, ""]))
    return str(path)
