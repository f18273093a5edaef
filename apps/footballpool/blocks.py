"""The block search: branch-and-bound on the cases of `cases`.

A case with several roots runs its LP on one of them, and multipliers that refute it strike out all
the others that they refute. A root that stands gets its tables, and one tree serves them all. That
tree is left to `engine`, which returns only the nodes that it cannot branch on.
"""

import functools
import math
import time
from collections import defaultdict, deque
from collections.abc import Callable

import numpy as np

from mwpy_apps.common.simd import LANES
from mwpy_apps.footballpool import dive, steps
from mwpy_apps.footballpool.cases import FREE, ONE, ZERO, Case
from mwpy_apps.footballpool.dive import MAX_TABLES
from mwpy_apps.footballpool.engine import Engine, Verdict
from mwpy_apps.footballpool.normal_form import normal_form
from mwpy_apps.footballpool.orbits import refuse_orbit
from mwpy_apps.footballpool.space import Array, Space
from mwpy_apps.footballpool.statements import PAIR_FORM

_ROOTS_A_CASE, _MIN_TO_HALVE = 256, 8
_GROWTH = 2.0  # A subtree's size goes roughly as exp(-_GROWTH * margin).
_LEAST_MARGIN = -40.0  # So that a mass fits 32 bits.
_FEW_TABLES = 500  # The hull of so few is much weaker than those for each count of cell 1.


class BlockSearch:
    """`part` is K and N, if it is to search only that share of the roots."""

    def __init__(
        self,
        space: Space,
        part: tuple[int, int] | None = None,
        form: str = PAIR_FORM,
        *,
        keeps_proof: bool = True,
    ) -> None:
        self._space, self._part, self._form = space, part, normal_form(space, form)
        self._engines = [
            Engine(space, form, folded=folded, keeps_multipliers=keeps_proof)
            for folded in (True, False)
        ]
        for engine in self._engines:
            engine.on_leaving = self._count
        self._unfixed = np.full(space.words, FREE, np.uint8)
        self._unfixed[: space.words // self._form.cells] = ZERO
        self._hulls = functools.lru_cache(256)(self._find_hull)
        self.divert: Callable[[list[Case], float], None] | None = None
        """Takes the cases that an open LP leads to, and a guess at their size, in place of
        `waiting`."""
        self.reset()

    def reset(self) -> None:
        """Drop every case, and start the counts again."""
        for engine in self._engines:
            engine.clear()
        self.waiting: deque[Case] = deque()  # The last is taken first.
        self.codes: list[list[int]] = []
        self.settled = 0
        self.mass_made: defaultdict[int, float] = defaultdict(float)
        self.mass_closed: defaultdict[int, float] = defaultdict(float)
        # For estimates. They count each case as the many that it stands for.
        self.weighted_cases = self.weighted_rounds = 0.0

    @property
    def finished(self) -> bool:
        return not self.waiting and not any(engine.load for engine in self._engines)

    @property
    def lp_seconds(self) -> float:
        return sum(engine.seconds for engine in self._engines)

    @property
    def rounds(self) -> int:
        """Of all lanes at once."""
        return sum(engine.rounds for engine in self._engines)

    def unload(self) -> list[Case]:
        """Take out the open cases, the next one first. Every other case has its steps by then."""
        cases = [case for engine in self._engines for case in engine.unload()]
        cases += reversed(self.waiting)
        self.waiting.clear()
        return cases

    def advance(self, seconds: float, cutoff: float = math.inf) -> None:
        """Settle at least one case. Those of `cutoff` words or more are dropped."""
        deadline, settled = time.monotonic() + seconds, self.settled
        while self.settled == settled or (time.monotonic() < deadline and not self.codes):
            for engine in self._engines:
                if engine.is_full:
                    self.waiting += reversed(engine.unload())
            while self.waiting and max(engine.load for engine in self._engines) < LANES:
                case = self.waiting.pop()
                if case.size >= cutoff:
                    continue
                if self.unfold(case, _ROOTS_A_CASE) or (self._starved() and self._halve(case)):
                    self.waiting += case.children
                    if case.least is None:  # Other workers can start while one lists roots.
                        return
                else:
                    self._start(case)
            engine = max(self._engines, key=lambda engine: engine.load)
            if not engine.load:
                return
            for verdict in engine.run(until_idle=bool(self.waiting)):
                self._act_on(verdict)
            self.settled += engine.take_settled()

    def unfold(self, case: Case, most_roots: int) -> bool:
        """Settle a case that needs no LP, and say whether it was one."""
        if case.least is None:
            possible = range(case.size // self._form.cells + 1)
            self._settle(case, steps.BLOCKS, [case.child(least=least) for least in possible])
        elif case.roots is None:
            self._list_roots(case, self._form.roots.of_size(case.least))
        elif len(case.members[1]) > (most_roots if case.tables is None else MAX_TABLES):
            self._halve(case)
        elif case.screened and (tables := self._tables_to_come(case)) is not None:
            children = [case.child(tables=tables, warm=case.warm)] if len(tables) else []
            self._settle(case, steps.TABLES, children)
        else:
            return False
        return True

    def _tables_to_come(self, case: Case) -> Array | None:
        """None if it has them or is past them, or if they are too many to list."""
        if case.tables is not None or case.fixings is not None:
            return None
        assert case.least is not None
        return self._form.tables(case.size, case.least)

    def fewest_roots(self, least: int) -> int:
        return self._form.roots.fewest(least)

    def _list_roots(self, case: Case, roots: Array) -> None:
        step, child = steps.roots_step(roots), case.child(roots=roots)
        if self._part is not None:
            share = roots[self._part[0] - 1 :: self._part[1]].copy()
            step, child = step + steps.deal_step(*self._part), child.child(roots=share)
        self._settle(case, step, [child] if len(child.members[1]) else [])

    def _starved(self) -> bool:
        """Whether lanes would stay empty. A sample must not change the tree to fill them."""
        idle = LANES - self._engines[0].load
        return len(self.waiting) + 1 < idle and self.divert is None

    def _halve(self, case: Case) -> bool:
        """Settle a case by parting its roots, or more tables than an LP takes, if it has many."""
        axis, members = case.members
        if len(members) < (_MIN_TO_HALVE if axis == "roots" else MAX_TABLES):
            return False
        self._part_at(case, len(members) // 2)
        return True

    def _part_at(self, case: Case, count: int) -> None:
        axis, members = case.members
        parts = [
            case.child(mass=case.mass / 2, warm=case.warm, **{axis: part})
            for part in (members[:count], members[count:])
        ]
        self._settle(case, steps.part_step(0, count), parts)

    def _start(self, case: Case) -> None:
        first_row = self._space.words // self._space.symbols
        folds = case.may_fold and (case.fixings is None or (case.fixings[first_row:] == FREE).all())
        case.may_fold = bool(folds)
        (corners, of_cells), symmetries = self._hull_of(case), None
        if case.screened and self.divert is None and not _first_of_cell_1(case):
            assert case.roots is not None
            symmetries = self._form.symmetries(case.roots[0], of_cells, folded=case.may_fold)
        self._engines[not folds].start(case, corners, symmetries)

    def _hull_of(self, case: Case) -> tuple[Array, Array]:
        """The corners of its tables, and their symmetries."""
        tables = case.tables
        return self._hulls(case.least, None if tables is None else (tables.tobytes(), len(tables)))

    def _find_hull(self, least: int, tables: tuple[bytes, int] | None) -> tuple[Array, Array]:
        rows = tables and np.frombuffer(tables[0], np.uint8).reshape(tables[1], -1)
        return self._form.corners(least, rows), self._form.table_symmetries(rows)

    def _count(self, case: Case, rounds: int) -> None:
        """When it leaves an engine."""
        self.weighted_cases += case.weight
        self.weighted_rounds += case.weight * rounds
        if case.step:
            self.mass_closed[case.size] += max(case.mass - sum(c.mass for c in case.children), 0)

    def _fixings(self, case: Case) -> Array:
        return self._unfixed if case.fixings is None else case.fixings

    def _settle(self, case: Case, step: bytes, children: list[Case]) -> None:
        case.step, case.children = step, children
        case.warm = None
        self.settled += 1
        if not children:
            self.mass_closed[case.size] += case.mass

    def _act_on(self, verdict: Verdict) -> None:
        case, margins = verdict.case, verdict.root_margins
        if verdict.margin <= 0:
            self._divide(verdict)
            return
        left, children = 0, []
        if margins is not None and (left := int(np.count_nonzero(standing := margins <= 0))):
            assert case.roots is not None
            member = int(margins[standing].argmax())
            children = [case.child(roots=case.roots[standing], warm=case.warm, member=member)]
        case.multipliers = verdict.multipliers
        self._settle(case, steps.bound_step(left), children)
        self.waiting += children

    def _divide(self, verdict: Verdict) -> None:
        """Settle a case whose member the LP does not refute."""
        case, warm, roots = verdict.case, verdict.case.warm, verdict.case.roots
        assert roots is not None
        if len(roots) > 1:
            at, others = case.member, np.delete(roots, case.member, axis=0)
            alone = case.child(roots=roots[at : at + 1], warm=warm)
            rest = case.child(roots=others, warm=warm, member=min(at, len(others) - 1))
            self._settle(case, steps.part_step(at, at + 1), [alone, rest])
            self.waiting.append(rest)
            case = alone
        guess, is_root = math.exp(-_GROWTH * max(verdict.margin, _LEAST_MARGIN)), not case.screened
        if is_root:
            case.mass = guess
            self.mass_made[case.size] += guess
        if is_root and self._tables_to_come(case) is not None:
            following = [case]  # It gets its tables in its turn.
        elif verdict.word < 0 and case.may_fold:
            case.may_fold, following = False, [case]
        else:
            if count := _first_of_cell_1(case):
                self._part_at(case, count)
            else:
                self._branch(case, verdict.word)
            following = [child for child in case.children if not child.step]
        if following and self.divert is not None:
            self.divert(following, guess)
        elif is_root:  # Every root is seen before any is searched, so that the whole is known.
            self.waiting.extendleft(following)
        else:
            self.waiting += reversed(following)

    def _branch(self, case: Case, word: int) -> None:
        assert case.roots is not None and case.warm is not None
        if (coverer := self._count_out(case)) < 0:
            return
        word = coverer if word < 0 else word
        maps, spelled = self._form.symmetries(case.roots[0], self._hull_of(case)[1])
        taken, refused = self._fixings(case).copy(), self._fixings(case).copy()
        taken[word], witnesses = ONE, np.empty(len(maps), np.uint16)
        _, others = refuse_orbit(maps, refused, ZERO, ONE, word, witnesses)
        one = case.child(fixings=taken, mass=case.mass * dive.ONE_SHARE)
        zero = case.child(fixings=refused, mass=case.mass - one.mass)
        one.warm, zero.warm = case.warm, case.warm.copy()
        one.warm[-1] = dive.ONE_PATIENCE
        zero.warm[-1] = dive.ONE_PATIENCE if others else dive.ZERO_PATIENCE
        step = steps.branch_step(word, spelled[witnesses[:others]])
        self._settle(case, step, [one, zero])

    def _count_out(self, case: Case) -> int:
        """Settle a case that counting decides, and return -1; or else a word that it needs."""
        assert case.roots is not None
        marks, balls = self._fixings(case).copy(), self._space.balls
        marks[case.roots[0]] = ONE
        bare = balls[~(marks == ONE)[balls].any(axis=1)]
        choices = np.count_nonzero(marks[bare] == FREE, axis=1)
        multipliers = np.zeros(self._engines[0].multiplier_count, np.uint16)
        if np.count_nonzero(marks == ONE) > case.size:
            multipliers[-1] = 1
        elif not len(bare):
            self.codes.append(np.flatnonzero(marks == ONE).tolist())
            self._settle(case, b"", [])
            return -1
        elif not choices.all():
            multipliers[bare[choices.argmin(), 0]] = 1
        elif (overfull := self._overfull_group(case, marks)) is not None:
            others = [group for group in range(2 * self._space.symbols) if group != overfull]
            multipliers[:-1], multipliers[-1] = (
                np.isin(self._engines[0].group_of_multiplier, others),
                1,
            )
        else:
            coverers = bare[choices.argmin()]
            return int(coverers[marks[coverers] == FREE][0])
        case.multipliers = multipliers
        self._settle(case, steps.bound_step(0), [])
        return -1

    def _overfull_group(self, case: Case, marks: Array) -> int | None:
        ones = self._form.folded((marks == ONE).reshape(self._form.cells, -1).sum(axis=1))
        corners = self._hull_of(case)[0][:, : len(ones)]
        most = corners.max(axis=0) + case.size - corners[0].sum()  # Without tables, some are spare.
        return next(iter(np.flatnonzero(ones > most).tolist()), None)


def _first_of_cell_1(case: Case) -> int:
    """How many of its tables should go on by themselves, if any."""
    tables = case.tables
    if tables is None or case.fixings is not None or len(tables) > _FEW_TABLES:
        return 0
    return int((tables[:, 1] != tables[0, 1]).argmax())
