"""Bounds from multipliers, by weak duality on the model's own rows.

They hold whatever the multipliers are, and allow for the rounding of the file's numbers and of each
sum. So an LP that went wrong gives a weak bound, and never a false one.
"""

import numpy as np

from mwpy_apps.common.compiling import compiled
from mwpy_apps.integer.model import EPSILON, EXACT_INTEGERS
from mwpy_apps.integer.propagation import tighten
from mwpy_apps.integer.state import ROUTINE, Answer, Domain, Program, plain_int

_DUAL_TOLERANCE, _NOISE = 1e-9, 1e-13  # Of the largest multiplier.
_FAR = 1e6
_MOST_STEPS = 1e9


@compiled(**ROUTINE)
def proven_bound(
    program: Program, domain: Domain, answer: Answer, weight: float
) -> tuple[float, float]:
    """Return a bound on weight * cost @ x, and leave the reduced costs that it came from.

    With the weight 0, a bound above 0 shows that there is no x. The second value is an estimate,
    which takes a small reduced cost as 0. Where HiGHS is believed and a column has no bound, so
    does the bound, but only if that cost is near the rounding error.
    """
    width, reduced, sizes = len(program.cost), answer.reduced_costs, answer.sizes
    for column in range(width):
        reduced[column] = weight * program.cost[column]
        sizes[column] = abs(reduced[column])
    bound = size = largest = 0.0
    terms = 4
    for row in range(len(answer.multipliers)):
        multiplier = answer.multipliers[row]
        side = domain.lower[width + row] if multiplier > 0 else domain.upper[width + row]
        if multiplier != 0 and abs(side) < np.inf:
            bound += multiplier * side
            size += abs(multiplier * side)
            largest = max(largest, abs(multiplier))
            terms += 1
            for at in range(program.starts[row], program.starts[row + 1]):
                term = multiplier * program.values[at]
                reduced[program.columns[at]] -= term
                sizes[program.columns[at]] += abs(term)
    estimate, row_terms = bound, terms
    for column in range(width):
        entries = plain_int(program.column_starts[column + 1] - program.column_starts[column])
        cost, error = reduced[column], EPSILON / 2 * min(row_terms, entries + 4) * sizes[column]
        low = max(domain.lower[column], program.implied_lower[column])
        high = min(domain.upper[column], program.implied_upper[column])
        side = low if cost > 0 else high
        is_small = abs(cost) <= _DUAL_TOLERANCE * largest + error
        guess = cost * (weight * answer.x[column] if is_small and abs(side) > _FAR else side)
        reduced[column] = 0
        if sizes[column] == 0:
            continue
        if abs(cost) > error:
            term = cost * side - error * abs(side)
            reduced[column] = cost - np.copysign(error, cost) if term > -np.inf else 0.0
        else:
            term = -2 * error * max(abs(low), abs(high))
        if not term > -np.inf:
            is_noise = abs(cost) <= _NOISE * largest + error
            term = guess if is_noise and program.believed else -np.inf
        estimate += guess
        bound += term
        size += abs(term)
        terms += term != 0
    bound -= EPSILON / 2 * terms * size
    return bound if bound < np.inf else -np.inf, estimate  # Not NaN either.


@compiled(**ROUTINE)
def fix_by_reduced_costs(program: Program, domain: Domain, answer: Answer, room: float) -> None:
    """Bar the integer values that alone would raise the last proven bound by more than `room`."""
    for column in range(len(program.cost)):
        cost = answer.reduced_costs[column]
        low = max(domain.lower[column], program.implied_lower[column])
        high = min(domain.upper[column], program.implied_upper[column])
        if program.integer[column] and abs(cost) * (high - low) > room:
            steps = np.floor(room / abs(cost) * (1 + 4 * EPSILON) + 1e-9)
            start = low if cost > 0 else high
            if steps < min(high - low, _MOST_STEPS) and abs(start) < EXACT_INTEGERS:
                if cost > 0:
                    high = low + steps
                else:
                    low = high - steps
                tighten(program, domain, column, low, high)
