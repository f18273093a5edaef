"""The child process: it loads the app, and runs what its supervisor sends."""

import contextlib
import faulthandler
import io
import json
import logging
import mmap
import os
import signal
import socket
import struct
import sys
import threading
import time
from pathlib import Path
from typing import Any

from mwpy.common import system
from mwpy.common.tracebacks import user_traceback
from mwpy.node.cells import CELL_BYTES, INTERRUPTED, PUBLICATIONS, SIGNALLED
from mwpy.node.runner import BatchRunner
from mwpy.node.time_limit import is_overdue, raise_if_overdue
from mwpy.protocol import messages
from mwpy.protocol.pieces import Piece
from mwpy.protocol.wire import decode_message, message_pieces
from mwpy.shipping import library
from mwpy.shipping.app import App, code_digests
from mwpy.shipping.code_copy import CodeCopy
from mwpy.shipping.user_code import hasten_exit

LENGTH = struct.Struct("<Q")
_REPORT_SECONDS = 0.25


def pipe_pieces(message: messages.Message) -> list[Piece]:
    """A message after its length, without a copy of any long value."""
    pieces = message_pieces(message)
    pieces[0] = LENGTH.pack(sum(map(len, pieces))) + pieces[0]
    return list(filter(None, pieces))


class Child:
    """A child's end of the pipe to its supervisor. It runs one batch at a time."""

    def __init__(self, pipe: socket.socket, cells: Any) -> None:
        self._pipe = pipe
        self._reader = pipe.makefile("rb")
        self._cells = cells
        self._sending = threading.Lock()
        self._catching_up = threading.Lock()
        self._for_life = contextlib.ExitStack()

    def serve(self) -> None:
        try:
            self._start()
        except BaseException as error:
            self._send(messages.Broken(user_traceback(error)))
            self._reader.read()  # The supervisor decides what follows.
            return
        threading.Thread(target=self._report_while_tasks_run, daemon=True).start()
        while True:
            try:
                message = self._receive()
            except SystemExit:
                hasten_exit(self._master_class, 0)
                raise
            if isinstance(message, messages.Batch):
                self._runner.run(message)
            elif isinstance(message, messages.Published):
                self._runner.published.update(message)
            del message  # It may be large, and so may the next.

    def _start(self) -> None:
        load = self._receive()
        assert isinstance(load, messages.Load)
        fields = json.loads(load.app)
        nearby, app, code = Path(fields["nearby"]), App(**fields["app"]), fields["code"]
        if copy := CodeCopy.from_contact(code, nearby):
            sys.meta_path.insert(0, copy)
            keys = filter(library.is_library, code["files"])
            self._for_life.enter_context(library.pinned({key: copy.read(key) for key in keys}))
        master_class = app.load(nearby, copy)
        self._master_class = master_class
        self._runner = BatchRunner(master_class, self._cells, self._send, self._catch_up)
        own = copy.digests(code["files"], app.script) | library.load_pinned() if copy else {}
        self._send(messages.Loaded(code_digests(app, master_class) | own))
        start = self._receive()
        assert isinstance(start, messages.Start)
        self._send(self._runner.start(start))

    def _report_while_tasks_run(self) -> None:
        """Keep quick results from waiting on a long task in their batch."""
        while True:
            time.sleep(_REPORT_SECONDS)
            self._runner.report(final=False)
            if sys.platform == "win32" and is_overdue(self._cells):  # No signal can come.
                system.signal_main_thread(system.TIME_SIGNAL)

    def _catch_up(self) -> None:
        published = self._runner.published
        while published.updates < self._cells[PUBLICATIONS]:
            with self._catching_up:
                if published.updates < self._cells[PUBLICATIONS]:
                    message = self._receive()  # Nothing else is sent to a busy child.
                    assert isinstance(message, messages.Published)
                    published.update(message)

    def _send(self, message: messages.Message) -> None:
        pieces = pipe_pieces(message)
        try:
            with self._sending:
                for piece in pieces:
                    self._pipe.sendall(piece)
        except OSError:
            os._exit(1)

    def _receive(self) -> messages.Message:
        header = self._reader.read(LENGTH.size)
        if len(header) < LENGTH.size:
            raise SystemExit
        (length,) = LENGTH.unpack(header)
        if len(packed := self._reader.read(length)) < length:  # The supervisor left as it wrote.
            raise SystemExit
        return decode_message(packed)


def _prepare_output() -> None:
    """Both streams are a pipe to the supervisor, which passes each line on as it comes."""
    for stream in sys.stdout, sys.stderr:
        assert isinstance(stream, io.TextIOWrapper)
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
    # For an app that sets up no handler. Its loggers' own levels still apply.
    assert logging.lastResort is not None
    logging.lastResort.setLevel(logging.NOTSET)
    logging.lastResort.setFormatter(logging.Formatter("%(levelname)s %(name)s: %(message)s"))


def _handle_signals(cells: Any) -> None:
    pid = os.getpid()

    def on_stop(*_: object) -> None:
        if os.getpid() == pid:  # A fork of a task shares the cells.
            cells[SIGNALLED] = cells[INTERRUPTED] = 1

    # Slurm and terminals signal every process of a job. The supervisor decides when this one ends.
    for number in system.stop_signals():
        signal.signal(number, on_stop)
    signal.signal(system.TIME_SIGNAL, lambda _, frame: raise_if_overdue(cells, frame))
    system.let_forks_be_terminated()


def main() -> None:
    parent_pid, pipe, shared, crash_log = map(int, sys.argv[1:])
    del sys.argv[1:]
    system.die_with_parent(parent_pid)
    connection = system.inherited_socket(pipe)
    shared, crash_log = map(system.inherited_file, (shared, crash_log))
    faulthandler.enable(crash_log, all_threads=False)
    cells = memoryview(mmap.mmap(shared, CELL_BYTES)).cast("q")
    _handle_signals(cells)
    _prepare_output()
    Child(connection, cells).serve()
