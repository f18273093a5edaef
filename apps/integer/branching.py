"""Reliability branching: pseudocosts, with trials of the columns that have too few."""

import numpy as np

from mwpy_apps.common.compiling import compiled
from mwpy_apps.integer import revised, simplex
from mwpy_apps.integer.state import (
    DOWN,
    ROUTINE,
    UP,
    Answer,
    Domain,
    Program,
    Revised,
    Search,
    Tableaus,
    plain_int,
)

INTEGRALITY_TOLERANCE = 1e-6
RELIABLE_COUNT, _REVISED_RELIABLE_COUNT = 16, 4
_FREE_TRIAL_PIVOTS = 30_000
_TRIALS_WITHOUT_GAIN = 8
_TRIAL_PIVOTS = 40
_LEAST_GAIN = 1e-6
_DECISIVE_GAIN = 1e30


@compiled(**ROUTINE)
def _usual_rate(search: Search) -> float:
    """What a column that has no pseudocost is expected to have."""
    gain, count = 0.0, 1.0
    for side in range(2):
        for column in range(search.gains.shape[1]):
            gain += search.gains[side, column]
            count += search.counts[side, column]
    return gain / count


@compiled(**ROUTINE)
def list_candidates(program: Program, domain: Domain, answer: Answer, search: Search) -> int:
    """Score the fractional columns by their pseudocosts, and return how many there are."""
    count, usual = 0, -1.0
    for column in range(len(program.cost)):
        value = answer.x[column]
        down = value - np.floor(value)
        fractional = program.integer[column] & (min(down, 1 - down) > INTEGRALITY_TOLERANCE)
        if fractional and domain.lower[column] < value < domain.upper[column]:
            candidate = search.candidates[count]
            count += 1
            down_rate = search.gains[DOWN, column] / max(search.counts[DOWN, column], 1.0)
            up_rate = search.gains[UP, column] / max(search.counts[UP, column], 1.0)
            if min(search.counts[DOWN, column], search.counts[UP, column]) == 0:
                usual = _usual_rate(search) if usual < 0 else usual
                down_rate = down_rate if search.counts[DOWN, column] else usual
                up_rate = up_rate if search.counts[UP, column] else usual
            candidate["variable"] = column
            candidate["down"] = max(down_rate, _LEAST_GAIN) * down
            candidate["up"] = max(up_rate, _LEAST_GAIN) * (1 - down)
            candidate["score"] = candidate["down"] * candidate["up"]
    return count


@compiled(**ROUTINE)
def choose(
    program: Program,
    domain: Domain,
    tableaus: Tableaus,
    lp: Revised | None,
    slot: int,
    answer: Answer,
    search: Search,
    count: int,
    limit: float,
) -> int:
    """Return the best candidate's place. Trials need the node's `slot`, or -1.

    A trial only guides: a child that it finds hopeless is still made, and then proved so.
    """
    candidates, best, fruitless = search.candidates, 0, 0
    if search.counters[0]["rounds_up"]:
        return _nearest_to_ceiling(answer, search, count)
    reliable, pivots, is_prepared = plain_int(RELIABLE_COUNT), plain_int(_TRIAL_PIVOTS), False
    if lp is not None:  # Its pivots are dear, so trials get a share of them.
        head = lp.head[0]
        is_spent = head["trial_pivots"] > head["solve_pivots"] + _FREE_TRIAL_PIVOTS
        reliable = 1 if is_spent else _REVISED_RELIABLE_COUNT
    for place in range(count):
        for later in range(place + 1, count):
            if candidates[later]["score"] > candidates[place]["score"]:
                candidates[count] = candidates[place]
                candidates[place] = candidates[later]
                candidates[later] = candidates[count]
        candidate = candidates[place]
        column = candidate["variable"]
        seen = min(search.counts[DOWN, column], search.counts[UP, column])
        if slot < 0 or (place == 0 and seen >= reliable and _all_seen(search, count, reliable)):
            break
        if seen < reliable:
            value, lower, upper = answer.x[column], domain.lower[column], domain.upper[column]
            for side in range(2):
                moved = np.floor(value) + side
                low, high = (moved, upper) if side == UP else (lower, moved)
                if lp is None:
                    domain.lower[column], domain.upper[column] = low, high
                    simplex.copy(tableaus, slot)
                    status, _ = simplex.solve(tableaus, slot + 1, domain, limit, pivots)
                    domain.lower[column], domain.upper[column] = lower, upper
                    trial = tableaus.heads[slot + 1]
                    search.counters[0]["work"] += trial["pivots"] * trial["height"] * trial["width"]
                    gain = trial["objective"] - tableaus.heads[slot]["objective"]
                else:
                    if not is_prepared:
                        revised.prepare_trials(program, lp, domain, slot)
                        is_prepared = True
                    bounds = plain_int(column), low, high
                    status, gain = revised.trial(program, lp, slot, bounds, limit, pivots)
                gain = gain if gain > 0 else 0.0
                if status != simplex.INFEASIBLE:
                    search.gains[side, column] += gain / abs(moved - value)
                    search.counts[side, column] += 1
                if status == simplex.INFEASIBLE or status == simplex.OVER_LIMIT:
                    gain = _DECISIVE_GAIN
                if side == UP:
                    candidate["up"] = max(gain, _LEAST_GAIN)
                else:
                    candidate["down"] = max(gain, _LEAST_GAIN)
            candidate["score"] = candidate["down"] * candidate["up"]
            if max(candidate["down"], candidate["up"]) == _DECISIVE_GAIN:
                return place
        fruitless += 1
        if candidate["score"] > candidates[best]["score"]:
            best, fruitless = place, 0
        if fruitless >= _TRIALS_WITHOUT_GAIN:
            break
    return best


@compiled(**ROUTINE)
def _nearest_to_ceiling(answer: Answer, search: Search, count: int) -> int:
    best, largest = 0, 0.0
    for place in range(count):
        value = answer.x[search.candidates[place]["variable"]]
        if value - np.floor(value) > largest:
            best, largest = place, value - np.floor(value)
    search.candidates[best]["up"] = 0
    return best


@compiled(**ROUTINE)
def _all_seen(search: Search, count: int, reliable: int) -> bool:
    for place in range(count):
        column = search.candidates[place]["variable"]
        if min(search.counts[DOWN, column], search.counts[UP, column]) < reliable:
            return False
    return True
