"""Upper bounds on the profit. Floats only choose multipliers, or are rounded upwards."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mwpy_apps.knapsack.reduction import Integers, Problem

# A slope and its product with a weight take five roundings, of at most 2**-53 each.
_ROUNDED_UP = 1 + 2.0**-50


def break_item(problem: Problem) -> int:
    """The first item that does not fit beside all those before it."""
    return int(np.searchsorted(np.cumsum(problem.weights), problem.capacity, side="right"))


def flip_bounds(problem: Problem) -> Integers:
    """For each item, a bound on solutions that differ there from the break solution."""
    if not len(problem.weights):
        return problem.profits
    profits, weights, at = _exact(problem.profits), _exact(problem.weights), break_item(problem)
    gains = profits * weights[at] - weights * profits[at]
    relaxed = profits[at] * problem.capacity + gains[:at].sum()
    bounds: Integers = np.maximum((relaxed - abs(gains)) // weights[at], -1).astype(np.int64)
    return bounds


def root_bound(problem: Problem) -> int:
    """The linear relaxation, after a branch on the number of items taken.

    That closes the gap where profit is weight plus a constant, or nearly so.
    """
    if not len(problem.weights):
        return 0
    count, richest = break_item(problem), int(problem.profits.max())
    bound = _bound_with_count(problem, count, 0, richest)
    if np.sort(problem.weights)[: count + 1].sum() <= problem.capacity:
        heaviest = int(problem.weights.max()) * int(problem.profits[count])
        lowest = -richest - heaviest // int(problem.weights[count])
        bound = max(bound, _bound_with_count(problem, count + 1, lowest, 0))
    return min(bound, int(flip_bounds(problem)[count]))


def _bound_with_count(problem: Problem, count: int, low: int, high: int) -> int:
    """Bisect for the best charge on each item. Positive charges bound solutions of at most
    `count` items, and negative ones those of at least `count`."""
    while high - low > 1:
        charge = (low + high) // 2
        low, high = (charge, high) if _fill(problem, charge)[0] > count else (low, charge)
    profits, weights, bounds = _exact(problem.profits), _exact(problem.weights), []
    for charge in (low, high):
        at = _fill(problem, charge)[1]
        price, per = (0, 1) if at is None else (max(profits[at] - charge, 0), weights[at])
        gain = np.maximum((profits - charge) * per - weights * price, 0).sum()
        bounds.append(charge * count + (price * problem.capacity + gain) // per)
    return int(min(bounds))


def _fill(problem: Problem, charge: int) -> tuple[float, int | None]:
    """How many items the relaxation takes at this charge, and which of them in part."""
    ratios = (problem.profits - float(charge)) / problem.weights
    order = np.argsort(-ratios)[: np.count_nonzero(ratios > 0)]
    filled = np.cumsum(problem.weights[order])
    whole = int(np.searchsorted(filled, problem.capacity, side="right"))
    if whole == len(order):
        return whole, None
    at = int(order[whole])
    return whole + 1 - (filled[whole] - problem.capacity) / problem.weights[at], at


def _exact(values: Integers) -> NDArray[np.object_]:
    return values.astype(object)


@dataclass(frozen=True)
class Relaxation:
    """The most that fractions of the free items can add to a state, by the room that it leaves.

    The function is concave, with a corner after each whole item.
    """

    free: Integers  # In the problem's order.
    fixed: Integers  # Undecided items that every good enough solution takes.
    capacity: int  # What they leave.
    weights: Integers  # At each corner.
    profits: Integers  # At each corner, with the fixed items'.
    slopes: NDArray[np.float64]  # After each corner.

    @classmethod
    def of(cls, problem: Problem, free: Integers, fixed: Integers) -> "Relaxation":
        profits, weights = problem.profits[free], problem.weights[free]
        return cls(
            free,
            fixed,
            problem.capacity - int(problem.weights[fixed].sum()),
            np.cumsum(np.append(0, weights)),
            np.cumsum(np.append(problem.profits[fixed].sum(), profits)),
            np.append(profits / weights * _ROUNDED_UP, 0.0),
        )

    def without(self, item: int) -> "Relaxation":
        at = int(self.free.searchsorted(item))

        def shortened(sums: Integers) -> Integers:
            return np.concatenate((sums[:at], sums[at + 1 :] - (sums[at + 1] - sums[at])))

        free = np.concatenate((self.free[:at], self.free[at + 1 :]))
        slopes = np.concatenate((self.slopes[:at], self.slopes[at + 1 :]))
        weights, profits = shortened(self.weights), shortened(self.profits)
        return Relaxation(free, self.fixed, self.capacity, weights, profits, slopes)

    def corners(self, weights: Integers) -> Integers:
        """How many free items fit whole, in their order, beside each of these weights."""
        return self.weights.searchsorted(self.capacity - weights, side="right") - 1

    def bounds(self, weights: Integers, profits: Integers) -> Integers:
        at = self.corners(weights)
        fractions = (self.capacity - weights - self.weights[at]) * self.slopes[at]
        whole: Integers = profits + self.profits[at]
        return whole + fractions.astype(np.int64)
