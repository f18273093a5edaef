"""The `mwpy` command."""

import argparse
import gc
import importlib
import sys
from collections.abc import Callable

from mwpy.common.printing import say
from mwpy.common.tracebacks import user_traceback
from mwpy.errors import UsageError
from mwpy.version import VERSION

# Each has the function NAME_command in that module, which is loaded only for it.
_COMMANDS = {
    "run": ("run", "run an app"),
    "resume": ("run", "go on after a stop or a crash"),
    "worker": ("worker", "add a worker to a run"),
    "pool": ("pool", "keep workers between runs"),
    "relay": ("relay", "serve workers in the master's place"),
    "status": ("status", "show how a run stands"),
    "report": ("report", "draw a run as an HTML page"),
    "stop": ("control", "checkpoint and stop a run"),
    "scale": ("control", "change how many workers a live run keeps"),
    "backup": ("control", "copy a run, live or not"),
    "new": ("new", "write a working solver to edit, with its test"),
    "doctor": ("doctor", "try a cluster with one job, and say what would mend it"),
    "condor": ("grid", "print HTCondor submit files, or submit glide-ins"),
    "slurm": ("grid", "print a Slurm batch script"),
    "boinc": ("boinc", "install mwpy on a BOINC project's server"),
    "verify": ("verify", "check a run's certificate"),
    "simulate": ("simulate", "run the scheduler on a virtual pool"),
}


def main(argv: list[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    listing = "\n".join(f"  {name:<10}{purpose}" for name, (_, purpose) in _COMMANDS.items())
    parser = argparse.ArgumentParser(
        "mwpy",
        usage="mwpy COMMAND [arguments]",
        description=f"Master-worker optimization on scavenged machines.\n\ncommands:\n{listing}",
        epilog="Each command has its own --help. To see mwpy work:\n"
        "  mwpy run footballpool --matches 5",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"mwpy {VERSION}")
    parser.add_argument("command", choices=_COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    name = parser.parse_args(words[:1]).command
    if argv is None:  # What is loaded here stays for good, so no collection need look at it.
        gc.disable()
    module = importlib.import_module(f"mwpy.cli.{_COMMANDS[name][0]}")
    if argv is None:
        gc.freeze()
        gc.enable()
    command: Callable[[list[str]], int] = getattr(module, f"{name}_command")
    try:
        return command(words[1:])
    except UsageError as error:
        say(f"error: {error}")
        return 2
    except KeyboardInterrupt:
        say("interrupted; the last checkpoint stands")
        return 3
    except Exception as error:  # As from importing the app.
        say(user_traceback(error))
        return 1
