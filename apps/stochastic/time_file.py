"""The time file: the period of each row and column."""

from collections.abc import Iterator

import numpy as np

from mwpy_apps.common.model_text import refuse
from mwpy_apps.common.mps_lines import Line
from mwpy_apps.stochastic.core_file import Core, Entry
from mwpy_apps.stochastic.lines import read_sections, refuse_data, refuse_section

MAX_PERIODS = 200


class Periods:
    """The periods' names, two or more, and the period of each of the core's rows and columns."""

    def __init__(self, path: str, file: Iterator[Line], core: Core) -> None:
        self.names: dict[str, int] = {}
        self.of_rows = np.full(len(core.row_types), -1)
        self.of_columns = np.full(len(core.columns), -1)
        self._core = core
        for header, lines in read_sections(file):
            if header.keyword in ("TIME", "NAME"):
                refuse_data(lines, header)
            elif header.keyword == "PERIODS":
                self._periods(lines)
            elif header.keyword in ("ROWS", "COLUMNS"):
                header.expect("a section's name alone; a line of data starts with a blank", 1)
                self._members(lines, header.keyword == "ROWS")
            else:
                refuse_section(header, "TIME, PERIODS, ROWS, COLUMNS")
        if len(self.names) < 2:
            refuse(path, 1, "expected two periods or more under PERIODS")
        for names, periods in (core.rows, self.of_rows), (core.columns, self.of_columns):
            for name, index in names.items():
                if index >= 0 and periods[index] < 0:
                    refuse(path, 1, f"the core's {name} is in no period")
        for name, period in self.names.items():
            if period not in self.of_columns:
                refuse(path, 1, f"the period {name} has no column")
        for entry, value in core.values.items():
            if value and self.looks_ahead(entry):
                self.refuse_look_ahead(core.line_of(entry), entry)

    def of(self, entry: Entry) -> int:
        """The period that uses an entry: its row's, or for a cost or a bound its column's."""
        row, column = entry
        return int(self.of_rows[row] if row >= 0 else self.of_columns[column])

    def name(self, period: int) -> str:
        return list(self.names)[period]

    def looks_ahead(self, entry: Entry) -> bool:
        return min(entry) >= 0 and bool(self.of_columns[entry[1]] > self.of_rows[entry[0]])

    def refuse_look_ahead(self, line: Line, entry: Entry) -> None:
        line.refuse(
            f"the column {list(self._core.columns)[entry[1]]} of "
            f"{self.name(self.of_columns[entry[1]])} is in a row of the earlier period "
            f"{self.name(self.of(entry))}; check the time file"
        )

    def _periods(self, lines: Iterator[Line]) -> None:
        last_column, last_row, seen = -1, 0, []
        for line in lines:
            line.expect("a period's first column, its first row and its name", 1, 3)
            if line.fields in seen:
                continue
            seen.append(line.fields)
            if line.fields[-1] in self.names:
                line.refuse(f"the period {line.fields[-1]} is declared twice")
            if len(self.names) == MAX_PERIODS:
                line.refuse(f"there are more than {MAX_PERIODS} periods")
            period = self.names[line.fields[-1]] = len(self.names)
            if len(line.fields) == 1:  # The explicit form, in which ROWS and COLUMNS follow.
                continue
            column = line.look_up(self._core.columns, line.fields[0], "column")
            row = self._first_row(line)
            if column <= last_column or row < last_row:
                line.refuse("this period starts before the last one, in the core file's order")
            last_column, last_row = column, row
            self.of_columns[column:] = self.of_rows[row:] = period

    def _first_row(self, line: Line) -> int:
        """An N row stands for the next constraint, or for the first in the first period."""
        rows, name = self._core.rows, line.fields[1]
        if (row := line.look_up(rows, name, "row")) >= 0:
            return row
        earlier = list(rows.values())[: list(rows).index(name)]
        return sum(index >= 0 for index in earlier) if len(self.names) > 1 else 0

    def _members(self, lines: Iterator[Line], rows: bool) -> None:
        names, periods, kind = (
            (self._core.rows, self.of_rows, "row")
            if rows
            else (self._core.columns, self.of_columns, "column")
        )
        for line in lines:
            line.expect(f"a {kind} and its period", 2)
            index = line.look_up(names, line.fields[0], kind)
            period = line.look_up(self.names, line.fields[1], "period")
            if index < 0:  # An N row belongs to all periods.
                continue
            if periods[index] not in (-1, period):
                line.refuse(
                    f"the {kind} {line.fields[0]} is already in {self.name(periods[index])}"
                )
            periods[index] = period
