"""HiGHS on the whole model, in a thread, so that the task that waits for it can yield."""

import math
import threading
import time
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
_LP_VARIANTS: list[dict[str, Any]] = [{}, {"solver": "ipm"}, {"simplex_strategy": 4}]
RACERS = 8
_SECOND_OPINION_SECONDS = 0.5
_ABANDONED_AFTER_SECONDS = 5.0


def settings(model: Model, racer: int) -> dict[str, Any]:
    """Racer 0, the lead, has HiGHS's defaults."""
    variants = _VARIANTS if model.kinds.any() else _LP_VARIANTS
    return {"random_seed": racer, **variants[racer % len(variants)]}


class Racer:
    """It takes no cutoff from others, so its bound holds by itself, whatever a crash loses."""

    def __init__(
        self, model: Model, options: Mapping[str, Any], accept: Callable[[Floats], Found | None]
    ) -> None:
        self.bound, self.nodes, self.finished = -math.inf, 0, False
        self._model, self._accept = model, accept
        self._points: list[Floats] = []
        self._latest_bound, self._wanted_until, self._cancelled = -math.inf, math.inf, False
        self._verdict: Future[highs.Verdict] = Future()
        threading.Thread(target=self._race, args=[options], name="racer").start()

    def watch(self, seconds: float) -> list[Found]:
        """Wait for this long at most, and return the new solutions."""
        self._wanted_until = math.inf
        self.finished = bool(wait([self._verdict], seconds).done)
        if self.finished:
            return self._conclude(self._verdict.result())
        self.bound = self._model.rounded_up(self._latest_bound)
        points, self._points = self._points, []
        found = self._accept(points[-1]) if points else None
        self._wanted_until = time.monotonic() + _ABANDONED_AFTER_SECONDS
        return [found] if found else []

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
        model = self._model
        first = highs.solve(model, options, self._subscribe)
        if first.status not in (highs.Status.kOptimal, highs.Status.kInfeasible):
            return first
        # HiGHS's wrong answers come mostly from its presolve, and a small model can do without.
        second = highs.solve(
            model, {**options, "presolve": "off", "time_limit": _SECOND_OPINION_SECONDS}
        )
        if second.x is not None and (x := highs.polished(model, second.x)) is not None:
            objective = model.objective(x)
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
            solver.cbSimplexInterrupt.subscribe(self._stop_if_unwanted)
            solver.cbIpmInterrupt.subscribe(self._stop_if_unwanted)

    def _note_progress(self, event: Any) -> None:
        progress = event.data_out
        self._latest_bound, self.nodes = progress.mip_dual_bound, progress.mip_node_count
        self._stop_if_unwanted(event)

    def _stop_if_unwanted(self, event: Any) -> None:
        abandoned = time.monotonic() > self._wanted_until or not threading.main_thread().is_alive()
        if self._cancelled or abandoned:
            event.interrupt()
