"""Decides, from a program's numbers alone, whether checks in double precision may be believed."""

from collections.abc import Iterator

import numpy as np

from mwpy_apps.stochastic.program import COST, LOWER, RHS, UPPER, Array, Program
from mwpy_apps.stochastic.tree import ExplicitTree, Tree

_LEAST, _GREATEST_ENTRY, _GREATEST_COST_RATIO = 1e-4, 1e4, 1e7
_MOST_NAMED = 5


def numbers(program: Program, tree: Tree) -> Iterator[tuple[Array, Array, Array]]:
    """Yield entries' rows and columns, and a table of their values with a row for each outcome."""
    matrix, columns = program.matrix.tocoo(), np.arange(len(program.cost))
    yield matrix.row, matrix.col, matrix.data[None]
    for row, values in (COST, program.cost), (LOWER, program.lower), (UPPER, program.upper):
        yield np.full(len(columns), row), columns, values[None]
    rows = np.arange(len(program.rhs))
    yield rows, np.full(len(rows), RHS), np.array([program.rhs, program.below, program.above])
    if isinstance(tree, ExplicitTree):
        for (rows, columns), values in zip(program.random, tree.values, strict=True):
            yield rows, columns, values
        return
    for block in tree.blocks:
        places = zip(block.entry_periods, block.entry_places, strict=True)
        entries = np.array([program.random[period][:, place] for period, place in places], int)
        rows, columns = entries.reshape(-1, 2).T
        yield rows, columns, block.values


class Scaling:
    """Large sides and bounds are no fault here: a point that is large fails its own check."""

    def __init__(self, program: Program, tree: Tree) -> None:
        parts = []
        # These differ from another number of the file by less than a double can show.
        blurred = [value for digits, value in program.stand_ins.items() if value != float(digits)]
        for rows, columns, values in numbers(program, tree):
            sizes, counted = abs(values), np.isfinite(values) & (values != 0)
            least = sizes.min(axis=0, where=counted, initial=np.inf)
            greatest = sizes.max(axis=0, where=counted, initial=0)
            stated = sizes * np.where(rows == COST, abs(program.unit), 1)
            parts.append((rows, columns, least, greatest, np.isin(stated, blurred).any(axis=0)))
        rows, columns, least, greatest, is_blurred = map(np.concatenate, zip(*parts, strict=True))
        is_cost, is_entry = rows == COST, (rows >= 0) & (columns != RHS)
        # How many times each entry is outside its range.
        excess = np.maximum(_LEAST / least, is_entry * greatest / _GREATEST_ENTRY)
        excess[is_cost] = greatest[is_cost].max() / least[is_cost] / _GREATEST_COST_RATIO
        excess[is_blurred] = np.inf
        self.is_ordinary = bool(excess.max() <= 1)
        self._program, self._rows, self._columns, self._excess = program, rows, columns, excess

    def advice(self) -> str:
        """Names what is out of range, or else what comes nearest to it."""
        order = np.argsort(-self._excess, kind="stable")
        worst = order[:1] if self.is_ordinary else order[self._excess[order] > 1]
        names = list(dict.fromkeys(self._name(entry) for entry in worst))
        more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        return f"rescale {', '.join(names[:_MOST_NAMED])}{more}"

    def _name(self, entry: int) -> str:
        row, program = self._rows[entry], self._program
        if row >= 0:
            return f"row {program.row_names[row]}"
        kind = "cost" if row == COST else "bounds"
        return f"the {kind} of {program.column_names[self._columns[entry]]}"
