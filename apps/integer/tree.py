"""Branch-and-bound on a model's LPs: the compiled dive, and all that it leaves to Python.

A node is closed only on a proof. If the dive's LP gives none, HiGHS's simplex tries, then its basis
with refined multipliers, and then the simplex method in exact arithmetic. If that is too much work
the node is split, and with nothing left to split it stays undecided.
"""

import math
import time
from collections.abc import Callable, Iterable

import numpy as np

from mwpy_apps.common.rational_lp import MAX_WORK, TooMuchWork
from mwpy_apps.integer import dive, highs, state, trust
from mwpy_apps.integer.box import Box
from mwpy_apps.integer.branching import INTEGRALITY_TOLERANCE
from mwpy_apps.integer.exact import ExactModel, as_floats, float_below
from mwpy_apps.integer.model import EXACT_INTEGERS, Floats, Found, Model
from mwpy_apps.integer.refinement import Refiner
from mwpy_apps.integer.simplex import OPTIMAL, UNSOLVED
from mwpy_apps.integer.sparse_lp import SparseLp
from mwpy_apps.integer.tightening import implied_bounds

MAX_DENSE_CELLS = 400_000
MAX_REVISED_ROWS = 20_000
_WORK_A_CALL = 10_000_000  # A few milliseconds.
_FAILURES_FORGIVEN, _ENTRIES_FORGIVEN = 50, 100_000  # In all the LPs that have failed.
_SPARSE_RELIABLE_COUNT = 2
_SPARSE_TRIALS = 8
_RESCUE_SECONDS = 0.5
_ENTRIES_TO_REFINE = 1000  # With fewer, the exact simplex is as quick.
_LEAST_LEAK, _NARROW, _TIE = 1e-12, 1000, 1e-7
_EXACT_WORK_BEFORE_SPLITTING = 500_000


class Tree:
    """`accept` turns an integral x into a checked solution, after its objective, or into None.

    `believed` says that the model came from one on which HiGHS is believed.
    """

    def __init__(
        self,
        model: Model,
        accept: Callable[[Floats], Found | None],
        *,
        believed: bool = False,
        max_dense_cells: int = MAX_DENSE_CELLS,
        max_revised_rows: int = MAX_REVISED_ROWS,
    ) -> None:
        self.model = model
        self.cutoff = math.inf
        self.waiting: list[Box] = []  # The last is next.
        self.begun: Box | None = None  # What the dive set out from.
        self.undecided = math.inf  # The least bound of the nodes that it gave up since `load`.
        self.takes_over: Callable[[Box], bool] = lambda box: False
        """A caller's own way with a waiting node. It returns whether it has seen to it."""
        self.at_step: Callable[[], object] = bool  # It may raise, to end a long LP.
        self._accept, self._believed, self._exact = accept, believed, ExactModel(model)
        self._implied_by: float | None = None  # The cutoff behind the program's implied bounds.
        self._found: list[Found] = []
        self._scales = state.row_scales(model)
        self._program = state.make_program(model, self._scales, believed)
        self._domain = state.make_domain(model, self._scales)
        self._answer, self._search = state.make_answer(model), state.make_search(model)
        self._counters = self._search.counters[0]
        dense = 0 < model.height * model.width <= max_dense_cells
        self._tableaus = state.make_tableaus(dense * model.height, dense * model.width)
        revised = not dense and 0 < model.height <= max_revised_rows
        self._revised = state.make_revised(model) if revised else None
        self._lower = self._domain.lower[: model.width]
        self._upper = self._domain.upper[: model.width]
        self._sparse_lp: SparseLp | None = None
        self._refiner: Refiner | None = None
        self._lp_failures, self._proves = 0, True

    @property
    def has_own_lp(self) -> bool:
        return self._tableaus.cells.size > 0 or self._revised is not None

    @property
    def diving(self) -> bool:
        return bool(self._counters["open"])

    @property
    def in_lp(self) -> bool:
        """Whether it has paused in the middle of a node's LP."""
        return self.diving and bool(self._counters["in_lp"])

    @property
    def last_point(self) -> Floats:
        return np.nan_to_num(self._answer.x)

    @property
    def binding_rows(self) -> state.Flags:
        """Those with a multiplier in the last LP."""
        return np.asarray(self._answer.multipliers != 0)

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

    def learn_from(self, other: "Tree") -> None:
        """Take the pseudocosts of another tree of the same model, if it has more."""
        if other._search.counts.sum() > self._search.counts.sum():
            self.pseudocosts = other.pseudocosts

    def load(self, boxes: Iterable[Box], *, proves: bool = True, rounds_up: bool = False) -> None:
        """Replace the open nodes. The first is searched first.

        A search that `proves` nothing drops the nodes on which floating point fails.
        Branching that `rounds_up` the largest fraction soon comes to a solution, but seldom ends.
        """
        self._proves, self._counters["rounds_up"] = proves, rounds_up
        self._counters["open"], self.waiting = 0, list(boxes)[::-1]
        self.undecided = math.inf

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
        if found := self._accept(x):
            self.keep(found)
        return found[0] if found else math.inf

    def keep(self, found: Found) -> None:
        if found[0] < self.cutoff:
            self.cutoff = found[0]
            self._found.append(found)

    def advance(self, seconds: float) -> None:
        """Search for about this long, and at least one node."""
        deadline = time.monotonic() + seconds
        while not self.finished:
            if self.diving:
                self._step(_WORK_A_CALL if seconds else 1, may_branch=True)
            elif not self.takes_over(box := self.waiting.pop()):
                self._begin(box)
                continue
            if time.monotonic() >= deadline:
                break

    def relax(self, box: Box) -> tuple[Box, Floats] | None:
        """Bound and tighten one node of a finished tree, for a caller that branches by itself.

        Returns it with its LP's x, or None if it is closed or has left its parts in `waiting`.
        """
        self._begin(box)
        event = self._step(1, may_branch=False)
        while self.in_lp:
            event = self._step(1, may_branch=False)
        if event != dive.FRACTIONAL:
            return None
        return self._take_top(), self._answer.x.copy()

    def split(self, box: Box) -> tuple[Box, Box] | None:
        """Process one node of a tree that is not diving, and return its lower and upper half.

        Returns None if it is closed, or is left to the dive, or has left its parts in `waiting`.
        """
        self._begin(box)
        self._step(1, may_branch=True)
        if self._counters["open"] != 2:
            return None
        sides, before = self._search.stack["side"][:2].tolist(), len(self.waiting)
        self._spill()
        if len(self.waiting) != before + 2:
            return None
        halves = dict(zip(sides, self.waiting[before:], strict=True))
        del self.waiting[before:]
        return halves[state.DOWN], halves[state.UP]

    def take_best_next(self) -> None:
        """Leave the dive for the open node with the least bound."""
        self._spill()
        self.waiting.sort(key=lambda box: -box.bound)

    def hand_to_highs(self, box: Box, seconds: float) -> bool:
        """Let HiGHS search a node. Return whether it closed it, and may be believed."""
        part = self.model.within(box.lower, box.upper)
        believed = part if self._believed else trust.believable(part, self.cutoff)
        options = {"time_limit": seconds, "objective_bound": self._limit()}
        verdict = highs.solve(believed or trust.for_proposals(part, self.cutoff), options)
        if verdict.x is not None:
            self.offer(verdict.x)
        return believed is not None and not self.is_open(verdict.bound)

    def _begin(self, box: Box) -> None:
        self.begun, self._lower[:], self._upper[:] = box, box.lower, box.upper
        domain, node = self._domain, self._search.stack[0]
        domain.redundant[:], domain.queued[:], domain.length[0] = False, True, 0
        node["variable"], node["lower"], node["upper"] = 0, -np.inf, np.inf
        node["mark"], node["distance"] = 0, 0
        node["depth"], node["bound"] = box.depth, _sum_below(box.bound, -self.model.offset)
        self._tableaus.heads[0]["height"] = -1
        if self._revised is not None:
            self._revised.saved_heads[0]["generation"] = -1
        self._counters["open"], self._counters["in_lp"] = 1, 0

    def _step(self, max_work: int, *, may_branch: bool) -> int:
        """Dive, and see to the node that it stops at."""
        self.at_step()
        event = self._dive(max_work, UNSOLVED, may_branch)
        if event == dive.INTEGRAL and self._settles_integral():
            return event
        if event == dive.NEEDS_LP or (event == dive.INTEGRAL and self.has_own_lp):
            event = self._solve_in_highs(may_branch)
            if event == dive.INTEGRAL and self._settles_integral():
                return event
        if event in (dive.NEEDS_LP, dive.INTEGRAL):
            box = self._take_top()
            if self._proves:
                self._rescue(box)
        elif event == dive.FULL:  # A dive this long is lost, so the best bound is next.
            self.take_best_next()
        forgiven = min(_FAILURES_FORGIVEN, 2 + _ENTRIES_FORGIVEN // (1 + len(self.model.values)))
        if self.has_own_lp and self._lp_failures > forgiven + self.nodes / 5:
            self._tableaus, self._revised = state.make_tableaus(0, 0), None
        return event

    def _dive(self, max_work: int, given: int, may_branch: bool) -> int:
        if self._implied_by != self.cutoff:
            self._implied_by, program = self.cutoff, self._program
            bounds = implied_bounds(self.model, self.cutoff)
            program.implied_lower[:], program.implied_upper[:] = bounds
        arrays = self._program, self._domain, self._tableaus, self._revised, self._answer
        return dive.dive(*arrays, self._search, self._limit(), max_work, given, may_branch)

    def _limit(self) -> float:
        return float(self.model.limit(self.cutoff) - self.model.offset)

    def _settles_integral(self) -> bool:
        """A point that only ties with the cutoff is not worth completing until it has no leak."""
        estimate = self._search.stack[self._counters["open"] - 1]["estimate"]
        if estimate > self._limit() - _TIE * abs(estimate) and self._splits_on_leak():
            return True
        return self._closes_on_solution() or self._splits_on_leak()

    def _closes_on_solution(self) -> bool:
        self.offer(self._answer.x)
        closed = bool(self._search.stack[self._counters["open"] - 1]["bound"] > self._limit())
        self._counters["open"] -= closed
        return closed

    def _splits_on_leak(self) -> bool:
        """The LP may owe its value to an integer column that is only nearly whole."""
        x = self._answer.x.clip(self._lower, self._upper)
        misses = np.abs(x - np.rint(x)) * (
            self._program.integer & (self._upper <= self._lower + _NARROW)
        )
        if not misses.max() > _LEAST_LEAK:
            return False
        column = int(misses.argmax())
        self.waiting += self._take_top().halves(column, np.floor(x[column]))
        return True

    def _solve_in_highs(self, may_branch: bool) -> int:
        self._lp_failures += self.has_own_lp
        self._tableaus.heads[self._counters["open"] - 1]["height"] = -1
        try:
            lp = self._sparse_lp = self._sparse_lp or SparseLp(self.model, self._scales)
        except ArithmeticError:
            return dive.NEEDS_LP
        for attempt, limit in enumerate([self._limit(), math.inf]):
            if attempt:
                lp.forget_basis()
            status = lp.solve(self._lower, self._upper, limit, self._answer)
            if status == OPTIMAL and may_branch:
                self._try_unknown_columns(lp)
            event = dive.NEEDS_LP if status == UNSOLVED else self._dive(0, status, may_branch)
            if event != dive.NEEDS_LP:
                break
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
        """See to a node on which floating point has failed."""
        x = np.nan_to_num(self._answer.x).clip(box.lower, box.upper)
        free = self._program.integer & (box.lower < box.upper) & (np.abs(x) < EXACT_INTEGERS)
        if not self.is_open(self._refined_bound(box)):
            return
        if self._believed and self.hand_to_highs(box, _RESCUE_SECONDS):
            return
        try:
            self._solve_exactly(box, _EXACT_WORK_BEFORE_SPLITTING if free.any() else MAX_WORK)
        except TooMuchWork:
            if free.any():
                column = int(np.where(free, np.abs(x - np.rint(x)), -1).argmax())
                self.waiting += box.halves(column, min(np.floor(x[column]), box.upper[column] - 1))
            else:
                self.undecided = min(self.undecided, box.bound)

    def _refined_bound(self, box: Box) -> float:
        """From HiGHS's last basis, on the solutions up to the cutoff."""
        is_due = self.cutoff < math.inf and len(self.model.values) >= _ENTRIES_TO_REFINE
        if not (is_due and self._sparse_lp and (basis := self._sparse_lp.sharpest_basis())):
            return -math.inf
        self._refiner = self._refiner or Refiner(self.model)
        bounds = implied_bounds(self.model.within(box.lower, box.upper), self.cutoff)
        return self._refiner.bound(basis, *bounds)

    def _solve_exactly(self, box: Box, max_work: int) -> None:
        exact, basis = self._exact, self._sparse_lp.basis if self._sparse_lp else None
        exact.check_size(max_work)
        solution = exact.relax(exact.region(box.lower, box.upper), basis, max_work).solution
        bound, fractional = exact.bound(solution), exact.fractional(solution.x)
        if solution.status != "infeasible" and not fractional:
            self.offer(as_floats(solution.x))
        box = box._replace(bound=max(box.bound, float_below(bound)))
        if not self.is_open(box.bound):
            return
        columns = [j for j in fractional if -EXACT_INTEGERS < solution.x[j] < EXACT_INTEGERS]
        if solution.status == "optimal" and columns:
            self.waiting += box.halves(columns[0], math.floor(solution.x[columns[0]]))
        else:
            self.undecided = min(self.undecided, box.bound)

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
        bound = _sum_below(float(node["bound"]), self.model.offset)
        return Box(bound, int(node["depth"]), lower, upper)


def _sum_below(bound: float, offset: float) -> float:
    """Rounded down, so that it is still a bound."""
    return math.nextafter(bound + offset, -math.inf) if offset else bound
