"""A call as a task, and the worker that makes it."""

import contextlib
import faulthandler
import functools
import inspect
import os
import threading
import traceback
from collections.abc import Iterator
from typing import Any

from mwpy.common import posix
from mwpy.flow.packing import pack, unpack, unpack_arguments
from mwpy.shipping.pickling import Code
from mwpy.task import Task
from mwpy.worker import Worker

WATCHDOG_EXIT = "exited with code 1"
_WATCHDOG_SECONDS = 2.0

Payload = bytes | list[Any]  # A packed value, or the name and digest under which it is published.


class Evicted(BaseException):
    """The machine is being taken back, so what the call did says nothing about the call."""


class _TimeIsUp(BaseException):
    """Not an Exception, which the call might catch."""


class CallTask(Task):
    """One try of a call."""

    work: list[Any]  # Its number, priority, time-out, function, arguments and inputs.
    outcome: Any  # A packed result; a packed exception with its traceback; or None if evicted.

    def __init__(self, work: list[Any]) -> None:
        self.work = work

    def pack_work(self) -> Any:
        return self.work

    def unpack_work(self, data: Any) -> None:
        self.work = data

    def pack_result(self) -> Any:
        return self.outcome

    def unpack_result(self, data: Any) -> None:
        self.outcome = data


class CallWorker(Worker):
    """Makes calls. It keeps one unpacked value for each published name, checked by its digest."""

    def unpack_worker_init_data(self, data: Any) -> None:
        self._opened: dict[str, tuple[bytes, Any]] = {}
        self._small_function = functools.lru_cache(256)(unpack)

    def execute_task(self, task: CallTask) -> None:
        _, _, timeout, function, arguments, *inputs = task.work
        try:
            call = (self._small_function if type(function) is bytes else self._open)(function)
            args, kwargs = unpack_arguments(arguments, inputs and [*map(self._open, inputs)])
            if timeout:
                with _time_limit(timeout):
                    value = call(*args, **kwargs)
            else:
                value = call(*args, **kwargs)
            task.outcome = pack(value, Code.READERS_CLASSES)
        except Evicted:
            task.outcome = None
        except _TimeIsUp as error:
            late = TimeoutError(f"the call took over {timeout:g} s")
            task.outcome = _raised(late.with_traceback(error.__traceback__))
        except BaseException as error:
            if not isinstance(error, Exception) and type(error).__module__.startswith("mwpy."):
                raise  # The inline transport's master is unwinding.
            task.outcome = _raised(error)

    def _open(self, payload: Payload) -> Any:
        if isinstance(payload, bytes):
            return unpack(payload)
        name, digest = payload
        if name not in self._opened or self._opened[name][0] != digest:
            present_digest, packed = self.published[name]
            if present_digest != digest:  # Only a late copy of a finished call can meet this.
                raise Evicted
            self._opened[name] = digest, unpack(packed)
        return self._opened[name][1]


def module_being_imported() -> str | None:
    """The module that this thread is importing for a call, if it is."""
    importing = None
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name == "<module>":
            importing = importing or frame.f_globals.get("__name__")
        elif frame.f_code is CallWorker.execute_task.__code__:
            return importing
    return None


def _raised(error: BaseException) -> list[Any]:
    summary = traceback.TracebackException.from_exception(error)
    theirs = [frame for frame in summary.stack if frame.filename not in (__file__, posix.__file__)]
    summary.stack = traceback.StackSummary.from_list(theirs)
    text = "".join(summary.format())
    try:
        unpack(pack(error))
        packed = pack(error, Code.READERS_CLASSES)
    except Exception:
        packed = pack(RuntimeError(f"{type(error).__name__}: {error}"))
    return [packed, text]


@contextlib.contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Compiled code may never let the alarm's handler run, so a watchdog then ends the process."""
    if threading.current_thread() is not threading.main_thread():  # The inline transport.
        yield
        return

    def ring() -> None:
        raise _TimeIsUp

    with open(os.devnull, "w") as nowhere, posix.alarm(seconds, ring):
        faulthandler.dump_traceback_later(seconds + _WATCHDOG_SECONDS, exit=True, file=nowhere)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
