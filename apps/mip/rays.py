"""Unbounded models. With rational data, a model is one if it has a solution and a ray."""

import math
from fractions import Fraction

import numpy as np

from mwpy_apps.common.rational_lp import MAX_WORK, Rational, TooMuchWork, as_integers
from mwpy_apps.integer import highs
from mwpy_apps.integer.exact import ExactModel
from mwpy_apps.integer.exact_search import is_small
from mwpy_apps.integer.model import Model

Ray = list[int]
_WORK_ON_A_DOUBT = 500_000


def is_ray(model: Model, ray: Ray) -> bool:
    """Whether a solution can move along it for ever, and get better all the way. It is exact."""
    if len(ray) != model.width:
        return False
    moving, activities = np.array([rate != 0 for rate in ray]), [Fraction(0)] * model.height
    for at in np.flatnonzero(moving[model.columns]).tolist():
        activities[model.rows[at]] += Fraction(model.written("values", at)) * ray[model.columns[at]]
    lower, upper = np.r_[model.lower, model.row_lower], np.r_[model.upper, model.row_upper]
    rates: list[Rational] = [*ray, *activities]
    gain = sum(Fraction(model.written("cost", j)) * ray[j] for j in np.flatnonzero(moving).tolist())
    ends = ((upper if rate > 0 else lower)[k] for k, rate in enumerate(rates) if rate)
    return gain < 0 and all(map(math.isinf, ends))


def find_ray(model: Model) -> Ray | None:
    """HiGHS misses a ray that gains little in the unit cube, so its basis is checked exactly."""
    cone = model.recession_cone()
    if not (np.minimum(model.cost * cone.lower, model.cost * cone.upper) < 0).any():
        return None
    basis, max_work = None, MAX_WORK
    if not is_small(model):
        verdict = highs.solve(cone)
        basis = verdict.basis
        if verdict.bound > -cone.gap_tolerance(0):
            max_work = _WORK_ON_A_DOUBT
    exact = ExactModel(cone)
    try:
        exact.check_size(max_work)
        solution = exact.relax(exact.region(cone.lower, cone.upper), basis, max_work).solution
    except TooMuchWork:
        return None
    rates, _ = as_integers(dict(enumerate(solution.x)))
    return [rates.get(j, 0) for j in range(model.width)] if solution.objective < 0 else None
