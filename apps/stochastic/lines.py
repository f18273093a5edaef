"""What the three files of SMPS have in common: sections, fields, numbers and faults."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple, NoReturn

MAX_LINE = 10_000
MAX_NUMBER = 1e15  # HiGHS refuses larger matrix entries.
_INFINITE_BOUND = 1e20
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)([ed][+-]?\d+)?|inf(inity)?)", re.I | re.A)


class SmpsError(ValueError):
    """Files that cannot be used. The message names the file, the line and the cause."""


class Line(NamedTuple):
    path: str
    position: int
    fields: list[str]
    is_header: bool

    @property
    def keyword(self) -> str:
        return self.fields[0].upper()

    def refuse(self, cause: str) -> NoReturn:
        raise SmpsError(f"{self.path}, line {self.position}: {cause}")

    def expect(self, layout: str, *counts: int) -> None:
        if len(self.fields) not in counts:
            self.refuse(f"expected {layout}, found {' '.join(self.fields)[:80]!r}")

    def number(self, word: str, *, bound: bool = False) -> float:
        if not _NUMBER.fullmatch(word):
            self.refuse(f"expected a number, found {word[:30]!r}")
        value = float(word.lower().replace("d", "e"))  # Fortran writes 1.5D+03.
        if bound and abs(value) >= _INFINITE_BOUND:
            return math.copysign(math.inf, value)
        if abs(value) >= MAX_NUMBER and not bound:
            self.refuse(f"{word[:30]} is too large: only bounds may reach 10^15")
        return value

    def look_up(self, names: Mapping[str, int], name: str, kind: str) -> int:
        if name not in names:
            self.refuse(f"there is no {kind} named {name[:30]!r}")
        return names[name]


def read_lines(path: str) -> Iterator[Line]:
    """Yield the lines before ENDATA, without comments. A header starts in the first column."""
    position = 0
    try:
        with open(path, encoding="utf-8-sig", errors="backslashreplace") as file:
            for position, text in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
                line = Line(path, position, text.split(), not text[0].isspace())
                if "\0" in text:
                    line.refuse("this is not UTF-8 text")
                if len(text) > MAX_LINE:
                    line.refuse(f"the line is longer than {MAX_LINE:,} characters")
                if not line.fields or text[0] == "*":
                    continue
                if line.keyword == "ENDATA":
                    return
                yield line
    except OSError as error:
        raise SmpsError(f"cannot read {path}: {error.strerror}") from None
    raise SmpsError(f"{path}, line {max(position, 1)}: the file ends without ENDATA")


def read_sections(path: str) -> Iterator[tuple[Line, Iterator[Line]]]:
    """Yield each header with the lines under it."""
    header = None

    def section_of(line: Line) -> Line:
        nonlocal header
        header = line if line.is_header else header
        return header or line.refuse("expected a section's name, starting in the first column")

    for start, lines in itertools.groupby(read_lines(path), section_of):
        yield start, itertools.islice(lines, 1, None)


def refuse_section(header: Line, known: str) -> NoReturn:
    header.refuse(
        f"the section {header.fields[0][:30]!r} is not supported; expected {known}, "
        "or a line of data, which starts with a blank"
    )


def refuse_data(lines: Iterator[Line], header: Line) -> None:
    for line in lines:
        line.refuse(f"expected a section's name in the first column, after {header.keyword}")
