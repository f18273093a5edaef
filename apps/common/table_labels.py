"""What a row's label and shape say of whether it sums up others."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from mwpy_apps.common.table_grid import Floats, Grid
from mwpy_apps.common.table_words import (
    MAYBE_STATISTICS,
    SETTINGS,
    STATISTICS,
    has_total,
    is_total,
    wording,
)

# How often a real row shows each sign, for each time that a total does.
NO_LABEL = 0.001
TOTAL_IN_LABEL = 0.002
TELLING = 0.005  # A word such as "mean", or a break in a series of labels.
_WORD_FOR_NUMBER = 0.02
_UNUSUAL = 0.05
_IN_SERIES = 1e4
_ANY_STATISTIC = STATISTICS | MAYBE_STATISTICS
_SERIAL = re.compile(r"\d+|(?<![^\W\d_])[A-Za-z](?![^\W\d_])")
_REMARK = re.compile(r"[(\[]|:\s*\d")  # As in "Total (packed)" and "Total: 3 items".


class Labels(NamedTuple):
    odds: Floats  # For each row. Below 1, it stands out.
    named: dict[int, int]  # The rows that are called a total or the like, and in which column.


def read_labels(grid: Grid, numeric: Sequence[int]) -> Labels:
    count, width = grid.values.shape
    odds, named = np.ones(count), {}
    labelled = np.zeros(count, np.bool_)  # By a cell further left.
    series = np.zeros(count, np.bool_)
    for column in range(width):
        if not (missing := np.isnan(grid.values[:, column])).any():
            continue
        cells = [row[column] for row in grid.rows]
        texts = {at: cells[at] for at in np.flatnonzero(missing).tolist() if cells[at]}
        words = {cell: wording(cell) for cell in set(texts.values())}
        signs = np.ones(count)
        empty = np.array([not cell for cell in cells])
        leads = column == 0 or (column < min(grid.used, default=0) and not labelled.any())
        if 2 * empty.sum() <= count:
            signs[empty] = NO_LABEL if leads else _UNUSUAL
        if column in numeric:
            signs[[at for at in texts if words[cells[at]] not in SETTINGS]] = _WORD_FOR_NUMBER
        elif texts and not labelled.any():
            places = list(texts)
            signs[_unlike_most(places, [cell[0].islower() for cell in texts.values()])] = _UNUSUAL
            stems = [_SERIAL.sub("#", cell) for cell in texts.values()]
            if "#" in Counter(stems).most_common(1)[0][0]:
                signs[_unlike_most(places, stems)] = TELLING
                series[places] = len(set(stems)) == 1 and len(words) == len(texts)
        statistics = [at for at in texts if words[cells[at]] in _ANY_STATISTIC]
        if 2 * len(statistics) < count or column not in grid.used:
            signs[statistics] = TELLING
        totals = {cell for cell, text in words.items() if has_total(text)}
        signs[[at for at, cell in texts.items() if cell in totals]] = TOTAL_IN_LABEL
        for at in np.flatnonzero((signs <= TELLING) & ~empty & ~labelled).tolist():
            if _is_name(grid, at, column, words[cells[at]], cells):
                named[at] = column
        odds = np.minimum(odds, signs)
        labelled[list(texts)] = True
    odds[series & (odds == 1)] = _IN_SERIES
    return Labels(odds, named)


def _unlike_most(places: list[int], traits: Sequence[Hashable]) -> list[int]:
    usual, count = Counter(traits).most_common(1)[0]
    if count < max(2, 0.6 * len(traits)):
        return []
    return [at for at, trait in zip(places, traits, strict=True) if trait != usual]


def _is_name(grid: Grid, at: int, column: int, words: str, cells: list[str]) -> bool:
    """Whether the label is enough to doubt the row, whatever its numbers."""
    if is_total(words) or is_total(wording(_REMARK.split(cells[at])[0])):
        return at == len(cells) - 1 or not np.isnan(grid.values).all()
    if column in grid.used or at < len(cells) - 6 or not at or cells.count(cells[at]) > 1:
        return False
    if words in ("min", "max"):
        above, values = grid.values[:at], grid.values[at]
        extremes = (np.fmin if words == "min" else np.fmax).reduce(above)
        return at > 2 and np.array_equal(extremes, values, equal_nan=True)
    return words in STATISTICS
