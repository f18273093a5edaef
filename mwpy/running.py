"""Starting and resuming runs from Python."""

import contextlib
import dataclasses
import inspect
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

from mwpy.common.printing import say
from mwpy.errors import DamageError, UsageError, os_error_as
from mwpy.launchers.site import overlay, read_settings
from mwpy.master import Master
from mwpy.outcome import Outcome
from mwpy.server.invocation import Invocation, stored_outcome
from mwpy.server.launching import check_commands, end_leftover_workers, saved_options
from mwpy.server.options import Options
from mwpy.shipping.app import App, refuse_run_on_import
from mwpy.store.run_directory import RunDirectory
from mwpy.task import Task
from mwpy.worker import Worker

__all__ = ["Outcome", "master_of", "resume", "run", "stop"]

_STOP_SECONDS = 60.0


def run(
    master_class: type[Any],
    argv: Sequence[object] = (),
    *,
    workers: int | None = None,
    transport: str = "zeromq",
    run_dir: str | os.PathLike[str] | None = None,
    time_limit: float | None = None,
    listen: str | None = None,
    memory_limit: int | str | None = None,
    checkpoint: bool = True,
    checkpoint_interval: float = Options.checkpoint_interval,
    worker_timeout: float = Options.worker_timeout,
    task_grain: float = Options.task_grain,
    task_tries: int = Options.task_tries,
    progress: bool = True,
    condor: int | None = None,
    slurm: int | None = None,
    ssh: Sequence[str] = (),
    site: str | os.PathLike[str] | Mapping[str, Any] | None = None,
) -> Outcome:
    """Run an app to its end, or until it is stopped, and return its `Outcome`.

    A mistake in a hook gives the status "failed", with the traceback in `Outcome.error`. Bad
    input raises `UsageError`.

    Args:
        master_class: The app's subclass of `Master`, or of `mwpy.search.Problem`.
        argv: What `get_userinfo` gets, as strings.
        workers: Local cores to work on, by default all that are usable. 0 waits for `mwpy worker`.
        transport: "zeromq"; "files", through the run directory; or "inline", in this process.
        run_dir: Where checkpoints go. The default is a fresh directory under `mwpy-runs/`.
        time_limit: Seconds after which the run stops, to be resumed.
        listen: HOST:PORT for workers on other machines. The default is loopback.
        memory_limit: The master's memory, such as "500M". Waiting tasks past it go to disk.
            The default is a quarter of the machine's.
        checkpoint: False saves no state, and the run cannot be resumed.
        checkpoint_interval: The least seconds between checkpoints.
        worker_timeout: Seconds of silence after which a worker's tasks go to others.
        task_grain: Seconds after which `should_yield` turns true. It grows if the master is busy.
        task_tries: How often a task may raise or crash before it is given up.
        progress: Whether to print progress on standard error.
        condor: How many HTCondor jobs to keep, each a worker.
        slurm: The same for Slurm.
        ssh: Hosts to keep a worker on, each as HOST or HOST/CORES.
        site: What those jobs ask for: a TOML file, or a mapping with the same keys, such as
            `{"memory": "2G", "slurm": {"partition": "short"}}`.
    """
    refuse_run_on_import()
    master_class = master_of(master_class)
    if isinstance(argv, str):
        raise UsageError(f"argv is a list of arguments, not one string; try {argv.split()}")
    given: dict[str, Any] = locals() | {"site": read_settings(site or {})}
    options = Options(**{each.name: given[each.name] for each in dataclasses.fields(Options)})
    check_commands(options)
    arguments = [str(argument) for argument in argv]
    app = _locate(master_class, options)
    directory = (
        RunDirectory.fresh(master_class.__name__) if run_dir is None else RunDirectory(run_dir)
    )
    description = {
        "app": dataclasses.asdict(app),
        "argv": arguments,
        "cwd": os.getcwd(),
        "options": options.lasting(),
    }
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(directory.release)
        database = directory.create(description)
        cleanup.callback(database.close)
        invocation = None
        try:
            invocation = Invocation(master_class, app, directory, database, options)
            return invocation.run(arguments)
        finally:
            if invocation is None or not invocation.worth_resuming:
                database.close()
                directory.discard()


def resume(
    run_dir: str | os.PathLike[str], master_class: type[Any] | None = None, **options: Any
) -> Outcome:
    """Go on with a run that stopped, failed or crashed. A finished run returns its outcome again.

    `options` are those of `run`, and default to the run's own, but for the time limit.
    `master_class` replaces the class that the run began with, as after an edit in a notebook.
    """
    refuse_run_on_import()
    directory = RunDirectory(run_dir)
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(directory.release)
        database = directory.open()
        cleanup.callback(database.close)
        if outcome := stored_outcome(database, directory):
            return outcome
        description = directory.description()
        try:
            app, saved = App(**description["app"]), Options(**description["options"])
            argv, cwd = list(description["argv"]), os.fspath(description["cwd"])
        except (KeyError, TypeError) as error:
            raise DamageError(f"{directory.description_file} is damaged: {error!r}") from None
        if not saved.checkpoint or options.get("checkpoint") is False:
            raise UsageError("a run without checkpoints cannot be resumed")
        if not os.path.isdir(cwd):
            raise UsageError(f"the run's working directory {cwd} is gone")
        site = overlay(saved.site, read_settings(options.pop("site", None) or {}))
        chosen = dataclasses.replace(saved, site=site, **options)
        check_commands(chosen)
        if master_class is not None:
            app = _locate(master_of(master_class), chosen)
        cleanup.enter_context(contextlib.chdir(cwd))
        master_class = master_of(master_class or app.load())
        if chosen.lasting() != saved.lasting() or dataclasses.asdict(app) != description["app"]:
            directory.describe(
                description | {"app": dataclasses.asdict(app), "options": chosen.lasting()}
            )
        return Invocation(master_class, app, directory, database, chosen).run(argv)


def stop(run_dir: str | os.PathLike[str]) -> bool:
    """Have a run checkpoint and stop, or end the workers and jobs that a crashed one has left.

    Returns False, and says why, if the master or some jobs are still there.
    """
    directory = RunDirectory(run_dir)
    options = saved_options(directory)
    with os_error_as(UsageError, f"cannot write in {directory.path}"):
        if directory.is_live():
            directory.stop_file.touch()
        deadline = time.monotonic() + _STOP_SECONDS
        while directory.is_live():
            if time.monotonic() > deadline:
                say("the master is still in a hook, and will stop when that returns")
                return False
            time.sleep(0.05)
        # Even a master that was live may have been killed before it had removed them.
        return end_leftover_workers(directory, options, say)


def _locate(master_class: type[Master], options: Options) -> App:
    try:
        return App.of(master_class)
    except UsageError:
        if options.transport != "inline":
            raise
        return App(master_class.__qualname__)  # It runs here, and resumes if it is given again.


def master_of(app: Any) -> type[Master]:
    """An app's master. One that lacks a class or a hook is refused, before anything starts."""
    if isinstance(app, type) and hasattr(app, "_mwpy_master"):  # Such as a search's `Problem`.
        _check_class(app, object, "the app")
        app = app._mwpy_master
    master_class: type[Master] = app
    _check_class(master_class, Master, "the app")
    name = master_class.__name__
    _check_class(getattr(master_class, "task_class", None), Task, f"{name}.task_class")
    _check_class(getattr(master_class, "worker_class", None), Worker, f"{name}.worker_class")
    writes = master_class.write_master_state is not Master.write_master_state
    if writes != (master_class.read_master_state is not Master.read_master_state):
        raise UsageError(f"{name} needs both write_master_state and read_master_state, or neither")
    return master_class


def _check_class(candidate: Any, base: type, role: str) -> None:
    if not (isinstance(candidate, type) and issubclass(candidate, base)):
        raise UsageError(f"{role} must be a subclass of mwpy.{base.__name__}, not {candidate!r}")
    if inspect.isabstract(candidate):
        missing = ", ".join(sorted(vars(candidate)["__abstractmethods__"]))
        raise UsageError(f"{candidate.__name__} must define {missing}")
