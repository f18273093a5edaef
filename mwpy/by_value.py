"""Pickles that carry the code which no import can reach, as from a notebook or a script."""

import dataclasses
import functools
import io
import linecache
import marshal
import pickle
import sys
from collections.abc import Mapping
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any


def is_importable(name: str, file: str) -> bool:
    """Whether a new process would find this file under this name. Not so for some test runners."""
    top = name.partition(".")[0]
    finders = (finder.find_spec(top, None) for finder in sys.meta_path)
    spec = next(filter(None, finders), None)
    if spec is None:
        return False
    places = spec.submodule_search_locations or [spec.origin or ""]
    return any(Path(file).absolute().is_relative_to(Path(place).absolute()) for place in places)


def pack(value: object, *, homeward: bool = False) -> tuple[bytes, dict[str, str]]:
    """Return a pickle, and the source files of the code in it.

    If it is `homeward`, its reader takes its own class of each name, where it has one. A copy
    would overwrite that class's methods, or in a later run be another class.
    """
    buffer = io.BytesIO()
    packer = pickler(buffer)
    packer.homeward = homeward
    packer.dump(value)
    return buffer.getvalue(), packer.sources


def pickler(buffer: io.BytesIO) -> Any:
    made = _pickler_class()(buffer, pickle.HIGHEST_PROTOCOL)
    made.sources = {}
    return made


def unpack(pickled: bytes, sources: dict[str, str]) -> Any:
    for name, text in sources.items():
        # With no modification time, linecache never looks for the file.
        linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    return pickle.loads(pickled)


@functools.cache
def travels_by_value(module_name: str | None) -> bool:
    """Whether a module's functions and classes must be sent, since no worker could import it."""
    module = sys.modules.get(module_name or "")
    file = getattr(module, "__file__", None)
    if module is None or module_name == "__main__":
        return True
    if not file or module.__name__.partition(".")[0] in sys.stdlib_module_names:
        return False
    if is_importable(module.__name__, file):
        return False
    import cloudpickle

    cloudpickle.register_pickle_by_value(module)
    return True


def find_class(scope: Mapping[str, Any], qualname: str) -> type | None:
    """The class of that name among a module's variables, unless it is imported from elsewhere."""
    outermost, *inner = qualname.split(".")
    found = scope.get(outermost)
    for name in inner:
        found = getattr(found, name, None)
    if isinstance(found, type) and found.__module__ == scope.get("__name__", found.__module__):
        return found if found.__qualname__ == qualname else None
    return None


def own_class(module: str, qualname: str, copy: tuple[bytes, dict[str, str]]) -> Any:
    """Stored results name this function, so it keeps its name and its place."""
    return find_class(getattr(sys.modules.get(module), "__dict__", {}), qualname) or unpack(*copy)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    """Stored runs name this function, so it keeps its name and its place."""
    return functools.lru_cache(**parameters)(function)


@functools.cache
def _pickler_class() -> Any:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        sources: dict[str, str]
        homeward = False

        def reducer_override(self, item: object) -> Any:
            if isinstance(item, CodeType):
                # cloudpickle would drop the file's name, and tracebacks their lines.
                if item.co_filename not in self.sources:
                    self.sources[item.co_filename] = "".join(linecache.getlines(item.co_filename))
                return marshal.loads, (marshal.dumps(item),)
            if item is dataclasses.MISSING:  # Fields are compared with it by identity.
                return getattr, (dataclasses, "MISSING")
            if isinstance(item, functools._lru_cache_wrapper) and (
                travels_by_value(item.__module__) or "<locals>" in item.__wrapped__.__qualname__
            ):  # It would be pickled by its name.
                return _cached, (item.__wrapped__, item.cache_parameters())
            copied = isinstance(item, FunctionType | type) and travels_by_value(item.__module__)
            if copied and self.homeward and isinstance(item, type):
                return own_class, (item.__module__, item.__qualname__, pack(item))
            return super().reducer_override(item)

    return Pickler
