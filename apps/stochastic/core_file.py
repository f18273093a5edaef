"""The core file: one scenario's linear program, in MPS."""

import math
from collections.abc import Iterator
from typing import TypeAlias

from mwpy_apps.stochastic.lines import Line, SmpsError, read_sections, refuse_data, refuse_section
from mwpy_apps.stochastic.program import COST, LOWER, RHS, UPPER

Entry: TypeAlias = tuple[int, int]

FREE_ROW = -4  # An N row after the first, which constrains nothing.
VALUED_BOUNDS = {"UP": [UPPER], "LO": [LOWER], "FX": [LOWER, UPPER]}
OPEN_BOUNDS = {"PL": [UPPER], "MI": [LOWER], "FR": [LOWER, UPPER]}
_DISCRETE_BOUNDS = {"BV": "binary", "LI": "integer", "UI": "integer", "SC": "semi-continuous"}
_OPEN = {LOWER: -math.inf, UPPER: math.inf}


def read_bound(line: Line, columns: dict[str, int], fields: list[str]) -> dict[Entry, float]:
    """Read a type, perhaps a set's name, a column and perhaps a value."""
    kind = line.keyword
    if kind in _DISCRETE_BOUNDS:
        line.refuse(f"{_DISCRETE_BOUNDS[kind]} variables ({kind}) are not supported")
    if kind in OPEN_BOUNDS:
        column = line.look_up(columns, fields[:3][-1], "column")
        return {(side, column): _OPEN[side] for side in OPEN_BOUNDS[kind]}
    if kind not in VALUED_BOUNDS:
        line.refuse(f"expected a bound's type (UP, LO, FX, PL, MI or FR), found {kind[:30]!r}")
    if len(fields) not in (3, 4):
        line.expect("a bound's type, its set, a column and a value")
    value = line.number(fields[-1], bound=True)
    column = line.look_up(columns, fields[-2], "column")
    if any(value == -_OPEN[side] for side in VALUED_BOUNDS[kind]):
        line.refuse(f"a bound of type {kind} cannot be {value}")
    return {(side, column): value for side in VALUED_BOUNDS[kind]}


class Core:
    def __init__(self, path: str) -> None:
        self.path = path
        self.rows: dict[str, int] = {}
        self.row_types: list[str] = []
        self.columns: dict[str, int] = {}
        self.values: dict[Entry, float] = {}
        self.positions: dict[Entry, int] = {}  # The line of each value.
        self.ranges: dict[int, float] = {}
        self.set_names: dict[str, str] = {}
        self.maximize = False
        readers = {
            "OBJSENSE": self._sense,
            "ROWS": self._row,
            "COLUMNS": self._column,
            "RHS": self._rhs,
            "RANGES": self._range,
            "BOUNDS": self._bound,
        }
        for header, lines in read_sections(path):
            if header.keyword == "NAME":
                refuse_data(lines, header)
            elif header.keyword not in readers:
                refuse_section(header, f"NAME, {', '.join(readers)}")
            elif header.keyword == "OBJSENSE" and header.fields[1:]:
                self._sense(header)
            elif header.fields[2:]:
                header.refuse("a line of data starts with a blank")
            for line in lines:
                readers[header.keyword](line)
        if not self.columns:
            raise SmpsError(f"{path}, line 1: the file has no COLUMNS")
        for (side, column), value in self.values.items():
            if side == UPPER and value < 0 and (LOWER, column) not in self.values:
                self.line_of((side, column)).refuse(
                    "solvers differ on a negative upper bound with no lower one; add MI or LO"
                )

    def value(self, entry: Entry) -> float:
        return self.values.get(entry, math.inf if entry[0] == UPPER else 0.0)

    def line_of(self, entry: Entry) -> Line:
        return Line(self.path, self.positions[entry], [], False)

    def pairs(self, line: Line, fields: list[str]) -> Iterator[tuple[int, float]]:
        """Read a row and a value, once or twice."""
        for name, word in zip(fields[::2], fields[1::2], strict=True):
            row, value = line.look_up(self.rows, name, "row"), line.number(word)
            if row != FREE_ROW:
                yield row, value

    def _sense(self, line: Line) -> None:
        sense = line.fields[-1].upper()
        if sense not in ("MIN", "MINIMIZE", "MAX", "MAXIMIZE"):
            line.refuse(f"expected MIN or MAX, found {sense[:30]!r}")
        self.maximize = sense.startswith("MAX")

    def _row(self, line: Line) -> None:
        line.expect("a row's type and its name", 2)
        kind, name = line.keyword, line.fields[1]
        if name in self.rows:
            line.refuse(f"the row {name} is declared twice")
        if kind == "N":
            self.rows[name] = FREE_ROW if COST in self.rows.values() else COST
        elif kind in ("E", "L", "G"):
            self.rows[name] = len(self.row_types)
            self.row_types.append(kind)
        else:
            line.refuse(f"expected a row's type (N, E, L or G), found {kind[:30]!r}")

    def _column(self, line: Line) -> None:
        if line.fields[-1].strip("'").upper() in ("INTORG", "INTEND"):
            line.refuse("integer variables (MARKER) are not supported")
        line.expect("a column, and then a row and a value once or twice", 3, 5)
        column = self.columns.setdefault(line.fields[0], len(self.columns))
        for row, value in self.pairs(line, line.fields[1:]):
            self._set(line, (row, column), value)

    def _rhs(self, line: Line) -> None:
        for row, value in self._vector(line, "RHS"):
            self._set(line, (row, RHS), value)

    def _range(self, line: Line) -> None:
        self.ranges.update(self._vector(line, "RANGES"))

    def _bound(self, line: Line) -> None:
        line.expect("a bound's type, its set, a column and a value", 2, 3, 4)
        for entry, value in read_bound(line, self.columns, line.fields).items():
            self.values[entry], self.positions[entry] = value, line.position
        if len(line.fields) > 2 + (line.keyword in VALUED_BOUNDS):
            self._name_set(line, "BOUNDS", line.fields[1])

    def _vector(self, line: Line, section: str) -> Iterator[tuple[int, float]]:
        line.expect("a set's name, and then a row and a value once or twice", 2, 3, 4, 5)
        if named := len(line.fields) % 2:
            self._name_set(line, section, line.fields[0])
        return self.pairs(line, line.fields[named:])

    def _name_set(self, line: Line, section: str, name: str) -> None:
        if (first := self.set_names.setdefault(section, name)) != name:
            line.refuse(f"a second set of {section} ({name}, after {first}) is not supported")

    def _set(self, line: Line, entry: Entry, value: float) -> None:
        if entry in self.values:
            line.refuse(f"this entry already has a value, from line {self.positions[entry]}")
        self.values[entry], self.positions[entry] = value, line.position
