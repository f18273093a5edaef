"""What a worker does with its nodes: race, prepare the root, or search boxes."""

import dataclasses
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mwpy.search import Node, Progress
from mwpy_apps.integer import highs
from mwpy_apps.integer.box import Box
from mwpy_apps.integer.model import Floats, Found, Model
from mwpy_apps.mip import nodes, race
from mwpy_apps.mip.presolve import Presolve
from mwpy_apps.mip.rays import find_ray

if TYPE_CHECKING:
    from mwpy_apps.integer.tree import Tree
    from mwpy_apps.mip.branch_and_cut import BranchAndCut

_SHORT_RACE_SECONDS = 1.0
_ROOT_RACER = race.RACERS + 1


class MipKernel:
    """While its racer runs, a worker does nothing else, and hands its nodes back untouched.

    A model with a ray is searched without its objective, since any solution makes it unbounded.
    """

    def __init__(
        self,
        model: Model,
        race_seconds: float,
        gap: float,
        published: Callable[[], Mapping[str, Any]],
    ) -> None:
        highs.release_threads()
        self._ray = find_ray(model)
        if self._ray is not None:
            model = dataclasses.replace(model, cost=0 * model.cost)
        self._model, self._presolve, self._published = model, Presolve(model), published
        self._race_seconds, self._gap = race_seconds, gap
        self._racer: race.Racer | None = None
        self._entered: int | None = None  # The last racer's number.
        self._ending: tuple[float, list[Found]] | None = None  # Of the racer for the root.
        self._search: BranchAndCut | None = None
        self._tree: Tree | None = None  # Once it holds this task's nodes.
        self._pseudocosts_before = np.zeros(0)
        self._pending: list[Node] = []
        self._report: dict[str, Any] = {}

    def load(self, given: Sequence[Node]) -> None:
        self._report, self._tree = {}, None
        self._pending = [node for node in given if nodes.kind(node) in (nodes.ROOT, nodes.BOX)]
        starts = [node.data[1] for node in given if nodes.kind(node) == nodes.START]
        if starts and self._racer is None and (self._entered is None or nodes.LEAD in starts):
            racer = min(starts)
            limit = math.inf if racer == nodes.LEAD else _SHORT_RACE_SECONDS
            self._enter_race(racer, min(limit, self._race_seconds))

    def advance(self, seconds: float, cutoff: float) -> Progress:
        if self._racer is not None:
            if self._racing:
                return self._watch(self._racer, seconds)
            self._racer.rest()
        if self._pending and not self._model.integer.any():
            return self._solve_lp()
        if self._pending:
            self._plant(cutoff)
        if self._tree is None:
            return Progress(0, True)
        assert self._search is not None
        tree = self._tree
        tree.cutoff, before, started = cutoff, tree.nodes, time.monotonic()
        self._search.advance(seconds)
        if before:  # The first call may compile.
            self._count("tree", tree.nodes - before, time.monotonic() - started)
        return Progress(tree.nodes - before, tree.finished, self._wrapped(tree.take_solutions()))

    def unload(self) -> list[Node]:
        left = self._pending + ([nodes.watch()] if self._racing else [])
        if tree := self._tree:
            for box in tree.unload():
                bound = self._true_bound(tree.model.rounded_up(box.bound))
                left.append(Node(bound, box.depth, [nodes.BOX, box.pack(tree.model)]))
        return left

    def report(self) -> dict[str, Any]:
        if self._tree:
            self._report[nodes.PSEUDOCOSTS] = self._tree.pseudocosts - self._pseudocosts_before
        return self._report

    @property
    def _racing(self) -> bool:
        rests = self._entered == nodes.LEAD and self._published().get(nodes.LEAD_RESTS)
        return self._racer is not None and not rests

    def _enter_race(self, racer: int, seconds: float) -> None:
        limits = {"time_limit": seconds, "mip_rel_gap": 0.99 * self._gap}
        options = race.settings(self._model, racer) | limits
        self._entered, self._racer = racer, race.Racer(self._model, options, self._accept)

    def _watch(self, racer: race.Racer, seconds: float) -> Progress:
        before, started = racer.nodes, time.monotonic()
        found = racer.watch(seconds)
        processed = max(racer.nodes - before, 0)
        self._report["bound"] = self._true_bound(racer.bound)
        if self._entered == nodes.LEAD:
            self._count("lead", processed, time.monotonic() - started)
        if racer.finished:
            self._racer = None
            if self._entered == _ROOT_RACER:
                self._ending = racer.bound, found
        # A finished racer's word goes to the master before the tree can keep it waiting.
        busy = self._racer or self._pending or self._tree
        return Progress(processed, not busy, self._wrapped(found), urgent=racer.finished)

    def _solve_lp(self) -> Progress:
        """The root of a model without integers stays open until a racer has solved it."""
        if self._ending is None:
            self._enter_race(_ROOT_RACER, math.inf)
            return Progress(0, False)
        bound, found = self._ending
        best = min((objective for objective, _ in found), default=math.inf)
        if bound < (best - self._gap * abs(best) if math.isfinite(best) else best):
            raise ArithmeticError("HiGHS cannot solve the model accurately; rescale it")
        self._pending = []
        return Progress(1, True, self._wrapped(found))

    def _plant(self, cutoff: float) -> None:
        from mwpy_apps.mip.branch_and_cut import BranchAndCut, prepare  # A race needs no numba.

        if nodes.kind(self._pending[0]) == nodes.ROOT:
            prepared = self._report[nodes.PREPARED] = prepare(self._presolve, cutoff)
        else:
            prepared = self._published()[nodes.PREPARED]
        if self._search is None or self._search.presolved != prepared["presolved"]:
            self._search = BranchAndCut(prepared, self._presolve, self._accept)
        tree = self._search.tree
        tree.load(
            Box.unpack(tree.model, node.bound, node.depth, node.data[1])
            if nodes.kind(node) == nodes.BOX
            else Box.whole(tree.model)
            for node in self._pending
        )
        shared = self._published().get(nodes.PSEUDOCOSTS)
        if shared is not None and shared[1].sum() > tree.pseudocosts[1].sum():
            tree.pseudocosts = shared
        self._pending, self._tree, self._pseudocosts_before = [], tree, tree.pseudocosts

    def _accept(self, x: Floats) -> Found | None:
        found = highs.polished(self._model, x)
        return (-math.inf, found[1]) if found and self._ray is not None else found

    def _wrapped(self, found: list[Found]) -> list[tuple[float, Any]]:
        return [(objective, {"x": x, "ray": self._ray}) for objective, x in found]

    def _true_bound(self, bound: float) -> float:
        return bound if self._ray is None or bound == math.inf else -math.inf

    def _count(self, solver: str, processed: int, seconds: float) -> None:
        before = self._report.get(solver, (0, 0.0))
        self._report[solver] = before[0] + processed, before[1] + seconds
