"""A node outside the lanes, as one row of 16-bit integers, and its way in and out.

The row has x, `lam`, `mu`, the point of the tables' hull that the LP uses, and the node's patience.
A fixed word has a value of x that no iterate reaches.
"""

from typing import Any

import numpy as np

from mwpy_apps.common.compiling import compiled
from mwpy_apps.common.simd import from_lanes, to_lanes
from mwpy_apps.footballpool.relaxation import UNIT, Lanes, Layout
from mwpy_apps.footballpool.space import Array, Space

ROUTINE: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "forceinline": True}
"""A call would copy every array's descriptor, which costs more than most of these routines."""
FIXED_ZERO, FIXED_ONE = -(2**15), 2**15 - 1
COUNT_UNIT = 2**7


def point_size(layout: Layout, lanes: Lanes) -> int:
    return 2 * len(lanes.x) + len(layout.sides) + len(lanes.slopes) + 1


def unfolded(space: Space, point: Array) -> Array:
    """A point of the folded LP, as one of the whole LP."""
    slab = space.words // space.symbols
    x_and_lam = point[: 4 * slab].reshape(2, 2, slab).repeat([1, space.symbols - 1], axis=1)
    return np.append(x_and_lam, point[4 * slab :])


@compiled(**ROUTINE)
def before_round(lanes: Lanes) -> None:
    to_lanes(lanes.lane_x, lanes.x)
    to_lanes(lanes.lane_lam, lanes.lam)
    to_lanes(lanes.lane_free, lanes.free)


@compiled(**ROUTINE)
def after_round(lanes: Lanes) -> None:
    from_lanes(lanes.x, lanes.lane_x)
    from_lanes(lanes.lam, lanes.lane_lam)
    from_lanes(lanes.sampled_lam, lanes.lane_sampled_lam)


@compiled(**ROUTINE)
def put(layout: Layout, lanes: Lanes, lane: int, point: Array, job: Any) -> None:
    words, height = len(lanes.x), len(layout.sides)
    for word in range(words):
        value = point[word]
        is_free = (value != FIXED_ZERO) & (value != FIXED_ONE)
        lanes.lane_x[lane, word] = value if is_free else UNIT * (value == FIXED_ONE)
        lanes.lane_free[lane, word] = -np.int16(is_free)
    lam = point[words:]
    for word in range(words):
        lanes.lane_lam[lane, word] = lam[word]
    for row in range(height):
        lanes.mu[row, lane] = point[2 * words + row] / UNIT
    for bound in range(len(lanes.slopes)):
        lanes.bounds[bound, lane] = point[2 * words + height + bound] / COUNT_UNIT
    lanes.bounds[-2, lane], lanes.bounds[-1, lane] = job["size"], job["has_tables"]
    lanes.damping[0, lane], lanes.memory[0, lane] = 2**15 - 1, 0


@compiled(**ROUTINE)
def take(layout: Layout, lanes: Lanes, lane: int, point: Array) -> None:
    words, height = len(lanes.x), len(layout.sides)
    for word in range(words):
        value, is_free = lanes.lane_x[lane, word], lanes.lane_free[lane, word]
        fixed = FIXED_ONE if value else FIXED_ZERO
        point[word] = value if is_free else fixed
    lam = point[words:]
    for word in range(words):
        lam[word] = lanes.lane_lam[lane, word]
    for row in range(height):
        point[2 * words + row] = lanes.mu[row, lane] * UNIT
    for bound in range(len(lanes.slopes)):
        point[2 * words + height + bound] = lanes.bounds[bound, lane] * COUNT_UNIT + 0.5
