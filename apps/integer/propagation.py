"""Bound propagation: what each row implies for its columns, given the other columns' bounds."""

import numpy as np

from mwpy_apps.common.compiling import compiled
from mwpy_apps.integer.model import EPSILON
from mwpy_apps.integer.state import ROUTINE, Domain, Program, plain_int

_TOLERANCE = 1e-6
_LARGEST_BOUND = 1e9
_MAX_PASSES = 8  # Two rows can push general integers up by one for ever.


@compiled(**ROUTINE)
def tighten(program: Program, domain: Domain, column: int, lower: float, upper: float) -> None:
    change = domain.trail[domain.length[0]]
    domain.length[0] += 1
    change["variable"] = column
    change["lower"] = domain.lower[column]
    change["upper"] = domain.upper[column]
    domain.lower[column] = lower
    domain.upper[column] = upper
    for at in range(program.column_starts[column], program.column_starts[column + 1]):
        domain.queued[program.column_rows[at]] = True


@compiled(**ROUTINE)
def undo(domain: Domain, mark: int) -> None:
    width = len(domain.lower) - len(domain.redundant)
    for at in range(domain.length[0] - 1, mark - 1, -1):
        change = domain.trail[at]
        variable = change["variable"]
        domain.lower[variable] = change["lower"]
        domain.upper[variable] = change["upper"]
        if variable >= width:
            domain.redundant[variable - width] = False
    domain.length[0] = mark


@compiled(**ROUTINE)
def propagate(program: Program, domain: Domain) -> bool:
    """Tighten bounds from the queued rows, and return False if a row cannot hold.

    It leaves room on the trail for one more change to each column.
    """
    width, height = len(program.cost), len(domain.queued)
    lower, upper = domain.lower, domain.upper
    for _ in range(_MAX_PASSES):
        tightened = False
        for row in range(height):
            if not domain.queued[row] or domain.redundant[row]:
                continue
            domain.queued[row] = False
            if domain.length[0] + 2 * width + 2 > len(domain.trail):
                return True
            least = most = widest = least_size = most_size = 0.0
            for at in range(program.starts[row], program.starts[row + 1]):
                column, value = program.columns[at], program.values[at]
                one, other = value * lower[column], value * upper[column]
                least += min(one, other)
                most += max(one, other)
                widest = max(widest, abs(one - other))
                least_size += abs(min(one, other))
                most_size += abs(max(one, other))
            floor, ceiling = lower[width + row], upper[width + row]
            rounding = EPSILON * (program.starts[row + 1] - program.starts[row] + 4)
            room_up = ceiling - least + rounding * (least_size + abs(ceiling))
            room_down = most - floor + rounding * (most_size + abs(floor))
            if room_up < -_TOLERANCE or room_down < -_TOLERANCE:
                return False
            if least >= floor and most <= ceiling:
                domain.redundant[row] = True
                change = domain.trail[domain.length[0]]
                domain.length[0] += 1
                change["variable"] = width + row
                change["lower"] = floor
                change["upper"] = ceiling
            elif min(room_up, room_down) < widest:
                for at in range(program.starts[row], program.starts[row + 1]):
                    column, value = plain_int(program.columns[at]), program.values[at]
                    low, high = lower[column], upper[column]
                    rise, fall = (room_up, room_down) if value > 0 else (room_down, room_up)
                    if min(rise, fall) >= abs(value) * (high - low):
                        continue
                    if program.integer[column]:
                        rise = np.floor((rise + _TOLERANCE) / abs(value))
                        fall = np.floor((fall + _TOLERANCE) / abs(value))
                    else:  # Only fixed, since other bounds would just make the LP degenerate.
                        rise = 0.0 if rise <= 0 else np.inf
                        fall = 0.0 if fall <= 0 and rise > 0 else np.inf
                    new_low = max(low, high - fall) if fall < _LARGEST_BOUND else low
                    new_high = min(high, low + rise) if rise < _LARGEST_BOUND else high
                    if new_low > new_high:
                        return False
                    if new_low > low or new_high < high:
                        tighten(program, domain, column, new_low, new_high)
                        tightened = True
        if not tightened:
            break
    return True
