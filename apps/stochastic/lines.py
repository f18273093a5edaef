"""The sections of the time and stoch files."""

import itertools
from collections.abc import Iterator
from typing import NoReturn

from mwpy_apps.common.mps_lines import Line


def read_sections(lines: Iterator[Line]) -> Iterator[tuple[Line, Iterator[Line]]]:
    """Yield each header with the lines under it. A header starts in the first column."""
    header = None

    def section_of(line: Line) -> Line:
        nonlocal header
        header = header if line.indented else line
        return header or line.refuse("expected a section's name, starting in the first column")

    for start, group in itertools.groupby((x for x in lines if not x.is_comment), section_of):
        yield start, itertools.islice(group, 1, None)


def refuse_section(header: Line, known: str) -> NoReturn:
    header.refuse(
        f"the section {header.fields[0][:30]!r} is not supported; expected {known}, "
        "or a line of data, which starts with a blank"
    )


def refuse_data(lines: Iterator[Line], header: Line) -> None:
    for line in lines:
        line.refuse(f"expected a section's name in the first column, after {header.keyword}")
