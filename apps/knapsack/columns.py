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
_DERIVED |= {"class", "category", "type", "currency"}
_RATE = re.compile(r"(?:/|\bper\b)\s*([^\W\d_]+)")
_UNIT_HEADING = re.compile(r"((weight|value|profit)\W?_?)?(units?|uom|currency)")
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+")


def _named(cells: Sequence[str], what: str) -> list[int]:
    """The columns with just such a heading, perhaps before a unit in brackets."""
    words = [re.split(r"[(\[]", cell)[0].strip().casefold() for cell in cells]
    words = [
        "" if _by_weight(cell, what) else word for cell, word in zip(cells, words, strict=True)
    ]
    name = next((name for name in _HEADINGS[what] if name in words), None)
    return [at for at, word in enumerate(words) if word == name]


def _by_weight(cell: str, what: str) -> bool:
    return what == "profit" and not MEASURES.isdisjoint(_RATE.findall(cell.casefold()))


def _mentions(cell: str, what: str) -> bool:
    words = {word.casefold() for word in _WORDS.findall(cell)}
    own = words & _ALL_HEADINGS
    other = words & _DERIVED or _by_weight(cell, what) or _UNIT_HEADING.fullmatch(cell.casefold())
    if cell.startswith("#"):  # A comment is no heading.
        return False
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


def check_unit_columns(table: Table) -> None:
    """Units may have a column of their own, and nothing is converted."""
    for column, heading in enumerate(table.columns):
        if _UNIT_HEADING.fullmatch(heading.casefold()):
            cells = zip((row[column] for row in table.rows), table.lines, strict=True)
            units = [(cell, line) for cell, line in cells if cell and _is_known(cell)]
            for unit, line in units:
                if _singular(unit) != _singular(units[0][0]):
                    cause = f"the {heading} is {unit}, and {units[0][0]} on line {units[0][1]}"
                    raise TableError(line, f"{cause}; write all the amounts in one")


def _singular(unit: str) -> str:
    return unit.casefold().removesuffix("s") or unit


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
        unit = _singular(found.unit)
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
