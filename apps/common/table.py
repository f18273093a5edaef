"""Tables as people save them: the rows that are data, and the file's way of writing numbers."""

import argparse
import math
import re
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mwpy_apps.common.table_cells import Header, TableError, read_cells
from mwpy_apps.common.table_grid import Grid
from mwpy_apps.common.table_numbers import COMMA, POINT, amount, marks_shown
from mwpy_apps.common.table_totals import find_totals
from mwpy_apps.common.table_units import find_units

_MARKS = {"point": POINT, "comma": COMMA}
# A section, a version or a date.
_NUMBERING = re.compile(r"(0?[1-9]|[1-9]\d)\.(\d\d?|(19|20)\d\d)|(19|20)\d\d\.\d\d?")
_LINES_NAMED = 10


@dataclass
class Table:
    """The header and the data rows of a file. `lines` has one entry for each row."""

    columns: list[str]
    rows: list[list[str]]
    lines: list[int]  # On which each row begins.
    separator: str
    mark: str  # The decimal mark, or "" if the file leaves it open.
    left_out: dict[int, str]  # By line, what the rows held that are not data.


def add_table_arguments(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--decimal", choices=sorted(_MARKS), default="", help="if the table leaves it open"
    )
    parser.add_argument(
        "--all-rows",
        action="store_true",
        help="take every row of the table as data, even one that looks like totals or units",
    )


def read_table(
    text: str,
    header: Header,
    used: Collection[int],
    *,
    decimal: str = "",
    all_rows: bool = False,
    max_rows: float = math.inf,
    harmless: Callable[[list[float]], bool] = lambda _: False,
) -> Table:
    """Read the rows under a header. `used` are the places, among its names, that the app reads.

    A doubtful first or last row stays if its numbers in those places are `harmless`.
    """
    cells = read_cells(text, header, max_rows, all_rows=all_rows)
    named = [place for place, cell in enumerate(header.cells) if cell]
    rows, lines = _only(cells.rows, named), cells.lines
    mark = _MARKS.get(decimal) or _decimal_mark(rows, used, header.separator)
    left_out = dict.fromkeys(cells.rules, "a rule") | dict.fromkeys(cells.comments, "a comment")
    left_out |= dict.fromkeys(cells.repeated_headers, "the header again")
    if rows and not all_rows:
        # Labels count even with no heading over them, as pandas saves its index.
        seen = [at for at in range(len(header.cells)) if at in named or _has_words(cells.rows, at)]
        places = [seen.index(named[at]) for at in used]
        grid = Grid.of(_only(cells.rows, seen), lines, places, mark)
        try:
            left_out |= _not_data(grid)
        except TableError as doubt:
            at = lines.index(doubt.line)
            if 0 < at < len(rows) - 1 or not harmless(grid.values[at, places].tolist()):
                raise
            left_out |= _not_data(grid.without([at]))
        rows = [row for row, line in zip(rows, lines, strict=True) if line not in left_out]
        lines = [line for line in lines if line not in left_out]
    return Table(header.names, rows, lines, header.separator, mark, dict(sorted(left_out.items())))


def _only(rows: list[list[str]], places: list[int]) -> list[list[str]]:
    if not rows or len(places) == len(rows[0]):
        return rows
    return [[row[at] for at in places] for row in rows]


def _has_words(rows: list[list[str]], place: int) -> bool:
    return any(row[place] and not amount(row[place]) for row in rows)


def _not_data(grid: Grid) -> dict[int, str]:
    left_out: dict[int, str] = {}
    if grid.rows:
        grid = _leave_out(grid, find_units(grid), "units", left_out)
        _leave_out(grid, find_totals(grid), "totals or averages", left_out)
    return left_out


def _leave_out(
    grid: Grid, found: Iterable[tuple[int, bool]], what: str, left_out: dict[int, str]
) -> Grid:
    places = set()
    for at, certain in found:
        line = int(grid.lines[at])
        if not certain:
            cause = f"this looks like a row of {what} ({', '.join(grid.rows[at]):.60})"
            raise TableError(line, f"{cause}; remove it, or give --all-rows if every row is data")
        places.add(at)
        left_out[line] = what
    return grid.without(places)


def _decimal_mark(rows: Sequence[Sequence[str]], used: Collection[int], separator: str) -> str:
    shown = marks_shown(row[column] for row in rows for column in used)
    if not shown and separator == ",":
        # Between commas, 1.200 is a decimal, unless "1,200" or "2,5" may come from abroad.
        with_commas = any(COMMA in row[column] for row in rows for column in used)
        others = marks_shown(cell for row in rows for cell in row if COMMA in cell)
        return "" if with_commas or COMMA in others else POINT
    if not shown:
        shown = marks_shown(cell for row in rows for cell in row if not _NUMBERING.fullmatch(cell))
    return shown.pop() if len(shown) == 1 else ""


def report_left_out(path: Path, left_out: dict[int, str]) -> None:
    if left_out:
        named = [f"line {line} ({what})" for line, what in left_out.items()]
        more = len(named) - _LINES_NAMED
        rest = f" and {more:,} more" if more > 0 else ""
        print(f"{path}: left out {', '.join(named[:_LINES_NAMED])}{rest}", file=sys.stderr)
