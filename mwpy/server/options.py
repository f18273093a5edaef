"""How a run is carried out, as opposed to what it computes."""

import dataclasses
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from mwpy import transports
from mwpy.boinc import settings
from mwpy.common import limits
from mwpy.common.slurm_job import Allocation
from mwpy.common.units import parse_size
from mwpy.errors import DamageError, UsageError
from mwpy.launchers.site import KINDS, Settings, Site
from mwpy.launchers.ssh import split_host
from mwpy.scheduler import Policy
from mwpy.store.run_directory import RunDirectory
from mwpy.transports.addresses import every_interface, split_address

MAX_JOBS = 100_000
_MIN_MEMORY_BYTES = 2**20
_BASE_MEMORY_BYTES = 100 * 2**20  # The interpreter and its libraries.


@dataclass(frozen=True)
class Options:
    workers: int | None = None
    transport: str = "zeromq"
    time_limit: float | None = None
    listen: str | None = None
    memory_limit: int | str | None = None
    checkpoint: bool = True
    checkpoint_interval: float = 3.0
    worker_timeout: float = 60.0
    task_grain: float = 2.0
    task_tries: int = 3
    progress: bool = True
    condor: int | None = None
    slurm: int | None = None
    ssh: Sequence[str] = ()
    site: Settings = field(default_factory=dict)
    pool: str | None = None
    boinc: str | None = None
    boinc_units: int | None = None
    boinc_unit_time: float | str | None = None
    boinc_deadline: float | str | None = None
    boinc_memory: int | str | None = None

    def __post_init__(self) -> None:
        if self.transport not in transports.NAMES:
            known = ", ".join(transports.NAMES)
            raise UsageError(f"the transport is one of {known}, not {self.transport!r}")
        if self.workers is not None and self.workers not in range(limits.MAX_LOCAL_WORKERS + 1):
            raise UsageError(
                f"workers must be 0 to {limits.MAX_LOCAL_WORKERS}, not {self.workers!r}"
            )
        object.__setattr__(self, "workers", None if self.workers is None else int(self.workers))
        if not isinstance(self.task_tries, int) or self.task_tries < 1:
            raise UsageError(f"task tries must be 1 or more, not {self.task_tries!r}")
        least_seconds = {"time_limit": 0, "checkpoint_interval": 0.01, "worker_timeout": 0.5}
        for name, least in (least_seconds | {"task_grain": 0.001}).items():
            seconds = getattr(self, name)
            if seconds is None and name == "time_limit":
                continue
            if not isinstance(seconds, int | float) or not least <= seconds < math.inf:
                what = name.replace("_", " ")
                raise UsageError(f"the {what} must be {least} seconds or more, not {seconds!r}")
        if self.memory_limit is not None and parse_size(self.memory_limit) < _MIN_MEMORY_BYTES:
            raise UsageError(f"the memory limit {self.memory_limit!r} is under 1M; give a unit")
        if self.listen is not None:
            split_address(self.listen)
        object.__setattr__(self, "pool", os.path.abspath(self.pool) if self.pool else None)
        self._check_boinc()
        self._check_launchers()

    @property
    def local_cores(self) -> int:
        if self.transport == "inline":
            return 0
        if self.workers is not None or self.pool:
            return self.workers or 0
        usable, given = limits.usable_cores(), Allocation.of(os.environ).cores_here
        return usable if given is None else min(usable, given)

    @property
    def other_nodes(self) -> int:
        """Those of the Slurm job that the master is in, unless the user has given a number."""
        takes_all = self.workers is None and self.transport != "inline" and not self.pool
        return Allocation.of(os.environ).other_nodes if takes_all else 0

    @property
    def launches_elsewhere(self) -> bool:
        return bool(self.condor or self.slurm or self.ssh or self.other_nodes or self.pool)

    @property
    def starts_workers(self) -> bool:
        return bool(self.local_cores or self.launches_elsewhere)

    @property
    def boinc_settings(self) -> settings.Settings:
        given = self.boinc_units, self.boinc_unit_time, self.boinc_deadline, self.boinc_memory
        return settings.Settings.of(*given)

    @property
    def address(self) -> str | None:
        """Where to listen. A tunnel ends on loopback, but a scheduler's machines need more."""
        scheduled = self.condor or self.slurm or self.other_nodes
        return self.listen or (every_interface() if scheduled else None)

    def lasting(self) -> dict[str, Any]:
        """The options that a resume takes over."""
        kept = dataclasses.asdict(dataclasses.replace(self, time_limit=None, progress=True))
        return {k: v for k, v in kept.items() if v is not None or not k.startswith("boinc")}

    def policy(self) -> Policy:
        limit = self.memory_limit
        memory = limits.memory_for_one_process() // 4 if limit is None else parse_size(limit)
        inline = self.transport == "inline"
        return Policy(
            # An inline task, or a breakpoint in it, stops both ends together.
            silence_seconds=1e9 if inline else self.worker_timeout,
            grain_seconds=self.task_grain,
            tries=self.task_tries,
            # Half: sorting for a spill or a checkpoint needs room, and so does the app.
            task_memory_bytes=max((memory - _BASE_MEMORY_BYTES) // 2, memory // 8),
            batching=not inline,
            reserves=not inline,
            rejoin_seconds=0.0 if inline else Policy.rejoin_seconds,
        )

    def _check_boinc(self) -> None:
        server = settings.Server.of(str(self.boinc)) if self.boinc else None
        if server and not server.host:
            server = server._replace(folder=os.path.abspath(os.path.expanduser(server.folder)))
        object.__setattr__(self, "boinc", server and str(server))
        _ = self.boinc_settings

    def _check_launchers(self) -> None:
        for name, jobs in ("condor", self.condor), ("slurm", self.slurm):
            if jobs is not None and (type(jobs) is not int or not 0 <= jobs <= MAX_JOBS):
                raise UsageError(f"{name} must be 0 to {MAX_JOBS:,} jobs, not {jobs!r}")
        hosts = [self.ssh] if isinstance(self.ssh, str) else self.ssh
        object.__setattr__(self, "ssh", [host for host in hosts if host != ""])
        for host in self.ssh:
            split_host(str(host))
        for kind in KINDS:
            Site.of(self.site, kind)
        if self.transport == "inline" and (self.launches_elsewhere or self.boinc):
            raise UsageError("the inline transport is one process, and takes no other workers")


def saved_options(directory: RunDirectory) -> Options:
    try:
        return Options(**directory.description()["options"])
    except (KeyError, TypeError) as error:
        raise DamageError(f"{directory.description_file} is damaged: {error!r}") from None
