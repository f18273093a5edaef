"""From a solver's point to a checked solution."""

import numpy as np

from mwpy_apps.common.rational_lp import Basis, TooMuchWork
from mwpy_apps.integer import highs, trust
from mwpy_apps.integer.exact import ExactModel, as_floats
from mwpy_apps.integer.exact_search import is_small
from mwpy_apps.integer.model import Floats, Found, Model

_MAX_WORK, _WORK_IF_BELIEVED = 500_000, 40_000  # A second or two, and a tenth of one.


class Polisher:
    """Keeps a point's integers, rounded, and gives the other columns their best values.

    Rounding may break a row, and HiGHS's heuristics leave slack in the objective. The LP is solved
    in exact arithmetic if it can be, since a point that leans on the rows' tolerance may be far
    better than any solution.
    """

    def __init__(self, model: Model) -> None:
        self._model, self._is_small = model, is_small(model)
        # A larger LP is the whole model, which the racer solves exactly from HiGHS's basis.
        self._exact = ExactModel(model) if self._is_small or model.integer.any() else None
        self._max_work = _WORK_IF_BELIEVED if trust.is_believed(model) else _MAX_WORK
        self._last: tuple[Floats, Found | None] = np.zeros(0), None

    def __call__(self, x: Floats) -> Found | None:
        """HiGHS gives its best point twice: when it finds it, and at its end."""
        last = self._last
        if not np.array_equal(x, last[0]):
            last = self._last = x.copy(), self._polished(x)
        return last[1]

    def _polished(self, x: Floats) -> Found | None:
        if not np.isfinite(x).all():
            return None
        found, miss = self._completed(x), (x - np.rint(x)) * self._model.integer
        if found is None and miss.any():  # Beside a big M, 1e-9 may stand for 1.
            found = self._completed(np.where(miss, np.rint(x) + np.sign(miss), x))
        return found

    def _completed(self, x: Floats) -> Found | None:
        model = self._model
        points = [x := model.snapped(x)]
        lower, upper = (np.where(model.integer, x, side) for side in (model.lower, model.upper))
        basis = highs.BasisProposer(model)(lower, upper) if self._is_small else None
        if model.integer.any() and not model.integer.all() and not self._is_small:
            rest = highs.solve(model.relaxed().within(lower, upper))
            basis = rest.basis
            if rest.status == highs.Status.kOptimal and rest.x is not None:
                points.insert(0, model.snapped(rest.x))
        exact_points = self._solved_exactly(lower, upper, basis)
        for point in points if exact_points is None else exact_points:
            if model.fault(point) is None:
                return model.objective(point), point
        return None

    def _solved_exactly(
        self, lower: Floats, upper: Floats, basis: Basis | None
    ) -> list[Floats] | None:
        """The best point, or no point if there is none; or None if that is not known."""
        if self._exact is None:
            return None
        try:
            self._exact.check_size(self._max_work)
            region = self._exact.region(lower, upper)
            solution = self._exact.relax(region, basis, self._max_work).solution
        except TooMuchWork:
            return None
        return [] if solution.status == "infeasible" else [as_floats(solution.x) + 0.0]
