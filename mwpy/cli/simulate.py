"""`mwpy simulate`."""

import argparse
import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from typing import Any

from mwpy.cli.output import write_lines
from mwpy.cli.parser import add_options, command_parser
from mwpy.common.printing import say
from mwpy.errors import UsageError

_FAILURES_SHOWN = 5
_DESCRIPTION = """\
Run mwpy's real scheduler on a virtual pool, and show how busy the workers and
the master would be. Machines leave at random, and each is replaced at once.
All times are in seconds."""
_EXAMPLES = """\
examples:
  mwpy simulate --workers 2000 --lifetime 1800 --latency 0.05
      a branch-and-bound search on a wide-area pool
  mwpy simulate --workers 10 --lifetime 3600 --task-length 1200
      what tasks of 20 minutes, which cannot yield, lose to evictions
  mwpy simulate --workers 500 --task-length 0.5 --result-cost 0.002
      whether a master hook of 2 ms can keep up"""
_POOL_OPTIONS = [
    ("workers", int, "N", "one-core machines"),
    ("relays", int, "N", "between them and the master (default: as many as a run would place)"),
    ("lifetime", float, "SECONDS", "a machine's mean time in the pool"),
    ("latency", float, "SECONDS", "the network's mean delay, one way"),
    ("task_length", float, "SECONDS", "a task's mean length (default: a search, which yields)"),
    ("silent_share", float, "SHARE", "of machines that vanish, rather than get 20 s of warning"),
    ("duration", float, "SECONDS", "virtual time (default: 20 task lengths or more)"),
    ("message_cost", float, "SECONDS", "the master's time for each message, in or out"),
    ("result_cost", float, "SECONDS", "and for each result (default: that of a light hook)"),
    ("connection_cost", float, "SECONDS", "and for each new connection"),
    ("seed", int, "N", "of the pool's chances"),
]


def simulate_command(words: list[str]) -> int:
    # Imported late: every worker starts through this package.
    from mwpy.simulation.forecast import Scenario, forecast

    parser = command_parser(
        "simulate",
        _DESCRIPTION,
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    pool = parser.add_argument_group("the pool", argument_default=argparse.SUPPRESS)
    add_options(pool, Scenario, _POOL_OPTIONS)
    trials = parser.add_argument_group("testing mwpy itself").add_mutually_exclusive_group()
    trials.add_argument(
        "--check", type=int, metavar="N", help="run N trials with faults, from --seed on"
    )
    trials.add_argument("--replay", type=int, metavar="SEED", help="run one, and show its events")
    given = vars(parser.parse_args(words))
    count, replay, in_json = given.pop("check"), given.pop("replay"), given.pop("json")
    if count is None and replay is None:
        scenario = Scenario(**given)
        with _progress_bar() as show:
            figures = forecast(scenario, show)
        print(json.dumps(figures) if in_json else _describe(figures))
        return 0
    first = given.pop("seed", 0) if replay is None else replay
    if given:
        mode = "--check" if replay is None else "--replay"
        raise UsageError(f"--{min(given).replace('_', '-')} does not go with {mode}")
    if count is not None and not 1 <= count <= 10**9:
        raise UsageError(f"--check takes 1 to 1,000,000,000 trials, not {count}")
    return _check(range(first, first + (count or 1)), verbose=replay is not None, in_json=in_json)


@contextlib.contextmanager
def _progress_bar(*, hidden: bool = False) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share that is done."""
    from rich.console import Console
    from rich.progress import Progress

    hidden = hidden or not sys.stderr.isatty()
    with Progress(console=Console(stderr=True), transient=True, disable=hidden) as bar:
        task = bar.add_task("simulating", total=1.0)
        yield lambda share: bar.update(task, completed=share)


def _check(seeds: range, *, verbose: bool, in_json: bool) -> int:
    from mwpy.simulation.trial import run_trial

    failed = []
    with _progress_bar(hidden=verbose) as show:
        for done, seed in enumerate(seeds, 1):
            verdict = run_trial(seed, (say if in_json else _print) if verbose else None)
            if verdict.failure:
                failed.append(seed)
                in_full = len(failed) <= _FAILURES_SHOWN
                say(verdict.explanation if in_full else f"seed {seed} failed")
            show(done / len(seeds))
    if in_json:
        print(json.dumps({"seeds": len(seeds), "failed": failed}))
    else:
        _print(f"{len(seeds) - len(failed):,} of {len(seeds):,} seeds kept every promise")
    return 1 if failed else 0


def _describe(figures: dict[str, Any]) -> str:
    scenario = figures["scenario"]
    rows = {
        "utilization": f"{figures['utilization']:.1%} "
        f"({figures['utilization_from_start']:.1%} from the start)",
        "master load": f"{figures['master_load']:.1%}",
        "workers": f"{figures['workers_average']:,.0f} on average"
        f", {figures['workers_seen']:,} seen",
        "tasks a second": f"{figures['tasks_a_second']:,.2f}",
        "messages a second": f"{figures['messages_a_second']:,.0f}",
    }
    if scenario["relays"]:
        rows["relays"] = f"{scenario['relays']:,}, each at a load of {figures['relay_load']:.1%}"
    if figures["slice_seconds"] is not None:
        rows["time slice"] = f"{figures['slice_seconds']:,.1f} s"
    if figures["tasks_failed"]:
        rows["tasks given up"] = f"{figures['tasks_failed']:,}, as their machines kept vanishing"
    heading = f"In the last half of {scenario['duration']:,.10g} virtual seconds:"
    return "\n".join([heading, *(f"  {name:<19}{value}" for name, value in rows.items())])


def _print(line: str) -> None:
    """A closed pipe must not pass for a fault of the trial."""
    write_lines([line], sys.stdout)
