"""`mwpy run` and `mwpy resume`."""

import argparse
from typing import Any

from mwpy.cli.arguments import add_run_options, option_actions, split_arguments
from mwpy.cli.output import run_and_print
from mwpy.cli.parser import command_parser
from mwpy.cli.site_arguments import take_settings
from mwpy.errors import UsageError
from mwpy.outcome import Outcome
from mwpy.running import master_of, resume, run
from mwpy.shipping.app import find_master_class
from mwpy.store.run_directory import RunDirectory

_EXIT_CODES = "Exit codes: 0 finished, 1 failed, 2 bad input or usage, 3 stopped."


def run_command(words: list[str]) -> int:
    parser = command_parser(
        "run",
        "Run an app. APP is a registered name (such as footballpool), module:Class or "
        "file.py:Class. What mwpy does not know, and all after --, goes to the app; "
        "`mwpy run APP --help` shows its options too.",
        usage="mwpy run APP [options] [app's arguments]",
        epilog=_EXIT_CODES,
    )
    parser.add_argument(
        "--run-dir",
        metavar="DIR",
        help="where checkpoints go (default: a fresh directory under mwpy-runs/)",
    )
    parser.add_argument(
        "--no-checkpoint",
        dest="checkpoint",
        action="store_false",
        help="save no state; the run cannot be resumed",
    )
    parser.add_argument(
        "--or-resume",
        action="store_true",
        help="if --run-dir holds a run, resume that; for a master that is a batch job itself",
    )
    add_run_options(parser)
    ours, rest = split_arguments(words, parser)
    if not rest or rest[0].startswith("-"):
        parser.parse_args(ours)
        parser.error("name the app first, as in: mwpy run footballpool --matches 4")

    def start() -> Outcome:
        # In here, so that with --json even what an app prints on import is kept off the output.
        master_class = master_of(find_master_class(rest[0]))
        app_parser = _app_parser(master_class, rest[0])
        ours, (_, *argv) = split_arguments(words, parser, option_actions(app_parser))
        if "-h" in ours or "--help" in ours:
            print(app_parser.format_help())
        options = vars(parser.parse_args(ours))
        options.pop("json", None)
        options["site"] = take_settings(options)
        if options.pop("or_resume") and _has_begun(options.get("run_dir")):
            options.pop("checkpoint")
            return resume(**options)
        return run(master_class, argv[1:] if argv[:1] == ["--"] else argv, **options)

    return run_and_print(start, in_json="--json" in ours)


def resume_command(words: list[str]) -> int:
    parser = command_parser(
        "resume",
        "Go on with a run that stopped, failed or crashed, from its last checkpoint. "
        "Options default to the run's own, but for the time limit. "
        "On a finished run, print its result.",
        epilog=_EXIT_CODES,
    )
    parser.add_argument("run_dir", metavar="DIR", help="the run's directory")
    add_run_options(parser)
    options = vars(parser.parse_args(words))
    in_json = options.pop("json", False)
    options["site"] = take_settings(options)
    return run_and_print(lambda: resume(**options), in_json=in_json)


def _has_begun(run_dir: str | None) -> bool:
    if run_dir is None:
        raise UsageError("--or-resume needs --run-dir")
    return RunDirectory(run_dir).description_file.exists()


def _app_parser(master_class: Any, name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"mwpy run {name}", description=vars(master_class).get("__doc__"), add_help=False
    )
    master_class().add_arguments(parser)
    return parser
