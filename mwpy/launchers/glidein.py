"""HTCondor execute nodes as Slurm jobs. They join the user's pool, and leave when idle."""

import os
import shlex
from collections.abc import Collection

from mwpy.errors import UsageError
from mwpy.launchers.host import Host
from mwpy.launchers.job_files import ENTER_SCRATCH
from mwpy.launchers.site import Site
from mwpy.launchers.slurm_files import header

JOB_NAME = "mwpy-glidein"


def glidein_script(
    site: Site, count: int, idle_seconds: int, condor_master: str, configuration: Collection[str]
) -> str:
    """The node reads the pool's configuration, and what is set here wins over that."""
    here = Host("", "")
    collector = here.run("condor_config_val", "COLLECTOR_HOST").output.strip()
    if not condor_master:
        condor_master = here.run("condor_config_val", "SBIN").output.strip() + "/condor_master"
    settings = {
        "COLLECTOR_HOST": collector,
        "DAEMON_LIST": "MASTER STARTD",
        "USE_SHARED_PORT": "false",
        "SLOT_TYPE_1": "100%",
        "SLOT_TYPE_1_PARTITIONABLE": "true",
        "NUM_SLOTS_TYPE_1": "1",
        "NUM_CPUS": str(site.cores or 1),
        "MEMORY": str(site.memory // 2**20 or 1024 * (site.cores or 1)),
        "STARTD_NOCLAIM_SHUTDOWN": str(idle_seconds),
        "MASTER.DAEMON_SHUTDOWN_FAST": "STARTD_StartTime =?= 0",
        "STARTD_ATTRS": "GLIDEIN_Site",
    }
    if collector.startswith(("127.", "localhost")):  # Or it takes the pool's daemons for its own.
        settings["SEC_USE_FAMILY_SESSION"] = "false"
    for line in configuration:
        name, equals, value = line.partition("=")
        if not (equals and line.isprintable() and name.strip().replace(".", "_").isidentifier()):
            raise UsageError(f"a configuration line is NAME = VALUE, not {line!r}")
        settings[name.strip()] = value.strip()
    variables = [shlex.quote(f"_CONDOR_{name}={value}") for name, value in settings.items()]
    if pool_file := os.environ.get("CONDOR_CONFIG"):
        variables.append(shlex.quote(f"CONDOR_CONFIG={pool_file}"))
    own = [
        *(f'_CONDOR_{name}="$MWPY_SCRATCH/{name.lower()}"' for name in ("LOG", "SPOOL", "EXECUTE")),
        *(f'_CONDOR_{name}="$MWPY_SCRATCH"' for name in ("LOCAL_DIR", "LOCK", "RUN")),
        '_CONDOR_STARTD_NAME="glidein-$SLURM_JOB_ID"',
        '_CONDOR_MASTER_NAME="glidein-$SLURM_JOB_ID"',
        '_CONDOR_GLIDEIN_Site="\\"$SLURM_CLUSTER_NAME\\""',
    ]
    lines = [
        *header(site, JOB_NAME, count, {}),
        "",
        f"# An HTCondor execute node, which leaves after {idle_seconds} seconds without a job.",
        "set -e",
        *ENTER_SCRATCH,
        "mkdir log spool execute",
        " \\\n    ".join(["env", *own, *variables, f"{shlex.quote(condor_master)} -f &"]),
        "# On SIGTERM, HTCondor evicts its jobs gently.",
        "trap 'kill -TERM $!; wait' TERM",
        "wait $! || [ $? = 99 ] || { tail -n 15 log/MasterLog log/StartLog >&2; exit 1; }",
    ]
    return "\n".join([*lines, ""])
