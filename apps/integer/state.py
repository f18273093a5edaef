"""The arrays that the compiled search works on. Variable n + i stands for row i's activity."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from mwpy_apps.integer.model import Floats, Model, starts_of

Unsigned = NDArray[np.uint32]  # As an index it needs no test for wrapping around.
Flags = NDArray[np.bool_]

# Nothing allocates, and numba's counting of references to arrays would cost more than a pivot.
ENTRY_POINT: dict[str, Any] = {"_nrt": False, "fastmath": {"contract", "reassoc"}}
ROUTINE = ENTRY_POINT | {"no_cpython_wrapper": True}

MAX_DEPTH = 400
_TABLEAU_BYTES = 192 * 2**20
DOWN, UP = 0, 1
# numba would compile a routine again for each literal, and each width of integer, that it is given.
plain_int: Callable[[Any], int] = cast(Any, np.int64)


class Program(NamedTuple):
    """The model with its rows scaled, by row and by column."""

    cost: Floats
    integer: Flags
    starts: Unsigned
    columns: Unsigned
    values: Floats
    column_starts: Unsigned
    column_rows: Unsigned
    implied_lower: Floats  # Bounds on the solutions below the cutoff, which only the proofs use.
    implied_upper: Floats
    believed: bool


class Domain(NamedTuple):
    """The bounds at the node in hand, and the trail of changes that leads back to the first."""

    lower: Floats
    upper: Floats
    redundant: Flags  # Rows that the bounds alone satisfy.
    queued: Flags  # Rows that propagation has yet to look at.
    trail: NDArray[np.void]
    length: NDArray[np.int64]  # Of the trail.


class Tableaus(NamedTuple):
    """One condensed simplex tableau for each open node, and one for trials.

    A step of the nonbasic variable of column k moves row r's basic one by cells[slot, r, k].
    """

    cells: Floats
    rows: NDArray[np.void]
    columns: NDArray[np.void]
    costs: Floats  # Reduced, by column.
    heads: NDArray[np.void]
    choices: NDArray[np.void]  # For the ratio test.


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
_COUNTERS = [("open", "i8"), ("nodes", "i8"), ("work", "i8")]


class Search(NamedTuple):
    stack: NDArray[np.void]
    counters: NDArray[np.void]
    candidates: NDArray[np.void]
    gains: Floats  # The pseudocosts' sums, by side and column.
    counts: Floats


def _records(shape: int | tuple[int, int], fields: list[tuple[str, str]]) -> NDArray[np.void]:
    return np.zeros(shape, np.dtype(fields, align=True))


def row_scales(model: Model) -> Floats:
    """Powers of two, which round nothing, that bring each row's entries near 1."""
    smallest, largest = model.entry_sizes
    middle = np.sqrt(largest * smallest.clip(largest / 1e4, largest))
    return np.asarray(np.exp2(-np.rint(np.log2(middle))))


def make_program(model: Model, scales: Floats, believed: bool) -> Program:
    rows = model.rows
    return Program(
        model.cost.copy(),
        model.integer,
        model.starts.astype(np.uint32),
        model.columns.astype(np.uint32),
        model.values * scales[rows],
        starts_of(np.bincount(model.columns, minlength=model.width)).astype(np.uint32),
        rows[np.argsort(model.columns, kind="stable")].astype(np.uint32),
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
