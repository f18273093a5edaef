"""What a run is asked to do."""

import argparse
import dataclasses

from mwpy import UsageError
from mwpy_apps.common.arguments import AppParser
from mwpy_apps.moralhazard import configuration
from mwpy_apps.moralhazard.configuration import Configuration, ConfigurationError
from mwpy_apps.moralhazard.iteration import METHODS

MAX_LP_COLUMNS = 5_000_000  # In stage 1. Each takes about 700 bytes on each worker.


@dataclasses.dataclass(frozen=True)
class Job:
    file: str | None
    configuration: Configuration
    method: str
    promise: tuple[float, float] | None
    pictures: bool


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config", nargs="?", metavar="CONFIG.json", help="the model (default: the full-size one)"
    )
    parser.add_argument(
        "--passes", type=int, metavar="N", help="the most passes (default: the file's max_passes)"
    )
    parser.add_argument(
        "--method",
        choices=METHODS,
        default="structured",
        help="use the programs' structure (the default), or solve them as stated in HiGHS",
    )
    parser.add_argument(
        "--promise",
        type=float,
        nargs=2,
        metavar=("W1", "W2"),
        help="the promised utilities whose contract is written (default: mid-grid)",
    )
    parser.add_argument("--no-pictures", action="store_true", help="write the tables alone")


def parse(argv: list[str]) -> Job:
    parser = AppParser("{}; see `mwpy run moralhazard --help`")
    add_arguments(parser)
    given = parser.parse_args(argv)
    try:
        if given.config is None:
            found = configuration.parse(configuration.FULL_SIZE)
        else:
            found = configuration.read(given.config)
    except ConfigurationError as error:
        raise UsageError(str(error)) from None
    if given.passes is not None:
        if given.passes < 1:
            raise UsageError(f"--passes must be at least 1, not {given.passes}")
        found = dataclasses.replace(found, max_passes=given.passes)
    low, high = found.model.W[[0, -1]]
    for promise in given.promise or ():
        if not low <= promise <= high:
            raise UsageError(f"--promise must be within grids.W, {low} to {high}, not {promise}")
    columns = (len(found.model.C) * len(found.model.W)) ** 2
    if given.method == "lp" and columns > MAX_LP_COLUMNS:
        raise UsageError(
            f"{given.config}: grids.C and grids.W: they give stage 1 {columns:,} columns, and "
            f"--method lp takes {MAX_LP_COLUMNS:,}; use smaller grids or --method structured"
        )
    promise = tuple(given.promise) if given.promise else None
    return Job(given.config, found, given.method, promise, not given.no_pictures)
