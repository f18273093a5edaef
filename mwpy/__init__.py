"""A master-worker framework for optimization on scavenged machines.

Subclass `Task` (or `DataTask`), `Worker` and `Master`, and pass the master's class to `run`.
`help(mwpy.Master)` is the place to start. Branch-and-bound is in `mwpy.search`.
"""

from mwpy.errors import TaskError, UsageError
from mwpy.master import Master
from mwpy.running import Outcome, resume, run
from mwpy.task import DataTask, Task, result_field
from mwpy.version import VERSION as __version__
from mwpy.worker import Worker

__all__ = [
    "DataTask",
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
]
