"""The main racer in the master's process, so that an easy model does not wait for a pool."""

import threading
import time
from collections.abc import Callable
from typing import Any

from mwpy.search import Progress
from mwpy_apps.integer import highs
from mwpy_apps.integer.exact_search import is_small, needs_lattice
from mwpy_apps.integer.model import Model
from mwpy_apps.mip import nodes, race
from mwpy_apps.mip.kernel import MipKernel

SECONDS = 3.0
_SECONDS_ON_A_CORE = 30.0  # From the last word of the worker that has left it.
_MAX_SIZE = 200_000  # Rows, columns and entries. Past it, one step may take seconds.
_STEP_SECONDS = 0.05

Listener = Callable[[Progress, dict[str, Any]], object]


def suits(model: Model) -> bool:
    return model.width + model.height + len(model.values) <= _MAX_SIZE


def may_stay(model: Model) -> bool:
    """Not if it would work in fractions, which would keep the master's own thread waiting."""
    return bool(model.integer.any()) and not (is_small(model) or needs_lattice(model))


class HeadStart:
    """A race in a thread of its own, which gives `listener` each step's progress and report. The
    last report is LEFT_MASTER, after one with MAIN_ENDED if the racer came to its end.

    A master may share its machine with others, so it races only briefly, unless a worker there has
    left it a core.
    """

    def __init__(self, model: Model, cutoff: float) -> None:
        self._model, self.cutoff = model, cutoff
        self.ended = threading.Event()
        self._deadline = time.monotonic() + SECONDS
        self._cancelled, self._awake = False, threading.Event()
        self._awake.set()

    def begin(self, seconds: float, presolves: bool, listener: Listener) -> None:
        words = seconds, presolves, listener
        threading.Thread(target=self._run, args=words, name="racer", daemon=True).start()

    def take_core(self) -> None:
        self._deadline = max(self._deadline, time.monotonic() + _SECONDS_ON_A_CORE)

    def set_resting(self, rests: bool) -> None:
        (self._awake.clear if rests else self._awake.set)()

    def cancel(self) -> None:
        self._cancelled = True
        self._awake.set()

    def _run(self, seconds: float, presolves: bool, listener: Listener) -> None:
        def published() -> dict[str, Any]:
            return {nodes.MAIN_RESTS: not self._awake.is_set()}

        try:
            with highs.own_threads():
                kernel = MipKernel(self._model, seconds, published, presolves)
                kernel.load([nodes.start(nodes.MAIN)])
                while not self._cancelled and time.monotonic() < self._deadline:
                    progress = kernel.advance(_STEP_SECONDS, self.cutoff)
                    listener(progress, report := kernel.report())
                    if nodes.MAIN_ENDED in report:
                        return
                    if progress.finished:  # It rests.
                        self._awake.wait()
                    kernel.load([])
        finally:
            race.cancel_all()
            listener(Progress(0, True), {nodes.LEFT_MASTER: True})
            self.ended.set()
