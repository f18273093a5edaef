"""Tells cheaply whether variables still hold the objects that they held."""

import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import itertools
import logging
import pathlib
import re
import sys
import threading
from collections.abc import Mapping, Sized
from types import BuiltinFunctionType, FunctionType, GenericAlias, ModuleType, UnionType
from typing import Any, cast

from mwpy.flow.library_objects import is_dispatcher
from mwpy.flow.ownership import home_of, is_users, is_users_class, is_users_function

ABSENT: Any = object()
PLAIN = frozenset([type(None), bool, int, float, str, bytes])
LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}

_IMMUTABLE = (
    *(type, ModuleType, enum.Enum, complex, range, re.Pattern, logging.Logger, pathlib.PurePath),
    *(decimal.Decimal, fractions.Fraction, datetime.date, datetime.time, datetime.timedelta),
    *(GenericAlias, UnionType, type(Ellipsis), type(tuple.__len__), type(tuple.count), *LOCKS),
)
_WRAPPED = "__wrapped__", "py_func", "pyfunc"


class Watch:
    """Items, attributes and sizes as they were when they were added."""

    def __init__(self) -> None:
        self._items: list[tuple[Mapping[Any, Any], Any, Any]] = []
        self._functions: list[tuple[FunctionType, Any, Any, Any]] = []
        self._cells: list[tuple[Any, Any]] = []
        self._sizes: list[tuple[Sized, int]] = []

    def holds(self) -> bool:
        for holder, name, value in self._items:
            if holder.get(name, ABSENT) is not value:
                return False
        for each, code, defaults, named in self._functions:
            if not (
                each.__code__ is code
                and each.__defaults__ is defaults
                and each.__kwdefaults__ is named
            ):
                return False
        for sized, size in self._sizes:
            if len(sized) != size:
                return False
        return not self._cells or all(content_of(cell) is held for cell, held in self._cells)

    def extend(self, other: "Watch") -> None:
        for name, entries in vars(other).items():
            vars(self)[name] += entries

    def item(self, holder: Mapping[Any, Any], name: Any) -> None:
        self._items.append((holder, name, holder.get(name, ABSENT)))

    def size(self, sized: Sized) -> None:
        self._sizes.append((sized, len(sized)))

    def function(self, function: FunctionType) -> None:
        self._functions.append(
            (function, function.__code__, function.__defaults__, function.__kwdefaults__)
        )
        for cell in function.__closure__ or ():
            self._cells.append((cell, content_of(cell)))
        self.size(vars(function))
        for holder in vars(function), function.__kwdefaults__ or {}:
            for name in holder:
                self.item(holder, name)

    def constant(self, value: Any) -> bool:
        """Whether this can tell of every change to the value. If so, it now does."""
        functions: dict[int, FunctionType] = {}
        try:
            is_constant = _is_constant(value, functions)
        except RecursionError:
            return False
        for function in functions.values() if is_constant else ():
            self.function(function)
        return is_constant


def content_of(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def values_in(function: FunctionType) -> list[Any]:
    """All but its code and its globals."""
    defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
    return [*defaults, *map(content_of, function.__closure__ or ()), *vars(function).values()]


def wrapped_function(item: Any) -> FunctionType | None:
    """The user's function inside what a library's decorator returned."""
    if not callable(item) or isinstance(item, type) or is_users_class(type(item)):
        return None
    if is_users_function(item):
        return None
    for _ in range(10):
        fields = getattr(item, "__dict__", None) or {}
        item = next((fields[name] for name in _WRAPPED if name in fields), None)
        if item is None or is_users_function(item):
            return cast(FunctionType | None, item)
    return None


def is_only_a_wrapper(item: Any) -> bool:
    """Whether it holds nothing that matters but the user's function, as a cache or numba does."""
    is_known = type(item) is functools._lru_cache_wrapper or hasattr(type(item), "recompile")
    return is_known and wrapped_function(item) is not None


def functions_in(member: Any) -> list[Any]:
    """Those of a class's member that only binds them."""
    if type(member) in (staticmethod, classmethod):
        return [member.__func__]
    if type(member) is property:
        return [each for each in (member.fget, member.fset, member.fdel) if each]
    return [member.func] if type(member) is functools.cached_property else []


def _is_constant(value: Any, functions: dict[int, FunctionType]) -> bool:
    kind, numpy = type(value), sys.modules.get("numpy")
    if kind in PLAIN or id(value) in functions:
        return True
    if kind is tuple or kind is frozenset:
        inner = () if PLAIN.issuperset(map(type, value)) else value
    elif found := functions_in(value):
        inner = found
    elif kind is FunctionType and is_dispatcher(value):  # Its registry may grow.
        return False
    elif (wrapped := wrapped_function(value)) and (is_only_a_wrapper(value) or home_of(value)):
        inner = [wrapped]
    elif kind is FunctionType:
        if not is_users(value.__module__) and home_of(value):
            return True
        functions[id(value)] = value
        inner = values_in(value)
    elif kind is BuiltinFunctionType:
        inner = [value.__self__]
    else:
        numeric = (numpy.number, numpy.bool_, numpy.dtype, numpy.ufunc) if numpy else ()
        is_library_function = callable(value) and not is_users_class(kind) and home_of(value)
        is_mark = kind.__module__ in ("typing", "dataclasses") and kind is not dataclasses.Field
        return issubclass(kind, (*_IMMUTABLE, *numeric)) or is_mark or bool(is_library_function)
    return all(map(_is_constant, inner, itertools.repeat(functions)))
