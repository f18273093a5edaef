"""The Gilmore-Lawler bound: each placement pays for its least possible interactions."""

import numpy as np

from mwpy_apps.qap.instance import Array


def placement_costs(a: Array, b: Array) -> Array:
    """For each i and j, the least sum of a[i, k] · b[j, p[k]] over k ≠ i, with p[i] = j."""
    costs: Array = _sorted_rows(a)[0] @ _sorted_rows(-b)[0].T
    return -costs


def quick_bound(flow: Array, distance: Array) -> int:
    """A weaker form, which lets facilities share a location and so needs no assignment solver."""
    costs = placement_costs(flow, distance) + np.outer(flow.diagonal(), distance.diagonal())
    return int(costs.min(axis=1).sum())


def multipliers(a: Array, b: Array) -> tuple[Array, Array]:
    """Dual values U[k, i, j] and V[l, i, j] of those sums, from which the ascent starts.

    Sorted against each other, the products form a Monge matrix, whose duals follow its diagonal.
    """
    m = len(a)
    (rising, facilities), (negated, locations) = _sorted_rows(a), _sorted_rows(-b)
    rising, falling = rising.T[:, :, None], -negated.T[:, None, :]
    by_rank = np.zeros((m - 1, m, m))
    np.cumsum((rising[1:] + rising[:-1]) / 2 * np.diff(falling, axis=0), axis=0, out=by_rank[1:])
    u, v, each = np.zeros((m, m, m)), np.zeros((m, m, m)), np.arange(m)
    u[facilities.T, each] = rising * falling - by_rank
    v[locations.T[:, None, :], each[:, None], each] = by_rank
    return u, v


def _sorted_rows(matrix: Array) -> tuple[Array, Array]:
    """Each row in rising order without its diagonal entry, and the columns in that order."""
    keys = matrix.copy()
    np.fill_diagonal(keys, np.iinfo(np.int64).max)
    order = np.argsort(keys, axis=1)[:, :-1]
    return np.take_along_axis(matrix, order, axis=1), order
