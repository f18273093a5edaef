"""A list of states, which decides one item after another and keeps the undominated."""

import bisect
import copy
from typing import Any, NamedTuple

import numpy as np

from mwpy_apps.knapsack import backpointers, bounds
from mwpy_apps.knapsack.bounds import Relaxation
from mwpy_apps.knapsack.merging import PROFIT, TAG, WEIGHT, merge
from mwpy_apps.knapsack.reduction import Integers, Problem

CORE, HEAVIEST = "core", "heaviest"
_NO_ROWS = np.empty((0, 3), np.int64)
_GROWTH_MEMORY = 32  # Items. A list may double for a few, and then settle.


class Solution(NamedTuple):
    profit: int
    items: Integers


class Items:
    """What all lists of one problem share."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.flip_bounds = bounds.flip_bounds(problem)
        offsets = np.arange(len(problem.weights)) - bounds.break_item(problem)
        self.before_break = offsets < 0
        self.orders = {
            CORE: np.argsort(abs(4 * offsets + 1)),
            HEAVIEST: np.argsort(-problem.weights, kind="stable"),
        }
        self._table = np.empty(0, np.int64), np.zeros((3, 1), np.int64)

    def table(self, items: Integers) -> Integers:
        """The weights, profits and bit masks of the undominated subsets of a few items."""
        if not np.array_equal(items, self._table[0]):
            table = np.zeros((3, 1), np.int64)
            for bit, item in enumerate(items):
                shift = [[self.problem.weights[item]], [self.problem.profits[item]], [1 << bit]]
                table = np.hstack((table, table + shift))
                table = table.take(np.argsort(table[WEIGHT], kind="stable"), axis=1)
                rises = np.diff(np.maximum.accumulate(table[PROFIT]), prepend=-1) > 0
                table = table.compress(rises, axis=1)
            self._table = items, table
        return self._table[1]


class StateList:
    """Each state is the weight and profit of a subset of the decided items, with its tag.

    An undecided item is free, unless no solution worth `needed` differs there from the break
    solution. Call `aim` with that profit before anything is decided, and whenever it rises.
    """

    def __init__(self, items: Items, order: str, bound: int) -> None:
        self.items, self.order, self.bound = items, order, bound
        self.states = np.zeros((1, 3), np.int64)
        self.decided = np.empty(0, np.int64)
        self.layers: backpointers.Layers = ()
        self.live_entries = 0  # The layers' size when they were last compacted.
        self.exact = True  # Until states are dropped for the sake of speed.
        self.work = 0
        self.growth = 1.0  # The mean ratio of a length to the one before, lately.
        self._needed = -1
        self._buffer = self._spare = _NO_ROWS

    def __len__(self) -> int:
        return len(self.states)

    @property
    def free(self) -> int:
        return len(self._queue)

    @property
    def size_bytes(self) -> int:
        return self.states.nbytes + 8 * self.live_entries

    def aim(self, needed: int) -> None:
        if needed == self._needed:
            return
        self._needed = needed
        undecided = np.ones(len(self.items.flip_bounds), np.bool_)
        undecided[self.decided] = False
        free = undecided & (self.items.flip_bounds >= needed)
        fixed = undecided & ~free & self.items.before_break
        self._rest = Relaxation.of(self.items.problem, np.flatnonzero(free), np.flatnonzero(fixed))
        order = self.items.orders[self.order]
        self._queue = order[free[order]]

    def decide_next(self) -> Solution | None:
        """Decide one free item. Returns a solution worth `needed` or more, if it meets one."""
        bit = len(self.decided) % backpointers.LAYER_BITS
        if bit == 0 and len(self.decided):
            self._add_layer()
        item, self._queue = int(self._queue[0]), self._queue[1:]
        self.decided = np.append(self.decided, item)
        self._rest = rest = self._rest.without(item)
        if len(self._spare) < 2 * len(self):
            self._spare = np.empty((3 * len(self), 3), np.int64)
        problem = self.items.problem
        shift = int(problem.weights[item]), int(problem.profits[item]), 1 << bit
        count, top, needed, weight, tag = merge(self.states, shift, rest, self._needed, self._spare)
        self.work += len(self) + self.free
        self.growth += (count / len(self) - self.growth) / _GROWTH_MEMORY
        self.states = self._spare[:count]
        self._buffer, self._spare = self._spare, self._buffer
        self.bound = min(self.bound, int(top))
        if needed == self._needed:
            return None
        whole = rest.corners(np.array([weight]))[0]
        return self._solution(needed - 1, tag, rest.free[:whole])

    def decide_all(self) -> Solution | None:
        """Give each state its best subset of the few free items, and end the list."""
        found, self.states = self.look_ahead(self.free), _NO_ROWS
        return found

    def look_ahead(self, count: int) -> Solution | None:
        """Pair each state with its best subset of the next few items, the rest being as in the
        break solution. Returns the best pair, if it is worth `needed`."""
        problem, rest = self.items.problem, self._rest
        near, far = np.sort(self._queue[:count]), self._queue[count:]
        table, far = self.items.table(near), far[self.items.before_break[far]]
        capacity = rest.capacity - int(problem.weights[far].sum())
        states = self.states[: bisect.bisect_right(self.states[:, WEIGHT], capacity)]
        best = table[WEIGHT].searchsorted(capacity - states[:, WEIGHT], side="right") - 1
        profits = states[:, PROFIT] + table[PROFIT][best]
        profits += rest.profits[0] + problem.profits[far].sum()
        if profits.max(initial=-1) < self._needed:
            return None
        at = profits.argmax()
        taken = table[TAG, best[at]] >> np.arange(len(near)) & 1
        return self._solution(profits[at], states[at, TAG], np.append(near[taken == 1], far))

    def thinned(self, count: int) -> "StateList":
        """A beam, which proves nothing: the list is cut at its widest gaps in weight, and the
        best state of each part is kept. The best of the whole list would all be alike."""
        weights, cuts = self.states[:, WEIGHT], count - 1
        widest = np.argpartition(-np.diff(weights), cuts - 1)[:cuts]
        starts = np.append(0, np.sort(widest) + 1)
        promise = self._rest.bounds(weights, self.states[:, PROFIT])
        tops = np.maximum.reduceat(promise, starts).repeat(np.diff(starts, append=len(self)))
        best = np.flatnonzero(promise == tops)
        beam = self._with(self.states[best[best.searchsorted(starts)]])
        beam.exact = False
        return beam

    def split(self, count: int) -> list["StateList"]:
        """Cut the list into ranges of weight, the most promising last."""
        ranges = np.array_split(self.states, min(count, len(self)))
        pieces = [self._with(states.copy()) for states in ranges]
        middles = np.array([piece.states[len(piece) // 2] for piece in pieces])
        promise = self._rest.bounds(middles[:, WEIGHT], middles[:, PROFIT])
        return [pieces[at] for at in np.argsort(promise, kind="stable")]

    def pack(self) -> dict[str, Any]:
        self._compact()
        return {key: getattr(self, name) for name, key in _PACKED.items()}

    @classmethod
    def unpack(cls, items: Items, data: dict[str, Any]) -> "StateList":
        states = cls(items, data["order"], data["bound"])
        vars(states).update({name: data[key] for name, key in _PACKED.items()})
        states.states = states.states.copy()  # Tags are rewritten in place.
        states.live_entries = backpointers.entries(states.layers)
        return states

    def _with(self, states: Integers) -> "StateList":
        part = copy.copy(self)
        part.states, part._buffer, part._spare = states, _NO_ROWS, _NO_ROWS
        part.live_entries = self.live_entries * len(states) // len(self)
        return part

    def _solution(self, profit: int, tag: int, more: Integers) -> Solution:
        taken = self.decided[backpointers.decisions(self.layers, int(tag))]
        return Solution(int(profit), np.concatenate((taken, self._rest.fixed, more)))

    def _add_layer(self) -> None:
        if backpointers.entries(self.layers) > 2 * self.live_entries + len(self) + 1024:
            self._compact()
        self.layers = (*self.layers, self.states[:, TAG].copy())
        self.states[:, TAG] = backpointers.fresh_tags(len(self))

    def _compact(self) -> None:
        self.layers, self.states[:, TAG] = backpointers.compact(self.layers, self.states[:, TAG])
        self.live_entries = backpointers.entries(self.layers)


# The key of each attribute in a packed list. Checkpoints hold these keys.
_PACKED = {
    name: name for name in ("order", "bound", "states", "decided", "exact", "work", "growth")
}
_PACKED["layers"] = "trail"
