"""The one branch-and-bound master: incumbent, global bound, pruning and node order."""

import functools
import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mwpy.master import Master
from mwpy.search.kernel import Node
from mwpy.search.tolerances import Pruning, same_objective
from mwpy.search.worker import CUTOFF, Subtrees

_STATE_FORMAT = 1
_DEEPEST_FIRST_ABOVE, _BEST_FIRST_BELOW = 0.8, 0.4  # Memory pressure.
_MAX_PIECES = 64


@dataclass
class _State:
    incumbent: tuple[float, Any] = (math.inf, None)
    nodes: int = 0
    rooted: bool = False  # Until every root is queued, an empty queue proves nothing.
    deepest_first: bool = False


class SearchMaster(Master):
    """Minimizes over a tree that workers search.

    A subclass sets `worker_class` to its `SearchWorker`, and defines `get_userinfo`, `root_nodes`,
    `pack_kernel_data` and `evaluate`. The four settings below may be set in `get_userinfo`.
    Checkpoints hold the search's state alone; extend `write_master_state` to keep more.
    """

    task_class = Subtrees

    ceiling: float = math.inf
    """Only lower objectives count. With none, the search ends `infeasible` with this bound."""
    target: float = -math.inf
    """The search ends once it has a solution this good."""
    absolute_gap: float = 0.0
    """Nodes that cannot improve the incumbent by more than this are pruned."""
    relative_gap: float = 0.0
    """The same, as a share of the incumbent's objective, below 1."""

    @abstractmethod
    def root_nodes(self) -> Iterable[Node]:
        """Return or yield subtrees that together hold every solution. Each becomes a task."""

    @abstractmethod
    def pack_kernel_data(self) -> Any:
        """Return the value that `SearchWorker.make_kernel` gets."""

    @abstractmethod
    def evaluate(self, solution: Any) -> float:
        """Return a solution's objective, and raise if it is not feasible.

        No solution becomes the incumbent without this check, so share no code with the kernel.
        """

    def act_on_report(self, report: Any) -> None:
        """Take what `SearchWorker.pack_report` returned, once for each task whose work counts.

        A task's report comes before those of the nodes that it handed back.
        """

    def add_nodes(self, nodes: Sequence[Node]) -> None:
        """Queue open subtrees, as many tasks while workers lack work and as two otherwise."""
        cutoff = self.__cutoff()
        ordered = sorted(
            (node for node in nodes if not node.bound >= cutoff), key=lambda node: node[:2]
        )
        wanted = 2 * self.pool_size - self.queue_length
        if wanted > 2:  # Dealt like cards, so that each task gets some of the large subtrees.
            count = min(wanted, _MAX_PIECES)
            pieces = [ordered[start::count] for start in range(count)]
        else:
            half = len(ordered) // 2
            pieces = [ordered[:half], ordered[half:]]
        for piece in filter(None, pieces):
            self.add_task(Subtrees(sorted(piece, key=lambda node: (node.bound, -node.depth))))

    def offer_solution(self, solution: Any) -> None:
        """Check a solution, as from a heuristic, and make it the incumbent if it is better."""
        self.__improve(type(self).evaluate(self, solution), solution)

    def result(self) -> dict[str, Any]:
        """Return `status`, `objective`, `bound`, `solution` and the count of `nodes`.

        The status is `optimal` or `infeasible` only if no open or given-up node is below the
        cutoff, and otherwise `feasible` or `unknown`.
        """
        objective, solution = self.__state.incumbent
        found = objective < math.inf
        open_bound = self.best_bound if self.__state.rooted else -math.inf
        if open_bound >= self.__cutoff():
            status = "optimal" if found else "infeasible"
        else:
            status = "feasible" if found else "unknown"
        return {
            "status": status,
            "objective": objective if found else None,
            "bound": min(open_bound, self.__cutoff()),
            "solution": solution,
            "nodes": self.__state.nodes,
        }

    def progress_figures(self) -> Mapping[str, Any]:
        result = SearchMaster.result(self)
        figures = {"nodes": result["nodes"], "best": result["objective"], "bound": result["bound"]}
        return {name: value for name, value in figures.items() if value is not None}

    def setup_initial_tasks(self) -> Iterator[Subtrees]:
        if not (self.absolute_gap >= 0 and 0 <= self.relative_gap < 1):
            raise ValueError("absolute_gap must be 0 or more, and relative_gap from 0 to below 1")
        for node in type(self).root_nodes(self):
            yield Subtrees([node])
        self.__state.rooted = True

    def pack_worker_init_data(self) -> Any:
        return {"pruning": self.__pruning(), "kernel": type(self).pack_kernel_data(self)}

    def act_on_completed_task(self, task: Subtrees) -> None:
        for found in task.solutions:
            SearchMaster.act_on_notice(self, found)
        if task.cutoff < self.__cutoff():
            # It pruned with a solution that a crash has lost, and may have pruned that solution.
            self.add_task(Subtrees(task.nodes))
            return
        self.__state.nodes += task.processed
        if task.report is not None:
            type(self).act_on_report(self, task.report)
        self.add_nodes(task.open_nodes)
        threshold = _BEST_FIRST_BELOW if self.__state.deepest_first else _DEEPEST_FIRST_ABOVE
        if (self.memory_pressure > threshold) != self.__state.deepest_first:
            self.__state.deepest_first = not self.__state.deepest_first
            self.reorder_tasks()

    def act_on_notice(self, value: Any) -> None:
        claimed, solution = value
        if claimed < min(self.__state.incumbent[0], self.ceiling):
            checked = type(self).evaluate(self, solution)
            if not same_objective(claimed, checked):
                raise ValueError(
                    f"the kernel gave the objective {claimed} to a solution that evaluates to "
                    f"{checked}: {solution!r:.200}"
                )
            self.__improve(claimed, solution)

    def task_key(self, task: Subtrees) -> Any:
        bound, depth = self.task_bound(task), max(node.depth for node in task.nodes)
        return (-depth, bound) if self.__state.deepest_first else (bound, -depth)

    def task_bound(self, task: Subtrees) -> float:
        bounds = [node.bound for node in task.nodes]
        if any(map(math.isnan, bounds)):
            raise ValueError("a node's bound is nan")
        return min(bounds)

    def write_master_state(self) -> Any:
        return {"format": _STATE_FORMAT, **vars(self.__state)}

    def read_master_state(self, data: Any) -> None:
        vars(self.__state).update({name: data[name] for name in vars(self.__state)})

    @functools.cached_property
    def __state(self) -> _State:
        return _State()

    def __pruning(self) -> Pruning:
        return Pruning(self.ceiling, self.absolute_gap, self.relative_gap)

    def __cutoff(self) -> float:
        return self.__pruning().cutoff(self.__state.incumbent[0])

    def __improve(self, objective: float, solution: Any) -> None:
        if objective < min(self.__state.incumbent[0], self.ceiling):
            self.__state.incumbent = objective, solution
            self.publish(CUTOFF, self.__cutoff())
            self.delete_tasks_worse_than(math.nextafter(self.__cutoff(), -math.inf))
            if objective <= self.target:
                self.stop()
