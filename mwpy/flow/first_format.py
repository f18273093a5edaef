"""Finds the results that format 1 of `calls.sqlite` holds. Its digests must never change.

That format kept no record of what a call read, so a result is used only if the call's code shows
no sign of reading anything that its key leaves out.
"""

import dis
import functools
import hashlib
import io
import os
import pickle
import re
import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any, NamedTuple

from mwpy.flow.code_names import names_in
from mwpy.flow.commands import Mentions
from mwpy.flow.fingerprint import CycleThroughSet, _tag
from mwpy.flow.parts import Fingerprint, Shared
from mwpy.flow.program import Program
from mwpy.flow.snapshot import Snapshot
from mwpy.shipping import pickling
from mwpy.shipping.digest import file_digest, files_digest
from mwpy.shipping.user_code import is_builtin, is_installed

_NOT_BEHAVIOUR = {"__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__"}
_NOT_BEHAVIOUR |= {"_abc_impl", "__slotnames__", "__dataclass_fields__", "__dataclass_params__"}
_READS_FILES = re.compile(
    r"read(?!y).*|load(?!s$).*|.*from_?(file|txt|csv)|memmap|imread|mmread|open_.*|parse|connect"
    r"|listdir|scandir|iterdir|r?glob|walk|exists|isfile|is_file|getsize|getmtime|stat|File|Dataset"
)
_READS_MORE = {"environ", "getenv", "subprocess", "Popen", "system", "popen", "check_output"}
_READS_MORE |= {"urlopen", "requests", "socket", "CDLL", "cdll"}
_FINDS_FILES = {"parent", "with_suffix", "with_name", "with_stem", "dirname", "splitext"}


class Identity(NamedTuple):
    digest: bytes
    paths: list[Path]
    others: list[str]  # Files that it may have read. None may be newer than the results.


def fingerprint(value: Any) -> Fingerprint:
    paths: list[Path] = []
    try:
        return Fingerprint(_digest(value, paths, ()), sorted(set(paths)))
    except Exception:  # No such call was stored.
        return Fingerprint(os.urandom(32))


def identify(
    function: Any, args: Any, kwargs: Any, reads: list[list[Path]], snapshot: Snapshot
) -> Identity | None:
    """None if a result of format 1 may be stale."""
    reach, head = snapshot.reach, fingerprint(function)
    digest, paths, _ = fingerprint([head.digest, args, kwargs, reads])
    identity = Identity(digest, [*paths, *head.paths], [])
    if args and type(args[0]) is Program:
        (mentions := Mentions("/nonexistent", os.environ)).add_command(args[0].command)
        programs = filter(None, map(shutil.which, mentions.programs))
        is_plain = not mentions.variables & os.environ.keys() - args[0].env.keys()
        return identity._replace(others=[*mentions.paths, *programs]) if is_plain else None
    names = reach.names.every | {str(getattr(function, "__name__", ""))}
    libraries = {*reach.libraries, str(getattr(function, "__module__", ""))}
    if reach.imports_any_module or _READS_MORE & (names | libraries) or snapshot.packed.generators:
        return None
    imported = {name for code in reach.codes for name in names_in(code).imports}
    if any(name[0] == "." or name.partition(".")[0] in snapshot.texts for name in imported):
        identity.others.extend(each.path for each in snapshot.texts.values())
    if not (any(map(_READS_FILES.fullmatch, names)) or any(map(_opens, reach.codes))):
        return identity
    # Its key has the files that it was given as paths, and no others.
    if names & _FINDS_FILES or not identity.paths or not all(map(Path.is_file, identity.paths)):
        return None
    strings = *reach.names.strings, *args, *kwargs.values()
    identity.others.extend(each for each in strings if type(each) is str and "\0" not in each)
    return identity


def key_of(identity: Identity, inputs: Sequence[Fingerprint], written_at: int) -> bytes | None:
    """`inputs` are of its shared values and its futures' results, in the order of the arguments."""
    if any(
        os.path.isfile(each) and os.stat(each).st_mtime_ns > written_at for each in identity.others
    ):
        return None
    key = hashlib.sha256(identity.digest + b"".join(each.digest for each in inputs))
    key.update(files_digest([*identity.paths, *(path for each in inputs for path in each.paths)]))
    return key.digest()


def _opens(code: CodeType) -> bool:
    """Whether it may open a file to read it."""
    steps = list(dis.get_instructions(code))
    opened = sum(step.argval == "open" for step in steps if step.opname != "LOAD_CONST")
    modes = [step.argval for step in steps if step.opname == "LOAD_CONST"]
    written = sum(type(mode) is str and bool(re.fullmatch("[wax][bt]?", mode)) for mode in modes)
    return opened > written or any(
        _opens(each) for each in code.co_consts if type(each) is CodeType
    )


@functools.cache
def _library_version(module_name: str | None) -> str | None:
    """None for the user's own code, which is described in full."""
    if is_builtin(name := module_name or ""):
        return ""
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    if is_installed(Path(file)):
        return _installed_version(name.partition(".")[0])
    return file_digest(Path(file)).hex() if file.endswith(".so") else None


@functools.cache
def _installed_version(top: str) -> str:
    """With its source, since a user's own package is often installed again under one version."""
    module = sys.modules.get(top)
    folders = map(Path, getattr(module, "__path__", ()))
    files = [file for folder in folders for file in sorted(folder.rglob("*.py"))]
    source = files_digest(files or [Path(getattr(module, "__file__", None) or "")])
    return f"{getattr(module, '__version__', '')} {source.hex()}"


def _digest(value: Any, paths: list[Path], within: tuple[int, ...]) -> bytes:
    buffer = io.BytesIO()
    _Describer(buffer, paths, within).dump(value)
    return hashlib.sha256(buffer.getbuffer()).digest()


class _Describer(pickle.Pickler):
    """A pickler whose output is hashed and never loaded. It describes code by what it does."""

    def __init__(self, buffer: io.BytesIO, paths: list[Path], within: tuple[int, ...]) -> None:
        super().__init__(buffer, 5)
        self._paths = paths
        self._within = within  # The sets whose members are being described.
        self._texts: dict[str, str] = {}

    def persistent_id(self, item: Any) -> Any:
        # Only this method is asked about built-in types.
        if type(item) is str:  # A pickle shows whether equal strings are one object.
            return self._texts.setdefault(item, item)
        if type(item) not in (set, frozenset):
            return None
        if id(item) in self._within:
            raise CycleThroughSet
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
        reducer = pickling.copying_pickler().dispatch_table.get(type(item))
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
        used = names_in(function.__code__).every
        names = sorted(function.__globals__.keys() & used)
        variables = [(name, function.__globals__[name]) for name in names]
        if not pickling.travels_by_value(own):  # A worker has its own, which need not be picklable.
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
        return isinstance(value, _CODE) or bool(pickling.dumps(value))
    except Exception:
        return False
