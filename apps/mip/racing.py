"""The master's part in the race: its own head start, and the main racer's share of the time."""

import math
import queue
import socket
import time
from typing import Any, ClassVar

import numpy as np

from mwpy.search import Node, Progress, SearchMaster
from mwpy_apps.common.cores import usable_cores
from mwpy_apps.integer.exact_search import is_small
from mwpy_apps.integer.hooks import ProgramMaster
from mwpy_apps.mip import head_start, main_racer, nodes, race

_MAIN_LOST_SECONDS = 30.0
_CORES = usable_cores()


class RacingMaster(ProgramMaster):
    """Its options have `race`."""

    saved: ClassVar[tuple[str, ...]] = (
        "efforts",
        "main_bound",
        "main_rests",
        "first_nodes",
        "core_is_left",
    )
    transient: ClassVar[Any] = (
        *ProgramMaster.transient,
        *("_early_race", "_early_tree", "_handed_over", "_heard"),
    )
    presolves = True
    seconds_before_pool = 1.0 if _CORES > 2 else 2.0
    """How long the master tries by itself before any worker is started. A local pool takes about a
    second to start, and on two cores it would take that from the master's two threads."""

    def get_userinfo(self, argv: list[str]) -> None:
        super().get_userinfo(argv)
        self.is_small = is_small(self.instance.model)
        self.efforts = {"main": np.zeros(2), "tree": np.zeros(2)}  # Nodes and seconds.
        self.main_bound, self.main_rests = -math.inf, False
        self.tree_rise = -math.inf, 0.0  # The tree's bound, and its seconds when it got there.
        self.main_heard_at = time.monotonic()
        self.main_ended_at: float | None = None  # The best objective when it did.
        self.first_nodes = 0  # The master's own.
        self.wants_racers = False  # More than the main one, for workers that have nothing to do.
        self.core_is_left = False  # To the early race, by the worker that would race.
        self.published_objective = math.inf
        self._early_race: head_start.EarlyRace | None = None
        self._early_tree: head_start.EarlyTree | None = None
        self._handed_over: tuple[list[Node], dict[str, Any]] | None = None
        self._heard = queue.SimpleQueue[tuple[Progress, dict[str, Any]]]()

    @property
    def race_seconds(self) -> float:
        return math.inf if self.options.race is None else float(self.options.race)

    def root_nodes(self) -> list[Node]:
        if self.race_seconds and self.seconds_before_pool and head_start.suits(self.instance.model):
            self._try_alone()
        self.wants_racers = bool(self.race_seconds) and not self.is_small
        return [nodes.root(), *[nodes.start(nodes.MAIN)] * (self.is_small or self.wants_racers)]

    def act_on_resume(self) -> None:
        self.publish(nodes.MASTER_HAS_ROOT, False)
        self._pass_on_race()

    def act_on_report(self, report: Any) -> None:
        super().act_on_report(report)
        self._take_report(report)
        if nodes.LEAVES_CORE in report:
            self._take_core(is_new=report[nodes.LEAVES_CORE])
        if "main" in report and self._early_race:  # A worker elsewhere has taken up the race.
            self._pass_on_race()
        if nodes.PREPARED in report:
            self.publish(nodes.PREPARED, report[nodes.PREPARED])
            self.publish(nodes.MASTER_HAS_ROOT, False)
            self.wants_racers, self._handed_over = False, None
        if self.wants_racers and self.pool_size > 2:
            self.wants_racers = False
            for racer in range(1, race.RACERS):
                self.add_nodes([nodes.start(racer)])

    def act_on_completed_task(self, task: Any) -> None:
        if self._early_tree or self._handed_over:
            self._hand_over_root(task)
        super().act_on_completed_task(task)
        self._publish_incumbent()
        if self.best_bound == math.inf:  # Only the race is left.
            if not (self.is_small and self.undecided_bound() < self.best_objective()):
                self.stop()
        else:
            self._steer_main_racer()

    def stop(self, *, resumable: bool = False) -> None:
        self._end_own_work()
        super().stop(resumable=resumable)

    def result(self) -> dict[str, Any]:
        race.cancel_all()  # An inline run's racer would outlive it.
        self._end_own_work()
        result = super().result()
        result["nodes"] += self.first_nodes
        return result

    def read_master_state(self, data: Any) -> None:
        if data["format"] == 1:  # It called the main racer the lead. Whether it rests is set anew.
            own = data["own"]
            own["efforts"]["main"] = own["efforts"].pop("lead")
            own["main_bound"] = own.pop("lead_bound")
            del own["lead_rests"]
        super().read_master_state(data)

    def _try_alone(self) -> None:
        """It goes on while the pool starts. If it settles the model before that, none does."""
        deadline, model = time.monotonic() + self.seconds_before_pool, self.instance.model
        terms = model, self.presolves, self.best_objective(), self._hear
        self._early_race = head_start.EarlyRace(*terms)
        self._early_race.seconds = self.race_seconds
        self._early_race.begin()
        if head_start.may_stay(model):
            self.publish(nodes.RACING_HOST, socket.gethostname())
            if _CORES > 1:
                self.publish(nodes.MASTER_HAS_ROOT, True)
                self._early_tree = head_start.EarlyTree(*terms)
                self._early_tree.begin()
        while self._is_at_work and time.monotonic() < deadline and not self.stop_reason:
            time.sleep(0.003)
            self._take_heard()

    @property
    def _is_at_work(self) -> bool:
        return bool(self._early_race or self._early_tree)

    def _hear(self, progress: Progress, report: dict[str, Any]) -> None:
        """In another thread."""
        if self._is_at_work:
            self._heard.put((progress, report))
            self.call_soon(self._take_heard)

    def _take_heard(self) -> None:
        while self._is_at_work and not self._heard.empty():
            progress, report = self._heard.get()
            self.first_nodes += progress.nodes
            for found in progress.solutions:
                self.act_on_notice(found)
            self._publish_incumbent()
            self._take_report(report)
            if self.first_nodes >= self.node_limit:
                self.stop(resumable=True)
            if nodes.HANDED_OVER in report:
                self._early_tree, self._handed_over = None, report[nodes.HANDED_OVER]
                self.publish(nodes.MASTER_HAS_ROOT, self._handed_over is not None)
            if nodes.MAIN_ENDED in report:
                self.core_is_left = False
            if report.keys() & {nodes.MAIN_ENDED, nodes.LEFT_MASTER}:
                self._pass_on_race()
            elif self._early_race and self.core_is_left:
                self._steer_main_racer()
            for each in self._early_race, self._early_tree:
                if each:
                    each.cutoff = self.best_objective()

    def _hand_over_root(self, task: Any) -> None:
        """It becomes this task's work, and so counts only if the task does."""
        others = [node for node in task.open_nodes if nodes.kind(node) != nodes.ROOT]
        if len(others) == len(task.open_nodes):
            return
        if self._early_tree:
            self._early_tree.is_wanted_by_pool = True
        elif self._handed_over:
            left, report = self._handed_over
            task.open_nodes = others + left
            task.earlier_reports.append(report)

    def _end_own_work(self) -> None:
        for each in self._early_race, self._early_tree:
            if each:
                each.cancel()
        self._early_race = self._early_tree = None

    def _take_core(self, *, is_new: bool) -> None:
        if self._early_tree:
            self._early_tree.take_core()
        if self._early_race:
            self.core_is_left = True
            self._early_race.take_core()
        elif is_new and self.main_ended_at is None:  # It came too late.
            self.add_nodes([nodes.start(nodes.MAIN)])

    def _pass_on_race(self) -> None:
        """From the master to a worker."""
        if self._early_race:
            self._early_race.cancel()
        self._early_race = None
        self.publish(nodes.RACING_HOST, None)
        if self.core_is_left:
            self.core_is_left = False
            self.add_nodes([nodes.start(nodes.MAIN)])

    def _take_report(self, report: dict[str, Any]) -> None:
        """A worker's, or the master's own."""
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

    def _publish_incumbent(self) -> None:
        if -math.inf < self.best_objective() < self.published_objective:
            self.published_objective = self.best_objective()
            x = self.point_of(SearchMaster.result(self)["solution"])
            self.publish(nodes.INCUMBENT, [self.published_objective, x])

    def _steer_main_racer(self) -> None:
        if not ((self.options.race is None or self.is_small) and self.instance.model.integer.any()):
            return
        bound, (tree_nodes, tree_seconds) = self.best_bound, self.efforts["tree"].tolist()
        if bound > self.tree_rise[0] + self.instance.model.gap_tolerance(bound):
            self.tree_rise = bound, tree_seconds
        rests = main_racer.should_rest(
            main_racer.Standing(self.main_bound, *self.efforts["main"].tolist()),
            main_racer.Standing(bound, tree_nodes, tree_seconds, self.tree_rise[1]),
            self.best_objective(),
        )
        # Until the tree has begun, only a lone worker has anything else to do.
        rests &= self.pool_size <= 1 or bool(tree_nodes) or self.is_small
        if rests != self.main_rests:
            self.main_rests = rests
            self.publish(nodes.MAIN_RESTS, rests)
        if self._early_race:
            self._early_race.rests = rests and self.core_is_left
            return
        # It was lost with its worker, or it ended and a better solution may take it further.
        is_silent = time.monotonic() > self.main_heard_at + _MAIN_LOST_SECONDS
        if is_silent and self.main_ended_at != self.best_objective():
            self.main_heard_at = time.monotonic()
            self.add_nodes([nodes.start(nodes.MAIN)])
