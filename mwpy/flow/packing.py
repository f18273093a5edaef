"""Pickles a function, arguments or variables for a worker, and finds the user's code in them.

The user's functions go by value, without their globals, and the user's classes as keys. Each is
then a *root*, from which `reach` finds the variables that must go too.
"""

import functools
import importlib
import io
import itertools
import marshal
import pickle
import sys
import weakref
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import Future
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle

from mwpy.flow import generators, ownership, unpacking
from mwpy.flow.library_objects import (
    is_dispatcher,
    is_mapped_file,
    reduce_by_package_name,
    reduce_library_object,
)
from mwpy.flow.parts import Buffers, Packed, Shared
from mwpy.flow.unpacking import ClassKey, ScopeKey
from mwpy.flow.watch import ABSENT, LOCKS, Watch, content_of, wrapped_function
from mwpy.shipping.annotations import annotations_of
from mwpy.shipping.array_views import ArrayViews, view_of
from mwpy.shipping.user_code import is_builtin

# One of ("code", code, globals), ("name", globals, name), ("class", class) and ("module", module).
Root = tuple[Any, ...]
Roots = dict[tuple[Any, ...], Root]

_APART_BYTES = 2**20  # An array from this size on is a part.
_COPIED = "__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__"
_class_keys: "weakref.WeakKeyDictionary[type, ClassKey]" = weakref.WeakKeyDictionary()
_class_numbers: "defaultdict[tuple[str, str], itertools.count[int]]" = defaultdict(itertools.count)


def class_key(kind: type) -> ClassKey:
    if kind not in _class_keys:
        name = str(kind.__module__), kind.__qualname__
        _class_keys[kind] = *name, next(_class_numbers[name])
    return _class_keys[kind]


def scope_key(scope: dict[str, Any]) -> ScopeKey:
    name = str(scope.get("__name__"))
    return name, 0 if getattr(sys.modules.get(name), "__dict__", None) is scope else id(scope)


def add_root(roots: Roots, *root: Any) -> None:
    roots[tuple(each if type(each) is str else id(each) for each in root)] = root


class Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """For one value."""

    # Whether a function that its module holds goes by its name there, as a variable.
    by_name = True

    def __init__(self, buffers: Buffers | None, *, published: bool = True) -> None:
        self.published = published  # Whether the value's large arrays go to every worker at once.
        self.roots: Roots = {}
        self.watch: Watch | None = None
        self._file = io.BytesIO()
        self._shared: list[Packed] = []
        self._arrays: list[Packed] = []
        self._generators: dict[int, Any] = {}
        self._futures: dict[int, Any] = {}
        self.references: list[Any] = []  # Its shared values and futures, as they come.
        # A bound method would make a cycle, and keep the value from being freed at once.
        keep = buffers and functools.partial(_keep_apart, buffers, self._arrays, self.published)
        super().__init__(self._file, 5, keep)

    def pack(self, value: Any) -> Packed:
        self.dump(value)
        packed = Packed(self._file.getvalue(), self._shared + self._arrays[::-1])
        packed.roots, packed.generators = self.roots, self._generators
        packed.futures = self._futures
        return packed

    def reducer_override(self, item: Any) -> Any:
        kind = type(item)
        if kind is FunctionType:
            if item.__module__ == unpacking.__name__:
                return NotImplemented
            return self._reduce_function(item)
        if issubclass(kind, type):
            return self._reduce_class(item)
        if kind is CodeType:
            return unpacking.code, (_marshalled(item, item.co_filename),)
        if kind is CellType:  # Its function fills it, so that it may lead back to that.
            return unpacking.cell, ()
        if issubclass(kind, ModuleType):
            return self._reduce_module(item)
        if kind is Shared or issubclass(kind, Future):
            self.references.append(item)
        if kind is Shared:
            return self._reduce_shared(item._packed)
        if issubclass(kind, Future):
            self._futures[id(item)] = item
            return unpacking.call_input, (id(item),)
        if generators.is_generator(item):
            self._generators[id(item)] = item
            return unpacking.call_input, (id(item),)
        if kind is MethodType and (reduced := reduce_by_package_name(item)):
            add_root(self.roots, "module", sys.modules[reduced[1][0]])
            return reduced
        return (callable(item) and self._reduce_wrapper(item)) or reduce_library_object(item)

    def _reduce_function(self, function: FunctionType) -> Any:
        if not ownership.is_users_function(function):
            return self._reduce_wrapper(function) or self._reduce_library_function(function)
        if self.by_name and (reduced := self._reduce_named(function)):
            return reduced
        add_root(self.roots, "code", function.__code__, function.__globals__)
        attributes = {name: getattr(function, name) for name in _COPIED}
        if annotations := annotations_of(function):
            attributes["__annotations__"] = annotations
        cells = enumerate(map(content_of, function.__closure__ or ()))
        state = attributes, vars(function), {at: each for at, each in cells if each is not ABSENT}
        made = function.__code__, scope_key(function.__globals__), function.__closure__
        return unpacking.function, made, state, None, None, unpacking.fill_function

    def _reduce_library_function(self, function: FunctionType) -> Any:
        if home := sys.modules.get(str(function.__globals__.get("__name__"))):
            add_root(self.roots, "module", home)
        if is_dispatcher(function):
            return unpacking.dispatcher, (dict(function.registry),)  # type: ignore[attr-defined]
        if wrapped_function(function):  # Its name would lead to what a worker's import has made.
            reduced = self._dynamic_function_reduce(function)
        else:
            if by_name := reduce_by_package_name(function):
                return by_name
            reduced = super().reducer_override(function)
        if reduced is not NotImplemented and function.__closure__:
            # cloudpickle reads the cells from the state, in which ours would be empty.
            cells = [content_of(each) for each in function.__closure__]
            reduced[2][1]["__closure__"] = [_Cell(each) for each in cells]
        return reduced

    def _reduce_named(self, item: Any) -> Any:
        home = ownership.home_of(item)
        if home is None or not ownership.is_users(home.__name__):
            return None
        qualname = getattr(item, "__qualname__", None) or item.__name__
        outermost = qualname.partition(".")[0]
        add_root(self.roots, "name", vars(home), outermost)
        if self.watch is not None:
            self.watch.item(vars(home), outermost)
            if outermost != qualname:
                owner, _, name = qualname.rpartition(".")
                self.watch.item(vars(unpacking.named(home.__name__, owner)), name)
        return unpacking.named, (home.__name__, qualname)

    def _reduce_wrapper(self, item: Any) -> Any:
        """What a library's decorator has made of a function of the user's."""
        is_cache = isinstance(item, functools._lru_cache_wrapper)
        if wrapped_function(item) is None:
            return None
        if (self.by_name or is_made_by_import(item)) and (reduced := self._reduce_named(item)):
            return reduced
        if is_cache:
            return unpacking.cached, (item.__wrapped__, item.cache_parameters())
        return None

    def _reduce_class(self, kind: type) -> Any:
        add_root(self.roots, "class", kind)
        if ownership.is_users_class(kind):
            return unpacking.user_class, class_key(kind)
        return reduce_by_package_name(kind) or super().reducer_override(kind)

    def _reduce_module(self, module: ModuleType) -> Any:
        add_root(self.roots, "module", module)
        if sys.modules.get(module.__name__) is not module:
            return NotImplemented  # cloudpickle copies it whole.
        return importlib.import_module, (module.__name__,)

    def _reduce_shared(self, packed: Packed) -> Any:
        self._shared.append(packed)
        self.roots.update(packed.roots)
        self._generators.update(packed.generators)
        return unpacking.shared_value, (len(self._shared) - 1, not packed.generators)


class SharedPacker(Packer):
    """For a value that must stay as it is when a name is given to another function."""

    by_name = False


class VariablePacker(SharedPacker):
    """For the values of variables."""

    constants: Mapping[int, int] = {}  # The place of each value that is sent apart, by its id.
    markers: Mapping[int, tuple[str, str]] = {}  # The module and the name of each, by its id.
    views: ArrayViews | None = None
    holds_resources = False  # Such as a file, which a copy would close, or would read whole.

    def reducer_override(self, item: Any) -> Any:
        kind = type(item)
        if id(item) in self.constants:
            return unpacking.constant, (self.constants[id(item)],)
        if id(item) in self.markers:
            return unpacking.own_value, (*self.markers[id(item)], kind)
        if kind in LOCKS:
            return LOCKS[kind], ()
        if kind is Assignment:
            return unpacking.assign, (item.index, item.value)
        if self.views and (key := self.views.key_of(item)):
            return view_of, key
        if hasattr(kind, "__del__") and kind not in (io.StringIO, io.BytesIO):
            self.holds_resources = True
        self.holds_resources |= is_mapped_file(item) and item.mode == "r"
        return super().reducer_override(item)


class Assignment:
    """Sets a variable as it is loaded, since loading the next value may run code that reads it."""

    def __init__(self, index: int, value: Any) -> None:
        self.index, self.value = index, value


class _Cell:
    def __init__(self, content: Any) -> None:
        self._content = content

    def __reduce__(self) -> Any:
        return unpacking.cell, () if self._content is ABSENT else (self._content,)


def is_made_by_import(item: Any) -> bool:
    """Whether it is a decorated function that a worker makes for itself, as few can be pickled."""
    if isinstance(item, functools._lru_cache_wrapper) or wrapped_function(item) is None:
        return False
    if type(item) is FunctionType and is_builtin(item.__globals__["__name__"]):
        return False
    home = ownership.home_of(item)
    return home is not None and ownership.is_imported_by_workers(home.__name__)


def _keep_apart(
    buffers: Buffers, arrays: list[Packed], published: bool, buffer: pickle.PickleBuffer
) -> bool:
    if memoryview(buffer).nbytes < _APART_BYTES:
        return True
    arrays.append(buffers.copy_of(buffer, published=published))
    return False


@functools.lru_cache(2**14)
def _marshalled(code: CodeType, _file: str) -> bytes:
    return marshal.dumps(code)
