"""From the text of a table to its header and rows, whatever separates the cells."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mwpy_apps.common.table_numbers import amount

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 50
_COMMENTS_SEARCHED = 1000
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|$)")
_RULE = re.compile(r":?[-=_]{2}[-=_:+ ]+")
_COMMENT = re.compile(r"[ \t]*#+([ \t#=*!-]|[,;\t| ]*[\r\n]*$)")
# A colour, or a spreadsheet's error.
_VALUE_WITH_HASH = re.compile(r"#([\da-fA-F]{3}|[\da-fA-F]{6}|[\da-fA-F]{8}|N/A|NV|[A-Z/0]+[!?])")

Rating = tuple[int, ...]
"""How well a line's cells suit a header. Greater is better, and () is not at all."""


class TableError(ValueError):
    """What is wrong on a line of a file."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")
        self.line, self.cause = line, cause


class Header(NamedTuple):
    line: int
    separator: str
    cells: list[str]

    @property
    def names(self) -> list[str]:
        return [cell for cell in self.cells if cell]


@dataclass
class Cells:
    """Each row has a cell for each of the header's cells."""

    rows: list[list[str]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    repeated_headers: list[int] = field(default_factory=list)
    rules: list[int] = field(default_factory=list)
    comments: list[int] = field(default_factory=list)


def find_header(
    text: str, rate: Callable[[Sequence[str]], Rating], *, may_be_comment: bool = False
) -> Header | None:
    """The first of the early lines that, split by some separator, has the best rating.

    Lines that begin with a `#` come last. With `may_be_comment` the `#` may be no part of the first
    heading, as NumPy saves a header.
    """
    early: dict[bool, list[tuple[int, re.Match[str]]]] = {False: [], True: []}
    for number, line in enumerate(_LINE.finditer(text), 1):
        if len(early[False]) == _HEADER_WITHIN_LINES:
            break
        if line[0].strip():
            # A `#` alone heads a column of numbers.
            early[bool(re.match(r" *#(?![,;\t|])", line[0]))].append((number, line))
    comments = early[True][:_COMMENTS_SEARCHED]
    return _best(text, early[False], rate, False) or _best(text, comments, rate, may_be_comment)


def _best(
    text: str,
    lines: list[tuple[int, re.Match[str]]],
    rate: Callable[[Sequence[str]], Rating],
    unmarks: bool,
) -> Header | None:
    best: Rating = ()
    found = None
    for number, line in lines:
        for separator in _SEPARATORS:
            # A quoted heading may go on over several lines.
            rest = (each[0] for each in _LINE.finditer(text, line.start()))
            try:
                cells = next(csv.reader(rest, delimiter=separator, skipinitialspace=True))
            except csv.Error:
                continue
            cells = [cell.strip() for cell in cells]
            unmarked = [re.sub(r"^#+ *(?=[^#])", "", cells[0]), *cells[1:]]
            for each in [cells, unmarked] if unmarks else [cells]:
                if (rating := rate(each)) > best:
                    best, found = rating, Header(number, separator, each)
    # With one column, nothing shows which separator was meant.
    return found._replace(separator="") if found and len(found.cells) == 1 else found


def read_cells(text: str, header: Header, max_rows: float, *, all_rows: bool) -> Cells:
    width, found = len(header.cells), Cells()
    named = [place for place, cell in enumerate(header.cells) if cell]
    marked = []  # The lines of rows that begin with a `#`, and may be data.
    for line, cells, is_marked in itertools.islice(_records(text, header, found.comments), 1, None):
        if not any(cells):
            continue
        if is_marked and not _VALUE_WITH_HASH.fullmatch(cells[0]):
            if not named[-1] < len(cells) or any(cells[width:]):
                found.comments.append(line)
                continue
            marked.append(line)
        if not header.separator and len(cells) > 1 and amount(whole := ",".join(cells)):
            cells = [whole]
        if len(cells) != width:
            if any(cells[width:]):
                raise TableError(line, f"the row has {len(cells)} cells, and the header {width}")
            cells = (cells + [""] * width)[:width]
        if cells == header.cells:
            found.repeated_headers.append(line)
        elif _RULE.fullmatch(cells[named[0]]) and _RULE.fullmatch("".join(cells)):
            found.rules.append(line)
        elif len(found.rows) >= max_rows:
            raise TableError(line, f"there are more than {max_rows:,} rows")
        else:
            found.rows.append(cells)
            found.lines.append(line)
    if marked and not all_rows:
        _take_out_marked(found, set(marked))
    return found


def _take_out_marked(found: Cells, marked: set[int]) -> None:
    """`#3,4` is a comment among numbers, and data if all rows are so, or if it is `#2 pencil`."""
    rows = list(zip(found.lines, found.rows, strict=True))
    others = [(line, row) for line, row in rows if line not in marked]
    if others and all(amount(row[0]) for _, row in others):
        found.comments += marked
        found.lines, found.rows = [line for line, _ in others], [row for _, row in others]
    elif any(not row[0].startswith("#") for _, row in others):
        for line, row in rows:
            if line in marked and not row[0][1:2].isdecimal():
                way = "put a space after the # if it is, or give --all-rows if it is data"
                raise TableError(line, f"{row[0]:.40} may begin a comment; {way}")


def _records(
    text: str, header: Header, comments: list[int]
) -> Iterator[tuple[int, list[str], bool]]:
    """From the header on, each with the line on which it begins, and whether it does with a `#`.

    Plain comments go to `comments` before they are parsed, since their quotes need not pair.
    """
    first, is_marked = 0, False  # Of the record that is being read.

    def lines() -> Iterator[str]:
        nonlocal first, is_marked
        numbered = enumerate(io.StringIO(text, newline=""), 1)
        for number, line in itertools.islice(numbered, header.line - 1, None):
            if not first:
                is_marked = line.lstrip(" ").startswith("#") and number > header.line
                if is_marked and _COMMENT.match(line):
                    comments.append(number)
                    continue
                first = number
            yield line

    separator = header.separator or ","
    try:
        for cells in csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True):
            yield first, list(map(str.strip, cells)), is_marked
            first = 0
    except csv.Error as error:
        raise TableError(first, f"this is not a row of CSV: {error}") from None
