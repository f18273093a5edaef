"""Checks of HiGHS's answers that owe nothing to HiGHS. Each takes one outcome, or one a row."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mwpy_apps.stochastic import tolerances
from mwpy_apps.stochastic.program import Array
from mwpy_apps.stochastic.stage import Columns, Stage

_MOST_DENSE_ENTRIES = 20_000  # Below this, SciPy's overhead outweighs the zeros.


class Proof(NamedTuple):
    """By weak duality, the cost at any state is at least the height plus the slope's share."""

    height: Array
    slope: Array
    size: Array  # Of the terms that the height sums.
    rounding: Array  # What has been taken off the height.
    reduced_costs: Array

    def reaches(self, cost: Array | float) -> Array:
        return np.asarray(cost - self.height <= tolerances.DUALITY_GAP * (1 + self.size))


def cleaned(columns: Columns, x: Array, noise: float = tolerances.NOISES[0]) -> Array:
    """Within its bounds, and with 0 for what may be the rounding of 0."""
    return np.asarray(np.clip(np.where(abs(x) <= noise, 0, x), columns.lower, columns.upper))


class Checks:
    """The checks of one stage, with its matrix laid out for many outcomes at once."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        rows, columns = stage.entry_rows, stage.entry_columns
        self._activities = _Product(stage.matrix, rows, columns)
        self._prices = _Product(stage.matrix.T, columns, rows)

    def is_feasible(self, columns: Columns, x: Array) -> Array:
        stage = self._stage
        activity, size = self._activities(columns.entries, x)
        missed = np.maximum(stage.row_lower - activity, activity - stage.row_upper)
        rows_hold = (
            (missed <= tolerances.CHECKED_VIOLATION * (1 + size))
            & (missed <= tolerances.SMALL_ROW_VIOLATION * size)
            & (missed + np.finfo(float).eps * size <= tolerances.MOST_VIOLATION)
        )
        within = (columns.lower <= x) & (x <= columns.upper)
        return np.asarray(rows_hold.all(axis=-1) & within.all(axis=-1))

    def feasible_point(self, columns: Columns, x: Array) -> Array | None:
        """One outcome's point, as clean as its rows allow."""
        points = (cleaned(columns, x, noise) for noise in tolerances.NOISES)
        return next((point for point in points if self.is_feasible(columns, point)), None)

    def proof(
        self, columns: Columns, x: Array, duals: Array, cost_size: Array | None = None
    ) -> Proof:
        """Any duals give a valid proof, and poor ones a height of -inf.

        A reduced cost whose terms cancel is taken at x, since its bound may be far or infinite.
        No other is, however small. `cost_size` is that of the terms, where a cost is a sum.
        """
        stage = self._stage
        sides = np.where(duals > 0, stage.row_lower, stage.row_upper)
        is_open = np.isinf(sides)
        duals, sides[is_open] = np.where(is_open, 0, duals), 0
        prices, size = self._prices(columns.entries, duals)
        reduced = columns.cost - prices
        size = size + (abs(columns.cost) if cost_size is None else cost_size)
        cancels = abs(reduced) <= tolerances.CANCELLED_COST * size
        bounds = np.where(cancels, x, np.where(reduced > 0, columns.lower, columns.upper))
        of_rows = np.vecdot(abs(duals), abs(sides))
        rounding = tolerances.CANCELLATION * (of_rows + np.vecdot(size, abs(bounds)))
        return Proof(
            np.vecdot(duals, sides) + np.vecdot(reduced, bounds) - rounding,
            np.where(cancels, 0, reduced)[..., : stage.inherited],
            of_rows + np.vecdot(size, abs(x)),
            rounding,
            reduced,
        )


class _Product:
    """Multiplies by a matrix with random entries. It also sums the terms' magnitudes."""

    def __init__(self, fixed: Any, rows: Array, columns: Array) -> None:
        to_rows = sparse.eye_array(fixed.shape[0], format="csc")[:, rows]
        matrix = sparse.hstack([fixed, to_rows], format="csr")
        self._matrix = matrix.toarray() if np.prod(matrix.shape) <= _MOST_DENSE_ENTRIES else matrix
        self._magnitudes, self._columns = abs(self._matrix), columns

    def __call__(self, entries: Array, vectors: Array) -> tuple[Array, Array]:
        terms = np.concatenate([vectors, entries * vectors[..., self._columns]], axis=-1).T
        return (self._matrix @ terms).T, (self._magnitudes @ abs(terms)).T
