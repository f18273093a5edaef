"""Values that cannot be pickled: when a worker's own will not do, and what it then gets."""

import ast
import io
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, NoReturn

from mwpy.flow import ownership
from mwpy.flow.script_text import Step, value_of
from mwpy.flow.watch import PLAIN

_NAMES = ast.Name, ast.Attribute, ast.Subscript
_CODE = type, FunctionType, ModuleType
# Their objects lead to something outside the process.
_WITHOUT_DATA = {"requests", "httpx", "urllib3", "cffi", "sqlalchemy", "mwpy", "rich", "tqdm"}
_CHANGING = re.compile(r"(?i)add|set|change|del|remove|insert|update|load|pass|new|push|execute")


def has_state(value: Any) -> bool:
    """Whether the script could make it give something else, in this process alone."""
    kind = type(value)
    if kind in (list, tuple):
        return any(map(has_state, value))
    home = kind.__module__.partition(".")[0]
    if not _is_opaque(value) or home in _WITHOUT_DATA:
        return False
    if home == "sqlite3":
        return _has_data_of_its_own(getattr(value, "connection", value))
    if issubclass(kind, io.IOBase):
        return not value.closed and not value.writable()
    if home in sys.stdlib_module_names:
        return kind is ContextVar or issubclass(kind, Iterator)
    return "duckdb" in home or not (hasattr(kind, "cursor") and hasattr(kind, "commit"))


def changed_in(steps: Iterable[Step], values: Mapping[int, Any]) -> set[int]:
    """The ids of those that the script's statements look to have changed."""
    found = set()
    for node, scope in steps:
        if isinstance(node, _NAMES) and issubclass(type(value := value_of(node, scope)), Iterator):
            found.add(id(value))  # To read one is to change it.
        target = _target_of(node)
        while isinstance(target, _NAMES):
            found.add(id(value_of(target, scope)))
            target = getattr(target, "value", None)
    return found & values.keys()


def _target_of(node: ast.AST) -> ast.expr | None:
    """What it assigns into, or calls a method of for the effect."""
    if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
        return node.value
    if isinstance(node, ast.AugAssign):
        return node.target
    call = node.value if isinstance(node, ast.Expr) else node
    if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
        return call.func.value if call is not node or _CHANGING.match(call.func.attr) else None
    return None


def _has_data_of_its_own(connection: Any) -> bool:
    try:
        file = connection.execute("pragma database_list").fetchone()[2]
    except Exception:  # It is closed, or another thread's.
        return True
    return bool(connection.in_transaction or not file)


def _is_opaque(value: Any) -> bool:
    """Of any other, each field is sent or judged by itself."""
    kind = type(value)
    is_plain = kind in PLAIN or kind in (dict, SimpleNamespace)
    return not (is_plain or ownership.is_users_class(kind) or issubclass(kind, _CODE))


class ValueNotSent:
    """It fails only a call that uses it, since a call reaches more names than it uses."""

    __slots__ = ("_message",)

    def __init__(self, name: str, kind: str, is_changed: bool) -> None:
        self._message = (
            f"{name} holds a {kind}, which cannot be sent to workers; "
            "make it there, with the executor's `initializer`"
        )
        if is_changed:
            self._message = (
                f"{name} holds a {kind}, which cannot be sent to workers, and the script has "
                "changed it since its import; do the same in the executor's `initializer`"
            )

    def _refuse(self, *_: Any, **_options: Any) -> NoReturn:
        raise TypeError(self._message)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        self._refuse()

    __call__ = __bool__ = __iter__ = __next__ = __len__ = __getitem__ = __setitem__ = _refuse
    __enter__ = __exit__ = __str__ = __format__ = __eq__ = __hash__ = __reduce__ = _refuse
