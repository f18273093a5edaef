"""`mwpy run` and `mwpy resume`."""

import argparse
import sys

from mwpy.cli.arguments import add_run_options, option_actions, split_arguments
from mwpy.cli.output import run_and_print
from mwpy.cli.parser import command_parser
from mwpy.cli.site_arguments import take_settings
from mwpy.outcome import Outcome
from mwpy.resuming.arguments import app_parser
from mwpy.running import has_begun, master_of, repeat, resume, run
from mwpy.shipping.app import find_master_class
from mwpy.shipping.user_code import hasten_exit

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
    add_options_of_run(parser)
    ours, rest = split_arguments(words, parser)
    if not rest or rest[0].startswith("-"):
        parser.parse_args(ours)
        parser.error("name the app first, as in: mwpy run footballpool --matches 4")
    loaded: list[type] = []

    def start() -> Outcome:
        # In here, so that with --json even what an app prints on import is kept off the output.
        master_class = master_of(find_master_class(rest[0]))
        loaded.append(master_class)
        about = {"prog": f"mwpy run {rest[0]}", "description": vars(master_class).get("__doc__")}
        apps_own = app_parser(master_class, **about)
        ours, (_, *argv) = split_arguments(words, parser, option_actions(apps_own))
        argv = argv[1:] if argv[:1] == ["--"] else argv
        if "-h" in ours or "--help" in ours:
            print(apps_own.format_help())
        options = vars(parser.parse_args(ours))
        options.pop("json", None)
        options["site"] = take_settings(options)
        if options.pop("or_resume") and has_begun(options.get("run_dir")):
            return repeat(master_class, argv, **options)
        return run(master_class, argv, **options)

    code = run_and_print(start, in_json="--json" in ours)
    if words == sys.argv[2:]:  # The process is this command, and no more.
        hasten_exit(loaded[0], code)
    return code


def resume_command(words: list[str]) -> int:
    parser = command_parser(
        "resume",
        "Go on with a run that stopped, failed or crashed, from its last checkpoint. "
        "Options default to the run's own, but for the time limit. "
        "What mwpy does not know goes to the app, which may let a gap, a limit or an output path "
        "change. On a finished run, print its result; a sweep first runs its failed, new and "
        "changed rows.",
        usage="mwpy resume DIR [options] [app's options]",
        epilog=_EXIT_CODES,
    )
    parser.add_argument("run_dir", metavar="DIR", help="the run's directory")
    _add_accept_option(parser)
    add_run_options(parser)
    ours, rest = split_arguments(words, parser)
    options = vars(parser.parse_args([*ours, *rest[: 2 if rest[:1] == ["--"] else 1]]))
    options["argv"] = [word for word in rest if word != "--"][1:]
    in_json = options.pop("json", False)
    options["site"] = take_settings(options)
    return run_and_print(lambda: resume(**options), in_json=in_json)


def add_options_of_run(parser: argparse.ArgumentParser) -> None:
    """Those that a resume takes too, and those of a new run alone."""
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
        help="if --run-dir holds a run of the same app, arguments and inputs, resume that",
    )
    _add_accept_option(parser)
    add_run_options(parser)


def _add_accept_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--accept-changes",
        action="store_true",
        help="the app's code or inputs have changed, and the results so far still hold",
    )
