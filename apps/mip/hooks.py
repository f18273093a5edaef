"""Mixed integer programs on `mwpy.search`."""

import argparse
import math
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from mwpy import Master, UsageError
from mwpy.search import Kernel, SearchWorker
from mwpy_apps.exact import options as exact_options
from mwpy_apps.integer.model import Floats, Model
from mwpy_apps.integer.reader import BadInstance, Instance, read_program
from mwpy_apps.mip import nodes, race
from mwpy_apps.mip.duals import find_duals
from mwpy_apps.mip.kernel import MipKernel
from mwpy_apps.mip.racing import RacingMaster
from mwpy_apps.mip.rays import is_ray
from mwpy_apps.mip.solution_file import read_solution
from mwpy_apps.mip.start import BadStart, completed

_PUBLISH_SECONDS = 1.0


class MipWorker(SearchWorker):
    """Keeps one `MipKernel` for the whole run, so that a racer goes on from task to task."""

    def make_kernel(self, data: Any) -> Kernel:
        model = Model(**data["model"])
        presolves = data.get("presolves", True)
        self.kernel = MipKernel(model, data["race"], lambda: self.published, presolves)
        return self.kernel

    def pack_report(self) -> Any:
        return self.kernel.report()


class MixedInteger(RacingMaster):
    """Solve a mixed integer linear program, with a proof."""

    worker_class = MipWorker
    file_help = "a .mps or .lp file, which may be gzipped"
    saved: ClassVar[tuple[str, ...]] = *RacingMaster.saved, "pseudocosts", "start_taken"
    resume_options: ClassVar[tuple[str, ...]] = ("--start",)

    def volunteer_refusal(self) -> str:
        return "the search shares out its effort by the clock, so no two replicas would agree"

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--race",
            type=float,
            metavar="SECONDS",
            help="how long one worker runs HiGHS on the whole model; 0 skips the race "
            "(default: a share of the time that follows its progress)",
        )
        parser.add_argument(
            "--start",
            type=Path,
            metavar="FILE",
            help="a solution to start from, as --sol, HiGHS, SCIP or Gurobi writes it",
        )
        exact_options.add_arguments(parser)

    @classmethod
    def master_for_arguments(cls, argv: list[str]) -> type[Master]:
        if not exact_options.are_given(argv):
            return cls
        from mwpy_apps.exact.hooks import ExactMip

        return ExactMip

    def read_instance(self, path: Path) -> Instance:
        return read_program(path)

    def get_userinfo(self, argv: list[str]) -> None:
        super().get_userinfo(argv)
        if self.options.race is not None and not self.options.race >= 0:
            raise UsageError("--race must be 0 or more seconds")
        self.pseudocosts: Any = 0
        self.published_at = -math.inf
        self.start_taken = ""  # The name of the last file that was read for --start.

    def setup_initial_tasks(self) -> Iterator[Any]:
        self.take_start()
        return super().setup_initial_tasks()

    def act_on_resume(self) -> None:
        self.take_start()
        super().act_on_resume()

    def take_start(self) -> None:
        """Each resume reads the file again, and goes on without one that has served already."""
        if (path := self.options.start) is None:
            return
        try:
            solution = completed(self.instance, read_solution(path, self.instance.names))
        except (BadInstance, BadStart) as error:
            cause = f"{path}: {error}" if isinstance(error, BadStart) else error
            if str(path) != self.start_taken:
                raise UsageError(f"--start: {cause}") from None
            print(f"mwpy: going on without --start: {cause}", file=sys.stderr)
            return
        self.start_taken = str(path)
        if solution is not None:
            self.offer_solution(solution)

    def pack_kernel_data(self) -> Any:
        model = self.instance.model.pack()
        return {"model": model, "race": self.race_seconds, "presolves": self.presolves}

    def evaluate(self, solution: Any) -> float:
        objective = super().evaluate(solution["x"])
        if solution["ray"] is None:
            return objective
        if not is_ray(self.instance.model, solution["ray"]):
            raise ValueError("a worker's ray does not show that the model is unbounded")
        return -math.inf

    def point_of(self, solution: Any) -> Floats:
        return super().point_of(solution["x"])

    def act_on_report(self, report: Any) -> None:
        super().act_on_report(report)
        if nodes.PSEUDOCOSTS in report:
            self.pseudocosts = self.pseudocosts + report[nodes.PSEUDOCOSTS]
            if time.monotonic() >= self.published_at + _PUBLISH_SECONDS:
                self.publish(nodes.PSEUDOCOSTS, self.pseudocosts)
                self.published_at = time.monotonic()

    def result(self) -> dict[str, Any]:
        result, instance = super().result(), self.instance
        if result["status"] == "optimal" and not instance.model.integer.any():
            x = np.array(list(result["solution"].values()))
            duals, sign = find_duals(instance.model, x), -1 if instance.maximize else 1
            result["duals"] = result["reduced_costs"] = None
            if duals is not None:
                of_rows, of_columns = ((sign * values + 0.0).tolist() for values in duals)
                result["duals"] = dict(zip(_distinct(instance.row_names), of_rows, strict=True))
                result["reduced_costs"] = dict(zip(instance.names, of_columns, strict=True))
        return result

    def task_key(self, task: Any) -> Any:
        """The main racer comes first, then the root, and then the other racers."""
        places = {nodes.WATCH: -1, nodes.ROOT: 0.5, nodes.BOX: race.RACERS}
        place = min(places.get(nodes.kind(node), node.data[-1]) for node in task.nodes)
        return place, *super().task_key(task)

    def task_bound(self, task: Any) -> float:
        counted = [node for node in task.nodes if nodes.kind(node) != nodes.WATCH]
        return super().task_bound(type(task)(counted)) if counted else math.inf


def _distinct(names: Iterable[str]) -> Iterator[str]:
    """An LP file may give several rows one name."""
    counts = Counter[str]()
    for name in names:
        counts[name] += 1
        yield name if counts[name] == 1 else f"{name} ({counts[name]})"
