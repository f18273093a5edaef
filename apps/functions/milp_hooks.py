"""The master of `milp`: that of `mip`, with a stored instance and a callback."""

import argparse
import dataclasses
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mwpy.search import SearchMaster
from mwpy.search.worker import NODE_LIMIT
from mwpy_apps.functions import instance_file, programs
from mwpy_apps.integer import highs
from mwpy_apps.integer.reader import Instance
from mwpy_apps.mip.hooks import MixedInteger


@dataclasses.dataclass
class Extras:
    """What one call asks for. A resume from the command line has the defaults."""

    start: Any = None
    callback: Callable[[dict[str, Any]], object] | None = None
    node_limit: float = math.inf
    head_start_seconds: float = 0.0
    error: BaseException | None = None
    """What the callback raised."""


class Milp(MixedInteger):
    """Solve the mixed integer linear program that `mwpy_apps.milp` was called with."""

    resume_options = ("--absolute-gap",)

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--absolute-gap", type=float, default=0.0)
        parser.add_argument("--no-presolve", action="store_true")

    def read_instance(self, path: Path) -> Instance:
        return programs.unpack(instance_file.load(path))

    def get_userinfo(self, argv: list[str]) -> None:
        super().get_userinfo(instance_file.stored(self.run_dir, argv))
        self.extras: Extras = instance_file.extras_for(argv) or Extras()
        self.absolute_gap, self.node_limit = self.options.absolute_gap, self.extras.node_limit
        self.presolves = not self.options.no_presolve
        self.seconds_before_pool = self.extras.head_start_seconds
        self.announced = math.inf

    def take_start(self) -> None:
        super().take_start()
        if self.extras.start is not None:
            self.offer_solution(self.extras.start)
        self._announce()
        if self.extras.error is not None:
            self.seconds_before_pool = 0.0

    def act_on_notice(self, value: Any) -> None:
        super().act_on_notice(value)
        self._announce()

    def act_on_completed_task(self, task: Any) -> None:
        super().act_on_completed_task(task)
        self._announce()

    def result(self) -> dict[str, Any]:
        result = super().result()
        if result["reason"] == "app" and self.extras.error is None:
            result["reason"] = "node_limit"
        return result

    def read_master_state(self, data: Any) -> None:
        super().read_master_state(data)
        self.node_limit = self.extras.node_limit  # A resume would drop one that it has had before.
        self.publish(NODE_LIMIT, self.node_limit)

    def _announce(self) -> None:
        extras, objective = self.extras, self.best_objective()
        if extras.callback is None or extras.error or not -math.inf < objective < self.announced:
            return
        self.announced, now = objective, SearchMaster.result(self)
        x = self.point_of(now["solution"])[: len(self.instance.names)].copy()
        try:
            with highs.own_threads():
                extras.callback(now | {"solution": x, "nodes": now["nodes"] + self.first_nodes})
        except Exception as error:  # The run is checkpointed before the caller gets it.
            extras.error = error
            self.stop(resumable=True)
