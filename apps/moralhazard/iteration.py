"""One pass's tables as they fill, and the rule that ends the passes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from mwpy_apps.moralhazard.model import Floats, Model, plain
from mwpy_apps.moralhazard.units import Units, unit_of_differences

STAGES = 1, 2, 3, 4, 5
NEEDS = {1: (), 2: (1,), 3: (1,), 4: (3,), 5: (2, 4)}
METHODS = "structured", "lp"
GROUP_MARGIN = 1e-6
LONGEST_CYCLE = 24
_RECURRENCE = 1e-3


class StageSolver(Protocol):
    table: Floats

    def solve_row(
        self, row: int, start: int, should_stop: Callable[[], bool]
    ) -> tuple[Floats, int]: ...


class _InUnits:
    def __init__(self, method: str, model: Model, stage: int, table: Floats) -> None:
        units, self.table = Units.of(model), table
        self._solver = _solver(method, units.model(model), stage, table / units.of_table(stage))
        self._units = units.of_values(stage)

    def solve_row(
        self, row: int, start: int, should_stop: Callable[[], bool]
    ) -> tuple[Floats, int]:
        values, fallbacks = self._solver.solve_row(row, start, should_stop)
        return values * self._units, fallbacks


def stage_solver(method: str, model: Model, stage: int, table: Floats) -> StageSolver:
    return _InUnits(method, model, stage, table)


def _solver(method: str, model: Model, stage: int, table: Floats) -> StageSolver:
    # Imported here, since a master needs neither and `lp` does without numba.
    if method == "lp":
        from mwpy_apps.moralhazard.highs import StatedStage

        return StatedStage(model, stage, table)
    from mwpy_apps.moralhazard.structured import StructuredStage

    return StructuredStage(model, stage, table)


class Pass:
    """Takes the surplus S to stage 5's table.

    `values[stage][row, point]` is an optimum and its tie value, or inf until that is known.
    """

    def __init__(self, model: Model, surplus: Floats, values: dict[int, Floats] | None = None):
        self.model, self.surplus = model, surplus
        self.values = values or {n: np.full((*model.shape(n), 2), np.inf) for n in STAGES}

    def fill(self, stage: int, row: int, start: int, values: Floats) -> list[int]:
        """Take some of a row's values, and return the stages that they let begin."""
        self.values[stage][row, start : start + len(values)] = values
        return [n for n in STAGES if stage in NEEDS[n] and all(map(self.is_done, NEEDS[n]))]

    def is_done(self, stage: int) -> bool:
        return not np.isinf(self.values[stage][:, -1, 0]).any()  # A row fills from its start.

    def optima(self, stage: int) -> Floats:
        return self.values[stage][..., 0]

    def table_for(self, stage: int) -> Floats:
        """What a stage's program reads."""
        if stage <= 3:
            return self.surplus if stage == 1 else self.optima(1)
        if stage == 4:
            value, difference = self.values[3].transpose(2, 0, 1)
            mu = self.model.M[:, None]
            levels = np.broadcast_to(self.model.surplus_grid(self.optima(1)), value.shape)
            return np.array([value + (1 - mu) * difference, value - mu * difference, levels])
        relative, group = self.optima(2), self.optima(4)
        best = np.fmax(relative, group)
        margin = GROUP_MARGIN * unit_of_differences(self.model)
        in_group = np.isnan(relative) | (group > relative + margin)
        return np.array([best, np.where(np.isnan(best), np.nan, in_group)])

    def tables(self) -> dict[str, Any]:
        u1, u2, levels = self.table_for(4)
        probability = np.clip(self.values[5][..., 1], 0, 1)
        share = np.nan if np.isnan(probability).all() else np.nanmean(probability)
        return {
            "stage1": self.optima(1),
            "stage2": self.optima(2),
            "surplus_grid": levels[0],
            "stage3_value": self.optima(3),
            "stage3_u1": u1,
            "stage3_u2": u2,
            "stage4": self.optima(4),
            "stage5": self.optima(5),
            "group_cell": self.table_for(5)[1],
            "group_probability": probability,
            "group_share": share,
            "relative_share": 1 - share,
        }

    def as_json(self) -> dict[str, Any]:
        return {name: plain(table) for name, table in self.tables().items()}


@dataclass
class History:
    """The latest surplus tables, oldest first, and how the passes ended if they have."""

    surpluses: list[Floats]
    changes: list[float] = field(default_factory=list)  # One a pass.
    status: str = "unfinished"
    cycle_length: int | None = None

    def add(self, surplus: Floats, beta: float, tolerance: float, max_passes: int) -> None:
        self.changes.append(distance(self.surpluses[-1], surplus))
        self.surpluses = [*self.surpluses, surplus][-2 * LONGEST_CYCLE :]
        if np.isnan(surplus).all():
            self.status = "infeasible"
        elif self.changes[-1] <= tolerance:
            self.status = "converged"
        elif length := self._cycle(beta):
            self.status, self.cycle_length = "cycled", length
        elif len(self.changes) >= max_passes:
            self.status = "pass_limit"

    def describe(self) -> str:
        passes = f"{len(self.changes)} pass{'es' * (len(self.changes) != 1)}"
        if self.status == "cycled":
            return f"the last of {passes}, in a cycle of {self.cycle_length}"
        return (
            f"converged in {passes}" if self.status == "converged" else f"{passes}, not converged"
        )

    def _cycle(self, beta: float) -> int | None:
        """The least period after which each of a whole round of tables has come back.

        An oscillation that dies away at the rate beta misses its return by about 1 - beta times
        its step, so a cycle must return far more closely than that.
        """
        tables = self.surpluses
        for length in range(2, len(tables) // 2 + 1):
            close = _RECURRENCE * (1 - beta) * min(1, *self.changes[-length:])
            if all(
                distance(tables[-n], tables[-n - length]) <= close for n in range(1, length + 1)
            ):
                return length
        return None


def distance(one: Floats, other: Floats) -> float:
    """The largest move of an entry. It is infinite if one becomes feasible or infeasible."""
    if (np.isnan(one) != np.isnan(other)).any():
        return np.inf
    return float(np.nan_to_num(np.abs(one - other)).max())
