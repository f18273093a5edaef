"""The master: it makes tasks and gathers their results. Four of the ten hooks."""

import argparse
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, NoReturn, Protocol, cast

from mwpy.common.properties import ShadowableProperty
from mwpy.errors import TaskError
from mwpy.protocol.resources import ONE_CORE, Resources
from mwpy.task import Task
from mwpy.worker import Worker

Attributes = str | Collection[str] | Mapping[str, bool | int | float | str]


class Changes(NamedTuple):
    """What the user has asked of a resume."""

    accepted: bool = False  # Whether it is to use new code, constants and init data.
    options: tuple[str, ...] = ()  # Those of the app's that it was given.
    differences: tuple[str, ...] = ()  # Of code and inputs, as accepted.
    mend_paths: Callable[[Any], Any] | None = None  # If the project has moved.


class Reopening(NamedTuple):
    """What `Master.act_on_reopen` is told."""

    inputs: Collection[str]  # The absolute paths of the declared inputs that are new or changed.
    options: Collection[str]  # The names of the app's options that this resume was given.
    # Takes the changes that bear on the results so far, and a sentence on what accepting them
    # does. Raises `UsageError` unless the user has accepted changes.
    confirm: Callable[[list[str], str], None]


class MasterContext(Protocol):
    """All that a `Master` needs of its run. The server's `Driver` implements it.

    Each member serves the method or property of `Master` that has the same name, but for the
    last two, which are for `mwpy.search`.
    """

    run_dir: Path
    resumed: bool

    def add_task(
        self,
        task: Any,
        requires: Attributes | None,
        prefers: Attributes | None,
        reserves: Resources = ONE_CORE,
    ) -> int: ...
    def withdraw_task(self, task_id: int) -> bool: ...
    def task_is_running(self, task_id: int) -> bool: ...
    def iterate_open_tasks(self) -> Iterator[Any]: ...
    def reorder_tasks(self) -> None: ...
    def delete_tasks_worse_than(
        self, bound: Any, on_deleted: Callable[[bytes], None] | None = None
    ) -> int: ...
    def publish(self, name: str, value: Any) -> None: ...
    def record(self, stream: str, value: Any) -> None: ...
    def recorded(self, stream: str) -> Iterator[Any]: ...
    def declare_input(self, path: str | os.PathLike[str]) -> None: ...
    def renew_worker_init_data(self) -> Any: ...
    def stop(self, resumable: bool) -> None: ...
    def keep_open(self) -> None: ...
    @property
    def stop_reason(self) -> str: ...
    def call_soon(self, callback: Callable[[], object]) -> None: ...
    def pool_size(self) -> int: ...
    def queue_length(self) -> int: ...
    def best_bound(self) -> Any: ...
    def memory_pressure(self) -> float: ...
    def published(self, name: str) -> Any: ...

    changes: Changes
    check_capacity: Callable[[Resources], None]


class _NoRun:
    """The context of a master that is not running."""

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            "this master is not running; call mwpy's methods from its hooks, not from __init__"
        )


class Master(ABC):
    """Owns the problem and its answer. Made without arguments; its hooks run one at a time.

    A run calls `get_userinfo`, `setup_initial_tasks` and `pack_worker_init_data`, then
    `act_on_completed_task` once for each task, and at the end `result`.

    Every few seconds, between hooks, a checkpoint saves the open tasks with this object's
    attributes. After a crash the hooks since that checkpoint run again, so keep their effects in
    attributes or in `record`, and write files from `result`.
    """

    task_class: ClassVar[type[Task]]
    worker_class: ClassVar[type[Worker]]

    transient: ClassVar[Collection[str]] = ()
    """Attributes and variables that checkpoints leave out, such as open files and solvers. Set them
    in `get_userinfo` or `act_on_resume`."""

    resume_options: ClassVar[Collection[str]] = ()
    """The app's options that a resume may be given, such as "--limit". Name only those under which
    the results so far still hold. What `get_userinfo` and `pack_worker_init_data` make of them
    then takes effect."""

    _mwpy: MasterContext = cast(MasterContext, _NoRun())

    # The four hooks that every master has.

    @abstractmethod
    def get_userinfo(self, argv: list[str]) -> None:
        """Read the app's arguments and input files. Raise `mwpy.UsageError` to refuse them.

        Runs again on each resume, with the same arguments in the same working directory, and the
        checkpoint is then restored over what it set.
        """

    @abstractmethod
    def setup_initial_tasks(self) -> Iterable[Any]:
        """Return or yield the first tasks. Those that do not fit in memory go to disk."""

    @abstractmethod
    def pack_worker_init_data(self) -> Any:
        """Return the value that every worker starts from. Called once a run, and again by a
        resume that accepts changes or is given options.
        """

    @abstractmethod
    def act_on_completed_task(self, task: Any) -> None:
        """Take in a task, which has both its work and its result. Takes effect once a task."""

    # Optional hooks.

    def result(self) -> Any:
        """Return the answer. Called on stopped and failed runs too."""
        return None

    def task_key(self, task: Any) -> Any:
        """Return a task's place in the queue: lowest first, and oldest first among equals.

        Any value that can be packed and compared will do. Called as the task is added.
        """
        return 0

    def task_bound(self, task: Any) -> Any:
        """Return the least objective that a task could lead to, for `best_bound` and
        `delete_tasks_worse_than`. To maximize, negate it. The default is the task's key.
        """
        return type(self).task_key(self, task)

    def benchmark_task(self) -> Task | None:
        """Return a task that each worker times as it joins, or None for the built-in one.

        Faster workers are served first, and their CPU time counts for more.
        """
        return None

    def act_on_notice(self, value: Any) -> None:
        """Take a value that a running task passed to `Worker.notify`."""
        return

    def act_on_failed_task(self, task: Any, error: TaskError) -> None:
        """Take a task that failed on every try. It has its work and no result.

        Without this hook the other tasks go on, the run ends as `failed`, and a resume tries the
        task again. With it the task is closed, and the run can end as `finished`.
        """
        return

    def check_volunteer_result(self, task: Any) -> bool:
        """Return whether a result from a BOINC volunteer is right. Raising refuses it too.

        With this hook one volunteer's result counts, where otherwise two must agree. So check
        every part of it, types included, and change nothing.
        """
        raise NotImplementedError

    def volunteer_refusal(self) -> str:
        """Return why this run's tasks cannot go to volunteers, and `--boinc` is refused."""
        return ""

    def act_on_idle(self) -> None:
        """Called when every task is done. Add the next phase's tasks, or the run ends."""
        return

    def act_on_resume(self) -> None:
        """Called when a checkpoint has been restored. Rebuild `transient` attributes from it."""
        return

    def act_on_reopen(self, reopening: Reopening) -> None:
        """Define this for an app that follows its inputs, as `sweep` follows its table.

        Each resume calls it after `act_on_resume`, for a finished run too, which goes on if it
        adds tasks. A changed input is then no refusal, unless this calls `reopening.confirm`.
        """
        return

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        """Declare the app's options, so that `mwpy run APP --help` shows them."""
        return

    @classmethod
    def master_for_arguments(cls, argv: list[str]) -> type["Master"]:
        """Return the class that runs these arguments, if an option selects a method that has other
        tasks and workers. The run is then that class's, and resumes as that.
        """
        return cls

    def progress_figures(self) -> Mapping[str, Any]:
        """Return figures by name, for the live view, `mwpy status` and the report's charts.

        Called about once a second. `best` and `bound` give a gap, and a `done` such as "12.5%"
        gives a bar and the time left.
        """
        return {}

    def report_pictures(self) -> Mapping[str, Any]:
        """Return pictures by title, for `mwpy report`: matplotlib figures, SVG text or PNG bytes.

        Called after `result`, when the run has finished or stopped.
        """
        return {}

    def write_master_state(self) -> Any:
        """Return the state to checkpoint, as a value that can be packed.

        Define this and `read_master_state` to replace the default, which pickles the attributes.
        A packed value still opens after classes are renamed or moved.
        """
        raise NotImplementedError

    def read_master_state(self, data: Any) -> None:
        """Restore what `write_master_state` returned. Called on resume, after `get_userinfo`."""
        raise NotImplementedError

    _mwpy_lends = False  # Whether it is a pool's, whose tasks are loans of cores.

    @classmethod
    def _mwpy_differences(cls, _run_dir: Path, _changes: Changes) -> list[str]:
        """What a repeated command asks for besides its arguments, where the run has otherwise."""
        return []

    @classmethod
    def _mwpy_takes_steps(cls) -> bool:
        """Whether its workers have `_mwpy_execute_in_steps`, and it can take their results."""
        return False

    def _mwpy_check_resume(self) -> None:
        """The last step of a restore, for mwpy's own subclasses. It may raise `UsageError`."""
        return

    # What hooks can call.

    def add_task(
        self,
        task: Task,
        *,
        requires: Attributes | None = None,
        prefers: Attributes | None = None,
        cores: int = 1,
        memory: int | str = 0,
        gpus: int = 0,
    ) -> int:
        """Queue a task, and return its id. It is packed now, so later changes to it have no effect.

        It runs only on a worker with the attributes in `requires`, and goes first to one with
        those in `prefers`. Each is a tag, several tags, or a mapping in which numbers are
        minimums: `"gpu"`, or `{"gpu": True, "memory": "16G", "host": "node7"}`.

        `cores`, `memory` and `gpus` are reserved for it on one worker. If none that the run starts
        could hold them, this raises `UsageError`.
        """
        if (cores, memory, gpus) == ONE_CORE:
            return self._mwpy.add_task(task, requires, prefers)
        return self._mwpy.add_task(task, requires, prefers, Resources.checked(cores, memory, gpus))

    def withdraw_task(self, task_id: int) -> bool:
        """Drop a task, unless a worker has it or it is done. Returns whether it was dropped."""
        return self._mwpy.withdraw_task(task_id)

    def task_is_running(self, task_id: int) -> bool:
        """Whether a worker has the task. A very short one may still wait there for its turn."""
        return self._mwpy.task_is_running(task_id)

    def iterate_open_tasks(self) -> Iterator[Any]:
        """Yield a copy of each waiting, running and given-up task. Add and drop none meanwhile."""
        return self._mwpy.iterate_open_tasks()

    def reorder_tasks(self) -> None:
        """Ask `task_key` and `task_bound` again for every open task."""
        self._mwpy.reorder_tasks()

    def delete_tasks_worse_than(self, bound: Any) -> int:
        """Drop the waiting tasks whose `task_bound` is above `bound`, and return how many."""
        return self._mwpy.delete_tasks_worse_than(bound)

    def publish(self, name: str, value: Any) -> None:
        """Set `Worker.published[name]` in running tasks and on every later worker."""
        self._mwpy.publish(name, value)

    def record(self, stream: str, value: Any) -> None:
        """Append a value to a named stream on disk, once, whatever crashes."""
        self._mwpy.record(stream, value)

    def recorded(self, stream: str) -> Iterator[Any]:
        """Yield the values given to `record` for a stream, oldest first."""
        return self._mwpy.recorded(stream)

    def declare_input(self, path: str | os.PathLike[str]) -> None:
        """Name an input file, so that a resume is refused if its content has changed."""
        self._mwpy.declare_input(path)

    def renew_worker_init_data(self) -> Any:
        """Call `pack_worker_init_data` again, and return the value that this replaces.

        For `read_master_state`, when it migrates a run that an earlier version of the app began.
        """
        return self._mwpy.renew_worker_init_data()

    def stop(self, *, resumable: bool = False) -> None:
        """End the run as `finished` when this hook returns, leaving the open tasks undone.

        With `resumable` it ends as `stopped`, as at a time limit: running tasks hand back what
        they have, and a resume goes on from there.
        """
        self._mwpy.stop(resumable)

    def keep_open(self) -> None:
        """Let only `stop` end this invocation, even when no task is left. For use with
        `call_soon`.
        """
        self._mwpy.keep_open()

    def call_soon(self, callback: Callable[[], object]) -> None:
        """Run a function between hooks, as if it were one. Any thread may call this."""
        self._mwpy.call_soon(callback)

    # What hooks can read.

    @ShadowableProperty
    def pool_size(self) -> int:
        """How many workers (cores) are ready now, with the units that `--boinc` keeps out."""
        return self._mwpy.pool_size()

    @ShadowableProperty
    def queue_length(self) -> int:
        """How many tasks wait, in memory and on disk."""
        return self._mwpy.queue_length()

    @ShadowableProperty
    def best_bound(self) -> Any:
        """The least `task_bound` of all waiting, running and given-up tasks, or inf with none.

        In `act_on_completed_task` the task in hand no longer counts: add its children first.
        """
        return self._mwpy.best_bound()

    @ShadowableProperty
    def memory_pressure(self) -> float:
        """The open tasks' size over the memory they may take. Past 1, some wait on disk."""
        return self._mwpy.memory_pressure()

    @ShadowableProperty
    def stop_reason(self) -> str:
        """Why the run is ending, for `result` or a long hook. It is "finished", "time_limit",
        "signal", "request" (`mwpy stop`), "app" (a resumable `stop`) or "error", and empty until
        then.
        """
        return self._mwpy.stop_reason

    @ShadowableProperty
    def resumed(self) -> bool:
        """Whether this invocation goes on from a checkpoint. It is known in `get_userinfo`."""
        return self._mwpy.resumed

    @ShadowableProperty
    def run_dir(self) -> Path:
        """The run's directory, where an app may write its own files."""
        return self._mwpy.run_dir
