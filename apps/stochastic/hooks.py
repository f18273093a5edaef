"""Stochastic linear programs on the pool. A task is some clusters of scenarios at one point."""

import argparse
import dataclasses
import itertools
import math
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

import mwpy
from mwpy_apps.stochastic import extensive, options
from mwpy_apps.stochastic.cuts import Evaluation, cluster_edges
from mwpy_apps.stochastic.leaves import basis_bytes
from mwpy_apps.stochastic.lines import SmpsError
from mwpy_apps.stochastic.nested import Subtrees
from mwpy_apps.stochastic.program import Program
from mwpy_apps.stochastic.smps import find_files, read_smps
from mwpy_apps.stochastic.stage import Stage
from mwpy_apps.stochastic.study import Job, Study
from mwpy_apps.stochastic.tolerances import Undecided
from mwpy_apps.stochastic.tree import Sample, pack_tree, sampled, unpack_tree

FORMAT = 1
_TASKS_PER_WORKER, _LEAST_TASKS = 4, 16  # For each point.
_LEAVES_PER_TASK = 8  # Fewer would cost more to send than to solve.
_LEAVES_PER_STEP = 64  # Between two chances to yield.
_MOST_BASES_BYTES = 64 << 20


@dataclasses.dataclass
class Clusters(mwpy.DataTask):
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


class ClusterSolver(mwpy.Worker):
    def unpack_worker_init_data(self, data: Any) -> None:
        self.program, self.tree = Program(**data["program"]), unpack_tree(data["tree"])
        self.job = None

    def execute_task(self, task: Clusters) -> None:
        edges, parts = task.edges, []
        bases = None if task.bases is None else task.bases.copy()
        leaves = _LEAVES_PER_STEP if self.program.periods == 2 else 1
        step = max(leaves // int(edges[1] - edges[0]), 1)
        try:
            subtrees = self._subtrees(task.job)
            for start in range(0, len(edges) - 1, step):
                known = None if bases is None else bases[edges[start] - edges[0] :]
                chosen = edges[start : start + step + 1]
                part = subtrees.evaluate(task.state, chosen, task.tolerance, known)
                parts.append(part._replace(clusters=task.first + start + part.clusters))
                if self.should_yield():
                    break
        except Undecided as error:
            task.trouble = str(error)
            return
        task.found = [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]
        task.new_bases = bases

    def _subtrees(self, job: Any) -> Subtrees:
        if job != self.job:
            goal, reach, *sample = job
            tree = sampled(self.tree, Sample(*sample) if sample else None)
            self.subtrees, self.job = Subtrees(self.program, tree, goal, reach), job
        return self.subtrees


class Stochastic(mwpy.Master):
    """Solve a two-stage or multistage stochastic linear program in SMPS by decomposition, or
    estimate its optimum from samples."""

    task_class, worker_class = Clusters, ClusterSolver

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        options.add_arguments(parser)

    def get_userinfo(self, argv: list[str]) -> None:
        self.options = given = options.parse(argv)
        try:
            files = find_files(given.file, given.time_file, given.stoch_file)
            self.program, self.tree = read_smps(files)
        except SmpsError as error:
            raise mwpy.UsageError(str(error)) from None
        options.check_size(given, self.program, self.tree)
        for path in files:
            self.declare_input(path)
        self.study = Study(self.program, self.tree, given)
        self._forget_bases()
        if given.write_mps:
            self._write_mps(given.write_mps, files)

    def setup_initial_tasks(self) -> list[Clusters]:
        return [] if self.options.write_mps else self._advance()

    def pack_worker_init_data(self) -> Any:
        return {"program": vars(self.program), "tree": pack_tree(self.tree)}

    def task_bound(self, task: Clusters) -> int:
        return -task.phase

    def act_on_completed_task(self, task: Clusters) -> None:
        study = self.study
        if task.phase != study.record.number:
            return
        if not task.trouble:
            self._take(task, Evaluation(*task.found))
        for new in self._advance(task.trouble):
            self.add_task(new)
        if study.record.phase == "done":
            self.stop()
        elif task.phase != study.record.number:
            self.delete_tasks_worse_than(-study.record.number)

    def _take(self, task: Clusters, found: Evaluation) -> None:
        edges, done = task.edges, len(found.clusters)
        if self.study.record.phase == "evaluate":
            self.study.take_estimates(task.number, found.costs)
        else:
            self.study.search.take(task.number, found)
        bases = task.bases
        if bases is not None and self.bases is not None:
            self.bases[edges[0] : edges[done]] = task.new_bases[: edges[done] - edges[0]]
            bases = bases[edges[done] - edges[0] :]
        if done < len(edges) - 1:
            rest = dataclasses.replace(
                task, first=task.first + done, edges=edges[done:], bases=bases
            )
            for part in self._split(rest, 2):
                self.add_task(part)

    def _advance(self, trouble: str = "") -> list[Clusters]:
        """Return a new point's tasks, if one is due, after ending the phases that are over."""
        study = self.study
        while study.record.phase != "done":
            search = study.search
            if not trouble:
                if study.record.phase == "evaluate" or not self._wants_a_point():
                    break
                try:
                    if candidate := search.propose():
                        tolerance = max(search.target() / 8, candidate.promised / 20)
                        return [*self._tasks(study.job(), candidate.number, candidate.x, tolerance)]
                except Undecided as error:
                    trouble = str(error)
            if not (trouble or search.progress.verdict):
                break
            study.conclude(trouble)
            trouble = ""
            self._forget_bases()
            if study.record.phase == "evaluate":
                x, batches = study.mean_solution(), range(self.options.replications)
                return [t for n in batches for t in self._tasks(study.evaluation_job(n), n, x, 0)]
        return []

    def _wants_a_point(self) -> bool:
        """While tasks wait for the whole pool, a new point would only be chosen on less news."""
        basket = self.study.search.basket.values()
        return not basket or (
            len(basket) < self.options.basket
            and all(candidate.share >= self.options.share for candidate in basket)
            and self.queue_length == 0
        )

    def _tasks(self, job: Job, number: int, x: Any, tolerance: float) -> Iterator[Clusters]:
        study, outcomes = self.study, self.study.outcomes(job)
        whole = Clusters(
            study.record.number,
            (job.goal, job.reach, *(job.sample or ())),
            number,
            study.search.state_of(x),
            0,
            cluster_edges(outcomes, study.clusters(job)),
            tolerance,
            self.bases,
        )
        count = max(_LEAST_TASKS, _TASKS_PER_WORKER * self.pool_size)
        if self.program.periods == 2:
            count = min(count, math.ceil(outcomes / _LEAVES_PER_TASK))
        return self._split(whole, count)

    def _split(self, task: Clusters, count: int) -> Iterator[Clusters]:
        edges, clusters = task.edges, len(task.edges) - 1
        for start, stop in itertools.pairwise(cluster_edges(clusters, min(count, clusters))):
            bases = task.bases
            if bases is not None:
                bases = bases[edges[start] - edges[0] : edges[stop] - edges[0]]
            yield dataclasses.replace(
                task,
                first=task.first + int(start),
                edges=edges[start : stop + 1],
                bases=bases,
                found=None,
                new_bases=None,
            )

    def _forget_bases(self) -> None:
        """Each scenario's last basis goes out with it, so any worker can start warm."""
        self.bases: Any = None
        if self.program.periods == 2 and self.study.record.phase not in ("evaluate", "done"):
            shape = self.study.outcomes(self.study.job()), basis_bytes(Stage(self.program, 1))
            if math.prod(shape) <= _MOST_BASES_BYTES:
                self.bases = np.zeros(shape, np.uint8)

    def _write_mps(self, path: str, inputs: tuple[str, ...]) -> None:
        tree = sampled(self.tree, self.study.sample(0))
        if (size := extensive.size(self.program, tree)) > extensive.MAX_SIZE:
            raise mwpy.UsageError(
                f"the extensive form has {size:,} rows, columns and entries, and --write-mps "
                f"takes {extensive.MAX_SIZE:,}"
            )
        if os.path.exists(path) and any(os.path.samefile(path, given) for given in inputs):
            raise mwpy.UsageError(f"--write-mps would overwrite the input {path}")
        try:
            extensive.write_mps(self.program, tree, path)
        except OSError as error:
            raise mwpy.UsageError(f"cannot write {path}: {error.strerror}") from None

    def progress_figures(self) -> Mapping[str, Any]:
        study = self.study
        figures = {"phase": study.record.phase, "cuts": len(study.search.cuts)}
        if self.options.samples:
            return figures | {"samples solved": len(study.record.optima)}
        ends = zip(("best", "bound"), study.bounds(), strict=True)
        return figures | {name: value for name, value in ends if value is not None}

    def result(self) -> dict[str, Any]:
        if self.options.write_mps:
            nothing = dict.fromkeys(["objective", "bound", "solution"])
            return {"status": "unknown", **nothing, "written": self.options.write_mps}
        return self.study.result(self.stop_reason)

    def write_master_state(self) -> Any:
        return {"format": FORMAT, "study": self.study.pack()}

    def read_master_state(self, data: Any) -> None:
        if data["format"] != FORMAT:
            raise mwpy.UsageError(
                f"the run has stochastic format {data['format']}, and this mwpy reads "
                f"format {FORMAT}; use the mwpy that began it"
            )
        self.study.unpack(data["study"])
        self._forget_bases()
