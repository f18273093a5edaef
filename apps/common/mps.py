"""The MPS format. docs/model-files.md says what is read and what is refused."""

import math
from array import array
from collections.abc import Callable, Iterator
from typing import NoReturn

from mwpy_apps.common.decimals import add, negated, number_of, same
from mwpy_apps.common.linear_program import INFINITE, MAX_ENTRY, Draft, LinearProgram
from mwpy_apps.common.model_text import FilePath, quoted, refuse
from mwpy_apps.common.mps_bounds import NEGATIVE_UPPER, read_bound
from mwpy_apps.common.mps_lines import Line, in_either_form

OBJECTIVE, FREE_ROW = -1, -4  # In place of a row's index. Any other N row constrains nothing.
_SENSES = {
    **dict.fromkeys(["MIN", "MINIMIZE", "MINIMISE"], False),
    **dict.fromkeys(["MAX", "MAXIMIZE", "MAXIMISE"], True),
}
_UNSUPPORTED = {
    **dict.fromkeys(["QUADOBJ", "QMATRIX", "QSECTION", "QCMATRIX"], "quadratic terms"),
    **dict.fromkeys(["SOS", "SETS", "REFROW"], "SOS constraints"),
    "CSECTION": "cones",
    "INDICATORS": "indicator constraints",
    "GENCONS": "general constraints",
    "PWLOBJ": "a piecewise linear objective",
    "SCENARIOS": "several scenarios",
}
_SECOND_VALUE = "this entry already has another value, from line {}; keep one of them"


def read_mps(path: FilePath) -> LinearProgram:
    return in_either_form(path, lambda lines: MpsFile(path, lines)).draft.finish()


class MpsFile:
    """The draft, and what SMPS needs beside it.

    Without `discrete`, all columns must be continuous. With `largest`, a cost, a right-hand side
    or a range must be smaller than that.
    """

    def __init__(
        self,
        path: FilePath,
        lines: Iterator[Line],
        discrete: bool = True,
        largest: float | None = None,
    ) -> None:
        self.draft = Draft(path)
        self.rows: dict[str, int] = {}
        self.row_types: list[str] = []
        self.rhs: dict[int, float] = {}
        self.ranges: dict[int, float] = {}
        self.set_names: dict[str, str] = {}
        self.entry_positions = array("i")
        self._discrete, self._largest = discrete, largest
        self._positions: dict[str, dict[int, int]] = {
            kind: {} for kind in ("RHS", "RANGES", "lower", "upper")
        }
        self._settings: dict[str, Line] = {}  # OBJSENSE and OBJNAME.
        self._header: Line | None = None
        self._in_markers = False
        self._column_name: str | None = None
        self._entries: dict[int, tuple[float, int]] = {}  # That column's, with their lines.
        self._readers: dict[str, Callable[[Line], None]] = {
            "NAME": self._stray,
            "OBJSENSE": self._setting,
            "OBJNAME": self._setting,
            "ROWS": self._row,
            "LAZYCONS": self._row,
            "USERCUTS": self._row,
            "COLUMNS": self._column,
            "RHS": lambda line: self._vector(line, "RHS", self.rhs),
            "RANGES": lambda line: self._vector(line, "RANGES", self.ranges),
            "BOUNDS": self._bound,
        }
        self._read(lines)
        self._settle_bounds()
        self._settle_rows()

    def _read(self, lines: Iterator[Line]) -> None:
        read: Callable[[Line], None] = self._stray
        pulp_maximize = None
        for line in lines:
            if line.fields[0][0] == "*" and self._is_comment(line):
                if line.keyword == "*SENSE:MAXIMIZE":
                    pulp_maximize = line
            elif self._is_header(line):
                read = self._start_section(line)
            else:
                if "$" in "".join(line.fields):
                    self._drop_comment(line.fields)
                read(line)
        self._end_section()
        if sense := self._settings.get("OBJSENSE"):
            self.draft.maximize = _SENSES[sense.keyword]
        elif pulp_maximize:
            pulp_maximize.refuse(
                "*SENSE:Maximize is only a comment; add the line OBJSENSE MAX before ROWS"
            )

    def _is_comment(self, line: Line) -> bool:
        """An indented line may instead be the entry of a column whose name starts with a star."""
        fields = line.fields
        is_entry = len(fields) in (3, 5) and number_of(fields[2]) is not None
        return line.is_comment or not (is_entry and fields[0].strip("*"))

    def _drop_comment(self, fields: list[str]) -> None:
        """A dollar sign starts a comment, unless it starts a name."""
        declaring = self._section in ("ROWS", "LAZYCONS", "USERCUTS", "BOUNDS")
        for place in range(1 + declaring, len(fields)):
            word = fields[place]
            if word[0] == "$" and word not in self.rows and word not in self.draft.columns:
                is_pair = place + 2 == len(fields) and number_of(fields[-1]) is not None
                if word == "$" or not is_pair:
                    del fields[place:]
                return

    @property
    def _section(self) -> str:
        return self._header.keyword if self._header else ""

    def _is_header(self, line: Line) -> bool:
        """A name may be spelt like a section, and some writers indent nothing or everything."""
        if (count := len(line.fields)) > 2 and line.indented and self.rows:
            return False
        keyword = line.keyword
        if self._section in ("OBJSENSE", "OBJNAME") and self._section not in self._settings:
            return keyword in self._readers and not line.indented
        if keyword not in self._readers and keyword not in _UNSUPPORTED:
            return count == 1 and not line.indented
        if count == 1 or not self.rows:
            return True
        if line.indented:
            return False
        if count == 2:  # LAZYCONS 2 is a header, unless it gives a row of that name a value.
            return line.fields[0] not in self.rows or number_of(line.fields[1]) is None
        return keyword in _UNSUPPORTED and line.fields[1] not in self.rows

    def _start_section(self, line: Line) -> Callable[[Line], None]:
        self._end_section()
        self._header, keyword = line, line.keyword
        if keyword in _UNSUPPORTED:
            line.refuse(
                f"the section {quoted(keyword)} is not supported: it states {_UNSUPPORTED[keyword]}"
            )
        if keyword not in self._readers:
            line.refuse(
                f"the section {quoted(line.fields[0])} is not supported; expected "
                f"{', '.join(self._readers)} or ENDATA"
            )
        if keyword == "COLUMNS":
            self._choose_objective()
        elif keyword in ("OBJSENSE", "OBJNAME") and line.fields[1:]:
            self._setting(line._replace(fields=[" ".join(line.fields[1:])]))
        elif keyword != "NAME":
            line.expect(f"{keyword} on a line of its own", 1, 2)
        return self._readers[keyword]

    def _end_section(self) -> None:
        header = self._header
        if header and header.keyword in {"OBJSENSE", "OBJNAME"} - self._settings.keys():
            header.refuse(f"{header.keyword} has no value")

    def _stray(self, line: Line) -> NoReturn:
        line.refuse(f"expected a section's name, such as ROWS, found {quoted(line.fields)}")

    def _setting(self, line: Line) -> None:
        line.expect(f"one word for {self._section}", 1)
        first = self._settings.setdefault(self._section, line)
        if self._section == "OBJSENSE":
            if line.keyword not in _SENSES:
                line.refuse(f"expected MIN or MAX, found {quoted(line.fields)}")
            differs = _SENSES[first.keyword] != _SENSES[line.keyword]
        elif self.draft.columns:
            line.refuse("OBJNAME must come before COLUMNS")
        else:
            differs = first.fields != line.fields
        if differs:
            line.refuse(_SECOND_VALUE.format(first.position))

    def _row(self, line: Line) -> None:
        kind = line.keyword
        if kind == "N" and len(line.fields) == 6:  # Gurobi's priority, weight and tolerances.
            line.refuse("several objectives are not supported; combine them into one")
        line.expect("a row's type and its name", 2)
        if (name := line.fields[1]) in self.rows:
            line.refuse(f"the row {name} is declared twice")
        if self.draft.columns:
            line.refuse(f"{self._section} must come before COLUMNS")
        if kind == "N":
            self.rows[name] = FREE_ROW
        elif kind in ("E", "L", "G"):
            self.rows[name] = len(self.row_types)
            self.row_types.append(kind)
            self.draft.row_names.append(name)
        else:
            line.refuse(f"expected a row's type (N, E, L or G), found {quoted(kind)}")

    def _choose_objective(self) -> None:
        candidates = [name for name, row in self.rows.items() if row < 0]
        if line := self._settings.get("OBJNAME"):
            if line.fields[0] not in candidates:
                line.refuse(f"OBJNAME must name a row of type N, and {quoted(line.fields)} is none")
            candidates = line.fields
        self.rows.update(dict.fromkeys(candidates[:1], OBJECTIVE))

    def _column(self, line: Line) -> None:
        fields, draft = line.fields, self.draft
        if len(fields) not in (3, 5) or fields[-1][-1] not in "0123456789.":
            if any(word.strip("'\"").upper() == "MARKER" for word in fields[-2:-1]):
                self._marker(line)
                return
            line.expect("a column, and then a row and a value once or twice", 3, 5)
        if fields[0] != self._column_name:
            self._start_column(line)
        column = len(draft.columns) - 1
        for place in range(1, len(fields), 2):
            row = line.look_up(self.rows, fields[place], "row")
            largest = MAX_ENTRY if row >= 0 else self._largest or INFINITE
            value = line.number(fields[place + 1], largest)
            if row in self._entries:
                first, position = self._entries[row]
                if not same(first, value):
                    line.refuse(_SECOND_VALUE.format(position))
            elif row != FREE_ROW:
                self._entries[row] = value, line.position
                if row == OBJECTIVE:
                    draft.cost[column] = value
                else:
                    draft.add_entry(row, column, value)
                    self.entry_positions.append(line.position)

    def _start_column(self, line: Line) -> None:
        name, columns = line.fields[0], self.draft.columns
        if name in columns:
            line.refuse(
                f"the column {name} is split, and some solvers would make two of the same name; "
                "put its lines together"
            )
        if self._in_markers:
            self.draft.integer.add(len(columns))
        columns[name] = len(columns)
        self._column_name, self._entries = name, {}

    def _marker(self, line: Line) -> None:
        kind = line.fields[-1].strip("'\"").upper()
        if kind in ("SOSORG", "SOSEND"):
            line.refuse("SOS constraints are not supported")
        if kind not in ("INTORG", "INTEND"):
            line.refuse(f"expected 'INTORG' or 'INTEND', found {quoted(kind)}")
        if not self._discrete:
            line.refuse("integer variables (MARKER) are not supported")
        line.expect("a name, 'MARKER' and its kind", 2, 3)
        self._in_markers, self._column_name = kind == "INTORG", None

    def _vector(self, line: Line, section: str, values: dict[int, float]) -> None:
        line.expect("a set's name, and then a row and a value once or twice", 2, 3, 4, 5)
        if named := len(line.fields) % 2:
            self._name_set(line, section, line.fields[0])
        for name, word in zip(line.fields[named::2], line.fields[named + 1 :: 2], strict=True):
            row = line.look_up(self.rows, name, "row")
            if row < 0 and section == "RANGES":
                line.refuse(f"the row {name} is of type N, which has no range")
            largest = self._largest or (INFINITE if row == OBJECTIVE else None)
            value = line.number(word, largest) if largest else line.limit(word)
            if row != FREE_ROW:
                self._state(line, section, values, row, value)

    def _bound(self, line: Line) -> None:
        draft, kind = self.draft, line.keyword
        set_name, column, lower, upper = read_bound(line, draft.columns, self._discrete)
        if set_name is not None:
            self._name_set(line, "BOUNDS", set_name)
        for side, stated, value in ("lower", draft.lower, lower), ("upper", draft.upper, upper):
            # Gurobi writes a fixed binary variable as FX and then BV.
            if value is not None and not (kind == "BV" and stated.get(column) in (0, 1)):
                self._state(line, side, stated, column, value)
        if kind in ("BV", "LI", "UI", "SI"):
            draft.integer.add(column)
        if kind in ("SC", "SI"):
            draft.semicontinuous[column] = line.position

    def _name_set(self, line: Line, section: str, name: str) -> None:
        if (first := self.set_names.setdefault(section, name)) != name:
            line.refuse(
                f"a second set of {section} ({name}, after {first}) is not supported; "
                "delete one, or give them one name if both apply"
            )

    def _state(self, line: Line, kind: str, values: dict[int, float], at: int, new: float) -> None:
        if at not in values:
            values[at], self._positions[kind][at] = new, line.position
        elif not same(values[at], new):
            line.refuse(_SECOND_VALUE.format(self._positions[kind][at]))

    def _settle_bounds(self) -> None:
        draft = self.draft
        for column, value in draft.upper.items():
            if value < 0 and column not in draft.lower:
                refuse(draft.path, self._positions["upper"][column], NEGATIVE_UPPER)
        # CPLEX, Gurobi, SCIP and HiGHS all take a marked column with no bound at all as 0/1.
        for column in draft.integer.difference(draft.lower, draft.upper):
            draft.upper[column] = 1.0

    def _settle_rows(self) -> None:
        draft = self.draft
        draft.offset = negated(self.rhs[OBJECTIVE]) if OBJECTIVE in self.rhs else 0.0
        for row, kind in enumerate(self.row_types):
            lower = upper = rhs = self.rhs.get(row, 0.0)
            if (span := self.ranges.get(row)) is None:
                lower, upper = -math.inf if kind == "L" else rhs, math.inf if kind == "G" else rhs
            elif kind == "L" or (kind == "E" and span < 0):
                lower = add(rhs, span if span < 0 else negated(span))
            else:
                upper = add(rhs, negated(span) if span < 0 else span)
            if not (lower < math.inf and upper > -math.inf):
                cause = f"the row {draft.row_names[row]} cannot have an infinite right-hand side"
                refuse(draft.path, self._positions["RHS"][row], cause)
            draft.row_lower.append(lower)
            draft.row_upper.append(upper)
