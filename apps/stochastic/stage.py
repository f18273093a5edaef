"""One period's linear program, as arrays."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mwpy_apps.stochastic.program import COST, LOWER, RHS, UPPER, Array, Program

_LARGEST_COST = 1e6


class Columns(NamedTuple):
    """The columns' data, and the random matrix entries: of one outcome, or of one a row."""

    cost: Array
    lower: Array
    upper: Array
    entries: Array

    def of(self, outcome: int) -> "Columns":
        return Columns(*(table[outcome] for table in self))


def _cost_unit(cost: Array) -> float:
    """HiGHS's tolerances are absolute, so it gets huge costs in a larger unit: a power of two."""
    sizes = abs(cost[cost != 0])
    if sizes.max(initial=0) <= _LARGEST_COST:
        return 1.0
    return float(2 ** np.floor(np.log2(max(sizes.min(), 1))))


class Stage:
    """The columns are the state, then the period's own, then one for each random right-hand side.

    The first and the last kind are fixed. So their reduced costs are the optimum's slopes, and a
    column that a later period needs passes through a period that does not.
    """

    def __init__(self, program: Program, period: int, costless: bool = False) -> None:
        state, own, rows = program.state(period), program.columns(period), program.rows(period)
        columns = np.concatenate([state, own])
        self.inherited, self.own = len(state), slice(len(state), len(columns))
        self._costless = costless
        self.cost_unit = 1.0 if costless else _cost_unit(program.cost)
        place = np.zeros(len(program.cost), int)
        place[columns] = np.arange(len(columns))
        self.handed = place[program.state(period + 1)]  # The next period's state.

        entry_rows, entry_columns = program.random[period]
        self._is_rhs = entry_columns == RHS
        self._is_entry = (entry_rows >= 0) & ~self._is_rhs
        self._kinds = [entry_rows == kind for kind in (COST, LOWER, UPPER)]
        self.random_costs, lowers, uppers = (place[entry_columns[one]] for one in self._kinds)
        self._random = self.random_costs, lowers, uppers
        self.entry_rows = rows.searchsorted(entry_rows[self._is_entry])
        self.entry_columns = place[entry_columns[self._is_entry]]
        self.only_rhs_is_random = bool(self._is_rhs.all())

        shifted = rows.searchsorted(entry_rows[self._is_rhs])
        count = len(shifted)
        self.shifts = len(columns) + np.arange(count)
        shift = sparse.csr_array((-np.ones(count), (shifted, np.arange(count))), (len(rows), count))
        self.matrix = sparse.hstack([program.matrix[rows][:, columns], shift], format="csr")
        self.matrix[self.entry_rows, self.entry_columns] = 0
        self.matrix.eliminate_zeros()
        self.height, self.width = self.matrix.shape
        self.varying = np.unique(np.r_[: self.inherited, lowers, uppers, self.shifts])

        rhs = program.rhs[rows]
        rhs[shifted] = 0
        self.row_lower, self.row_upper = rhs + program.below[rows], rhs + program.above[rows]
        self._fixed = np.zeros((3, self.width))
        self._fixed[:, self.own] = program.cost[own], program.lower[own], program.upper[own]

    def columns(self, state: Array, values: Array) -> Columns:
        """`values` has a row for each outcome."""
        cost, lower, upper = tables = np.repeat(self._fixed[:, None], len(values), axis=1)
        for table, random, kind in zip(tables, self._random, self._kinds, strict=True):
            table[:, random] = values[:, kind]
        tables[1:, :, self.shifts] = values[:, self._is_rhs]
        if self._costless:
            cost[:] = 0
        tables[1:, :, : self.inherited] = state
        return Columns(cost, lower, upper, values[:, self._is_entry])
