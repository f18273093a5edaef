"""The programs that a run solves, one after another, and the answer that they give."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from mwpy_apps.stochastic import tolerances
from mwpy_apps.stochastic.intervals import interval
from mwpy_apps.stochastic.options import Options
from mwpy_apps.stochastic.program import Array, Program
from mwpy_apps.stochastic.stage import Goal
from mwpy_apps.stochastic.tree import ROOT, Sample, Tree, sampled
from mwpy_apps.stochastic.trust_region import Progress, TrustRegion

_WARM_UP_RATIO, _LEAST_WARM_UP, _MOST_WARM_UP = 5, 30, 10_000
_SOLVING, _WARMING, _EVALUATING = range(3)  # Each has its own random numbers.


class Job(NamedTuple):
    """All that a worker needs to know of the program in hand."""

    goal: Goal
    reach: float
    sample: Sample | None


@dataclasses.dataclass
class Record:
    """The phases: "warm-up" solves small samples for a starting point, and "solve" the program or
    one sample. If that is undecided, "rays" seeks a direction of endless descent. With one,
    "feasibility" tells unbounded from infeasible, and with none "retry" goes further out. After
    the last sample, "evaluate" estimates the cost of the mean of their solutions.
    """

    phase: str
    warm_ups: list[int]  # The sizes that are left.
    number: int = 0  # Of the phases begun.
    start: Array | None = None
    radius: float = 1.0
    optima: list[float] = dataclasses.field(default_factory=list)
    solution_sum: Any = 0.0
    estimates: list[float] = dataclasses.field(default_factory=list)  # By sample evaluated on.
    unevaluated: list[int] = dataclasses.field(default_factory=list)  # Clusters, likewise.
    status: str = ""
    reason: str = ""
    candidates: int = 0


class Study:
    def __init__(self, program: Program, tree: Tree, options: Options) -> None:
        self.program, self.tree, self.options = program, tree, options
        size, sizes = options.samples or tree.fan(1, ROOT), list[int]()
        while program.periods == 2 and (size := size // _WARM_UP_RATIO) >= _LEAST_WARM_UP:
            sizes += [size] * (size <= _MOST_WARM_UP)
        self.record = Record("warm-up" if sizes else "solve", sizes)
        self.search = self._new_search()

    def job(self) -> Job:
        record = self.record
        goals: dict[str, Goal] = {"rays": "rays", "feasibility": "feasibility"}
        sample = self.sample(len(record.optima))
        if record.phase == "warm-up":
            sample = Sample(record.warm_ups[-1], True, (self.options.seed, _WARMING, record.number))
        far = record.phase in ("retry", "feasibility")
        reach = tolerances.LAST_REACH if far else tolerances.FIRST_REACH
        return Job(goals.get(record.phase, "optimum"), reach, sample)

    def sample(self, replication: int) -> Sample | None:
        size = self.options.samples
        return self._sample(size, _SOLVING, replication) if size else None

    def evaluation_job(self, batch: int) -> Job:
        sample = self._sample(self.options.evaluation_samples, _EVALUATING, batch)
        return Job("optimum", 0, sample)

    def outcomes(self, job: Job) -> int:
        """How many of the second period the job has."""
        return sampled(self.tree, job.sample).fan(1, ROOT)

    def clusters(self, job: Job) -> int:
        return min(self.outcomes(job), self.options.clusters)

    def mean_solution(self) -> Array:
        """By convexity it costs no more than the samples' solutions do on average."""
        return np.asarray(self.record.solution_sum / len(self.record.optima))

    def conclude(self, trouble: str = "") -> None:
        """End the phase, whose search has a verdict or else has met trouble."""
        record, progress = self.record, self.search.progress
        verdict = "" if trouble else progress.verdict
        record.candidates += progress.candidates
        if record.phase == "warm-up":
            record.warm_ups.pop()
            self._start_from(progress)
            self._begin("warm-up" if record.warm_ups and verdict == "optimal" else "solve")
        elif record.phase == "evaluate":
            self._end("unknown", trouble)
        elif record.phase == "rays":
            descends = progress.upper < -tolerances.RAY_DESCENT * abs(self.program.cost).max()
            self._begin("feasibility" if descends else "retry")
        elif verdict == "infeasible":  # A sample's scenarios are the program's too.
            self._end("infeasible", "proved")
        elif record.phase == "feasibility" and verdict:
            if self.options.samples:
                self._end("unknown", "a sample's program is unbounded")
            else:
                self._end("unbounded", "proved")
        elif not verdict:
            self._begin("rays") if record.phase == "solve" else self._end("", trouble)
        elif self.options.samples:
            self._next_replication(progress)
        else:
            self._end("optimal", "proved")

    def take_estimates(self, batch: int, costs: Array) -> None:
        record = self.record
        record.estimates[batch] += float(costs.sum())
        record.unevaluated[batch] -= len(costs)
        if np.isinf(costs).any():
            record.unevaluated[batch] = 0
            self._end("unknown", "the samples' solution is infeasible in a further scenario")
        elif not any(record.unevaluated):
            self._end("feasible", "sampled")

    def result(self, stop_reason: str) -> dict[str, Any]:
        record = self.record
        found = self._estimate() if self.options.samples else self._exact()
        status = record.status or (
            "feasible" if found["solution"] and not self.options.samples else "unknown"
        )
        running = self.search.progress.candidates * (record.phase not in ("evaluate", "done"))
        return {"status": status, **found} | {
            "reason": record.reason or stop_reason,
            "candidates": record.candidates + running,
        }

    def bounds(self) -> tuple[float | None, float | None]:
        """The best cost and the bound of the program or sample in hand, in the file's terms."""
        progress, stated = self.search.progress, self.program.stated
        if not self._seeks_optimum or progress.verdict == "infeasible":
            return None, None
        ends = progress.upper, min(progress.lower, progress.upper)
        best, bound = (stated(end) if math.isfinite(end) else None for end in ends)
        return best, bound

    def pack(self) -> list[Any]:
        return [vars(self.record), self._seeks_optimum, self.search.pack()]

    def unpack(self, data: list[Any]) -> None:
        self.record = Record(**data[0])
        self.search = self._new_search(data[2][2][0])
        self._seeks_optimum = data[1]
        self.search.unpack(data[2])

    def _exact(self) -> dict[str, Any]:
        objective, bound = self.bounds()
        best = None if objective is None else self.search.progress.best
        scenarios = self.tree.count(self.program.periods - 1)
        return {"objective": objective, "bound": bound} | {
            "solution": self._named(best),
            "scenarios": scenarios,
        }

    def _estimate(self) -> dict[str, Any]:
        record, stated = self.record, self.program.stated
        solved = bool(record.optima) and record.status != "infeasible"
        done = [
            cost
            for cost, left in zip(record.estimates, record.unevaluated, strict=True)
            if not left
        ]
        optimum = interval([stated(value) for value in record.optima]) if solved else None
        cost = interval([stated(value) for value in done])
        lower, upper = (optimum, cost) if self.program.unit > 0 else (cost, optimum)
        objective = optimum if self.options.replications == 1 else cost
        return {
            "objective": objective and objective["mean"],
            "bound": None,  # Nothing is proved.
            "solution": self._named(self.mean_solution() if solved else None),
            "lower": lower,
            "upper": upper,
        }

    def _named(self, x: Array | None) -> dict[str, float] | None:
        names = [self.program.column_names[column] for column in self.program.columns(0)]
        return None if x is None else dict(zip(names, (x + 0.0).tolist(), strict=False))

    def _next_replication(self, progress: Progress) -> None:
        record, options = self.record, self.options
        record.optima.append(min(progress.lower, progress.upper))
        record.solution_sum = record.solution_sum + progress.best
        self._start_from(progress)
        record.start = self.mean_solution()
        if len(record.optima) < options.replications:
            self._begin("solve")
        elif options.replications == 1:
            self._end("feasible", "sampled")
        else:
            record.phase, record.number = "evaluate", record.number + 1
            record.estimates = [self.search.own_cost(record.start)] * options.replications
            record.unevaluated = [self.clusters(self.evaluation_job(0))] * options.replications

    def _start_from(self, progress: Progress) -> None:
        """The next program is like this one, so its solution should move less than this one did."""
        record = self.record
        if progress.verdict == "optimal" and progress.best is not None:
            moved = abs(progress.best - (0 if progress.start is None else progress.start)).max()
            record.start = progress.best
            record.radius = max(float(moved) / 10, progress.radius / 4, tolerances.LEAST_RADIUS)

    def _begin(self, phase: str) -> None:
        self.record.phase = phase
        self.record.number += 1
        self.search = self._new_search()

    def _end(self, status: str, reason: str) -> None:
        self.record.phase, self.record.status, self.record.reason = "done", status, reason
        self.record.number += 1

    def _new_search(self, clusters: int | None = None) -> TrustRegion:
        record, job, gap = self.record, self.job(), self.options.gap
        self._seeks_optimum = record.phase in ("solve", "retry")
        if record.phase == "warm-up":
            gap = max(gap, tolerances.WARM_UP_GAP)
        clusters = clusters or self.clusters(job)
        search = TrustRegion(self.program, self.tree, job.goal, clusters, gap, job.reach)
        if job.goal == "optimum":
            search.progress = Progress(record.start, record.radius)
        return search

    def _sample(self, size: int, use: int, number: int) -> Sample:
        return Sample(size, self.options.sampling == "latin", (self.options.seed, use, number))
