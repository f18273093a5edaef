"""A branch-and-bound from five plain methods."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Self

from mwpy.errors import UsageError
from mwpy.outcome import Outcome
from mwpy.search import problem_hooks


class Problem(ABC):
    """A tree to search for the best solution. Pass an instance to `solve`.

    Each worker gets a copy of the instance, so treat its attributes as constants.

    A node is a plain value, such as a tuple, a list or a NumPy array, or a named tuple or a
    dataclass of plain values. All nodes have the root's type. A solution is a plain value too.
    """

    maximize: bool = False

    integral: bool = False
    """Whether every objective is a whole number. Bounds are then rounded, which prunes more."""

    _mwpy_master: ClassVar[type[problem_hooks.ProblemMaster]]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._mwpy_master = problem_hooks.master_for(cls)

    @abstractmethod
    def root(self) -> Any:
        """Return the node that holds every solution."""

    @abstractmethod
    def bound(self, node: Any) -> float:
        """Return a value that no solution under the node can beat.

        If the node has no solution, return `math.inf`, or `-math.inf` when maximizing.
        """

    @abstractmethod
    def branch(self, node: Any) -> Iterable[Any]:
        """Return or yield new nodes that together hold this one's solutions. A leaf has none."""

    @abstractmethod
    def solution(self, node: Any) -> Any:
        """Return a feasible solution under the node, or None. A leaf must return its best."""

    @abstractmethod
    def objective(self, solution: Any) -> float:
        """Return a solution's value, and raise if it is not feasible.

        The master calls this again on each solution before it believes it.
        """

    @classmethod
    def from_arguments(cls, argv: list[str]) -> Self:
        """Make the instance for `mwpy run file.py:Class ARGUMENTS`, as `Class(*argv)` by default.

        A resume goes on with the first instance, even if its input files have changed since,
        unless it accepts changes.
        """
        signature = inspect.signature(cls)
        try:
            signature.bind(*argv)
        except TypeError as error:
            raise UsageError(f"{cls.__name__}{signature} cannot take {argv}: {error}") from None
        return cls(*argv)


def solve(
    problem: Problem,
    *,
    absolute_gap: float = 0.0,
    relative_gap: float = 0.0,
    node_limit: int | None = None,
    incumbent: Any = None,
    **options: Any,
) -> Outcome:
    """Search for a problem's best solution. `mwpy.resume` goes on with a run that was stopped.

    The outcome's `result` has `status` ("optimal", "feasible", "infeasible", "unbounded" or
    "unknown"), `objective`, `bound`, `solution`, `nodes`, `share_done` and `reason`.

    Args:
        problem: An instance of a subclass of `Problem`.
        absolute_gap: Skip what cannot beat the best solution by more than this.
        relative_gap: The same, as a share of that solution's objective.
        node_limit: Stop after about this many nodes. A resume has no limit of its own.
        incumbent: A solution to start from.
        options: Those of `mwpy.run`, such as `workers`, `time_limit` and `condor`.
    """
    from mwpy.running import run  # A worker has no use for it.

    if not isinstance(problem, Problem):
        raise UsageError(
            f"solve takes an instance of a Problem, as in MyProblem(), not {problem!r}"
        )
    request = problem_hooks.Request(problem, absolute_gap, relative_gap, node_limit, incumbent)
    token = problem_hooks.requested.set(request)
    try:
        return run(type(problem), request.checked().arguments(), **options)
    finally:
        problem_hooks.requested.reset(token)
