"""Solves one linear program in fractions, at a state, and makes the cut that it gives."""

import functools
from typing import Any, NamedTuple

import highspy
import numpy as np

from mwpy_apps.common.rational_lp import (
    MAX_WORK,
    Basis,
    RationalLp,
    Simplex,
    Solution,
    TooMuchWork,
    basis_of,
    is_finite,
)
from mwpy_apps.stochastic.exact_cuts import Reply, Vector
from mwpy_apps.stochastic.tolerances import SOLVER_TIGHTEST

_FEWEST_ROWS_TO_PROPOSE = 8  # With fewer, the last basis is as quick a start as HiGHS's.
_PIVOTS_PER_VARIABLE = 20


class Solved(NamedTuple):
    status: str
    x: Vector  # A point or a direction, which it ends with 1 or 0 to tell.
    value: Any
    reply: Reply  # Of no use if the program is unbounded.


class ExactSolver:
    """It remembers the last basis of each kind of program, and counts down `work_left`."""

    def __init__(self) -> None:
        self.work_left: float = MAX_WORK
        self._last: dict[Any, tuple[Basis, int]] = {}

    def solve(self, kind: Any, lp: RationalLp, state: Vector) -> Solved:
        """The first columns take the state's values. Along a direction, finite bounds are 0."""
        inherited, is_point = len(state) - 1, state[-1]
        if any(low > high for low, high in zip(lp.lower, lp.upper, strict=True)):
            return Solved("infeasible", (), np.inf, Reply.impossible(state))
        lower, upper = (
            [*state[:-1], *(end if is_point or not is_finite(end) else 0 for end in ends)]
            for ends in (lp.lower[inherited:], lp.upper[inherited:])
        )
        found = self._simplex(kind, lp._replace(lower=lower, upper=upper))
        if found.status == "unbounded":
            ray = (*(found.ray.get(j, 0) for j in range(len(lp.cost))), 0)
            return Solved(found.status, ray, found.objective, Reply.nothing(state))
        return Solved(
            found.status, (*found.x, is_point), found.objective, _reply(lp, found, inherited)
        )

    def _simplex(self, kind: Any, lp: RationalLp) -> Solution:
        start = self._proposal(lp) if len(lp.rows) >= _FEWEST_ROWS_TO_PROPOSE else None
        if start and self._highs.getModelStatus() == highspy.HighsModelStatus.kInfeasible:
            # The basis where HiGHS gave up is many exact pivots from a proof.
            elastic = _elastic(lp)
            missed, _ = self._run(elastic, self._proposal(elastic))
            if missed.objective > 0:
                return missed._replace(status="infeasible", objective=np.inf)
        found, basis = self._run(lp, start or self._last_basis(kind, lp))
        self._last[kind] = basis, len(lp.lower)
        return found

    def _run(self, lp: RationalLp, start: Basis | None) -> tuple[Solution, Basis]:
        simplex = Simplex(lp, start, self.work_left)
        found = simplex.solve()
        self.work_left -= simplex.work
        return found, simplex.basis

    def _last_basis(self, kind: Any, lp: RationalLp) -> Basis | None:
        if kind not in self._last or self._last[kind][1] > len(lp.lower):
            return None
        basis, size = self._last[kind]
        return basis._replace(basic=basis.basic.union(range(size, len(lp.lower))))

    def _proposal(self, lp: RationalLp) -> Basis | None:
        highs, width = self._highs, len(lp.cost)
        try:
            values = np.array([value for row in lp.rows for value in row.values()], float)
            cost, lower, upper = (np.array(some, float) for some in (lp.cost, lp.lower, lp.upper))
        except OverflowError:
            raise TooMuchWork from None
        starts = np.cumsum([0, *map(len, lp.rows)])[:-1]
        columns = np.array([j for row in lp.rows for j in row], int)
        highs.clearModel()
        highs.setOptionValue("simplex_iteration_limit", _PIVOTS_PER_VARIABLE * len(lower))
        statuses = (
            highs.addVars(width, lower[:width], upper[:width]),
            highs.changeColsCost(width, np.arange(width), cost),
            highs.addRows(
                len(starts), lower[width:], upper[width:], len(values), starts, columns, values
            ),
        )
        if highspy.HighsStatus.kError in statuses:
            return None
        highs.run()
        return basis_of(highs)

    @functools.cached_property
    def _highs(self) -> Any:
        highs = highspy.Highs()
        for name, value in {
            "output_flag": False,
            "solver": "simplex",
            "presolve": "off",
            "primal_feasibility_tolerance": SOLVER_TIGHTEST,
            "dual_feasibility_tolerance": SOLVER_TIGHTEST,
            "small_matrix_value": 1e-12,
            "large_matrix_value": 1e30,
        }.items():
            highs.setOptionValue(name, value)
        return highs


def _elastic(lp: RationalLp) -> RationalLp:
    """Minimizes the total by which the rows are missed. Its multipliers are Farkas's."""
    width, count = len(lp.cost), 2 * len(lp.rows)
    return RationalLp(
        [0] * width + [1] * count,
        [{**row, width + 2 * i: 1, width + 2 * i + 1: -1} for i, row in enumerate(lp.rows)],
        [*lp.lower[:width], *[0] * count, *lp.lower[width:]],
        [*lp.upper[:width], *[np.inf] * count, *lp.upper[width:]],
    )


def _reply(lp: RationalLp, found: Solution, inherited: int) -> Reply:
    """By weak duality the multipliers give a cut at every state, and not only at this one."""
    feasible, width = found.status == "optimal", len(lp.cost)
    reduced = dict(enumerate(lp.cost)) if feasible else {}
    for i, multiplier in found.multipliers.items():
        reduced[width + i] = multiplier
        for j, value in lp.rows[i].items():
            reduced[j] = reduced.get(j, 0) - multiplier * value
    slopes = [reduced.pop(j, 0) for j in range(inherited)]
    ends = ((rate, (lp.lower if rate > 0 else lp.upper)[k]) for k, rate in reduced.items() if rate)
    constant: Any = sum(rate * end for rate, end in ends if end)
    assert is_finite(constant)
    return Reply(feasible, (*slopes, constant))
