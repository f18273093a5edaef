"""A line of MPS's section BOUNDS."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from mwpy_apps.common.decimals import number_of
from mwpy_apps.common.model_text import quoted
from mwpy_apps.common.mps_lines import Line

_LOWER, _UPPER = ("LO", "LI", "FX"), ("UP", "UI", "FX", "SC", "SI")
_WITHOUT_VALUE = {
    "FR": (-math.inf, math.inf),
    "MI": (-math.inf, None),
    "PL": (None, math.inf),
    "BV": (0.0, 1.0),
}
DISCRETE_TYPES = {
    "BV": "binary",
    "LI": "integer",
    "UI": "integer",
    "SC": "semi-continuous",
    "SI": "semi-integer",
}
BOUND_TYPES = tuple(dict.fromkeys([*_LOWER, *_UPPER, *_WITHOUT_VALUE]))
NEGATIVE_UPPER = "solvers differ on a negative upper bound with no lower one; add MI or LO"


class Bound(NamedTuple):
    set_name: str | None
    column: int
    lower: float | None
    upper: float | None


def read_bound(line: Line, columns: Mapping[str, int], discrete: bool) -> Bound:
    """Read a type, perhaps a set's name, a column and perhaps a value."""
    kind, (_, *names) = line.keyword, line.fields
    if kind not in BOUND_TYPES:
        line.refuse(f"expected a bound's type ({', '.join(BOUND_TYPES)}), found {quoted(kind)}")
    if kind in DISCRETE_TYPES and not discrete:
        line.refuse(f"{DISCRETE_TYPES[kind]} variables ({kind}) are not supported")
    if kind in _WITHOUT_VALUE:
        line.expect("a bound's type, its set and a column", 2, 3, 4)
        lower, upper = _WITHOUT_VALUE[kind]
        unnamed_set = len(names) == 2 and names[0] in columns and names[1] not in columns
        if len(names) == 3 or (unnamed_set and number_of(names[1]) is not None):
            line.limit(names.pop())  # Some writers fill the field, and no solver uses it.
    else:
        line.expect("a bound's type, its set, a column and a value", 3, 4)
        value = line.limit(names.pop())
        lower, upper = (value if kind in side else None for side in (_LOWER, _UPPER))
        if lower == math.inf or upper == -math.inf:
            line.refuse(f"a bound of type {kind} cannot be {value}")
    column = line.look_up(columns, names.pop(), "column")
    return Bound(names[0] if names else None, column, lower, upper)
