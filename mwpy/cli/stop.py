"""`mwpy stop`."""

import argparse
import time

from mwpy.errors import UsageError
from mwpy.runtime.console import say
from mwpy.runtime.launching import end_leftover_workers, saved_options
from mwpy.store.run_directory import RunDirectory

_WAIT_SECONDS = 60.0


def stop_command(words: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "mwpy stop",
        description="Have a run checkpoint and stop, and wait until it has. It works from any "
        "machine that sees the directory. After a crash it ends the workers and jobs left.",
        allow_abbrev=False,
    )
    parser.add_argument("run_dir", metavar="DIR", help="the run's directory")
    directory = RunDirectory(parser.parse_args(words).run_dir)
    options = saved_options(directory)
    try:
        was_live = directory.is_live()
        if was_live:
            directory.stop_file.touch()
        deadline = time.monotonic() + _WAIT_SECONDS
        while directory.is_live():
            if time.monotonic() > deadline:
                say("the master is still in a hook, and will stop when that returns")
                return 1
            time.sleep(0.05)
        # Even a master that was live may have been killed before it had removed them.
        none_left = end_leftover_workers(directory, options, say)
    except OSError as error:
        raise UsageError(f"cannot write in {directory.path}: {error.strerror}") from None
    say(f"stopped {directory.path}" if was_live else f"no master is running in {directory.path}")
    return 0 if none_left else 1
