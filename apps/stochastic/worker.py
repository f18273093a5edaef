"""A task, and the worker that evaluates it: in double precision, or in fractions."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

import mwpy
from mwpy_apps.common.rational_lp import TooMuchWork
from mwpy_apps.stochastic.exact_cuts import Descent, Reply, unpack_vector
from mwpy_apps.stochastic.exact_nested import ExactSubtrees
from mwpy_apps.stochastic.exact_program import ExactProgram
from mwpy_apps.stochastic.nested import Subtrees
from mwpy_apps.stochastic.program import Program
from mwpy_apps.stochastic.rounded import Reading
from mwpy_apps.stochastic.tolerances import Undecided
from mwpy_apps.stochastic.tree import Sample, sampled, unpack_tree

TOO_MUCH_WORK = "double precision cannot decide, and exact arithmetic would take too long"
_LEAVES_PER_STEP, _EXACT_LEAVES_PER_STEP = 64, 8  # Between two chances to yield.
_FORMAT_1_GOALS = "optimum", "rays", "feasibility"


class Job(NamedTuple):
    """All that a worker needs to know of the program in hand."""

    reading: Reading | None  # None for double precision.
    costless: bool
    sample: Sample | None

    def pack(self) -> tuple[Any, ...]:
        return self.reading, self.costless, *(self.sample or ())


@dataclasses.dataclass
class Clusters(mwpy.DataTask):
    """In fractions, a task is some outcomes of one cluster. It finds how many it did, and their
    `Reply`, or None for a `Descent`.
    """

    phase: int
    job: Any
    number: int  # Of the candidate, or of the sample that a solution is evaluated on.
    state: Any
    first: int
    edges: Any  # The clusters' first outcomes, and the end of the last.
    tolerance: float
    bases: Any
    found: Any = mwpy.result_field()  # An `Evaluation`, perhaps of the first few clusters alone.
    new_bases: Any = mwpy.result_field()
    trouble: str = mwpy.result_field("")

    @property
    def is_exact(self) -> bool:
        return self.job[0] is not None


class ClusterSolver(mwpy.Worker):
    """Evaluates clusters of scenarios. It keeps its solvers for as long as the job is the same."""

    def unpack_worker_init_data(self, data: Any) -> None:
        self.program, self.tree = Program(**data["program"]), unpack_tree(data["tree"])
        self.job = None

    def execute_task(self, task: Clusters) -> None:
        if task.job[0] in _FORMAT_1_GOALS:  # The master has begun again, and ignores the result.
            return
        try:
            self._prepare(task.job)
            self._evaluate_exactly(task) if task.is_exact else self._evaluate(task)
        except Undecided as error:
            task.trouble = str(error)
        except TooMuchWork:
            task.trouble = TOO_MUCH_WORK

    def _evaluate(self, task: Clusters) -> None:
        edges, parts = task.edges, []
        bases = None if task.bases is None else task.bases.copy()
        leaves = _LEAVES_PER_STEP if self.program.periods == 2 else 1
        step = max(leaves // int(edges[1] - edges[0]), 1)
        for start in range(0, len(edges) - 1, step):
            known = None if bases is None else bases[edges[start] - edges[0] :]
            chosen = edges[start : start + step + 1]
            part = self.subtrees.evaluate(task.state, chosen, task.tolerance, known)
            parts.append(part._replace(clusters=task.first + start + part.clusters))
            if self.should_yield():
                break
        task.found = [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]
        task.new_bases = bases

    def _evaluate_exactly(self, task: Clusters) -> None:
        (first, end), state = task.edges, unpack_vector(task.state)
        total, step = (
            Reply.nothing(state),
            _EXACT_LEAVES_PER_STEP if self.program.periods == 2 else 1,
        )
        for start in range(first, end, step):
            stop = min(start + step, end)
            try:
                total = total.plus(self.exact_subtrees.evaluate(state, start, stop), state)
            except Descent:
                task.found = end - first, None
                return
            if self.should_yield():
                break
        task.found = stop - first, total.pack()

    def _prepare(self, job: Any) -> None:
        if job != self.job:
            reading, costless, *sample = job
            tree = sampled(self.tree, Sample(*sample) if sample else None)
            if reading:
                program = ExactProgram(self.program, tree, reading, costless)
                self.exact_subtrees = ExactSubtrees(program)
            else:
                self.subtrees = Subtrees(self.program, tree, costless)
            self.job = job
