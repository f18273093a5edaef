"""A master-worker framework for optimization on scavenged machines.

Subclass `Task` (or `DataTask`), `Worker` and `Master`, and pass the master's class to `run`.
`help(mwpy.Master)` is the place to start. Branch-and-bound is in `mwpy.search`, and
`mwpy.Executor` runs plain functions and programs.
"""

from typing import TYPE_CHECKING

from mwpy.errors import TaskError, UsageError
from mwpy.master import Master
from mwpy.outcome import Outcome
from mwpy.running import resume, run, stop
from mwpy.task import DataTask, Task, result_field
from mwpy.version import VERSION as __version__
from mwpy.worker import Worker

if TYPE_CHECKING:
    from mwpy.flow import Executor

__all__ = [
    "DataTask",
    "Executor",
    "Master",
    "Outcome",
    "Task",
    "TaskError",
    "UsageError",
    "Worker",
    "__version__",
    "result_field",
    "resume",
    "run",
    "stop",
]


def __getattr__(name: str) -> object:
    if name == "Executor":  # Loaded on first use: most workers never need it.
        from mwpy.flow import Executor

        return Executor
    raise AttributeError(f"module 'mwpy' has no attribute {name!r}")
