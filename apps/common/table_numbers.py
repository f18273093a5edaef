"""Numbers as the cells of a table show them: 1.200, 2,5, $5.00 and 6 kg."""

import re
from collections.abc import Iterable
from typing import NamedTuple

POINT, COMMA = ".", ","

_SIGNS = "$¢£¥\u20a0-\u20c0元円원฿"
_CODES = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|RUB|ZAR|TRY|KRW"
CURRENCY = re.compile(rf"[A-Z]{{0,2}}[{_SIGNS}]|(?i:{_CODES}|kr\.?|zł|Kč|Fr\.|Rs\.?|euros?)")
_GAPS = " \xa0\u202f\u2009'\u2019"
_CELL = re.compile(
    rf"(?P<sign>[-+]?)(?P<before>(?:{CURRENCY.pattern})?)\s*(?P<late_sign>[-+]?)"
    rf"(?P<digits>[.,]?\d(?:[\d.,{_GAPS}]{{0,130}}\d)?\.?)(?P<power>(?:[eE][-+]?\d{{1,3}})?)"
    rf"\s*(?P<after>(?:[^\W\d_]|[{_SIGNS}%°])[^\s\d]{{0,11}}|)"
)
# Groups are of three digits, or in India of two before the last.
_DIGITS = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}([{group}{_GAPS}])(?:\d{{3}}\2)*\d{{3}}|[1-9]\d?(?:,\d\d)+,\d{{3}})"
        rf"(?:[{mark}](\d*))?"
    )
    for mark, group in [(POINT, COMMA), (COMMA, POINT)]
}
_PLAIN_DECIMAL = re.compile(r"\d+\.(\d\d?|\d{4,})|0\.\d+")
_ADDRESS = re.compile(r"([12]?\d?\d\.){3}[12]?\d?\d")


class Amount(NamedTuple):
    """What a cell says with each decimal mark, as Python writes numbers, or "" if it cannot."""

    with_point: str
    with_comma: str
    unit: str

    def read(self, mark: str) -> str:
        """Return "" if that depends on the decimal mark, and `mark` is "" for unknown."""
        if self.with_point and self.with_comma and self.with_point != self.with_comma:
            return {POINT: self.with_point, COMMA: self.with_comma}.get(mark, "")
        return self.with_point or self.with_comma


def amount(cell: str) -> Amount | None:
    if cell.isdecimal():
        return Amount(cell, cell, "")
    if _PLAIN_DECIMAL.fullmatch(cell):  # The common case, for speed.
        return Amount(cell, "", "")
    match = _CELL.fullmatch(cell)
    if not match or _ADDRESS.fullmatch(cell):
        return None
    sign, before, late_sign, digits, power, after = match.groups()
    if sign and late_sign:
        return None
    readings = []
    for mark, pattern in _DIGITS.items():
        parts = pattern.fullmatch(digits)
        if not parts or mark in parts[1] or (power and parts[2]):
            readings.append("")
            continue
        whole = parts[1] if parts[1].isdecimal() else "".join(filter(str.isdecimal, parts[1]))
        fraction = "" if parts[3] is None else f".{parts[3]}"
        readings.append(f"{sign}{late_sign}{whole}{fraction}{power}")
    with_point, with_comma = readings
    if with_point and before in ("$", "£", "¥") and COMMA in digits:
        with_comma = ""  # Where these signs come first, a comma groups thousands.
    unit = f"{before} {after}".strip()
    return Amount(with_point, with_comma, unit) if with_point or with_comma else None


def marks_shown(cells: Iterable[str]) -> set[str]:
    """The decimal marks of those cells that can be read with one mark only."""
    amounts = filter(None, map(amount, {cell for cell in cells if not cell.isdecimal()}))
    return {
        POINT if each.with_point else COMMA
        for each in amounts
        if not (each.with_point and each.with_comma)
    }
