"""What a run is asked to do."""

import argparse
import dataclasses
import decimal
from collections.abc import Callable

from mwpy import UsageError
from mwpy_apps.common.arguments import AppParser
from mwpy_apps.stochastic import tolerances
from mwpy_apps.stochastic.program import Program
from mwpy_apps.stochastic.tree import IndependentTree, Tree

MAX_SAMPLES = 10_000_000
MAX_DRAWS = 500_000_000  # Scenarios times independent blocks. A worker holds a sample's at once.
MAX_SCENARIOS = 10**12
_REPLICATIONS, _LEAST_EVALUATION_SAMPLES = 10, 2_000


@dataclasses.dataclass(frozen=True)
class Options:
    file: str
    time_file: str | None
    stoch_file: str | None
    write_mps: str | None
    max_scenarios: int
    samples: int | None
    replications: int
    evaluation_samples: int
    sampling: str
    seed: int
    gap: float
    clusters: int
    basket: int
    share: float


def _from(low: float, high: float, kind: type = int) -> Callable[[str], float]:
    def number(word: str) -> float:
        try:
            if low <= (value := kind(word)) <= high:
                return value  # type: ignore[no-any-return]
        except ValueError:
            pass
        noun = "a whole number" if kind is int else "a number"
        raise argparse.ArgumentTypeError(f"expected {noun} from {low:,} to {high:,}, not {word!r}")

    return number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE.cor", help="the core file of a problem in SMPS")
    add("--time-file", metavar="FILE", help="(default: FILE.tim or FILE.time)")
    add("--stoch-file", metavar="FILE", help="(default: FILE.sto or FILE.stoch)")
    add("--write-mps", metavar="FILE.mps", help="write the extensive form, and solve nothing")
    for name, metavar, kind, default, meaning in [
        ("max-scenarios", "N", _from(1, MAX_SCENARIOS), 10**6, "the most to enumerate"),
        ("samples", "N", _from(1, MAX_SAMPLES), None, "estimate, from samples of N scenarios"),
        (
            "replications",
            "R",
            _from(1, 10_000),
            None,
            f"how many samples to solve, and to evaluate on (default: {_REPLICATIONS})",
        ),
        (
            "evaluation-samples",
            "M",
            _from(1, MAX_SAMPLES),
            None,
            f"the size of those to evaluate on (default: N, or {_LEAST_EVALUATION_SAMPLES:,})",
        ),
        ("seed", "SEED", _from(0, 2**63), 0, "of the samples"),
        ("gap", "GAP", _from(1e-9, 1, float), tolerances.GAP, "between the bounds, relative"),
        ("clusters", "C", _from(1, 100_000), 500, "the most cuts from one candidate point"),
        ("basket", "K", _from(1, 100), 3, "the most candidate points under evaluation"),
        ("share", "S", _from(0.01, 1, float), 0.7, "of a point's clusters that frees the next"),
    ]:
        suffix = "" if default is None else f" (default: {default:,})"
        add(f"--{name}", metavar=metavar, type=kind, default=default, help=meaning + suffix)
    add("--sampling", choices=["latin", "monte-carlo"], help="(default: latin, a Latin hypercube)")


def parse(argv: list[str]) -> Options:
    parser = AppParser("{}; see `mwpy run stochastic --help`")
    add_arguments(parser)
    given = vars(parser.parse_args(argv))
    for name, default in {
        "replications": _REPLICATIONS,
        "evaluation_samples": max(given["samples"] or 0, _LEAST_EVALUATION_SAMPLES),
        "sampling": "latin",
    }.items():
        if given[name] and not given["samples"]:
            raise UsageError(f"--{name.replace('_', '-')} needs --samples N")
        given[name] = given[name] or default
    if given["write_mps"] is not None and not given["write_mps"].endswith(".mps"):
        raise UsageError(f"--write-mps takes a name that ends in .mps, not {given['write_mps']!r}")
    return Options(**given)


def check_size(options: Options, program: Program, tree: Tree) -> None:
    two_stage, scenarios = program.periods == 2, tree.count(program.periods - 1)
    if options.samples and not two_stage:
        raise UsageError(f"{options.file} has {program.periods} periods, and --samples takes two")
    if options.samples and isinstance(tree, IndependentTree):
        most = MAX_DRAWS // max(len(tree.blocks), 1)
        if max(options.samples, options.evaluation_samples) > most:
            raise UsageError(
                f"{options.file} has {len(tree.blocks):,} independent random elements, "
                f"so a sample may have {most:,} scenarios"
            )
    if not options.samples and scenarios > options.max_scenarios:
        count = format(decimal.Decimal(scenarios), "," if scenarios <= MAX_SCENARIOS else ".1e")
        advice = "give --samples N --replications R for an estimate"
        raise UsageError(
            f"{options.file} has {count} scenarios, and --max-scenarios is "
            f"{options.max_scenarios:,}; raise that, or {advice}"
            + ("" if two_stage else " (of two periods only)")
        )
