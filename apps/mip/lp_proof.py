"""A bound on an LP from HiGHS's basis, in doubles, with every rounding error allowed for.

The basis has exact multipliers that make its columns' reduced costs 0, which matters where those
columns have no bounds. They are not computed, but enclosed.
"""

import math

import numpy as np

from mwpy_apps.common.rational_lp import Basis
from mwpy_apps.integer.model import EPSILON, Floats, Model
from mwpy_apps.integer.tightening import implied_bounds

_MAX_ORDER = 3000  # Of the matrix that is inverted.


def bound_from_basis(model: Model, basis: Basis, cutoff: float) -> float:
    """No solution is below both this and the cutoff. It is -inf if the basis proves nothing."""
    basic = np.zeros(model.width + model.height, np.bool_)
    basic[list(basis.basic)] = True
    columns, rows = basic[: model.width], ~basic[model.width :]
    order = np.count_nonzero(rows)
    if order != np.count_nonzero(columns) or order > _MAX_ORDER:
        return -math.inf
    inside, matrix = columns[model.columns] & rows[model.rows], np.zeros((order, order))
    places = np.cumsum(columns)[model.columns[inside]], np.cumsum(rows)[model.rows[inside]]
    matrix[places[0] - 1, places[1] - 1] = model.values[inside]
    multipliers, radii = np.zeros((2, model.height))
    try:
        multipliers[rows], radii[rows] = _enclosure(matrix, model.cost[columns])
    except np.linalg.LinAlgError:
        return -math.inf

    def by_column(terms: Floats) -> Floats:
        return np.bincount(model.columns, terms, model.width).astype(np.float64)

    terms = model.values * multipliers[model.rows]
    rounding = EPSILON * (by_column(1.0 * (terms != 0)) + 4)
    errors = rounding * (np.abs(model.cost) + by_column(np.abs(terms)))
    errors += (1 + rounding) * by_column(np.abs(model.values) * radii[model.rows])
    rates = np.r_[model.cost - by_column(terms), multipliers]
    errors = np.r_[errors, radii]
    lower, upper = implied_bounds(model, cutoff)
    lower, upper = np.r_[lower, model.row_lower], np.r_[upper, model.row_upper]
    used = ~basic & ((rates != 0) | (errors != 0))
    ends = np.array([lower[used], upper[used]])
    with np.errstate(invalid="ignore"):
        least = np.min([(rates + sign * errors)[used] * ends for sign in (-1, 1)], axis=(0, 1))
    if not np.isfinite(least).all():
        return -math.inf
    size = np.abs(least).sum() + abs(model.offset)
    return float(math.fsum([model.offset, *least]) - 2 * EPSILON * size)


def _enclosure(matrix: Floats, sides: Floats) -> tuple[Floats, Floats]:
    """Nearly the solution of `matrix @ y == sides`, and how far from it each entry can be."""
    inverse = np.linalg.inv(matrix)
    y = inverse @ sides
    y += inverse @ (sides - matrix @ y)
    rounding, sizes = EPSILON * (len(y) + 4), np.abs(inverse)
    defects = np.abs(np.eye(len(y)) - inverse @ matrix).sum(axis=1)
    defects += rounding * (1 + sizes @ np.abs(matrix).sum(axis=1))
    if not (defects < 0.25).all():
        raise np.linalg.LinAlgError("it is too near to singular")
    terms = EPSILON * (np.count_nonzero(matrix, axis=1) + 4)
    residuals = np.abs(sides - matrix @ y) + terms * (np.abs(sides) + np.abs(matrix) @ np.abs(y))
    first = (1 + rounding) * (sizes @ residuals)
    return y, first + 2 * defects * first.max(initial=0)
