"""Branch-and-bound on a model's LPs: the compiled dive, and all that it leaves to Python.

A node is closed only on a proof. If the dense tableau gives none, HiGHS's simplex tries; then
HiGHS's whole solver; and then the node is split. With nothing left to split, the search fails.
"""

import math
import time
from collections.abc import Callable, Iterable

import numpy as np

from mwpy_apps.integer import dive, highs, state
from mwpy_apps.integer.box import Box
from mwpy_apps.integer.branching import INTEGRALITY_TOLERANCE
from mwpy_apps.integer.model import Floats, Found, Model, gap_tolerance
from mwpy_apps.integer.simplex import OPTIMAL, UNSOLVED
from mwpy_apps.integer.sparse_lp import SparseLp

MAX_DENSE_CELLS = 400_000
_WORK_A_CALL = 10_000_000  # A few milliseconds.
_FAILURES_FORGIVEN = 50
_SPARSE_RELIABLE_COUNT = 2
_SPARSE_TRIALS = 8
_RESCUE_SECONDS = 0.5


class Tree:
    """`accept` turns an integral x into a checked solution, after its objective, or into None."""

    def __init__(
        self,
        model: Model,
        accept: Callable[[Floats], Found | None],
        *,
        max_dense_cells: int = MAX_DENSE_CELLS,
    ) -> None:
        self.model = model
        self.cutoff = math.inf
        self.waiting: list[Box] = []  # The last is next.
        self.begun: Box | None = None  # What the dive set out from.
        self._accept = accept
        self._found: list[Found] = []
        self._scales = state.row_scales(model)
        self._program = state.make_program(model, self._scales)
        self._domain = state.make_domain(model, self._scales)
        self._answer, self._search = state.make_answer(model), state.make_search(model)
        self._counters = self._search.counters[0]
        dense = 0 < model.height * model.width <= max_dense_cells
        self._tableaus = state.make_tableaus(dense * model.height, dense * model.width)
        self._lower = self._domain.lower[: model.width]
        self._upper = self._domain.upper[: model.width]
        self._sparse_lp: SparseLp | None = None
        self._dense_failures = 0

    @property
    def dense(self) -> bool:
        return self._tableaus.cells.size > 0

    @property
    def diving(self) -> bool:
        return bool(self._counters["open"])

    @property
    def finished(self) -> bool:
        return not (self.diving or self.waiting)

    @property
    def nodes(self) -> int:
        """How many it has ever processed."""
        return int(self._counters["nodes"])

    @property
    def pseudocosts(self) -> Floats:
        """The sums of gains, then their counts, by side and column. They add up across trees."""
        return np.array([self._search.gains, self._search.counts])

    @pseudocosts.setter
    def pseudocosts(self, table: Floats) -> None:
        self._search.gains[:], self._search.counts[:] = table

    def load(self, boxes: Iterable[Box]) -> None:
        """Replace the open nodes. The first is searched first."""
        self._counters["open"], self.waiting = 0, list(boxes)[::-1]

    def unload(self) -> list[Box]:
        """Take out the open nodes that can beat the cutoff, the next one first."""
        self._spill()
        boxes, self.waiting = self.waiting[::-1], []
        return [box for box in boxes if self.is_open(box.bound)]

    def drop_dive(self) -> None:
        """For when `begun` has been closed in another way."""
        self._counters["open"] = 0

    def is_open(self, bound: float) -> bool:
        return bound < math.inf and bound <= self.model.limit(self.cutoff)

    def take_solutions(self) -> list[Found]:
        found, self._found = self._found, []
        return found

    def offer(self, x: Floats) -> float:
        """Keep x if it is a better solution. Return its objective, or inf if it is none."""
        found = self._accept(x)
        if found and found[0] < self.cutoff:
            self.cutoff = found[0]
            self._found.append(found)
        return found[0] if found else math.inf

    def advance(self, seconds: float) -> None:
        """Search for about this long, and at least one node."""
        deadline = time.monotonic() + seconds
        while not self.finished:
            if not self.diving:
                self._begin(self.waiting.pop())
            self._step(_WORK_A_CALL if seconds else 1, may_branch=True)
            if time.monotonic() >= deadline:
                break

    def relax(self, box: Box) -> tuple[Box, Floats] | None:
        """Bound and tighten one node of a finished tree, for a caller that branches by itself.

        Returns it with its LP's x, or None if it is closed or has left its parts in `waiting`.
        """
        self._begin(box)
        if self._step(1, may_branch=False) != dive.FRACTIONAL:
            return None
        return self._take_top(), self._answer.x.copy()

    def hand_to_highs(self, box: Box, seconds: float) -> bool:
        """Let HiGHS search a node, and return whether it closed it."""
        limit = self.model.limit(self.cutoff)
        options = {"time_limit": seconds, "objective_bound": limit}
        verdict = highs.solve(self.model.within(box.lower, box.upper), options)
        bound = verdict.bound
        if verdict.x is not None:
            objective = self.offer(verdict.x)
            bound = highs.bound_after_polish(verdict, self.model, objective)
        return bound >= self.cutoff - gap_tolerance(self.cutoff) or not self.is_open(bound)

    def _begin(self, box: Box) -> None:
        self.begun, self._lower[:], self._upper[:] = box, box.lower, box.upper
        domain, node = self._domain, self._search.stack[0]
        domain.redundant[:], domain.queued[:], domain.length[0] = False, True, 0
        node["variable"], node["lower"], node["upper"] = 0, -np.inf, np.inf
        node["mark"], node["distance"] = 0, 0
        node["depth"], node["bound"] = box.depth, box.bound - self.model.offset
        self._tableaus.heads[0]["height"] = -1
        self._counters["open"] = 1

    def _step(self, max_work: int, *, may_branch: bool) -> int:
        """Dive, and see to the node that it stops at."""
        event = self._dive(max_work, UNSOLVED, may_branch)
        if event == dive.INTEGRAL and self._closes_on_solution():
            return event
        if event == dive.NEEDS_LP or (event == dive.INTEGRAL and self.dense):
            event = self._solve_in_highs(may_branch)
            if event == dive.INTEGRAL and self._closes_on_solution():
                return event
        if event in (dive.NEEDS_LP, dive.INTEGRAL):
            self._rescue(self._take_top())
        elif event == dive.FULL:  # A dive this long is lost, so the best bound is next.
            self._spill()
            self.waiting.sort(key=lambda box: -box.bound)
        if self.dense and self._dense_failures > _FAILURES_FORGIVEN + self.nodes / 5:
            self._tableaus = state.make_tableaus(0, 0)
        return event

    def _dive(self, max_work: int, given: int, may_branch: bool) -> int:
        arrays = self._program, self._domain, self._tableaus, self._answer, self._search
        return dive.dive(*arrays, self._limit(), max_work, given, may_branch)

    def _limit(self) -> float:
        return float(self.model.limit(self.cutoff) - self.model.offset)

    def _closes_on_solution(self) -> bool:
        self.offer(self._answer.x)
        closed = bool(self._search.stack[self._counters["open"] - 1]["bound"] > self._limit())
        self._counters["open"] -= closed
        return closed

    def _solve_in_highs(self, may_branch: bool) -> int:
        self._dense_failures += self.dense
        self._tableaus.heads[self._counters["open"] - 1]["height"] = -1
        lp = self._sparse_lp = self._sparse_lp or SparseLp(self.model, self._scales)
        for limit in (self._limit(), math.inf):
            status = lp.solve(self._lower, self._upper, limit, self._answer)
            if status == OPTIMAL and may_branch:
                self._try_unknown_columns(lp)
            event = dive.NEEDS_LP if status == UNSOLVED else self._dive(0, status, may_branch)
            if event != dive.NEEDS_LP:
                break
            lp.forget_basis()
        return event

    def _try_unknown_columns(self, lp: SparseLp) -> None:
        x, search = self._answer.x, self._search
        down = x - np.floor(x)
        distance = np.minimum(down, 1 - down) * self._program.integer
        unknown = search.counts.min(axis=0) < _SPARSE_RELIABLE_COUNT
        columns = np.flatnonzero(unknown & (distance > INTEGRALITY_TOLERANCE))
        if len(columns):
            columns = columns[np.argsort(-distance[columns])[:_SPARSE_TRIALS]]
            gains = np.transpose(lp.trials(columns.tolist(), x, self._limit()))
            search.gains[:, columns] += gains / [down[columns], 1 - down[columns]]
            search.counts[:, columns] += 1

    def _rescue(self, box: Box) -> None:
        free = np.flatnonzero(self._program.integer & (box.lower < box.upper))
        if self.hand_to_highs(box, _RESCUE_SECONDS if len(free) else math.inf):
            return
        if not len(free):
            raise ArithmeticError("HiGHS cannot solve a node's LP accurately; rescale the model")
        x = np.nan_to_num(self._answer.x).clip(box.lower, box.upper)
        column = free[np.abs(x - np.rint(x))[free].argmax()]
        self.waiting += box.halves(column, min(np.floor(x[column]), box.upper[column] - 1))

    def _take_top(self) -> Box:
        """Remove the node in hand, and return it with what has been learnt of it."""
        self._counters["open"] -= 1
        return self._box(self._counters["open"], self._lower.copy(), self._upper.copy())

    def _spill(self) -> None:
        """Move the stack to `waiting`, by going back along the trail."""
        domain, boxes = self._domain, []
        lower, upper, length = domain.lower.copy(), domain.upper.copy(), domain.length[0]
        for slot in reversed(range(self._counters["open"])):
            node = self._search.stack[slot]
            changes, length = domain.trail[node["mark"] : length], node["mark"]
            np.minimum.at(lower, changes["variable"], changes["lower"])
            np.maximum.at(upper, changes["variable"], changes["upper"])
            width, column = self.model.width, node["variable"]
            box = self._box(slot, lower[:width].copy(), upper[:width].copy())
            box.lower[column] = max(box.lower[column], node["lower"])
            box.upper[column] = min(box.upper[column], node["upper"])
            if box.lower[column] <= box.upper[column]:
                boxes.append(box)
        self._counters["open"] = 0
        self.waiting += reversed(boxes)

    def _box(self, slot: int, lower: Floats, upper: Floats) -> Box:
        node = self._search.stack[slot]
        return Box(float(node["bound"]) + self.model.offset, int(node["depth"]), lower, upper)
