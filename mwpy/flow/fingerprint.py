"""Digests that are the same in every run of a script, unless the code or the data has changed.

A pickle will not do: it has line numbers, the ids of objects and the order of sets. Where this
errs, a call runs again.
"""

import functools
import hashlib
import os
import re
import sys
import threading
import typing
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from mwpy.flow import generators, ownership
from mwpy.flow.library_objects import is_dispatcher
from mwpy.flow.module_sources import ModuleText
from mwpy.flow.packing import is_made_by_import
from mwpy.flow.parts import Fingerprint, Shared
from mwpy.flow.program import Program
from mwpy.flow.reach import READS_ARGUMENTS, Owner, Reach
from mwpy.flow.watch import ABSENT, LOCKS, content_of, is_only_a_wrapper, wrapped_function
from mwpy.shipping.annotations import is_forward_reference
from mwpy.shipping.digest import files_digest
from mwpy.shipping.user_code import SCRIPT_NAMES, is_builtin
from mwpy.shipping.value_digest import code_digest

_NOT_BEHAVIOUR = {"__doc__", "__module__", "__firstlineno__", "__annotations__", "__package__"}
_FILE_NAME = re.compile(r"[^\0\n]{0,1024}[./][^\0\n]{0,255}")
_MOST_WORDS = 5000
_HASHED_BYTES = 2**20  # A library's larger files count by their size and date.


def fingerprint(value: Any) -> Fingerprint:
    """The user's classes count by their names. `fingerprint_of_reach` has their members."""
    paths: set[Path] = set()
    words: dict[str, None] = {}
    try:
        digest = _digest(value, paths, words, ())
    except (RecursionError, CycleThroughSet):
        return Fingerprint(os.urandom(32))
    return Fingerprint(digest, sorted(paths), list(words))


def fingerprint_of_reach(reach: Reach, texts: Mapping[str, ModuleText]) -> Fingerprint:
    variables = [
        (_label(owner), str(name), value)
        for owner, name, value in (*reach.constants, *reach.mutables)
        if name not in _NOT_BEHAVIOUR
    ]
    variables.sort(key=lambda each: each[:2])
    # What cannot be pickled is what the source makes it.
    whole = texts.keys() if reach.unsent else reach.counted_whole & texts.keys()
    sources = [(name, texts[name].content) for name in sorted(whole)]
    libraries = sorted({version for name in reach.libraries if (version := library_version(name))})
    libraries += [repr(sys.argv)] if reach.names.every & READS_ARGUMENTS else []
    libraries += [os.getenv("TZ", "")] if reach.libraries & {"time", "datetime"} else []
    described = sorted(fingerprint(each).digest for each in reach.described)
    found = fingerprint([variables, described, sources, libraries])
    own = {
        code.co_filename for code in reach.codes
    }  # As `__file__` names. They count by their code.
    words = [*found.words, *_file_names(sorted(reach.names.strings))]
    return found._replace(words=[each for each in words if each not in own])


def files_in(path: Path) -> list[Path]:
    """The file itself, or those in and below a folder. It must exist."""
    path.stat()
    return sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]


def library_version(module_name: str) -> str:
    """By its files, since a user's own package is often installed again under one version."""
    top = module_name.partition(".")[0]
    if is_builtin(top) or top in SCRIPT_NAMES:
        return ""
    if top in sys.modules and ownership.is_users(top):  # A compiled module among the user's.
        return _files_version(ownership.file_of(module_name))
    return f"{top} {_files_version(ownership.file_of(top) or ownership.file_of(module_name))}"


@functools.cache
def _files_version(file: Path | None) -> str:
    if file is None or file.stem != "__init__":
        return "" if file is None else files_digest([file]).hex()
    files = sorted(each for each in file.parent.rglob("*") if each.suffix != ".pyc")
    facts = {
        each: each.stat() for each in files if each.is_file() and each.parent.name != "__pycache__"
    }
    large = [
        (each.st_size, each.st_mtime_ns) for each in facts.values() if each.st_size > _HASHED_BYTES
    ]
    small = (path for path, each in facts.items() if each.st_size <= _HASHED_BYTES)
    return f"{files_digest(small).hex()} {large}"


def _label(owner: Owner) -> str:
    kind, key, *rest = owner
    if kind == "in":
        return f"{_label(key)}.{rest}"
    return ".".join(key[:-1])


def _file_names(strings: Iterable[str]) -> list[str]:
    return list(filter(_FILE_NAME.fullmatch, strings))[:_MOST_WORDS]


class CycleThroughSet(Exception):
    """A set's members are described one by one, which then has no end."""


def _tag(*_: object) -> None:
    """Stands at the head of a description, which is never loaded. Stored keys hash its name."""


def _digest(value: Any, paths: set[Path], words: dict[str, None], within: tuple[int, ...]) -> bytes:
    describer = _Describer(paths, words, within)
    describer.dump(value)
    return describer.hash.digest()


@functools.lru_cache(2**14)
def _describe_code(code: CodeType) -> list[Any]:
    inner = [_describe_code(each) for each in code.co_consts if isinstance(each, CodeType)]
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    return [code_digest(code), *counts, inner]


class _Hashing:
    def __init__(self, digest: Any) -> None:
        self.write = digest.update


class _Describer(cloudpickle.Pickler):  # type: ignore[misc]
    """A pickler whose output is hashed and never loaded. It describes code by what it does."""

    def __init__(self, paths: set[Path], words: dict[str, None], within: tuple[int, ...]) -> None:
        self.hash = hashlib.sha256()
        self._paths, self._words = paths, words
        self._within = within  # The sets whose members are being described.
        self._texts: dict[str, str] = {}
        super().__init__(_Hashing(self.hash), 5)

    def persistent_id(self, item: Any) -> Any:
        # Only this method is asked about built-in types.
        if type(item) is str:  # A pickle shows whether equal strings are one object.
            if len(self._words) < _MOST_WORDS and _FILE_NAME.fullmatch(item):
                self._words[item] = None
            return self._texts.setdefault(item, item)
        if type(item) not in (set, frozenset):
            return None
        if id(item) in self._within:
            raise CycleThroughSet
        within = *self._within, id(item)
        return sorted(_digest(member, self._paths, self._words, within) for member in item)

    def reducer_override(self, item: Any) -> Any:
        description = None if item is _tag else self._describe(item)
        # As the state, so that it may lead back to the item.
        return NotImplemented if description is None else (_tag, (), description)

    def _describe(self, item: Any) -> Any:
        kind = type(item)
        if kind is Shared:
            digest, paths, words = item._packed.fingerprint
            self._paths.update(paths)
            self._words.update(dict.fromkeys(words))
            return [digest]
        if issubclass(kind, Future) or generators.is_generator(item):
            return ["input"]  # Its value enters the call's key when it is known.
        if issubclass(kind, Path):
            self._paths.add(item)
            return [str(item)]
        if kind is Program:  # A result is as good under another time-out.
            return [item.command, item.outputs, item.env]
        if kind is CodeType:
            return [_describe_code(item)]
        if kind in LOCKS or kind is typing.TypeVar or item is os.environ:
            return [kind.__name__, getattr(item, "__name__", "")]
        if issubclass(kind, ModuleType):
            is_users = ownership.is_users(item.__name__)
            return [_name(item.__name__), "" if is_users else library_version(item.__name__)]
        if ownership.is_users_class(item):
            return [_name(item.__module__), _name(item.__qualname__)]
        if kind is FunctionType and is_dispatcher(item):
            return [list(item.registry.items())]
        if kind is threading.local:
            return [dict(vars(item))]
        if is_only_a_wrapper(item) or is_made_by_import(item):
            inner = wrapped_function(item)
            held = self._contents(item) if kind is FunctionType else []
            options = [getattr(item, "targetoptions", None)]  # numba's, and its given signatures.
            options += (
                [] if getattr(item, "_can_compile", True) else [str(item.nopython_signatures)]
            )
            return [kind, inner, [each for each in held if type(each) in _SCALARS], options]
        if kind is FunctionType and (
            ownership.is_users(item.__module__) or not ownership.home_of(item)
        ):
            scope = str(item.__globals__.get("__name__"))
            version = "" if ownership.is_users(scope) else library_version(scope)
            values = item.__defaults__, item.__kwdefaults__, self._contents(item), vars(item)
            return [_name(scope), _name(item.__name__), version, item.__code__, *values]
        if is_forward_reference(item):
            return [_name(item.__forward_arg__)]
        if kind is functools.cached_property:
            return [item.func]
        if issubclass(kind, type) or (callable(item) and ownership.home_of(item)):
            name = getattr(item, "__qualname__", None) or item.__name__
            return [_name(item.__module__), _name(name), library_version(str(item.__module__))]
        return None

    def _contents(self, function: FunctionType) -> list[Any]:
        return [each for each in map(content_of, function.__closure__ or ()) if each is not ABSENT]


_SCALARS = bool, int, float, str, bytes


def _name(text: object) -> bytes:
    """Not a string, which might be taken for the name of a file."""
    return str(text).encode()
