"""The options of `run` and `resume`, and telling them from an app's."""

import argparse
from collections.abc import Collection
from typing import Any

from mwpy import transports
from mwpy.cli.site_arguments import add_launcher_options
from mwpy.server.options import Options

# These are always mwpy's. An app's own option wins over any other that mwpy has.
RESERVED = {"-h", "--help", "--workers", "--transport", "--run-dir", "--time-limit"}
RESERVED |= {"--listen", "--memory-limit", "--json", "--condor", "--slurm", "--ssh"}
_TUNING = [
    ("checkpoint_interval", float, "SECONDS", "the least time between checkpoints"),
    ("worker_timeout", float, "SECONDS", "silence after which a worker's tasks go to others"),
    ("task_grain", float, "SECONDS", "when a task is asked to yield"),
    ("task_tries", int, "N", "how often a task may raise or crash"),
]


def add_run_options(parser: argparse.ArgumentParser) -> None:
    """An option that is not given is left out of the namespace, so that a resume keeps its own."""
    group = parser.add_argument_group("running", argument_default=argparse.SUPPRESS)
    group.add_argument(
        "--workers",
        type=int,
        metavar="N",
        help="local cores (default: all that are usable); 0 waits for `mwpy worker`",
    )
    group.add_argument(
        "--transport",
        choices=transports.NAMES,
        help="zeromq (default); files needs only a shared folder; inline is one process, for pdb",
    )
    group.add_argument(
        "--time-limit", type=float, metavar="SECONDS", help="then stop, ready to be resumed"
    )
    group.add_argument(
        "--listen",
        metavar="HOST:PORT",
        help="take workers from other machines; 0.0.0.0:0 is any address (default: loopback, "
        "or any address with --condor or --slurm)",
    )
    group.add_argument(
        "--memory-limit",
        metavar="SIZE",
        help="the master's memory, such as 500M; waiting tasks past it go to disk "
        "(default: a quarter of the machine's)",
    )
    group.add_argument(
        "--json",
        action="store_true",
        help='print one JSON object, {"status", "result", "stats"}, and all else on standard error',
    )
    add_launcher_options(parser)
    group = parser.add_argument_group("tuning", argument_default=argparse.SUPPRESS)
    for name, kind, metavar, purpose in _TUNING:
        text = f"{purpose} (default: {getattr(Options, name):g})"
        group.add_argument("--" + name.replace("_", "-"), type=kind, metavar=metavar, help=text)
    group.add_argument(
        "--no-progress", dest="progress", action="store_false", help="print no progress lines"
    )


def option_actions(parser: argparse.ArgumentParser) -> dict[str, Any]:
    return dict(parser._option_string_actions)


def split_arguments(
    words: list[str], parser: argparse.ArgumentParser, apps_own: Collection[str] = ()
) -> tuple[list[str], list[str]]:
    """Divide words into mwpy's and the rest, each in its order. Everything from `--` on is rest."""
    actions = option_actions(parser)
    ours: list[str] = []
    rest: list[str] = []
    remaining = iter(words)
    for word in remaining:
        name, equals, _ = word.partition("=")
        if word == "--":
            rest += [word, *remaining]
        elif name in actions and (name in RESERVED or name not in apps_own):
            ours.append(word)
            if not equals and actions[name].nargs != 0:
                ours += [value for value in [next(remaining, None)] if value is not None]
        else:
            rest.append(word)
    return ours, rest
