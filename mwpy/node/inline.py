"""A worker in the master's own thread, so that `pdb` works in any hook."""

import bdb
import contextlib
import time
from collections.abc import Callable
from typing import Any

from mwpy.node import state
from mwpy.node.cells import CELLS, INTERRUPTED, POSITION
from mwpy.node.runner import BatchRunner
from mwpy.node.supervisor import make_hello
from mwpy.protocol import messages
from mwpy.protocol.session import TICK_SECONDS
from mwpy.transports.inline import InlineLink


class _InlineRunner(BatchRunner):
    """A task's calls to mwpy are the master's only chance to run while the task does."""

    let_master_run: Callable[[], None]

    def should_yield(self) -> bool:
        self.let_master_run()
        return super().should_yield()

    def time_limit(self, seconds: float) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()  # No supervisor keeps the time.

    def on_task_error(self, id_: int, error: BaseException) -> None:
        if isinstance(error, bdb.BdbQuit):
            raise KeyboardInterrupt from None
        super().on_task_error(id_, error)


class InlineWorker:
    """Drives a `WorkerState` with one core, as a supervisor does, but runs the batches itself."""

    def __init__(self, master_class: Any, link: InlineLink, master_turn: Callable[[], None]):
        self._link = link
        self._master_turn = master_turn
        self._cells = [0] * CELLS
        self._state = state.WorkerState(
            make_hello("inline", 1, {"site": "local"}), float("inf"), time.monotonic()
        )
        self._runner = _InlineRunner(master_class, self._cells, self._send, self._now_and_then)
        self._runner.let_master_run = self._now_and_then
        self._work: messages.Start | messages.Batch | None = None
        self._next_turn = 0.0

    def step(self) -> None:
        """Take the master's messages, and do the work that they bring."""
        self._exchange()
        work, self._work = self._work, None
        if isinstance(work, messages.Start):
            self._send(self._runner.start(work))
        elif work is not None:
            self._cells[POSITION] = self._cells[INTERRUPTED] = 0
            self._next_turn = time.monotonic() + TICK_SECONDS
            self._runner.run(work)

    def _send(self, message: messages.Message) -> None:
        self._state.on_child_message(0, message, time.monotonic())
        self._carry_out()
        if isinstance(message, messages.Notice):
            self._give_turn()

    def _now_and_then(self) -> None:
        if time.monotonic() >= self._next_turn:
            self._give_turn()

    def _give_turn(self) -> None:
        self._master_turn()
        self._exchange()
        self._next_turn = time.monotonic() + TICK_SECONDS

    def _exchange(self) -> None:
        for frame in self._link.receive():
            self._state.on_frame(frame, time.monotonic())
        self._state.on_tick(time.monotonic(), connected=True)
        self._carry_out()

    def _carry_out(self) -> None:
        while self._state.commands:
            match self._state.commands.pop(0):
                case state.Spawn():
                    self._state.on_child_message(0, messages.Loaded({}), time.monotonic())
                case state.SendToChild(_, messages.Published() as published):
                    self._runner.published.update(published)
                case state.SendToChild(_, messages.Start() | messages.Batch() as work):
                    self._work = work
                case state.Interrupt():
                    self._cells[INTERRUPTED] = 1
        for frame in self._state.session.frames:
            self._link.send(frame)
        self._state.session.frames.clear()
