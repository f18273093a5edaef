"""The last period: many programs that differ in a few numbers."""

from typing import NamedTuple

import numpy as np

from mwpy_apps.stochastic.checks import cleaned
from mwpy_apps.stochastic.highs import Optimum, StageLp
from mwpy_apps.stochastic.program import Array
from mwpy_apps.stochastic.stage import Columns, Stage
from mwpy_apps.stochastic.tolerances import ROUNDING

_MOST_DENSE_ENTRIES = 20_000
_FEWEST_TO_BUNCH = 8
_CHECKS_PER_SOLVE = 30_000  # Entries that NumPy compares in the time of a small solve.


class Answers(NamedTuple):
    """For each outcome a policy's cost, and a cut. With an infinite cost, a feasibility cut."""

    costs: Array
    heights: Array
    slopes: Array


def basis_bytes(stage: Stage) -> int:
    return int(stage.width + stage.height + 7) // 8


class Leaves:
    """Solves the last period for many outcomes. A guessed solution counts only if checked."""

    def __init__(self, stage: Stage) -> None:
        self.stage, self._lp = stage, StageLp(stage)
        small = 0 < stage.height * (stage.width + stage.height) <= _MOST_DENSE_ENTRIES
        self._dense = None
        if small and stage.only_rhs_is_random and stage.matrix.nnz:
            self._dense = np.hstack([stage.matrix.toarray(), -np.eye(stage.height)])

    def solve(self, state: Array, values: Array, bases: Array | None = None) -> Answers:
        """`bases` has a row of bits for each outcome, or zeros. It is brought up to date."""
        lp, columns = self._lp, self.stage.columns(state, values)
        x, duals = self._guesses(columns, bases)
        x = cleaned(columns, x)
        proof = lp.checks.proof(columns, x, duals)
        costs, heights, slopes = np.vecdot(columns.cost, x), proof.height, proof.slope
        settled = proof.reaches(costs) & lp.checks.is_feasible(columns, x)
        for outcome in np.flatnonzero(~settled).tolist():
            lp.set(columns.of(outcome))
            found = lp.solve()
            heights[outcome], slopes[outcome] = found.value, found.slope
            costs[outcome] = (
                columns.cost[outcome] @ found.x if isinstance(found, Optimum) else np.inf
            )
        return Answers(costs, heights, slopes)

    def _guesses(self, columns: Columns, bases: Array | None) -> tuple[Array, Array]:
        """Unchecked solutions and duals. A solution is NaN where HiGHS found none."""
        stage, lp, count = self.stage, self._lp, len(columns.cost)
        x, duals = np.full((count, stage.width), np.nan), np.zeros((count, stage.height))
        waiting = np.arange(count)
        credit = 4.0  # In solves: what bunching has saved, less what it has cost.
        while len(waiting):
            outcome, waiting = waiting[0], waiting[1:]
            lp.set(columns.of(outcome))
            if bases is not None and bases[outcome].any():
                lp.start_from(np.unpackbits(bases[outcome], count=stage.width + stage.height))
            if (guess := lp.guess()) is None:
                continue
            x[outcome], duals[outcome] = guess
            if bases is not None and stage.matrix.nnz:
                bases[outcome] = np.packbits(lp.basic())
            if self._dense is not None and len(waiting) >= _FEWEST_TO_BUNCH and credit > 0:
                served, solutions = self._bunch(columns, waiting, x[outcome])
                bunch, waiting = waiting[served], waiting[~served]
                x[bunch], duals[bunch] = solutions, duals[outcome]
                credit += len(bunch) - 1 - len(served) * stage.height / _CHECKS_PER_SOLVE
        return x, duals

    def _bunch(self, columns: Columns, outcomes: Array, x: Array) -> tuple[Array, Array]:
        """Find the outcomes for which the last basis is feasible, and so optimal, and solve them.

        A right-hand side's column that is basic moves with the others, and must land on its value.
        """
        assert self._dense is not None
        stage, basic = self.stage, self._lp.basic()
        moving = stage.shifts[~basic[stage.shifts]]
        response = np.zeros((len(moving), len(basic)))
        response[:, basic] = -np.linalg.solve(self._dense[:, basic], self._dense[:, moving]).T
        response[np.arange(len(moving)), moving] = 1
        start = np.r_[x, stage.matrix @ x]
        steps = columns.lower[outcomes[:, None], moving] - x[moving]
        reached = start[basic] + steps @ response[:, basic]
        lower = np.tile(np.r_[columns.lower[0], stage.row_lower][basic], (len(outcomes), 1))
        upper = np.tile(np.r_[columns.upper[0], stage.row_upper][basic], (len(outcomes), 1))
        pinned = stage.shifts[basic[stage.shifts]]
        places = np.cumsum(basic)[pinned] - 1
        lower[:, places] = upper[:, places] = columns.lower[outcomes[:, None], pinned]
        missed = np.maximum(lower - reached, reached - upper)
        served = (missed <= ROUNDING * (1 + abs(reached))).all(axis=1)
        return served, x + steps[served] @ response[:, : stage.width]
