"""Workers as HTCondor jobs, through the `condor_*` commands.

Jobs carry the run's tag in their ads. That is how a resumed master finds them, even those that
its predecessor was killed too soon to hear of.
"""

import json
import re
from collections.abc import Callable, Collection
from pathlib import Path

from mwpy.launchers.condor_files import RUN_ATTRIBUTE, log_file, worker_file
from mwpy.launchers.host import Host
from mwpy.launchers.interface import Job, JobRules, LaunchError, State
from mwpy.launchers.site import Site

# By JobStatus. A removed job (3) stays listed until its process has gone.
_STATES = {1: State.QUEUED, 3: State.LEAVING, 4: State.LEAVING, 5: State.HELD}
_IDS_A_COMMAND = 1000


class CondorLauncher:
    name = "condor"

    def __init__(
        self, target: int, site: Site, folder: Path, run_tag: str, say: Callable[[str], None]
    ) -> None:
        self.rules = JobRules(target, site.cores or 1)
        self._site = site
        self._folder = folder
        self._run_tag = run_tag
        self._say = say
        self._host = Host(site.submit_host, run_tag)
        self._ours = "-constraint", f'{RUN_ATTRIBUTE} =?= "{run_tag}"'
        worker_file(site, folder, 1)  # Text that HTCondor cannot take is refused now.

    def submit(self, count: int) -> list[Job]:
        text = worker_file(self._site, self._host.stage(self._folder), count, run_tag=self._run_tag)
        output, warnings = self._host.run("condor_submit", "-terse", "-", stdin=text.encode())
        if warnings:  # A misspelt command gets no more than this.
            self._say(f"condor: condor_submit says:\n{warnings}")
        cluster = re.search(r"^(\d+)\.0 - ", output, re.MULTILINE)
        if cluster is None:
            raise LaunchError(f"condor_submit named no job: {output!r:.200}")
        return [Job(f"condor/{cluster[1]}.{number}", State.QUEUED) for number in range(count)]

    def poll(self) -> list[Job]:
        fields = "ClusterId,ProcId,JobStatus,HoldReason"
        output, _ = self._host.run("condor_q", *self._ours, "-json", "-attributes", fields)
        try:
            return [
                Job(
                    f"condor/{ad['ClusterId']}.{ad['ProcId']}",
                    _STATES.get(ad["JobStatus"], State.RUNNING),
                    ad.get("HoldReason") or "",
                )
                for ad in json.loads(output.strip() or "[]")
            ]
        except (ValueError, KeyError, TypeError):
            raise LaunchError(f"condor_q printed no list of jobs: {output!r:.200}") from None

    def cancel(self, ids: Collection[str]) -> None:
        numbers = [_number(id_) for id_ in ids]
        for start in range(0, len(numbers), _IDS_A_COMMAND):
            # It exits with 1 for a job that has just ended.
            self._host.run("condor_rm", *numbers[start : start + _IDS_A_COMMAND], fine=(0, 1))

    def cancel_all(self) -> None:
        _, warnings = self._host.run("condor_rm", *self._ours, fine=(0, 1))
        if warnings and any(job.state is not State.LEAVING for job in self.poll()):
            raise LaunchError(f"condor_rm says:\n{warnings}")
        self._host.unstage(self._folder)

    def stderr_tail(self, id_: str) -> str:
        return self._host.tail(log_file(self._host.stage(self._folder), _number(id_)))

    def forget(self, ids: Collection[str]) -> None:
        folder = self._host.stage(self._folder)
        self._host.remove_if_empty([log_file(folder, _number(id_)) for id_ in ids])

    def why_queued(self, id_: str) -> str:
        analysis, _ = self._host.run("condor_q", "-better-analyze", _number(id_))
        if not re.search(r"No machines matched|\b0 slots? match", analysis):
            return ""
        unmet = re.findall(r"^\[\d+\]\s+0\s+([^\[\s].*)$", analysis, re.MULTILINE)
        return (
            f"no machine in the pool meets {' and '.join(unmet) or 'all its requirements'}; "
            f"see `condor_q -better-analyze {_number(id_)}`"
        )


def _number(id_: str) -> str:
    return id_.removeprefix("condor/")
