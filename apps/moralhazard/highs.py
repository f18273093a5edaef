"""Solves a program at one target after another in HiGHS, each from the last one's basis."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import highspy
import numpy as np

from mwpy_apps.moralhazard import programs
from mwpy_apps.moralhazard.model import Floats, Model
from mwpy_apps.moralhazard.programs import TOLERANCE, Program

_STATUS = highspy.HighsModelStatus
_NO_SOLUTION = _STATUS.kInfeasible, _STATUS.kUnboundedOrInfeasible  # A lottery is bounded.
_DUAL, _PRIMAL = 1, 4
_OPTIONS = {
    "output_flag": False,
    "solver": "simplex",
    "presolve": "off",
    "simplex_strategy": _DUAL,
    "primal_feasibility_tolerance": TOLERANCE,
    "dual_feasibility_tolerance": TOLERANCE / 10,  # Below what the tie rule takes for zero.
    "small_matrix_value": 1e-12,
}
# A warm start sometimes ends as "unknown" at an infeasible point. These start afresh.
_SECOND_TRIES: list[dict[str, Any]] = [
    {"presolve": "on"},
    {"simplex_strategy": _PRIMAL},
]


class Solution(NamedTuple):
    value: float
    tie: float
    probabilities: Floats


class Solver:
    """One program in HiGHS, where each gain is lower by `_shift`. Values are the true ones."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._right = program.right.copy()
        # With no gain above zero the dual simplex needs no first phase, which in stage 1 would
        # take as long as 300 warm solves.
        self._shift = float(program.gain.max(initial=0))
        self._highs = highspy.Highs()
        self._set(_OPTIONS)
        height, width = program.rows.shape
        column, row = np.nonzero(program.rows.T)
        upper = np.where(np.arange(height) < program.equalities, program.right, np.inf)
        self._highs.addRows(height, program.right, upper, 0, [], [], [])
        self._highs.addCols(
            width,
            program.gain - self._shift,
            np.zeros(width),
            np.full(width, np.inf),
            len(row),
            np.searchsorted(column, np.arange(width)).astype(np.int32),
            row.astype(np.int32),
            program.rows[row, column],
        )
        self._highs.changeObjectiveSense(highspy.ObjSense.kMaximize)

    def values(self, targets: Floats) -> tuple[float, float]:
        """The optimum and its tie value, or NaN twice."""
        if self.program.tie is None:  # Reading out a wide solution takes as long as finding it.
            return (self._value(), 0.0) if self._optimize(targets) else (np.nan, np.nan)
        solution = self.solve(targets)
        return (np.nan, np.nan) if solution is None else solution[:2]

    def solve(self, targets: Floats) -> Solution | None:
        if not self._optimize(targets):
            return None
        found = self._highs.getSolution()
        x = np.array(found.col_value)
        if self.program.tie is None:
            return Solution(self._value(), 0.0, x)
        x = self._break_tie(self.program.tie, x, np.array(found.row_dual))
        return Solution(self._value(), float(self.program.tie @ x), x)

    def _break_tie(self, tie: Floats, x: Floats, multipliers: Floats) -> Floats:
        """Move among the optima, from x, until tie @ x is as near zero as it gets."""
        program, start = self.program, tie @ x
        if abs(start) <= TOLERANCE / 10:
            return x
        reduced_costs = program.gain - self._shift - multipliers @ program.rows
        kept = np.flatnonzero((reduced_costs >= -TOLERANCE) | (x > 0))
        tight = np.abs(multipliers) > TOLERANCE
        tight[: program.equalities] = True
        rows = program.rows[:, kept]
        # x is feasible only within the tolerance, and must be so in the narrower program too.
        reached = rows @ np.maximum(x[kept], 0)
        right = np.where(tight, reached, np.minimum(reached, self._right))
        order = np.argsort(~tight, kind="stable")
        face = Program(-np.sign(start) * tie[kept], rows[order], right[order], tight.sum(), {})
        extreme = Solver(face).solve(np.empty(0))
        if extreme is None:
            raise ArithmeticError("HiGHS found an optimum, and then no way to split it")
        far = np.zeros_like(x)
        far[kept] = extreme.probabilities
        end = tie @ far
        return far if start * end >= 0 else x + (far - x) * start / (start - end)

    def _optimize(self, targets: Floats) -> bool:
        if not len(self.program.gain):
            return False
        self._right[: len(targets)] = targets
        for row, target in enumerate(targets):
            self._highs.changeRowBounds(row, target, target)
        status = self._run()
        if status == _STATUS.kOptimal:
            return True
        if status in _NO_SOLUTION or self._least_violation() > TOLERANCE:
            return False
        raise ArithmeticError(f"HiGHS ended with {status.name} at the targets {targets}")

    def _run(self) -> Any:
        for options in [{}, *_SECOND_TRIES]:
            if options:
                self._highs.clearSolver()
                self._set(options)
            self._highs.run()
            status = self._highs.getModelStatus()
            self._set({name: _OPTIONS[name] for name in options})
            if status == _STATUS.kOptimal or status in _NO_SOLUTION:
                break
        return status

    def _least_violation(self) -> float:
        """The least total by which the rows must miss, or NaN. Unlike the program itself, this
        always has an optimum, which HiGHS finds where it cannot prove infeasibility."""
        program, unit = self.program, np.eye(len(self._right))
        gain = np.r_[np.zeros_like(program.gain), np.full(2 * len(unit), -1.0)]
        rows = np.hstack([program.rows, unit, -unit])
        elastic = Solver(Program(gain, rows, self._right, program.equalities, {}))
        return -elastic._value() if elastic._run() == _STATUS.kOptimal else np.nan

    def _value(self) -> float:
        return float(self._highs.getObjectiveValue()) + self._shift * self.program.lotteries

    def _set(self, options: dict[str, Any]) -> None:
        for name, value in options.items():
            self._highs.setOptionValue(name, value)


@dataclasses.dataclass
class StatedStage:
    """`--method lp`: one stage of one pass."""

    model: Model
    stage: int
    table: Floats
    _solver: Solver | None = None

    def solve_row(
        self, row: int, start: int, should_stop: Callable[[], bool]
    ) -> tuple[Floats, int]:
        """Solve from the point `start` on, and at least that one. No point is a fallback."""
        if self._solver is None or self.stage == 3:
            self._solver = Solver(programs.stated(self.model, self.stage, self.table, row))
        values = []
        for targets in programs.targets(self.model, self.stage, self.table, row)[start:]:
            values.append(self._solver.values(targets))
            if should_stop():
                break
        return np.array(values), 0
