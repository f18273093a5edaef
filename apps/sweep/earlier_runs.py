"""Taking over a sweep that an earlier release stored, in format 1 or 2."""

import argparse
import csv
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mwpy_apps.sweep import first_format, table
from mwpy_apps.sweep.job import Job, texts_of
from mwpy_apps.sweep.placeholders import BRACES, Form, Placeholders, matching
from mwpy_apps.sweep.results import as_cell
from mwpy_apps.sweep.rows import Rows


def take_rows_from_table(
    rows: Rows, succeeded: set[int], given: argparse.Namespace, job: Job
) -> dict[int, str]:
    """For format 1, with its table unchanged. Returns the lines that are left out.

    A row that succeeded keeps its number and the values that it ran with.
    """
    path, decimal = given.table, given.decimal
    names = {name for text in job.texts for name in BRACES.findall(text.content)}
    rows.columns, before = first_format.read_rows(table.read_text(path), names, decimal)
    try:
        read = table.read_parameters(path, job.placeholders.names(), decimal, possible=names)
        if read.columns != rows.columns:
            raise ValueError(f"{path}: another line now looks like the header")
    except ValueError as doubt:
        cause = str(doubt).rpartition("; ")[0] or str(doubt)
        print(f"{cause}; the run goes on with the rows that it began with", file=sys.stderr)
        read = table.Parameters(rows.columns, [*before.values()], {}, [*before], set())
    now = dict(zip(read.lines, read.rows, strict=True))
    taken, again, left_out = {}, [], {}
    for number, (line, values) in enumerate(before.items(), 1):
        if number in succeeded:
            taken[number] = values
            if line in now and any(now[line][at] != values[at] for at in read.used):
                again.append(now[line])
        elif line in now:
            taken[number] = now[line]
        else:
            left_out[line] = read.left_out.get(line, "no job")
    rows.put(dict(enumerate(before.values(), 1)))
    rows.put(taken | dict(enumerate(again, len(before) + 1)))
    if again:
        cause = "finished rows that are now read differently run again"
        print(f"{path}: {cause}, from row {len(before) + 1} on", file=sys.stderr)
    return left_out


def take_rows_from_results(rows: Rows, outcomes: Mapping[int, list[Any]], file: Path) -> bool:
    """For format 1, once its table has changed: only its results say what each row's values were.

    Returns False unless the file is as the run wrote it, with every row that succeeded.
    """
    try:
        with open(file, encoding="utf-8", newline="") as lines:
            header, *written = csv.reader(lines)
    except (OSError, ValueError, csv.Error):
        header, written = [], []
    by_number = {int(row[0]): row for row in written if row and row[0].isdecimal()}
    for number, cells in outcomes.items():
        row, expected = by_number.get(number, []), [as_cell(str(cell)) for cell in cells]
        if cells[0] == "ok" and (len(row) != len(header) or row[-5:] != expected):
            return False
    rows.columns = [_unquoted(cell) for cell in header[1:-5]]
    rows.put(
        {n: [*map(_unquoted, row[1:-5])] for n, row in by_number.items() if len(row) == len(header)}
    )
    return True


def _unquoted(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and as_cell(cell[1:]) == cell else cell


def review_braces(job: Mapping[str, Any]) -> tuple[bool, list[str]]:
    """Whether an earlier job filled in braces that are the program's own, as in ${STEPS}.

    Also returns the braces that a new run would refuse. They mean what they meant to that job.
    """
    texts = texts_of(job["command"], job["templates"], job["outputs"])
    forms, complaints = Placeholders(texts).settle(job["columns"])
    before = [_earlier_form(text.content, job["columns"]) for text in texts]
    for cause in dict.fromkeys(complaint.cause for complaint in complaints):
        print(f"{cause}; the run goes on as it began", file=sys.stderr)
    return forms != before, sorted({complaint.braces for complaint in complaints})


def _earlier_form(text: str, columns: Sequence[str]) -> Form:
    """A column's name in braces was filled in wherever it stood."""
    form = [""]
    for at, piece in enumerate(BRACES.split(text)):
        if at % 2 and matching(piece, columns):
            form += [piece.strip(), ""]
        else:
            form[-1] += f"{{{piece}}}" if at % 2 else piece
    return form
