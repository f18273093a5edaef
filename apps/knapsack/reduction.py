"""From a list of items to the smaller problem that is searched."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Problem:
    """The items that are in doubt, the most profit for its weight first. They do not all fit.

    Weights and profits are positive, and are divided by their greatest common divisors.
    """

    profits: Integers
    weights: Integers
    capacity: int
    positions: Integers  # Of these items in the original list.
    certain: Integers  # The positions of items that are taken in any case.
    certain_profit: int
    profit_unit: int

    def original_profit(self, profit: int) -> int:
        return self.certain_profit + profit * self.profit_unit

    def profit_above(self, original: int) -> int:
        """The least profit here that is worth more than that in the original."""
        return max((original - self.certain_profit) // self.profit_unit + 1, 0)

    def original_solution(self, items: Integers) -> list[int]:
        return sorted(self.certain.tolist() + self.positions[items].tolist())

    def greedy_items(self) -> Integers:
        room, taken = self.capacity, []
        for item, weight in enumerate(self.weights.tolist()):
            if weight <= room:
                room -= weight
                taken.append(item)
        return np.array(taken, np.int64)


def reduce(profits: Sequence[int], weights: Sequence[int], capacity: int) -> Problem:
    """Settle the items that need no search. At least one optimal solution is kept."""
    useful = [item for item, profit in enumerate(profits) if profit > 0]
    certain = [item for item in useful if weights[item] == 0]
    doubtful = _undominated([item for item in useful if weights[item]], profits, weights, capacity)
    if sum(weights[item] for item in doubtful) <= capacity:
        certain, doubtful, capacity = certain + doubtful, [], 0
    # Two ratios of 63-bit numbers that differ do so by more than 2**-126, so this order is exact.
    doubtful.sort(key=lambda item: -((profits[item] << 126) // weights[item]))
    profit_unit = math.gcd(*(profits[item] for item in doubtful)) or 1
    weight_unit = math.gcd(*(weights[item] for item in doubtful)) or 1
    return Problem(
        profits=np.array([profits[item] // profit_unit for item in doubtful], np.int64),
        weights=np.array([weights[item] // weight_unit for item in doubtful], np.int64),
        capacity=capacity // weight_unit,
        positions=np.array(doubtful, np.int64),
        certain=np.array(certain, np.int64),
        certain_profit=sum(profits[item] for item in certain),
        profit_unit=profit_unit,
    )


def _undominated(
    items: list[int], profits: Sequence[int], weights: Sequence[int], capacity: int
) -> list[int]:
    """Drop each item that does not fit beside all those that are as light and as profitable.

    A solution with such an item lacks one of the others, and loses nothing by the swap.
    """
    kept = []
    richest: list[tuple[int, int]] = []  # A heap of the fewest lighter items that fill the room.
    filled = 0
    for item in sorted(items, key=lambda item: (weights[item], -profits[item])):
        room = capacity - weights[item]
        while richest and filled - richest[0][1] > room:
            filled -= heapq.heappop(richest)[1]
        if filled <= room or (richest and richest[0][0] < profits[item]):
            kept.append(item)
            heapq.heappush(richest, (profits[item], weights[item]))
            filled += weights[item]
    return kept
