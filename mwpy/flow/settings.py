"""The settings of installed libraries that a call takes from the script."""

import ast
import contextlib
import copy
import enum
import functools
import importlib
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple

from mwpy.flow import ownership
from mwpy.flow.reach import library_name_of
from mwpy.flow.script_text import Step, value_of
from mwpy.flow.watch import PLAIN

_DECIMAL = "prec", "rounding", "Emin", "Emax", "capitals", "clamp", "traps"
_NAMED = type, FunctionType, BuiltinFunctionType
_OF_A_MACHINE = re.compile("thread|device|seed|state", re.IGNORECASE)


class Setting(NamedTuple):
    module: str
    path: tuple[str, ...]  # The attributes that lead from there to what holds it.
    way: str  # It is an "attribute" or an "item", or has `get` and `set` before this.
    key: tuple[Any, ...] = ()


# These change what arithmetic gives, and are also set by context managers and by other libraries.
STANDING = {
    Setting("decimal", (), "context"),
    Setting("numpy", (), "err"),
    Setting("mpmath", ("mp",), "attribute", ("prec",)),
}


def made_in(steps: Iterable[Step], libraries: Collection[str]) -> set[Setting]:
    """As by `mp.dps = 50`, `rcParams["x"] = 1`, `set_config(...)` or `config.update("x", 1)`."""
    found = {each for each in STANDING if each.module in libraries}
    tops = set(libraries) - sys.stdlib_module_names
    places = {
        id(value): [top, name]
        for top in tops
        for name, value in list(vars(sys.modules[top]).items())
        if type(value) not in PLAIN and not callable(value)
    }
    for node, scope in steps if tops else ():
        for holder, way, key in _ways_of(node):
            module, *path = _place_of(holder, scope, places) or [""]
            if module.partition(".")[0] in tops and not _OF_A_MACHINE.search(f"{way}{key}"):
                found.add(Setting(module, tuple(path), way, key))
    return found


def read(settings: Iterable[Setting]) -> dict[Setting, Any]:
    """Without those that are none after all, or whose values are not plain."""
    values = {}
    for setting in settings:
        with contextlib.suppress(Exception):
            value = _get(setting, sys.modules[setting.module])
            if setting in STANDING or _is_plain(value):
                values[setting] = value if setting in STANDING else copy.deepcopy(value)
    return values


def write(values: Mapping[Setting, Any]) -> None:
    for setting, value in values.items():
        try:
            module = sys.modules.get(setting.module) or importlib.import_module(setting.module)
        except ImportError:  # The call may not come to use it.
            continue
        # Some can be set only once, or only before the library has begun its work.
        if setting in STANDING or read([setting]) != {setting: value}:
            _set(setting, module, value)


def _ways_of(node: ast.AST) -> Iterator[tuple[ast.AST, str, tuple[Any, ...]]]:
    """Each is a guess, which `read` tries."""
    if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
        yield node.value, "attribute", (node.attr,)
    elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
        if isinstance(node.slice, ast.Constant):
            yield node.value, "item", (node.slice.value,)
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute | ast.Name):
        function = node.func
        name = function.attr if isinstance(function, ast.Attribute) else function.id
        holder = function.value if isinstance(function, ast.Attribute) else function
        keys = _constants(node.args[:-1:2])
        if name.startswith("set_"):
            yield from ((holder, name.removeprefix("set"), key) for key in keys or [()])
        elif name == "update":
            yield from ((holder, "update", key) for key in keys)
            items = [key for each in node.args if isinstance(each, ast.Dict) for key in each.keys]
            yield from ((holder, "item", key) for key in _constants(items))


def _constants(nodes: Iterable[ast.AST | None]) -> list[tuple[Any, ...]]:
    return [(each.value,) for each in nodes if isinstance(each, ast.Constant)]


def _place_of(
    node: ast.AST, scope: Mapping[str, Any], places: Mapping[int, list[str]]
) -> list[str] | None:
    """A library's module, and the attributes after it. A function stands for its module."""
    value = value_of(node, scope)
    if issubclass(type(value), ModuleType):
        return None if ownership.is_users(value.__name__) else [value.__name__]
    if isinstance(node, ast.Attribute) and (before := _place_of(node.value, scope, places)):
        return [*before, node.attr]
    if id(value) in places:
        return places[id(value)]
    if name := library_name_of(value):
        return list(name)
    home = ownership.home_of(value) if issubclass(type(value), _NAMED) else None
    if home is None or ownership.is_users(home.__name__):
        return None
    return [home.__name__, value.__name__] if isinstance(value, type) else [home.__name__]


def _get(setting: Setting, module: Any) -> Any:
    holder = functools.reduce(getattr, setting.path, module)
    if setting.way == "item":
        return holder[setting.key[0]]
    if setting.way in ("attribute", "update"):
        return getattr(holder, setting.key[0])
    value = getattr(holder, f"get{setting.way}")(*setting.key)
    if setting.module == "decimal":
        return {name: getattr(value, name) for name in _DECIMAL} | {"traps": dict(value.traps)}
    return value


def _set(setting: Setting, module: Any, value: Any) -> None:
    holder = functools.reduce(getattr, setting.path, module)
    if setting.way == "item":
        holder[setting.key[0]] = value
    elif setting.way == "attribute":
        setattr(holder, setting.key[0], value)
    elif setting.way == "update":
        holder.update(setting.key[0], value)
    elif setting.module == "decimal":
        module.setcontext(module.Context(**value))
    elif type(value) is dict and not setting.key:
        getattr(holder, f"set{setting.way}")(**value)
    else:
        getattr(holder, f"set{setting.way}")(*setting.key, value)


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_plain, value.items() if type(value) is dict else value))
    is_named = isinstance(value, enum.Enum) or type(value).__name__ == "dtype"
    return type(value) in PLAIN or (is_named and not ownership.is_users_class(type(value)))
