"""The user's functions that a class can call, and the variables that they name."""

import dis
import enum
import functools
import inspect
import os
import sys
from collections.abc import Callable, Collection, Iterable
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any, NamedTuple

from mwpy.shipping import global_generators
from mwpy.shipping.annotations import LAZY_MEMBERS
from mwpy.shipping.user_code import SCRIPT_NAMES, UserCode
from mwpy.task import DataTask, work_fields

_WRAPPED = "__func__", "__wrapped__", "py_func", "func", "fget", "fset"
_MOST_MEMBERS = 1000  # Of a container that is searched for functions.


class Variable(NamedTuple):
    """A place outside the master's attributes: in a module, a class, a closure or a function."""

    module: str
    name: str
    get: Callable[[], Any]
    set: Callable[[Any], None]
    in_class: bool = False

    def members(self) -> dict[str, "Variable"]:
        """The places in its value, if that is a dict or has attributes."""
        value = self.get()
        held = value if type(value) is dict else getattr(value, "__dict__", {})
        return {
            name: _item(self.module, name, held)
            for name in (held if len(held) <= _MOST_MEMBERS else ())
            if isinstance(name, str) and not _is_code(held[name])
        }


class Reach:
    """All that is found from some classes by following names, each under a label.

    A label, such as `model.TABLE` or `Sum.values`, is the same in every process. An attribute's
    name is taken to mean that name in every module, so more is found than can be reached.
    """

    def __init__(self, classes: Iterable[type], users: UserCode, skip: Collection[str] = ()):
        self.functions: dict[str, FunctionType] = {}
        self.variables: dict[str, Variable] = {}
        self.modules: set[str] = set()
        self.imports: set[str] = set()  # What its functions import as they run.
        self.names: set[str] = set()
        self._users, self._skip = users, skip
        self._seen: dict[int, Any] = {}  # The objects are kept, so that no id is used again.
        self._scopes: list[dict[str, Any]] = []
        self._waiting: list[Any] = list(classes)[::-1]
        while self._waiting:
            while self._waiting:
                if id(item := self._waiting.pop()) not in self._seen:
                    self._seen[id(item)] = item
                    self._visit(item)
            for scope in self._scopes:
                self._add_globals(scope, self.names)

    def _visit(self, item: Any) -> None:
        if isinstance(item, FunctionType):
            self._visit_function(item)
        elif isinstance(item, type):
            self._visit_class(item)
        elif isinstance(item, ModuleType):
            if self._users.owns_loaded(item.__name__):
                self.modules.add(item.__name__)
                self._scopes.append(vars(item))
        elif type(item) in (list, tuple, dict):
            members = item.values() if isinstance(item, dict) else item
            self._waiting += filter(callable, members if len(item) <= _MOST_MEMBERS else ())
        else:
            self._waiting += [type(item), *_wrapped_by(item)]

    def _visit_function(self, function: FunctionType) -> None:
        scope, code = function.__globals__, function.__code__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        cells = {name: cell for name, cell in cells.items() if _is_set(cell)}
        home = str(scope.get("__name__"))
        if not self._users.owns_loaded(home) or _is_generated(function):
            held = (cell.cell_contents for cell in cells.values())
            self._waiting += [*_wrapped_by(function), *filter(inspect.isfunction, held)]
            return
        label = _label(home, code.co_qualname)
        while label in self.functions:  # As with lambdas.
            label += "'"
        self.functions[label] = function
        self.modules.add(home)
        names, global_names, imports = _names_in(code)
        self.names |= names
        self._add_globals(scope, global_names)
        self.imports |= imports
        prefixes = dict.fromkeys(["", f"{scope.get('__package__')}."])
        imported = [(prefix + name).replace("..", ".") for prefix in prefixes for name in imports]
        imported.sort()
        self._waiting += filter(None, map(sys.modules.get, imported))
        outer = code.co_qualname.rpartition(".<locals>")[0]
        for name, cell in cells.items():
            self._add(
                _label(home, f"{outer}.{name}"), _attribute(home, name, cell, "cell_contents")
            )
        for name in vars(function):
            self._add(f"{label}.{name}", _attribute(home, name, function, name))
        for name in "__defaults__", "__kwdefaults__":
            if getattr(function, name):
                self._add(f"{label}.{name}", _attribute(home, name.strip("_"), function, name))

    def _visit_class(self, owner: type) -> None:
        self._waiting += owner.__bases__
        if problem := vars(owner).get("problem_class"):
            self._waiting.append(problem)
        if not self._users.owns_loaded(home := str(owner.__module__)):
            return
        self.modules.add(home)
        if issubclass(owner, DataTask):
            work_fields(owner)  # Its first use makes it a dataclass, which is no change of state.
        for name, member in vars(owner).items():
            if name in self._skip or name.startswith(("_abc_", "_mwpy", "_field", *LAZY_MEMBERS)):
                continue
            if _is_code(member) or hasattr(type(member), "__get__"):
                self._waiting.append(member)
            elif not isinstance(owner, enum.EnumMeta):
                label = _label(home, f"{owner.__qualname__}.{name}")
                self._add(label, _attribute(home, name, owner, name)._replace(in_class=True))

    def _add_globals(self, scope: dict[str, Any], names: set[str]) -> None:
        home = str(scope.get("__name__"))
        for name in sorted(names & scope.keys()):
            self._add(_label(home, name), _item(home, name, scope))

    def _add(self, label: str, variable: Variable) -> None:
        if variable.name.startswith("__"):
            return
        if not _is_code(value := variable.get()):
            self.variables.setdefault(label, variable)
            if type(value) not in (list, tuple, dict):
                self._waiting += _wrapped_by(value)
                value = type(value)
        if id(value) not in self._seen:
            self._waiting.append(value)


@functools.lru_cache(4096)
def _names_in(code: CodeType) -> tuple[set[str], set[str], set[str]]:
    """All of its names, those of global variables, and those of what it imports."""
    names, global_names, imports, module = set(code.co_names), set(), set(), ""
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "STORE_GLOBAL", "LOAD_NAME"):
            global_names.add(instruction.argval)
        elif instruction.opname == "IMPORT_NAME":
            imports |= {module := instruction.argval, module.partition(".")[0]}
        elif instruction.opname == "IMPORT_FROM":
            imports.add(f"{module}.{instruction.argval}")
    for inner in filter(inspect.iscode, code.co_consts):
        for found, more in zip((names, global_names, imports), _names_in(inner), strict=True):
            found |= more
    return names, global_names, {name for name in imports if name}


def _label(module: str, name: str) -> str:
    return name if module in SCRIPT_NAMES else f"{module}.{name}"


def _attribute(module: str, name: str, owner: Any, attribute: str) -> Variable:
    get = functools.partial(getattr, owner, attribute, None)
    return Variable(module, name, get, functools.partial(setattr, owner, attribute))


def _item(module: str, name: str, scope: dict[str, Any]) -> Variable:
    get, put = (functools.partial(each, name) for each in (scope.get, scope.__setitem__))
    return Variable(module, name, get, put)


def _wrapped_by(item: Any) -> list[Any]:
    if isinstance(item, MethodType | staticmethod | classmethod | property | functools.partial):
        return list(filter(callable, (getattr(item, name, None) for name in _WRAPPED)))
    fields = inspect.getattr_static(item, "__dict__", None) and vars(item)
    return [fields[name] for name in _WRAPPED if fields and callable(fields.get(name))]


def _is_code(value: Any) -> bool:
    if isinstance(value, MethodType | BuiltinMethodType | MethodWrapperType):
        owner = value.__self__  # Such a method holds its object's state, as `rng.random` does.
        is_plain = isinstance(owner, type | ModuleType | None) or owner is os.environ
        return is_plain or bool(global_generators.name_of(owner))
    if isinstance(value, type | ModuleType | functools.partial) or inspect.isroutine(value):
        return True
    is_wrapper = callable(value) and bool(_wrapped_by(value))
    return is_wrapper and not {"__wrapped__", "py_func"}.isdisjoint(vars(value))


def _is_generated(function: FunctionType) -> bool:
    """As a dataclass's `__init__` is."""
    return function.__code__.co_filename == "<string>" and (
        function.__code__.co_qualname != function.__qualname__
    )


def _is_set(cell: CellType) -> bool:
    try:
        return cell.cell_contents is not cell
    except ValueError:
        return False
