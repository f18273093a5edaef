"""Digests that are the same in every run of a script, unless the code or the data has changed.

A pickle will not do: it has line numbers, random class ids and the order of sets, and names an
imported function without its code. Where this errs, a call runs again.
"""

import functools
import hashlib
import io
import os
import pickle
import sys
from concurrent.futures import Future
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

from mwpy.flow.packing import Shared, global_names
from mwpy.flow.program import Program
from mwpy.shipping import pickling
from mwpy.shipping.digest import file_digest, files_digest
from mwpy.shipping.user_code import is_builtin, is_installed

_NOT_BEHAVIOUR = {"__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__"}
_NOT_BEHAVIOUR |= {"_abc_impl", "__slotnames__", "__dataclass_fields__", "__dataclass_params__"}


def fingerprint(value: Any) -> tuple[bytes, list[Path]]:
    """Also return the paths in the value. Their content may yet change, so it is left out."""
    paths: list[Path] = []
    try:
        return _digest(value, paths, ()), sorted(set(paths))
    except (RecursionError, _CycleThroughSet):
        return os.urandom(32), []


def files_in(path: Path) -> list[Path]:
    """The file itself, or those in and below a folder. It must exist."""
    path.stat()
    return sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]


@functools.cache
def _library_version(module_name: str | None) -> str | None:
    """None for the user's own code, which is described in full."""
    if is_builtin(name := module_name or ""):
        return ""
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    if is_installed(Path(file)):
        return _installed_version(name.partition(".")[0])
    return file_digest(Path(file)).hex() if file.endswith(".so") else None


@functools.cache
def _installed_version(top: str) -> str:
    """With its source, since a user's own package is often installed again under one version."""
    module = sys.modules.get(top)
    folders = map(Path, getattr(module, "__path__", ()))
    files = [file for folder in folders for file in sorted(folder.rglob("*.py"))]
    source = files_digest(files or [Path(getattr(module, "__file__", None) or "")])
    return f"{getattr(module, '__version__', '')} {source.hex()}"


class _CycleThroughSet(Exception):
    """A set's members are described one by one, which then has no end."""


def _digest(value: Any, paths: list[Path], within: tuple[int, ...]) -> bytes:
    buffer = io.BytesIO()
    _Describer(buffer, paths, within).dump(value)
    return hashlib.sha256(buffer.getbuffer()).digest()


def _tag(*_: object) -> None:
    """Stands at the head of a description, which is never loaded. Stored keys hash its name."""


class _Describer(pickle.Pickler):
    """A pickler whose output is hashed and never loaded. It describes code by what it does."""

    def __init__(self, buffer: io.BytesIO, paths: list[Path], within: tuple[int, ...]) -> None:
        super().__init__(buffer, 5)
        self._paths = paths
        self._within = within  # The sets whose members are being described.
        self._texts: dict[str, str] = {}

    def persistent_id(self, item: Any) -> Any:
        # Only this method is asked about built-in types.
        if type(item) is str:  # A pickle shows whether equal strings are one object.
            return self._texts.setdefault(item, item)
        if type(item) not in (set, frozenset):
            return None
        if id(item) in self._within:
            raise _CycleThroughSet
        within = *self._within, id(item)
        return sorted(_digest(member, self._paths, within) for member in item)

    def reducer_override(self, item: Any) -> Any:
        if item is _tag:
            return NotImplemented
        description = self._describe(item)
        if description is not None:
            return _tag, (), description  # As the state, so that it may lead back to the item.
        if isinstance(item, FunctionType | type):
            return _tag, (item.__module__, item.__qualname__, _library_version(item.__module__))
        reducer = pickling.copying_pickler().dispatch_table.get(type(item))
        return NotImplemented if reducer is None else reducer(item)

    def _describe(self, item: Any) -> Any:
        if isinstance(item, Future | Shared):
            return ["input"]  # Its value enters the call's key when it is known.
        if isinstance(item, Path):
            self._paths.append(item)
            return [str(item)]
        if type(item) is Program:  # A result is as good under another time-out.
            return [item.command, item.outputs, item.env]
        if isinstance(item, CodeType):
            counts = item.co_argcount, item.co_kwonlyargcount, item.co_flags
            names = item.co_names, item.co_varnames
            return [item.co_code, item.co_exceptiontable, item.co_consts, names, counts]
        if isinstance(item, ModuleType):
            version, file = _library_version(item.__name__), getattr(item, "__file__", None)
            if version is not None or not file:
                return [item.__name__, version]
            inner = [each for each in vars(item).values() if isinstance(each, _CODE)]
            return [item.__name__, file_digest(Path(file)), inner]
        if isinstance(item, FunctionType):
            return self._describe_function(item)
        if isinstance(item, type) and _library_version(item.__module__) is None:
            members = {k: v for k, v in vars(item).items() if k not in _NOT_BEHAVIOUR}
            return [item.__qualname__, item.__bases__, members]
        if isinstance(item, MappingProxyType):
            return [dict(item)]
        if hasattr(item, "py_func") or hasattr(item, "cache_info"):  # numba, and functools.cache.
            return [getattr(item, "py_func", None), getattr(item, "__wrapped__", None)]
        if callable(item) and isinstance(home := getattr(item, "__module__", None), str):
            name = getattr(item, "__name__", None)
            if isinstance(name, str) and getattr(sys.modules.get(home), name, None) is item:
                version = None if isinstance(item, type) else _library_version(home)
                return [home, name, version] if version else None  # A compiled function.
        if type(item).__name__ in ("member_descriptor", "getset_descriptor", "_tuplegetter"):
            return [type(item).__name__]
        return None

    def _describe_function(self, function: FunctionType) -> Any:
        cells = [cell.cell_contents for cell in function.__closure__ or () if _is_set(cell)]
        own = function.__globals__.get("__name__")
        if _library_version(own) is not None:  # It may be a decorator's wrapper of the user's code.
            made_to_order = "<locals>" in function.__qualname__ or function.__module__ != own
            inner = [each for each in cells if isinstance(each, _CODE) or type(each) in _SCALARS]
            if made_to_order:
                inner = list(filter(_can_describe, cells))
            return [own, function.__qualname__, _library_version(own), inner]
        used = set(global_names(function.__code__))
        names = sorted(function.__globals__.keys() & used)
        variables = [(name, function.__globals__[name]) for name in names]
        if not pickling.travels_by_value(own):  # A worker has its own, which need not be picklable.
            variables = [(name, value) for name, value in variables if _can_describe(value)]
        variables += _module_attributes([*cells, *(value for _, value in variables)], used)
        variables += [pair for pair in vars(function).items() if _can_describe(pair[1])]
        return [function.__code__, function.__defaults__, function.__kwdefaults__, cells, variables]


def _module_attributes(values: list[Any], names: set[str]) -> list[tuple[str, Any]]:
    """Those of these names in the user's modules, whose files need not show where they are from."""
    found, seen = [], set()
    for module in values:  # It grows, with the modules within modules.
        if isinstance(module, ModuleType) and module not in seen:
            seen.add(module)
            if _library_version(module.__name__) is None:
                own = [(name, vars(module)[name]) for name in sorted(names & vars(module).keys())]
                found += [pair for pair in own if _can_describe(pair[1])]
                values += [value for _, value in own]
    return found


_CODE = FunctionType, type, ModuleType
_SCALARS = bool, int, float, str, bytes


def _is_set(cell: Any) -> bool:
    try:
        return cell.cell_contents is not cell
    except ValueError:
        return False


def _can_describe(value: object) -> bool:
    try:
        return isinstance(value, _CODE) or bool(pickling.dumps(value))
    except Exception:
        return False
