"""Digests that are the same in every run of a script, unless the code or the data has changed.

A pickle will not do: it has line numbers, random class ids and the order of sets, and names an
imported function without its code. Where this errs, a call runs again.
"""

import functools
import hashlib
import io
import pickle
import sys
from concurrent.futures import Future
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

from mwpy import by_value
from mwpy.flow.packing import Shared, global_names

_NOT_BEHAVIOUR = {
    "__dict__",
    "__weakref__",
    "__doc__",
    "__module__",
    "__firstlineno__",
    "_abc_impl",
}
_NOT_BEHAVIOUR |= {"__slotnames__", "__dataclass_fields__", "__dataclass_params__"}


def fingerprint(value: Any) -> bytes:
    buffer = io.BytesIO()
    _Describer(buffer).dump(value)
    return hashlib.sha256(buffer.getbuffer()).digest()


def file_digest(path: Path) -> bytes:
    facts = path.stat()
    return _file_digest(path.absolute(), facts.st_ino, facts.st_size, facts.st_ctime_ns)


@functools.lru_cache(1024)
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
    if {"site-packages", "dist-packages"} & set(Path(file).parts) or file.endswith(".so"):
        return str(getattr(sys.modules.get(top), "__version__", ""))
    return None


def _tag(*_: object) -> None:
    """Stands at the head of a description, which is never loaded."""


class _Describer(pickle.Pickler):
    def __init__(self, buffer: io.BytesIO) -> None:
        super().__init__(buffer, 5)
        self._ordinary = by_value.pickler(io.BytesIO())

    def persistent_id(self, item: object) -> Any:
        # Only this method is asked about built-in containers.
        return sorted(map(fingerprint, item)) if type(item) in (set, frozenset) else None  # type: ignore[call-overload]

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
            return [str(item), item.is_file() and file_digest(item)]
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
        if type(item).__name__ in ("member_descriptor", "getset_descriptor", "_tuplegetter"):
            return [type(item).__name__]
        return None

    def _describe_function(self, function: FunctionType) -> Any:
        cells = [cell.cell_contents for cell in function.__closure__ or () if _is_set(cell)]
        own = function.__globals__.get("__name__")
        if _library_version(own) is not None:  # It may be a decorator's wrapper of the user's code.
            inner = [each for each in cells if isinstance(each, _CODE) or type(each) in _SCALARS]
            return [own, function.__qualname__, _library_version(own), inner]
        names = sorted(function.__globals__.keys() & global_names(function.__code__))
        variables = [(name, function.__globals__[name]) for name in names]
        if not by_value.travels_by_value(own):  # A worker has its own, which need not be picklable.
            variables = [(name, value) for name, value in variables if _can_describe(value)]
        return [function.__code__, function.__defaults__, function.__kwdefaults__, cells, variables]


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
