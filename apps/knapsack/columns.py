"""The profits and weights in a table of items."""

import re
from collections.abc import Iterator, Sequence

from mwpy_apps.common.table import Table
from mwpy_apps.common.table_cells import Header, Rating, TableError
from mwpy_apps.common.table_numbers import CURRENCY, amount
from mwpy_apps.common.table_words import MEASURES

_HEADINGS = {"profit": ("profit", "profits", "value", "values"), "weight": ("weight", "weights")}
_ALL_HEADINGS = {name for names in _HEADINGS.values() for name in names}
# With one of these, a heading names another quantity.
_DERIVED = {"per", "ratio", "density", "margin", "rank", "limit", "max", "capacity", "cumulative"}
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+")


def _named(cells: Sequence[str], what: str) -> list[int]:
    """The columns with just such a heading, perhaps before a unit in brackets."""
    words = [re.split(r"[(\[]", cell)[0].strip().casefold() for cell in cells]
    name = next((name for name in _HEADINGS[what] if name in words), None)
    return [at for at, word in enumerate(words) if word == name]


def _mentions(cell: str, what: str) -> bool:
    words = {word.casefold() for word in _WORDS.findall(cell)}
    own = words & _ALL_HEADINGS
    by_weight = what == "profit" and cell.partition("/")[2].strip().casefold() in MEASURES
    other = cell.startswith("#") or words & _DERIVED or by_weight  # A comment is no heading.
    return bool(own) and own <= set(_HEADINGS[what]) and not other


def _fitting(cells: Sequence[str], what: str) -> list[int]:
    return _named(cells, what) or [at for at, cell in enumerate(cells) if _mentions(cell, what)]


def lacking(cells: Sequence[str]) -> list[str]:
    return [what for what in _HEADINGS if not _fitting(cells, what)]


def rate_header(cells: Sequence[str]) -> Rating:
    if lacking(cells):
        return ()
    if all(_named(cells, what) for what in _HEADINGS):
        return (1,)
    # A title may speak of profits and weights too, in fewer cells and more words.
    return 0, sum(map(bool, cells)), -len(" ".join(cells).split())


def find_columns(header: Header) -> list[int]:
    """The places of the profit and the weight among the header's names."""
    places = []
    for what in _HEADINGS:
        first, *others = _fitting(header.names, what)
        if others:
            both = f"{header.names[first]!r:.40} and {header.names[others[0]]!r:.40}"
            cause = f"more than one column may be the {what}: {both}; name just one of them {what}"
            raise TableError(header.line, cause)
        places.append(first)
    return places


def plain_numbers(table: Table, column: int, what: str) -> Iterator[str]:
    """Yield a column's cells without units or groups. One that is no number comes as it is."""
    units: dict[str, tuple[int, str]] = {}
    bare_heading = table.columns[column].casefold() in _ALL_HEADINGS
    for row, line in zip(table.rows, table.lines, strict=True):
        cell = row[column]
        if "" in units and cell.isdecimal():
            yield cell
            continue
        found = amount(cell)
        if found is None or not _is_known(found.unit):
            yield cell
            continue
        if not (number := found.read(table.mark)):
            mark = "comma" if "," in cell else "point"
            cause = f"the {mark} in the {what} {cell} may be decimal, or group thousands"
            raise TableError(line, f"{cause}; give --decimal point or --decimal comma")
        unit = found.unit.casefold().removesuffix("s") or found.unit
        if unit not in units and float(number):
            units[unit] = line, cell
            # A sign that was typed on some amounts only leaves no doubt, unless the heading does.
            signed = bare_heading and any(map(CURRENCY.fullmatch, map(str.upper, units)))
            if len(units) - (signed and "" in units) > 1:
                first, other = next(each for name, each in units.items() if name != unit)
                cause = f"the {what} {cell} is in other units than {other} on line {first}"
                raise TableError(line, f"{cause}; write them all in one")
        yield number


def _is_known(unit: str) -> bool:
    return not unit or unit.casefold() in MEASURES or CURRENCY.fullmatch(unit) is not None
