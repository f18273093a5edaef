"""Which modules are libraries, which workers have of their own, and which are the user's."""

import functools
import glob
import os
import sys
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from mwpy.shipping import pickling
from mwpy.shipping.bundle import FRAMEWORK
from mwpy.shipping.sources import find_file
from mwpy.shipping.user_code import SCRIPT_NAMES, UserCode, is_installed


class CallersCode(UserCode):
    """As its base, but what `pip install --target` has put in a folder is a library too."""

    def owns(self, module_name: str, file: Path | str) -> bool:
        return self.may_own(module_name) and not is_library_file(module_name, str(file))


USERS = CallersCode(frozenset())


@functools.lru_cache(2**14)
def is_library_file(module_name: str, file: str) -> bool:
    path, top = Path(os.path.abspath(file)), module_name.partition(".")[0]
    if top in FRAMEWORK or is_installed(path):
        return True
    inner = next((each for each in (path, *path.parents) if each.name.split(".")[0] == top), None)
    return inner is not None and inner.name in _installed_in(inner.parent)


@functools.lru_cache(256)
def _installed_in(folder: Path) -> set[str]:
    records = glob.glob(os.path.join(glob.escape(str(folder)), "*.dist-info", "RECORD"))
    lines = (line for each in records for line in Path(each).read_bytes().splitlines())
    return {os.fsdecode(line.partition(b",")[0].partition(b"/")[0]) for line in lines}


def is_users(module_name: object) -> bool:
    """Whether a module is one whose code and variables travel with calls."""
    if not isinstance(module_name, str):
        return False
    if module_name in SCRIPT_NAMES:
        return True
    fields = getattr(sys.modules.get(module_name), "__dict__", None)
    if fields is None:  # Its code was run without an import.
        top = module_name.partition(".")[0]
        return is_users(top) if top in sys.modules else top not in sys.stdlib_module_names
    if isinstance(file := fields.get("__file__"), str):
        return file.endswith(".py") and not is_library_file(module_name, file)
    if places := list(fields.get("__path__") or ()):
        return not any(is_library_file(module_name, place) for place in places)
    top, dot, _ = module_name.partition(".")
    return is_users(top) if dot else fields.get("__spec__") is None and top[:1] != "_"


def is_imported_by_workers(module_name: str) -> bool:
    """Of a module of the user's. A worker makes any other from what is sent."""
    fields = getattr(sys.modules.get(module_name), "__dict__", {})
    if getattr(fields.get("__spec__"), "_initializing", False):  # It is starting this executor.
        return False
    has_place = fields.get("__file__") or fields.get("__path__")
    return bool(has_place) and not pickling.travels_by_value(module_name)


def is_users_function(item: object) -> bool:
    return type(item) is FunctionType and is_users(item.__globals__.get("__name__", "__main__"))


def is_users_class(item: object) -> bool:
    if not isinstance(item, type) or not item.__flags__ & _HEAP_TYPE:
        return False
    # `make_dataclass` and `type` give a class the name of a module that does not hold it.
    is_made = item.__module__ in ("types", "abc") and home_of(item) is None
    return is_made or is_users(item.__module__)


def home_of(item: Any) -> ModuleType | None:
    """The module in which its own name leads to it."""
    module = sys.modules.get(str(getattr(item, "__module__", None)))
    name = getattr(item, "__qualname__", None) or getattr(item, "__name__", None)
    if module is None or not isinstance(name, str):
        return None
    found: Any = module
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return (
        module
        if found is item or (type(found) is staticmethod and found.__func__ is item)
        else None
    )


def file_of(module_name: str) -> Path | None:
    """The file that a module has or would have."""
    try:
        return find_file(module_name)
    except (ImportError, ValueError):
        return None


_HEAP_TYPE = 1 << 9
