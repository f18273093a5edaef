"""The rows of a run in format 1, which stored only their numbers. Its rules must never change."""

import contextlib
import csv
import io
import itertools
import re

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_rows(text: str, names: set[str], decimal: str) -> tuple[list[str], dict[int, list[str]]]:
    """The columns, and by line the values that the program was given. Every row was a job."""
    separator, skipped = _find_header(text, set(map(_key, names)))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    header = [cell.strip() for cell in next(itertools.islice(reader, skipped, None))]
    named = [place for place, name in enumerate(header) if name]
    rows, line = {}, reader.line_num + 1
    for record in reader:
        cells = [cell.strip() for cell in record]
        if any(cells) and cells != header:
            rows[line] = [cells[place] if place < len(cells) else "" for place in named]
        line = reader.line_num + 1
    for place in range(len(named)):
        with_comma = [row for row in rows.values() if _DECIMAL_COMMA.fullmatch(row[place])]
        plain = sum(bool(_NUMBER.fullmatch(row[place])) for row in rows.values())
        evident = (
            separator == ";"
            and plain + len(with_comma) == len(rows)
            and not all(_MAYBE_THOUSANDS.fullmatch(row[place]) for row in with_comma)
        )
        if decimal == "comma" or (evident and not decimal):
            for row in with_comma:
                row[place] = row[place].replace(",", ".")
    return [header[place] for place in named], rows


def _key(name: str) -> str:
    return "_".join(name.casefold().replace("_", " ").split())


def _find_header(text: str, wanted: set[str]) -> tuple[str, int]:
    """Its separator, and the number of rows above it."""
    best, found = (0, 0), (",", 0)
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        with contextlib.suppress(csv.Error):
            for number, cells in enumerate(itertools.islice(reader, 50)):
                score = len(wanted.intersection(map(_key, cells))), sum(map(bool, cells))
                if score[0] and score > best:
                    best, found = score, (separator, number)
    return found
