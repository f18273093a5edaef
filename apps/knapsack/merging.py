"""The inner loop: one item is decided for every state of a list."""

import bisect
import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from mwpy_apps.knapsack.bounds import Relaxation
from mwpy_apps.knapsack.reduction import Integers

WEIGHT, PROFIT, TAG = 0, 1, 2  # The columns of a list of states.

# Interpreting this many takes about as long as loading numba, which small instances never need.
_INTERPRETED_STATES = 60_000
_states_merged = 0
_NO_MORE = 2**63 - 1


def merge(
    states: Integers, item: tuple[int, int, int], rest: Relaxation, needed: int, out: Integers
) -> tuple[int, int, int, int, int]:
    """Write to `out` the states, without the item and with it, that may reach `needed`.

    States rise strictly in weight and in profit, so that none dominates another. Each is also
    completed with the free items that fit in their order, which may raise `needed`.

    Returns how many were written, the greatest of their bounds, the new `needed`, and the weight
    and tag of the state that raised it.
    """
    global _states_merged
    _states_merged += len(states) + 16
    loop = _compiled_merge() if _states_merged > _INTERPRETED_STATES else _merge
    weights = states[:, WEIGHT]
    without = bisect.bisect_right(weights, rest.capacity)
    with_item = bisect.bisect_right(weights, rest.capacity - item[WEIGHT])
    corner = int(rest.corners(weights[:1])[0])
    tables = rest.weights, rest.profits, rest.slopes
    return loop(states, without, with_item, *item, rest.capacity, *tables, corner, needed, out)


@functools.cache
def _compiled_merge() -> Callable[..., tuple[int, int, int, int, int]]:
    from mwpy_apps.common.compiling import compiled

    return compiled(_merge)


def _merge(
    states: Integers,
    without: int,
    with_item: int,
    item_weight: int,
    item_profit: int,
    item_bit: int,
    capacity: int,
    corner_weights: Integers,
    corner_profits: Integers,
    slopes: NDArray[np.float64],
    corner: int,
    needed: int,
    out: Integers,
) -> tuple[int, int, int, int, int]:
    left = right = count = 0
    richest = top = best_weight = best_tag = last_weight = -1
    plain = states[0, WEIGHT] if without else _NO_MORE
    shifted = states[0, WEIGHT] + item_weight if with_item else _NO_MORE
    limit, gain, slope = capacity - corner_weights[corner], corner_profits[corner], slopes[corner]
    for _ in range(without + with_item):
        if plain <= shifted:
            weight, profit, tag = plain, states[left, PROFIT], states[left, TAG]
            left += 1
            plain = states[left, WEIGHT] if left < without else _NO_MORE
        else:
            weight = shifted
            profit, tag = states[right, PROFIT] + item_profit, states[right, TAG] + item_bit
            right += 1
            shifted = states[right, WEIGHT] + item_weight if right < with_item else _NO_MORE
        if profit <= richest:
            continue
        richest = profit
        while weight > limit:
            corner -= 1
            limit = capacity - corner_weights[corner]
            gain, slope = corner_profits[corner], slopes[corner]
        if profit + gain >= needed:
            needed, best_weight, best_tag = profit + gain + 1, weight, tag
        bound = profit + gain + int((limit - weight) * slope)
        if bound >= needed:
            if weight == last_weight:
                count -= 1
            out[count, WEIGHT], out[count, PROFIT], out[count, TAG] = weight, profit, tag
            count += 1
            last_weight, top = weight, max(top, bound)
    return count, top, needed, best_weight, best_tag
