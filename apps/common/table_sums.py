"""Whether a row sums or averages other rows, and how likely that is to be an accident.

The chances are rough. They rank evidence: many rows, many digits and many columns make it strong.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np

from mwpy_apps.common.table_grid import Floats, Grid, Places

_EACH_FURTHER_ROW = 0.05  # A real row is seldom as large as three others together.
_EACH_FURTHER_COLUMN = 0.02
_MEANS_ALONE = 5.0  # A real row often lies in the middle of the others.
_STALE = 0.03  # How far off a total may be that was typed, or not brought up to date.
_SAMPLE = 40
_FLOAT_ERROR = 1e-12


class Fit(NamedTuple):
    chance: float  # That a real row would agree so well. It is 1 if nothing agrees.
    sums: int  # Columns that hold the sum.
    agreeing: int  # Columns that hold the sum or the mean, up to rounding.
    differing_used: int
    differing_unused: int


class _Column(NamedTuple):
    kind: Literal["sum", "mean", "near", "same", "other"]
    chance: float = 1.0


def fit(grid: Grid, at: int, block: Places, columns: Sequence[int], *, rough: bool) -> Fit:
    """Compare a row with a block of rows, of which the last is nearest to it.

    With `rough`, means and sums that are a little off count too.
    """
    found = {
        column: _compare(grid, at, block, column, rough)
        for column in columns
        if not np.isnan(grid.values[at, column])
    }
    kinds = [each.kind for each in found.values()]
    sums, means, near = kinds.count("sum"), kinds.count("mean"), kinds.count("near")
    lone = near == len(kinds) == 1  # As in 1, 2, 3, 5, 10.
    chance = 1.0 if lone else math.prod(each.chance for each in found.values())
    if chance < 1 and sums:
        chance *= _EACH_FURTHER_COLUMN ** (sums - 1)
    elif means and not near:
        chance = min(chance * _MEANS_ALONE, 1.0)
    against = ("other", "same") if sums or near else ("other",)
    # A zero may stand for an empty cell.
    differing = [column for column, each in found.items() if each.kind in against]
    used = sum(column in grid.used and bool(grid.values[at, column]) for column in differing)
    return Fit(chance, sums, sums + means, used, len(differing) - used)


def _compare(grid: Grid, at: int, block: Places, column: int, rough: bool) -> _Column:
    block = block[~np.isnan(grid.values[block, column])]
    if not len(block):
        return _Column("other")
    value, parts = float(grid.values[at, column]), grid.values[block, column]
    count, sizes, total = int(np.count_nonzero(parts)), np.abs(parts), float(parts.sum())
    largest, noise = float(sizes.max()), _FLOAT_ERROR * float(sizes.sum())
    error, rest = abs(value - total), float(sizes.sum()) - largest
    if not count and not value:
        return _Column("mean")
    if count < 2 and error <= noise:
        return _Column("sum")
    own = grid.exact(at, column)
    sample = [grid.exact(row, column) for row in block[-_SAMPLE:].tolist()]
    step = _common_step([Fraction(each) for each in (own, *sample)])
    own_unit = _unit(own.as_tuple().exponent)
    unit = min(_unit(each.as_tuple().exponent) for each in sample)
    # Parts that are shown rounded drift from their sum, and the total may be rounded again.
    slack = unit * math.isqrt(count) / 2 + own_unit / 2
    regular = _continues(parts, value) or _is_level(grid.values[:, column], at)
    if rest > noise and (error <= noise or error <= min(slack, 0.01 * abs(total))):
        width = max(step, noise) if error <= noise else max(step, 2 * slack)
        further = min(count - 2, 20) if abs(total) > largest else 0  # Signs may cancel.
        chance = min(width / (2 * rest), 1.0) * _EACH_FURTHER_ROW**further
        return _Column("sum", chance if value and not regular else 1.0)
    if not (spread := float(np.ptp(parts))) and value == parts[0]:
        return _Column("same")
    if rough and spread and abs(value - total / len(parts)) <= own_unit / 2 + noise / len(parts):
        padded = own_unit < unit and value.is_integer()  # As in 5.00, below whole numbers.
        return _Column("mean", min((own_unit if padded else step) / spread, 1.0))
    if rough and abs(total) > 1.5 * largest and error <= max(slack, _STALE * abs(total)):
        chance = _EACH_FURTHER_ROW ** min(abs(total) / largest - 1.5, 20) / 2
        return _Column("near", 1.0 if regular else chance)
    return _Column("other")


def _unit(exponent: int | str) -> float:
    return 10.0 ** min(max(int(exponent), -100), 100)


def _common_step(numbers: list[Fraction]) -> float:
    scale = math.lcm(*(each.denominator for each in numbers))
    return math.gcd(*(int(each * scale) for each in numbers)) / scale


def _is_level(values: Floats, at: int) -> bool:
    """Whether the value is held for several rows, as in a grid of parameters."""
    repeated = np.count_nonzero(values[max(at - 1, 0) : at + 2] == values[at]) > 1
    return bool(repeated and np.count_nonzero(values == values[at]) > 2)


def _continues(parts: Floats, value: float) -> bool:
    """Whether the value is the next of a series: 1, 2, 3 and 1, 1, 2, 4 add up by their nature."""
    if len(parts) < 2:
        return False
    steps = np.diff([*parts[-3:], value])
    second, largest = np.sort(parts)[-2:].tolist()
    doubles = len(parts) > 2 and math.isclose(value, 2 * largest) and 2 * second == largest
    return doubles or math.isclose(steps.min(), steps.max())
