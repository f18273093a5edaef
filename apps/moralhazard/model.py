"""The model's parameters and grids, and what follows from them in closed form.

Pairs of efforts and of outputs are numbered ll, lh, hl, hh, with agent 1 first. In a table, NaN
marks a cell whose program is infeasible.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Model:
    beta: float
    gamma: float
    kappa: float
    effort_utility: Floats  # h(low), h(high).
    outputs: Floats  # Low, high.
    technology: Floats  # p(q|e), as [e, q].
    C: Floats  # Consumption.
    W: Floats  # Promised utility.
    V: Floats  # Interim utility, once output is known.
    R: Floats  # Utility within a regime.
    M: Floats  # Agent 1's Pareto weight in a group.
    surplus_levels: int
    units: tuple[float, ...] = 1.0, 1.0  # Of utility and of goods, in those of the configuration.

    def utility(self, consumption: Floats) -> Floats:
        utility, goods = self.units
        return np.asarray((goods * consumption) ** self.gamma / self.gamma / utility)

    @property
    def pair_outputs(self) -> Floats:
        """q1 + q2 for each pair of outputs."""
        return np.add.outer(self.outputs, self.outputs).ravel()

    @property
    def mean_outputs(self) -> Floats:
        """E[q1 + q2] for each pair of efforts."""
        return self.technology @ self.pair_outputs

    def idle_surplus(self) -> Floats:
        """The surplus on W x W from low effort and constant consumption for ever."""
        owed = np.maximum(0, (1 - self.beta) * self.W - self.effort_utility[0])
        consumption = (self.gamma * owed) ** (1 / self.gamma)
        surplus: Floats = self.mean_outputs[0] - np.add.outer(consumption, consumption)
        return surplus / (1 - self.beta)

    def surplus_grid(self, stage1: Floats) -> Floats:
        """The surpluses that a group may be asked for: midpoints across all that it could give."""
        if np.isnan(stage1).all():
            return np.full(self.surplus_levels, np.nan)
        low = np.nanmin(stage1) + self.mean_outputs.min()
        high = np.nanmax(stage1) + self.mean_outputs.max()
        shares = (np.arange(self.surplus_levels) + 0.5) / self.surplus_levels
        return np.asarray(low + shares * (high - low))

    def shape(self, stage: int) -> tuple[int, int]:
        """The grid points of a stage, as rows and columns."""
        if stage == 3:
            return len(self.M), self.surplus_levels
        return (len(self.promises(stage)),) * 2

    def promises(self, stage: int) -> Floats:
        """The grid of the utilities that a stage other than 3 must deliver."""
        return {1: self.V, 2: self.R, 4: self.R, 5: self.W}[stage]


def plain(table: Any) -> Any:
    """A number or an array as JSON holds it, with None for NaN."""
    return np.where(np.isnan(table), np.array(None), table).tolist()
