"""The master and the worker that every `Problem` gets."""

import argparse
import contextvars
import inspect
import math
import pickle
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from mwpy.common.files import write_file
from mwpy.errors import UsageError
from mwpy.search.kernel import Kernel, Node
from mwpy.search.master import SearchMaster
from mwpy.search.problem_kernel import Minimized, NodeForm, ProblemKernel
from mwpy.search.worker import NODE_LIMIT, SearchWorker, Subtrees
from mwpy.shipping import pickling

STORED = "--stored-problem"  # The arguments of a run that `solve` began.
_FILE = "problem.pickle"
_FORMAT = 1
_METHODS = {"root": "self", "objective": "self, solution"}
_METHODS |= dict.fromkeys(["bound", "branch", "solution"], "self, node")


class Request(NamedTuple):
    problem: Any
    absolute_gap: float
    relative_gap: float
    node_limit: int | None
    incumbent: Any = None

    def checked(self) -> "Request":
        if not (self.absolute_gap >= 0 and 0 <= self.relative_gap < 1):
            raise UsageError("the absolute gap is 0 or more, and the relative gap 0 to below 1")
        if self.node_limit is not None and not self.node_limit >= 1:
            raise UsageError(f"the node limit must be 1 or more, not {self.node_limit}")
        return self


requested: contextvars.ContextVar[Request | None] = contextvars.ContextVar("solve", default=None)


def _dump(value: Any, problem_class: type) -> bytes:
    """The class itself is left out, so that a resume runs its code as it then is.

    The classes beside it go by name where they can. A copy of an enum, say, would equal nothing
    that the problem's methods compare it with.
    """

    homes = "__main__", problem_class.__module__

    def key_of(item: Any) -> Any:
        if item is problem_class:
            return "problem"
        beside = isinstance(item, type) and item.__module__ in homes
        if beside and _class_seen_by(problem_class, name := item.__qualname__) is item:
            return name, pickling.dumps(item)
        return None

    try:
        return pickling.dumps(value, key_of=key_of)[0]
    except Exception as error:
        raise UsageError(
            f"this {problem_class.__name__} cannot be sent to workers ({error}); keep files, "
            "locks and solver objects out of its attributes until a method needs them"
        ) from None


def _load(pickled: bytes, problem_class: type) -> Any:
    def resolve(key: Any) -> Any:
        if key == "problem":
            return problem_class
        return _class_seen_by(problem_class, key[0]) or pickling.loads(*key[1])

    return pickling.loads(pickled, resolve=resolve)


def _class_seen_by(problem_class: type, qualname: str) -> type | None:
    """The class that this name means in the problem's methods."""
    members = (each for base in problem_class.__mro__ for each in vars(base).values())
    scopes = [each.__globals__ for each in members if inspect.isfunction(each)]
    scopes.insert(0, {problem_class.__name__: problem_class})
    return next(filter(None, (pickling.find_class(each, qualname) for each in scopes)), None)


def _check_methods(problem_class: type) -> None:
    for name, parameters in _METHODS.items():
        method = inspect.getattr_static(problem_class, name)
        try:
            if inspect.isfunction(method):
                inspect.signature(method, follow_wrapped=False).bind(*parameters.split())
        except TypeError:
            raise UsageError(f"{problem_class.__name__} needs `def {name}({parameters})`") from None


class ProblemWorker(SearchWorker):
    """Searches with a `ProblemKernel` on its own copy of the problem."""

    problem_class: ClassVar[Any]

    def make_kernel(self, data: Any) -> Kernel:
        self.kernel = ProblemKernel(_load(data, self.problem_class))
        return self.kernel

    def execute_task(self, task: Subtrees) -> None:
        self.kernel.nodes_left = self.published.get(NODE_LIMIT, math.inf)
        super().execute_task(task)


class ProblemMaster(SearchMaster):
    """The search of one `Problem`. It stores the problem, so a resume searches the same tree."""

    problem_class: ClassVar[Any]

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        gap: dict[str, Any] = {"type": float, "default": 0.0, "metavar": "GAP"}
        purpose = "skip what cannot beat the best solution by more than this"
        parser.add_argument("--absolute-gap", help=purpose, **gap)
        parser.add_argument("--relative-gap", help="the same, as a share", **gap)
        parser.add_argument(
            "--node-limit", type=int, metavar="N", help="then stop, ready to be resumed"
        )

    def get_userinfo(self, argv: list[str]) -> None:
        _check_methods(self.problem_class)
        self.from_command_line = argv != [STORED]
        if self.from_command_line:
            self._adopt(self._parsed_request(argv))
        elif (request := requested.get()) is not None:
            self._adopt(self._store(request.checked()))
        else:
            self._adopt(self._stored_request())

    def read_master_state(self, data: Any) -> None:
        if self.from_command_line:  # The same arguments may give another problem by now.
            self._adopt(self._stored_request())
        super().read_master_state(data)

    def root_nodes(self) -> list[Node]:
        if self.from_command_line:
            self._store(self.request)
        if self.request.incumbent is not None:
            self.offer_solution(self.request.incumbent)
        root = self.request.problem.root()
        bound = self.minimized.as_bound(self.request.problem.bound(root))
        return [Node(bound, 0, [1.0, NodeForm(root).pack(root)])]

    def pack_kernel_data(self) -> Any:
        return _dump(self.request.problem, self.problem_class)

    def evaluate(self, solution: Any) -> float:
        try:
            return self.minimized.objective(solution)
        except AttributeError as error:
            if type(error.obj) is tuple:
                error.add_note("A named tuple in a solution arrives as a plain one; use positions.")
            raise

    def node_share(self, node: Node) -> float:
        return float(node.data[0])

    def _parsed_request(self, argv: list[str]) -> Request:
        parser = argparse.ArgumentParser("mwpy run", add_help=False, allow_abbrev=False)
        self.add_arguments(parser)
        given, rest = parser.parse_known_args(argv)
        return Request(self.problem_class.from_arguments(rest), **vars(given)).checked()

    def _adopt(self, request: Request) -> None:
        self.request, self.minimized = request, Minimized(request.problem)
        self.maximize = bool(request.problem.maximize)
        self.absolute_gap, self.relative_gap = request.absolute_gap, request.relative_gap
        self.node_limit = request.node_limit or math.inf

    def _store(self, request: Request) -> Request:
        pickled = _dump((_FORMAT, *request), self.problem_class)
        write_file(Path(self.run_dir, _FILE), pickled, mode=0o666, sync=True)
        return request

    def _stored_request(self) -> Request:
        file = Path(self.run_dir, _FILE)
        try:
            format_, *fields = _load(file.read_bytes(), self.problem_class)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise UsageError(f"cannot read the problem from {file}: {error}") from None
        if format_ != _FORMAT:
            raise UsageError(f"{file} has format {format_}; use the mwpy that wrote it")
        return Request(*fields)


def master_for(problem_class: type) -> type[ProblemMaster]:
    """Named as an attribute of the problem's class, so that workers find it as they do any app."""
    shared = {"problem_class": problem_class, "__module__": problem_class.__module__}
    name = f"{problem_class.__qualname__}._mwpy_master"
    worker = type("Worker", (ProblemWorker,), shared | {"__qualname__": f"{name}.worker_class"})
    own = {"worker_class": worker, "__qualname__": name, "__doc__": problem_class.__doc__}
    return type(problem_class.__name__, (ProblemMaster,), shared | own)
