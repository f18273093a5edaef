"""One LP's lanes, folded or whole, and the cases that they are at work on."""

import functools
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mwpy_apps.common.compiling import compiled
from mwpy_apps.common.simd import LANES
from mwpy_apps.footballpool import dive
from mwpy_apps.footballpool.cases import FREE, ONE, ZERO, Case
from mwpy_apps.footballpool.dive import IDLE, MAX_TABLES, Forest
from mwpy_apps.footballpool.iteration import round_for
from mwpy_apps.footballpool.orbits import MAX_SYMMETRIES, Symmetries
from mwpy_apps.footballpool.points import (
    COUNT_UNIT,
    FIXED_ONE,
    FIXED_ZERO,
    after_round,
    before_round,
    point_size,
    unfolded,
)
from mwpy_apps.footballpool.pricing import pricing_for
from mwpy_apps.footballpool.relaxation import (
    OBJECTIVE,
    UNIT,
    Lanes,
    Layout,
    make_lanes,
    make_layout,
    tile_width,
)
from mwpy_apps.footballpool.space import Array, Space

_MAX_BOUNDS, _MAX_NODES, _MAX_WAITING, _MAX_WITNESSES = 2**14, 2**16, 2**12, 2**15
_ROUNDS_A_CALL = 64


class Verdict(NamedTuple):
    """Of the LP of a case that did not dive, or of a node that a dive returned."""

    case: Case
    margin: float
    """In words. It is above 0 if the case's member is refuted, and otherwise an estimate."""
    root_margins: Array | None
    """The exact margins of all the case's roots, if it has several and the member is refuted."""
    multipliers: Array | None
    word: int
    """The word to branch on, or -1."""


class _Job(NamedTuple):
    case: Case
    top: int
    """Its node."""
    symmetries: Symmetries | None
    returned: dict[int, Case]


class Engine:
    """A case that dives gets its steps, and its open nodes as children, when it leaves."""

    def __init__(self, space: Space, form: str, *, folded: bool, keeps_multipliers: bool) -> None:
        self._space, self._keeps = space, keeps_multipliers
        self._layout = layout = make_layout(space, form, folded=folded)
        self._lanes = make_lanes(space, layout)
        self._rounds = _rounds_for(tile_width(space))
        self._words, size = len(self._lanes.x), point_size(layout, self._lanes)
        self._table = slice(2 * self._words + len(layout.sides), -1)
        self._forest = Forest(
            jobs=np.zeros(LANES, dive.JOB),
            tables=np.zeros((LANES, len(self._lanes.slopes), MAX_TABLES), np.int32),
            table_terms=np.zeros(MAX_TABLES, np.int64),
            maps=np.zeros((LANES, MAX_SYMMETRIES, self._words), np.uint16),
            nodes=np.zeros(_MAX_NODES, dive.NODE),
            witnesses=np.zeros(_MAX_WITNESSES, np.uint16),
            multipliers=np.zeros((_MAX_BOUNDS, len(layout.places) + 1), np.uint16),
            lanes=np.zeros(LANES, dive.LANE),
            stack=np.zeros(_MAX_WAITING, np.int64),
            stack_points=np.zeros((_MAX_WAITING, size), np.int16),
            events=np.zeros(LANES, dive.EVENT),
            event_points=np.zeros((LANES, size), np.int16),
            event_costs=np.zeros((LANES, layout.block), np.int64),
            counts=np.zeros(1, dive.COUNTS),
        )
        self._counts = self._forest.counts[0]
        self._cold = np.zeros(size, np.int16)
        self._cold[: 2 * self._words] = (
            np.repeat([1, 1.4 * OBJECTIVE], self._words) * UNIT / space.ball
        )
        self.multiplier_count = len(layout.places) + 1
        self.group_of_multiplier = layout.places.astype(int) - self._words - layout.first_group
        self.seconds, self.rounds = 0.0, 0
        self.on_leaving: Callable[[Case, int], None] = lambda case, rounds: None
        """Is told of each case that leaves, and of the rounds that its nodes took."""
        self.clear()

    def clear(self) -> None:
        self._forest.lanes["node"], self._forest.counts[:] = IDLE, 0
        self._jobs: dict[int, _Job] = {}

    @property
    def load(self) -> int:
        """Its open nodes. It takes a case only while they are fewer than the lanes."""
        return int(self._counts["waiting"] + self._counts["busy"])

    @property
    def is_full(self) -> bool:
        """Whether it must be unloaded before it goes on."""
        return bool(_is_full(self._forest))

    def take_settled(self) -> int:
        """How many nodes its dives have settled since the last call."""
        settled, self._counts["settled"] = int(self._counts["settled"]), 0
        return settled

    def start(self, case: Case, tables: Array, symmetries: Symmetries | None = None) -> None:
        """`tables` are the corners of the case's hull, as `NormalForm.corners` gives them.

        With `symmetries`, which must keep its root, its tables and the LP's words, the case dives.
        """
        assert case.roots is not None
        forest, counts, words = self._forest, self._counts, self._words
        slot = next(slot for slot in range(LANES) if slot not in self._jobs)
        root, number = case.roots[case.member], int(counts["nodes"])
        maps = 0
        if symmetries is not None:
            forest.maps[slot, : (maps := len(symmetries.maps))] = symmetries.maps[:, :words]
        has_tables, dives = case.tables is not None, symmetries is not None
        forest.jobs[slot] = case.size, len(tables), maps, has_tables, dives, 1, 0
        forest.tables[slot, :, : len(tables)] = tables.T
        forest.nodes[number] = slot, case.depth, 0, case.mass, 0, 0, 0, dive.OPEN, maps > 1
        point = forest.stack_points[counts["waiting"]]
        warm = self._cold if case.warm is None else case.warm
        point[:] = warm if len(warm) == len(point) else unfolded(self._space, warm)
        if case.warm is None or case.fixings is None:
            point[self._table], point[-1] = (
                COUNT_UNIT * tables.sum(axis=0) // len(tables),
                dive.COLD_PATIENCE,
            )
        point[: self._layout.block] = FIXED_ZERO
        if case.fixings is not None:
            point[:words][case.fixings[:words] == ZERO] = FIXED_ZERO
            point[:words][case.fixings[:words] == ONE] = FIXED_ONE
        point[root] = FIXED_ONE
        forest.stack[counts["waiting"]] = number
        counts["waiting"] += 1
        counts["nodes"] += 1
        self._jobs[slot], case.warm = _Job(case, number, symmetries, {}), None

    def run(self, *, until_idle: bool) -> list[Verdict]:
        """For a few milliseconds at most. With `until_idle`, only until a lane has no node."""
        started = time.thread_time()
        arrays = self._layout, self._lanes, self._forest
        self.rounds += self._rounds(*arrays, self._keeps, until_idle)
        self.seconds += time.thread_time() - started
        verdicts, forest = [], self._forest
        events = forest.events[: self._counts["events"]].tolist()
        for at, (number, margin, word) in enumerate(events):
            slot = int(forest.nodes[number]["job"])
            case = self._jobs[slot].case
            if margin <= 0:
                case = self._opened(number, forest.event_points[at])
                verdicts.append(Verdict(case, margin / dive.SCALE, None, None, word))
            elif not forest.jobs[slot]["dives"]:
                verdicts.append(self._refuted(case, at))
        for slot in {int(forest.nodes[number]["job"]) for number, _, _ in events}:
            if not forest.jobs[slot]["open"]:
                self._leave(slot)
        self._counts["events"] = 0
        return verdicts

    def unload(self) -> list[Case]:
        """Take out the open nodes, the next one first."""
        forest = self._forest
        if self._jobs:
            dive.empty_lanes(self._layout, self._lanes, forest)
        waiting = range(self._counts["waiting"])
        cases = [self._opened(int(forest.stack[at]), forest.stack_points[at]) for at in waiting]
        for slot in list(self._jobs):
            self._leave(slot)
        for name in "nodes", "bounds", "witnesses", "waiting":
            self._counts[name] = 0
        return cases[::-1]

    def _refuted(self, case: Case, at: int) -> Verdict:
        assert case.roots is not None
        forest, margins, multipliers = self._forest, None, None
        number, margin, _ = forest.events[at].tolist()
        if len(case.roots) > 1:
            sums = forest.event_costs[at][case.roots].sum(axis=1)
            margins, case.warm = margin + sums - sums[case.member], forest.event_points[at].copy()
        if self._keeps:
            multipliers = forest.multipliers[forest.nodes[number]["link"]].copy()
        return Verdict(case, margin / dive.SCALE, margins, multipliers, -1)

    def _opened(self, number: int, point: Array) -> Case:
        """A node as a case."""
        node = self._forest.nodes[number]
        case, top, _, opened = self._jobs[int(node["job"])]
        if number != top:
            x, fixings = point[: self._words], np.full(self._space.words, FREE, np.uint8)
            fixings[: len(x)][x == FIXED_ZERO], fixings[: len(x)][x == FIXED_ONE] = ZERO, ONE
            fixings[: self._layout.block] = ZERO
            place = {"depth": int(node["depth"]), "mass": float(node["mass"])}
            case = opened[number] = case.child(fixings=fixings, **place)
        case.warm = point.copy()
        return case

    def _leave(self, slot: int) -> None:
        (case, top, symmetries, opened), forest = self._jobs.pop(slot), self._forest
        if symmetries is not None and forest.nodes[top]["step"] != dive.OPEN:
            most = 2 * int(forest.jobs[slot]["rounds"]) + 1
            witnesses, spelled = forest.witnesses[: self._counts["witnesses"]], symmetries.spelled
            text, rows, gaps = dive.write_tree(forest.nodes, witnesses, spelled, top, most)
            # The steps between two open nodes are a child with no statement of its own.
            run, start, first = case, 0, 0
            for number, end, last in [*gaps.tolist(), (None, len(text), len(rows))]:
                if end > start:
                    run.step = text[start:end].tobytes()
                    run.multipliers = forest.multipliers[rows[first:last]] if self._keeps else None
                    case.children += [] if run is case else [run]
                case.children += [] if number is None else [opened[number]]
                run, start, first = Case(case.size), end, last
        self.on_leaving(case, int(forest.jobs[slot]["rounds"]))


@compiled(_nrt=False)
def _is_full(forest: Forest) -> bool:
    counts, room = forest.counts[0], 4 * len(forest.lanes)
    return bool(
        (counts["bounds"] + room > len(forest.multipliers))
        | (counts["nodes"] + room > len(forest.nodes))
        | (counts["witnesses"] + len(forest.lanes) * forest.maps.shape[1] > len(forest.witnesses))
        | (counts["waiting"] + room > len(forest.stack))
    )


@functools.cache
def _rounds_for(width: int) -> Callable[[Layout, Lanes, Forest, bool, bool], int]:
    def rounds(layout: Layout, lanes: Lanes, forest: Forest, keeps: bool, until_idle: bool) -> int:
        counts = forest.counts[0]
        dive.refill(layout, lanes, forest)
        for count in range(1, _ROUNDS_A_CALL + 1):
            before_round(lanes)
            if width == 9:
                _iterate_wide(layout, lanes)
                _price_wide(layout, lanes)
            else:
                _iterate(layout, lanes)
                _price(layout, lanes)
            after_round(lanes)
            dive.decide(layout, lanes, forest, keeps)
            dive.refill(layout, lanes, forest)
            wants_cases = until_idle and counts["busy"] < len(forest.lanes)
            if counts["events"] or wants_cases or not counts["busy"] or _is_full(forest):
                return count
        return _ROUNDS_A_CALL

    rounds.__qualname__ = f"rounds{width}"
    return compiled(rounds, _nrt=False)


_iterate, _iterate_wide = round_for(1), round_for(9)
_price, _price_wide = pricing_for(1), pricing_for(9)
