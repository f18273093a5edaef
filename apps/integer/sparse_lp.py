"""A tree's LPs in HiGHS, each from the basis of the last."""

import math
from typing import Any

import numpy as np

from mwpy_apps.common.rational_lp import Basis, basis_of
from mwpy_apps.integer.highs import Status, new_highs
from mwpy_apps.integer.model import Floats, Model
from mwpy_apps.integer.simplex import INFEASIBLE, OPTIMAL, OVER_LIMIT, UNSOLVED
from mwpy_apps.integer.state import Answer

_OPTIONS = {
    "solver": "simplex",
    "presolve": "off",
    "dual_feasibility_tolerance": 1e-9,
    "simplex_dual_edge_weight_strategy": 1,  # Devex, whose weights cost nothing to set up again.
}
_STATUSES = {Status.kOptimal: OPTIMAL, Status.kObjectiveBound: OVER_LIMIT}
_TRIAL_PIVOTS = 40
_TOLERANCES = "primal_feasibility_tolerance", "dual_feasibility_tolerance"
_LEAST_TOLERANCE = 1e-10


class SparseLp:
    """A model's relaxation in HiGHS. `_lower` and `_upper` are always the bounds that HiGHS has."""

    def __init__(self, model: Model, scales: Floats) -> None:
        self._highs = new_highs(model.relaxed(), _OPTIONS)
        self._scales = scales
        self._lower, self._upper = model.lower.copy(), model.upper.copy()
        # A limit on time would count all the solves together.
        self._max_pivots = 10_000 + 20 * (model.width + model.height)

    def solve(self, lower: Floats, upper: Floats, limit: float, answer: Answer) -> int:
        """Fill in the answer, and return its status."""
        changed = np.flatnonzero((lower != self._lower) | (upper != self._upper))
        self._highs.changeColsBounds(len(changed), changed, lower[changed], upper[changed])
        self._lower[:], self._upper[:] = lower, upper
        status = self._run(limit, self._max_pivots)
        if status == Status.kInfeasible:
            _, exists, ray = self._highs.getDualRay()
            multipliers = ray / self._scales
            if not exists or not multipliers.any():
                return UNSOLVED
            answer.multipliers[:] = multipliers / np.abs(multipliers).max()
            return INFEASIBLE
        if status not in _STATUSES:
            return UNSOLVED
        solution = self._highs.getSolution()
        if not solution.dual_valid:
            return UNSOLVED
        answer.x[:] = solution.col_value
        answer.multipliers[:] = solution.row_dual / self._scales
        return _STATUSES[status]

    @property
    def basis(self) -> Basis | None:
        return basis_of(self._highs)

    def sharpest_basis(self) -> Basis | None:
        """Of the last LP, solved on to the least tolerances that HiGHS takes."""
        usual = {name: self._highs.getOptionValue(name)[1] for name in _TOLERANCES}
        for name in usual:
            self._highs.setOptionValue(name, _LEAST_TOLERANCE)
        self._run(math.inf, self._max_pivots)
        for name, value in usual.items():
            self._highs.setOptionValue(name, value)
        return self.basis

    def forget_basis(self) -> None:
        self._highs.clearSolver()

    def trials(self, columns: list[int], x: Floats, limit: float) -> list[tuple[float, float]]:
        """After an optimal solve, estimate what rounding each column down, and up, would cost."""
        highs, gains = self._highs, []
        basis, before = highs.getBasis(), highs.getObjectiveValue()
        hopeless = limit - before if limit < math.inf else 1 + abs(before)

        def gain(column: int, lower: float, upper: float) -> float:
            highs.changeColBounds(column, lower, upper)
            status = self._run(limit, _TRIAL_PIVOTS)
            gain = hopeless if status == Status.kInfeasible else highs.getObjectiveValue() - before
            highs.changeColBounds(column, self._lower[column], self._upper[column])
            highs.setBasis(basis)
            return max(float(gain), 0.0)

        for column in columns:
            down = gain(column, self._lower[column], math.floor(x[column]))
            gains.append((down, gain(column, math.ceil(x[column]), self._upper[column])))
        return gains

    def _run(self, limit: float, max_pivots: int) -> Any:
        self._highs.setOptionValue("objective_bound", limit)
        self._highs.setOptionValue("simplex_iteration_limit", max_pivots)
        self._highs.run()
        return self._highs.getModelStatus()
