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
import time
from collections.abc import Iterable
from concurrent.futures import Future
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

from mwpy import by_value
from mwpy.flow.packing import Shared, global_names
from mwpy.flow.program import Program

_NOT_BEHAVIOUR = {
    "__dict__",
    "__weakref__",
    "__doc__",
    "__module__",
    "__firstlineno__",
    "_abc_impl",
}
_NOT_BEHAVIOUR |= {"__slotnames__", "__dataclass_fields__", "__dataclass_params__"}


_CLOCK_STEP_NS = 2 * 10**9  # The coarsest with which file systems date a change.


def fingerprint(value: Any) -> tuple[bytes, list[Path]]:
    """Also return the paths in the value. Their content may yet change, so it is left out."""
    paths: list[Path] = []
    try:
        return _digest(value, paths, ()), sorted(set(paths))
    except (RecursionError, _CycleThroughSet):
        return os.urandom(32), []


def files_digest(paths: Iterable[Path]) -> bytes:
    """Of the content of those that are files."""
    digest = hashlib.sha256()
    for path in paths:
        try:
            digest.update(file_digest(path) if path.is_file() else b"-")
        except OSError:
            digest.update(b"?")
    return digest.digest()


def files_in(path: Path) -> list[Path]:
    """The file itself, or those in and below a folder. It must exist."""
    path.stat()
    return sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]


def file_digest(path: Path) -> bytes:
    facts = path.stat()
    if abs(time.time_ns() - facts.st_ctime_ns) < _CLOCK_STEP_NS:  # It may change and keep its date.
        return _file_digest.__wrapped__(path)
    return _file_digest(path.absolute(), facts.st_ino, facts.st_size, facts.st_ctime_ns)


@functools.lru_cache(2**16)
def _file_digest(path: Path, *_version: int) -> bytes:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@functools.cache
def _library_version(module_name: str | None) -> str | None:
    """None for the user's own code, which is described in full."""
    top = (module_name or "").partition(".")[0]
    file = getattr(sys.modules.get(module_name or ""), "__file__", None) or ""
    if top in sys.stdlib_module_names or top == "mwpy":
        return ""
    if {"site-packages", "dist-packages"} & set(Path(file).parts):
        return _installed_version(top)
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
    """Stands at the head of a description, which is never loaded."""


class _Describer(pickle.Pickler):
    def __init__(self, buffer: io.BytesIO, paths: list[Path], within: tuple[int, ...]) -> None:
        super().__init__(buffer, 5)
        self._paths = paths
        self._within = within  # The sets whose members are being described.
        self._texts: dict[str, str] = {}
        self._ordinary = by_value.pickler(io.BytesIO())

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
        reducer = self._ordinary.dispatch_table.get(type(item))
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
        if not by_value.travels_by_value(own):  # A worker has its own, which need not be picklable.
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
        return isinstance(value, _CODE) or bool(by_value.pack(value))
    except Exception:
        return False
