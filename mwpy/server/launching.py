"""From a run's options to its launchers, and between the factory and the scheduler."""

import contextlib
import dataclasses
import functools
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from mwpy.common.files import read_json
from mwpy.common.limits import MAX_LOCAL_WORKERS
from mwpy.errors import AppError, UsageError
from mwpy.launchers.allocation import AllocationLauncher
from mwpy.launchers.batch import BatchLauncher
from mwpy.launchers.condor import CondorLauncher
from mwpy.launchers.condor_files import worker_file
from mwpy.launchers.factory import Factory
from mwpy.launchers.host import require_command
from mwpy.launchers.interface import JOB_ATTRIBUTE, Launcher
from mwpy.launchers.job_files import job_folder, write_job_files
from mwpy.launchers.local import LocalLauncher
from mwpy.launchers.managed import ShutdownWaits
from mwpy.launchers.site import Settings, Site, overlay
from mwpy.launchers.slurm import SlurmLauncher
from mwpy.launchers.ssh import SshLauncher, launcher_names
from mwpy.launchers.submission import Submission, SubmissionRecord, run_tag
from mwpy.protocol.resources import Resources
from mwpy.scheduler import BY_HAND, STARTING, Outlook
from mwpy.server.borrowing import Borrower, check_pool, leave_pool
from mwpy.server.capacity import this_machine
from mwpy.server.driver import Driver
from mwpy.server.options import Options, saved_options
from mwpy.server.relaying import Relaying
from mwpy.shipping.app import App
from mwpy.shipping.bundle import gather_contents
from mwpy.shipping.code_copy import CodeCopy
from mwpy.shipping.digest import short_digest
from mwpy.store.run_directory import RunDirectory

FULL_WAITS = ShutdownWaits(exit_seconds=0.5, drain_seconds=10.0)
AFTER_A_SIGNAL = ShutdownWaits(exit_seconds=0.5, drain_seconds=1.0, command_seconds=1.0)
NO_WAITS = ShutdownWaits(
    exit_seconds=0.0, drain_seconds=0.0, command_seconds=0.2, submit_seconds=0.2
)

_SCHEDULERS: dict[str, Callable[..., BatchLauncher]] = {
    "condor": CondorLauncher,
    "slurm": SlurmLauncher,
}
_COMMANDS = {"condor": "condor_submit", "slurm": "sbatch", "ssh": "ssh"}
WORKERS_SURVEYED_A_SECOND = 5000
_UNITING_SECONDS = 1.0


def _sites(options: Options) -> Iterator[tuple[str, Site]]:
    """Of the launchers that are asked for jobs."""
    return ((kind, Site.of(options.site, kind)) for kind in _COMMANDS if getattr(options, kind))


def check_commands(options: Options) -> None:
    if options.pool:
        check_pool(options.pool)
    for kind, site in _sites(options):
        require_command("ssh" if site.submit_host else _COMMANDS[kind], f"--{kind}")
        if kind == "condor":  # Text that HTCondor cannot take is refused before the set-up.
            worker_file(site, Path(), 1)


def _remote_launchers(
    directory: RunDirectory, options: Options, say: Callable[[str], None], relaying: Relaying
) -> Iterator[tuple[Launcher, SubmissionRecord | None]]:
    for kind in _SCHEDULERS:
        for launcher, record in _batch_launcher(directory, options, kind, say):
            launcher.relay = functools.partial(relaying.first_contact, kind)
            yield launcher, record
    site = Site.of(options.site, "ssh")
    folder = job_folder(directory.jobs_folder, "ssh", site)
    for name, word in launcher_names(options.ssh):
        yield SshLauncher(name, word, site, folder), None
    if options.other_nodes:
        site = Site.of(options.site, "slurm")
        folder = job_folder(directory.jobs_folder, "slurm", site)
        yield AllocationLauncher(options.other_nodes, site, folder), None


def _local_launcher(directory: RunDirectory, options: Options) -> LocalLauncher:
    return LocalLauncher(
        directory.workers_folder,
        directory.connect_file,
        options.local_cores,
        resumable=options.checkpoint,
    )


def _batch_launcher(
    directory: RunDirectory, options: Options, kind: str, say: Callable[[str], None]
) -> Iterator[tuple[BatchLauncher, SubmissionRecord]]:
    """There is one if jobs are asked for, or if an earlier master's are to be removed."""
    target, wanted = getattr(options, kind) or 0, None
    if target:
        digest = short_digest(directory.connect_file.read_bytes())
        wanted = Submission(str(directory.path.resolve()), Site.of(options.site, kind), digest)

    def make(submission: Submission) -> BatchLauncher:
        folder = job_folder(directory.jobs_folder, kind, submission.site)
        return _SCHEDULERS[kind](target, submission.site, folder, run_tag(submission.run_dir), say)

    record = SubmissionRecord(directory.jobs_folder / f"{kind}.json", wanted, make, say)
    if record.submission is not None:
        yield make(record.submission), record


def end_leftover_workers(
    directory: RunDirectory, options: Options, say: Callable[[str], None]
) -> bool:
    """End the workers and jobs of a master that has died. Returns whether that is confirmed."""
    leave_pool(directory, options)
    no_more = dataclasses.replace(options, condor=None, slurm=None, ssh=())
    remote = _remote_launchers(directory, no_more, say, Relaying(directory.jobs_folder))
    factory = Factory([_local_launcher(directory, no_more)], list(remote))
    return factory.close(FULL_WAITS._replace(exit_seconds=0.0), say)


def prepare_by_hand(
    directory: RunDirectory, kind: str, settings: Settings, say: Callable[[str], None]
) -> tuple[Site, Path]:
    """Write a job's folder for a run that another process owns, with that run's settings."""
    description = directory.description()
    options = saved_options(directory)
    if not directory.connect_file.exists():
        raise UsageError(f"the run in {directory.path} takes no workers, or has not begun to")
    if not os.path.isdir(description["cwd"]):
        raise UsageError(f"the run's working directory {description['cwd']} is gone")
    site = Site.of(overlay(options.site, settings), kind)
    connect = read_json(directory.connect_file)
    copy = CodeCopy.from_contact(connect.get("code"), directory.path)
    with (
        contextlib.chdir(description["cwd"]),
        copy.installed() if copy else contextlib.nullcontext(),
    ):
        App(**connect["app"]).load(copy=copy)
        contents = gather_contents(connect, directory.path)
    if options.transport == "zeromq" and options.address is None:
        say("the master listens on loopback; for other machines, resume it with --listen 0.0.0.0")
    return site, write_job_files(directory.jobs_folder, contents, kind, site, say)


@dataclass(eq=False)
class Launching:
    """Joins the factory to the scheduler: one learns the demand, and the other which jobs have
    ended.
    """

    _driver: Driver
    _directory: RunDirectory
    _options: Options
    _say: Callable[[str], None]

    def __post_init__(self) -> None:
        self._survey_at = self._unite_at = 0.0
        self._has_jobs = True
        self._borrower: Borrower | None = None
        self._prepared: dict[str, tuple[Site, object]] = {}
        self._workers: dict[str, str] = {}  # The worker of each job, at the last survey.
        self._relaying = Relaying(self._directory.jobs_folder)
        self._local = _local_launcher(self._directory, self._options)
        remote = _remote_launchers(self._directory, self._options, self._say, self._relaying)
        self._factory = Factory([self._local], list(remote))
        self._driver.scheduler.outlook = self._outlook()
        if nodes := self._options.other_nodes:
            self._say(f"allocation: starting workers with srun on {nodes:,} of the job's nodes")

    def prepare(self, options: Options) -> None:
        """Write what the jobs carry. The run's connect.json must be up to date."""
        directory, connect = self._directory, None
        sites = dict(_sites(options))
        if options.other_nodes:
            sites["slurm"] = Site.of(options.site, "slurm")
        for kind, site in sites.items():
            connect = connect or read_json(directory.connect_file)
            if self._prepared.get(kind) != (site, connect):
                contents = gather_contents(connect, directory.path)
                write_job_files(directory.jobs_folder, contents, kind, site, self._say)
                self._prepared[kind] = site, connect
        if options.transport == "zeromq":
            batch = {kind: site for kind, site in _sites(options) if kind in _SCHEDULERS}
            self._relaying.prepare(batch, options.address or "")
        if options.pool and not self._borrower:
            self._borrower = Borrower(directory, options, self._say, time.monotonic())

    def rescale(self, options: Options) -> None:
        self.prepare(options)
        remote = _remote_launchers(self._directory, options, self._say, self._relaying)
        self._factory.rescale(options.local_cores, list(remote))
        self._options, self._has_jobs = options, True

    def tend(self) -> None:
        scheduler, now = self._driver.scheduler, time.monotonic()
        if now >= self._driver.lifecycle.stop_at:
            self._factory.stop_submitting()
        elif self._borrower:
            self._borrower.tend(scheduler, now)
        if self._driver.wants_jobs and not self._has_jobs:
            self.rescale(self._options)
        elif self._has_jobs and not self._driver.wants_jobs:
            self._factory.rescale(0, [])
            self._has_jobs = False
        if now >= self._unite_at and self._local.is_divided():
            self._unite_at = now + _UNITING_SECONDS
            self._local.unite_for(self._waiting_sizes(), this_machine())
        if now >= self._survey_at:
            workers = scheduler.joined_workers()
            self._survey_at = now + len(workers) / WORKERS_SURVEYED_A_SECOND
            launched = [each for each in workers if JOB_ATTRIBUTE in each.attributes]
            for worker, contact in self._relaying.moves(launched, now):
                scheduler.redirect(worker, contact)
            by_job = {str(each.attributes[JOB_ATTRIBUTE]): each for each in launched}
            self._workers = {job: worker.id for job, worker in by_job.items()}
            open_tasks = scheduler.tasks_open() - scheduler.tasks_given_up()
            if self._driver.master._mwpy_lends:  # Its jobs are to be there before its runs.
                open_tasks = sys.maxsize
            elif scheduler.has_reserving_tasks():  # Each may fill a job.
                open_tasks *= MAX_LOCAL_WORKERS
            self._factory.on_pool(((job, not w.leases) for job, w in by_job.items()), open_tasks)
            scheduler.outlook = self._outlook()
        gave_up = self._factory.has_given_up  # Read first, so that its reason is in the updates.
        if self._borrower:
            gave_up = self._borrower.has_given_up and not self._factory.expects_workers()
        updates = self._factory.tend()
        for remark in updates.remarks:
            self._say(remark)
        while self._relaying.remarks:
            self._say(self._relaying.remarks.popleft())
        for job in updates.ended:
            # A local worker goes by its job's id, which a resumed master may be waiting to hear.
            self._driver.on_worker_died(self._workers.get(job, job))
        if gave_up and not (scheduler.pool_size() or self._options.boinc):
            raise AppError("no worker could be started, for the reasons above")

    def _waiting_sizes(self) -> set[Resources]:
        if self._driver.master._mwpy_lends:
            return self._driver.wanted_loans
        return set(map(Resources.within, self._driver.scheduler.waiting_by_requirements()))

    def _outlook(self) -> Outlook:
        options = self._options
        is_borrowing = options.pool and not self._driver.scheduler.pool_size()
        if is_borrowing or self._factory.expects_workers():
            # A failure on this very machine is what a plain call would give.
            return STARTING._replace(for_one_task=0.0) if options.local_cores else STARTING
        launched = options.local_cores or options.launches_elsewhere
        return Outlook() if launched or options.transport == "inline" else BY_HAND

    def close(self, waits: ShutdownWaits) -> None:
        if self._borrower:
            self._borrower.close()
        self._factory.stop_submitting()  # First, or a job might go without its relay.
        self._relaying.close()
        self._factory.close(waits, self._say)
