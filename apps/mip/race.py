"""A solver on the whole model, in a thread, so that the task that waits for it can yield."""

import atexit
import math
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from typing import Any

import numpy as np

from mwpy_apps.integer import highs, trust
from mwpy_apps.integer.exact_search import ExactSearch, is_small, needs_lattice
from mwpy_apps.integer.model import ABSOLUTE_GAP, Floats, Found, Model
from mwpy_apps.mip.lp_proof import bound_from_basis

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
_STRICT = {
    "mip_feasibility_tolerance": 1e-9,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
}
_NODES_BEFORE_LATTICE, _NODES_FOR_PROPOSALS = 100, 2000
_NODES_TO_LOOK_AGAIN, _SECONDS_TO_LOOK_AGAIN = 200, 1.0
_SECONDS_TO_END = 2.0
_WORK_ON_AN_LP = 300_000  # A second. The tree spends more, if nothing else settles it.
RACERS = 8
_racers: "weakref.WeakSet[Racer]" = weakref.WeakSet()
_threads: dict[threading.Thread, Callable[[], None]] = {}  # Each with what cancels it.


def settings(model: Model, racer: int) -> dict[str, Any]:
    """Racer 0, the main racer, has HiGHS's defaults."""
    variants = _VARIANTS if model.kinds.any() else _LP_VARIANTS
    return {"random_seed": racer, **variants[racer % len(variants)]}


def _with_margin(model: Model, x: Floats) -> float:
    """The most that a solution may cost if HiGHS's point is not to have leaned on a tolerance."""
    objective = float(model.cost @ x + model.offset)
    return objective + model.gap_tolerance(objective)


def cancel_all() -> None:
    """End the racers that this thread has started. Other threads may have runs of their own."""
    for racer in list(_racers):
        if racer.owner is threading.current_thread():
            racer.cancel()


def start_thread(work: Callable[[], None], cancel: Callable[[], None]) -> None:
    """For work that may be in HiGHS when the process ends."""

    def run() -> None:
        try:
            work()
        finally:
            _threads.pop(thread, None)

    thread = threading.Thread(target=run, name="racer", daemon=True)
    _threads[thread] = cancel
    thread.start()


@atexit.register
def _end_all() -> None:
    """A process should not end under a running HiGHS, nor wait for one that is stuck."""
    deadline = time.monotonic() + _SECONDS_TO_END
    while _threads and time.monotonic() < deadline:
        for thread, cancel in _threads.copy().items():
            cancel()
            if not thread.is_alive():  # It was the parent's, in a fork.
                _threads.pop(thread, None)
        time.sleep(0.002)


class Racer:
    """HiGHS where it is believed. Elsewhere HiGHS proposes solutions, and the exact search follows
    if the model suits it.

    `bound` is never above a cutoff that it relied on, so it holds whatever a crash loses.
    """

    def __init__(
        self,
        model: Model,
        options: Mapping[str, Any],
        accept: Callable[[Floats], Found | None],
        seconds: float = math.inf,
    ) -> None:
        self.bound, self.finished = -math.inf, False
        self.gave_up = False  # The exact search ended with nodes that doubles cannot decide.
        self._model, self._options, self._accept = model, options, accept
        self._deadline = time.monotonic() + seconds
        self._nodes = self._nodes_taken = 0
        self._points: list[Floats] = []
        self._found: list[Found] = []
        self._cutoff = self._cutoff_tried = math.inf
        self._cancelled, self._awake = False, threading.Event()
        self._awake.set()
        self.ending: Future[None] = Future()
        self.owner = threading.current_thread()
        _racers.add(self)
        start_thread(self._race, self.cancel)

    def watch(self, seconds: float, cutoff: float = math.inf) -> list[Found]:
        """Let it run, wait for this long at most, and return the new solutions."""
        self._cutoff = min(self._cutoff, cutoff)
        self._awake.set()
        self.finished = bool(wait([self.ending], seconds).done)
        if self.finished:
            self.ending.result()
        if self._points:
            self._offer(self._points.pop())
        return [self._found.pop(0) for _ in range(len(self._found))]

    def take_nodes(self) -> int:
        """How many it has processed since the last call."""
        before, self._nodes_taken = self._nodes_taken, self._nodes
        return self._nodes_taken - before

    def rest(self) -> None:
        """Hold it at its next callback or node, until the next `watch`."""
        self._awake.clear()

    def cancel(self) -> None:
        self._cancelled = True
        self._awake.set()

    def _race(self) -> None:
        try:
            self._run()
            self.ending.set_result(None)
        except Exception as error:
            self.ending.set_exception(error)

    def _run(self) -> None:
        model, cutoff = self._model, math.inf
        if is_small(model):
            self._search_exactly(ExactSearch(model, self._accept))
            return
        if not model.kinds.any():
            self._prove_lp()
            return
        believed = trust.believable(model, cutoff)
        search = ExactSearch(model, self._accept) if needs_lattice(model) else None
        if believed is None:
            part = trust.for_proposals(model, cutoff)
            nodes = _NODES_BEFORE_LATTICE if search else _NODES_FOR_PROPOSALS
            for tolerances in {}, _STRICT:  # The usual ones are the faster, where they will do.
                x = self._solve(part, tolerances | {"mip_max_nodes": nodes}, self._await_belief).x
                self._keep(found := None if x is None else self._accept(x))
                cutoff = self._cutoff
                believed = trust.believable(model, cutoff)
                is_sound = x is not None and found and found[0] <= _with_margin(part, x)
                if is_sound or believed is not None or self._cancelled:
                    break
        if believed is not None and not self._cancelled:
            self._prove(believed, cutoff)
        if search and self.bound < self._cutoff:
            self._search_exactly(search)

    def _prove_lp(self) -> None:
        """From the surest way to the least sure. HiGHS's own point may lean on the tolerances."""
        model = self._model
        verdict = self._solve(model, {}, lambda progress: False)
        self._search_exactly(ExactSearch(model, self._accept, verdict.basis, _WORK_ON_AN_LP))
        if self.bound >= self._cutoff or time.monotonic() > self._deadline:
            return
        self._offer(verdict.x)
        if verdict.basis and verdict.x is not None:
            cutoff = self._cutoff
            self._raise_bound(min(bound_from_basis(model, verdict.basis, cutoff), cutoff))
        if self.bound < self._cutoff and (believed := trust.believable(model, math.inf)):
            self._prove(believed, math.inf)

    def _prove(self, believed: Model, cutoff: float) -> None:
        def note_bound(progress: Any) -> bool:
            if progress.mip_dual_bound < progress.mip_primal_bound - ABSOLUTE_GAP:  # Else, below.
                self._raise_bound(min(progress.mip_dual_bound + believed.offset, cutoff))
            return False

        # HiGHS's best point may lean on its tolerances, and then its bound is short by as much.
        for options in {}, _STRICT:
            verdict = self._solve(believed, options, note_bound)
            is_refusal = verdict.status == highs.Status.kInfeasible and believed.kinds.any()
            x = self._look_again(believed) if is_refusal else verdict.x
            found = None if x is None else self._accept(x)
            self._keep(found)
            if found and trust.discredits(believed, found, verdict.bound):
                self.bound = -math.inf
                break
            if is_refusal and (self._cancelled or time.monotonic() > self._deadline):
                break  # The second look was cut short.
            self._raise_bound(min(verdict.bound, cutoff))
            if verdict.status != highs.Status.kOptimal or self.bound >= self._cutoff:
                break

    def _look_again(self, model: Model) -> Floats | None:
        """For a point that disproves `infeasible`. HiGHS may lose the few points of equations with
        large entries, but seldom both with its presolve and without."""
        presolve = "on" if self._options.get("presolve") == "off" else "off"
        options = {"presolve": presolve, "mip_max_nodes": _NODES_TO_LOOK_AGAIN}
        deadline = time.monotonic() + _SECONDS_TO_LOOK_AGAIN
        return self._solve(model, options, lambda progress: time.monotonic() > deadline).x

    def _raise_bound(self, bound: float) -> None:
        cutoff = self._cutoff
        closes = math.isfinite(cutoff) and bound > self._model.limit(cutoff)
        self.bound = max(self.bound, cutoff if closes else self._model.rounded_up(bound))

    def _await_belief(self, progress: Any) -> bool:
        """Whether a new solution has bounded the model so that HiGHS can be believed."""
        cutoff, tried, self._cutoff_tried = self._cutoff, self._cutoff_tried, self._cutoff
        return cutoff < tried and trust.believable(self._model, cutoff) is not None

    def _search_exactly(self, search: ExactSearch) -> None:
        nodes_before = self._nodes
        while not search.finished and self._may_go_on() and time.monotonic() < self._deadline:
            search.cutoff = min(search.cutoff, self._cutoff)
            self._keep(search.step())
            self.bound, self._nodes = max(self.bound, search.bound), nodes_before + search.nodes
        self.gave_up = search.finished and search.bound < search.cutoff and is_small(self._model)

    def _solve(
        self, model: Model, options: Mapping[str, Any], should_stop: Callable[[Any], bool]
    ) -> highs.Verdict:
        nodes_before = self._nodes

        def at_node(event: Any) -> None:
            self._nodes = nodes_before + max(event.data_out.mip_node_count, 0)
            event.interrupt(should_stop(event.data_out) or not self._may_go_on())

        def at_pivot(event: Any) -> None:
            event.interrupt(not self._may_go_on())

        def at_solution(event: Any) -> None:
            self._points[:] = [np.array(event.data_out.mip_solution)]

        def subscribe(solver: Any) -> None:
            if model.kinds.any():
                solver.cbMipImprovingSolution.subscribe(at_solution)
                solver.cbMipInterrupt.subscribe(at_node)
            else:
                solver.cbSimplexInterrupt.subscribe(at_pivot)
                solver.cbIpmInterrupt.subscribe(at_pivot)

        time_limit = {"time_limit": max(self._deadline - time.monotonic(), 0.0)}
        return highs.solve(model, {**self._options, **options, **time_limit}, subscribe)

    def _offer(self, x: Floats | None) -> None:
        self._keep(None if x is None else self._accept(x))

    def _keep(self, found: Found | None) -> None:
        if found:
            self._found.append(found)
            self._cutoff = min(self._cutoff, found[0])

    def _may_go_on(self) -> bool:
        """It waits here while it rests."""
        while not self._cancelled:
            if self._awake.wait(0.1):
                return not self._cancelled
        return False
