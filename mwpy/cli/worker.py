"""`mwpy worker`."""

import argparse
import contextlib
import math
import os
import signal
import threading
import time
from pathlib import Path

from mwpy.cli.parser import command_parser
from mwpy.common import limits, system
from mwpy.common.files import read_json
from mwpy.common.printing import say
from mwpy.common.units import parse_size
from mwpy.errors import UsageError
from mwpy.node import supervisor
from mwpy.node.connection import FIRST_CONTACT_SECONDS, MASTER_TIMEOUT_SECONDS
from mwpy.node.idleness import Idleness, work_when_idle
from mwpy.node.slot import describe_slot
from mwpy.protocol.messages import Attribute


def worker_command(words: list[str]) -> int:
    parser = command_parser(
        "worker",
        "Work for a run until it ends. On SIGTERM or Ctrl-C the worker hands back "
        "what it has and leaves; a second signal makes it leave at once.",
    )
    parser.add_argument("connect_file", type=Path, metavar="DIR/connect.json")
    parser.add_argument(
        "--cores",
        type=_cores,
        metavar="N",
        help="tasks to run at once, or `all` (default: 1, or those of the HTCondor or Slurm job)",
    )
    parser.add_argument(
        "--tag",
        action="append",
        default=[],
        metavar="NAME[=VALUE]",
        help="an attribute that tasks can require or prefer, such as gpu or memory=16G; repeatable",
    )
    add_master_timeout(parser)
    parser.add_argument(
        "--grace",
        type=float,
        default=supervisor.GRACE_SECONDS,
        metavar="SECONDS",
        help="how long a task has to yield after SIGTERM (default: %(default)g)",
    )
    desktop = parser.add_argument_group("on a desktop")
    desktop.add_argument(
        "--when-idle",
        action="store_true",
        help="work at the lowest priority, and only while the machine is not in use",
    )
    desktop.add_argument(
        "--idle-time",
        type=float,
        default=300.0,
        metavar="SECONDS",
        help="how long after its last use it counts as idle (default: %(default)g)",
    )
    desktop.add_argument(
        "--idle-load",
        type=float,
        default=0.5,
        metavar="CORES",
        help="how much other programs may use of an idle machine (default: %(default)g)",
    )
    # These are for launchers.
    parser.add_argument("--name", default="", help=argparse.SUPPRESS)
    parser.add_argument("--until-eof", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--master-pid", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--own-file", action="append", default=[], help=argparse.SUPPRESS)
    given = parser.parse_args(words)
    try:
        return _work(given)
    finally:
        if os.getppid() != given.master_pid:  # It would have removed them, but it has gone.
            for file in given.own_file:
                with contextlib.suppress(OSError):
                    os.unlink(file)


def add_master_timeout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--master-timeout",
        type=float,
        metavar="SECONDS",
        help="how long to wait for a master that has gone "
        f"(default: {MASTER_TIMEOUT_SECONDS:g}, "
        f"or {FIRST_CONTACT_SECONDS:g} if it was never reached)",
    )


def _work(given: argparse.Namespace) -> int:
    slot = describe_slot(os.environ)
    slot_cores = int(slot.pop("cores", 1))
    cores = slot_cores if given.cores is None else given.cores
    if not 1 <= cores <= limits.MAX_LOCAL_WORKERS:
        raise UsageError(f"--cores must be 1 to {limits.MAX_LOCAL_WORKERS}, not {cores}")
    positive = given.master_timeout is None or given.master_timeout > 0
    if not (positive and 0 <= given.grace < math.inf):
        raise UsageError("--master-timeout and --grace must be positive numbers of seconds")
    if not (given.idle_time >= 0 and given.idle_load >= 0):
        raise UsageError("--idle-time and --idle-load must be 0 or more")
    if given.until_eof:
        leave_at_end_of_input()
    file, attributes = given.connect_file, slot | dict(map(_attribute, given.tag))
    file = file / "connect.json" if file.is_dir() else file

    def new_supervisor(has_reached_master: bool = False) -> supervisor.Supervisor:
        hello = supervisor.make_hello(given.name, cores, attributes)
        timeout = given.master_timeout or (MASTER_TIMEOUT_SECONDS if has_reached_master else None)
        return supervisor.Supervisor(file, hello, master_timeout=timeout, grace_seconds=given.grace)

    if given.when_idle:
        read_json(file)  # So that a mistake shows while the owner is there.
        system.lower_priority()
        error = work_when_idle(new_supervisor, Idleness(given.idle_time, given.idle_load))
    else:
        error = new_supervisor().run()
    if error:
        say(f"worker: {error}")
    return 1 if error else 0


def _cores(text: str) -> int:
    try:
        return limits.usable_cores() if text.lower() == "all" else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"it must be a number or `all`, not {text!r}") from None


def leave_at_end_of_input() -> None:
    threading.Thread(target=_signal_at_end_of_input, daemon=True).start()


def _signal_at_end_of_input() -> None:
    while os.read(0, 4096):
        pass
    while True:  # The second signal ends the grace, which is no use without a connection.
        system.signal_main_thread(signal.SIGTERM)
        time.sleep(0.5)


def _attribute(tag: str) -> tuple[str, Attribute]:
    name, equals, text = tag.partition("=")
    if not equals:
        return name, True
    if text.lower() in ("true", "false"):
        return name, text.lower() == "true"
    if name == "memory":
        return name, float(parse_size(text))
    try:
        return name, text if name == "host" else float(text)
    except ValueError:
        return name, text
