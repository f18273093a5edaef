"""Cuts: linear functions of the state that a node hands on."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from mwpy_apps.stochastic.program import Array
from mwpy_apps.stochastic.tolerances import CANCELLATION, FEASIBILITY_SHARE, ROUNDING

FEASIBILITY = -1  # In place of a cluster: the function must not be positive.


class Evaluation(NamedTuple):
    """What some clusters of a node's outcomes gave at one state, a row each.

    A feasible cluster has the cost of a policy, and a cut: both weighted by probability. An
    infeasible one has an infinite cost, and a feasibility cut.
    """

    clusters: Array
    costs: Array
    heights: Array  # Of the cuts, at the state.
    slopes: Array


def cluster_edges(outcomes: int, clusters: int) -> Array:
    return np.arange(clusters + 1) * outcomes // clusters


@dataclasses.dataclass(eq=False)
class Cuts:
    """The model of a node's future: the sum, over its clusters, of the highest cut."""

    count: int  # Of clusters.
    clusters: Array
    constants: Array
    slopes: Array
    last_used: Array  # The reading of `clock` when each was made or last binding.
    clock: int = 0  # Counts solves.
    basis: Any = None  # Lets a program that has served another node go on where it was.

    @classmethod
    def none(cls, count: int, width: int) -> "Cuts":
        return cls(count, np.zeros(0, int), np.zeros(0), np.zeros((0, width)), np.zeros(0, int))

    def __len__(self) -> int:
        return len(self.clusters)

    def heights(self, state: Array) -> Array:
        """By cluster, with -inf for one with no cut. The last is that of the feasibility cuts."""
        heights = np.full(self.count + 1, -np.inf)
        np.maximum.at(heights, self.clusters, self.constants + self.slopes @ state)
        return heights

    def add(self, state: Array, found: Evaluation) -> int:
        """Keep the cuts that raise the model at the state, and return how many."""
        clusters = np.where(np.isinf(found.costs), FEASIBILITY, found.clusters)
        lost = CANCELLATION * (abs(found.slopes) @ abs(state))  # In working out the constant.
        rounding = ROUNDING * abs(found.heights) + CANCELLATION + 2 * lost
        new = found.heights > self.heights(state)[clusters] + rounding
        if new.any():
            self.clusters = np.append(self.clusters, clusters[new])
            lost[clusters == FEASIBILITY] *= FEASIBILITY_SHARE
            constants = found.heights - found.slopes @ state - lost
            self.constants = np.append(self.constants, constants[new])
            self.slopes = np.concatenate([self.slopes, found.slopes[new]])
            self.last_used = np.append(self.last_used, np.full(new.sum(), self.clock))
        return int(new.sum())

    def blend(self, duals: Array) -> tuple[float, Array, float, Array]:
        """One linear function under the model, wherever the feasibility cuts hold: its constant,
        its slope, and the sizes of the terms in each.
        """
        weights, priced = np.maximum(duals, 0), self.clusters != FEASIBILITY
        totals = np.bincount(self.clusters[priced], weights[priced])[self.clusters[priced]]
        if not totals.all():
            return -np.inf, np.zeros(self.slopes.shape[1]), 0, np.zeros(self.slopes.shape[1])
        weights[priced] /= totals
        used = np.flatnonzero(weights)
        weights, constants, slopes = weights[used], self.constants[used], self.slopes[used]
        constant, size = float(weights @ constants), float(weights @ abs(constants))
        return constant, weights @ slopes, size, weights @ abs(slopes)

    def keep(self, kept: Array) -> None:
        self.clusters, self.constants = self.clusters[kept], self.constants[kept]
        self.slopes, self.last_used = self.slopes[kept], self.last_used[kept]

    def pack(self) -> list[Any]:
        return [self.count, self.clusters, self.constants, self.slopes, self.last_used, self.clock]
