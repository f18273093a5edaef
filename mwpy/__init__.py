"""A master-worker framework for optimization on scavenged machines.

Subclass `Task` (or `DataTask`), `Worker` and `Master`, and pass the master's class to `run`.
`help(mwpy.Master)` is the place to start. Branch-and-bound is in `mwpy.search`, and
`mwpy.Executor` runs plain functions and programs.
"""

import importlib
from typing import TYPE_CHECKING

from mwpy.errors import TaskError, UsageError
from mwpy.master import Master
from mwpy.outcome import Outcome
from mwpy.shipping.library import Library
from mwpy.task import DataTask, Task, result_field
from mwpy.version import VERSION as __version__
from mwpy.worker import Worker

if TYPE_CHECKING:
    from mwpy.controlling import backup, scale, stop
    from mwpy.flow import Executor, joblib_backend
    from mwpy.running import resume, run

__all__ = [
    "DataTask",
    "Executor",
    "Library",
    "Master",
    "Outcome",
    "Task",
    "TaskError",
    "UsageError",
    "Worker",
    "__version__",
    "backup",
    "joblib_backend",
    "result_field",
    "resume",
    "run",
    "scale",
    "stop",
]

# These are loaded on first use, so that a worker starts without them.
_MODULES = {
    **dict.fromkeys(["backup", "scale", "stop"], "controlling"),
    **dict.fromkeys(["Executor", "joblib_backend"], "flow"),
    **dict.fromkeys(["resume", "run"], "running"),
}


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return getattr(importlib.import_module(f"mwpy.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'mwpy' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *_MODULES]
