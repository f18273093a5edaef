"""Checks that an app is ready for a pool where machines vanish and the master dies."""

import itertools
import math
import random
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from mwpy.outcome import Outcome, as_json
from mwpy.protocol import codec
from mwpy.running import master_of, resume, run
from mwpy.server.driver import initial_tasks
from mwpy.server.master_state import overrides
from mwpy.server.signals import HookInterrupted
from mwpy.task import unpack_task

__all__ = ["check_app"]

_OPTIONS: dict[str, Any] = {"progress": False, "task_tries": 1, "checkpoint_interval": 3600}
_EVICTED_SHARE = 0.3
_MOST_EVICTIONS = 200  # Each makes a new worker, which may be slow.


def check_app(
    app: type[Any],
    argv: Sequence[object] = (),
    *,
    answer: Callable[[Any], Any] | None = None,
    seeds: int = 3,
) -> Any:
    """Run an app undisturbed and then under faults, and return its undisturbed result.

    It raises AssertionError if a run fails, if an unpacked task does not pack as the original
    did, or if the answers differ. All runs are in this process, so give it a small input.

    The faults: tasks are told to yield early, are lost part way and run again on a new worker,
    and finish in another order; the master stops and resumes; and it crashes and resumes from
    an older checkpoint.

    Args:
        app: A subclass of `mwpy.Master` or of `mwpy.search.Problem`.
        argv: The app's arguments.
        answer: Picks from a result what must not change. The default is all of it or, if it has
            a `status` and an `objective`, those two. Floats may differ by rounding.
        seeds: How many runs with faults to make.
    """
    master_class, answer = master_of(app), answer or _default_answer
    calm = _finish(_checking(master_class), argv, "with no faults")
    expected = as_json(answer(calm.result))
    for seed, fault in itertools.product(range(seeds), _FAULTS):
        faulty = _FAULTS[fault](master_class, random.Random(seed), calm.stats.tasks_completed)
        found = as_json(answer(_finish(faulty, argv, fault).result))
        if not _same(found, expected):
            raise AssertionError(
                f"{fault} (seed {seed}), the answer is {found!r:.500} and not {expected!r:.500}"
            )
    return calm.result


def _finish(master_class: Any, argv: Sequence[object], when: str) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        outcome = run(master_class, argv, transport="inline", run_dir=folder, **_OPTIONS)
        while outcome.status == "stopped" and master_class._mwpy_restarts:
            master_class._mwpy_restarts.pop()
            outcome = resume(folder, master_class, **_OPTIONS)
    if outcome.status != "finished":
        raise AssertionError(f"{when}, the run {outcome.status}: {outcome.error}")
    return outcome


def _variant(master_class: Any, **members: Any) -> Any:
    return type(master_class.__name__, (master_class,), {"_mwpy_restarts": [], **members})


def _copy(task: Any) -> Any:
    return unpack_task(type(task), codec.encode(task.pack_work()))


def _require_same(before: Any, after: Any, what: str) -> None:
    if not _same(as_json(before), as_json(after)):
        raise AssertionError(
            f"unpack_{what} does not undo pack_{what}: {before!r:.200} came back as {after!r:.200}"
        )


def _checking(master_class: Any) -> Any:
    def check(task: Any) -> Any:
        _require_same(task.pack_work(), _copy(task).pack_work(), "work")
        return task

    def setup_initial_tasks(self: Any) -> Iterator[Any]:
        return map(check, initial_tasks(master_class.setup_initial_tasks(self)))

    def add_task(self: Any, task: Any, **placement: Any) -> Any:
        return master_class.add_task(self, check(task), **placement)

    def execute_task(self: Any, task: Any) -> None:
        copy = _copy(task)
        master_class.worker_class.execute_task(self, task)
        copy.unpack_result(codec.decode(codec.encode(task.pack_result())))
        _require_same(task.pack_result(), copy.pack_result(), "result")

    worker = type("Checking", (master_class.worker_class,), {"execute_task": execute_task})
    hooks = {"setup_initial_tasks": setup_initial_tasks, "add_task": add_task}
    return _variant(master_class, worker_class=worker, **hooks)


def _evicted(master_class: Any, rng: random.Random, _tasks: int) -> Any:
    real, evictions = master_class.worker_class, iter(range(_MOST_EVICTIONS))

    class Machine(real):  # type: ignore[misc, valid-type]
        """The app's worker, told to yield once it has asked `checks_left` times."""

        checks_left = math.inf

        def should_yield(self) -> bool:
            self.checks_left -= 1
            return self.checks_left < 0 or super().should_yield()

    class Pool(real):  # type: ignore[misc, valid-type]
        """Passes each task to a `Machine`, and replaces that at each eviction."""

        def unpack_worker_init_data(self, data: Any) -> None:
            self.init = codec.encode(data)
            self.replace_machine()

        def replace_machine(self) -> None:
            self.machine = Machine()
            self.machine._mwpy = self._mwpy
            self.machine.unpack_worker_init_data(codec.decode(self.init))

        def execute_task(self, task: Any) -> None:
            evicted = (number := next(evictions, None)) is not None and (
                number < 2 or rng.random() < _EVICTED_SHARE
            )
            self.machine.checks_left = rng.choice([0, 1, 3, 10]) if evicted else math.inf
            if evicted and rng.random() < 0.5:  # What it hands back is lost.
                self.machine.execute_task(_copy(task))
                self.replace_machine()
            self.machine.execute_task(task)
            if evicted:
                self.replace_machine()

    return _variant(master_class, worker_class=Pool)


def _shuffled(master_class: Any, rng: random.Random, _tasks: int) -> Any:
    if overrides(object.__new__(master_class), "task_key"):
        return _variant(master_class)  # Another order could make its search far longer.
    members: dict[str, Any] = {"task_key": lambda self, task: rng.random()}
    if not overrides(object.__new__(master_class), "task_bound"):
        members["task_bound"] = lambda self, task: 0
    return _variant(master_class, **members)


def _restarted(master_class: Any, rng: random.Random, tasks: int) -> Any:
    stop_at = rng.randint(1, max(tasks // 2, 1))
    crash_at = stop_at + rng.randint(1, max(tasks // 2, 1))
    counter, restarts = itertools.count(1), list[None]()

    def act_on_completed_task(self: Any, task: Any) -> None:
        master_class.act_on_completed_task(self, task)
        count = next(counter)
        if count == stop_at:
            restarts.append(None)
            master_class.stop(self, resumable=True)
        elif count == crash_at:
            restarts.append(None)
            raise HookInterrupted

    members = {"act_on_completed_task": act_on_completed_task, "_mwpy_restarts": restarts}
    return _variant(_evicted(master_class, rng, tasks), **members)


_FAULTS = {
    "when tasks finish in another order": _shuffled,
    "when workers are evicted": _evicted,
    "when the master also restarts": _restarted,
}


def _default_answer(result: Any) -> Any:
    if isinstance(result, Mapping) and {"status", "objective"} <= result.keys():
        return {"status": result["status"], "objective": result["objective"]}
    return result


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-12)
    return bool(one == other)
