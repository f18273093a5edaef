"""Failures that wait until it is known whether the task or the machine is at fault."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from mwpy.scheduler.leases import Leases
from mwpy.scheduler.open_tasks import OpenTasks
from mwpy.scheduler.placement import Conditions
from mwpy.scheduler.queue import PLACEMENT
from mwpy.scheduler.standing import FailedRun, Standing


@dataclass
class HeldFailures:
    """The failed runs that no task has yet been charged for.

    A task is in `Leases.held` exactly when it is in the `held` of one worker's standing. It is out
    meanwhile, and may also be leased, as a check.
    """

    _tasks: OpenTasks
    _leases: Leases
    _deliver: Callable[[int, FailedRun, list[str]], None]  # With the workers that cost it a try.
    _reschedule: Callable[[list[int]], None]
    runs: dict[int, list[FailedRun]] = field(default_factory=dict)  # One for each worker.
    _places: dict[int, tuple[Standing, Conditions]] = field(default_factory=dict)

    def holder(self, id_: int | None) -> Standing | None:
        return self._places[id_][0] if id_ in self._places else None

    def add(self, id_: int, run: FailedRun) -> None:
        earlier = [each for each in self.runs.get(id_, ()) if each.standing is not run.standing]
        self.runs[id_] = [*earlier, run]
        if id_ in self._places:
            self._leases.held[id_].append(run.standing.worker.id)

    def hold(self, id_: int, run: FailedRun) -> None:
        self._let_go(id_)
        placement = self._tasks.in_memory[id_][PLACEMENT]
        requires = placement.requires if placement else ()
        run.standing.held.setdefault(requires, {})[id_] = run
        self._places[id_] = run.standing, requires
        self._leases.held[id_] = [each.standing.worker.id for each in self.runs[id_]]

    def forget(self, id_: int) -> list[FailedRun]:
        self._let_go(id_)
        return self.runs.pop(id_, [])

    def deliver(self, id_: int) -> None:
        """The fault is the task's. It is told in the words of the machine that is trusted most."""
        runs = self.forget(id_)
        told = min(runs, key=lambda run: (run.standing.failing, not run.standing.succeeded))
        charged = [run for run in runs if not run.standing.strikes] or [told]
        self._deliver(id_, told, [run.standing.worker.id for run in charged])

    def run_again(self, ids: Collection[int]) -> None:
        """The fault may be the machine's. The runs are kept, as evidence if the tasks succeed."""
        ids = list(ids)
        for id_ in ids:
            self._let_go(id_)
        self._reschedule([id_ for id_ in ids if id_ not in self._leases.holder])

    def forget_absent_tasks(self) -> None:
        self.runs = {id_: each for id_, each in self.runs.items() if id_ in self._tasks.in_memory}

    def _let_go(self, id_: int) -> None:
        if id_ in self._places:
            standing, requires = self._places.pop(id_)
            del self._leases.held[id_]
            del standing.held[requires][id_]
            if not standing.held[requires]:
                del standing.held[requires]
