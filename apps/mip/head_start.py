"""The master's own work, in threads, so that an easy model does not wait for a pool.

No checkpoint rests on it, except for the solutions and the bounds that it reports.
"""

import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from mwpy.search import Progress
from mwpy_apps.integer import highs
from mwpy_apps.integer.exact_search import is_small, needs_lattice
from mwpy_apps.integer.hooks import UNDECIDED
from mwpy_apps.integer.model import Model
from mwpy_apps.mip import nodes, race
from mwpy_apps.mip.kernel import MipKernel

SECONDS = 5.0
_SECONDS_ON_A_CORE = 30.0  # From the last word of the worker that has left it.
_MAX_SIZE = 200_000  # Rows, columns and entries. Past it, one step may take seconds.
_RACE_STEP_SECONDS, _TREE_STEP_SECONDS = 0.05, 0.02
_SECONDS_BEFORE_TREE = 0.05  # The easiest models are not worth loading numba for.

Listener = Callable[[Progress, dict[str, Any]], object]


def suits(model: Model) -> bool:
    return model.width + model.height + len(model.values) <= _MAX_SIZE


def may_stay(model: Model) -> bool:
    """Not if the racer would work in fractions, which keeps the master's own thread waiting."""
    return bool(model.integer.any()) and not (is_small(model) or needs_lattice(model))


class _OwnWork(ABC):
    """It gives `listener` each step's progress and report. A master may share its machine with
    others, so it is brief unless a worker there has left it a core."""

    def __init__(self, model: Model, presolves: bool, cutoff: float, listener: Listener) -> None:
        self._model, self._presolves, self._listener = model, presolves, listener
        self.cutoff = cutoff
        self._deadline, self._cancelled = time.monotonic() + SECONDS, threading.Event()

    def begin(self) -> None:
        race.start_thread(self._run, self.cancel)

    def take_core(self) -> None:
        self._deadline = max(self._deadline, time.monotonic() + _SECONDS_ON_A_CORE)

    def cancel(self) -> None:
        self._cancelled.set()

    def _should_end(self) -> bool:
        return self._cancelled.is_set() or time.monotonic() > self._deadline

    @abstractmethod
    def _run(self) -> None: ...


class EarlyRace(_OwnWork):
    """The main racer. Its last report is LEFT_MASTER, after MAIN_ENDED if it came to its end."""

    seconds = math.inf
    rests = False

    def _run(self) -> None:
        try:
            with highs.own_threads():
                kernel = MipKernel(self._model, self.seconds, self._published, self._presolves)
                kernel.load([nodes.start(nodes.MAIN)])
                while not self._should_end():
                    progress = kernel.advance(_RACE_STEP_SECONDS, self.cutoff)
                    self._listener(progress, report := kernel.report())
                    if nodes.MAIN_ENDED in report:
                        return
                    while progress.finished and self.rests and not self._should_end():
                        self._cancelled.wait(_RACE_STEP_SECONDS)
                    kernel.load([])
        finally:
            race.cancel_all()
            self._listener(Progress(0, True), {nodes.LEFT_MASTER: True})

    def _published(self) -> dict[str, Any]:
        return {nodes.MAIN_RESTS: self.rests}


class EarlyTree(_OwnWork):
    """The root, and the tree until the pool is there. It does not compile, which would hold up the
    master. Its last report is HANDED_OVER: the open nodes and a task's report, or else None."""

    is_wanted_by_pool = False

    def _run(self) -> None:
        report: dict[str, Any] = {nodes.HANDED_OVER: None}
        try:
            if not self._cancelled.wait(_SECONDS_BEFORE_TREE):
                report |= self._search()
        finally:
            self._listener(Progress(0, True), report)

    def _search(self) -> dict[str, Any]:
        from mwpy_apps.common.compiling import NotCompiled, without_compiling
        from mwpy_apps.mip.root import Cancelled

        cutoff = math.inf
        try:
            with highs.own_threads(), without_compiling():
                kernel = MipKernel(self._model, 0, dict, self._presolves, self._should_end)
                kernel.load([nodes.root()])
                while True:
                    cutoff = min(cutoff, self.cutoff)
                    self._listener(progress := kernel.advance(_TREE_STEP_SECONDS, cutoff), {})
                    cutoff = min([cutoff, *(objective for objective, _ in progress.solutions)])
                    if progress.finished or self.is_wanted_by_pool or self._should_end():
                        break
        except (Cancelled, NotCompiled):
            return {}
        left, report = kernel.unload(), kernel.report()
        bound = min([cutoff, report.get(UNDECIDED, math.inf), *(node.bound for node in left)])
        return {nodes.HANDED_OVER: (left, report), "bound": bound}
