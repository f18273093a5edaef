"""Numbers with more digits than a double holds. The program's arrays have a stand-in for each."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from mwpy_apps.common.decimals import Long, exact


def put_stand_ins(tables: Sequence[dict[Any, float]]) -> dict[str, float]:
    """Give each long magnitude the nearest double that no other has. Return them by digits."""
    places = [(table, key) for table in tables for key, value in table.items() if _is_long(value)]
    if not places:
        return {}
    taken = {abs(value) for table in tables for value in table.values() if not _is_long(value)}
    stand_ins, last = dict[Decimal, float](), dict[tuple[float, float], float]()
    for table, key in places:
        if (size := exact(table[key]).copy_abs()) not in stand_ins:
            nearest = float(size)
            towards = math.inf if size > exact(nearest) else 0.0
            free = last.get((nearest, towards), nearest)
            while free in taken and free:
                free = math.nextafter(free, towards)
            stand_ins[size] = last[nearest, towards] = free
            taken.add(free)
        table[key] = math.copysign(stand_ins[size], table[key])
    return {str(size): value for size, value in stand_ins.items() if value}


def _is_long(value: float) -> bool:
    """0.10000000000000001 is not: it is how %.17g prints 0.1. A whole number is meant as it is."""
    if not isinstance(value, Long):
        return False
    number = exact(value)
    printed = f"{value:.{len(number.as_tuple().digits) - 1}e}"
    return number == number.to_integral_value() or number != Decimal(printed)
