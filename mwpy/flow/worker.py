"""The worker that makes calls."""

import contextlib
import os
import pickle
import time
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import psutil

from mwpy.common import system
from mwpy.errors import TimeIsUp
from mwpy.flow import generators, inline, reads
from mwpy.flow.earlier_reads import EarlierReads
from mwpy.flow.mpi_call import RankCall, call_on_ranks
from mwpy.flow.mpi_program import Spread, spread_over
from mwpy.flow.observing import Observer
from mwpy.flow.ownership import home_of
from mwpy.flow.program import ProgramResult
from mwpy.flow.restoring import Loaded, Namespaces
from mwpy.flow.results import pack_exception, pack_result
from mwpy.flow.stdout import ForwardedStdout
from mwpy.flow.surroundings import WorkersSurroundings, scheduler_job
from mwpy.flow.task import NO_MARK, PLAIN_PROTOCOL, CallTask, Ending, Evicted, Payload
from mwpy.flow.unpacking import Context, Received
from mwpy.flow.watch import Watch
from mwpy.shipping import global_generators
from mwpy.worker import Worker

_SIGNAL_SECONDS = 0.05  # A scheduler signals the processes of a job one after another.
_SHORTEST_PROGRAM_SECONDS = 0.001
_FIELDS = 10  # Of the work of a call without ranks.
_OURS = str(Path(__file__).parents[1])


class _InitializerFailed(Exception):
    pass


class CallWorker(Worker):
    """Makes each call among the variables and the surroundings that came with it."""

    def unpack_worker_init_data(self, data: Any) -> None:
        self._init_data, secret = data, None
        with contextlib.suppress(OSError):
            secret = Path(os.fsdecode(data["secret_file"])).read_bytes()
        self._is_own = secret is not None and scheduler_job() in ("", data["job"])
        self._mark = secret if secret and self._is_own else NO_MARK
        self._is_portable = not (self._is_own or data["allows_all"])
        self._is_inline = inline.is_inline(secret)
        # No scheduler evicts the workers that the script has started on its own machine.
        self._is_local = self._is_own and data["pid"] in (p.pid for p in psutil.Process().parents())
        self._stdout = ForwardedStdout(self._send_printed) if self._is_local else None
        self._surroundings = WorkersSurroundings(secret, self._is_inline)
        self._namespaces = inline.InlineNamespaces() if self._is_inline else Namespaces()
        self._earlier = EarlierReads(self._namespaces.finder, self._namespaces.settled_values)
        self._published: dict[str, tuple[str, Received]] = {}
        self._payload: Payload | None = None  # Of the last call's snapshot.
        self._function: tuple[Payload, Any, Watch | None] | None = None
        self._is_initialized = False
        self._seeded: set[str] = set()  # The global generators that the initializer has seeded.
        self._reseeded: set[str] = set()  # Those that the last call may have.
        self._children_usage = system.usage_of_ended_children()

    def execute_task(self, task: CallTask) -> None:
        started = 0.0 if self._is_local else time.monotonic()
        try:
            if len(task.work) > _FIELDS:
                task.outcome = self._try_on_ranks(task.work[:_FIELDS], *task.work[_FIELDS:])
            else:
                task.outcome = self._try(*task.work[2:])
        except Evicted:
            task.outcome = [Ending.EVICTED]
        except _InitializerFailed as failure:
            task.outcome = [Ending.BROKEN, _traceback(failure.args[0])]
            self.mark_failed(f"the initializer raised {_brief(failure.args[0])}")
        except TimeIsUp as error:
            late = TimeoutError(f"the call took over {task.work[5]:g} s")
            task.outcome = self._raised(late.with_traceback(error.__traceback__))
        except BaseException as error:
            if self._is_inline and type(error).__module__.startswith("mwpy.server."):
                raise  # The master is unwinding.
            task.outcome = self._raised(error)
        if self._is_inline:
            self._surroundings.return_to_folder()
        elif not self._is_local and time.monotonic() - started > _SHORTEST_PROGRAM_SECONDS:
            self._await_signal()
        if self._mwpy.was_signalled():  # So may the processes that the call started have been.
            task.outcome = [Ending.EVICTED]
        if self._stdout and self._stdout.held:
            task.outcome = [Ending.PRINTED, self._mark + self._stdout.take(), task.outcome]

    def _try(
        self,
        snapshot: Payload,
        function: Payload,
        arguments: Payload,
        timeout: float | None = None,
        drawn: Any = (),
        seeds: Any = (),
        results: Any = (),
        remembering: Any = None,
    ) -> Any:
        if snapshot != self._payload:
            self._open_snapshot(snapshot)
        loaded = self._loaded
        self._surroundings.enter(
            loaded.layout.surroundings, has_caches=loaded.layout.keeps_what_it_reads
        )
        if seeds or self._reseeded:
            self._seed(seeds)
        if remembering is None and not loaded.layout.keeps_what_it_reads:
            is_ready = not (drawn or results or loaded.layout.mutables) and self._is_initialized
            if is_ready and self._namespaces.is_in_place(loaded):
                return self._call(loaded.context, function, arguments, timeout)
            context = self._enter(loaded, drawn, results, remembers=False)
            return self._call(context, function, arguments, timeout)
        words, expected, is_declared = remembering or ([], None, False)
        if self._finds_unchanged(expected, seeds):
            return [Ending.UNCHANGED]
        environment = reads.with_seeds(self._surroundings.given_environment(), seeds)
        if loaded.layout.keeps_what_it_reads:
            self._earlier.drop_outdated(environment)
        context = self._enter(loaded, drawn, results, remembers=True)
        observer = self._observer(environment, words)
        with (
            self._earlier.around_a_call(observer, loaded.layout.uses_earlier_reads),
            observer.noting_draws({*generators.GLOBAL} - {name for _, name, _ in drawn}),
            observer.observing(),
        ):
            packed = self._call(context, function, arguments, timeout)
        is_known = remembering and observer.is_steady and (observer.is_complete or is_declared)
        return [Ending.RETURNED, packed, reads.as_list(observer.reads) if is_known else None]

    def _try_on_ranks(self, work: list[Any], ranks: int, cores: int, spread: list[Any]) -> Any:
        snapshot, function, arguments, timeout, _, seeds, _, remembering = work[2:]
        with spread_over(Spread(*spread)):
            if not ranks:  # A program starts its own.
                return self._try(*work[2:])
            if snapshot != self._payload:
                self._open_snapshot(snapshot)
            self._surroundings.enter(
                self._loaded.layout.surroundings, has_caches=self._loaded.layout.keeps_what_it_reads
            )
            if remembering and self._finds_unchanged(remembering[1], seeds):
                return [Ending.UNCHANGED]
            published = dict(self._published_in([snapshot, function, arguments]))
            own = self._init_data, self._mark, self._is_portable, self._surroundings.home
            outcome, reason = call_on_ranks(RankCall(work, published, *own, ranks), cores, timeout)
        if reason is not None:
            self.mark_failed(reason)
        return outcome

    def _published_in(self, payloads: list[Payload]) -> Iterator[tuple[str, Any]]:
        for payload in payloads:
            if isinstance(payload, list):
                yield from self._published_in(payload[1])
            elif isinstance(payload, str):
                name = payload.partition(" ")[0]
                yield name, self.published[name]
                yield from self._published_in(self.published[name][2])

    def _finds_unchanged(self, expected: Any, seeds: Any) -> bool:
        environment = reads.with_seeds(self._surroundings.given_environment(), seeds)
        return expected is not None and reads.are_unchanged(expected, os.getcwd(), environment)

    def _observer(self, environment: Mapping[str, str], words: list[bytes]) -> Observer:
        observer, layout = Observer(environment, self._is_inline), self._loaded.layout
        observer.known_modules = {*self._loaded.texts.modules, *layout.made, "__main__"}
        observer.mention([*map(os.fsdecode, words), *layout.words], layout.folders)
        return observer

    def _call(self, context: Context, head: Payload, arguments: Payload, timeout: Any) -> bytes:
        known = self._function
        is_known = known and known[0] == head and (known[2] is None or known[2].holds())
        function = known[1] if known and is_known else self._open_function(context, head)
        if type(arguments) is bytes and arguments[1] == PLAIN_PROTOCOL:
            args, kwargs = pickle.loads(arguments)
        else:
            args, kwargs = context.load(self._receive(arguments))
        if timeout:
            with self._mwpy.time_limit(timeout):
                value = function(*args, **kwargs)
        else:
            value = function(*args, **kwargs)
        if type(value) is ProgramResult and value.returncode:
            self.mark_failed(f"the program exited with code {value.returncode}")
        classes = self._namespaces.classes
        return self._mark + pack_result(value, classes, portable=self._is_portable)

    def _open_snapshot(self, payload: Payload) -> None:
        self._payload = None
        self._loaded = self._namespaces.open(self._receive(payload))
        if self._namespaces.drop_outdated(self._loaded):
            self._published, self._function, self._is_initialized = {}, None, False
            self._earlier = EarlierReads(self._namespaces.finder, self._namespaces.settled_values)
        self._payload = payload

    def _seed(self, seeds: Any) -> None:
        """A call must not draw what follows from an earlier call's state."""
        given = {name for name, _, _ in seeds} - self._seeded
        for name in self._reseeded - given:
            global_generators.generator(name).seed()
        for name, digest, number in seeds:
            if name in given:
                generators.seed(name, digest, number)
        self._reseeded = given

    def _enter(self, loaded: Loaded, drawn: Any, results: Any, *, remembers: bool) -> Context:
        inputs = {}
        for key, name, pickled in drawn:
            if self._is_inline:
                inputs[key] = inline.generators[key]
            elif name in self._seeded:
                inputs[key] = global_generators.generator(name)
            else:
                inputs[key] = generators.restore(name, pickled)
                self._reseeded.update([name] if name else ())
        if self._namespaces.is_in_place(loaded):
            context = self._namespaces.enter(loaded, inputs)
        else:
            self._function = None
            reads_into = self._earlier.of_imports if remembers else None
            with self._surroundings.importing(), self._recorded(reads_into):
                context = self._namespaces.enter(loaded, inputs)
        if not self._is_initialized:
            if loaded.initializer.data:
                with self._recorded(self._earlier.of_initializer if remembers else None):
                    self._initialize(loaded, context)
            self._is_initialized = True
        for key, packed in results:
            inputs[key] = context.load_result(packed)
        return context

    def _initialize(self, loaded: Loaded, context: Context) -> None:
        before = generators.global_states()
        try:
            with self._surroundings.settling(), self._namespaces.settling(loaded):
                initializer, arguments = context.load(loaded.initializer)
                initializer(*arguments)
        except (Exception, SystemExit) as error:
            raise _InitializerFailed(error) from None
        self._surroundings.keep_output()
        self._seeded = {
            n for n, state in generators.global_states().items() if state != before.get(n)
        }

    @contextlib.contextmanager
    def _recorded(self, into: reads.Reads | None) -> Iterator[None]:
        if into is None:
            yield
            return
        observer = Observer(self._surroundings.given_environment(), self._is_inline)
        if is_initializer := into is self._earlier.of_initializer:
            observer.mention(self._loaded.layout.initializer_words, ())
        with observer.observing():
            yield
        into.update(observer.reads | into)
        self._earlier.initializer_is_complete &= observer.is_complete or not is_initializer

    def _open_function(self, context: Context, payload: Payload) -> Any:
        """A constant one is used again. The snapshot watches any that a module holds."""
        received = self._receive(payload)
        function, watch = context.load(received, 1), Watch()
        is_constant = not received.parts and b"call_input" not in received.data
        is_constant = is_constant and watch.constant(function)
        self._function = (
            (payload, function, None if home_of(function) else watch) if is_constant else None
        )
        return function

    def _receive(self, payload: Payload) -> Received:
        if isinstance(payload, bytes):
            return Received(payload)
        if isinstance(payload, list):
            return Received(payload[0], [*map(self._receive, payload[1])])
        name = payload.partition(" ")[0]
        if name not in self._published or self._published[name][0] != payload:
            present, data, parts = self.published[name]
            if present != payload:  # Only a late copy of a finished call can meet this.
                raise Evicted
            self._published[name] = payload, Received(data, [*map(self._receive, parts)])
        return self._published[name][1]

    def _raised(self, error: BaseException) -> list[Any]:
        self.mark_failed(_brief(error))
        forms = pack_exception(error, self._namespaces.classes, portable=self._is_portable)
        return [Ending.RAISED, _traceback(error), [self._mark + each for each in forms]]

    def _send_printed(self, printed: bytes) -> None:
        self.notify(self._mark + printed)

    def _await_signal(self) -> None:
        """The call's own processes may have had an eviction's signal before this one."""
        before, self._children_usage = self._children_usage, system.usage_of_ended_children()
        if self._children_usage != before:
            time.sleep(_SIGNAL_SECONDS)


def _traceback(error: BaseException) -> str:
    summary = traceback.TracebackException.from_exception(error)
    theirs = [frame for frame in summary.stack if not frame.filename.startswith(_OURS + os.sep)]
    summary.stack = traceback.StackSummary.from_list(theirs)
    return "".join(summary.format()).encode(errors="backslashreplace").decode()


def _brief(error: BaseException) -> str:
    return ascii(traceback.format_exception_only(error)[0].strip()[:300])[1:-1]
