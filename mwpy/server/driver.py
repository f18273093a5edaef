"""Calls an app's hooks and carries out the scheduler's commands. It has no socket and no clock."""

import math
import os
import random
from collections import deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from mwpy.common.tracebacks import describe_task
from mwpy.errors import AppError, CodecError, TaskError, UsageError, os_error_as
from mwpy.master import Attributes, Changes, Master, MasterContext
from mwpy.node.benchmark import REFERENCE_SECONDS
from mwpy.protocol import codec
from mwpy.protocol.resources import ONE_CORE, Resources
from mwpy.resuming.master_state import MasterState, overrides
from mwpy.resuming.moves import Moves
from mwpy.scheduler import (
    EPOCH_BITS,
    Apply,
    Forget,
    GiveUp,
    Notify,
    Placement,
    Policy,
    Say,
    Scheduler,
    Send,
    Suspect,
    WorkerInit,
)
from mwpy.server.lifecycle import Lifecycle, Phase
from mwpy.shipping.digest import file_digest
from mwpy.shipping.pickling import Code
from mwpy.store.checkpoint import Checkpoint, read_value, write_value
from mwpy.store.database import Database
from mwpy.task import unpack_task

_MAX_BENCHMARK_BYTES = 2**20  # It travels in the welcome, which is a single frame.
_FAILURES_SHOWN = 5
_FAILURES_BEFORE_ANY_RESULT = 100


class Outlet(Protocol):
    """The part of a transport's `Listener` that the driver uses."""

    def send(self, peer: bytes, frame: bytes) -> bool: ...
    def forget(self, peer: bytes) -> None: ...
    def wake(self) -> None: ...


class DriverEvents:
    """The steps of a start and of a checkpoint, in their order. The simulator ignores them."""

    def on_userinfo(self) -> None: ...

    def revise(self, packed: Any, values: dict[str, Any]) -> Any:
        """May change the master's stored values before they are restored, and what it packed."""
        return packed

    def on_restored(self) -> None: ...
    def before_commit(self) -> None: ...
    def on_committed(self) -> None: ...


@dataclass(eq=False)
class Driver(MasterContext):
    """Joins an app's master to the scheduler and the checkpoint.

    Between calls of its methods, the master's state holds the effects of exactly the tasks that
    the scheduler has completed. An exception may break that, so no checkpoint may follow one.
    """

    master: Master
    _database: Database
    _policy: Policy
    run_dir: Path
    _clock: Callable[[], float]
    _say: Callable[[str], None]
    _rng: random.Random
    _saves_state: bool = True
    _code: Code = Code.BY_NAME

    def __post_init__(self) -> None:
        self.lifecycle = Lifecycle()
        self.events, self.changes = DriverEvents(), Changes()
        self.resumed, self.final_reason = False, ""
        self.first_failure = ""  # Of the tasks that were given up and no hook took.
        self.checkpointed_at: float | None = None
        self.check_capacity: Callable[[Resources], None] = lambda _: None
        self.wants_jobs = True  # An idle pool's master does not.
        self.wanted_loans: set[Resources] = set()  # The sizes that a pool's runs wait for.
        self.volunteer_units = 0
        self.calls: deque[Callable[[], object]] = deque()  # From `call_soon`.
        # Hooks are looked up on the class, so that an attribute may share a hook's name.
        self._hooks: Any = type(self.master)
        self._task_class: Any = self._hooks.task_class
        self._bounded = overrides(self.master, "task_bound")
        self._ranked = self._bounded or overrides(self.master, "task_key")
        self._encode = codec.Encoder().encode
        self._outlet: Outlet | None = None
        self._kept_open = False
        self._added_when_idle = -1
        self._checkpoint_bounds: list[Any] = []
        self._begin(Checkpoint(self._database, {}))
        self.master._mwpy = self

    # The phases.

    def load(self, argv: list[str], moves: Moves | None = None, kept: Collection[str] = ()) -> None:
        """Call `get_userinfo`, and restore the checkpoint over it if there is one.

        The variables in `kept` are saved even if no hook changes them.
        """
        stored = read_value(self._database, "checkpoint")
        saved, self.resumed = Checkpoint(self._database, stored or {}), stored is not None
        self.state = MasterState(self.master, self._database, self._code, self._saves_state)
        if self.state.variables:
            self.state.variables.kept.update(kept)
        with self.state.around_get_userinfo():
            self._hooks.get_userinfo(self.master, list(argv))
        self.events.on_userinfo()
        if self.resumed:
            self._database.rollback()  # What get_userinfo added is in the checkpoint already.
            saved.snapshot.stats.restarts += 1
            saved.inputs = self.saved.inputs | (moves or Moves()).value(saved.inputs)
            self._begin(saved)
            packed, values = self.state.load()
            self.state.restore(self.events.revise(packed, values), values)
            self._hooks.act_on_resume(self.master)
            self.events.on_restored()
            self._hooks._mwpy_check_resume(self.master)
        self.lifecycle.enter(Phase.SETTING_UP)

    def userinfo_again(self, argv: list[str], seeded: Collection[str]) -> Any:
        """Another master that has had `get_userinfo`. For `on_userinfo`."""
        other = self._hooks()
        other._mwpy = self
        self.state.rewind(seeded)
        self._hooks.get_userinfo(other, list(argv))
        return other

    def set_up(self) -> bool:
        """Make a new run's tasks and init data, and checkpoint. Returns False if it was halted."""
        if not self.resumed:
            if self._saves_state:
                self.state.save()  # Fail now, not after a long set-up.
            for task in initial_tasks(self._hooks.setup_initial_tasks(self.master)):
                self.add_task(task, None, None)
                if self._clock() > self.lifecycle.halt_at:
                    return False
            self._store_init_data()
            self.store_benchmark()
        self.checkpoint()  # No worker may see an id whose epoch is not on disk.
        return True

    def open(self, outlet: Outlet, code: dict[str, str]) -> None:
        """Start taking workers."""
        self.use(outlet)
        init, benchmark = self._database.get("init", 0), read_value(self._database, "benchmark")
        steps = self._hooks._mwpy_takes_steps()
        self.scheduler.open(WorkerInit(init, benchmark, code), self._clock(), takes_steps=steps)
        self._settle()
        self.lifecycle.enter(Phase.SERVING)

    def use(self, outlet: Outlet) -> None:
        self._outlet = outlet

    @property
    def stop_reason(self) -> str:
        is_due = self._clock() >= self.lifecycle.stop_at
        return self.final_reason or (self.lifecycle.stop_reason if is_due else "")

    @property
    def done(self) -> bool:
        """Whether the run has ended by itself, well or with tasks given up."""
        scheduler, given_up = self.scheduler, self.scheduler.tasks_given_up()
        no_result = scheduler.stats.tasks_completed == self.saved.snapshot.stats.tasks_completed
        return (
            self.lifecycle.finished
            or (given_up >= _FAILURES_BEFORE_ANY_RESULT and no_result)
            or (scheduler.tasks_open() == given_up and not self._kept_open)
        )

    def checkpoint(self) -> None:
        self.lifecycle.saving = True
        try:
            if self._saves_state:
                self.state.save()
                try:
                    snapshot = self.scheduler.snapshot(self._clock())
                except CodecError as error:
                    raise AppError(f"task_key or task_bound: {error}") from None
                self.saved.write(snapshot, self.lifecycle.finished)
            self.events.before_commit()
            self._database.commit()
            self.events.on_committed()
        finally:
            self.lifecycle.saving = False
        self.lifecycle.extend_grace(self._clock())
        self.checkpointed_at = self._clock() if self._saves_state else None
        self.scheduler.on_committed()
        if self._ranked and overrides(self.master, "result"):
            self._checkpoint_bounds = self.scheduler.least_bounds()

    def release_workers(self, grace_seconds: float) -> None:
        self.scheduler.release_workers(grace_seconds)
        self._carry_out()

    def close(self) -> None:
        self.lifecycle.enter(Phase.CLOSED)
        self.scheduler.close()
        self._carry_out()

    def on_error(self) -> None:
        """An exception may have left the tasks half changed, and `result` may read the bound."""
        self.scheduler.keep_bounds(self._checkpoint_bounds)

    def _begin(self, saved: Checkpoint) -> None:
        """Make a scheduler for this state, with an epoch that the run has never had."""
        while (epoch := self._rng.getrandbits(EPOCH_BITS)) in saved.epochs:
            pass
        saved.epochs.append(epoch)
        self.saved, self.lifecycle.finished = saved, saved.finished
        self.scheduler = Scheduler(
            self._policy, self._database, epoch, saved.snapshot, self._clock()
        )
        for name, value in saved.stored_published():
            self.scheduler.publish(name, value)

    def rewrite_tasks(self, change: Callable[[Any], Any]) -> None:
        """Change what `pack_work` gave for each stored task. For a resume, before `open`."""
        self._rewrite(lambda work: self._encode(change(codec.decode(work))))

    def mend_paths(self, moves: Moves) -> None:
        def mended(packed: bytes) -> bytes:
            return (
                self._encode(moves.value(codec.decode(packed)))
                if moves.may_be_in(packed)
                else packed
            )

        self._rewrite(mended)
        self._database.put("init", 0, mended(self._database.get("init", 0)))
        for name, packed in list(self.saved.stored_published()):
            self.publish(name, codec.decode(mended(packed)))

    def _rewrite(self, change: Callable[[bytes], bytes]) -> None:
        self.scheduler.rewrite(change)
        if (work := read_value(self._database, "benchmark")) is not None:
            write_value(self._database, "benchmark", change(work))

    # Events.

    def on_frame(self, peer: bytes, frame: bytes) -> None:
        self.scheduler.on_frame(peer, frame, self._clock())
        self._settle()

    def on_tick(self, master_load: float) -> None:
        self.scheduler.on_tick(self._clock(), master_load)
        self._settle()

    def on_worker_died(self, worker: str) -> None:
        self.scheduler.on_worker_died(worker, self._clock())
        self._settle()

    def on_lent_results(self, results: dict[int, bytes]) -> None:
        self.scheduler.on_lent_results(results, self._clock())
        self._settle()

    def run_calls(self) -> None:
        for _ in range(len(self.calls)):
            if not self.lifecycle.finished:
                self.calls.popleft()()
        self._settle()

    # The master's context.

    def add_task(
        self,
        task: Any,
        requires: Attributes | None,
        prefers: Attributes | None,
        reserves: Resources = ONE_CORE,
    ) -> int:
        work, placement = self._pack(task), None
        key, bound = self._rank(task) if self._ranked else (0, 0)
        if reserves is not ONE_CORE and self._policy.reserves:
            self.check_capacity(reserves)
            placement = Placement.of(requires, prefers, task.duplicable, reserves)
        elif requires or prefers or not task.duplicable:
            placement = Placement.of(requires, prefers, task.duplicable)
        return self.scheduler.add(key, work, bound, placement)

    def withdraw_task(self, task_id: int) -> bool:
        return self.scheduler.withdraw(task_id)

    def task_is_running(self, task_id: int) -> bool:
        return self.scheduler.is_running(task_id)

    def iterate_open_tasks(self) -> Iterator[Any]:
        return (unpack_task(self._task_class, work) for work in self.scheduler.open_works())

    def reorder_tasks(self) -> None:
        self.scheduler.reorder(lambda work: self._rank(unpack_task(self._task_class, work)))

    def delete_tasks_worse_than(
        self, bound: Any, on_deleted: Callable[[bytes], None] | None = None
    ) -> int:
        return self.scheduler.delete_worse_than(bound, on_deleted)

    def publish(self, name: str, value: Any) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a published name is a str, not {name!r}")
        self.scheduler.publish(name, packed := self._encode(value))
        self.saved.publish(name, packed)

    def published(self, name: str) -> Any:
        return None if (packed := self.saved.published(name)) is None else codec.decode(packed)

    def record(self, stream: str, value: Any) -> None:
        self.saved.records.append(stream, value)

    def recorded(self, stream: str) -> Iterator[Any]:
        return self.saved.records.read(stream)

    def declare_input(self, path: str | os.PathLike[str]) -> None:
        path = os.path.abspath(path)
        self.saved.inputs[path] = _input_digest(path)

    def renew_worker_init_data(self) -> Any:
        before = codec.decode(self._database.get("init", 0))
        self._store_init_data()
        return before

    def stop(self, resumable: bool) -> None:
        if resumable:  # Later, so that the grace cannot run out in a set-up, and undo it.
            self.call_soon(lambda: self.lifecycle.request_stop(self._clock(), "app"))
        else:
            self.lifecycle.finished = True

    def keep_open(self) -> None:
        self._kept_open = True

    def call_soon(self, callback: Callable[[], object]) -> None:
        self.calls.append(callback)
        if self._outlet is not None:
            self._outlet.wake()

    def pool_size(self) -> int:
        return self.scheduler.pool_size() + self.volunteer_units

    def queue_length(self) -> int:
        return self.scheduler.tasks_waiting()

    def best_bound(self) -> Any:
        return min(self.scheduler.least_bounds(), default=math.inf)

    def memory_pressure(self) -> float:
        return self.scheduler.memory_pressure()

    # The scheduler's commands.

    def _settle(self) -> None:
        """Carry out all that follows from an event."""
        self._carry_out()
        scheduler, lifecycle = self.scheduler, self.lifecycle
        if lifecycle.finished or lifecycle.phase is Phase.CLOSED:
            return
        if not scheduler.tasks_open() and self._added_when_idle != scheduler.tasks_added():
            self._added_when_idle = scheduler.tasks_added()
            self._hooks.act_on_idle(self.master)
            lifecycle.finished |= not (scheduler.tasks_open() or self._kept_open)
        if not lifecycle.finished:
            scheduler.dispatch(self._clock())
            self._carry_out()

    def _carry_out(self) -> None:
        while commands := self.scheduler.take_commands():
            assert self._outlet is not None
            for command in commands:
                match command:
                    case Send(peer, frame):
                        if not self._outlet.send(peer, frame):
                            self.scheduler.on_unreachable(peer)
                    case Apply(ids, results, worker):
                        self._apply(ids, results, worker)
                    case Notify(value, worker) if not self.lifecycle.finished:
                        self._notify(value, worker)
                    case GiveUp(task_id, work, error) if not self.lifecycle.finished:
                        self._give_up(task_id, work, error)
                    case Forget(peer):
                        self._outlet.forget(peer)
                    case Suspect(work, deaths):
                        text = f"{deaths} workers vanished while they held {self._describe(work)}"
                        self._say(f"{text}; it will now run alone")
                    case Say(text):
                        self._say(text)

    def _notify(self, packed: bytes, worker: str) -> None:
        try:
            value = codec.decode(packed)
        except CodecError as error:
            self.scheduler.on_undecodable(worker, [], str(error), self._clock())
            return
        self._hooks.act_on_notice(self.master, value)

    def _apply(self, ids: list[int], results: list[bytes], worker: str) -> None:
        master, act, decode = self.master, self._hooks.act_on_completed_task, codec.decode
        complete, clock, lifecycle = self.scheduler.complete, self._clock, self.lifecycle
        task_class = self._task_class
        for id_, result in zip(ids, results, strict=True):
            if lifecycle.finished or clock() > lifecycle.halt_at:
                return
            try:
                value = decode(result)
            except CodecError as error:
                self.scheduler.on_undecodable(worker, ids[ids.index(id_) :], str(error), clock())
                return
            if (work := complete(id_)) is None:
                continue
            try:
                task = unpack_task(task_class, work)
                task.unpack_result(value)
                act(master, task)
            except BaseException as error:
                self.scheduler.on_apply_failed()
                error.add_note(f"The master was acting on {self._describe(work)}")
                raise

    def _give_up(self, task_id: int, work: bytes, error: TaskError) -> None:
        task = self._describe(work)
        self.scheduler.observer.on_given_up(task, error, self._clock())
        if overrides(self.master, "act_on_failed_task"):
            self.scheduler.abandon(task_id)
            try:
                self._hooks.act_on_failed_task(
                    self.master, unpack_task(self._task_class, work), error
                )
            except BaseException as raised:
                raised.add_note(f"The master was acting on {task}")
                raise
            return
        tries = "" if error.kind in ("lost", "timeout") else f" after {self._policy.tries} tries"
        text = f"gave up on {task}{tries}: {error}\n{error.traceback}".rstrip()
        self.first_failure = self.first_failure or text
        if self.scheduler.tasks_given_up() <= _FAILURES_SHOWN:
            self._say(text)

    # Between the app's objects and bytes.

    def init_data(self) -> bytes:
        return self._database.get("init", 0)

    def published_values(self) -> dict[str, bytes]:
        return self.saved.all_published()

    def _store_init_data(self) -> None:
        try:
            packed = codec.encode(self._hooks.pack_worker_init_data(self.master))
        except CodecError as error:
            raise AppError(f"pack_worker_init_data: {error}") from None
        self._database.put("init", 0, packed)

    def store_benchmark(self) -> None:
        benchmark = self._hooks.benchmark_task(self.master)
        work = None if benchmark is None else self._pack(benchmark)
        if work is not None and len(work) > _MAX_BENCHMARK_BYTES:
            raise AppError("benchmark_task: its work is over the limit of 1 MiB; use the init data")
        write_value(self._database, "benchmark", work)
        self.scheduler.reference_seconds = REFERENCE_SECONDS if benchmark is None else 0.0

    def _pack(self, task: Any) -> bytes:
        if type(task) is not self._task_class:
            raise AppError(
                f"a task must be exactly a {self._task_class.__name__}, the master's task_class, "
                f"and not a {type(task).__name__}"
            )
        packed: bytes | None = task._mwpy_work
        if packed is not None:
            return packed
        work = task.pack_work()
        try:
            return self._encode(work)
        except CodecError as error:
            raise AppError(f"pack_work of {describe_task(type(task), work)}: {error}") from None

    def _rank(self, task: Any) -> tuple[Any, Any]:
        key = self._hooks.task_key(self.master, task)
        bound = self._hooks.task_bound(self.master, task) if self._bounded else key
        if key != key or bound != bound or key is None or bound is None:
            raise AppError(f"task_key and task_bound must be comparable, not {key} and {bound}")
        return key, bound

    def _describe(self, work: bytes) -> str:
        return describe_task(self._task_class, codec.decode(work))


def initial_tasks(returned: Any) -> Iterator[Any]:
    try:
        return iter(() if returned is None else returned)
    except TypeError:
        raise AppError(
            f"setup_initial_tasks returned one {type(returned).__name__}; return a list of tasks"
        ) from None


def _input_digest(path: str) -> str:
    with os_error_as(UsageError, f"cannot read the input {path}"):
        return file_digest(Path(path)).hex()
