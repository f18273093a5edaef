"""Instance files: the plain, Pisinger and Jooken layouts, and a spreadsheet's CSV."""

import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mwpy_apps.common.table import Table, read_table
from mwpy_apps.common.table_cells import TableError, find_header
from mwpy_apps.common.table_numbers import COMMA, amount
from mwpy_apps.knapsack import columns
from mwpy_apps.knapsack.instance import MAX_TOTAL, Instance

MAX_BYTES = 256 * 2**20
MAX_ITEMS = 1_000_000
MAX_PLACES = 40

_NUMBER = re.compile(r"([+-]?)(?=\.?\d)(\d{0,60})(?:\.(\d{0,60}))?(?:[eE]([+-]?\d{1,3}))?")
_PISINGER_COUNT = re.compile(r'[\s"]*n\s+[\d+-]')
_words = re.compile(r'[^\s,;"]+').findall  # Pisinger's files may have been through a spreadsheet.


class BadInstance(ValueError):
    """Says what is wrong with the input, and where."""


class _Line(NamedTuple):
    number: int
    text: str


class _Number(NamedTuple):
    """The value digits / 10**places."""

    digits: int
    places: int
    line: int


_Item = tuple[_Number, _Number]


def read_instance(
    path: Path,
    name: str | None = None,
    capacity: str | None = None,
    *,
    decimal: str = "",
    all_rows: bool = False,
    resuming: bool = False,
) -> Instance:
    """Read a file, whose layout is told from its content. `capacity` replaces the file's.

    When `resuming`, a doubtful total may stay an item if it is too heavy to change the answer.
    """
    try:
        given = None if capacity is None else _number(capacity, "--capacity", 0)
    except TableError as error:
        raise BadInstance(error.cause.removeprefix("the ")) from None
    try:
        text = _read_text(path)
        header = find_header(text, columns.rate_header)
        lines = [] if header else _filled_lines(text)
        if _is_pisinger(lines, 0):
            items, stated = _pisinger(_choose(lines, name))
        elif name is not None:
            raise BadInstance("--instance is for Pisinger's files of many instances")
        elif header is not None:
            if capacity is None:
                raise BadInstance("a table of items has no capacity; give it with --capacity")
            used = columns.find_columns(header)
            table = read_table(
                text,
                header,
                used,
                decimal=decimal,
                all_rows=all_rows,
                max_rows=MAX_ITEMS,
                harmless=lambda item: resuming and item[1] > float(capacity),
            )
            return _from_table(table, used, capacity)
        else:
            items, stated = _counted([line for line in lines if line.text.strip()[0] != "#"])
        return _in_whole_units(items, given or stated)
    except TableError as error:
        raise BadInstance(f"{path}, {error}") from None
    except BadInstance as error:
        raise BadInstance(f"{path}: {error}") from None


def read_collection(path: Path) -> Iterator[tuple[str, Instance]]:
    """Yield each instance of one of Pisinger's files, after its name."""
    for name, lines in _blocks(_filled_lines(_read_text(path))).items():
        yield name, _in_whole_units(*_pisinger(lines))


def _read_text(path: Path) -> str:
    try:
        with open(path, "rb") as file:
            source = gzip.open(file) if file.peek(2).startswith(b"\x1f\x8b") else file  # noqa: SIM115
            content = source.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise BadInstance(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if len(content) > MAX_BYTES:
        raise BadInstance(f"holds more than {MAX_BYTES >> 20} MiB of text")
    if b"\0" in content:
        line = content.count(b"\n", 0, content.index(b"\0")) + 1
        raise TableError(line, "this is not UTF-8 text; save it as that, or as CSV UTF-8")
    # Only numbers and headings are read, so other bytes in an item's name do no harm.
    return content.decode("utf-8-sig", errors="replace")


def _filled_lines(text: str) -> list[_Line]:
    lines = enumerate(re.split(r"\r\n?|\n", text), 1)
    return [_Line(number, line) for number, line in lines if line.strip()]


def _number(text: str, what: str, line: int) -> _Number:
    text = text.strip()
    if len(text) < 19 and text.isdecimal():
        return _Number(int(text), 0, line)
    if not text:
        raise TableError(line, f"the {what} is missing")
    match = _NUMBER.fullmatch(text)
    if match is None:
        cause = f"the {what} {text!r:.40} is not a number"
        raise TableError(line, f"{cause}; write it like 1234.5, in at most 60 digits")
    fraction = (match[3] or "").rstrip("0")
    digits, places = int(match[2] + fraction or "0"), len(fraction) - int(match[4] or 0)
    if digits and match[1] == "-":
        raise TableError(line, f"the {what} {text:.40} is negative")
    while places > 0 and digits % 10 == 0:
        digits, places = digits // 10, places - 1
    if places > MAX_PLACES:
        raise TableError(line, f"the {what} {text:.40} has over {MAX_PLACES} decimal places")
    return _Number(digits * 10 ** max(-places, 0), max(places, 0), line)


def _item(cells: list[str], line: int) -> _Item:
    profit, weight = cells
    return _number(profit, "profit", line), _number(weight, "weight", line)


def _count(text: str, line: int) -> int:
    count = _number(text, "number of items", line)
    if count.places or count.digits > MAX_ITEMS:
        raise TableError(line, f"the number of items must be a whole one, up to {MAX_ITEMS:,}")
    return count.digits


def _fields(line: _Line, form: str, words: Callable[[str], list[str]] = str.split) -> list[str]:
    fields = words(line.text)
    if len(fields) != len(words(form)):
        raise TableError(line.number, f"expected `{form}`, and found {line.text.strip()!r:.60}")
    return fields


def _counted(lines: list[_Line]) -> tuple[list[_Item], _Number]:
    """The plain layout and Jooken's, which both begin with the number of items."""
    if not lines:
        raise TableError(1, "the file is empty")
    first, head = lines[0].number, lines[0].text.split()
    if len(head) > 2 or not _NUMBER.fullmatch(head[0]):
        _refuse_half_a_header(lines[:20])
        raise TableError(
            first,
            "expected `n capacity`, `n`, the name of a Pisinger instance, or a header with the "
            f"columns profit and weight, and found {lines[0].text.strip()!r:.60}",
        )
    count, plain = _count(head[0], first), len(head) == 2
    form = "profit weight" if plain else "id profit weight"
    items = [_item(_fields(line, form)[-2:], line.number) for line in lines[1 : count + 1]]
    rest = lines[count + 1 :]
    if len(items) < count:
        cause = f"the file ends after {len(items)} of the {count} items that line {first} announces"
        raise TableError(lines[-1].number, cause)
    if plain:
        capacity = _number(head[1], "capacity", first)
        marks = rest[0].text.split() if rest else []
        if len(marks) == count and set(marks) <= {"0", "1"}:  # A known solution, which is unused.
            rest = rest[1:]
    elif rest:
        capacity = _number(_fields(rest[0], "capacity")[0], "capacity", rest[0].number)
        rest = rest[1:]
    else:
        raise TableError(lines[-1].number, "the file ends without the capacity")
    if rest:
        raise TableError(rest[0].number, f"more follows the {count} items of line {first}")
    return items, capacity


def _is_pisinger(lines: list[_Line], at: int) -> bool:
    """Whether an instance begins here: a name, and then its number of items."""
    return at + 1 < len(lines) and _PISINGER_COUNT.match(lines[at + 1].text) is not None


def _blocks(lines: list[_Line]) -> dict[str, list[_Line]]:
    starts = [at for at in range(len(lines)) if _is_pisinger(lines, at)]
    blocks = {}
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        name = " ".join(_words(lines[start].text))
        if name in blocks:
            raise TableError(lines[start].number, f"a second instance is named {name!r:.60}")
        blocks[name] = lines[start:end]
    return blocks


def _choose(lines: list[_Line], name: str | None) -> list[_Line]:
    blocks = _blocks(lines)
    names = list(blocks)
    if name in blocks or (name is None and len(names) == 1):
        return blocks[name or names[0]]
    held = names[0] if len(names) == 1 else f"{len(names)} instances, {names[0]} to {names[-1]}"
    cause = "choose one with --instance NAME" if name is None else f"none is named {name!r}"
    raise BadInstance(f"holds {held}; {cause}")


def _pisinger(lines: list[_Line]) -> tuple[list[_Item], _Number]:
    count = _count(_fields(lines[1], "n count", _words)[1], lines[1].number)
    body = [line for line in lines[2:] if "".join(_words(line.text)).strip("-")]
    if not body or _words(body[0].text)[0] != "c":
        raise TableError((body[0] if body else lines[1]).number, "expected `c capacity`")
    capacity = _number(_fields(body[0], "c capacity", _words)[1], "capacity", body[0].number)
    rows = [line for line in body[1:] if _words(line.text)[0] not in ("z", "time")]
    items = [_item(_fields(row, "index,profit,weight,x", _words)[1:3], row.number) for row in rows]
    if len(items) != count:
        cause = f"the instance has {len(items)} items, and line {lines[1].number} announces {count}"
        raise TableError(body[-1].number, cause)
    return items, capacity


def _refuse_half_a_header(lines: list[_Line]) -> None:
    for line in lines:
        cells = re.split(r"[,;\t|]", line.text.replace('"', ""))
        if len(cells) > 1 and len(lacks := columns.lacking(cells)) == 1:
            cause = f"the header {line.text.strip()!r:.60} has no column named {lacks[0]}"
            raise TableError(line.number, cause)


def _from_table(table: Table, used: list[int], capacity: str) -> Instance:
    columns.check_unit_columns(table)
    profits = columns.plain_numbers(table, used[0], "profit")
    weights = columns.plain_numbers(table, used[1], "weight")
    items = [_item(pair, line) for line, *pair in zip(table.lines, profits, weights, strict=True)]
    grouped = table.mark == COMMA and any("." in row[at] for row in table.rows for at in used)
    if grouped and (found := amount(capacity.strip())) and not found.read(""):
        ways = f"{found.with_comma}, or {found.with_point}0 for a decimal"
        raise BadInstance(f"points group thousands here, but not in --capacity; write {ways}")
    instance = _in_whole_units(items, _number(capacity, "--capacity", 0))
    return replace(instance, left_out=table.left_out)


def _in_whole_units(items: list[_Item], capacity: _Number) -> Instance:
    profits, profit_places = _scaled([profit for profit, _ in items], "profits")
    weights, weight_places = _scaled([weight for _, weight in items], "weights")
    room = capacity.digits * 10**weight_places // 10**capacity.places
    return Instance(profits, weights, room, profit_places, weight_places)


def _scaled(numbers: list[_Number], what: str) -> tuple[list[int], int]:
    finest = max(numbers, key=lambda number: number.places, default=_Number(0, 0, 0))
    values, total = [], 0
    for digits, places, line in numbers:
        values.append(digits * 10 ** (finest.places - places))
        total += values[-1]
        if total >= MAX_TOTAL:
            cause = f"the {what} would overflow: their sum must be below {MAX_TOTAL:.0e}"
            if finest.places:
                cause += f" units of 1e-{finest.places}; round the value on line {finest.line}"
            raise TableError(line, cause)
    return values, finest.places
