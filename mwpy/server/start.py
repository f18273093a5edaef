"""What one start of the master is given, and the checks that a resume must pass to be given it."""

import contextlib
import dataclasses
import functools
import os
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from mwpy.errors import DamageError, UsageError
from mwpy.launchers.site import overlay, read_settings
from mwpy.master import Changes
from mwpy.monitor import files
from mwpy.resuming import arguments
from mwpy.resuming.app_code import AppCode
from mwpy.resuming.inputs import input_digest
from mwpy.resuming.master_state import overrides
from mwpy.resuming.moves import Moves, find_moves
from mwpy.server.options import Options
from mwpy.shipping.app import App
from mwpy.shipping.code_copy import CodeCopy
from mwpy.store.checkpoint import read_value
from mwpy.store.database import Database
from mwpy.store.origin import Origin, read_origin
from mwpy.store.run_directory import RunDirectory

ACCEPT = "--accept-changes"


@dataclass
class Start:
    """The working directory is the run's from before `code` is made until the start has ended."""

    master_class: Any
    app: App
    code: AppCode
    argv: list[str]
    options: Options
    changes: Changes = field(default_factory=Changes)
    moves: Moves = field(default_factory=Moves)
    # Refuses differences that the app has found, unless the user has accepted changes.
    refuse: Callable[[list[str], str], None] = lambda _differences, _effect: None

    @property
    def reopens(self) -> bool:
        return self.options.checkpoint and overrides(self.master_class(), "act_on_reopen")

    def description(self, directory: RunDirectory) -> dict[str, Any]:
        places = {"cwd": os.getcwd(), "run_dir": str(directory.path.resolve())}
        own = {"app": dataclasses.asdict(self.app), "argv": self.argv, **places}
        return own | {"options": self.options.lasting()}


class Request(NamedTuple):
    """What a resume is asked for."""

    master_class: Any  # In place of the run's own, or None.
    words: Sequence[str]  # The app's options that are to change or, if `repeats`, all arguments.
    repeats: bool  # Whether it is the command that began the run, given again.
    accepts_changes: bool


class StoredRun:
    """A run as its directory describes it, with its paths as they are now. It writes nothing."""

    def __init__(self, directory: RunDirectory, database: Database) -> None:
        self._directory = directory
        self._origin = origin = read_origin(database)
        checkpoint = read_value(database, "checkpoint") or {}
        self._has_begun = bool(checkpoint or origin)
        self._declared = checkpoint.get("inputs") or (origin.declared if origin else {})
        self._command_cwd = Path.cwd()
        description = directory.description()
        try:
            app, self._argv = App(**description["app"]), list(description["argv"])
            cwd, old_run = Path(description["cwd"]), description.get("run_dir")
            moves = self._find_moves(app, cwd, old_run and Path(old_run))
            named = [app.script, *app.paths, *self._argv, *self._known_files()]
            self._moves = moves = moves.with_spellings(str(cwd), named)
            self._options = Options(**moves.value(description["options"]))
        except (KeyError, TypeError) as error:
            raise DamageError(f"{directory.description_file} is damaged: {error!r}") from None
        script, paths = moves.path(app.script), moves.value(app.paths)
        self.app = dataclasses.replace(app, script=script, paths=paths)
        self.cwd = moves.path(str(cwd))
        if origin:  # A backup's description has moved already, and what its master stored has not.
            own = {origin.cwd: self.cwd, origin.run_dir: str(directory.path.resolve())}
            self._moves = Moves(own | moves.folders)
        self._argv = self._moves.value(self._argv)

    @property
    def has_project(self) -> bool:
        inputs = [self._moves.path(path) for path in self._declared]
        return os.path.isdir(self.cwd) and (not inputs or any(map(os.path.exists, inputs)))

    def options(self, given: Mapping[str, Any], *, finished: bool) -> Options:
        if not finished and (not self._options.checkpoint or given.get("checkpoint") is False):
            raise UsageError("a run without checkpoints cannot be resumed")
        site = overlay(self._options.site, read_settings(given.get("site") or {}))
        return dataclasses.replace(self._options, **{**given, "site": site})

    def start(
        self, master_class: Any, app: App, options: Options, request: Request, *, finished: bool
    ) -> Start:
        """Raise `UsageError` unless the run may go on so. Call it in the run's `cwd`.

        `finished` is for a run that cannot be reopened.
        """
        run = str(self._directory.path)
        resume = f"mwpy resume {shlex.quote(run)}"
        differences = []
        if app.identity != self.app.identity:
            differences.append(f"the app is {app.identity}, and was {self.app.identity}")
            if request.repeats:
                raise UsageError(
                    f"{run} holds a run of {self.app.identity}, and not of {app.identity}. "
                    f"Choose another run directory, or go on with that run: {resume}"
                )
        if request.repeats:
            argv = list(request.words)
            changed = arguments.changed_options(master_class, self._argv, argv, run)
        else:
            argv, changed = arguments.with_options(master_class, self._argv, request.words)
            resume += "".join(f" {shlex.quote(word)}" for word in request.words)
        if finished and (changed := arguments.changed_options(master_class, self._argv, argv, run)):
            raise UsageError(
                f"the run in {run} has finished, so {changed[0]} cannot change. Start a new run, "
                f"or print this one's result with: mwpy resume {shlex.quote(run)}"
            )
        code = AppCode(master_class, app)
        start = Start(master_class, app, code, argv, options, moves=self._moves)
        self._check_declared_inputs(request, may_change=start.reopens)
        accepted = request.accepts_changes and code.users.is_used
        mend_paths = functools.partial(self._moves.mend, left_alone=None) if self._moves else None
        changes = Changes(accepted, tuple(changed), mend_paths=mend_paths)
        if self._has_begun and code.users.is_used:
            if request.repeats:
                differences += master_class._mwpy_differences(self._directory.path, changes)
            differences += self._code_differences(code, request)
            if differences or request.repeats or not hasattr(master_class, "problem_class"):
                differences += self._input_differences(request)  # A `Problem` is stored whole.
        if differences and finished:
            raise UsageError(
                f"the run in {run} finished before these changed:{_indented(differences)}\n"
                f"Start a new run, or print that one's result with: {resume}"
            )
        if self._has_begun and not request.accepts_changes:
            way = f"mwpy.resume({run!r}, CLASS, accept_changes=True)"
            if request.repeats:
                way = f"the same command and {ACCEPT}, which in Python is accept_changes=True"
            elif app.importable:
                way = f"{resume} {ACCEPT}"
            self._refuse(differences, "", way)
            start.refuse = functools.partial(self._refuse, way=way)
        start.changes = changes._replace(differences=tuple(differences))
        return start

    def _refuse(self, differences: list[str], effect: str, way: str) -> None:
        run, origin = str(self._directory.path), self._origin or Origin()
        if differences:
            copy = self._directory.code_folder / origin.code_folder
            raise UsageError(
                f"these have changed since the run in {run} began:{_indented(differences)}\n"
                "Undo that, or start a new run."
                + (f" The earlier code is in {copy}." if origin.files else "")
                + f"\nIf the results so far still hold, go on with: {way}"
                + (effect and f"\n{effect}")
            )
        if origin.unsaved_variables:
            raise UsageError(
                f"hooks have changed {', '.join(origin.unsaved_variables)}, which no checkpoint "
                "could hold. If the run can do without that, name it in the class attribute "
                f"`transient`, and go on with: {way}"
            )

    def _known_files(self) -> dict[str, str]:
        """The digests of the code and the inputs, by path."""
        origin = self._origin or Origin()
        return self._declared | origin.inputs | dict(origin.files.values())

    def _find_moves(self, app: App, cwd: Path, old_run: Path | None) -> Moves:
        origin, run = self._origin or Origin(), self._directory.path.resolve()
        digests = self._known_files()
        digests |= {os.path.realpath(path): digest for path, digest in digests.items()}
        paths = [*digests, *filter(None, [app.script])]
        if app.module and not origin.files:
            paths.append(str(cwd / f"{app.module.replace('.', '/')}.py"))

        def matches(path: str, other: str) -> bool:
            return path in digests and (input_digest(other) or "").startswith(digests[path])

        return find_moves(old_run, run, cwd, paths, matches)

    def _check_declared_inputs(self, request: Request, *, may_change: bool) -> None:
        digests = self._declared
        if may_change:  # Only a command in another folder, with other files, is then refused.
            digests = {path: input_digest(self._moves.path(path)) or "" for path in digests}
        for path in self._changed(digests, request, even_gone=not may_change):
            state = "has changed since the run began" if os.path.exists(path) else "is gone"
            raise UsageError(f"the input {path} {state}; put it back as it was, or start a new run")

    def _input_differences(self, request: Request) -> list[str]:
        inputs = self._origin.inputs if self._origin else {}
        return [f"the input {path}" for path in self._changed(inputs, request, even_gone=False)]

    def _changed(
        self, digests: Mapping[str, str], request: Request, *, even_gone: bool
    ) -> Iterator[str]:
        for stored, digest in digests.items():
            now = input_digest(path := self._moves.path(stored))
            if now != digest and (now or even_gone):
                yield path
            elif request.repeats and str(self._command_cwd) != self.cwd:
                # The same words name other files in another folder.
                there = os.path.normpath(self._command_cwd / os.path.relpath(path, self.cwd))
                if path not in self._argv and input_digest(there) not in (None, digest):
                    yield there

    def _code_differences(self, code: AppCode, request: Request) -> list[str]:
        if (origin := self._origin) is None:
            with contextlib.suppress(UsageError, LookupError, TypeError):
                starts = files.read(self._directory.monitor_folder, "provenance")["starts"]
                return code.differences_from_digests(starts[-1]["code"])
            return []
        copy = CodeCopy(self._directory.code_folder / origin.code_folder, code.users)
        lines = code.differences(origin, copy, self._moves)
        if not lines:
            lines = code.differences_in_values(origin, self._moves, repeats=request.repeats)
        if request.master_class is None:
            code.sent_by_value = origin.sent_by_value
            return lines
        return lines + code.differences_in_memory(origin)


def _indented(lines: list[str]) -> str:
    more = [f"and {len(lines) - 20:,} more"] if lines[20:] else []
    return "".join(f"\n  {line}" for line in lines[:20] + more)
