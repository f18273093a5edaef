"""Has a worker import the user's modules from the texts that the script has loaded."""

import contextlib
import importlib.machinery
import importlib.util
import sys
from collections.abc import Mapping, Sequence
from os import F_OK, X_OK, access  # As it is before any call is observed.
from types import CodeType, ModuleType

from mwpy.flow import unpacking
from mwpy.flow.module_sources import ModuleText
from mwpy.flow.ownership import is_users
from mwpy.shipping.pickling import show_in_tracebacks


class TextFinder:
    """A module keeps the name of the worker's own file, if any, beside which its data files are."""

    def __init__(self) -> None:
        self.texts: Mapping[str, ModuleText] = {}
        self.loaded: dict[str, ModuleText] = {}
        sys.meta_path.insert(0, self)

    def has_outdated_modules(self) -> bool:
        return any(
            name in sys.modules and not text.is_same(self.loaded.get(name))
            for name, text in self.texts.items()
        )

    def import_all(self, names: Sequence[str], first_folder: str) -> None:
        """The script may have come to one from another folder, or by way of another module."""
        for name in names:
            try:
                importlib.import_module(name)
            except Exception:
                with contextlib.chdir(first_folder if access(first_folder, X_OK) else "."):
                    for other in self.texts:
                        if (
                            name not in sys.modules
                            and other != name
                            and self.texts[other].is_loaded
                        ):
                            with contextlib.suppress(Exception):
                                importlib.import_module(other)
                    importlib.import_module(name)

    def forget_modules(self) -> None:
        """All of them, since one may hold what another has made."""
        for name in list(sys.modules):
            if name != "__main__" and is_users(name):
                del sys.modules[name]
        self.loaded.clear()
        importlib.invalidate_caches()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        text = self.texts.get(name)
        if text is None:
            # A package with no `__init__.py` has no text.
            is_package = any(each.startswith(f"{name}.") for each in self.texts)
            found = importlib.machinery.PathFinder.find_spec(name, path) if is_package else None
            if is_package and found is None:
                return importlib.machinery.ModuleSpec(name, None, is_package=True)
            return found
        file = text.path
        if not access(file, F_OK):
            own = importlib.machinery.PathFinder.find_spec(name, path)
            file = own.origin if own and own.origin and own.origin.endswith(".py") else file
        return importlib.util.spec_from_file_location(name, file, loader=_Loader(name, file, self))


class _Loader(importlib.machinery.SourceFileLoader):
    def __init__(self, name: str, path: str, finder: TextFinder) -> None:
        super().__init__(name, path)
        self._finder, self._text = finder, finder.texts[name]

    def get_code(self, name: str) -> CodeType:
        self._finder.loaded[name] = self._text
        if self._text.is_compiled:
            return unpacking.code(self._text.content)
        for file in self.path, self._text.path:
            show_in_tracebacks(file, importlib.util.decode_source(self._text.content))
        return compile(self._text.content, self.path, "exec", dont_inherit=True)


def forget_module(name: str) -> None:
    """Its package must too, or `from package import module` would still find it."""
    package, _, last = name.rpartition(".")
    if sys.modules.pop(name, None) is not None:
        getattr(sys.modules.get(package), "__dict__", {}).pop(last, None)
