"""The linear assignment problem in integers, with the reduced costs that SciPy does not give."""

import numpy as np

from mwpy_apps.common.compiling import compiled
from mwpy_apps.qap.instance import Array

HUGE = 2**54
"""Above any cost of a permutation. Entries within ±HUGE cannot overflow in 256 rows."""


@compiled
def assign(costs: Array, column_of: Array) -> int:
    """Return the least total, by shortest augmenting paths.

    Fills `column_of` with a best assignment, and leaves the reduced costs in `costs`: an assignment
    costs the total plus its reduced costs, and none is negative.
    """
    size = len(costs)
    work = np.zeros((5, size), np.int64)
    price, row_of, reach, via, settled = work[0], work[1], work[2], work[3], work[4]
    for column in range(size):
        row_of[column] = -1
    for start in range(size):
        for column in range(size):
            reach[column], settled[column] = 64 * HUGE, 0
        row, offset, nearest, end = start, 0, 0, 0
        while row >= 0:
            nearest = 64 * HUGE
            for column in range(size):
                if not settled[column]:
                    length = offset + costs[row, column] - price[column]
                    if length < reach[column]:
                        reach[column], via[column] = length, row
                    if reach[column] < nearest:
                        nearest, end = reach[column], column
            settled[end], row = 1, row_of[end]
            offset = nearest - costs[row, end] + price[end]
        for column in range(size):
            price[column] += settled[column] * (reach[column] - nearest)
        while row != start:
            row = row_of[end] = via[end]
            column_of[row], end = end, column_of[row]
    total = 0
    for row in range(size):
        total += costs[row, column_of[row]]
        paid = costs[row, column_of[row]] - price[column_of[row]]
        for column in range(size):
            costs[row, column] -= paid + price[column]
    return total
