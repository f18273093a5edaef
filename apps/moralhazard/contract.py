"""The optimal contract at one promise: the five stages' lotteries, multiplied out."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mwpy_apps.moralhazard import highs, programs
from mwpy_apps.moralhazard.iteration import Pass
from mwpy_apps.moralhazard.marginals import separate_rewards
from mwpy_apps.moralhazard.units import Units

COLUMNS = (
    *("probability", "regime", "r1", "r2", "mu", "s"),
    *("e1", "e2", "q1", "q2", "v1", "v2", "c1", "c2", "w1", "w2"),
)
_NEGLIGIBLE = 1e-12

Draws = list[tuple[float, dict[str, float]]]


def middle_promise(done: Pass) -> tuple[float, float] | None:
    """The feasible grid point nearest the middle of W x W."""
    grid = done.model.W
    first, second, _ = programs.Cells.of(grid, done.optima(5))
    if not len(first):
        return None
    middle = (grid[0] + grid[-1]) / 2
    nearest = np.hypot(first - middle, second - middle).round(9).argmin()
    return float(first[nearest]), float(second[nearest])


class Contracts:
    """Solves again the few programs that a promise leads to, this time for their lotteries."""

    def __init__(self, done: Pass, method: str) -> None:
        self._pass, self._method, self._units = done, method, Units.of(done.model)
        self._solver = functools.cache(self._make_solver)

    def at(self, w1: float, w2: float) -> tuple[float, list[dict[str, Any]]] | None:
        """The principal's surplus and every outcome of the period, or None if it is infeasible."""
        units = self._units
        w1, w2 = w1 / units.utility, w2 / units.utility
        surplus, _ = self._solver(5, 0).values(np.array([w1, w2]))
        if np.isnan(surplus):
            return None
        rewards = functools.cache(self._rewards)
        outcomes: list[dict[str, Any]] = [
            {"probability": p * p_work * p_reward, **cell, **work, **reward}
            for p, cell in self._draw(5, w1, w2)
            for p_work, work in self._work(cell)
            for p_reward, reward in rewards(work["v1"], work["v2"])
        ]
        for outcome in outcomes:
            outcome |= {name: value * units.of_label(name) for name, value in outcome.items()}
            outcome["regime"] = "group" if outcome.pop("group") else "relative"
            outcome["e1"], outcome["e2"] = (("low", "high")[int(outcome[e])] for e in ("e1", "e2"))
        return surplus * units.goods, outcomes

    def _work(self, cell: dict[str, float]) -> Iterator[tuple[float, dict[str, float]]]:
        if not cell["group"]:
            yield from self._draw(2, cell["r1"], cell["r2"])
            return
        for p, group in self._draw(4, cell["r1"], cell["r2"]):
            row = int(self._pass.model.M.searchsorted(group["mu"]))
            for p_work, work in self._draw(3, group["s"], row=row):
                yield p * p_work, group | work

    def _rewards(self, v1: float, v2: float) -> Draws:
        """Marginal lotteries are drawn independently. The stated program has only one."""
        marginals: dict[tuple[str, ...], Draws] = {}
        for p, labels in self._draw(1, v1, v2):
            marginals.setdefault(tuple(labels), []).append((p, labels))
        return [
            (math.prod(p for p, _ in draws), {k: v for _, part in draws for k, v in part.items()})
            for draws in itertools.product(*marginals.values())
        ]

    def _draw(self, stage: int, *targets: float, row: int = 0) -> Draws:
        solver = self._solver(stage, row)
        solution = solver.solve(np.array(targets))
        if solution is None:
            raise ArithmeticError(f"stage {stage} is feasible at {targets}, but not for HiGHS")
        labels, x = solver.program.labels, solution.probabilities
        return [
            (float(x[j]), {name: float(v[j]) for name, v in labels.items() if not np.isnan(v[j])})
            for j in np.flatnonzero(x > _NEGLIGIBLE)
        ]

    def _make_solver(self, stage: int, row: int) -> highs.Solver:
        model = self._units.model(self._pass.model)
        table = self._pass.table_for(stage) / self._units.of_table(stage)
        if stage == 1 and self._method == "structured":
            return highs.Solver(separate_rewards(model, programs.Cells.of(model.W, table)))
        return highs.Solver(programs.stated(model, stage, table, row))
