"""Digests of values and of code that are the same in every process. A pickle's are not."""

import hashlib
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import psutil

from mwpy.shipping.user_code import SCRIPT_NAMES

_PATH = type(Path())


class HashingFile:
    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        self.write = self._hash.update

    def digest(self) -> str:
        return self._hash.hexdigest()[:16]


def value_digest(
    value: Any,
    on_module: Callable[[str], object] = lambda _: None,
    left_out: object = None,
    rename: Callable[[str], str] | None = None,
) -> str | None:
    """None if it cannot be pickled. `on_module` gets the home of each class and function in it.

    With `rename`, it is the digest of the value with its strings and paths changed by that.
    """
    try:
        return _digest(value, on_module, left_out, rename)
    except Exception:
        return None


def is_time_of_start(value: Any) -> bool:
    """Whether it is what `time.time()` has given in this process."""
    is_past = type(value) is float and 1e9 < value <= time.time()
    return is_past and value > psutil.Process().create_time() - 2


def function_digest(function: FunctionType) -> str:
    """Of its code, without its place, its docstring, its defaults and what its names stand for."""
    return _digest(_describe_code(function.__code__, function.__doc__), lambda _: None)


def code_digest(code: CodeType) -> str:
    return _digest(_describe_code(code, None), lambda _: None)


def _describe_code(code: CodeType, docstring: str | None) -> list[Any]:
    constants = [
        _describe_code(each, None) if isinstance(each, CodeType) else each
        for each in code.co_consts
    ]
    if docstring and constants[:1] == [docstring]:
        constants[0] = None
    return [code.co_code, code.co_exceptiontable, constants, code.co_names, code.co_varnames]


def _digest(value: Any, *details: Any) -> str:
    _Describer(file := HashingFile(), *details).dump(value)
    return file.digest()


class _Describer(pickle.Pickler):
    """A pickler whose output is hashed and never loaded."""

    def __init__(
        self,
        file: HashingFile,
        on_module: Callable[[str], object],
        left_out: object = None,
        rename: Callable[[str], str] | None = None,
    ) -> None:
        super().__init__(file, 5)
        self._on_module, self._left_out, self._rename = on_module, left_out, rename
        self._texts: dict[Any, Any] = {}
        self._functions: set[FunctionType] = set()
        self._array = getattr(sys.modules.get("numpy"), "ndarray", None)

    def persistent_id(self, item: Any) -> Any:
        # Only this method is asked about built-in types.
        kind = type(item)
        if kind is str:  # A pickle shows whether equal strings are one object.
            text = self._rename(item) if self._rename else item
            return self._texts.setdefault(text, text)
        if kind is set or kind is frozenset:
            details = self._on_module, self._left_out, self._rename
            return sorted(_digest(member, *details) for member in item)
        if kind is _PATH:
            return [str(item)]
        if kind is self._array and not item.dtype.hasobject:  # Whatever its layout.
            content = hashlib.sha256(item.ravel().view("B") if item.size else b"").hexdigest()
            return [str(item.dtype), list(item.shape), content]
        if item is self._left_out and item is not None:
            return []
        if kind is ModuleType:
            return [item.__name__]
        if kind is FunctionType or isinstance(item, type):
            return self._describe_code(item)
        return None

    def _describe_code(self, item: Any) -> list[Any]:
        self._on_module(home := str(item.__module__))
        name = ["" if home in SCRIPT_NAMES else home, item.__qualname__]
        is_named = "<" not in item.__qualname__ and home not in SCRIPT_NAMES
        if isinstance(item, type) or is_named or item in self._functions:
            return name
        self._functions.add(item)
        return [
            name,
            function_digest(item),
            value_digest([item.__defaults__, item.__kwdefaults__]),
            [cell.cell_contents for cell in item.__closure__ or ()],
        ]
