"""Workers as Slurm jobs. Each submission is an array, and all of a run's share one name."""

import os
import re
from collections.abc import Mapping
from types import MappingProxyType

from mwpy.launchers import job_files
from mwpy.launchers.batch import BatchLauncher
from mwpy.launchers.host import archive_of
from mwpy.launchers.interface import Job, State
from mwpy.launchers.slurm_files import MAX_CARRIED_BYTES, worker_script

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


class SlurmLauncher(BatchLauncher):
    """The run's tag is in each job's name."""

    name = "slurm"
    _reasons: Mapping[str, str] = MappingProxyType({})  # Of each job, at the last poll.

    @property
    def _job_name(self) -> str:
        return f"mwpy-{self._run_tag}"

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
        array = self._submit(*words, text=script, answer=r"^(\d+)(;.*)?$")
        return [Job(f"slurm/{array}_{number}", State.QUEUED) for number in range(count)]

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

    def cancel_all(self) -> None:
        self._host.run("scancel", "--quiet", "--me", f"--name={self._job_name}")
        self._host.unstage(self._folder)

    def why_queued(self, id_: str) -> str:
        reason = self._reasons.get(id_, "")
        return "" if reason in _IN_TURN else f"Slurm gives the reason {reason}"

    def _cancel(self, numbers: list[str]) -> None:
        self._host.run("scancel", "--quiet", *numbers)
