"""What a run is asked to do."""

import argparse
import re
from dataclasses import dataclass

from mwpy import UsageError
from mwpy_apps.common.arguments import AppParser
from mwpy_apps.footballpool.space import MAX_WORDS, Space
from mwpy_apps.footballpool.statements import PAIR_FORM

_BLOCK_SPACES = "3 or more matches, with up to 4 symbols and 256 words or with 3^6 words"
_MAX_PARTS = 1_000_000


@dataclass(frozen=True)
class Job:
    symbols: int
    matches: int
    radius: int
    goal: str  # "optimum", "refute", "find" or "estimate".
    size: int  # The M of the last three.
    method: str  # "tables" or "blocks".
    certificate: bool = False
    check: bool = False
    part: tuple[int, int] | None = None  # K, from 1, and N.
    form: str = PAIR_FORM

    def __post_init__(self) -> None:
        if self.part is not None:  # A worker is sent it as a list.
            object.__setattr__(self, "part", tuple(self.part))

    @property
    def space(self) -> Space:
        return Space(self.symbols, self.matches, self.radius)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    space = parser.add_argument_group(f"the space, of up to {MAX_WORDS:,} words")
    space.add_argument(
        "--matches", type=int, required=True, metavar="V", help="the length of a ticket"
    )
    space.add_argument(
        "--symbols", type=int, default=3, metavar="Q", help="outcomes of a match (default: 3)"
    )
    space.add_argument(
        "--radius", type=int, default=1, metavar="R", help="matches that may be wrong (default: 1)"
    )
    question = parser.add_argument_group("the question (default: the fewest tickets that cover)")
    goal = question.add_mutually_exclusive_group()
    goal.add_argument(
        "--refute", type=int, metavar="M", help="prove that M tickets cannot cover, or find a code"
    )
    goal.add_argument(
        "--find", type=int, metavar="M", help="look for M tickets or fewer by local search alone"
    )
    goal.add_argument(
        "--write-mps", metavar="FILE", help="write the plain integer program, and solve nothing"
    )
    proof = parser.add_argument_group("the proof")
    proof.add_argument(
        "--method",
        choices=("tables", "blocks"),
        help="count tables, or the block search (default: blocks for six matches of "
        "football and for the next four options, otherwise tables)",
    )
    proof.add_argument(
        "--certificate", action="store_true", help="keep the proof, for `mwpy verify`"
    )
    proof.add_argument(
        "--check", action="store_true", help="run the checker on each piece as it is made"
    )
    proof.add_argument(
        "--part",
        type=_part,
        metavar="K/N",
        help="refute the Kth of N parts of --refute M; with --check it leaves a receipt",
    )
    proof.add_argument(
        "--estimate", action="store_true", help="sample the tree, and print what --refute M costs"
    )


def _part(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= _MAX_PARTS:
        raise argparse.ArgumentTypeError(
            f"expected K/N with 1 <= K <= N <= {_MAX_PARTS:,}, such as 3/16, not {text!r}"
        )
    return int(found[1]), int(found[2])


def parse(argv: list[str]) -> tuple[Job, str | None]:
    """Return the job, and the file of `--write-mps` if that is all there is to do."""
    parser = AppParser("{}; see `mwpy run footballpool --help`")
    add_arguments(parser)
    given = parser.parse_args(argv)
    try:
        space = Space(given.symbols, given.matches, given.radius)
    except ValueError as error:
        raise UsageError(str(error)) from None
    goal, size = "optimum", 0
    if given.refute is not None:
        goal, size = "estimate" if given.estimate else "refute", given.refute
    elif given.find is not None:
        goal, size = "find", given.find
    if not 0 <= size <= 10**9:
        raise UsageError(f"the number of tickets must be from 0 to 1,000,000,000, not {size}")
    names = "certificate", "check", "part", "estimate"
    extras = [f"--{name}" for name in names if vars(given)[name]]
    if (extras or given.method) and (goal == "find" or given.write_mps is not None):
        other = "--find" if goal == "find" else "--write-mps"
        raise UsageError(f"{other} proves nothing, so it takes no {[*extras, '--method'][0]}")
    if given.estimate and goal != "estimate":
        raise UsageError("--estimate needs --refute M")
    if given.part and goal == "optimum":
        raise UsageError("--part needs --refute M")
    if given.estimate and len(extras) > 1:
        raise UsageError(f"--estimate proves nothing, so it takes no {extras[0]}")
    if extras and given.method == "tables":
        raise UsageError(f"{extras[0]} needs --method blocks; count tables have no such mode")
    football = (space.symbols, space.matches, space.radius) == (3, 6, 1)
    method = given.method or ("blocks" if extras or football else "tables")
    if method == "blocks" and not space.has_blocks:
        asked = [*extras, "--method blocks"][0]
        raise UsageError(f"{asked} needs the block search, which takes {_BLOCK_SPACES}")
    job = Job(
        space.symbols,
        space.matches,
        space.radius,
        goal,
        size,
        method,
        given.certificate,
        given.check,
        given.part,
    )
    return job, given.write_mps
