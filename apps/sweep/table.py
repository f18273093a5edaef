"""A sweep's table of parameters."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from mwpy_apps.common.table import Table, read_table
from mwpy_apps.common.table_cells import Header, Rating, TableError, find_header
from mwpy_apps.common.table_numbers import COMMA, POINT, amount
from mwpy_apps.sweep.placeholders import key, matching

MAX_FILE_BYTES = 256 * 2**20
_LIST = re.compile(r"[-+]?[\d.]+(,[-+]?[\d.]+){2,}")
# Numbers as a spreadsheet shows them, which a program would misread.
_FORMATTED = re.compile(
    r"[-+]?\d{1,3}([ \xa0\u202f']\d{3})+([.,]\d+)?|[-+]?\d{1,3}(,\d{3})+[.,]\d+"
    r"|\u2212[\d.,]+|\(\d+([.,]\d+)?\)|\d+([.,]\d+)?-"
)
_AS_WRITTEN = "--decimal point to pass it as it is"


@dataclass
class Parameters:
    """A sweep's columns and rows. `lines` has the line of the file on which each row begins."""

    columns: list[str]
    rows: list[list[str]]
    left_out: dict[int, str]
    lines: list[int]
    used: set[int]


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"{path} is over 256 MiB, the limit")
        return path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as CSV UTF-8, or as UTF-8") from None


def _header_of(path: Path, text: str, names: Collection[str]) -> Header:
    """The header is the row that holds most of the `names` in use."""
    wanted = set(map(key, names))

    def rate(cells: Sequence[str]) -> Rating:
        count = len(wanted.intersection(map(key, filter(None, cells))))
        return (count, sum(map(bool, cells))) if count else ()

    header = find_header(text, rate, may_be_comment=True)
    if header is None:
        listed = ", ".join(f"{{{name}}}" for name in sorted(names)[:5]) or "no {column}"
        first_line = text.lstrip()[:100].splitlines()[:1]
        raise ValueError(
            f"{path} has no header with a column in use: the command has {listed}, and the table "
            f"begins with {''.join(first_line)!r}. For braces that are the program's own, write "
            "{literal:name}"
        )
    return header


def read_parameters(
    path: Path,
    names: Collection[str],
    decimal: str = "",
    *,
    all_rows: bool = False,
    possible: Collection[str] = (),
) -> Parameters:
    """`possible` are more names that may be columns. They only help to find the header."""
    text = read_text(path)
    header = _header_of(path, text, {*names, *possible})
    try:
        used: set[int] = set()
        for name in sorted(names):
            if len(found := matching(name, header.names)) > 1:
                both = " and ".join(header.names[at] for at in found[:2])
                raise TableError(header.line, f"{{{name}}} fits two columns, named {both}")
            used.update(found)
        table = read_table(text, header, used, decimal=decimal, all_rows=all_rows)
        _refuse_gaps(table, used)
        for column in range(len(table.columns)) if decimal != "point" else ():
            _use_decimal_points(table, column, column in used, bool(decimal))
    except TableError as error:
        raise ValueError(f"{path}, {error}") from None
    return Parameters(table.columns, table.rows, table.left_out, table.lines, used)


def _refuse_gaps(table: Table, used: set[int]) -> None:
    for row, line in zip(table.rows, table.lines, strict=True):
        for column in used:
            if not row[column] or "\0" in row[column]:
                raise TableError(line, f"it has no value for {table.columns[column]}")


def _use_decimal_points(table: Table, column: int, used: bool, chosen: bool) -> None:
    """Rewrite a column's numbers as programs read them.

    A program may want 0,1 as a list and 1.100.200 as a version, so only semicolons or the user's
    choice make a comma decimal, and only such commas make points group thousands.
    """
    cells = {row[column] for row in table.rows if not row[column].isdecimal()}
    amounts = {cell: found for cell in cells if (found := amount(cell)) and not found.unit}
    lists = not chosen and any(_LIST.fullmatch(cell) for cell in cells - amounts.keys())
    # A single column has no separator to go by, but only 800 beside 1.200 suggests thousands.
    has_points = table.separator == "," or (
        not table.separator
        and table.mark != COMMA
        and not any(re.fullmatch(r"[-+]?[1-9]\d\d?", row[column]) for row in table.rows)
    )
    for row, line in zip(table.rows, table.lines, strict=True):
        cell = row[column]
        if used and _FORMATTED.fullmatch(cell):
            cause = f"{cell} looks like a formatted number; write it plainly, or give {_AS_WRITTEN}"
            raise TableError(line, cause)
        found = amounts.get(cell)
        if not found or not found.with_comma or _FORMATTED.fullmatch(cell):
            continue
        if COMMA in cell:
            if lists:
                continue
            settled = table.separator == ";" and found.read(table.mark) == found.with_comma
        elif POINT not in cell or table.mark == POINT or (has_points and not chosen):
            continue
        else:
            settled = table.mark == COMMA and table.separator == ";"
        if settled or chosen:
            row[column] = found.with_comma
        elif used:
            doubt = "may have a decimal comma" if COMMA in cell else "may have grouped thousands"
            ways = f"give --decimal comma for {found.with_comma}, or {_AS_WRITTEN}"
            raise TableError(line, f"{cell} {doubt}; {ways}")
