"""Nested Benders decomposition of the subtrees below the first period. With two periods, each is
a leaf.
"""

from collections import OrderedDict

import numpy as np

from mwpy_apps.stochastic.cuts import Cuts, Evaluation, cluster_edges
from mwpy_apps.stochastic.highs import Infeasible, Optimum, StageLp
from mwpy_apps.stochastic.leaves import Answers, Leaves
from mwpy_apps.stochastic.program import Array, Program
from mwpy_apps.stochastic.stage import Columns, Stage
from mwpy_apps.stochastic.tolerances import REACH, Undecided
from mwpy_apps.stochastic.tree import ROOT, Node, Outcomes, Tree

BATCH_ENTRIES = 100_000  # Outcomes times columns, in memory at once.
_CLUSTERS = 16  # At a node below the first period.
_IDLE_SOLVES = 100
_MOST_NODES = 50_000  # Whose cuts are kept from one subtree to the next.


class Subtrees:
    """The cuts below the first period stay here. They save time, and can be made again."""

    def __init__(self, program: Program, tree: Tree, costless: bool) -> None:
        self._tree, self._last = tree, program.periods - 1
        self._stages = {t: Stage(program, t, costless) for t in range(1, program.periods)}
        self._programs = {t: StageLp(self._stages[t], _CLUSTERS) for t in range(1, self._last)}
        self._leaves = Leaves(self._stages[self._last])
        self._cuts: OrderedDict[tuple[int, Node], Cuts] = OrderedDict()
        self._cuts_made = 0
        self._tolerance = 0.0

    def evaluate(
        self, state: Array, edges: Array, tolerance: float = 0, bases: Array | None = None
    ) -> Evaluation:
        """Evaluate the second period's outcomes in clusters, which are numbered from 0.

        Each outcome's cost and cut come within `tolerance` of each other, if rounding allows.
        """
        self._tolerance = tolerance
        return self._children(1, ROOT, state, edges, bases)

    def _children(
        self, period: int, node: Node, state: Array, edges: Array, bases: Array | None = None
    ) -> Evaluation:
        count, first, end = len(edges) - 1, int(edges[0]), int(edges[-1])
        totals, worst = np.zeros((2, count, len(state) + 2))
        batch = max(BATCH_ENTRIES // self._stages[period].width, 1)
        for start in range(first, end, batch):
            stop = min(start + batch, end)
            outcomes = self._tree.outcomes(period, node, start, stop)
            if period < self._last:
                found = self._branches(period, state, outcomes)
            else:
                known = None if bases is None else bases[start - first : stop - first]
                found = self._leaves.solve(state, outcomes.values, known)
            clusters = edges.searchsorted(np.arange(start, stop), side="right") - 1
            rows, infeasible = np.column_stack(found), np.isinf(found.costs)
            for outcome in np.flatnonzero(infeasible):
                if found.heights[outcome] > worst[clusters[outcome], 1]:
                    worst[clusters[outcome]] = rows[outcome]
            rows[infeasible] = 0
            present, starts = np.unique(clusters, return_index=True)
            totals[present] += np.add.reduceat(rows * outcomes.probabilities[:, None], starts)
        rows = np.where(np.isinf(worst[:, :1]), worst, totals)
        return Evaluation(np.arange(count), rows[:, 0], rows[:, 1], rows[:, 2:])

    def _branches(self, period: int, state: Array, outcomes: Outcomes) -> Answers:
        columns = self._stages[period].columns(state, outcomes.values)
        visit = self._converge if period == 1 else self._pass
        visits = [
            visit(period, outcomes.node(outcome), columns.of(outcome))
            for outcome in range(len(outcomes.values))
        ]
        return Answers(
            np.array([cost for cost, _ in visits]),
            np.array([found.value for _, found in visits]),
            np.array([found.slope for _, found in visits]),
        )

    def _converge(
        self, period: int, node: Node, columns: Columns
    ) -> tuple[float, Optimum | Infeasible]:
        self._forget()
        best = np.inf
        while True:
            made = self._cuts_made
            cost, found = self._pass(period, node, columns)
            best = min(best, cost)
            if isinstance(found, Infeasible):
                return np.inf, found
            if best - found.value <= self._tolerance or made == self._cuts_made:
                return best, found

    def _pass(
        self, period: int, node: Node, columns: Columns
    ) -> tuple[float, Optimum | Infeasible]:
        """Go down a subtree and back, as often as it takes to get a policy and a bound.

        `node` is what the period's outcome, whose data are `columns`, leads to.
        """
        stage, lp = self._stages[period], self._programs[period]
        cuts = self._cuts_of(period, node)
        edges = cluster_edges(self._tree.fan(period + 1, node), cuts.count)
        lp.use(cuts)
        lp.set(columns)
        found, radius = lp.solve_unless_unbounded(), 1.0
        while not isinstance(found, Infeasible):
            chosen = found
            if chosen is None:
                chosen, radius = self._solve_boxed(lp, columns, radius)
            x, made = chosen.x, self._cuts_made
            below = self._children(period + 1, node, x[stage.handed], edges)
            cost = float(columns.cost @ x + below.costs.sum())
            if added := cuts.add(x[stage.handed], below):
                self._cuts_made += added
                found = lp.solve_unless_unbounded()
            if isinstance(found, Optimum) and cost < np.inf:
                return cost, found
            if made == self._cuts_made:
                if found is not None:
                    raise Undecided("a feasibility cut does not cut")
                radius *= 10
        return np.inf, found

    def _solve_boxed(self, lp: StageLp, columns: Columns, radius: float) -> tuple[Optimum, float]:
        """A model with no minimum needs cuts from further out."""
        own = np.r_[lp.stage.own]
        centre = np.clip(0, columns.lower[own], columns.upper[own])
        while radius <= REACH:
            if isinstance(found := lp.solve_within(centre, radius, own), Optimum):
                return found, radius
            radius *= 10
        raise Undecided("a period's cost falls without end")

    def _cuts_of(self, period: int, node: Node) -> Cuts:
        if (period, node) not in self._cuts:
            count = min(self._tree.fan(period + 1, node), _CLUSTERS)
            self._cuts[period, node] = Cuts.none(count, len(self._stages[period].handed))
        self._cuts.move_to_end((period, node))
        return self._cuts[period, node]

    def _forget(self) -> None:
        """Only between subtrees, since one converges because its cuts accumulate."""
        while len(self._cuts) > _MOST_NODES:
            self._cuts.popitem(last=False)
        for lp in self._programs.values():
            lp.delete_idle_cuts(lp.cuts.clock - _IDLE_SOLVES)
