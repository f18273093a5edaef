"""Mixed integer programs on `mwpy.search`."""

import argparse
import math
import queue
import socket
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from mwpy import Master, UsageError
from mwpy.search import Kernel, Node, Progress, SearchMaster, SearchWorker
from mwpy_apps.exact import options as exact_options
from mwpy_apps.integer.exact_search import is_small
from mwpy_apps.integer.hooks import ProgramMaster
from mwpy_apps.integer.model import Floats, Model
from mwpy_apps.integer.reader import BadInstance, Instance, read_program
from mwpy_apps.mip import head_start, main_racer, nodes, race
from mwpy_apps.mip.duals import find_duals
from mwpy_apps.mip.kernel import MipKernel
from mwpy_apps.mip.rays import is_ray
from mwpy_apps.mip.solution_file import read_solution
from mwpy_apps.mip.start import BadStart, completed

_MAIN_LOST_SECONDS = 30.0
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


class MixedInteger(ProgramMaster):
    """Solve a mixed integer linear program, with a proof."""

    worker_class = MipWorker
    file_help = "a .mps or .lp file, which may be gzipped"
    saved: ClassVar[tuple[str, ...]] = (
        "pseudocosts",
        "efforts",
        "main_bound",
        "main_rests",
        "start_taken",
        "first_nodes",
        "core_is_left",
    )
    transient: ClassVar[Any] = *ProgramMaster.transient, "_head_start", "_heard"
    presolves = True
    seconds_before_pool = 0.1
    """How long the head start has before any worker is started."""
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
        self.efforts = {"main": np.zeros(2), "tree": np.zeros(2)}  # Nodes and seconds.
        self.main_bound, self.main_rests = -math.inf, False
        self.published_at, self.main_heard_at = -math.inf, time.monotonic()
        self.is_small = is_small(self.instance.model)
        self.main_ended_at: float | None = None  # The best objective when it did.
        self.start_taken = ""  # The name of the last file that was read for --start.
        self.first_nodes = 0  # Of the head start.
        self.wants_racers = False  # More than the main one, for workers that have nothing to do.
        self.core_is_left = False  # To the head start, by the worker that would race.
        self._head_start: head_start.HeadStart | None = None
        self._heard = queue.SimpleQueue[tuple[Progress, dict[str, Any]]]()
        self.published_objective = math.inf

    def setup_initial_tasks(self) -> Iterator[Any]:
        self.take_start()
        return super().setup_initial_tasks()

    def act_on_resume(self) -> None:
        self.take_start()
        self._pass_on_race()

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

    def root_nodes(self) -> list[Node]:
        self._begin_head_start()
        races = self.is_small or self.options.race != 0
        self.wants_racers = races and not self.is_small
        return [nodes.root(), *[nodes.start(nodes.MAIN)] * races]

    def pack_kernel_data(self) -> Any:
        seconds = math.inf if self.options.race is None else self.options.race
        return {"model": self.instance.model.pack(), "race": seconds, "presolves": self.presolves}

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
        self._take_report(report)
        if nodes.LEAVES_CORE in report:
            self._take_core(is_new=report[nodes.LEAVES_CORE])
        if "main" in report and self._head_start:  # A worker elsewhere has taken up the race.
            self._pass_on_race()
        if nodes.PREPARED in report:
            self.publish(nodes.PREPARED, report[nodes.PREPARED])
            self.wants_racers = False
        if self.wants_racers and self.pool_size > 2:
            self.wants_racers = False
            for racer in range(1, race.RACERS):
                self.add_nodes([nodes.start(racer)])
        if nodes.PSEUDOCOSTS in report:
            self.pseudocosts = self.pseudocosts + report[nodes.PSEUDOCOSTS]
            if time.monotonic() >= self.published_at + _PUBLISH_SECONDS:
                self.publish(nodes.PSEUDOCOSTS, self.pseudocosts)
                self.published_at = time.monotonic()

    def act_on_completed_task(self, task: Any) -> None:
        super().act_on_completed_task(task)
        self._publish_incumbent()
        if self.best_bound == math.inf:  # Only the race is left.
            if not (self.is_small and self.undecided_bound() < self.best_objective()):
                self.stop()
        else:
            self._steer_main_racer()

    def result(self) -> dict[str, Any]:
        race.cancel_all()  # An inline run's racer would outlive it.
        self._end_head_start()
        result, instance = super().result(), self.instance
        result["nodes"] += self.first_nodes
        if result["status"] == "optimal" and not instance.model.integer.any():
            x = np.array(list(result["solution"].values()))
            duals, sign = find_duals(instance.model, x), -1 if instance.maximize else 1
            result["duals"] = result["reduced_costs"] = None
            if duals is not None:
                of_rows, of_columns = ((sign * values + 0.0).tolist() for values in duals)
                result["duals"] = dict(zip(_distinct(instance.row_names), of_rows, strict=True))
                result["reduced_costs"] = dict(zip(instance.names, of_columns, strict=True))
        return result

    def stop(self, *, resumable: bool = False) -> None:
        self._end_head_start()
        super().stop(resumable=resumable)

    def read_master_state(self, data: Any) -> None:
        if data["format"] == 1:  # It called the main racer the lead. Whether it rests is set anew.
            own = data["own"]
            own["efforts"]["main"] = own["efforts"].pop("lead")
            own["main_bound"] = own.pop("lead_bound")
            del own["lead_rests"]
        super().read_master_state(data)

    def task_key(self, task: Any) -> Any:
        """The main racer comes first, then the root, and then the other racers."""
        places = {nodes.WATCH: -1, nodes.ROOT: 0.5, nodes.BOX: race.RACERS}
        place = min(places.get(nodes.kind(node), node.data[-1]) for node in task.nodes)
        return place, *super().task_key(task)

    def task_bound(self, task: Any) -> float:
        counted = [node for node in task.nodes if nodes.kind(node) != nodes.WATCH]
        return super().task_bound(type(task)(counted)) if counted else math.inf

    def _publish_incumbent(self) -> None:
        if -math.inf < self.best_objective() < self.published_objective:
            self.published_objective = self.best_objective()
            x = self.point_of(SearchMaster.result(self)["solution"])
            self.publish(nodes.INCUMBENT, [self.published_objective, x])

    def _begin_head_start(self) -> None:
        """It goes on while the pool starts. If it settles the model before that, none does."""
        seconds = math.inf if self.options.race is None else self.options.race
        if not (seconds and self.seconds_before_pool and head_start.suits(self.instance.model)):
            return
        deadline = time.monotonic() + self.seconds_before_pool
        if head_start.may_stay(self.instance.model):
            self.publish(nodes.RACING_HOST, socket.gethostname())
        self._head_start = head_start.HeadStart(self.instance.model, self.best_objective())
        self._head_start.begin(seconds, self.presolves, self._hear)
        while self._head_start and time.monotonic() < deadline:
            self._head_start.ended.wait(0.005)
            self._take_heard()

    def _hear(self, progress: Progress, report: dict[str, Any]) -> None:
        """In the head start's thread."""
        if self._head_start:
            self._heard.put((progress, report))
            self.call_soon(self._take_heard)

    def _take_heard(self) -> None:
        while self._head_start and not self._heard.empty():
            progress, report = self._heard.get()
            self.first_nodes += progress.nodes
            for found in progress.solutions:
                self.act_on_notice(found)
            self._publish_incumbent()
            self._take_report(report)
            if self.first_nodes >= self.node_limit:
                self.stop(resumable=True)
            if nodes.MAIN_ENDED in report:
                self.core_is_left = False
            if report.keys() & {nodes.MAIN_ENDED, nodes.LEFT_MASTER}:
                self._pass_on_race()
            elif self._head_start and self.core_is_left:
                self._steer_main_racer()
            if self._head_start:
                self._head_start.cutoff = self.best_objective()

    def _end_head_start(self) -> None:
        if self._head_start:
            self._head_start.cancel()
        self._head_start = None

    def _take_core(self, *, is_new: bool) -> None:
        if self._head_start:
            self.core_is_left = True
            self._head_start.take_core()
        elif is_new and self.main_ended_at is None:  # It came too late.
            self.add_nodes([nodes.start(nodes.MAIN)])

    def _pass_on_race(self) -> None:
        """From the master to a worker."""
        self._end_head_start()
        self.publish(nodes.RACING_HOST, None)
        if self.core_is_left:
            self.core_is_left = False
            self.add_nodes([nodes.start(nodes.MAIN)])

    def _take_report(self, report: dict[str, Any]) -> None:
        """A worker's, or the head start's."""
        self.offer_bound(report.get("bound", -math.inf))
        if nodes.GAVE_UP in report:  # The tree could do no better, and might never end.
            self.leave_undecided(report["bound"])
            self.stop()
        if nodes.MAIN_ENDED in report:
            self.main_ended_at = self.best_objective()
        for solver, effort in self.efforts.items():
            self.efforts[solver] = effort + report.get(solver, 0)
        if "main" in report:
            self.main_bound = max(self.main_bound, report["bound"])
        if "main" in report or nodes.PREPARED in report or self.main_rests:
            self.main_heard_at = time.monotonic()

    def _steer_main_racer(self) -> None:
        if not ((self.options.race is None or self.is_small) and self.instance.model.integer.any()):
            return
        rests = main_racer.should_rest(
            main_racer.Standing(self.main_bound, *self.efforts["main"].tolist()),
            main_racer.Standing(self.best_bound, *self.efforts["tree"].tolist()),
            self.best_objective(),
        )
        # Until the tree has begun, only a lone worker has anything else to do.
        rests &= self.pool_size <= 1 or bool(self.efforts["tree"][0]) or self.is_small
        if rests != self.main_rests:
            self.main_rests = rests
            self.publish(nodes.MAIN_RESTS, rests)
        if self._head_start:
            self._head_start.set_resting(rests and self.core_is_left)
            return
        # It was lost with its worker, or it ended and a better solution may take it further.
        is_silent = time.monotonic() > self.main_heard_at + _MAIN_LOST_SECONDS
        if is_silent and self.main_ended_at != self.best_objective():
            self.main_heard_at = time.monotonic()
            self.add_nodes([nodes.start(nodes.MAIN)])


def _distinct(names: Iterable[str]) -> Iterator[str]:
    """An LP file may give several rows one name."""
    counts = Counter[str]()
    for name in names:
        counts[name] += 1
        yield name if counts[name] == 1 else f"{name} ({counts[name]})"
