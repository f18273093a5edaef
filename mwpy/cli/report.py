"""`mwpy report`."""

import json
from pathlib import Path

from mwpy.cli.parser import command_parser
from mwpy.common.printing import printable, say
from mwpy.errors import UsageError, os_error_as
from mwpy.monitor.files import blaming_damage
from mwpy.monitor.record import Record
from mwpy.monitor.trace import trace_of
from mwpy.store.run_directory import RunDirectory


def report_command(words: list[str]) -> int:
    parser = command_parser(
        "report", "Draw a run, live or ended, as one HTML file that needs no network."
    )
    parser.add_argument("run_dir", metavar="DIR", help="the run's directory")
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help="where it goes (default: DIR/report.html)"
    )
    parser.add_argument(
        "--trace", type=Path, metavar="FILE", help="also write the timeline for Perfetto"
    )
    given = parser.parse_args(words)
    directory = RunDirectory(given.run_dir)
    for path in filter(None, [given.output, given.trace]):
        if directory.owns(path):
            raise UsageError(f"{path} is one of the run's own files; choose another name")
    with blaming_damage(directory.path):
        record = Record.read(directory)
        from mwpy.monitor.page import page_of  # Late: every worker starts through this package.

        page, usual = page_of(record), directory.path / "report.html"
        if not given.output and usual.is_symlink():  # The directory may be someone else's.
            raise UsageError(f"{usual} is a symbolic link; remove it, or give --output")
        _write(given.output or usual, page)
        for name in record.unreadable:
            say(f"{name} is damaged, and is left out")
        if given.trace:
            _write(given.trace, json.dumps(trace_of(record), allow_nan=False))
    return 0


def _write(path: Path, text: str) -> None:
    with os_error_as(UsageError, f"cannot write {path}"):
        path.write_text(text, encoding="utf-8")
    print(printable(str(path)))
