"""What the two masters share: the options, the check of a solution, and the result."""

import argparse
import math
import os
from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar

from mwpy import UsageError
from mwpy.search import SearchMaster
from mwpy_apps.common.arguments import AppParser
from mwpy_apps.integer import highs, trust
from mwpy_apps.integer.model import Floats, Model
from mwpy_apps.integer.reader import BadInstance, Instance

FORMAT = 2
UNDECIDED = "undecided"  # In a report: the bound of the nodes that were given up.


class ProgramMaster(SearchMaster):
    """A solution is an array of all the columns' values."""

    resume_options: ClassVar[tuple[str, ...]] = "--gap", "--sol"
    file_help: ClassVar[str]
    saved: ClassVar[tuple[str, ...]]
    """The attributes that a checkpoint holds."""

    @abstractmethod
    def read_instance(self, path: Path) -> Instance: ...

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE", help=self.file_help)
        parser.add_argument(
            "--gap",
            type=float,
            default=0.0,
            metavar="SHARE",
            help="end when the bound is within this share of the objective, as in 0.01 "
            "(default: 0)",
        )
        parser.add_argument(
            "--sol", type=Path, metavar="PATH", help="write the best solution as a .sol file"
        )

    def get_userinfo(self, argv: list[str]) -> None:
        parser = AppParser()
        self.add_arguments(parser)
        self.options = options = parser.parse_args(argv)
        if not 0 <= options.gap < 1:
            parser.error("--gap is a share from 0 to below 1: for 1%, give 0.01")
        try:
            self.instance = self.read_instance(options.file)
        except BadInstance as error:
            raise UsageError(str(error)) from None
        if options.sol:
            check_output(options.sol, options.file)
        self.declare_input(options.file)
        self.maximize, self.relative_gap = self.instance.maximize, options.gap

    def evaluate(self, solution: Any) -> float:
        if fault := self.instance.model.fault(solution):
            raise ValueError(f"a worker's solution is not feasible: {fault}")
        return self.instance.model.objective(solution)

    def point_of(self, solution: Any) -> Floats:
        x: Floats = solution
        return x

    def act_on_report(self, report: Any) -> None:
        self.leave_undecided(report.get(UNDECIDED, math.inf))

    def result(self) -> dict[str, Any]:
        result, lines = super().result(), []
        if result["reason"] == "undecided":
            rows = [self.instance.row_names[i] for i in trust.rows_to_rescale(self.instance.model)]
            result["reason"] = f"undecided in double precision; rescale {', '.join(rows) or 'it'}"
        if result["solution"] is not None:
            x, model = self.point_of(result["solution"]), self.instance.model
            result["solution"] = {
                name: int(value) if whole else value
                for name, value, whole in zip(
                    self.instance.names, x.tolist(), model.integer, strict=False
                )
            }
            objective = model.objective(x)
            lines = [f"=obj= {0 - objective if self.maximize else objective}"]
            lines += [f"{name} {value}" for name, value in result["solution"].items()]
        elif result["status"] == "infeasible" and self.ceiling == math.inf:
            lines = ["=infeas="]
        if self.options.sol and lines:
            self.options.sol.write_text("\n".join([*lines, ""]), encoding="utf-8")
        return result

    def write_master_state(self) -> Any:
        own = {name: getattr(self, name) for name in self.saved}
        return {"format": FORMAT, "search": super().write_master_state(), "own": own}

    def read_master_state(self, data: Any) -> None:
        if data["format"] > FORMAT:
            raise UsageError(
                f"the run is in format {data['format']}, and this version reads format {FORMAT}"
            )
        super().read_master_state(data["search"])
        if data["format"] > 1 or self._search_of_format_1_holds():
            vars(self).update(data["own"])
        else:
            self.restart_search()

    def _search_of_format_1_holds(self) -> bool:
        """That release believed HiGHS on every model, and misread some files."""
        before, model = self.renew_worker_init_data()["kernel"], self.instance.model
        is_same = Model(**before.get("model", before)).digest() == model.digest()
        return is_same and trust.is_believed(model) and not highs.has_large_entries(model)


def check_output(path: Path, model_path: Path) -> None:
    """Now, rather than when the search is over."""
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UsageError(f"--sol: cannot write {path}")
    if path.exists() and path.samefile(model_path):
        raise UsageError(f"--sol: {path} is the model itself")
