"""The core file: one scenario's linear program, by the entries that the other two files name."""

import math
from collections.abc import Iterator
from typing import TypeAlias

from mwpy_apps.common.linear_program import MAX_ENTRY
from mwpy_apps.common.model_text import refuse
from mwpy_apps.common.mps import OBJECTIVE, MpsFile
from mwpy_apps.common.mps_lines import Line, in_either_form
from mwpy_apps.stochastic.program import COST, LOWER, RHS, UPPER

Entry: TypeAlias = tuple[int, int]


class Core:
    """A core file's names, and the value of each entry that it states."""

    def __init__(self, path: str) -> None:
        file = in_either_form(path, lambda lines: MpsFile(path, lines, False, MAX_ENTRY))
        draft = file.draft
        if not draft.columns:
            refuse(path, 1, "the file has no COLUMNS")
        self.path, self.maximize, self.columns = path, draft.maximize, draft.columns
        self.rows = {name: COST if row == OBJECTIVE else row for name, row in file.rows.items()}
        self.row_types, self.ranges, self.set_names = file.row_types, file.ranges, file.set_names
        self.values: dict[Entry, float] = dict(draft.entries())
        self._positions = dict(zip(self.values, file.entry_positions, strict=True))
        for row, stated in (COST, draft.cost), (LOWER, draft.lower), (UPPER, draft.upper):
            self.values |= {(row, column): value for column, value in stated.items()}
        for row, value in file.rhs.items():
            self.values[COST if row == OBJECTIVE else row, RHS] = value

    def value(self, entry: Entry) -> float:
        return self.values.get(entry, math.inf if entry[0] == UPPER else 0.0)

    def line_of(self, entry: Entry) -> Line:
        """Of an entry of the matrix."""
        return Line(self.path, self._positions[entry], [], True)

    def pairs(self, line: Line, fields: list[str]) -> Iterator[tuple[int, float]]:
        """Read a row and a value, once or twice. Only one N row has any effect."""
        for name, word in zip(fields[::2], fields[1::2], strict=True):
            row, value = line.look_up(self.rows, name, "row"), line.number(word, MAX_ENTRY)
            if row >= 0 or row == COST:
                yield row, value
