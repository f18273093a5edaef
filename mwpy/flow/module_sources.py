"""The text of the user's modules, which workers import in place of their own files."""

import contextlib
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from mwpy.flow.ownership import USERS, file_of
from mwpy.flow.watch import Watch
from mwpy.shipping.sources import gather_sources, module_of


class ModuleText(NamedTuple):
    path: str
    content: bytes
    reloads: int


# A loaded module keeps its text until it is reloaded, whatever becomes of its file.
_loaded: dict[str, tuple[Any, ModuleText]] = {}


class ModuleSources:
    """Gathers texts, and tells when one would now be another."""

    def __init__(self, watch: Watch) -> None:
        self.unloaded: list[str] = []  # The modules that a call would be the first to import.
        self._watch = watch
        self._versions: dict[str, object] = {}  # Of their files.

    def holds(self) -> bool:
        return all(_version(path) == version for path, version in self._versions.items())

    def code_of_unloaded(self, name: str) -> CodeType | None:
        """None unless it is a module of the user's."""
        file = file_of(name)
        if file is None or file.suffix != ".py" or not USERS.owns(name, file):
            return None
        self.unloaded.append(name)
        self._versions[str(file)] = _version(file)
        with contextlib.suppress(OSError, SyntaxError, ValueError):
            return compile(file.read_bytes(), file, "exec", dont_inherit=True)
        return compile("", file, "exec")  # The call will meet the error.

    def texts(self, names: Iterable[str]) -> dict[str, ModuleText]:
        """Of these modules, and of all that they import."""
        texts = {}
        for key, (file, content) in sorted(gather_sources(names, USERS).items()):
            if file.suffix == ".py":
                name = module_of(key)
                texts[name] = self._as_loaded(name, ModuleText(str(file), content, 0))
        return texts

    def _as_loaded(self, name: str, text: ModuleText) -> ModuleText:
        if (module := sys.modules.get(name)) is None:
            self._versions.setdefault(text.path, _version(text.path))
            return text
        self._watch.item(vars(module), "__spec__")
        if name not in _loaded:
            _loaded[name] = module.__spec__, text
        elif _loaded[name][0] is not module.__spec__:
            _loaded[name] = module.__spec__, text._replace(reloads=_loaded[name][1].reloads + 1)
        return _loaded[name][1]


def _version(path: str | Path) -> object:
    with contextlib.suppress(OSError):
        facts = os.stat(path)
        return facts.st_ino, facts.st_size, facts.st_ctime_ns
    return None
