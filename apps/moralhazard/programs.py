"""The five linear programs, written out. `--method lp` solves exactly what is here.

Each stage reads one table, and differs between grid points only in its targets:

    stage                    reads                                      targets
    1  rewards               S on W x W                                 v1, v2
    2  relative performance  S1 on V x V                                r1, r2
    3  group (one a weight)  S1 on V x V                                s
    4  lottery over groups   u1, u2 and s, each on M x levels           r1, r2
    5  regime choice         max(S2, S4) and the group flag, on R x R   w1, w2
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mwpy_apps.moralhazard.model import Floats, Integers, Model

TOLERANCE = 1e-9  # Of feasibility, and of the reduced costs and multipliers that count as zero.


@dataclass(frozen=True, eq=False)
class Program:
    """Maximize gain @ x over x >= 0, where rows @ x is equal to, or at least, the right side.

    The first rows are the targets. Among the optima, the one with tie @ x nearest zero is taken.
    """

    gain: Floats
    rows: Floats
    right: Floats
    equalities: int  # The rows after these are inequalities.
    labels: dict[str, Floats]  # What each column stands for.
    tie: Floats | None = None
    lotteries: int = 1  # The sum of a feasible x.


def lottery(
    gain: Floats,
    *,
    targets: Sequence[Floats],
    labels: dict[str, Floats],
    zero: Sequence[Floats] = (),
    nonnegative: Sequence[Floats] = (),
    tie: Floats | None = None,
) -> Program:
    """Maximize E[gain] over probabilities, with each other row's expectation as its name says."""
    rows = np.array([*targets, np.ones_like(gain), *zero, *nonnegative])
    right = np.zeros(len(rows))
    right[len(targets)] = 1
    return Program(gain, rows, right, len(rows) - len(nonnegative), labels, tie)


class Cells(NamedTuple):
    """The feasible cells of a table: each agent's utility, and the principal's surplus."""

    first: Floats
    second: Floats
    surplus: Floats

    @classmethod
    def of(cls, grid: Floats, table: Floats) -> "Cells":
        i, j = np.nonzero(~np.isnan(table))
        return cls(grid[i], grid[j], table[i, j])


def stated(model: Model, stage: int, table: Floats, row: int) -> Program:
    """The program of one row of a stage's grid. Only stage 3's depends on the row."""
    match stage:
        case 1:
            return rewards(model, Cells.of(model.W, table))
        case 2:
            return relative_performance(model, Cells.of(model.V, table))
        case 3:
            return group(model, Cells.of(model.V, table), model.M[row])
        case 4:
            return group_lottery(model, table)
        case _:
            return regime_choice(model, table)


def targets(model: Model, stage: int, table: Floats, row: int) -> Floats:
    """The targets of each grid point in a row."""
    if stage == 3:
        return model.surplus_grid(table)[:, None]
    grid = model.promises(stage)
    return np.column_stack([np.full(len(grid), grid[row]), grid])


def rewards(model: Model, future: Cells) -> Program:
    """Stage 1. A column is (c1, c2, w1, w2)."""
    i, j, cell = _every(len(model.C), len(model.C), len(future.surplus))
    c1, c2, w1, w2 = model.C[i], model.C[j], future.first[cell], future.second[cell]
    return lottery(
        model.beta * future.surplus[cell] - c1 - c2,
        targets=[model.utility(c1) + model.beta * w1, model.utility(c2) + model.beta * w2],
        labels={"c1": c1, "c2": c2, "w1": w1, "w2": w2},
    )


class _Production:
    """The columns (e, q, v) that stages 2 and 3 share. Agents are 0 and 1 here."""

    def __init__(self, model: Model, interim: Cells) -> None:
        self.model = model
        self.e, self.q, cell = _every(4, 4, len(interim.surplus))
        self.v = interim.first[cell], interim.second[cell]
        self.u = [self.v[i] + model.effort_utility[own(self.e, i)] for i in (0, 1)]
        self.y = model.pair_outputs[self.q] + interim.surplus[cell]
        self.labels = {
            **{f"e{i + 1}": own(self.e, i).astype(float) for i in (0, 1)},
            **{f"q{i + 1}": model.outputs[own(self.q, i)] for i in (0, 1)},
            **{f"v{i + 1}": self.v[i] for i in (0, 1)},
        }

    def mother_nature(self) -> list[Floats]:
        """Given the efforts, outputs must fall as the technology says."""
        return [
            (self.e == e) * ((self.q == q) - self.model.technology[e, q])
            for e, q in itertools.product(range(4), repeat=2)
        ]

    def loss(self, agent: int, d: Integers) -> Floats:
        """What an agent loses if the efforts d replace the recommended ones."""
        p, h = self.model.technology, self.model.effort_utility
        likelihood_ratio = p[d, self.q] / p[self.e, self.q]
        return np.asarray(self.u[agent] - likelihood_ratio * (self.v[agent] + h[own(d, agent)]))


def relative_performance(model: Model, interim: Cells) -> Program:
    """Stage 2. Neither agent gains by switching effort alone, whichever was recommended."""
    columns = _Production(model, interim)
    return lottery(
        columns.y - model.kappa,
        targets=columns.u,
        zero=columns.mother_nature(),
        nonnegative=[
            (own(columns.e, agent) == told) * columns.loss(agent, columns.e ^ switch)
            for agent, switch in enumerate((0b10, 0b01))
            for told in (0, 1)
        ],
        labels=columns.labels,
    )


def group(model: Model, interim: Cells, mu: float) -> Program:
    """Stage 3. The group, weighing its members by mu, gains by no joint change of efforts."""
    columns = _Production(model, interim)
    others = [columns.e ^ switch for switch in (0b01, 0b10, 0b11)]
    losses = [mu * columns.loss(0, d) + (1 - mu) * columns.loss(1, d) for d in others]
    return lottery(
        mu * columns.u[0] + (1 - mu) * columns.u[1],
        targets=[columns.y],
        zero=columns.mother_nature(),
        nonnegative=[(columns.e == told) * loss for told in range(4) for loss in losses],
        tie=columns.u[0] - columns.u[1],
        labels=columns.labels,
    )


def group_lottery(model: Model, groups: Floats) -> Program:
    """Stage 4. A column is a weight and a surplus level."""
    weight, level = np.nonzero(~np.isnan(groups[0]))
    u1, u2, s = groups[:, weight, level]
    return lottery(s, targets=[u1, u2], labels={"mu": model.M[weight], "s": s})


def regime_choice(model: Model, regimes: Floats) -> Program:
    """Stage 5. A column is a pair of utilities, in the regime that delivers it more cheaply."""
    r1, r2, surplus = Cells.of(model.R, regimes[0])
    in_group = regimes[1][~np.isnan(regimes[0])]
    labels = {"group": in_group, "r1": r1, "r2": r2}
    return lottery(surplus, targets=[r1, r2], tie=in_group, labels=labels)


def own(pairs: Integers, agent: int) -> Integers:
    """An agent's half of each pair: 0 for low, and 1 for high."""
    return pairs >> (1 - agent) & 1


def _every(*sizes: int) -> Integers:
    return np.indices(sizes).reshape(len(sizes), -1)
