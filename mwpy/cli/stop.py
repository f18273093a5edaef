"""`mwpy stop`."""

import os

from mwpy.cli.parser import command_parser
from mwpy.common.printing import say
from mwpy.running import stop
from mwpy.store.run_directory import RunDirectory


def stop_command(words: list[str]) -> int:
    parser = command_parser(
        "stop",
        "Have a run checkpoint and stop, and wait until it has. It works from any "
        "machine that sees the directory. After a crash it ends the workers and jobs left.",
    )
    parser.add_argument("run_dir", metavar="DIR", help="the run's directory")
    directory = RunDirectory(parser.parse_args(words).run_dir)
    was_live = os.access(directory.path, os.W_OK) and directory.is_live()
    if not stop(directory.path):
        return 1
    say(f"stopped {directory.path}" if was_live else f"no master is running in {directory.path}")
    return 0
