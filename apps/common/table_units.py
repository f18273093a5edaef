"""Rows of units: words, where the rest of the table has numbers."""

import re
from collections.abc import Iterator

import numpy as np

from mwpy_apps.common.table_grid import Grid
from mwpy_apps.common.table_numbers import amount
from mwpy_apps.common.table_words import SETTINGS, UNIT_LABELS, is_unit, wording

_NO_UNIT = "", "-", "\u2013", "\u2014", "1"
_FACTOR = re.compile(
    r"(?:in |[x\u00d7] ?)?(?:10\^-?\d+|1[eE][-+]?\d+|1(?:[,. ]?000)+|10{0,2})(?!\d) ?"
)


def find_units(grid: Grid) -> Iterator[tuple[int, bool]]:
    """Yield each row that may hold units, and whether that is certain."""
    numeric = grid.numeric_columns()
    if not numeric or len(grid.rows) < 2:
        return
    if _has_scaled_units(grid, numeric):
        yield 0, False
    wordy = np.count_nonzero(~np.isnan(grid.values[:, numeric]), axis=1) == 0
    top = int(wordy.argmin())  # The rows before the first number.
    seldom = wordy[top:].sum() <= max(1, len(wordy) // 4)
    for at in sorted({0, *np.flatnonzero(wordy).tolist()}):
        row = grid.rows[at]
        units = [row[column] for column in numeric if row[column] not in _NO_UNIT]
        labels = [cell for column, cell in enumerate(row) if column not in numeric]
        named = any(wording(cell) in UNIT_LABELS for cell in labels)
        labelled = not named and not all(cell in _NO_UNIT or is_unit(cell) for cell in labels)
        if not wordy[at] and not (units and _only_ones(grid, at, numeric)):
            continue
        if not units:
            if at < top and not labelled and any(row[column] for column in numeric):
                yield at, len(row) > 1
        elif all(map(is_unit, units)):
            # A lone letter may be a size or a mode.
            plain = len(units) > 1 or (not labelled and len(units[0]) > 1) or not units[0].isalpha()
            yield at, named or (bool(wordy[at]) and plain and (at < top or len(units) > 1))
        elif wordy[at] and not all(wording(cell) in SETTINGS for cell in units):
            # With a label and one plain word, it is like any row that sets a parameter by name.
            setting = labelled and units[0].isascii() and units[0].islower()
            if named or (seldom and (len(units) > 1 or (at < top and not setting))):
                yield at, named


def _has_scaled_units(grid: Grid, numeric: list[int]) -> bool:
    """Whether the first row is like `1000 EUR, 10^3 kg`, over numbers that have no units."""
    first, second = grid.rows[:2]
    filled = [column for column in numeric if first[column] not in _NO_UNIT]
    factors = [_FACTOR.match(first[column]) for column in filled]
    units = [each.string[each.end() :] for each in factors if each]
    if len(units) < len(filled) or not all(map(is_unit, filter(None, units))):
        return False
    below = [amount(second[column]) for column in filled]
    return any(units) and all(each and not each.unit for each in below)


def _only_ones(grid: Grid, at: int, columns: list[int]) -> bool:
    """A 1 is the unit of a pure number."""
    return all(grid.rows[at][each] == "1" or np.isnan(grid.values[at, each]) for each in columns)
