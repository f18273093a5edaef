"""The executor: `concurrent.futures` on mwpy's pool."""

import atexit
import concurrent.futures
import dataclasses
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from mwpy.errors import UsageError
from mwpy.flow.broker import Broker
from mwpy.flow.call import Call, CallOptions
from mwpy.flow.fingerprint import files_in, fingerprint
from mwpy.flow.packing import Functions, Shared, pack, pack_arguments
from mwpy.flow.program import Program, ProgramResult, read_inputs
from mwpy.flow.result_cache import ResultCache
from mwpy.flow.worker import module_being_imported
from mwpy.running import stop
from mwpy.shipping.digest import files_digest

_Result = TypeVar("_Result")
_NO_OPTIONS = CallOptions()
_LARGE_FILE_BYTES = 2**16
_FIXED = "checkpoint", "checkpoint_interval", "task_tries"


class Submitter:
    """An executor's ways to submit, with options. See `Executor.options`."""

    def __init__(self, executor: "Executor", options: CallOptions) -> None:
        self._executor, self._options = executor, options

    def options(
        self,
        *,
        priority: float | None = None,
        retries: int | None = None,
        timeout: float | None = None,
        requires: Any = None,
        prefers: Any = None,
        duplicable: bool | None = None,
        reads: Collection[str | os.PathLike[str]] | None = None,
    ) -> "Submitter":
        """Return an object whose `submit`, `map` and `run` use these options.

        Args:
            priority: Calls with a higher one start first. The default is 0.
            retries: How often to try again after an exception, a crash or a time-out.
            timeout: Seconds that one try may run, after which it fails with TimeoutError.
            requires: Attributes that the worker must have, as for `Master.add_task`.
            prefers: Attributes that it had better have.
            duplicable: False keeps a slow call from being started on a second worker too.
            reads: Files or folders that are part of the call, so that a change makes it run again.
        """
        given = {name: value for name, value in locals().items() if value is not None}
        del given["self"]
        return Submitter(self._executor, dataclasses.replace(self._options, **given))

    def submit(self, fn: Callable[..., _Result], /, *args: Any, **kwargs: Any) -> Future[_Result]:
        """Call `fn` on a worker. A future anywhere among the arguments is replaced by its result,
        and the call waits for that. If that future fails or is cancelled, so is this one.
        """
        return self._executor._submit(self._options, fn, args, kwargs)

    def map(
        self,
        fn: Callable[..., _Result],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
    ) -> Iterator[_Result]:
        """As `concurrent.futures.Executor.map`. mwpy makes its own batches."""
        deadline = None if timeout is None else time.monotonic() + timeout
        executor, packed = self._executor, self._executor._functions.pack(fn)
        rows = zip(*iterables, strict=False)
        calls = [executor._submit(self._options, packed, row, {}) for row in rows]
        calls.reverse()

        def results() -> Iterator[_Result]:
            try:
                while calls:
                    yield calls[-1].result(deadline and deadline - time.monotonic())
                    calls.pop()
            finally:
                if calls:
                    executor._broker.tell(lambda: executor._broker.withdraw(*calls))

        return results()

    def run(
        self,
        command: Sequence[object],
        *,
        inputs: Collection[str | os.PathLike[str]] | Mapping[str, Any] = (),
        outputs: Collection[str] = (),
        into: str | os.PathLike[str] | None = None,
        stdin: Any = b"",
        env: Mapping[str, str] | None = None,
        check: bool = False,
    ) -> Future[ProgramResult]:
        """Run a program on a worker, in a scratch folder and without a shell.

        Args:
            command: The program and its arguments.
            inputs: Files or folders to copy into the scratch folder. Or a mapping from a name
                there to a `Path`, to text or bytes, or to a future of text or bytes.
            outputs: Names or patterns of the files to bring back, in the result's `files`.
            into: A folder here in which to write them too.
            stdin: Text or bytes for its standard input, or a future of them.
            env: Variables to add to the worker's own.
            check: Whether an exit code other than 0 raises `subprocess.CalledProcessError`.
        """
        program = Program(command, outputs=outputs, env=env or {}, timeout=self._options.timeout)
        files, executable = read_inputs(inputs)
        files = {name: self._executor._share_if_common(each) for name, each in files.items()}
        folder = None if into is None else Path(into).absolute()

        def finish(result: ProgramResult) -> bool:
            if check and result.returncode:
                error = subprocess.CalledProcessError(
                    result.returncode, program.command, result.stdout, result.stderr
                )
                error.add_note(result.stderr[-2000:])
                raise error
            if folder is not None:
                result.save(folder)
            return result.returncode == 0

        named = [word for word in command if isinstance(word, Path) and word.is_file()]
        reads = [*self._options.reads, *named]
        options = dataclasses.replace(self._options, timeout=None, duplicable=False, reads=reads)
        arguments = program, files, executable, stdin
        return self._executor._submit(options, Program.run, arguments, {}, finish)


class Executor(Submitter, concurrent.futures.Executor):
    """A `concurrent.futures.Executor` whose workers may be anywhere, and may vanish.

    Functions travel by cloudpickle, so lambdas and a notebook's functions work. A call whose
    worker is lost runs again, so it may run more than once. Results are unpickled here: this
    layer trusts whoever holds the run's key.

    Args:
        workers: Local cores to work on. The default is all that are usable.
        run_dir: Where to keep results. When the script runs again, finished calls are skipped
            unless their function, arguments or input files have changed.
        max_workers: The standard library's name for `workers`.
        options: Those of `mwpy.run`, such as `condor`, `slurm`, `ssh`, `site` and `listen`.
    """

    def __init__(
        self,
        workers: int | None = None,
        *,
        run_dir: str | os.PathLike[str] | None = None,
        max_workers: int | None = None,
        **options: Any,
    ) -> None:
        workers = max_workers if workers is None else workers
        self._options = _NO_OPTIONS
        if module := module_being_imported():  # Its own workers would import it too, without end.
            raise UsageError(
                f"{module} starts an Executor when it is imported, and workers import it to find "
                'its functions; start it in a function, or under `if __name__ == "__main__":`'
            )
        for name in options.keys() & _FIXED:
            raise UsageError(f"an Executor has no option {name}; see run_dir, and retries")
        folder = Path(tempfile.mkdtemp(prefix="mwpy-") if run_dir is None else run_dir).absolute()
        cache = None if run_dir is None else ResultCache(folder)

        def at_exit() -> None:
            _close(broker, isinstance(getattr(sys, "last_value", None), KeyboardInterrupt))

        def clean_up() -> None:
            atexit.unregister(at_exit)
            if cache is None:
                shutil.rmtree(folder, ignore_errors=True)
            else:
                cache.close()

        self._caches = cache is not None
        self._functions = Functions(fingerprint if self._caches else None)
        self._broker = broker = Broker(cache, clean_up)
        self._closing = threading.Lock()
        self._closed = False
        self._large_files: set[int] = set()
        self._pool_dir = folder / "pool"
        if (self._pool_dir / "run.json").exists():  # The last script's workers may be there yet.
            stop(self._pool_dir)
            shutil.rmtree(self._pool_dir)
        atexit.register(at_exit)
        broker.start(self._pool_dir, {"workers": workers, "progress": False} | options)
        # An executor that is dropped finishes its calls, and then lets its workers go.
        weakref.finalize(self, broker.finish, cancel_waiting=False).atexit = False

    @property
    def _executor(self) -> "Executor":  # type: ignore[override]
        return self  # As an attribute it would be a cycle, and delay the release above.

    def submit(self, fn: Callable[..., _Result], /, *args: Any, **kwargs: Any) -> Future[_Result]:
        """Call `fn` on a worker. See `Submitter.submit`."""
        return self._submit(_NO_OPTIONS, fn, args, kwargs)

    @property
    def pool_dir(self) -> Path:
        """The directory that `mwpy worker`, `mwpy condor submit-file` and `mwpy stop` take."""
        return self._pool_dir

    @property
    def stats(self) -> Mapping[str, Any] | None:
        """The pool's statistics, once it has shut down."""
        return None if self._broker.outcome is None else self._broker.outcome.stats

    def share(self, value: Any) -> Shared:
        """Return a stand-in for a large argument, which then travels once to each worker.

        Calls on one core get the same copy, so they must not change it.
        """
        shared = Shared(pack(value))
        if self._caches:
            shared.fingerprint, shared.files = fingerprint(value)
        return shared

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more calls, and release the workers once the others are done."""
        with self._closing:
            self._closed = True
        self._broker.finish(cancel_waiting=cancel_futures)
        if wait:
            _close(self._broker, interrupted=False)

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        if isinstance(error, KeyboardInterrupt):
            self._closed = True
            _close(self._broker, interrupted=True)
        else:
            self.shutdown()

    def _share_if_common(self, content: Any) -> Any:
        """A large file is sent to every worker only once a second call needs it."""
        if not isinstance(content, bytes) or len(content) < _LARGE_FILE_BYTES:
            return content
        seen = hash(content) in self._large_files
        self._large_files.add(hash(content))
        # With a cache, the call's key must not depend on whether this is the first.
        shared = self.share(content)
        shared.published = seen
        return shared

    def _submit(
        self,
        options: CallOptions,
        function: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        finisher: Callable[[Any], bool] | None = None,
    ) -> Call:
        call, sound = Call(self._broker, options), True
        try:
            call.function = function if type(function) is Shared else self._functions.pack(function)
            call.arguments, call.references = pack_arguments(args, kwargs)
            if self._caches:
                reads = [files_in(Path(each)) for each in options.reads]
                parts = [call.function.fingerprint, args, kwargs, reads]
                call.identity, call.files = fingerprint(parts)
                files_digest(call.files)  # So that the broker's thread seldom has to read them.
        except Exception as error:
            call.set_exception(error)
            sound = False
        if finisher is not None:
            call.finisher = finisher
        with self._closing:
            if self._closed:
                raise RuntimeError("cannot schedule new futures after shutdown")
            if self._broker.failure is not None:
                raise self._broker.failure
            if sound:
                self._broker.enqueue(call)
        return call


def _close(broker: Broker, interrupted: bool) -> None:
    """Wait for the pool to end, which it does at once after Ctrl-C."""
    broker.finish(cancel_waiting=interrupted, abandon_running=interrupted)
    try:
        broker.join(callbacks=not interrupted)
    except KeyboardInterrupt:
        if not interrupted:
            _close(broker, interrupted=True)
        raise
