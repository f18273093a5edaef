"""Which code is the user's own, and which of that a worker could import."""

import os
import sys
from pathlib import Path

# A script that is imported must not see itself as `__main__`, or it would start a run.
SCRIPT_MODULE = "__mwpy_script__"
SCRIPT_NAMES = ("__main__", SCRIPT_MODULE)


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
