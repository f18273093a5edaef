"""HiGHS on the whole model, in a thread, so that the task that waits for it can yield."""

import math
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from typing import Any

import numpy as np

from mwpy_apps.integer import highs
from mwpy_apps.integer.model import Floats, Found, Model, gap_tolerance

_VARIANTS: list[dict[str, Any]] = [
    {},
    {"mip_heuristic_effort": 0.5},
    {"presolve": "off"},
    {"mip_pscost_minreliable": 0, "mip_heuristic_effort": 0.0},
]
_LP_VARIANTS: list[dict[str, Any]] = [
    {},
    {"solver": "ipm"},
    {"presolve": "off"},
    {"simplex_strategy": 4},  # Primal.
]
RACERS = 8
_SECOND_OPINION_SECONDS = 0.5
_racers: "weakref.WeakSet[Racer]" = weakref.WeakSet()


def settings(model: Model, racer: int) -> dict[str, Any]:
    """Racer 0, the lead, has HiGHS's defaults."""
    variants = _VARIANTS if model.kinds.any() else _LP_VARIANTS
    return {"random_seed": racer, **variants[racer % len(variants)]}


def cancel_all() -> None:
    """End the racers in this process."""
    for racer in list(_racers):
        racer.cancel()


class Racer:
    """It takes no cutoff from others, so its bound holds by itself, whatever a crash loses."""

    def __init__(
        self, model: Model, options: Mapping[str, Any], accept: Callable[[Floats], Found | None]
    ) -> None:
        self.bound, self.nodes, self.finished = -math.inf, 0, False
        self._model, self._accept = model, accept
        self._points: list[Floats] = []
        self._latest_bound, self._cancelled = -math.inf, False
        self._awake = threading.Event()
        self._awake.set()
        self._verdict: Future[highs.Verdict] = Future()
        _racers.add(self)
        threading.Thread(target=self._race, args=[options], name="racer").start()

    def watch(self, seconds: float) -> list[Found]:
        """Let it run, wait for this long at most, and return the new solutions."""
        self._awake.set()
        self.finished = bool(wait([self._verdict], seconds).done)
        if self.finished:
            return self._conclude(self._verdict.result())
        self.bound = self._latest_bound
        points, self._points = self._points, []
        found = self._accept(points[-1]) if points else None
        return [found] if found else []

    def rest(self) -> None:
        """Hold HiGHS at its next callback, until the next `watch`."""
        self._awake.clear()

    def cancel(self) -> None:
        self._cancelled = True

    def _conclude(self, verdict: highs.Verdict) -> list[Found]:
        found = None if verdict.x is None else self._accept(verdict.x)
        objective = found[0] if found else math.inf
        self.bound = self._model.rounded_up(
            highs.bound_after_polish(verdict, self._model, objective)
        )
        if found and self.bound >= objective - 2 * gap_tolerance(objective):
            self.bound = max(self.bound, objective)
        return [found] if found else []

    def _race(self, options: Mapping[str, Any]) -> None:
        try:
            self._verdict.set_result(self._run(options))
        except Exception as error:
            self._verdict.set_exception(error)

    def _run(self, options: Mapping[str, Any]) -> highs.Verdict:
        model, started = self._model, time.monotonic()
        first = highs.solve(model, options, self._subscribe)
        quick = first.status == highs.Status.kOptimal and (
            time.monotonic() - started < _SECOND_OPINION_SECONDS
        )
        if not quick and first.status != highs.Status.kInfeasible:
            return first
        # HiGHS's wrong answers come mostly from its presolve, and an easy model can do without.
        presolve = "on" if options.get("presolve") == "off" else "off"
        second = highs.solve(
            model, {**options, "presolve": presolve, "time_limit": _SECOND_OPINION_SECONDS}
        )
        if second.x is not None and (found := highs.polished(model, second.x)):
            objective, _ = found
            if objective + gap_tolerance(objective) < first.bound:
                return second
        return first

    def _subscribe(self, solver: Any) -> None:
        solver.cbMipImprovingSolution.subscribe(
            lambda event: self._points.append(np.array(event.data_out.mip_solution))
        )
        if self._model.kinds.any():
            solver.cbMipInterrupt.subscribe(self._note_progress)
        else:
            solver.cbSimplexInterrupt.subscribe(self._obey)
            solver.cbIpmInterrupt.subscribe(self._obey)

    def _note_progress(self, event: Any) -> None:
        progress = event.data_out
        bound, self.nodes = self._model.rounded_up(progress.mip_dual_bound), progress.mip_node_count
        if bound < progress.mip_primal_bound - gap_tolerance(bound):  # A proof waits for `_run`.
            self._latest_bound = bound
        self._obey(event)

    def _obey(self, event: Any) -> None:
        while not self._cancelled and threading.main_thread().is_alive():
            if self._awake.wait(0.1):
                return
        event.interrupt()
