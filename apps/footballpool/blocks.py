"""The smallest-block search: branch-and-bound on the cases of `cases`, sixteen at a time.

A case with several roots, or several tables, runs its LP on one of them. Multipliers that refute
that one strike out all the others that they refute. If there are none, it goes on alone.
"""

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable

import numpy as np

from mwpy_apps.compiling import compiled
from mwpy_apps.footballpool import steps
from mwpy_apps.footballpool.cases import FREE, ONE, ZERO, Case
from mwpy_apps.footballpool.normal_form import NormalForm
from mwpy_apps.footballpool.relaxation import Relaxation
from mwpy_apps.footballpool.simd import LANES
from mwpy_apps.footballpool.space import Array, Space

_ROOTS_A_CASE, _MIN_TO_HALVE = 256, 8
_THRESHOLD = 0.02  # The margin at which rounding seldom loses the proof.
_MIN_ROUNDS, _MAX_ROUNDS = 4, 100
_HORIZON_ROUNDS = 18  # Give up on a margin that would not reach 0 in so many, at its present rate.
_FINEST_SCALE, _SCALE_BY_MARGIN = 16384.0, 500.0  # Coarse multipliers make short certificates.
_GROWTH = 2.0  # A subtree's size goes roughly as exp(-_GROWTH * margin).
_ONE_SHARE = 0.15  # Of a case's mass.
_NO_TABLES = np.zeros((1, 0), np.uint8)
_COVERED, _TOO_MANY, _UNCOVERABLE = -1, -2, -3


class _Lane:
    __slots__ = ("best", "case", "threshold")

    def __init__(self, case: Case) -> None:
        self.case = case
        self.threshold = _THRESHOLD
        self.best = [-math.inf]  # The best margin so far, after each round.


class BlockSearch:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._form = NormalForm(space)
        self._lp = Relaxation(space)
        self._unfixed = np.full(space.words, FREE, np.uint8)
        self._unfixed[self._lp.members[0]] = ZERO
        self._preference = _preferences(space)
        self.divert: Callable[[list[Case], float], None] | None = None
        """Takes the cases that an open LP leads to, and a guess at their size, in place of
        `waiting`."""
        self.reset()

    def reset(self) -> None:
        """Drop every case, and start the counts again."""
        self._lanes: list[_Lane | None] = [None] * LANES
        self.waiting: deque[Case] = deque()  # The last is taken first.
        self.codes: list[list[int]] = []
        self.settled = 0
        self.bounds = 0  # Settled by multipliers.
        self.mass_made: defaultdict[int, float] = defaultdict(float)
        self.mass_closed: defaultdict[int, float] = defaultdict(float)
        # For estimates. The weighted sums count each case as the many that it stands for.
        self.lp_seconds, self.rounds = 0.0, 0
        self.weighted_cases = self.weighted_rounds = 0.0

    @property
    def finished(self) -> bool:
        return not self.waiting and not any(self._lanes)

    def unload(self) -> list[Case]:
        cases = [lane.case for lane in self._lanes if lane] + list(reversed(self.waiting))
        self._lanes = [None] * LANES
        self.waiting.clear()
        return cases

    def advance(self, seconds: float, cutoff: float = math.inf) -> None:
        """Settle at least one case. Those of `cutoff` words or more are dropped."""
        deadline, settled = time.monotonic() + seconds, self.settled
        lanes, lp, clock = self._lanes, self._lp, time.thread_time
        while self.settled == settled or (time.monotonic() < deadline and not self.codes):
            while self.waiting and None in lanes:
                case = self.waiting.pop()
                if case.size >= cutoff:
                    continue
                if self.unfold(case, _ROOTS_A_CASE) or (self._starved() and self._halve(case)):
                    self.waiting += case.children
                else:
                    self._start(lanes.index(None), case)
            if not any(lanes):
                return
            started = clock()
            lp.iterate()
            self.lp_seconds += clock() - started
            self.rounds += 1
            for number, margin in enumerate(lp.margins.tolist()):
                lane = lanes[number]
                if lane is None:
                    continue
                best = lane.best
                best.append(max(best[-1], margin))
                if margin > lane.threshold:
                    if self._refute(number, lane.case, margin):
                        self._vacate(number, lane)
                        continue
                    # Branching now would hand the same failing multipliers down without end.
                    lane.threshold = 2 * margin
                if len(best) > _MAX_ROUNDS or (
                    len(best) > _MIN_ROUNDS
                    and best[-1] + (best[-1] - best[-3]) * _HORIZON_ROUNDS / 2 < 0
                ):
                    sound = -lane.case.size < margin < _THRESHOLD
                    self._divide(lane.case, lp.take(number) if sound else lp.cold, best[-1])
                    self._vacate(number, lane)

    def unfold(self, case: Case, most_roots: int) -> bool:
        """Settle a case that needs no LP, and say whether it was one."""
        if case.least is None:
            possible = range(case.size // self._form.cells + 1)
            self._settle(case, steps.BLOCKS, [case.child(least=least) for least in possible])
        elif case.roots is None:
            roots = self._form.roots.of_size(case.least)
            self._settle(case, steps.roots_step(roots), [case.child(roots=roots)])
        elif len(case.roots) > most_roots:
            self._halve(case)
        elif case.screened and case.tables is None and case.fixings is None:
            tables = self._form.tables(case.size, case.least)
            assert tables is not None
            children = [case.child(tables=tables, warm=case.warm)] if len(tables) else []
            self._settle(case, steps.TABLES, children)
        else:
            return False
        return True

    def fewest_roots(self, least: int) -> int:
        return self._form.roots.fewest(least)

    def _starved(self) -> bool:
        """Whether lanes would stay empty. A sample must not change the tree to fill them."""
        return len(self.waiting) + 1 < self._lanes.count(None) and self.divert is None

    def _halve(self, case: Case) -> bool:
        """Settle a case by parting its roots or tables, if they are many."""
        axis, members = case.members
        if len(members) < _MIN_TO_HALVE:
            return False
        half = len(members) // 2
        halves = [
            case.child(mass=case.mass / 2, warm=case.warm, **{axis: part})
            for part in (members[:half], members[half:])
        ]
        self._settle(case, steps.part_step(0, half), halves)
        return True

    def _start(self, number: int, case: Case) -> None:
        assert case.roots is not None
        root = case.roots[case.member if case.tables is None else 0]
        table = _NO_TABLES[0] if case.tables is None else case.tables[case.member]
        warm = self._lp.cold if case.warm is None else case.warm
        self._lp.put(number, case.size, root, table, self._fixings(case), warm)
        self._lanes[number], case.warm = _Lane(case), None

    def _vacate(self, number: int, lane: _Lane) -> None:
        self._lanes[number] = None
        self.weighted_cases += lane.case.weight
        self.weighted_rounds += lane.case.weight * (len(lane.best) - 1)

    def _fixings(self, case: Case) -> Array:
        return self._unfixed if case.fixings is None else case.fixings

    def _settle(self, case: Case, step: bytes, children: list[Case]) -> None:
        case.step, case.children = step, children
        case.warm = case.symmetries = None
        self.settled += 1
        if not children:
            self.mass_closed[case.size] += case.mass

    def _refute(self, number: int, case: Case, margin: float) -> bool:
        warm = self._lp.take(number)
        coarse = min(_FINEST_SCALE, _SCALE_BY_MARGIN / margin + 64)
        for scale in (coarse, _FINEST_SCALE):
            if self._strike(case, self._lp.rounded(number, warm, scale), warm):
                return True
        return False

    def _strike(self, case: Case, multipliers: Array, warm: Array) -> bool:
        """Apply multipliers, if integer arithmetic confirms that they refute the case's member."""
        assert case.roots is not None
        tables = _NO_TABLES if case.tables is None else case.tables
        margins = self._lp.confirm(multipliers, case.size, case.roots, tables, self._fixings(case))
        if margins[case.member] <= 0:
            return False
        left, children = 0, []
        if len(margins) > 1 and (left := int(np.count_nonzero(standing := margins <= 0))):
            if case.tables is None:
                member = int(margins[standing].argmax())
                children = [case.child(roots=case.roots[standing], warm=warm, member=member)]
            else:
                member = int(margins[standing].argmin())
                children = [case.child(tables=tables[standing], warm=warm, member=member)]
        case.multipliers = multipliers
        self.bounds += 1
        self._settle(case, steps.bound_step(left), children)
        self.waiting += children
        return True

    def _divide(self, case: Case, warm: Array, margin: float) -> None:
        """Settle a case whose member the LP does not refute."""
        axis, members = case.members
        if len(members) > 1:
            at, others = case.member, np.delete(members, case.member, axis=0)
            alone = case.child(mass=case.mass / len(members), **{axis: members[at : at + 1]})
            rest = case.child(mass=case.mass - alone.mass, warm=warm, **{axis: others})
            rest.member = min(at, len(others) - 1)
            self._settle(case, steps.part_step(at, at + 1), [alone, rest])
            self.waiting.append(rest)
            case = alone
        guess = math.exp(-_GROWTH * min(max(margin, -50.0), 0.0))
        is_root = not case.screened
        if is_root:
            case.mass = guess
            self.mass_made[case.size] += guess
        if is_root and self._form.tables(case.size, case.least or 0) is not None:
            case.warm, following = warm, [case]  # Its tables take room, so they wait for its turn.
        else:
            self._branch(case, warm)
            following = case.children
        if following and self.divert is not None:
            self.divert(following, guess)
        elif is_root:  # Every root is seen before any is searched, so that the whole is known.
            self.waiting.extendleft(following)
        else:
            self.waiting += reversed(following)

    def _branch(self, case: Case, warm: Array) -> None:
        assert case.roots is not None
        fixings, root = self._fixings(case), case.roots[0]
        verdict, word = _inspect(
            warm, fixings, root, case.size, self._preference, self._space.balls
        )
        if verdict == _COVERED:
            self.codes.append([*root.tolist(), *np.flatnonzero(fixings == ONE).tolist()])
            self._settle(case, b"", [])
            return
        if verdict in (_TOO_MANY, _UNCOVERABLE):
            multipliers = np.zeros(len(warm) - len(fixings) + 1, np.uint16)
            multipliers[-1 if verdict == _TOO_MANY else word] = 1
            case.member = 0
            confirmed = self._strike(case, multipliers, warm)
            assert confirmed
            return
        maps = case.symmetries
        if maps is None:
            table = _NO_TABLES[0] if case.tables is None else case.tables[0]
            maps = self._form.symmetries(root, table)
            maps = maps[(fixings[maps] == fixings).all(axis=1)]
        taken, refused = fixings.copy(), fixings.copy()
        taken[word], refused[word] = ONE, ZERO
        one = case.child(fixings=taken, warm=warm, mass=case.mass * _ONE_SHARE, symmetries=maps)
        zero = case.child(fixings=refused, warm=warm, mass=case.mass - one.mass, symmetries=maps)
        witnesses = []
        if len(maps) > 1:
            # Orbital branching: a code with any word of the orbit has an image with this one.
            orbit, firsts = np.unique(maps[:, word], return_index=True)
            witnesses = list(maps[firsts[orbit != word]])
            refused[orbit] = ZERO
            one.symmetries = maps[maps[:, word] == word]
            zero.symmetries = maps[(refused[maps[:, orbit]] == ZERO).all(axis=1)]
        self._settle(case, steps.branch_step(self._space, word, witnesses), [one, zero])


def _preferences(space: Space) -> Array:
    """Filling in one small cell beside the root raises the bound far faster than spreading out."""
    first, second = space.digits[:, 0], space.digits[:, 1]
    choices = [(first == 0) & (second == 1), first == 0, second == 0]
    return np.select(choices, [1.0, 0.2, 0.12], 0.05).astype(np.float32)


@compiled
def _inspect(
    x: Array, fixings: Array, root: Array, size: int, preference: Array, balls: Array
) -> tuple[int, int]:
    """Return 0 and the word to branch on, or why the case needs no branching."""
    state = fixings.copy()
    for word in root:
        state[word] = ONE
    ones, pick, best = 0, 0, -1.0
    for word in range(len(state)):
        ones += state[word] == ONE
        if state[word] == FREE:
            score = preference[word] * x[word] if x[word] < 0.9 else 0.002
            if not score <= best:
                pick, best = word, score
    if ones > size:
        return _TOO_MANY, 0
    covered = True
    for word in range(len(state)):
        seen = 0
        for k in range(balls.shape[1]):
            seen |= state[balls[word, k]]
        if seen == ZERO:
            return _UNCOVERABLE, word
        covered &= seen & ONE != 0
    return (_COVERED if covered else 0), pick
