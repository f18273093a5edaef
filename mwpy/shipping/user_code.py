"""Which code is the user's own, and which of that a worker could import."""

import contextlib
import functools
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

# A script that is imported must not see itself as `__main__`, or it would start a run.
SCRIPT_MODULE = "__mwpy_script__"
SCRIPT_NAMES = ("__main__", SCRIPT_MODULE)
OURS = "mwpy", "mwpy_apps"


class UserCode(NamedTuple):
    """Tells the user's modules from others: those of the app, and all that are not installed."""

    packages: frozenset[str]  # The top-level names of the modules that define the app's classes.

    @classmethod
    def of(cls, master_class: Any) -> "UserCode":
        roles = master_class, master_class.worker_class, master_class.task_class
        homes = {
            str(base.__module__).partition(".")[0]
            for each in roles
            for base in each.__mro__
            if any(str(above.__module__).startswith("mwpy.") for above in base.__mro__)
        }
        return cls(frozenset(homes - {*OURS, "abc"}))  # A class made by `type` claims `abc`.

    @property
    def is_used(self) -> bool:
        """False for a bundled app, which keeps its own runs readable from release to release."""
        return bool(self.packages)

    def may_own(self, module_name: str) -> bool:
        return module_name.partition(".")[0] not in OURS

    def owns(self, module_name: str, file: Path | str) -> bool:
        is_apps = module_name.partition(".")[0] in self.packages
        return is_apps or (self.may_own(module_name) and not _is_installed(str(file)))

    def owns_loaded(self, module_name: str) -> bool:
        """A function that was sent by value may have a module that is not here."""
        if module_name in SCRIPT_NAMES or module_name not in sys.modules:
            return self.may_own(module_name) and module_name not in sys.stdlib_module_names
        fields = getattr(sys.modules[module_name], "__dict__", {})
        if isinstance(file := fields.get("__file__"), str):
            return self.owns(module_name, file)
        is_apps = module_name in self.packages
        return is_apps or any(self.owns(module_name, each) for each in fields.get("__path__") or ())


def hasten_exit(master_class: type, code: int) -> None:
    """End the process of a bundled app now, if it has loaded numba and no code of the user's, which
    might have files to flush. Python would take a tenth of a second, and wait for any solver that
    is still in a thread."""
    if "numba" in sys.modules and master_class.__module__.startswith("mwpy_apps."):
        others = (name for name in list(sys.modules) if name != "__main__")
        if not any(map(UserCode(frozenset()).owns_loaded, others)):
            for stream in filter(None, (sys.stdout, sys.stderr)):
                with contextlib.suppress(OSError, ValueError):
                    stream.flush()
            os._exit(code)


@functools.lru_cache(2**14)
def _is_installed(file: str) -> bool:
    return is_installed(Path(file))


def is_installed(path: Path) -> bool:
    """Whether a file is part of Python or of an installed package. All other code is the user's."""
    in_standard_library = path.is_relative_to(Path(os.__file__).parent)
    return in_standard_library or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def is_builtin(module_name: str) -> bool:
    """Whether a module is Python's or mwpy's own, and so is the same wherever a run goes."""
    top = module_name.partition(".")[0]
    return top == "mwpy" or top in sys.stdlib_module_names


def added_import_paths() -> list[str]:
    """The folders on `sys.path` that a new process of this interpreter might not search."""
    own = [Path(prefix, sys.platlibdir) for prefix in (sys.prefix, sys.base_prefix)]
    folders = filter(Path.is_dir, map(Path, map(os.path.abspath, sys.path)))
    return [str(folder) for folder in folders if not any(map(folder.is_relative_to, own))]


def is_importable(name: str, file: str) -> bool:
    """Whether a new process would find this file under this name. Not so for some test runners."""
    top = name.partition(".")[0]
    finders = (finder.find_spec(top, None) for finder in sys.meta_path)
    spec = next(filter(None, finders), None)
    if spec is None:
        return False
    places = spec.submodule_search_locations or [spec.origin or ""]
    return any(Path(file).absolute().is_relative_to(Path(place).absolute()) for place in places)
