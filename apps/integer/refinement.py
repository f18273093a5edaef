"""A bound from a basis, in exact decimals, for an LP that is too large for the exact simplex.

In doubles, the rounding in a reduced cost that should be 0 is multiplied by its column's range, and
that can be more than the gap that is left. Here the multipliers are refined until it is negligible.
"""

import decimal
import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from mwpy_apps.common.rational_lp import Basis
from mwpy_apps.integer.exact import float_below
from mwpy_apps.integer.model import Floats, Model

Decimals = NDArray[np.object_]
_ROUNDS = 3
_NOISE = Decimal("1e-30")  # A multiplier below it is meant to be 0.
_LEAN = 1e-20  # A second try aims reduced costs this far towards the side that has a bound.


class Refiner:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._cost = np.array([model.written("cost", j) for j in range(model.width)], object)
        self._values = np.array([model.written("values", at) for at in range(len(model.values))])

    def bound(self, basis: Basis, lower: Floats, upper: Floats) -> float:
        """On the points within these bounds. It is true whatever the basis is, and may be -inf."""
        leanings = _LEAN * np.isinf(upper) - _LEAN * np.isinf(lower)
        with decimal.localcontext(prec=decimal.MAX_PREC):  # Sums and products are then exact.
            for aims in 0 * leanings, leanings:
                bound = self._proven(self._multipliers(basis, aims), lower, upper)
                if bound > -math.inf:
                    break
        return bound

    def _proven(self, multipliers: Decimals, lower: Floats, upper: Floats) -> float:
        model = self._model
        least = model.written("offset")
        for row in np.flatnonzero(multipliers).tolist():
            side = model.written("row_lower" if multipliers[row] > 0 else "row_upper", row)
            if side.is_finite() and abs(multipliers[row]) > _NOISE:
                least += multipliers[row] * side
            else:
                multipliers[row] = Decimal(0)
        reduced = self._reduced_costs(multipliers)
        for j in np.flatnonzero(reduced).tolist():
            field, end = ("lower", lower[j]) if reduced[j] > 0 else ("upper", upper[j])
            if math.isinf(end):
                return -math.inf
            is_own = end == getattr(model, field)[j]
            least += reduced[j] * (model.written(field, j) if is_own else Decimal(float(end)))
        return float_below(Fraction(least))

    def _multipliers(self, basis: Basis, aims: Floats) -> Decimals:
        from scipy import sparse
        from scipy.sparse.linalg import splu

        model = self._model
        basic = np.zeros(model.width + model.height, np.bool_)
        basic[list(basis.basic)] = True
        columns, rows = basic[: model.width], ~basic[model.width :]
        shape, multipliers = (model.height, model.width), np.full(model.height, Decimal(0))
        matrix = sparse.csr_array((model.values, model.columns, model.starts), shape)
        try:
            factors = splu(sparse.csc_array(matrix[rows][:, columns].T))
        except (RuntimeError, ValueError):  # It is singular, or not square.
            return multipliers
        for _ in range(_ROUNDS):
            misses = self._reduced_costs(multipliers)[columns].astype(float) - aims[columns]
            steps = np.nan_to_num(factors.solve(misses), posinf=0, neginf=0)
            multipliers[rows] += [Decimal(repr(step)) for step in steps.tolist()]
        return multipliers

    def _reduced_costs(self, multipliers: Decimals) -> Decimals:
        model, reduced = self._model, self._cost.copy()
        used = (multipliers != 0)[model.rows]
        terms = self._values[used] * multipliers[model.rows[used]]
        np.subtract.at(reduced, model.columns[used], terms)
        return reduced
