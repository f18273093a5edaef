"""What a batch of roots would cost to search, from a sample of its tree.

Every root is tried in full, so none is missed. Below the roots that survive, the tree is walked
level by level, and each level is thinned to a few cases, which take on the weight of those dropped.
Cases that look large are kept more often. The estimate is unbiased however wrong that look is.
"""

import dataclasses
import math
import time
from typing import NamedTuple

import numpy as np

from mwpy_apps.footballpool.blocks import BlockSearch
from mwpy_apps.footballpool.cases import Case
from mwpy_apps.footballpool.simd import LANES
from mwpy_apps.footballpool.space import Array

_ROOTS_A_SAMPLE, _SAMPLES_A_SIZE = 4096, 32
_WALKS = 4
_WIDTH = 32
_MOST_HELD = 512  # Families. With thousands of tables a root, a whole level would take gigabytes.

_Family = tuple[list[Case], float]  # The children of one case, and the guess at their size.


class Sample(NamedTuple):
    least: int
    roots: int
    surviving: int
    nodes: float
    seconds: float
    variance: float


def roots_a_sample(search: BlockSearch, case: Case) -> int:
    """A sample's walks cost the same however many roots it has."""
    return max(_ROOTS_A_SAMPLE, search.fewest_roots(case.least or 0) // _SAMPLES_A_SIZE)


def sample(search: BlockSearch, case: Case, rng: np.random.Generator) -> Sample:
    assert case.least is not None and case.roots is not None
    started = time.thread_time()
    survivors, screening = _level(search, [case])
    screening_seconds = time.thread_time() - started
    lp_seconds, rounds, walks = search.lp_seconds, search.rounds, []
    for _ in range(_WALKS):
        families, work = survivors, np.zeros(2)
        while families:
            families, more = _level(search, _cases(_thinned(families, _WIDTH, rng)), rng)
            work = work + more
        walks.append(work)
    # A level leaves lanes empty where the search would not, so its rounds are priced as full ones.
    a_round = (search.lp_seconds - lp_seconds) / (LANES * max(search.rounds - rounds, 1))
    seconds = screening_seconds + np.array(walks)[:, 1] * a_round
    nodes = float(screening[0] + np.mean(walks, axis=0)[0])
    variance = float(seconds.var(ddof=1)) / _WALKS
    return Sample(
        case.least, len(case.roots), len(survivors), nodes, float(seconds.mean()), variance
    )


def _level(
    search: BlockSearch, cases: list[Case], rng: np.random.Generator | None = None
) -> tuple[list[_Family], Array]:
    """Settle the cases. Return what they branch into, and their weighted nodes and rounds.

    With `rng`, what they branch into is thinned as it comes.
    """
    families: list[_Family] = []

    def hold(children: list[Case], guess: float) -> None:
        families.append((children, guess))
        if rng is not None and len(families) >= _MOST_HELD:
            families[:] = _thinned(families, _MOST_HELD // 2, rng)

    search.divert = hold
    search.weighted_cases = search.weighted_rounds = 0.0
    search.waiting += cases
    cases.clear()  # A settled case holds all that was settled below it.
    while not search.finished:
        search.advance(math.inf)
    search.divert = None
    return families, np.array([search.weighted_cases, search.weighted_rounds])


def _cases(families: list[_Family]) -> list[Case]:
    return [child for children, _ in families for child in children]


def _thinned(families: list[_Family], width: int, rng: np.random.Generator) -> list[_Family]:
    """Copies of about `width` families, drawn at even steps along the list."""
    # The guesses are rough. Trusting them in full leaves rare cases with enormous weights.
    worth = np.array([children[0].weight * guess**0.5 for children, guess in families])
    chances = np.ones(len(worth))
    if len(worth) > width:
        # The largest are kept for certain, and the others share the places that are left.
        tails = np.sort(worth).cumsum()[::-1][:width]
        chances = np.minimum(worth / (tails / np.arange(width, 0, -1)).min(), 1.0)
    marks = np.floor(np.append(0, chances.cumsum()) + rng.random())
    kept = []
    for at in np.flatnonzero(np.diff(marks)):
        children, guess = families[at]
        copies = [
            dataclasses.replace(child, weight=child.weight / chances[at], children=[])
            for child in children
        ]
        kept.append((copies, guess))
    return kept
