"""Columns that are either 0 or within their bounds, stated with a 0/1 switch each.

HiGHS would do this itself, but it lowers bounds above 100,000 and so may miss the optimum.
"""

import dataclasses

import numpy as np

from mwpy_apps.integer.model import INTEGER, Indices, Model, starts_of


def with_switches(model: Model, columns: Indices) -> Model:
    """The switches follow the model's own columns. The bounds must be finite."""
    count, lower, upper = len(columns), model.lower.copy(), model.upper.copy()
    lower[columns], upper[columns] = lower[columns].clip(max=0), upper[columns].clip(min=0)
    zeros, ones, endless = np.zeros(count), np.ones(count), np.full(count, np.inf)
    wider = dataclasses.replace(
        model,
        cost=np.r_[model.cost, zeros],
        lower=np.r_[lower, zeros],
        upper=np.r_[upper, ones],
        kinds=np.r_[model.kinds, INTEGER * ones].astype(np.uint8),
    )
    pairs, starts = np.c_[columns, model.width + np.arange(count)].ravel(), starts_of([2] * count)
    above, below = (np.c_[ones, -side[columns]].ravel() for side in (model.lower, model.upper))
    wider = wider.with_rows(zeros, endless, starts, pairs, above)
    return wider.with_rows(-endless, zeros, starts, pairs, below)
