"""Finding a user's classes: by name on the command line, and again in a worker or on resume.

Classes that a file defines are imported from it. Those that no import can reach, from a notebook
or a function's body, travel as a cloudpickle, which only ever goes from master to worker.
"""

import base64
import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import sys
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from mwpy.errors import AppError, UsageError
from mwpy.shipping import pickling, user_code
from mwpy.shipping.code_copy import CodeCopy
from mwpy.shipping.digest import file_digest, short_digest

_PYTHON = "{}.{}".format(*sys.version_info)
_importing: list[str] = []


@dataclass
class App:
    """Where a master's class is. `run.json` and `connect.json` store these fields by name."""

    name: str  # The class's qualified name.
    module: str = ""
    script: str = ""  # A file to import, in place of a module.
    pickled: str = ""  # The class itself, in place of either.
    sources: dict[str, str] = field(default_factory=dict)  # Of the pickled code, for tracebacks.
    python: str = ""  # That pickled it.
    paths: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, master_class: type) -> "App":
        paths = user_code.added_import_paths()
        name, module = master_class.__qualname__, sys.modules.get(master_class.__module__)
        file = getattr(module, "__file__", None) or ""
        if module is None or not os.path.isfile(file) or not _reachable(master_class, module):
            return cls(name, paths=paths, **_pickle(master_class))
        spec = module.__spec__
        if (
            spec is not None
            and spec.name not in user_code.SCRIPT_NAMES
            and user_code.is_importable(spec.name, file)
        ):
            return cls(name, module=spec.name, paths=paths)
        return cls(name, script=os.path.abspath(file), paths=paths)

    @property
    def importable(self) -> bool:
        return bool(self.module or self.script)

    @property
    def identity(self) -> str:
        """The same whether its file is run as a script or imported, and wherever that is."""
        where = self.module or Path(self.script).stem
        return (f"{where}:" * bool(where) + self.name).removesuffix("._mwpy_master")

    def load(self, nearby: Path | None = None, copy: CodeCopy | None = None) -> Any:
        """Import the class. Code that is not where the master had it is looked for `nearby`."""
        home = nearby or Path()  # A job's own copy of the code has relative paths.
        paths = [str(home / path) for path in self.paths]
        sys.path[:0] = [path for path in paths if path not in sys.path]
        if nearby is not None:
            sys.path.append(str(nearby))
        if self.pickled:
            if self.python != _PYTHON:  # Another version's bytecode would crash this one.
                raise UsageError(
                    f"{self.name} is in no file, so it needs Python {self.python}, not {_PYTHON}"
                )
            return pickling.loads(base64.b64decode(self.pickled), self.sources)
        if not self.importable:
            raise UsageError(f"{self.name} could not be saved; pass it to mwpy.resume")
        script = home / self.script
        if self.script and nearby is not None and not script.exists():
            is_copied = copy is not None and copy.read(script.name) is not None
            script = script if is_copied else nearby / script.name
        module = _import_script(script, copy) if self.script else _import_module(self.module)
        return _attribute(module, self.name)


def find_master_class(name: str) -> Any:
    """The class that a registered name, `module:Class` or `file.py:Class` stands for."""
    where, colon, qualname = name.rpartition(":")
    if not colon:
        from importlib.metadata import entry_points

        registered = entry_points(group="mwpy.apps")
        if name not in registered.names:
            raise UsageError(
                f"no app is named {name!r}; give module:Class, file.py:Class, or one of: "
                + ", ".join(sorted(registered.names))
            )
        return registered[name].load()
    if not where or not qualname:
        raise UsageError(f"{name!r} is not module:Class or file.py:Class")
    if where.endswith(".py"):
        return _attribute(_import_script(Path(where)), qualname)
    sys.path.insert(0, os.getcwd())
    return _attribute(_import_module(where), qualname)


def refuse_run_on_import() -> None:
    if _importing:
        raise AppError(
            f"{_importing[-1]} starts a run when it is imported, and mwpy imports it to find its "
            'classes; put the call under `if __name__ == "__main__":`'
        )


def code_digests(app: App, master_class: Any) -> dict[str, str]:
    """Of the code that has no copy: a class sent by value, and a bundled app's loaded files."""
    digests: dict[str, str] = {}
    if app.pickled:  # A resume may be given an edited class, which surviving workers lack.
        digests["the class sent by value"] = short_digest(app.pickled.encode())
    files = {
        file if os.path.isabs(file) else os.path.join(os.getcwd(), file)
        for module in list(sys.modules.values())
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
    }
    homes = [Path(str(module.__file__)).absolute() for module in _bundled_modules(master_class)]
    for folder in dict.fromkeys(home.parent for home in homes):
        prefix = os.path.join(folder, "")  # Paths are slow, and there may be thousands of modules.
        for file in sorted(Path(file) for file in files if file.startswith(prefix)):
            name = file.relative_to(folder)
            if file.suffix == ".py" and not user_code.is_installed(name) and file.is_file():
                digests.setdefault(name.as_posix(), file_digest(file).hex()[:16])
    return digests


def _reachable(master_class: Any, module: ModuleType) -> bool:
    try:
        if _attribute(module, master_class.__qualname__) is not master_class:
            return False
    except UsageError:
        return False
    outermost = _attribute(module, master_class.__qualname__.partition(".")[0])
    return module.__name__ != "__main__" or not _defined_under_guard(outermost)


def _defined_under_guard(script_class: type) -> bool:
    """Whether a script's class is indented, so that importing the script may not define it."""
    try:
        lines, _ = inspect.getsourcelines(script_class)
    except (OSError, TypeError):
        return True
    return lines[0][0].isspace()


def _bundled_modules(master_class: Any) -> list[ModuleType]:
    """The bundled apps' files that define the app's classes and their bases."""
    classes = master_class, master_class.worker_class, master_class.task_class
    names = dict.fromkeys(base.__module__ for each in classes for base in each.__mro__)
    return [sys.modules[name] for name in names if name.startswith("mwpy_apps.")]


def _pickle(master_class: type) -> dict[str, Any]:
    try:
        pickled, sources = pickling.dumps(master_class)
    except Exception as error:
        raise UsageError(
            f"{master_class.__name__} cannot be sent to workers ({error}); "
            "define it at the top level of a file"
        ) from None
    return {"pickled": base64.b64encode(pickled).decode(), "sources": sources, "python": _PYTHON}


def _attribute(module: ModuleType, qualname: str) -> Any:
    try:
        return reduce(getattr, qualname.split("."), module)
    except AttributeError:
        where = getattr(module, "__file__", module.__name__)
        raise UsageError(f"{where} defines no {qualname}") from None


def _import_module(name: str) -> ModuleType:
    _importing.append(name)
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name and f"{name}.".startswith(f"{error.name}."):
            raise UsageError(f"there is no module {name!r}") from None
        raise
    finally:
        _importing.pop()


def _import_script(file: Path, copy: CodeCopy | None = None) -> ModuleType:
    file = file.absolute()
    content = (copy and copy.read(file.name)) or (file.read_bytes() if file.is_file() else None)
    if content is None:
        raise UsageError(f"there is no file {file}")
    for name in user_code.SCRIPT_NAMES:
        fields = getattr(sys.modules.get(name), "__dict__", {})
        is_current = name == "__main__" or fields.get("__mwpy_content__") == content
        if is_current and Path(fields.get("__file__") or "").absolute() == file:
            return sys.modules[name]
    sys.path.insert(0, str(file.parent))
    loader = importlib.machinery.SourceFileLoader(user_code.SCRIPT_MODULE, str(file))
    spec = importlib.util.spec_from_file_location(user_code.SCRIPT_MODULE, file, loader=loader)
    assert spec is not None
    module = sys.modules[user_code.SCRIPT_MODULE] = importlib.util.module_from_spec(spec)
    _importing.append(str(file))
    try:
        # Compiled afresh: cached bytecode can outlive an edit made within the same second.
        code = copy.code_of(file.name, file) if copy else compile(content, file, "exec")
        exec(code, module.__dict__)
        module.__dict__["__mwpy_content__"] = content
    except BaseException:
        del sys.modules[user_code.SCRIPT_MODULE]
        raise
    finally:
        _importing.pop()
    return module
