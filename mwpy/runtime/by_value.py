"""Code that no import can reach, as bytes. It only ever goes from a master to its workers."""

import dataclasses
import functools
import io
import linecache
import marshal
import pickle
from collections.abc import Collection
from types import CodeType, ModuleType
from typing import Any


def pack(value: object, modules: Collection[ModuleType]) -> tuple[bytes, dict[str, str]]:
    """Pickle a value with its code, and that of `modules`. Also return the code's source files."""
    import cloudpickle

    sources: dict[str, str] = {}
    unreachable = {"__main__", *(module.__name__ for module in modules)}

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, item: object) -> Any:
            if item is dataclasses.MISSING:  # Fields are compared with it by identity.
                return getattr, (dataclasses, "MISSING")
            if isinstance(item, functools._lru_cache_wrapper) and (
                item.__module__ in unreachable or "<locals>" in item.__wrapped__.__qualname__
            ):  # It would be pickled by its name.
                return _cached, (item.__wrapped__, item.cache_parameters())
            if not isinstance(item, CodeType):
                return super().reducer_override(item)
            # cloudpickle would drop the file's name, and tracebacks their lines.
            sources[item.co_filename] = "".join(linecache.getlines(item.co_filename))
            return marshal.loads, (marshal.dumps(item),)

    buffer = io.BytesIO()
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        Pickler(buffer).dump(value)
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    return buffer.getvalue(), sources


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def unpack(pickled: bytes, sources: dict[str, str]) -> Any:
    for name, text in sources.items():
        # With no modification time, linecache never looks for the file.
        linecache.cache.setdefault(name, (len(text), None, text.splitlines(keepends=True), name))
    return pickle.loads(pickled)
