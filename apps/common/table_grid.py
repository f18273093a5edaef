"""A table's cells beside their values, for telling which rows are data."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from mwpy_apps.common.table_numbers import POINT, amount

Floats = NDArray[np.float64]
Places = NDArray[np.intp]

_LARGEST = 1e100  # So that no sum overflows.


@dataclass(frozen=True)
class Grid:
    rows: list[list[str]]
    lines: Places  # On which each row begins.
    values: Floats  # NaN where a cell is no number.
    used: Collection[int]  # The columns that the app reads.
    mark: str

    @classmethod
    def of(
        cls, rows: list[list[str]], lines: list[int], used: Collection[int], mark: str
    ) -> "Grid":
        mark, columns = mark or POINT, []
        for column in zip(*rows, strict=True):
            known = {cell: _value(cell, mark) for cell in set(column)}
            columns.append([known[cell] for cell in column])
        return cls(rows, np.array(lines), np.array(columns).T, used, mark)

    def without(self, places: Collection[int]) -> "Grid":
        if not places:
            return self
        kept = [at for at in range(len(self.rows)) if at not in places]
        rows = [self.rows[at] for at in kept]
        return replace(self, rows=rows, lines=self.lines[kept], values=self.values[kept])

    def numeric_columns(self) -> list[int]:
        """Those in which at least half of the filled cells are numbers."""
        counts = np.count_nonzero(~np.isnan(self.values), axis=0)
        return [
            column
            for column, count in enumerate(counts.tolist())
            if count and 2 * count >= sum(bool(row[column]) for row in self.rows)
        ]

    def exact(self, row: int, column: int) -> Decimal:
        """A number with the places that it was written with."""
        found = amount(self.rows[row][column])
        assert found is not None
        return Decimal(found.read(self.mark))


def _value(cell: str, mark: str) -> float:
    if cell.isdecimal():
        value = float(cell)
    elif found := amount(cell):
        value = float(found.read(mark))
    else:
        return math.nan
    return value if abs(value) < _LARGEST else math.nan
