"""The asynchronous trust-region L-shaped method, after Linderoth and Wright.

The trust region only chooses points. The upper bound is the cost of a point that every cluster has
evaluated, and the lower bound is the model's minimum with no trust region.
"""

import contextlib
import dataclasses
import math
from typing import Any, NoReturn

import numpy as np

from mwpy_apps.stochastic import tolerances
from mwpy_apps.stochastic.cuts import Cuts, Evaluation
from mwpy_apps.stochastic.highs import Infeasible, Optimum, StageLp
from mwpy_apps.stochastic.program import Array, Program
from mwpy_apps.stochastic.stage import Stage
from mwpy_apps.stochastic.tolerances import Undecided
from mwpy_apps.stochastic.tree import ROOT, Tree

_IDLE_SOLVES = 8
_CANDIDATES_PER_BOUND = 10
_MOST_FRUITLESS = 4


@dataclasses.dataclass(eq=False)
class Candidate:
    """A first-period point, with the costs of the clusters that have evaluated it so far."""

    number: int
    x: Array
    own_cost: float
    modelled: Array  # Each cluster's cost in the model that proposed the point.
    costs: Array  # NaN until the cluster returns.
    to_beat: float  # The cost at the trust region's centre.
    step: float  # From that centre.
    news: int  # `Progress.news` when it was proposed.
    judged: bool = False

    @property
    def share(self) -> float:
        return float(np.mean(~np.isnan(self.costs)))

    @property
    def promised(self) -> float:
        """The fall from the centre that the model predicted."""
        return self.to_beat - self.own_cost - float(self.modelled.sum())

    def likely_cost(self) -> float:
        """Takes the model to be as wrong about the missing clusters as about the others."""
        if self.share == 1:
            return self.own_cost + float(self.costs.sum())
        if np.isinf(self.modelled).any():
            return math.inf
        error = float(np.nansum(self.costs - self.modelled))
        return self.own_cost + float(self.modelled.sum()) + error / self.share


@dataclasses.dataclass
class Progress:
    """The bounds and counts of a search. `upper` is the cost of the point `best`."""

    start: Array | None
    radius: float
    best: Array | None = None
    upper: float = math.inf
    lower: float = -math.inf
    verdict: str = ""  # "optimal" or "infeasible"
    candidates: int = 0
    setbacks: int = 0
    news: int = 0  # Counts new cuts and better points.
    fruitless: int = 0  # Candidates in a row that brought no news.
    improved_at: int = 0  # The cuts' clock when the best point was found.


class TrustRegion:
    """The first period's model with its cuts, and the `basket` of candidates under evaluation."""

    def __init__(
        self, program: Program, tree: Tree, clusters: int, gap: float, costless: bool
    ) -> None:
        self._stage, self._gap = Stage(program, 0, costless), gap
        self._constant = program.constant / program.unit
        values = tree.outcomes(0, ROOT, 0, 1).values
        self._columns = self._stage.columns(np.zeros(0), values).of(0)
        self._lp = StageLp(self._stage, clusters)
        self._lp.set(self._columns)
        self._lp.use(Cuts.none(clusters, len(self._stage.handed)))
        self.progress = Progress(None, 1.0)
        self.basket: dict[int, Candidate] = {}

    @property
    def cuts(self) -> Cuts:
        return self._lp.cuts

    def state_of(self, x: Array) -> Array:
        return np.asarray(x[self._stage.handed])

    def own_cost(self, x: Array) -> float:
        if not self._lp.checks.is_feasible(self._columns, x):
            raise Undecided("a point misses the first period's constraints")
        return float(self._columns.cost @ x)

    def target(self) -> float:
        """The distance between the bounds that is close enough."""
        return self._gap * max(self._size(), 0.01)

    def take(self, number: int, found: Evaluation) -> None:
        candidate, progress = self.basket[number], self.progress
        candidate.costs[found.clusters] = found.costs
        progress.news += self.cuts.add(self.state_of(candidate.x), found)
        if candidate.share < 1:
            return
        del self.basket[number]
        self._judge(candidate)
        cost = candidate.likely_cost()
        if cost < progress.upper:
            progress.news += progress.upper - cost > tolerances.ROUNDING * abs(cost)
            progress.best, progress.upper = candidate.x, cost
            progress.improved_at = self.cuts.clock
        progress.fruitless = progress.fruitless + 1 if progress.news == candidate.news else 0

    def propose(self) -> Candidate | None:
        """Return a new point; or None if there is a verdict, or the basket's results are needed."""
        progress = self.progress
        for candidate in self.basket.values():
            self._judge(candidate)
        if progress.fruitless >= _MOST_FRUITLESS:
            self._settle()
            return None
        centre, to_beat = self._centre()
        start = progress.start if progress.candidates == 0 else None
        if start is not None:
            start = self._lp.checks.feasible_point(self._columns, start)
            if start is not None:
                return self._candidate(start, centre, to_beat)
        if progress.candidates % _CANDIDATES_PER_BOUND == 0:
            self.bound()
        while not progress.verdict:
            found = self._lp.solve_within(centre, progress.radius, np.r_[self._stage.own])
            promising = isinstance(found, Optimum) and (
                not self._has_every_cluster() or to_beat - found.value > self.target() / 2
            )
            if promising and progress.radius <= tolerances.REACH:
                assert isinstance(found, Optimum)
                return self._candidate(found.x, centre, to_beat)
            if to_beat < progress.upper and not promising:
                break
            lowest = self.bound()
            if progress.verdict:
                break
            if progress.radius > tolerances.REACH:
                if not isinstance(lowest, Optimum):
                    raise Undecided("the first period's cost falls without end")
                progress.radius = tolerances.REACH
                return self._candidate(lowest.x, centre, to_beat)
            progress.radius *= 4
        return None

    def bound(self) -> Optimum | Infeasible | None:
        """Minimize the model with no trust region, and draw what conclusion there is."""
        progress, found = self.progress, self._lp.solve_unless_unbounded()
        if isinstance(found, Infeasible):
            if progress.best is not None:
                self._withdraw("the cuts exclude a feasible point")
            progress.verdict, progress.lower = "infeasible", math.inf
        elif found and self._has_every_cluster():
            if found.value > progress.upper + self._settled_gap():
                self._withdraw("the bounds have crossed")
            progress.lower = max(progress.lower, found.value)
            if progress.upper - progress.lower <= self.target():
                progress.verdict = "optimal"
        return found

    def pack(self) -> list[Any]:
        return [vars(self.progress), [vars(one) for one in self.basket.values()], self.cuts.pack()]

    def unpack(self, data: list[Any]) -> None:
        progress, basket, cuts = data
        self.progress = Progress(**progress)
        self.basket = {one["number"]: Candidate(**one) for one in basket}
        with contextlib.suppress(Undecided):  # The next solve meets the same cut, and reports it.
            self._lp.use(Cuts(*cuts))

    def _withdraw(self, contradiction: str) -> NoReturn:
        """Either bound may be the false one. The best point is still a start for fractions."""
        self.progress.lower, self.progress.upper = -math.inf, math.inf
        raise Undecided(contradiction)

    def _centre(self) -> tuple[Array, float]:
        """The best point, counting those whose last clusters are still out."""
        progress, own = self.progress, self._stage.own
        points = [(one.likely_cost(), one.x) for one in self.basket.values() if one.judged]
        cost, x = min([(progress.upper, progress.best), *points], key=lambda point: point[0])
        if x is None:
            x = np.zeros(self._stage.width) if progress.start is None else progress.start
        return np.clip(x, self._columns.lower, self._columns.upper)[own], cost

    def _candidate(self, x: Array, centre: Array, to_beat: float) -> Candidate | None:
        progress = self.progress
        x = np.clip(x, self._columns.lower, self._columns.upper)
        if any(np.allclose(x, one.x, rtol=1e-9, atol=1e-9) for one in self.basket.values()):
            return None
        # A cut goes only if a better point has come since it was used, so no sequence can recur.
        self._lp.delete_idle_cuts(min(self.cuts.clock - _IDLE_SOLVES, progress.improved_at))
        progress.candidates += 1
        self.basket[progress.candidates] = candidate = Candidate(
            progress.candidates,
            x,
            self.own_cost(x),
            self.cuts.heights(self.state_of(x))[:-1],
            np.full(self.cuts.count, np.nan),
            to_beat,
            float(abs(x[self._stage.own] - centre).max()),
            progress.news,
        )
        return candidate

    def _judge(self, candidate: Candidate) -> None:
        """Set the radius, once for each candidate, by how well the model foretold its cost."""
        progress = self.progress
        if candidate.judged or not candidate.share:
            return
        candidate.judged = True
        if not 0 < candidate.promised < math.inf:
            return
        ratio = (candidate.to_beat - candidate.likely_cost()) / candidate.promised
        if ratio > 0:
            progress.setbacks = 0
            if ratio >= 0.5 and candidate.step >= 0.99 * progress.radius:
                progress.radius *= 2 if ratio < 0.95 else 4
        elif ratio > -math.inf:  # An infeasible point has been cut off, which is enough.
            progress.setbacks += 1
            if ratio < -3 or (ratio < -1 and progress.setbacks >= 3):
                progress.radius = min(progress.radius, candidate.step) / min(-ratio, 4)
                progress.radius = max(progress.radius, tolerances.LEAST_RADIUS)
                progress.setbacks = 0

    def _settle(self) -> None:
        """Rounding lets the bounds come no closer."""
        self.bound()
        if not self.progress.verdict:
            if self.progress.upper - self.progress.lower > self._settled_gap():
                raise Undecided("the bounds have stopped closing")
            self.progress.verdict = "optimal"

    def _settled_gap(self) -> float:
        return max(self._gap, tolerances.SETTLED_GAP) * max(self._size(), 1)

    def _size(self) -> float:
        upper = self.progress.upper
        return min(abs(upper), abs(upper + self._constant)) if upper < math.inf else 0

    def _has_every_cluster(self) -> bool:
        return bool(np.isin(np.arange(self.cuts.count), self.cuts.clusters).all())
