"""Workers as Slurm jobs. Each submission is an array, and all of a run's share one name."""

import os
import re
from collections.abc import Callable, Collection
from pathlib import Path

from mwpy.launchers import job_files
from mwpy.launchers.host import Host, archive_of
from mwpy.launchers.interface import Job, JobRules, LaunchError, State
from mwpy.launchers.site import Site
from mwpy.launchers.slurm_files import MAX_CARRIED_BYTES, log_file, worker_script

_ENDED = {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "OUT_OF_MEMORY", "TIMEOUT"}
_STATES = dict.fromkeys(_ENDED, State.ENDED) | {
    "PENDING": State.QUEUED,
    "COMPLETING": State.LEAVING,
    "NODE_FAIL": State.KILLED,
    "PREEMPTED": State.KILLED,
    "REQUEUE_HOLD": State.HELD,
    "SPECIAL_EXIT": State.HELD,
}
_IN_TURN = {"", "None", "Priority", "Resources", "BeginTime"}
_IDS_A_COMMAND = 1000


class SlurmLauncher:
    name = "slurm"

    def __init__(
        self, target: int, site: Site, folder: Path, run_tag: str, say: Callable[[str], None]
    ) -> None:
        self.rules = JobRules(target, site.cores or 1)
        self._site = site
        self._folder = folder
        self._job_name = f"mwpy-{run_tag}"
        self._say = say
        self._host = Host(site.submit_host, run_tag)
        self._reasons: dict[str, str] = {}

    def submit(self, count: int) -> list[Job]:
        small = os.path.getsize(self._folder / job_files.FILES) < MAX_CARRIED_BYTES
        script = worker_script(
            self._site,
            self._host.stage(self._folder),
            count,
            name=self._job_name,
            carried=archive_of(self._folder, [job_files.ENVIRONMENT]) if small else b"",
        )
        # On the command line the name wins over the site's lines and SBATCH_JOB_NAME.
        words = "sbatch", "--parsable", f"--job-name={self._job_name}", f"--array=0-{count - 1}"
        output, warnings = self._host.run(*words, stdin=script.encode())
        if warnings:
            self._say(f"slurm: sbatch says:\n{warnings}")
        array = re.search(r"^(\d+)(;.*)?$", output, re.MULTILINE)
        if array is None:
            raise LaunchError(f"sbatch named no job: {output!r:.200}")
        return [Job(f"slurm/{array[1]}_{number}", State.QUEUED) for number in range(count)]

    def poll(self) -> list[Job]:
        words = "--noheader", "--array", "--states=all", "--format=%i|%T|%r"
        output, _ = self._host.run("squeue", "--me", f"--name={self._job_name}", *words)
        jobs = []
        for number, word, reason in re.findall(r"^(\d+_\d+)\|(\w+)\|(.*)$", output, re.MULTILINE):
            state = _STATES.get(word, State.RUNNING)
            if state is State.QUEUED and "held" in reason.lower():
                state = State.HELD
            jobs.append(Job(f"slurm/{number}", state, word if word in _ENDED else reason))
        self._reasons = {job.id: job.reason for job in jobs}
        return jobs

    def cancel(self, ids: Collection[str]) -> None:
        numbers = [_number(id_) for id_ in ids]
        for start in range(0, len(numbers), _IDS_A_COMMAND):
            self._host.run("scancel", "--quiet", *numbers[start : start + _IDS_A_COMMAND])

    def cancel_all(self) -> None:
        self._host.run("scancel", "--quiet", "--me", f"--name={self._job_name}")
        self._host.unstage(self._folder)

    def stderr_tail(self, id_: str) -> str:
        return self._host.tail(log_file(self._host.stage(self._folder), _number(id_)))

    def forget(self, ids: Collection[str]) -> None:
        folder = self._host.stage(self._folder)
        self._host.remove_if_empty([log_file(folder, _number(id_)) for id_ in ids])

    def why_queued(self, id_: str) -> str:
        reason = self._reasons.get(id_, "")
        return "" if reason in _IN_TURN else f"Slurm gives the reason {reason}"


def _number(id_: str) -> str:
    return id_.removeprefix("slurm/")
