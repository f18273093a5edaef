"""How much of its machine a process may use. Login nodes, jobs and containers have control groups.

A group's limit holds for all the groups below it, so the least on the way to the root counts.
"""

import contextlib
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

import psutil

from mwpy.common import system

MAX_LOCAL_WORKERS = 4096
RESERVED_VARIABLE = "MWPY_RESERVED"  # Lists the variables that a reservation has set in a child.
USUAL_THREAD_COUNTS = [f"{name}_NUM_THREADS" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")]
# HTCondor sets these to the slot's cores, and a site may add to them. It sets OMP_THREAD_LIMIT
# too, but that starts no thread, and a lower one would overrule a count that the user chose.
THREAD_COUNT = re.compile(
    r"\w+_(NUM|MAX)_THREADS|CUBACORES|GOMAXPROCS|PYTHON_CPU_COUNT|TF_LOOP_PARALLEL_ITERATIONS"
)
_SELF = Path("/proc/self")


def usable_memory(process: Path = _SELF) -> int:
    """Bytes for this process and its descendants together."""
    limits = [psutil.virtual_memory().total]
    for group in _groups(process, "memory"):
        # Past memory.high a process is not killed, but slowed to a crawl.
        for name in "memory.max", "memory.high", "memory.limit_in_bytes":
            limits += _numbers(group / name)
        # Version 1 also tells of the groups that are above its mount.
        limits += _numbers(group / "memory.stat", "hierarchical_memory_limit ")
    return min(limits)


def memory_for_one_process() -> int:
    """This heeds `ulimit -v` and `ulimit -d` too."""
    limits = [usable_memory()]
    with contextlib.suppress(AttributeError, psutil.Error):  # psutil has none on macOS.
        for kind in psutil.RLIMIT_AS, psutil.RLIMIT_DATA:
            limits.append(psutil.Process().rlimit(kind)[0])
    return min(limit for limit in limits if limit > 0)


def usable_cores(process: Path = _SELF) -> int:
    """Those that it may run on, or fewer if its quota of CPU time would not fill them."""
    cores = system.usable_cores()
    for group in _groups(process, "cpu"):
        for names in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
            match [number for name in names for number in _numbers(group / name)]:
                case [quota, period]:
                    cores = min(cores, math.ceil(quota / period))
    return cores


def _groups(process: Path, controller: str) -> Iterator[Path]:
    """The folders of a process's group and of those above it, in version 1 and in version 2."""
    paths = {}
    for controllers, path in re.findall(r"^\d+:([^:\n]*):(/.*)$", _read(process / "cgroup"), re.M):
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = Path(path)
    mounts = r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S* (\S+)$"
    for root, point, kind, options in re.findall(mounts, _read(process / "mountinfo"), re.M):
        if kind in paths and (kind == "cgroup2" or controller in options.split(",")):
            with contextlib.suppress(ValueError):  # This mount shows another part of the tree.
                below = paths[kind].relative_to(_unescape(root))
                if ".." not in below.parts:
                    yield from (Path(_unescape(point), each) for each in [below, *below.parents])


def _unescape(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _numbers(file: Path, prefix: str = "") -> list[int]:
    """Of the line with this prefix. There is none for `max` or -1, which mean no limit."""
    line = re.search(rf"^{prefix}(.*)$", _read(file), re.M)
    words = line[1].split() if line else []
    return [int(word) for word in words if word.isdecimal() and int(word)]


def _read(file: Path) -> str:
    with contextlib.suppress(OSError):
        return os.fsdecode(file.read_bytes())
    return ""
