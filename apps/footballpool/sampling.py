"""What a batch of roots would cost to search, from a sample of its tree.

Every root is tried in full, so none is missed. Below the roots that survive, the tree is walked
level by level, and each level is thinned to a few cases, which take on the weight of those dropped.
Cases that look large are kept more often. The estimate is unbiased however wrong that look is.
"""

import dataclasses
import math
import time
from typing import Any, NamedTuple

import numpy as np

from mwpy_apps.common.simd import LANES
from mwpy_apps.footballpool.blocks import BlockSearch
from mwpy_apps.footballpool.cases import Case
from mwpy_apps.footballpool.space import Array

_ROOTS_A_SAMPLE, _SAMPLES_A_SIZE = 4096, 32
_WALKS = 4
_WIDTH = 64
# The guesses are rough. With more trust, most samples miss the large cases that look small.
_GUESS_POWER = 0.25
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


@dataclasses.dataclass
class Sampling:
    """A sample in the making. It goes in short steps, and can move to another worker between."""

    size: int
    least: int
    untried: Array
    walks: list[list[_Family]] = dataclasses.field(default_factory=lambda: [[]] * _WALKS)
    """The level that each walk has reached."""
    work: Array = dataclasses.field(default_factory=lambda: np.zeros((_WALKS, 2)))
    """Each walk's weighted nodes and rounds."""
    screening: Array = dataclasses.field(default_factory=lambda: np.zeros(4))
    """The roots tried, those that survived, and their nodes and seconds."""
    timing: Array = dataclasses.field(default_factory=lambda: np.zeros(2))
    """The seconds and the rounds of the walks' LPs."""

    def step(self, search: BlockSearch, rng: np.random.Generator) -> Sample | None:
        """Try some roots, or walk one level. The last step gives the sample."""
        if len(self.untried):
            self._screen(search, rng)
        else:
            walk = next(walk for walk, families in enumerate(self.walks) if families)
            before = search.lp_seconds, search.rounds
            cases = _cases(_thinned(self.walks[walk], _WIDTH, rng))
            self.walks[walk], work = _level(search, cases, rng)
            self.work[walk] += work
            self.timing += np.subtract((search.lp_seconds, search.rounds), before)
        return None if len(self.untried) or any(self.walks) else self._sample()

    def _screen(self, search: BlockSearch, rng: np.random.Generator) -> None:
        started = time.thread_time()
        roots, self.untried = np.split(self.untried, [_ROOTS_A_SAMPLE])
        survivors, (nodes, _) = _level(search, [Case(self.size, self.least, roots)])
        self.screening += len(roots), len(survivors), nodes, time.thread_time() - started
        self.walks = [_thinned(each + survivors, _MOST_HELD // 2, rng) for each in self.walks]

    def _sample(self) -> Sample:
        roots, surviving, nodes, seconds = self.screening.tolist()
        # A level leaves lanes empty where the search would not, so its rounds are priced as full.
        a_round = self.timing[0] / (LANES * max(self.timing[1], 1))
        walked = self.work[:, 1] * a_round
        nodes, seconds = nodes + float(self.work[:, 0].mean()), seconds + float(walked.mean())
        variance = float(walked.var(ddof=1)) / _WALKS
        return Sample(self.least, int(roots), int(surviving), nodes, seconds, variance)

    def pack(self) -> list[Any]:
        walks = [
            [[guess, [[c.pack(), c.weight, c.may_fold] for c in cases]] for cases, guess in each]
            for each in self.walks
        ]
        return [self.size, self.least, self.untried, walks, self.work, self.screening, self.timing]

    @classmethod
    def unpack(cls, data: list[Any], words: int) -> "Sampling":
        def case(packed: list[Any], weight: float, may_fold: bool) -> Case:
            return dataclasses.replace(Case.unpack(packed, words), weight=weight, may_fold=may_fold)

        size, least, untried, packed, *sums = data
        walks = [
            [([case(*one) for one in cases], guess) for guess, cases in each] for each in packed
        ]
        return cls(size, least, np.array(untried), walks, *map(np.array, sums))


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
    worth = np.array([children[0].weight * guess**_GUESS_POWER for children, guess in families])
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
            dataclasses.replace(child, weight=child.weight / float(chances[at]), children=[])
            for child in children
        ]
        kept.append((copies, guess))
    return kept
