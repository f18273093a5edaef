"""Rows of units: words, where the rest of the table has numbers."""

from collections.abc import Iterator

import numpy as np

from mwpy_apps.common.table_grid import Grid
from mwpy_apps.common.table_words import SETTINGS, UNIT_LABELS, is_unit, wording

_NO_UNIT = "", "-", "\u2013", "\u2014", "1"


def find_units(grid: Grid) -> Iterator[tuple[int, bool]]:
    """Yield each row that may hold units, and whether that is certain."""
    numeric = grid.numeric_columns()
    if not numeric or len(grid.rows) < 2:
        return
    wordy = np.count_nonzero(~np.isnan(grid.values[:, numeric]), axis=1) == 0
    for at in sorted({0, *np.flatnonzero(wordy).tolist()}):
        row = grid.rows[at]
        units = [row[column] for column in numeric if row[column] not in _NO_UNIT]
        labels = [cell for column, cell in enumerate(row) if column not in numeric]
        named = any(wording(cell) in UNIT_LABELS for cell in labels)
        labelled = not named and not all(cell in _NO_UNIT or is_unit(cell) for cell in labels)
        if not units or any(row[column] != "1" for column in _numbers(grid, at, numeric)):
            continue
        if all(map(is_unit, units)):
            # A lone letter may be a size or a mode.
            plain = len(units) > 1 or (not labelled and len(units[0]) > 1) or not units[0].isalpha()
            yield at, named or (bool(wordy[at]) and plain and (at == 0 or len(units) > 1))
        elif at == 0 and wordy[0] and not all(wording(cell) in SETTINGS for cell in units):
            # With a label and one word, it is like any row that sets a parameter by name.
            unlike_data = not labelled or len(units) > 1 or not units[0].isascii()
            if named or (unlike_data and wordy[1:].mean() <= 0.25):
                yield at, named


def _numbers(grid: Grid, at: int, columns: list[int]) -> list[int]:
    return [column for column in columns if not np.isnan(grid.values[at, column])]
