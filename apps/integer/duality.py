"""Bounds from multipliers, by weak duality on the model's own rows.

They hold whatever the multipliers are, so an LP that went wrong gives a weak bound and never a
false one. The one tolerance is on reduced costs that point at a missing bound.
"""

import numpy as np

from mwpy_apps.compiling import compiled
from mwpy_apps.integer.propagation import tighten
from mwpy_apps.integer.state import ROUTINE, Answer, Domain, Program

_AS_GOOD_AS_INFINITE = 1e9
_DUAL_TOLERANCE = 1e-9  # Of the largest term that went into any reduced cost.
_ROUNDING = 1e-15


@compiled(**ROUTINE)
def proven_bound(program: Program, domain: Domain, answer: Answer, weight: float) -> float:
    """Return a bound on weight * cost @ x, and leave the reduced costs that it came from.

    With the weight 0, a bound above 0 shows that there is no x.
    """
    width, reduced = len(program.cost), answer.reduced_costs
    for column in range(width):
        reduced[column] = weight * program.cost[column]
    bound = size = largest = 0.0
    for row in range(len(answer.multipliers)):
        multiplier = answer.multipliers[row]
        side = domain.lower[width + row] if multiplier > 0 else domain.upper[width + row]
        if multiplier != 0 and abs(side) < np.inf:
            bound += multiplier * side
            size += abs(multiplier * side)
            largest = max(largest, abs(multiplier))
            for at in range(program.starts[row], program.starts[row + 1]):
                reduced[program.columns[at]] -= multiplier * program.values[at]
    for column in range(width):
        cost = reduced[column]
        side = domain.lower[column] if cost > 0 else domain.upper[column]
        if abs(side) >= _AS_GOOD_AS_INFINITE and abs(cost) <= _DUAL_TOLERANCE * largest:
            side = weight * answer.x[column]
            reduced[column] = 0
        bound += cost * side
        size += abs(cost * side)
    bound -= _ROUNDING * size
    return bound if bound < np.inf else -np.inf  # Not NaN either.


@compiled(**ROUTINE)
def fix_by_reduced_costs(program: Program, domain: Domain, answer: Answer, room: float) -> None:
    """Bar the integer values that alone would raise the last proven bound by more than `room`."""
    for column in range(len(program.cost)):
        cost, low, high = answer.reduced_costs[column], domain.lower[column], domain.upper[column]
        if program.integer[column] and abs(cost) * (high - low) > room:
            steps = np.floor(room / abs(cost) + 1e-9)
            if steps < min(high - low, _AS_GOOD_AS_INFINITE):
                if cost > 0:
                    high = low + steps
                else:
                    low = high - steps
                tighten(program, domain, column, low, high)
