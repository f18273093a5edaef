"""Values that cannot be pickled: when a worker's own will not do, and what it then gets."""

import ast
import io
from collections.abc import Iterable, Mapping
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, NoReturn

from mwpy.flow import ownership
from mwpy.flow.script_run import Step
from mwpy.flow.script_text import value_of
from mwpy.flow.watch import PLAIN

_CODE = type, FunctionType, ModuleType
# Their objects coordinate a process, or lead to something outside it.
_WITHOUT_DATA = {"_thread", "threading", "queue", "_queue", "multiprocessing", "concurrent"}
_WITHOUT_DATA |= {"asyncio", "socket", "ssl", "http", "requests", "httpx", "urllib3", "logging"}
_WITHOUT_DATA |= {"ctypes", "cffi", "sqlalchemy", "mwpy", "tempfile", "rich", "tqdm"}


def has_state(value: Any) -> bool:
    """Whether using it may change what it gives later, in this process alone."""
    kind = type(value)
    if kind in (list, tuple):
        return any(map(has_state, filter(_is_opaque, value)))
    if not _is_opaque(value) or kind.__module__.partition(".")[0] in _WITHOUT_DATA:
        return False
    if isinstance(value, io.IOBase):
        return not value.closed and not value.writable()
    if kind.__module__ == "sqlite3" and hasattr(value, "in_transaction"):
        try:
            return value.in_transaction or not value.execute("pragma database_list").fetchone()[2]
        except value.Error:  # It is closed, or another thread's.
            return True
    is_database = hasattr(kind, "cursor") and hasattr(kind, "commit")
    return not is_database or "duckdb" in kind.__module__


def used_in(steps: Iterable[Step], values: Mapping[int, Any]) -> set[int]:
    """The ids of those that the script has used."""
    names = ast.Name, ast.Attribute, ast.Subscript
    return values.keys() & {id(value_of(*step)) for step in steps if isinstance(step[0], names)}


def _is_opaque(value: Any) -> bool:
    """Of any other, each field is sent or judged by itself."""
    kind = type(value)
    is_plain = kind in PLAIN or kind in (dict, SimpleNamespace)
    return not (is_plain or ownership.is_users_class(kind) or isinstance(value, _CODE))


class ValueNotSent:
    """It fails only a call that uses it, since a call reaches more names than it uses."""

    __slots__ = ("_message",)

    def __init__(self, name: str, kind: str, is_used: bool) -> None:
        self._message = (
            f"{name} holds a {kind}, which cannot be sent to workers; "
            "make it there, with the executor's `initializer`"
        )
        if is_used:
            self._message = (
                f"{name} holds a {kind}, which cannot be sent to workers, and the script has used "
                "it since its import; do the same in the executor's `initializer`"
            )

    def _refuse(self, *_: Any, **_options: Any) -> NoReturn:
        raise TypeError(self._message)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        self._refuse()

    __call__ = __bool__ = __iter__ = __next__ = __len__ = __getitem__ = __setitem__ = _refuse
    __enter__ = __exit__ = __str__ = __format__ = __eq__ = __hash__ = __reduce__ = _refuse
