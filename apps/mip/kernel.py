"""What a worker does with its nodes: race, prepare the root, or search boxes."""

import functools
import math
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mwpy.search import Node, Progress
from mwpy_apps.integer import highs
from mwpy_apps.integer.box import Box
from mwpy_apps.integer.exact_search import is_small
from mwpy_apps.integer.hooks import UNDECIDED
from mwpy_apps.integer.model import Floats, Found, Model
from mwpy_apps.integer.solutions import Polisher
from mwpy_apps.mip import main_racer, nodes, race
from mwpy_apps.mip.presolve import Presolve, is_worth_probing
from mwpy_apps.mip.rays import find_ray

if TYPE_CHECKING:
    from mwpy_apps.integer.tree import Tree
    from mwpy_apps.mip.branch_and_cut import BranchAndCut

_SHORT_RACE_SECONDS = 1.0
_ROOT_RACER = race.RACERS + 1
_HOST = socket.gethostname()


class MipKernel:
    """While its racer runs, a worker does nothing else, and hands its nodes back untouched.
    The same goes for one that leaves its core to the main racer in a master on the same machine.

    A model with a ray is searched without its objective, since any solution makes it unbounded.
    """

    def __init__(
        self,
        model: Model,
        race_seconds: float,
        published: Callable[[], Mapping[str, Any]],
        presolves: bool = True,
        is_cancelled: Callable[[], bool] = bool,
    ) -> None:
        highs.release_threads()
        self._ray = find_ray(model)
        if self._ray is not None:
            model = model.changed(cost=np.zeros(model.width))
        self._model, self._published = model, published
        self._presolves, self._is_cancelled = presolves, is_cancelled
        self._presolve = functools.cache(functools.partial(Presolve, model, presolves))
        self._polish = Polisher(model)
        self._is_small = is_small(model)
        self._race_seconds = math.inf if self._is_small else race_seconds  # It is HiGHS's time.
        self._racer: race.Racer | None = None
        self._entered: int | None = None  # The last racer's number.
        self._leaves_core = self._has_prepared = False
        self._had_no_limit = False  # Whether a racer here has had all the time that it wanted.
        self._search: BranchAndCut | None = None
        self._tree: Tree | None = None  # Once it holds this task's nodes.
        self._pseudocosts_before = np.zeros(0)
        self._pending: list[Node] = []
        self._report: dict[str, Any] = {}

    def load(self, given: Sequence[Node]) -> None:
        self._report, self._tree = {}, None
        self._pending = [node for node in given if nodes.kind(node) in (nodes.ROOT, nodes.BOX)]
        starts = [node.data[1] for node in given if nodes.kind(node) == nodes.START]
        is_prepared = self._has_prepared or nodes.PREPARED in self._published()
        is_early = self._entered is None and not is_prepared
        if starts and self._racer is None and (is_early or nodes.MAIN in starts):
            racer = min(starts)
            if racer == nodes.MAIN and self._published().get(nodes.RACING_HOST) == _HOST:
                self._entered, self._leaves_core = racer, True
                self._report[nodes.LEAVES_CORE] = True
            else:
                limit = math.inf if racer == nodes.MAIN else _SHORT_RACE_SECONDS
                self._enter_race(racer, min(limit, self._race_seconds))

    def advance(self, seconds: float, cutoff: float) -> Progress:
        if self._leaves_core and self._racing:
            time.sleep(seconds)
            return Progress(0, False, urgent=self._report.get(nodes.LEAVES_CORE, False))
        if self._racer is not None:
            if self._racing:
                return self._watch(self._racer, seconds, cutoff)
            self._racer.rest()
        if self._pending and not self._model.integer.any() and not self._had_no_limit:
            self._enter_race(_ROOT_RACER, math.inf)  # The tree could not yield in a long LP.
            return Progress(0, False)
        if self._pending and nodes.kind(self._pending[0]) == nodes.ROOT:
            if self._published().get(nodes.MASTER_HAS_ROOT):
                time.sleep(seconds)
                return Progress(0, False, urgent=True)
            return self._prepare(cutoff)
        if self._pending:
            self._load_tree()
        if self._tree is None:
            return Progress(0, True)
        assert self._search is not None
        tree = self._tree
        tree.cutoff, before, started = cutoff, tree.nodes, time.monotonic()
        if incumbent := self._published().get(nodes.INCUMBENT):
            self._search.follow(*incumbent)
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
        if self._leaves_core:
            self._report.setdefault(nodes.LEAVES_CORE, False)  # It is true the first time.
        if self._tree:
            self._report[nodes.PSEUDOCOSTS] = self._tree.pseudocosts - self._pseudocosts_before
            if self._tree.undecided < math.inf:
                self._report[UNDECIDED] = self._true_bound(self._tree.undecided)
        return self._report

    @property
    def _racing(self) -> bool:
        published = self._published()
        if self._entered == nodes.MAIN and published.get(nodes.MAIN_RESTS):
            return False
        return self._racer is not None or bool(
            self._leaves_core and published.get(nodes.RACING_HOST)
        )

    def _enter_race(self, racer: int, seconds: float) -> None:
        self._had_no_limit |= seconds == math.inf
        self._leaves_core = False
        options = race.settings(self._model, racer)
        if not self._presolves:
            options["presolve"] = "off"
        self._entered, self._racer = racer, race.Racer(self._model, options, self._accept, seconds)

    def _watch(self, racer: race.Racer, seconds: float, cutoff: float) -> Progress:
        started = time.monotonic()
        found = racer.watch(seconds, cutoff)
        processed, bound = racer.take_nodes(), self._true_bound(racer.bound)
        self._report["bound"] = bound
        if self._entered == nodes.MAIN:
            self._count("main", processed, time.monotonic() - started)
        if racer.finished:
            self._racer = None
            if self._entered == nodes.MAIN:
                self._report[nodes.MAIN_ENDED] = True
            if racer.gave_up:
                self._report[nodes.GAVE_UP] = True
        # A racer's last word goes to the master before the tree can keep it waiting.
        busy, urgent = self._racer or self._pending or self._tree, racer.finished or bound >= cutoff
        if self._entered == nodes.MAIN:  # The master may have it rest now.
            urgent |= self._report["main"][1] > main_racer.HEAD_START_SECONDS
        return Progress(processed, not busy, self._wrapped(found), urgent)

    def _prepare(self, cutoff: float) -> Progress:
        from mwpy_apps.mip.root import Root  # A race needs no numba.

        presolve = self._presolve(is_worth_probing(self._model))
        root = Root(presolve, self._accept, cutoff, self._is_cancelled)
        self._report[nodes.PREPARED] = root.prepare()
        self._pending, self._has_prepared = [] if root.is_closed else [nodes.whole_box()], True
        # A box means nothing until the master has published this root. Behind a relay the task
        # would otherwise go on in steps, each of which looks for it there.
        return Progress(
            root.nodes, root.is_closed and not self._racing, self._wrapped(root.found), urgent=True
        )

    def _load_tree(self) -> None:
        from mwpy_apps.mip.branch_and_cut import BranchAndCut

        prepared = self._report.get(nodes.PREPARED) or self._published()[nodes.PREPARED]
        if self._search is None or not self._search.is_for(prepared):
            presolve = self._presolve(prepared.get("probes", True))
            self._search = BranchAndCut(prepared, presolve, self._accept)
        tree = self._search.tree
        tree.load(
            Box.unpack(tree.model, node.bound, node.depth, node.data[1]) for node in self._pending
        )
        shared = self._published().get(nodes.PSEUDOCOSTS)
        if shared is not None and shared[1].sum() > tree.pseudocosts[1].sum():
            tree.pseudocosts = shared
        self._pending, self._tree, self._pseudocosts_before = [], tree, tree.pseudocosts

    def _accept(self, x: Floats) -> Found | None:
        found = self._polish(x)
        return (-math.inf, found[1]) if found and self._ray is not None else found

    def _wrapped(self, found: list[Found]) -> list[tuple[float, Any]]:
        return [(objective, {"x": x, "ray": self._ray}) for objective, x in found]

    def _true_bound(self, bound: float) -> float:
        return bound if self._ray is None or bound == math.inf else -math.inf

    def _count(self, solver: str, processed: int, seconds: float) -> None:
        before = self._report.get(solver, (0, 0.0))
        self._report[solver] = before[0] + processed, before[1] + seconds
