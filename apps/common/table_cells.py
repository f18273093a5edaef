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
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|$)")
_RULE = re.compile(r":?[-=_]{2}[-=_:+ ]+")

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


def find_header(text: str, rate: Callable[[Sequence[str]], Rating]) -> Header | None:
    """The first of the early lines that, split by some separator, has the best rating."""
    lines = enumerate(_LINE.finditer(text), 1)
    filled = ((number, line) for number, line in lines if line[0].strip())
    best: Rating = ()
    found = None
    for number, line in itertools.islice(filled, _HEADER_WITHIN_LINES):
        for separator in _SEPARATORS:
            # A quoted heading may go on over several lines.
            rest = (each[0] for each in _LINE.finditer(text, line.start()))
            try:
                cells = next(csv.reader(rest, delimiter=separator, skipinitialspace=True))
            except csv.Error:
                continue
            cells = [cell.strip() for cell in cells]
            if (rating := rate(cells)) > best:
                best, found = rating, Header(number, separator, cells)
    # With one column, nothing shows which separator was meant.
    return found._replace(separator="") if found and len(found.cells) == 1 else found


def read_cells(text: str, header: Header, max_rows: float) -> Cells:
    width, found = len(header.cells), Cells()
    named = [place for place, cell in enumerate(header.cells) if cell]
    for line, cells in itertools.islice(_records(text, header), 1, None):
        if not any(cells):
            continue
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
    return found


def _records(text: str, header: Header) -> Iterator[tuple[int, list[str]]]:
    """From the header on, each with the line on which it begins."""
    lines = itertools.islice(io.StringIO(text, newline=""), header.line - 1, None)
    rows = csv.reader(lines, delimiter=header.separator or ",", skipinitialspace=True, strict=True)
    line = header.line
    try:
        for cells in rows:
            yield line, list(map(str.strip, cells))
            line = header.line + rows.line_num
    except csv.Error as error:
        raise TableError(line, f"this is not a row of CSV: {error}") from None
