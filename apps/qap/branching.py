"""Choosing what to branch on: one facility over all locations, or one location over all facilities.

The children of such a *line* are its cells that are not ruled out, one from each orbit.
"""

from typing import TypeAlias

import numpy as np

from mwpy_apps.qap.instance import Array
from mwpy_apps.qap.subproblem import Subproblem

Line: TypeAlias = list[tuple[int, int]]

_TRIAL_ROUNDS = 3


def likely_lines(
    problem: Subproblem, goal: int, row_orbits: Array, column_orbits: Array, count: int
) -> list[Line]:
    """The lines whose children look the least work, the best first.

    The ascent leaves reduced costs nearly flat, so they say little alone. A child gains most from
    placing a facility with uneven flows at a location with uneven distances.
    """
    m = len(problem.facilities)
    flows, distances = _unevenness(problem.terms[:2])
    left = np.maximum(goal + 1 - problem.floors, 0) / (goal + 1 - problem.bound)
    work = left**2 * np.exp(-np.outer(flows, distances))
    rows, columns = _one_of_each(row_orbits), _one_of_each(column_orbits)
    totals = np.concatenate([work[:, columns].sum(axis=1), work[rows].sum(axis=0)]).tolist()
    best = sorted([*rows, *(m + j for j in columns)], key=totals.__getitem__)[:count]
    lines = [[(at, j) for j in columns] if at < m else [(i, at - m) for i in rows] for at in best]
    return [[cell for cell in line if problem.floors[cell] <= goal] for line in lines]


def strongest_line(problem: Subproblem, goal: int, scale: int, lines: list[Line]) -> Line:
    """Bound the children of each line, and keep those bounds as the problem's floors."""
    best, least, tried = lines[0], np.inf, set()
    for line in lines:
        work = 0.0
        for cell in line:
            if cell not in tried:
                tried.add(cell)
                child = problem.place(*cell)
                if child.bound <= goal:
                    child.bound_by_ascent(goal, scale, _TRIAL_ROUNDS, patient=False)
                problem.floors[cell] = child.bound
            work += (max(goal + 1 - problem.floors[cell], 0) / (goal + 1 - problem.bound)) ** 4
            if work >= least:
                break
        else:
            best, least = line, work
    return [cell for cell in best if problem.floors[cell] <= goal]


def _unevenness(matrices: Array) -> Array:
    """For each row, the size of what no sum of a row's and a column's constant explains."""
    m = matrices.shape[1]
    both_ways = matrices + matrices.transpose(0, 2, 1)
    means = both_ways.sum(axis=2, dtype=float) / (m - 1)
    means -= means.sum(axis=1, keepdims=True) / (2 * m)
    rest = both_ways - means[:, :, None] - means[:, None, :]
    rest.reshape(2, -1)[:, :: m + 1] = 0
    norms = np.sqrt((rest * rest).sum(axis=2))
    relative: Array = norms * m / (norms.sum(axis=1, keepdims=True) + 1e-9)
    return relative


def _one_of_each(labels: Array) -> list[int]:
    return list({label: at for at, label in enumerate(labels.tolist())}.values())
