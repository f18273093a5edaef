"""Columns that are either 0 or within their bounds, stated with a 0/1 switch each."""

import dataclasses

import numpy as np

from mwpy_apps.common.decimals import negated_digits
from mwpy_apps.integer.model import INTEGER, Indices, Model, starts_of


def with_switches(model: Model, columns: Indices) -> Model:
    """The switches follow the model's own columns. The bounds must be finite.

    The rows for the lower bounds follow the model's own, and then come those for the upper bounds.
    """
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
    pairs, digits = np.c_[columns, model.width + np.arange(count)], model.digits.copy()
    for side, bounds, least, most in (
        ("lower", model.lower, zeros, endless),
        ("upper", model.upper, -endless, zeros),
    ):
        values = np.c_[ones, -bounds[columns]]
        kept = values != 0
        starts = starts_of(kept.sum(axis=1))
        for column, end in zip(columns, len(wider.values) + starts[1:], strict=True):
            if (key := f"{side} {column}") in digits:
                digits[f"values {end - 1}"] = negated_digits(digits[key])
                if not getattr(wider, side)[column]:
                    del digits[key]
        wider = wider.with_rows(least, most, starts, pairs[kept], values[kept])
    return dataclasses.replace(wider, digits=digits)
