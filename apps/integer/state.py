"""The arrays that the compiled search works on. Variable n + i stands for row i's activity."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from mwpy_apps.integer.model import Floats, Model, starts_of

Unsigned = NDArray[np.uint32]  # As an index it needs no test for wrapping around.
Flags = NDArray[np.bool_]
Records = NDArray[np.void]

# Nothing allocates, and numba's counting of references to arrays would cost more than a pivot.
ENTRY_POINT: dict[str, Any] = {"_nrt": False, "fastmath": {"contract", "reassoc"}}
ROUTINE = ENTRY_POINT | {"no_cpython_wrapper": True}

MAX_DEPTH = 400
_TABLEAU_BYTES = 192 * 2**20
MAX_UPDATES = 200  # Of a basis, before it is factored again.
_MAX_NUCLEUS = 2048
DOWN, UP = 0, 1
BASIC = 2  # A variable's status.
# numba would compile a routine again for each literal, and each width of integer, that it is given.
plain_int: Callable[[Any], int] = cast(Any, np.int64)
plain_bool: Callable[[bool], bool] = cast(Any, np.bool_)


class Program(NamedTuple):
    """The model with its rows scaled, by row and by column."""

    cost: Floats
    integer: Flags
    starts: Unsigned
    columns: Unsigned
    values: Floats
    column_starts: Unsigned
    column_rows: Unsigned
    column_values: Floats
    implied_lower: Floats  # Bounds on the solutions below the cutoff, which only the proofs use.
    implied_upper: Floats
    believed: bool


class Domain(NamedTuple):
    """The bounds at the node in hand, and the trail of changes that leads back to the first."""

    lower: Floats
    upper: Floats
    redundant: Flags  # Rows that the bounds alone satisfy.
    queued: Flags  # Rows that propagation has yet to look at.
    trail: Records
    length: NDArray[np.int64]  # Of the trail.


class Tableaus(NamedTuple):
    """One condensed simplex tableau for each open node, and one for trials.

    A step of the nonbasic variable of column k moves row r's basic one by cells[slot, r, k].
    """

    cells: Floats
    rows: Records
    columns: Records
    costs: Floats  # Reduced, by column.
    heads: Records
    choices: Records  # For the ratio test.


class Factors(NamedTuple):
    """An eta divides its row's value by a pivot, and takes multiples of that from other rows."""

    etas: Records
    indices: Unsigned
    values: Floats
    head: Records
    # The rest only serves while a basis is factored.
    scratch: NDArray[np.int64]
    links: NDArray[np.int32]
    reordered: Records
    nucleus: Floats
    patterns: NDArray[np.uint16]


class Revised(NamedTuple):
    """The revised simplex method's LP, and a basis for each open node."""

    factors: Factors
    head: Records
    rows: Records  # The basic variables.
    columns: Records  # The others that can move.
    statuses: NDArray[np.uint8]
    costs: Floats  # The program's, unless they are perturbed.
    vectors: Floats
    places: Unsigned  # Of each variable among the columns, if it is there.
    lists: Unsigned  # The columns in the pivot's row, and the variables that pricing has reached.
    rates: Floats  # That row's entries.
    sums: Floats  # All 0, except in pricing.
    choices: Records
    saved_heads: Records  # Of the factors. With a generation below 0, any basis will do.
    saved_rows: Records
    saved_statuses: NDArray[np.uint8]
    saved_columns: Records


class Answer(NamedTuple):
    """What an LP solver proposes. Nothing is pruned on its word: see `duality`."""

    x: Floats
    multipliers: Floats
    reduced_costs: Floats
    sizes: Floats  # Of each reduced cost's terms, taken without their signs.


_CHANGE = [("variable", "u4"), ("lower", "f8"), ("upper", "f8")]
_ROW = [("variable", "u4"), ("value", "f8"), ("weight", "f8")]
_COLUMN = [("variable", "u4"), ("value", "f8"), ("lower", "f8"), ("upper", "f8")]
_HEAD = [("height", "i8"), ("width", "i8"), ("objective", "f8"), ("pivots", "i8")]
_CHOICE = [("column", "u4"), ("size", "f8"), ("ratio", "f8")]
_ETA = [("row", "u4"), ("start", "u4"), ("end", "u4"), ("inverse", "f8")]
_FACTORS_HEAD = [
    (name, "i8") for name in ("count", "size", "built_count", "built_size", "generation")
]
_REVISED_HEAD = [
    ("objective", "f8"),
    ("width", "i8"),  # How many columns can move.
    ("entries", "i8"),  # Theirs.
    ("active", "i8"),  # How many of them are in the pivot's row.
    ("drag", "i8"),  # The work that the pivots' etas have caused since the basis was factored.
    *((name, "i8") for name in ("pivots", "stalls", "failures", "perturbed", "stuck_row")),
    *((name, "i8") for name in ("work", "solve_pivots", "trial_pivots")),  # Totals.
]
_OPEN_NODE = [
    *_CHANGE,  # What sets it apart from its parent.
    ("mark", "i8"),  # The length of its parent's trail.
    ("depth", "i8"),
    ("bound", "f8"),  # Without the offset.
    ("estimate", "f8"),  # Its parent's LP's value, which may not have been proved.
    ("side", "i8"),
    ("distance", "f8"),  # From the parent's x to the new bound; 0 when there is nothing to learn.
]
_CANDIDATE = [("variable", "u4"), ("down", "f8"), ("up", "f8"), ("score", "f8")]
_COUNTERS = [("open", "i8"), ("nodes", "i8"), ("work", "i8"), ("in_lp", "i8"), ("rounds_up", "i8")]


class Search(NamedTuple):
    stack: Records
    counters: Records
    candidates: Records
    gains: Floats  # The pseudocosts' sums, by side and column.
    counts: Floats


def _records(shape: int | tuple[int, int], fields: list[tuple[str, str]]) -> Records:
    return np.zeros(shape, np.dtype(fields, align=True))


def row_scales(model: Model) -> Floats:
    """Powers of two, which round nothing, that bring each row's entries near 1."""
    smallest, largest = model.entry_sizes
    middle = np.sqrt(largest * smallest.clip(largest / 1e4, largest))
    return np.asarray(np.exp2(-np.rint(np.log2(middle))))


def make_program(model: Model, scales: Floats, believed: bool) -> Program:
    values, used = model.values * scales[model.rows], np.flatnonzero(model.values)
    by_column = used[np.argsort(model.columns[used], kind="stable")]
    return Program(
        model.cost.copy(),
        model.integer,
        model.starts.astype(np.uint32),
        model.columns.astype(np.uint32),
        values,
        starts_of(np.bincount(model.columns[used], minlength=model.width)).astype(np.uint32),
        model.rows[by_column].astype(np.uint32),
        values[by_column],
        model.lower.copy(),
        model.upper.copy(),
        believed,
    )


def make_domain(model: Model, scales: Floats) -> Domain:
    return Domain(
        np.r_[model.lower, model.row_lower * scales],
        np.r_[model.upper, model.row_upper * scales],
        np.zeros(model.height, np.bool_),
        np.zeros(model.height, np.bool_),
        _records(8 * (model.width + model.height) + 8 * MAX_DEPTH, _CHANGE),
        np.zeros(1, np.int64),
    )


def make_tableaus(height: int, width: int) -> Tableaus:
    slots = min(MAX_DEPTH, _TABLEAU_BYTES // max(8 * height * width, 1))
    return Tableaus(
        np.zeros((slots, height, width)),  # Pages take no memory until a dive reaches them.
        _records((slots, height), _ROW),
        _records((slots, width), _COLUMN),
        np.zeros((slots, width)),
        _records(slots, _HEAD),
        _records(width, _CHOICE),
    )


def make_revised(model: Model) -> Revised:
    """With every row basic."""
    height, width, entries = model.height, model.width, len(model.values)
    cells = min(height, width, _MAX_NUCLEUS) ** 2
    room = cells + entries + (MAX_UPDATES + 2) * height
    row, column = [*_COLUMN, ("weight", "f8")], [*_COLUMN, ("cost", "f8")]
    slots = min(MAX_DEPTH, _TABLEAU_BYTES // (41 * height + width))
    factors = Factors(
        _records(2 * height + MAX_UPDATES, _ETA),
        np.zeros(room, np.uint32),
        np.zeros(room),
        _records(1, _FACTORS_HEAD),
        np.zeros((11, height), np.int64),
        np.zeros((2, entries), np.int32),
        _records(height, row),
        np.zeros(cells),
        np.zeros((2, cells), np.uint16),
    )
    rows = _records(height, row)
    rows["variable"], rows["weight"] = width + np.arange(height), 1
    return Revised(
        factors,
        _records(1, _REVISED_HEAD),
        rows,
        _records(width, column),
        np.repeat(np.array([0, BASIC], np.uint8), [width, height]),
        np.r_[model.cost, np.zeros(height)],
        np.zeros((3, height)),
        np.zeros(width + height, np.uint32),
        np.zeros((2, width + height + 1), np.uint32),
        np.zeros(width + 1),
        np.zeros(width + height),
        _records(width + 1, [*_CHOICE, ("rate", "f8"), ("gain", "f8")]),
        _records(slots, _FACTORS_HEAD),
        _records((slots, height), row),
        np.zeros((slots, width + height), np.uint8),
        _records(width, column),
    )


def make_answer(model: Model) -> Answer:
    return Answer(np.zeros(model.width), np.zeros(model.height), *np.zeros((2, model.width)))


def make_search(model: Model) -> Search:
    return Search(
        _records(MAX_DEPTH, _OPEN_NODE),
        _records(1, _COUNTERS),
        _records(model.width + 1, _CANDIDATE),  # One is for swapping.
        np.zeros((2, model.width)),
        np.zeros((2, model.width)),
    )
