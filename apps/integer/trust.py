"""When HiGHS may be believed. That follows from the model's numbers, and never from the clock.

Its tolerances are absolute, and near 10⁻⁶. They are harmless only while no product of the model's
numbers makes a whole unit out of one.
"""

import math

import numpy as np

from mwpy_apps.integer.exact_search import is_small, needs_lattice
from mwpy_apps.integer.model import Floats, Model
from mwpy_apps.integer.tightening import tightened

_SMALLEST_ENTRY, _LARGEST_ENTRY, _WIDEST_SPREAD = 5e-5, 5e4, 2e4
_SMALLEST_COST, _LARGEST_COST, _WIDEST_COST_SPREAD = 1e-5, 1e7, 1e8
_SMALLEST_SIDE, _LARGEST_SIDE = 1e-5, 1e6
_LARGEST_INTEGER = 1e5
_PROPOSAL_REACH = 1e7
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
    )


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
    model = tightened(model, cutoff)
    model = model.within(
        np.where(model.lower < -_LARGEST_SIDE, -math.inf, model.lower),
        np.where(model.upper > _LARGEST_SIDE, math.inf, model.upper),
    )
    return model if is_well_scaled(model) else None


def for_proposals(model: Model, cutoff: float) -> Model:
    """A part of the model that HiGHS can search. It crawls on wide integers, and hangs near 2³¹."""
    model = tightened(model, cutoff)
    widest = _LARGEST_INTEGER if needs_lattice(model) else _PROPOSAL_REACH
    middle = np.zeros(model.width).clip(model.lower, model.upper)
    reach = np.where(model.integer, widest, math.inf)
    return model.within(model.lower.clip(min=middle - reach), model.upper.clip(max=middle + reach))


def rows_to_rescale(model: Model) -> list[int]:
    """The few that are furthest from being well scaled, and always one if there is any."""
    excess = _row_excess(model)
    worst = np.argsort(-excess, kind="stable")[:_ROWS_NAMED].tolist()
    return [row for row in worst if excess[row] > 1] or worst[:1]


def _row_excess(model: Model) -> Floats:
    """By what factor each row's numbers are past the limits."""
    smallest, largest = model.entry_sizes
    spreads = [
        _SMALLEST_ENTRY / smallest,
        largest / _LARGEST_ENTRY,
        largest / smallest / _WIDEST_SPREAD,
    ]
    return np.asarray(np.max([*spreads, *_excess(np.abs([model.row_lower, model.row_upper]))], 0))


def _excess(sides: Floats) -> Floats:
    sides = np.where(np.isfinite(sides) & (sides != 0), sides, 1.0)
    return np.maximum(sides / _LARGEST_SIDE, _SMALLEST_SIDE / sides)
