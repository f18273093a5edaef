"""`mwpy status`."""

import json
import sys
import time
from collections.abc import Iterator
from typing import Any

from mwpy.cli.parser import command_parser
from mwpy.monitor.files import blaming_damage
from mwpy.monitor.status import read_status
from mwpy.store.run_directory import RunDirectory

_WATCH_SECONDS = 1.0


def status_command(words: list[str]) -> int:
    parser = command_parser(
        "status",
        "Show how a run stands: live, stopped, crashed, failed or finished. It works "
        "from any machine that sees the directory, and changes nothing.",
    )
    parser.add_argument("run_dir", metavar="DIR", help="the run's directory")
    parser.add_argument("--watch", action="store_true", help="follow the run until it ends")
    parser.add_argument("--json", action="store_true", help="print JSON, an object on each line")
    given = parser.parse_args(words)
    directory = RunDirectory(given.run_dir)
    statuses = _statuses(directory, watch=given.watch)
    try:
        with blaming_damage(directory.path):
            (_print_json if given.json else _show)(statuses)
    except BrokenPipeError:  # As into `head`.
        sys.stdout = None
    except KeyboardInterrupt:
        pass
    return 0


def _statuses(directory: RunDirectory, *, watch: bool) -> Iterator[tuple[dict[str, Any], bool]]:
    """Each comes with whether it is the last."""
    while (status := read_status(directory))["state"] == "live" and watch:
        yield status, False
        time.sleep(_WATCH_SECONDS)
    yield status, True


def _print_json(statuses: Iterator[tuple[dict[str, Any], bool]]) -> None:
    for status, _ in statuses:
        print(json.dumps(status, allow_nan=False), flush=True)


def _show(statuses: Iterator[tuple[dict[str, Any], bool]]) -> None:
    # Imported late: every worker starts through this package.
    from rich.console import Console
    from rich.live import Live

    from mwpy.monitor.view import glance, in_full

    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    console = Console(width=None if sys.stdout.isatty() else 200)
    status, last = next(statuses)
    if not last and console.is_interactive:
        with Live(console=console, auto_refresh=False, transient=True) as live:
            while not last:
                live.update(in_full(status, tracebacks=False), refresh=True)
                status, last = next(statuses)
    while not last:
        console.print(glance(status), "")
        status, last = next(statuses)
    console.print(in_full(status), crop=False)
