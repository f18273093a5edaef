"""Instance files: QAPLIB's, and matrices as NumPy or a spreadsheet saves them."""

import re
import statistics
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from mwpy_apps.qap.instance import MAX_COST, MAX_SIZE, Array, Instance

_MAX_CHARACTERS = 2**23
_MAX_HEADER = 3  # The size, the optimum, and in some collections the best known cost.
_MAX_NUMBERS = 2 * MAX_SIZE**2 + _MAX_HEADER
_WORD = re.compile(r'[^\s,;"]+')
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # Not a spreadsheet's error, such as #DIV/0!.
_MEANT_AS_NUMBER = re.compile(r"[-+\u2212.]*\d|[-+]?(nan|inf)$|#", re.IGNORECASE)
_TIGHT_COMMA = re.compile(r"[0-9]{1,15},[0-9]+")
_OTHER_SEPARATOR = re.compile(r'[;\t]|[0-9]"? +"?[+-]?[0-9]|"[+-]?[0-9]+,[0-9]')
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]{1,3})?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}")


class InstanceError(ValueError):
    """A file that is no instance. The message names the file, the line and the cause."""


class _Fault(Exception):
    """A line's number, and what is wrong there."""


class _Row(NamedTuple):
    line: int
    words: list[str]


def read_instance(path: str) -> Instance:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_MAX_CHARACTERS + 1)
    except OSError as error:
        raise InstanceError(f"cannot read {path}: {error.strerror}") from None
    try:
        return _parse(text)
    except _Fault as fault:
        raise InstanceError("{}, line {}: {}".format(path, *fault.args)) from None


def _parse(text: str) -> Instance:
    if len(text) > _MAX_CHARACTERS:
        raise _Fault(
            text.count("\n") + 1, f"the file is longer than {_MAX_CHARACTERS:,} characters"
        )
    if "\0" in text:
        raise _Fault(text.count("\n", 0, text.index("\0")) + 1, "this is not UTF-8 text")
    rows = _rows(text)
    _refuse_thousands(rows)
    size, header = _layout(rows)
    numbers = [(row.line, word) for row in rows for word in row.words][header:]
    entries = [(line, _integer(line, word)) for line, word in numbers]
    lines, values = np.array(entries, np.int64).T.reshape(2, 2, size, size)
    first, second = (int(largest) for largest in np.abs(values).max(axis=(1, 2)))
    if size**2 * first * second > MAX_COST:
        raise _Fault(
            lines.flat[np.abs(values).argmax()],
            f"costs could overflow: {size}^2 * {first} * {second}, from the size and each "
            "matrix's largest entry, is above the limit of 10^15",
        )
    _refuse_side_by_side(lines, values)
    return Instance(*np.ascontiguousarray(values))


def _rows(text: str) -> list[_Row]:
    """The lines of numbers. Skipping a title is safe, since the entries are counted."""
    rows: list[_Row] = []
    count = 0
    for line, content in enumerate(text.split("\n"), 1):
        content = _COMMENT.split(content, 1)[0].strip()
        words = _WORD.findall(content)
        if (count := count + len(words)) > 2 * _MAX_NUMBERS:
            cause = f"there are more numbers than in two matrices of the largest size, {MAX_SIZE}"
            raise _Fault(line, cause)
        numeric = [bool(_MEANT_AS_NUMBER.match(word)) for word in words]
        # A title may hold a year or a size. More numbers make it a row with a label.
        if not any(numeric) or (not rows and not numeric[0] and sum(numeric) == 1):
            continue
        if (comma := _TIGHT_COMMA.search(content)) and _OTHER_SEPARATOR.search(content):
            cause = "its line has another separator, so it may be one number"
            raise _Fault(line, f"expected an integer, found {comma[0][:30]!r}; {cause}")
        for word in words:
            if not _NUMBER.fullmatch(word):
                raise _Fault(line, f"expected an integer, found {word[:30]!r}")
        rows.append(_Row(line, words))
    if not rows:
        raise _Fault(1, "the file is empty of numbers; expected two n by n matrices")
    return rows


def _refuse_thousands(rows: list[_Row]) -> None:
    """1.000 is 1 only in a file that shows its points to be decimal, as by 0.000."""
    pointed = [(row.line, word) for row in rows for word in row.words if "." in word]
    if pointed and all(_MAYBE_THOUSANDS.fullmatch(word) for _, word in pointed):
        line, word = pointed[0]
        cause = "its point may be decimal or group thousands, so write it without one"
        raise _Fault(line, f"expected an integer, found {word!r}; {cause}")


def _integer(line: int, word: str) -> int:
    value = Decimal(word)
    if value.copy_abs() > MAX_COST:
        raise _Fault(line, f"{word[:30]} is past the limit of 10^15 for an entry")
    if value != int(value):
        raise _Fault(line, f"expected an integer, found {word[:30]!r}; scale the matrix first")
    return int(value)


def _layout(rows: list[_Row]) -> tuple[int, int]:
    """The size, and how many numbers come before the matrices."""
    line, head = rows[0]
    width, first = len(head), _integer(line, head[0])
    even = len(rows) > 1 and all(len(row.words) == width for row in rows)
    if even and len(rows) == 2 * width:
        if width <= 2 and head[0] == str(width):
            cause = f"{first} may be an entry, or the size in a file that lacks its last row"
            raise _Fault(line, f"{cause}; give the size on a line of its own, and all the rows")
        return _checked_size(line, width), 0
    numbers = [(row.line, word) for row in rows for word in row.words]
    # A first line that is short, and cannot hold the size and a whole row, holds no entry.
    header = width if width == 2 or width == _MAX_HEADER < first else 1
    wanted, found = 2 * first**2, len(numbers) - header
    if even and width > 2 and (found != wanted or len(rows) == width):
        cause = f"two {width} by {width} matrices have {2 * width} rows, and this has {len(rows)}"
        raise _Fault(rows[-1].line, cause)
    usual = statistics.mode(len(row.words) for row in rows)
    if width > 1 and found != wanted and (first == 0 or len(rows) == 2 * usual > 4):
        odd = next((row for row in rows if len(row.words) != usual), rows[-1])
        cause = f"with no size before them, the matrices need {2 * usual} rows of {usual} numbers"
        raise _Fault(odd.line, cause)
    size = _checked_size(line, first)
    layout = f"the {wanted:,} entries of two {size} by {size} matrices"
    if found < wanted:
        after = f", since line {line} is taken for the size and the optimum" if header > 1 else ""
        raise _Fault(rows[-1].line, f"the file ends after {found:,} of {layout}{after}")
    if found > wanted:
        raise _Fault(numbers[header + wanted][0], f"there are more numbers than {layout}")
    return size, header


def _checked_size(line: int, size: int) -> int:
    if not 1 <= size <= MAX_SIZE:
        raise _Fault(line, f"the size must be from 1 to {MAX_SIZE}, not {size}")
    return size


def _refuse_side_by_side(lines: Array, values: Array) -> None:
    """Lines of 2n numbers may be wrapped rows. Zeros on the diagonals show when they are not."""
    size = values.shape[1]
    beside = values.reshape(size, 2, size).swapaxes(0, 1)
    if (
        size > 2
        and not np.ptp(lines.reshape(size, -1), axis=1).any()
        and len(np.unique(lines)) == size
        and np.diagonal(values, axis1=1, axis2=2).any()
        and not np.diagonal(beside, axis1=1, axis2=2).any()
    ):
        cause = "the matrices seem to be side by side; write one row a line, all of A before B"
        raise _Fault(lines.flat[0], cause)
