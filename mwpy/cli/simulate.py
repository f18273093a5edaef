"""`mwpy simulate`."""

import argparse
import json
from typing import Any

from mwpy.errors import UsageError
from mwpy.runtime.console import say

_FAILURES_SHOWN = 5


def simulate_command(words: list[str]) -> int:
    # Imported late: every worker starts through this package.
    from mwpy.simulation.forecast import MAX_WORKERS, Scenario, forecast

    parser = argparse.ArgumentParser(
        "mwpy simulate",
        description="Run mwpy's real scheduler on a virtual pool, and show how busy the workers "
        "and the master would be. All times are in seconds.",
        allow_abbrev=False,
    )
    pool = parser.add_argument_group("the pool", argument_default=argparse.SUPPRESS)
    for name, kind, metavar, purpose in [
        ("workers", int, "N", f"one-core machines, up to {MAX_WORKERS:,}"),
        ("lifetime", float, "SECONDS", "a machine's mean time in the pool"),
        ("latency", float, "SECONDS", "the network's mean delay, one way"),
        ("task_length", float, "SECONDS", "a task's mean length (default: a search, which yields)"),
        ("silent_share", float, "SHARE", "of machines that vanish without a warning"),
        ("duration", float, "SECONDS", "virtual time (default: 20 task lengths or more)"),
        ("message_cost", float, "SECONDS", "the master's time for each message, in or out"),
        (
            "result_cost",
            float,
            "SECONDS",
            "and for each result, hooks included (default: measured)",
        ),
        ("seed", int, "N", "of the pool's chances"),
    ]:
        default = getattr(Scenario, name)
        text = purpose if default is None else f"{purpose} (default: {default:g})"
        pool.add_argument("--" + name.replace("_", "-"), type=kind, metavar=metavar, help=text)
    trials = parser.add_argument_group("testing mwpy itself").add_mutually_exclusive_group()
    trials.add_argument(
        "--check", type=int, metavar="N", help="run N seeds of faults, from --seed on"
    )
    trials.add_argument("--replay", type=int, metavar="SEED", help="run one, and show its events")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    given = vars(parser.parse_args(words))
    count, replay, in_json = given.pop("check"), given.pop("replay"), given.pop("json")
    if count is None and replay is None:
        figures = forecast(Scenario(**given))
        print(json.dumps(figures) if in_json else _describe(figures))
        return 0
    first = given.pop("seed", 0) if replay is None else replay
    if given:
        raise UsageError(f"--{min(given).replace('_', '-')} does not go with --check or --replay")
    if count is not None and count < 1:
        raise UsageError(f"--check needs 1 seed or more, not {count}")
    return _check(range(first, first + (count or 1)), verbose=replay is not None, in_json=in_json)


def _check(seeds: range, *, verbose: bool, in_json: bool) -> int:
    from mwpy.simulation.trial import run_trial

    failed = []
    for seed in seeds:
        verdict = run_trial(seed, (say if in_json else print) if verbose else None)
        if verdict.failure:
            failed.append(seed)
            if len(failed) <= _FAILURES_SHOWN:
                say(f"seed {seed} ({verdict.workload}) failed {verdict.failure.rstrip()}")
            say(f"replay it with: mwpy simulate --replay {seed}")
    if in_json:
        print(json.dumps({"seeds": len(seeds), "failed": failed}))
    else:
        print(f"{len(seeds) - len(failed):,} of {len(seeds):,} seeds kept every promise")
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
    if figures["slice_seconds"] is not None:
        rows["time slice"] = f"{figures['slice_seconds']:,.1f} s"
    if figures["tasks_failed"]:
        rows["tasks given up"] = f"{figures['tasks_failed']:,}, as their machines kept vanishing"
    heading = f"In the last half of {scenario['duration']:,g} virtual seconds:"
    return "\n".join([heading, *(f"  {name:<19}{value}" for name, value in rows.items())])
