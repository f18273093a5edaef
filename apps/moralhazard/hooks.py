"""The moral-hazard model on the pool. A task is a row of one stage's grid."""

import argparse
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

import mwpy
from mwpy_apps.moralhazard import options
from mwpy_apps.moralhazard.iteration import History, Pass, StageSolver, stage_solver
from mwpy_apps.moralhazard.model import Model

FORMAT = 1
_TABLE_NAMES = {1: "surplus", 2: "rewards", 3: "rewards", 4: "groups", 5: "regimes"}
_BESIDE_THE_GROUP_STAGES = 2


@dataclasses.dataclass
class Row(mwpy.DataTask):
    """A task: one row of one stage's grid, in one pass, from the column `start` on."""

    pass_number: int
    stage: int
    row: int
    start: int = 0
    values: Any = mwpy.result_field()  # From `start` on, but perhaps not to the row's end.
    fallbacks: int = mwpy.result_field(0)


class RowSolver(mwpy.Worker):
    """Solves rows. It keeps its solver while the stage and the input table stay the same."""

    def unpack_worker_init_data(self, data: Any) -> None:
        self.method, self.model = data["method"], Model(**data["model"])
        self.solver: StageSolver | None = None
        self.stage = 0

    def execute_task(self, task: Row) -> None:
        pass_number, table = self.published[_TABLE_NAMES[task.stage]]
        if pass_number != task.pass_number:  # A spare copy of a task, overtaken by the next pass.
            task.values = np.empty((0, 2))
            return
        if not (
            self.solver
            and self.stage == task.stage
            and np.array_equal(self.solver.table, table, equal_nan=True)
        ):
            self.solver = stage_solver(self.method, self.model, task.stage, table)
            self.stage = task.stage
        task.values, task.fallbacks = self.solver.solve_row(task.row, task.start, self.should_yield)


class MoralHazard(mwpy.Master):
    """Find a principal's best contracts with two agents whose efforts are hidden, and who work
    under relative performance or as a group."""

    task_class, worker_class = Row, RowSolver

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        options.add_arguments(parser)

    def get_userinfo(self, argv: list[str]) -> None:
        self.job = options.parse(argv)
        if self.job.file is not None:
            self.declare_input(self.job.file)
        self.model, surplus = self.job.configuration.model, self.job.configuration.initial_surplus
        self.history = History([surplus])
        self.passes = {"current": Pass(self.model, surplus)}  # Later also "first" and "last".
        self.fallbacks = 0

    def setup_initial_tasks(self) -> Iterator[Row]:
        return self._open([1])

    def pack_worker_init_data(self) -> Any:
        return {"method": self.job.method, "model": vars(self.model)}

    def task_key(self, task: Row) -> int:
        """Relative performance goes last, to fill the pool while stage 4 waits for stage 3."""
        return int(task.stage == _BESIDE_THE_GROUP_STAGES)

    def act_on_completed_task(self, task: Row) -> None:
        self.fallbacks += task.fallbacks
        ready = self.passes["current"].fill(task.stage, task.row, task.start, task.values)
        if (end := task.start + len(task.values)) < self.model.shape(task.stage)[1]:
            self.add_task(Row(task.pass_number, task.stage, task.row, end))
        for row in self._open(ready):
            self.add_task(row)

    def act_on_idle(self) -> None:
        done, rule = self.passes["current"], self.job.configuration
        if self.history.status != "unfinished" or not done.is_done(5):
            return
        self.passes["last"] = done
        self.passes.setdefault("first", done)
        self.history.add(done.optima(5), self.model.beta, rule.tolerance, rule.max_passes)
        if self.history.status == "unfinished":
            self.passes["current"] = Pass(self.model, done.optima(5))
            for row in self._open([1]):
                self.add_task(row)

    def _open(self, stages: list[int]) -> Iterator[Row]:
        number, current = len(self.history.changes) + 1, self.passes["current"]
        for name, stage in {_TABLE_NAMES[stage]: stage for stage in stages}.items():
            self.publish(name, (number, current.table_for(stage)))
        for stage in stages:
            yield from (Row(number, stage, row) for row in range(self.model.shape(stage)[0]))

    def progress_figures(self) -> Mapping[str, Any]:
        changes = self.history.changes
        return {"passes": len(changes)} | ({"change": f"{changes[-1]:.2g}"} if changes else {})

    def result(self) -> dict[str, Any]:
        from mwpy_apps.moralhazard import report  # It loads HiGHS, which bad input need not await.

        history, first, last = self.history, self.passes.get("first"), self.passes.get("last")
        # The tables come first, so that a terminal is left showing the summary.
        result = {
            "first_pass": first and first.as_json(),
            "converged": last and last.as_json(),
            "changes": history.changes,
            "status": history.status,
            "passes": len(history.changes),
            "cycle_length": history.cycle_length,
            "group_share": last and float(last.tables()["group_share"]),
            "fallbacks": self.fallbacks,
        }
        if last is None:
            return result | {"contract": None, "files": []}
        return result | report.write(self.run_dir, self.job, last, history.describe())

    def write_master_state(self) -> Any:
        return {
            "format": FORMAT,
            "history": vars(self.history),
            "passes": {name: (one.surplus, one.values) for name, one in self.passes.items()},
            "fallbacks": self.fallbacks,
        }

    def read_master_state(self, data: Any) -> None:
        if data["format"] != FORMAT:
            raise mwpy.UsageError(
                f"the run has moral-hazard format {data['format']}, and this mwpy reads "
                f"format {FORMAT}; use the mwpy that began it"
            )
        self.history, self.fallbacks = History(**data["history"]), data["fallbacks"]
        self.passes = {name: Pass(self.model, *saved) for name, saved in data["passes"].items()}
