"""Tables as people save them: the rows that are data, and the file's way of writing numbers."""

import argparse
import math
import re
import sys
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mwpy_apps.common.table_cells import Header, TableError, read_cells
from mwpy_apps.common.table_grid import Grid
from mwpy_apps.common.table_numbers import COMMA, POINT, marks_shown
from mwpy_apps.common.table_totals import find_totals
from mwpy_apps.common.table_units import find_units

_MARKS = {"point": POINT, "comma": COMMA}
_NUMBERING = re.compile(r"[1-9]\d?\.\d\d?")  # A section, a version or a date.
_LINES_NAMED = 10
HEADER_AGAIN = "the header again"


@dataclass
class Table:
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
) -> Table:
    """Read the rows under a header. `used` are the places, among its names, that the app reads."""
    cells = read_cells(text, header, max_rows)
    rows, lines = cells.rows, cells.lines
    mark = _MARKS.get(decimal) or _decimal_mark(rows, used, header.separator)
    left_out = dict.fromkeys(cells.rules, "a rule")
    left_out |= dict.fromkeys(cells.repeated_headers, HEADER_AGAIN)
    if rows and not all_rows:
        grid = Grid.of(rows, lines, used, mark)
        grid = _leave_out(grid, find_units(grid), "units", left_out)
        grid = _leave_out(grid, find_totals(grid), "totals or averages", left_out)
        rows, lines = grid.rows, grid.lines.tolist()
    return Table(header.names, rows, lines, header.separator, mark, dict(sorted(left_out.items())))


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
        # Between commas, 1.200 is a decimal. "1,200" may be one too, from a spreadsheet abroad.
        return "" if any(COMMA in row[column] for row in rows for column in used) else POINT
    if not shown:
        shown = marks_shown(cell for row in rows for cell in row if not _NUMBERING.fullmatch(cell))
    return shown.pop() if len(shown) == 1 else ""


def report_left_out(path: Path, left_out: dict[int, str]) -> None:
    if left_out:
        named = [f"line {line} ({what})" for line, what in left_out.items()]
        more = len(named) - _LINES_NAMED
        rest = f" and {more:,} more" if more > 0 else ""
        print(f"{path}: left out {', '.join(named[:_LINES_NAMED])}{rest}", file=sys.stderr)


def changed_reading(path: Path, before: Collection[int], now: Collection[int]) -> str:
    """Why a run cannot go on, if the lines that are not taken as written are no longer the same."""
    if differing := set(before) ^ set(now):
        return (
            f"{path}, line {min(differing)}: the mwpy that began this run read the line in "
            "another way, so the work done is for other data; start the run again"
        )
    return ""
