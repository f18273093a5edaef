"""Unbounded models. With rational data, a model is one if it has a solution and a ray."""

import numpy as np

from mwpy_apps.integer import highs
from mwpy_apps.integer.model import Floats, Model

_NOISE = 1e-12
_SLIP = 1e-10  # Of a sum's terms, taken without their signs.


def is_ray(model: Model, ray: Floats) -> bool:
    """Whether a solution can move along it for ever, and get better all the way."""
    cone, terms = model.recession_cone(), model.values * ray[model.columns]
    activity, slip = model.row_sums(terms), _SLIP * model.row_sums(np.abs(terms))
    return bool(
        ((cone.lower <= ray) & (ray <= cone.upper)).all()
        and ((cone.row_lower - slip <= activity) & (activity <= cone.row_upper + slip)).all()
        and model.cost @ ray < -100 * _SLIP * np.abs(model.cost * ray).sum()
    )


def find_ray(model: Model) -> Floats | None:
    cone = model.recession_cone()
    if not (np.minimum(model.cost * cone.lower, model.cost * cone.upper) < 0).any():
        return None
    x = highs.solve(cone).x
    if x is None:
        return None
    ray = np.where(np.abs(x) > _NOISE, cone.snapped(x), 0.0)
    return ray if is_ray(model, ray) else None
