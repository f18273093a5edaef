"""Joins an app's master to the scheduler and the database.

It calls the hooks and takes the checkpoints, but has no socket and no clock of its own, so the
simulator runs this same code.
"""

import hashlib
import math
import os
import random
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from mwpy import codec
from mwpy.core import commands
from mwpy.core.frontier import EPOCH_BITS
from mwpy.core.placement import Placement, conditions
from mwpy.core.policy import Policy
from mwpy.core.queue import ID, WORK, Entry
from mwpy.core.roster import Offer
from mwpy.core.scheduler import Scheduler
from mwpy.errors import AppError, CodecError, TaskError, UsageError
from mwpy.runtime.benchmark import REFERENCE_SECONDS
from mwpy.runtime.checkpoint import Checkpoint, read_value, write_value
from mwpy.runtime.master_state import overrides, restore_state, save_state
from mwpy.runtime.tracebacks import describe_task
from mwpy.store.database import Database
from mwpy.store.records import Records

if TYPE_CHECKING:
    from mwpy.master import Attributes, Master

_MAX_BENCHMARK_BYTES = 2**20  # It travels in the welcome, which is a single frame.
_FAILURES_SHOWN = 5
_FAILURES_BEFORE_ANY_RESULT = 100


class Outlet(Protocol):
    def send(self, peer: bytes, frame: bytes) -> bool: ...
    def forget(self, peer: bytes) -> None: ...


class Driver:
    """After any exception from its methods, a driver must not be asked for a checkpoint."""

    def __init__(
        self,
        master: "Master",
        database: Database,
        policy: Policy,
        *,
        run_dir: Path,
        clock: Callable[[], float],
        say: Callable[[str], None],
        rng: random.Random,
        saves_state: bool = True,
        by_value: bool = False,
    ) -> None:
        self.master = master
        self.run_dir = run_dir
        self.complete = self.wants_to_stop = self.kept_open = False
        self.stop_reason = ""
        self.halt_at = math.inf  # From then on no further result of a batch is applied.
        self.first_failure = ""  # Of the tasks that were given up and no hook took.
        self.checkpointed_at: float | None = None
        self._database = database
        self._policy = policy
        self._clock = clock
        self._say = say
        self._rng = rng
        self._saves_state = saves_state
        self._by_value = by_value
        # Hooks are looked up on the class, so that an attribute may share a hook's name.
        self._hooks: Any = type(master)
        self._task_class: Any = self._hooks.task_class
        self._keyed = overrides(master, "task_key")
        self._bounded = overrides(master, "task_bound")
        self._encode = codec.Encoder().encode
        self._outlet: Outlet | None = None
        self._dismissed = False
        self.calls: deque[Callable[[], object]] = deque()  # From other threads.
        self._idle_at_serial = -1
        self._checkpoint_bounds: list[Any] = []
        self.resumed = False
        self._begin(Checkpoint())
        master._mwpy = self

    # Starting.

    def start(self, argv: list[str]) -> None:
        """Call `get_userinfo`, and restore the checkpoint over it if there is one."""
        saved = Checkpoint.read(self._database)
        self.resumed = saved is not None
        for path, digest in saved.inputs.items() if saved else ():
            if _file_digest(path) != digest:
                raise UsageError(f"the input {path} has changed since the run began")
        self._hooks.get_userinfo(self.master, list(argv))
        if saved is not None:
            self._database.rollback()  # What get_userinfo added is in the checkpoint already.
            self._begin(saved)
            self.scheduler.tally.restarts += 1
            restore_state(self.master, self._database.get("master", 0))

    def set_up(self) -> bool:
        """Draw a new run's initial tasks. Returns False if that was halted."""
        if self.resumed:
            return True
        if self._saves_state:
            save_state(self.master, by_value=self._by_value)  # Fail now, not after a long set-up.
        for task in initial_tasks(self._hooks.setup_initial_tasks(self.master)):
            self.add_task(task, None, None)
            if self._clock() > self.halt_at:
                return False
        init = self._packed_init_data()
        benchmark = self._hooks.benchmark_task(self.master)
        work = None if benchmark is None else self._pack(benchmark)
        if work is not None and len(work) > _MAX_BENCHMARK_BYTES:
            raise AppError("benchmark_task: its work is over the limit of 1 MiB; use the init data")
        self._database.put("init", 0, init)
        write_value(self._database, "benchmark", work)
        self.scheduler.reference_seconds = REFERENCE_SECONDS if benchmark is None else 0.0
        return True

    def renew_init_data(self) -> Any:
        before = codec.decode(self._database.get("init", 0))
        self._database.put("init", 0, self._packed_init_data())
        return before

    def _packed_init_data(self) -> bytes:
        try:
            return codec.encode(self._hooks.pack_worker_init_data(self.master))
        except CodecError as error:
            raise AppError(f"pack_worker_init_data: {error}") from None

    def open(self, outlet: Outlet, code: dict[str, str]) -> None:
        """Start taking workers. A checkpoint must hold this epoch by now."""
        self._outlet = outlet
        init, benchmark = self._database.get("init", 0), read_value(self._database, "benchmark")
        self.scheduler.open(Offer(init, benchmark, code), self._clock())
        self._settle()

    def _begin(self, saved: Checkpoint) -> None:
        while (epoch := self._rng.getrandbits(EPOCH_BITS)) in saved.epochs:
            pass
        saved.epochs.append(epoch)
        self._saved = saved
        self.complete = saved.complete
        self.records = Records(self._database, saved.record_chunks)
        self.scheduler = Scheduler(
            self._policy, self._database, epoch, saved.scheduler, self._clock()
        )
        self.scheduler.published = {
            name: self._database.get("published", number)
            for number, name in enumerate(saved.published)
        }
        self._unsaved_names: set[str] = set()
        self._completed_at_start = self.scheduler.tally.tasks_completed

    # Running.

    @property
    def done(self) -> bool:
        """Whether the run has ended by itself, well or with tasks given up."""
        return self.complete or self._hopeless or (self.scheduler.exhausted and not self.kept_open)

    @property
    def inputs(self) -> dict[str, str]:
        """The SHA-256 of each declared input."""
        return self._saved.inputs

    @property
    def _hopeless(self) -> bool:
        return (
            len(self.scheduler.given_up) >= _FAILURES_BEFORE_ANY_RESULT
            and self.scheduler.tally.tasks_completed == self._completed_at_start
        )

    def on_frame(self, peer: bytes, frame: bytes) -> None:
        member, received = self.scheduler.roster.on_frame(peer, frame)
        if member is not None:
            for message in received:
                if self._dismissed:
                    self.scheduler.on_parting_message(member, message)
                else:
                    self.scheduler.on_message(member, message, self._clock())
                self._carry_out()
        self._settle()

    def on_tick(self, master_load: float) -> None:
        self.scheduler.on_tick(self._clock(), master_load)
        self._settle()

    def run_calls(self) -> None:
        for _ in range(len(self.calls)):
            if not self.complete:
                self.calls.popleft()()
        self._settle()

    def on_worker_died(self, worker: str) -> None:
        self.scheduler.on_worker_died(worker, self._clock())
        self._settle()

    def release_workers(self, grace_seconds: float) -> None:
        self.scheduler.release_workers(grace_seconds)
        self._carry_out()

    def dismiss_workers(self) -> None:
        """Release the workers at once, and from now on call no hook on what they send."""
        self._dismissed = True
        self.scheduler.commands.clear()
        self.release_workers(0.0)

    def checkpoint(self) -> None:
        if self._saves_state:
            saved = self._saved
            self._database.put("master", 0, save_state(self.master, by_value=self._by_value))
            for number, (name, value) in enumerate(self.scheduler.published.items()):
                if name in self._unsaved_names:
                    self._database.put("published", number, value)
            self._unsaved_names = set()
            saved.published = list(self.scheduler.published)
            try:
                saved.scheduler = self.scheduler.save(self._clock())
            except CodecError as error:
                raise AppError(f"task_key or task_bound: {error}") from None
            saved.record_chunks = self.records.flush()
            saved.complete = self.complete
            saved.write(self._database)
        self._database.commit()
        self.checkpointed_at = self._clock() if self._saves_state else None
        self.scheduler.on_committed()
        if (self._keyed or self._bounded) and overrides(self.master, "result"):
            self._checkpoint_bounds = self.scheduler.frontier.least_bounds()

    def on_broken_off(self) -> None:
        """An exception may have left the frontier half changed, and `result` may read its bound."""
        self.scheduler.frontier.abandoned_bounds += self._checkpoint_bounds

    def _settle(self) -> None:
        self._carry_out()
        if self._dismissed:
            return
        frontier = self.scheduler.frontier
        if not self.complete and not frontier.open and self._idle_at_serial != frontier.serial:
            self._idle_at_serial = frontier.serial
            self._hooks.act_on_idle(self.master)
            self.complete = self.complete or not (frontier.open or self.kept_open)
        if not self.complete:
            self.scheduler.dispatch(self._clock())
            self._carry_out()

    def _carry_out(self) -> None:
        pending = self.scheduler.commands
        if not pending:
            return
        assert self._outlet is not None
        todo = pending.copy()
        pending.clear()
        for command in todo:
            match command:
                case commands.Send(peer, frame):
                    if not self._outlet.send(peer, frame):
                        self.scheduler.roster.on_unreachable(peer)
                case commands.Apply(ids, results):
                    self._apply(ids, results)
                case commands.Notify(value) if not self.complete:
                    self._hooks.act_on_notice(self.master, codec.decode(value))
                case commands.GiveUp(entry, error) if not self.complete:
                    self._give_up(entry, error)
                case commands.Forget(peer):
                    self._outlet.forget(peer)
                case commands.Suspect(entry, deaths):
                    self._say(
                        f"{deaths} workers vanished while they held {self._describe(entry)}; "
                        "it will now run alone"
                    )
                case commands.Say(text):
                    self._say(text)

    def _apply(self, ids: list[int], results: list[bytes]) -> None:
        master, act, decode = self.master, self._hooks.act_on_completed_task, codec.decode
        close, clock, task_class = self.scheduler.frontier.close, self._clock, self._task_class
        tally, blank = self.scheduler.tally, object.__new__
        for id_, result in zip(ids, results, strict=True):
            if self.complete or clock() > self.halt_at:
                return
            entry = close(id_)
            if entry is None:
                continue
            try:
                task = blank(task_class)
                task.unpack_work(decode(entry[WORK]))
                task.unpack_result(decode(result))
                act(master, task)
            except BaseException as error:
                self._blame(entry, error)
                raise
            tally.tasks_completed += 1

    def _blame(self, entry: Entry, error: BaseException) -> None:
        self.scheduler.frontier.abandon(entry)  # `result` may still read the bound.
        error.add_note(f"The master was acting on {self._describe(entry)}")

    def _give_up(self, entry: Entry, error: TaskError) -> None:
        scheduler = self.scheduler
        scheduler.watcher.on_given_up(self._describe(entry), error, self._clock())
        if overrides(self.master, "act_on_failed_task"):
            scheduler.given_up.remove(entry[ID])
            scheduler.frontier.close(entry[ID])
            scheduler.frontier.abandon(entry)
            scheduler.tally.tasks_failed += 1
            try:
                self._hooks.act_on_failed_task(self.master, self._unpack(entry[WORK]), error)
            except BaseException as raised:
                self._blame(entry, raised)
                raise
            return
        tries = "" if error.kind == "lost" else f" after {self._policy.tries} tries"
        text = f"gave up on {self._describe(entry)}{tries}: {error}\n{error.traceback}".rstrip()
        self.first_failure = self.first_failure or text
        if len(scheduler.given_up) <= _FAILURES_SHOWN:
            self._say(text)

    def _describe(self, entry: Entry) -> str:
        return describe_task(self._task_class, codec.decode(entry[WORK]))

    # What `Master` offers its hooks.

    def add_task(
        self, task: Any, requires: "Attributes | None", prefers: "Attributes | None"
    ) -> int:
        work = self._pack(task)
        key, bound = self._rank(task) if self._keyed or self._bounded else (0, 0)
        placement = None
        if requires or prefers or not task.duplicable:
            placement = Placement(conditions(requires), conditions(prefers), bool(task.duplicable))
        return self.scheduler.frontier.add(key, work, bound, placement)

    def withdraw_task(self, id_: int) -> bool:
        withdrawn = self.scheduler.frontier.withdraw(id_)
        self.scheduler.tally.tasks_deleted += withdrawn
        return withdrawn

    def call_soon(self, callback: Callable[[], object]) -> None:
        self.calls.append(callback)
        self.wake()

    def wake(self) -> None:
        """The loop replaces this, once it has something to wait on."""

    def reorder_tasks(self) -> None:
        self.scheduler.frontier.reorder(lambda work: self._rank(self._unpack(work)))

    def delete_tasks_worse_than(self, bound: Any) -> int:
        deleted = self.scheduler.frontier.delete_worse_than(bound)
        self.scheduler.tally.tasks_deleted += deleted
        return deleted

    def publish(self, name: str, value: Any) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a published name is a str, not {name!r}")
        self.scheduler.publish(name, self._encode(value))
        self._unsaved_names.add(name)

    def declare_input(self, path: str | os.PathLike[str]) -> None:
        path = os.path.abspath(path)
        self._saved.inputs[path] = _file_digest(path)

    def _pack(self, task: Any) -> bytes:
        if type(task) is not self._task_class:
            raise AppError(
                f"a task must be exactly a {self._task_class.__name__}, the master's task_class, "
                f"and not a {type(task).__name__}"
            )
        work = task.pack_work()
        try:
            return self._encode(work)
        except CodecError as error:
            raise AppError(f"pack_work of {describe_task(type(task), work)}: {error}") from None

    def _unpack(self, work: bytes) -> Any:
        task = object.__new__(self._task_class)
        task.unpack_work(codec.decode(work))
        return task

    def _rank(self, task: Any) -> tuple[Any, Any]:
        key = self._hooks.task_key(self.master, task)
        bound = self._hooks.task_bound(self.master, task) if self._bounded else key
        if key != key or bound != bound or key is None or bound is None:
            raise AppError(f"task_key and task_bound must be comparable, not {key} and {bound}")
        return key, bound


def initial_tasks(returned: Any) -> Iterator[Any]:
    try:
        return iter(() if returned is None else returned)
    except TypeError:
        raise AppError(
            f"setup_initial_tasks returned one {type(returned).__name__}; return a list of tasks"
        ) from None


def _file_digest(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UsageError(f"cannot read the input {path}: {error.strerror}") from None
