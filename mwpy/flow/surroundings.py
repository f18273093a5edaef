"""The state of the process around a call: its folder, its environment and a few settings."""

import contextlib
import hashlib
import os
import pickle
import secrets
import sys
import warnings
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from mwpy.common import system
from mwpy.common.limits import RESERVED_VARIABLE
from mwpy.flow import settings
from mwpy.flow.settings import Setting
from mwpy.flow.stack import module_being_imported
from mwpy.shipping.bundle import FRAMEWORK_FOLDER
from mwpy.shipping.user_code import added_import_paths

_NONCE_BYTES = 16
_working_directory = system.working_directory_reader()
_RAW_ENVIRONMENT: dict[bytes, bytes] = os.environ._data  # type: ignore[attr-defined]


class Sent(NamedTuple):
    """What a worker needs to match a `Surroundings`."""

    folder: str
    first_folder: str  # When the executor started.
    paths: list[str]
    recursion_limit: int
    settings: dict[Setting, Any]
    named_variables: dict[str, str]  # Those that the call's code names.
    named_changes: dict[str, str | None]
    other_changes: bytes  # Only a worker that has the run's secret can read them.


class Surroundings:
    """The script's, at one moment."""

    def __init__(self, followed: Collection[Setting] = ()) -> None:
        self.folder, self.environment = os.getcwd(), dict(os.environ)
        self._raw_environment = dict(_RAW_ENVIRONMENT)
        self._raw_folder = os.fsencode(self.folder)
        self._path, self._recursion_limit = list(sys.path), sys.getrecursionlimit()
        self._followed = sorted(followed, key=repr)
        self.settings = settings.read(self._followed)

    def holds(self) -> bool:
        return (
            self._raw_environment == _RAW_ENVIRONMENT
            and self._raw_folder == _working_directory()
            and self._path == sys.path
            and self._recursion_limit == sys.getrecursionlimit()
            and (not self._followed or self.settings == settings.read(self._followed))
        )

    def sent(self, start: "Surroundings", names: Collection[str], secret: bytes) -> Sent:
        """The rest of the environment may hold keys, which a borrowed machine must not get."""
        now, then = self.environment, start.environment
        changes = {name: now.get(name) for name in now | then if now.get(name) != then.get(name)}
        others = {name: value for name, value in changes.items() if name not in names}
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return Sent(
            self.folder,
            start.folder,
            added_import_paths(),
            self._recursion_limit,
            self.settings,
            {name: now[name] for name in sorted(now) if name in names},
            {name: value for name, value in changes.items() if name in names},
            nonce + _masked(pickle.dumps(others), secret + nonce) if others else b"",
        )


class WorkersSurroundings:
    """Gives each call the script's surroundings, whatever the last call has done to them."""

    def __init__(self, secret: bytes | None, is_inline: bool) -> None:
        self._secret, self._is_inline = secret, is_inline
        self.home = self._folder = os.getcwd()
        # A job's folder has the files that were sent with it.
        self._stays_home = os.path.isdir(FRAMEWORK_FOLDER)
        self._is_settled = False
        self._own = dict(os.environ)
        self._settled: dict[str, str | None] = {}
        self._settings: dict[Setting, Any] = {}  # Those that the initializer has made.
        self._written: dict[Setting, Any] = {}
        self.keep_output()
        self._given: dict[str, str] = {}
        self._sent: Sent | None = None
        self._raw_environment = dict(_RAW_ENVIRONMENT)
        if not is_inline:
            self._keep_what_imports_set()

    def _keep_what_imports_set(self) -> None:
        """A module is imported once, so the variables that it sets must outlast that call."""
        put = os.putenv

        def putenv(name: Any, value: Any) -> None:
            put(name, value)
            if module_being_imported():
                self._settled[os.fsdecode(name)] = os.fsdecode(value)

        os.putenv = putenv

    def enter(self, sent: Sent, *, has_caches: bool) -> None:
        """A cached function or a late import makes its settings once, so then they must last."""
        if self._is_inline:  # It has the script's own.
            self._folder = os.getcwd()
            return
        if sent is not self._sent:
            self._sent = sent
            self._set_folder(sent)
            sys.path[:] = [*sent.paths, *(each for each in sys.path if each not in sent.paths)]
            sys.setrecursionlimit(max(sent.recursion_limit, sys.getrecursionlimit()))
            self._set_environment(sent)
        elif self._raw_environment != _RAW_ENVIRONMENT:
            self._set_environment(sent)
        if sent.settings or self._settings:
            wanted = sent.settings | self._settings
            known = self._written.items() if has_caches else ()
            settings.write({key: each for key, each in wanted.items() if (key, each) not in known})
            self._written |= wanted
        if sys.stdout is not self._stdout or sys.stderr is not self._stderr:
            sys.stdout, sys.stderr = self._stdout, self._stderr
        if warnings.filters != self._filters:
            warnings.resetwarnings()
            warnings.filters[:] = self._filters  # type: ignore[index]
        try:
            if os.getcwd() == self._folder:
                return
        except OSError:  # A call has removed the folder that it went to.
            pass
        self.return_to_folder()

    @contextlib.contextmanager
    def importing(self) -> Iterator[None]:
        """Of modules that the script has imported too, before it made its settings."""
        before = settings.read(self._written)
        yield
        settings.write(before)
        self.return_to_folder()
        self.keep_output()  # As the imports have left it.

    def keep_output(self) -> None:
        """Where output and warnings go now is where they go at the start of each call."""
        self._stdout, self._stderr, self._filters = sys.stdout, sys.stderr, list(warnings.filters)

    def given_environment(self) -> dict[str, str]:
        """Without what imports and the initializer have set, which depends on what has run here."""
        return dict(os.environ) if self._is_inline else self._given

    def return_to_folder(self) -> None:
        os.chdir(self._folder)

    @contextlib.contextmanager
    def settling(self) -> Iterator[None]:
        """What the block does to the folder and the environment stays."""
        followed = [*settings.STANDING, *(self._sent.settings if self._sent else ())]
        before, given = dict(os.environ), settings.read(followed)
        yield
        made = settings.read(followed)
        self._settings = {key: each for key, each in made.items() if each != given.get(key, each)}
        now = dict(os.environ)
        changed = (name for name in now | before if now.get(name) != before.get(name))
        self._settled |= {name: now.get(name) for name in changed}
        if os.getcwd() != self._folder:
            self._folder, self._is_settled = os.getcwd(), True

    def _set_folder(self, sent: Sent) -> None:
        if self._is_settled:
            return
        self._folder, has_moved = self.home, sent.folder != sent.first_folder
        if os.access(sent.folder, os.X_OK) and (has_moved or not self._stays_home):
            self._folder = sent.folder
        elif has_moved and self._stays_home:  # The job's files are not those of that folder.
            self._folder = os.path.join(self.home, "mwpy-elsewhere")
            os.makedirs(self._folder, exist_ok=True)

    def _set_environment(self, sent: Sent) -> None:
        changes = dict(sent.named_changes)
        if sent.other_changes and self._secret:
            nonce, masked = sent.other_changes[:_NONCE_BYTES], sent.other_changes[_NONCE_BYTES:]
            changes |= pickle.loads(_masked(masked, self._secret + nonce))
        own = sent.named_variables | self._own
        self._given = {name: value for name, value in (own | changes).items() if value is not None}
        reserved = {name: own.get(name) for name in self._own.get(RESERVED_VARIABLE, "").split()}
        wanted: dict[str, Any] = own | self._settled | changes | reserved
        for name in {*os.environ, *wanted}:
            if wanted.get(name) is None:
                os.environ.pop(name, None)
            elif os.environ.get(name) != wanted[name]:
                os.environ[name] = wanted[name]
        self._raw_environment = dict(_RAW_ENVIRONMENT)


def scheduler_job() -> str:
    """Names the HTCondor or Slurm job that this process is in, if any."""
    names = "_CONDOR_JOB_AD", "_CONDOR_MACHINE_AD", "_CONDOR_SCRATCH_DIR", "SLURM_JOB_ID"
    return " ".join(ascii(os.environ[name]) for name in names if name in os.environ)


def _masked(data: bytes, key: bytes) -> bytes:
    stream = hashlib.shake_256(key).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))
