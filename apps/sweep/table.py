"""Tables of parameters as spreadsheets save them, and text with a row's values filled in."""

import csv
import difflib
import io
import itertools
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

MAX_FILE_BYTES = 256 * 2**20
_PLACEHOLDER = re.compile(r"\{([^{}\n]{1,200})\}")
_SEPARATORS = ",;\t|"
_HEADER_WITHIN_ROWS = 50
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
# Numbers as a spreadsheet shows them, which a program would misread.
_FORMATTED = re.compile(
    r"[-+]?\d{1,3}([ \xa0\u202f']\d{3})+([.,]\d+)?|[-+]?\d{1,3}((,\d{3})+[.,]|(\.\d{3})+,)\d+"
    r"|\u2212[\d.,]+|\(\d+([.,]\d+)?\)|\d+([.,]\d+)?-"
)


class TableError(ValueError):
    pass


def _key(name: str) -> str:
    return "_".join(name.casefold().replace("_", " ").split())


def placeholders(texts: Iterable[str]) -> set[str]:
    return {name for text in texts for name in _PLACEHOLDER.findall(text)}


@dataclass
class Table:
    columns: list[str]
    rows: list[list[str]]

    def check_spelling(self, names: Collection[str]) -> None:
        """Other braces are left alone, as JSON and awk need. Those close to a column are typos."""
        columns = {_key(column): column for column in self.columns}
        for name in sorted(names):
            near = difflib.get_close_matches(_key(name), columns, n=1, cutoff=0.75)
            if near and _key(name) not in columns and re.fullmatch(r"[\w -]+", name):
                raise TableError(f"no column is named {name}; did you mean {{{columns[near[0]]}}}?")


def fill(text: str, columns: Sequence[str], row: Sequence[str]) -> str:
    """In one pass, so that braces in a value stay as they are."""
    values = dict(zip(map(_key, columns), row, strict=True))
    return _PLACEHOLDER.sub(lambda match: values.get(_key(match[1]), match[0]), text)


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise TableError(f"{path} is over 256 MiB, the limit")
        return path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise TableError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise TableError(f"{path} is not UTF-8 text; save it as CSV UTF-8, or as UTF-8") from None


def read_table(path: Path, names: Collection[str], decimal: str = "") -> Table:
    """The header is the row, split by the separator, that holds most of the `names` in use."""
    text, wanted = read_text(path), set(map(_key, names))
    best, found = (0, 0), None
    for separator in _SEPARATORS:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        try:
            for number, cells in enumerate(itertools.islice(reader, _HEADER_WITHIN_ROWS)):
                score = len(wanted.intersection(map(_key, cells))), sum(map(bool, cells))
                if score[0] and score > best:
                    best, found = score, (separator, number)
        except csv.Error:
            continue
    if found is None:
        used = ", ".join(f"{{{name}}}" for name in sorted(names)[:5]) or "no {column}"
        raise TableError(f"{path} has no header with a column in use: the command has {used}")
    separator, skipped = found
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
    )
    try:
        header, *lines = (
            (reader.line_num, [cell.strip() for cell in cells])
            for cells in itertools.islice(reader, skipped, None)
        )
    except csv.Error as error:
        raise TableError(f"{path}, line {reader.line_num}: {error}") from None
    return _tabulate(path, header[1], lines, wanted, decimal or (";" if separator == ";" else ""))


def _tabulate(
    path: Path, header: list[str], lines: list[tuple[int, list[str]]], used: set[str], decimal: str
) -> Table:
    named = [place for place, name in enumerate(header) if name]
    keys = [_key(header[place]) for place in named]
    if len(set(keys)) < len(keys):
        twice = next(key for key in keys if keys.count(key) > 1)
        raise TableError(f"{path} has two columns named {twice}")
    rows, numbers = [], []
    for number, cells in lines:
        if not any(cells) or cells == header:
            continue
        if any(cells[len(header) :]):
            raise TableError(f"{path}, line {number}: it has more values than the header has names")
        row = [cells[place] if place < len(cells) else "" for place in named]
        for key, value in zip(keys, row, strict=True):
            if key in used and (not value or "\0" in value):
                raise TableError(f"{path}, line {number}: it has no value for {key}")
        rows.append(row)
        numbers.append(number)
    commas = decimal and any(_DECIMAL_COMMA.fullmatch(value) for row in rows for value in row)
    for row, number in zip(rows, numbers, strict=True) if decimal != "point" else ():
        for key, value in zip(keys, row, strict=True):
            if key in used and (_FORMATTED.fullmatch(value) or (commas and _is_grouped(value))):
                raise TableError(
                    f"{path}, line {number}: {value} looks like a formatted number; write it "
                    "plainly, or give --decimal point to pass it as it is"
                )
    for place, key in enumerate(keys):
        _use_decimal_points(f"{path}, column {key}", rows, numbers, place, decimal, key in used)
    return Table([header[place] for place in named], rows)


def _is_grouped(value: str) -> bool:
    return "." in value and bool(_MAYBE_THOUSANDS.fullmatch(value.replace(".", ",")))


def _use_decimal_points(
    where: str, rows: list[list[str]], numbers: list[int], place: int, decimal: str, used: bool
) -> None:
    """`decimal` is the user's choice, or ";" if the file's separator suggests commas."""
    values = [row[place] for row in rows]
    commas = [value for value in values if _DECIMAL_COMMA.fullmatch(value)]
    numeric = all(_NUMBER.fullmatch(each) or _DECIMAL_COMMA.fullmatch(each) for each in values)
    if decimal == "point" or not commas or not (numeric or decimal == "comma"):
        return
    evident = decimal == ";" and not all(map(_MAYBE_THOUSANDS.fullmatch, commas))
    if decimal == "comma" or evident:
        for row in rows:
            if _DECIMAL_COMMA.fullmatch(row[place]):
                row[place] = row[place].replace(",", ".")
    elif used:
        raise TableError(
            f"{where}, line {numbers[values.index(commas[0])]}: {commas[0]} may have a decimal "
            "comma; give --decimal comma, or --decimal point to pass it as it is"
        )


def as_cell(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    return (
        f"'{text}" if text.startswith(tuple("=+-@\t\r")) and not _NUMBER.fullmatch(text) else text
    )
