"""When HiGHS may be believed. That follows from the model's numbers, and never from the clock.

Its tolerances are absolute, and near 10⁻⁶. They are harmless only while no product of the model's
numbers makes a whole unit out of one.
"""

import math

import numpy as np

from mwpy_apps.integer import highs
from mwpy_apps.integer.exact_search import is_small
from mwpy_apps.integer.model import Floats, Found, Indices, Model
from mwpy_apps.integer.tightening import tightened

_SMALLEST_ENTRY = 5e-5
_SMALLEST_COST, _LARGEST_COST, _WIDEST_COST_SPREAD = 1e-5, 1e7, 1e8
_SMALLEST_SIDE, _LARGEST_SIDE = 1e-5, 1e6
_LARGEST_INTEGER, _LARGEST_VALUE = 1e5, 1e8
_WIDEST_SCALES, _SCALING_ROUNDS = 1e6, 20
_PROPOSAL_REACH = 1000
_SECONDS_FOR_A_MIDDLE = 10.0
_ROWS_NAMED = 3


def is_well_scaled(model: Model) -> bool:
    costs, bounds = np.abs(model.cost[model.cost != 0]), np.abs([model.lower, model.upper])
    largest_cost = costs.max(initial=0)
    return bool(
        (_row_excess(model) <= 1).all()
        and (_excess(bounds) <= 1).all()
        and (bounds[:, model.integer] <= _LARGEST_INTEGER).all()
        and largest_cost <= _LARGEST_COST
        and (costs >= max(_SMALLEST_COST, largest_cost / _WIDEST_COST_SPREAD)).all()
        and _scale_spread(model) <= _WIDEST_SCALES
    )


def _scale_spread(model: Model) -> float:
    """How far apart the columns' natural units are, with 1 for the integers. It finds what no
    single row shows, such as a chain of modest big Ms."""
    used = model.values != 0
    rows, columns, sizes = model.rows[used], model.columns[used], np.log(np.abs(model.values[used]))

    def means(places: Indices, terms: Floats, count: int) -> Floats:
        entries = np.bincount(places, minlength=count).clip(min=1)
        return np.asarray(np.bincount(places, terms, count) / entries)

    units = np.zeros(model.width)
    for _ in range(0 if model.integer.all() else _SCALING_ROUNDS):
        levels = means(rows, sizes + units[columns], model.height)
        units = np.where(model.integer, 0.0, means(columns, levels[rows] - sizes, model.width))
    return math.exp(min(np.ptp(units), 100.0))


def is_believed(model: Model) -> bool:
    """A small model is quickly proved without HiGHS, which is wrong on a few of any scale."""
    return is_well_scaled(model) and not is_small(model)


def believable(model: Model, cutoff: float) -> Model | None:
    """A model on which HiGHS is believed, with all of this one's solutions up to the cutoff.

    So the lesser of HiGHS's bound on it and the cutoff is a bound on this one.
    """
    if is_small(model):
        return None
    if is_well_scaled(model):
        return model
    model = _with_scaled_rows(tightened(model, cutoff))
    model = model.within(
        np.where(model.lower < -_LARGEST_SIDE, -math.inf, model.lower),
        np.where(model.upper > _LARGEST_SIDE, math.inf, model.upper),
    )
    return model if is_well_scaled(model) else None


def discredits(model: Model, found: Found, bound: float) -> bool:
    """Whether HiGHS's own point, once completed exactly, shows that its bound is not to be used."""
    objective, x = found
    is_beaten = -math.inf < objective < bound - model.gap_tolerance(objective)
    return bool(is_beaten or np.abs(x).max() > _LARGEST_VALUE)


def _with_scaled_rows(model: Model) -> Model:
    """By the power of two that is nearest to 1 and brings a row within the limits, if any does."""
    smallest, largest = model.entry_sizes[0], _largest_entries(model)
    sides = np.abs(np.nan_to_num([model.row_lower, model.row_upper], posinf=0, neginf=0))
    excess = np.maximum(largest / highs.LARGEST_ENTRY, sides.max(axis=0) / _LARGEST_SIDE)
    excess[excess == 0] = 1  # An empty row.
    down, up = np.floor(-np.log2(excess)), np.ceil(np.log2(_SMALLEST_ENTRY / smallest))
    scales = np.exp2(np.where(down < 0, down, up.clip(min=0)))
    return model.changed(
        values=model.values * scales[model.rows],
        row_lower=model.row_lower * scales,
        row_upper=model.row_upper * scales,
    )


def for_proposals(model: Model, cutoff: float) -> Model:
    """A part of the model that HiGHS can search. It crawls or hangs on wide integers, so those are
    kept near their values in the LP."""
    model = tightened(model, cutoff)
    wide = model.integer & (model.upper > model.lower + 2 * _LARGEST_INTEGER)
    if not wide.any():
        return model
    x = highs.solve(model.relaxed(), {"time_limit": _SECONDS_FOR_A_MIDDLE}).x
    middle = model.snapped(np.zeros(model.width) if x is None else x)
    reach = np.where(wide, _PROPOSAL_REACH, math.inf)
    return model.within(model.lower.clip(min=middle - reach), model.upper.clip(max=middle + reach))


def rows_to_rescale(model: Model) -> list[int]:
    """The few that are furthest from being well scaled, and always one if there is any."""
    excess = _row_excess(model)
    worst = np.argsort(-excess, kind="stable")[:_ROWS_NAMED].tolist()
    return [row for row in worst if excess[row] > 1] or worst[:1]


def _row_excess(model: Model) -> Floats:
    """By what factor each row's numbers are past the limits."""
    smallest, largest = model.entry_sizes[0], _largest_entries(model)
    spreads = [
        _SMALLEST_ENTRY / smallest,
        largest / highs.LARGEST_ENTRY,
        largest / smallest / highs.WIDEST_SPREAD,
    ]
    return np.asarray(np.max([*spreads, *_excess(np.abs([model.row_lower, model.row_upper]))], 0))


def _largest_entries(model: Model) -> Floats:
    """Of each row. A big M counts for less, since HiGHS is then held to a tolerance on integers
    that is tighter by as much. That does not help in an equation, by which presolve divides, nor
    where large entries may cancel."""
    sizes, largest = np.abs(model.values), model.entry_sizes[1]
    is_one_sided = np.isinf(model.row_lower) | np.isinf(model.row_upper)
    is_largest = sizes == largest[model.rows]
    is_alone = model.row_sums(1.0 * is_largest) == 1
    is_big_m = is_largest & model.integer[model.columns] & (is_one_sided & is_alone)[model.rows]
    counted = np.zeros(model.height)
    np.maximum.at(counted, model.rows, sizes / np.where(is_big_m, highs.TIGHTENING, 1))
    return counted


def _excess(sides: Floats) -> Floats:
    sides = np.where(np.isfinite(sides) & (sides != 0), sides, 1.0)
    return np.maximum(sides / _LARGEST_SIDE, _SMALLEST_SIDE / sides)
