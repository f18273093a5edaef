"""A node outside the lanes, as one row of 16-bit integers, and its way in and out.

The row has x, `lam`, `mu`, the point of the tables' hull that the LP uses, and the node's patience.
A fixed word has a value of x that no iterate reaches.
"""

from typing import Any

import numpy as np

from mwpy_apps.common.compiling import compiled
from mwpy_apps.footballpool.relaxation import PRIMAL_STEP, UNIT, Lanes, Layout
from mwpy_apps.footballpool.space import Array

ROUTINE: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True}
FIXED_ZERO, FIXED_ONE = -(2**15), 2**15 - 1
COUNT_UNIT = 2**7


def point_size(layout: Layout, lanes: Lanes) -> int:
    return 2 * len(lanes.x) + len(layout.sides) + len(lanes.slopes) + 1


@compiled(**ROUTINE)
def put(layout: Layout, lanes: Lanes, lane: int, point: Array, job: Any) -> None:
    words, height = len(lanes.x), len(layout.sides)
    for word in range(words):
        value = point[word]
        is_free = (value != FIXED_ZERO) & (value != FIXED_ONE)
        lanes.x[word, lane] = value if is_free else UNIT * (value == FIXED_ONE)
        lanes.free[word, lane] = -np.int16(is_free)
        lanes.lam[word, lane] = point[words + word]
    for row in range(height):
        lanes.mu[row, lane] = point[2 * words + row] / UNIT
    for bound in range(len(lanes.slopes)):
        lanes.bounds[bound, lane] = point[2 * words + height + bound] / COUNT_UNIT
    lanes.bounds[-2, lane], lanes.bounds[-1, lane] = job["size"], job["has_tables"]
    lanes.primal_step[0, lane] = PRIMAL_STEP * 2**15


@compiled(**ROUTINE)
def take(layout: Layout, lanes: Lanes, lane: int, point: Array) -> None:
    words, height = len(lanes.x), len(layout.sides)
    for word in range(words):
        value = lanes.x[word, lane]
        point[word] = value if lanes.free[word, lane] else FIXED_ONE if value else FIXED_ZERO
        point[words + word] = lanes.lam[word, lane]
    for row in range(height):
        point[2 * words + row] = lanes.mu[row, lane] * UNIT
    for bound in range(len(lanes.slopes)):
        point[2 * words + height + bound] = lanes.bounds[bound, lane] * COUNT_UNIT + 0.5
