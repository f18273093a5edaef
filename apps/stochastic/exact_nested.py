"""Nested Benders decomposition in fractions, of the subtrees below the first period."""

import functools
import itertools

from mwpy_apps.common.rational_lp import MAX_WORK
from mwpy_apps.stochastic.cuts import cluster_edges
from mwpy_apps.stochastic.exact_cuts import Descent, ExactCuts, Reply, Vector, product, state_of
from mwpy_apps.stochastic.exact_program import ExactProgram
from mwpy_apps.stochastic.exact_solver import ExactSolver
from mwpy_apps.stochastic.tree import ROOT, Node

_CLUSTERS = 4  # At a node below the first period.
_WORK_PER_ENTRY = 1_000  # Of a subtree's extensive form.
_MOST_NODES, _MOST_REPLIES = 10_000, 10_000


class ExactSubtrees:
    """The cuts of each node below the first period, and a cache of its replies. All are exact."""

    def __init__(self, program: ExactProgram) -> None:
        self._program, self._solver = program, ExactSolver()
        self._whole = [program.is_whole(period) for period in range(len(program.periods))]
        self._work = MAX_WORK + _WORK_PER_ENTRY * program.subtree_size(1)
        self._cuts: dict[tuple[int, Node], ExactCuts] = {}
        # Samples repeat outcomes, and histories with the same future repeat states.
        self._reply = functools.lru_cache(_MOST_REPLIES)(self._solve)

    def evaluate(self, state: Vector, start: int, stop: int) -> Reply:
        """Of some of the second period's outcomes. Raises `Descent` or `TooMuchWork`."""
        return self._children(1, ROOT, state, start, stop)

    def _children(self, period: int, node: Node, state: Vector, start: int, stop: int) -> Reply:
        total = Reply.nothing(state)
        for chance, values, leads_to in self._program.outcomes(period, node, start, stop):
            if period == 1:
                self._solver.work_left = self._work
                if len(self._cuts) > _MOST_NODES:
                    self._cuts.clear()
            total = total.plus(self._reply(period, tuple(values), leads_to, state), state, chance)
        return total

    def _solve(self, period: int, values: tuple[float, ...], node: Node, state: Vector) -> Reply:
        program = self._program
        if self._whole[period]:
            found = self._solver.solve(period, program.subtree_lp(period, values, node), state)
            if found.status == "unbounded":
                raise Descent
            return found.reply
        lp, handed = program.period_lp(period, values), program.periods[period].handed
        fan = program.tree.fan(period + 1, node)
        cuts = self._cuts.setdefault((period, node), ExactCuts(min(fan, _CLUSTERS)))
        ranges = list(itertools.pairwise(cluster_edges(fan, cuts.count).tolist()))
        while True:
            is_bound = cuts.has_every_cluster
            found = self._solver.solve((period, node), cuts.extend(lp, handed), state)
            if found.status == "infeasible":
                return found.reply
            below = state_of(found.x, handed)
            replies = [self._children(period + 1, node, below, *some) for some in ranges]
            if Reply.impossible(below) in replies:
                return Reply.impossible(state)
            if all(reply.feasible for reply in replies):
                cost = product(lp.cost, found.x) + sum(product(one.cut, below) for one in replies)
                if found.status == "unbounded" and cost < 0:
                    raise Descent
                if is_bound and cost == found.value:
                    return found.reply
            cuts.add(below, replies)
