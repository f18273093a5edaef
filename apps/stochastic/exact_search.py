"""The L-shaped method in fractions. A point from double precision only tells it where to start."""

import dataclasses
import math
from fractions import Fraction
from typing import Any

from mwpy_apps.common.rational_lp import MAX_WORK, RationalLp, TooMuchWork
from mwpy_apps.stochastic import rounded
from mwpy_apps.stochastic.exact_cuts import (
    MOST_CLUSTERS,
    ExactCuts,
    Reply,
    Vector,
    pack_vector,
    product,
    state_of,
    unpack_vector,
)
from mwpy_apps.stochastic.exact_program import ExactProgram
from mwpy_apps.stochastic.exact_solver import ExactSolver, Solved
from mwpy_apps.stochastic.program import Program
from mwpy_apps.stochastic.tree import ROOT, Tree

_MOST_CANDIDATES = 500
# Relative radii around the start. It comes first itself, since a corner of a box is seldom as good.
_BOXES = [Fraction(0), *(Fraction(1, 10**places) for places in (6, 4, 2, 0))]
_START_PRECISION = Fraction(1, 10**12)


@dataclasses.dataclass
class Counts:
    """How far an exact search has got, apart from its cuts and points."""

    reading: rounded.Reading
    start: list[float] | None
    costless: bool  # There is a direction of descent, so any feasible point ends the search.
    suspects_descent: bool = False
    box: int = 0
    verdict: str = ""  # A status, or "descends" if there is such a direction but no point yet.
    candidates: int = 0
    outcomes_left: int = 0  # Of the candidate under evaluation.


class ExactSearch:
    """Its costs are those of `ExactProgram`. One point, or direction, is evaluated at a time."""

    def __init__(
        self, program: Program, tree: Tree, clusters: int, gap: float, counts: Counts
    ) -> None:
        self.counts, self._solver = counts, ExactSolver()
        self._program = exact = ExactProgram(program, tree, counts.reading, counts.costless)
        self._gap, self._sense = Fraction(gap), 1 if program.unit > 0 else -1
        self._constant = rounded.reader(program, "written")(program.constant)
        self._handed, self._width = exact.periods[0].handed, exact.periods[0].width
        values, whole = next(exact.outcomes(0, ROOT, 0, 1)).values, exact.is_whole(0)
        self._lp = exact.subtree_lp(0, values, ROOT) if whole else exact.period_lp(0, values)
        self.cuts = ExactCuts(0 if whole else min(clusters, tree.fan(1, ROOT), MOST_CLUSTERS))
        self.best: Vector | None = None
        self.upper: Any = math.inf
        self.lower: Any = -math.inf
        self._x: Vector = ()
        self._replies: list[Reply] = []

    def stated(self) -> tuple[float | None, float | None]:
        """The best cost and the bound in the file's terms. The bound is rounded outwards."""
        if self.counts.costless or self.counts.verdict not in ("", "optimal"):
            return None, None
        best = None if self.best is None else float(self._sense * self.upper + self._constant)
        if self.lower == -math.inf:
            return best, None
        bound = float(exact := self._sense * self.lower + self._constant)
        if self._sense * (rounded.written(bound) - exact) > 0:
            bound = math.nextafter(bound, -self._sense * math.inf)
        return best, bound

    def propose(self) -> Vector | None:
        """Return a new state; or None if there is a verdict, or replies are awaited."""
        counts = self.counts
        if counts.outcomes_left or counts.verdict:
            return None
        lp = self.cuts.extend(self._lp, self._handed)
        lowest = self._solve("free", lp)
        if lowest.status == "infeasible" or not self.cuts.count:
            counts.verdict = lowest.status
            if lowest.status == "optimal":
                self.best, self.upper, self.lower = lowest.x[: self._width], *[lowest.value] * 2
            return None
        if lowest.status == "optimal" and self.cuts.has_every_cluster:
            self.lower = lowest.value
            if self._is_close(self.lower):
                counts.verdict = "optimal"
                return None
        if counts.candidates >= _MOST_CANDIDATES:
            raise TooMuchWork
        if counts.suspects_descent and not counts.candidates:
            # Along no direction at all every outcome is feasible, so none can hide a descent.
            self._x = (0,) * (len(lp.cost) + 1)
        else:
            self._x = (self._near_start(lp) or lowest).x
        state = state_of(self._x, self._handed)
        self._replies = [Reply.nothing(state)] * self.cuts.count
        counts.candidates += 1
        counts.outcomes_left = self._program.tree.fan(1, ROOT)
        return state

    def take(self, cluster: int, reply: Reply | None, outcomes: int) -> None:
        """Add what some of a cluster's outcomes gave. None says that one of them has a descent."""
        counts, state = self.counts, state_of(self._x, self._handed)
        counts.outcomes_left -= outcomes
        if counts.verdict:
            return
        if reply is None:
            self._descend()
            return
        self._replies[cluster] = self._replies[cluster].plus(reply, state)
        if counts.outcomes_left:
            return
        self.cuts.add(state, self._replies)
        if all(one.feasible for one in self._replies):
            cost = product(self._lp.cost, self._x)
            cost += sum(product(one.cut, state) for one in self._replies)
            if state[-1] and cost < self.upper:
                self.best, self.upper = self._x[: self._width], cost
                counts.verdict = "unbounded" if counts.costless else ""
            elif not state[-1] and cost < 0:
                self._descend()

    def pack(self) -> list[Any]:
        cuts = [(cluster, pack_vector(cut)) for cluster, cut in self.cuts.cuts]
        best = None if self.best is None else pack_vector([*self.best, self.upper])
        lower = None if self.lower == -math.inf else self.lower.as_integer_ratio()
        return [cuts, best, lower, pack_vector(self._x), [one.pack() for one in self._replies]]

    def unpack(self, data: list[Any]) -> None:
        cuts, best, lower, x, replies = data
        self.cuts.cuts = [(cluster, unpack_vector(cut)) for cluster, cut in cuts]
        if best is not None:
            self.best, self.upper = unpack_vector(best[:-1]), Fraction(*best[-1])
        self.lower = -math.inf if lower is None else Fraction(*lower)
        self._x, self._replies = unpack_vector(x), [Reply.unpack(one) for one in replies]

    def _descend(self) -> None:
        self.counts.verdict = "descends" if self.best is None else "unbounded"

    def _solve(self, kind: str, lp: RationalLp) -> Solved:
        self._solver.work_left = MAX_WORK
        return self._solver.solve(kind, lp, (1,))

    def _is_close(self, lower: Any, share: Fraction = Fraction(1)) -> bool:
        if self.best is None:
            return False
        size = min(abs(self.upper), abs(self._sense * self.upper + self._constant))
        return bool(self.upper - lower <= share * self._gap * size)

    def _near_start(self, lp: RationalLp) -> Solved | None:
        """The cuts that matter are those near the optimum, so a good start saves most points."""
        counts = self.counts
        while counts.start is not None and counts.box < len(_BOXES):
            lower, upper = list(lp.lower), list(lp.upper)
            for j, value in enumerate(counts.start[: self._width]):
                size = abs(value) or max(map(abs, counts.start)) or 1
                unit = Fraction(10) ** math.ceil(math.log10(size))
                radius = _BOXES[counts.box] * unit
                step = radius / 10 or _START_PRECISION * unit
                centre = round(Fraction(value) / step) * step  # Short, for speed.
                lower[j], upper[j] = max(lower[j], centre - radius), min(upper[j], centre + radius)
            found = self._solve("boxed", lp._replace(lower=lower, upper=upper))
            if found.status == "optimal" and not self._is_close(found.value, Fraction(1, 2)):
                return found
            counts.box += 1
        return None
