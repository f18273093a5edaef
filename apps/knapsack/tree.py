"""The search over lists of states: which order of items, and when to split.

Two orders race from the root. The expanding core suits most instances. Heaviest first suits those
with weights of many magnitudes, where the light items would multiply every state of the core.
They first run as beams, for good solutions, and then in full until one ends or is far ahead.
"""

from dataclasses import dataclass, replace
from typing import Any

from mwpy_apps.knapsack.reduction import Problem
from mwpy_apps.knapsack.states import CORE, HEAVIEST, Items, Solution, StateList

FORMAT = 1
DEFAULT_MAX_STATES = 2**22

# Values of `StateList.growth` that show that dominance does little: in a list that has reached
# its limit, and in one that is still far from it.
_FAST_GROWTH, _UNCHECKED_GROWTH = 1.2, 1.4
_SPLITS_TO_HALVE = 12


@dataclass(frozen=True)
class Limits:
    """Each is a number of states in one list, but for the last."""

    most: int = DEFAULT_MAX_STATES
    narrow: int = 2**16  # Where dominance does little, a long list is only slower to send.
    least: int = 2**10
    beams: tuple[int, ...] = (32, 2048)
    table_items: int = 20


@dataclass
class Branch:
    """An open part of the search. Each exact rival covers the whole of it."""

    bound: int
    rivals: list[StateList]
    rounds: int = 0  # Of the race, that have begun.
    width: int = 0  # While the rivals are beams.
    dive: bool = False  # Whether it only looks for solutions, in a part that another covers.
    dived: bool = False
    splits: int = 0
    narrow: bool = False
    share: float = 1.0

    @property
    def depth(self) -> int:
        return max((len(rival.decided) for rival in self.rivals), default=0)

    def pack(self) -> dict[str, Any]:
        return vars(self) | {"format": FORMAT, "rivals": [rival.pack() for rival in self.rivals]}


class Tree:
    """A stack of branches, searched depth-first for solutions worth `needed` or more."""

    def __init__(self, problem: Problem, limits: Limits) -> None:
        self.items, self.limits = Items(problem), limits
        self.stack: list[Branch] = []
        self.needed = 0
        self.best: Solution | None = None
        self.states_seen = 0

    def unpack(self, data: dict[str, Any]) -> Branch:
        fields = dict(data)
        if fields.pop("format") != FORMAT:
            raise ValueError(f"a node has format {data['format']}, and this mwpy reads {FORMAT}")
        fields["rivals"] = [StateList.unpack(self.items, rival) for rival in data["rivals"]]
        return Branch(**fields)

    @property
    def size_bytes(self) -> int:
        return sum(rival.size_bytes for branch in self.stack for rival in branch.rivals)

    def step(self) -> None:
        """Take one list of the top branch one item further. A better solution goes in `best`."""
        branch, limits = self.stack[-1], self.limits
        if branch.bound < self.needed:
            self.stack.pop()
            return
        if not branch.rivals:
            self._begin_round(branch)
        for rival in branch.rivals:
            rival.aim(self.needed)
        leader = min(branch.rivals, key=lambda rival: rival.work + len(rival) * rival.free)
        self.states_seen += len(leader)
        # A table is worth making if it is no longer than the list, or if many lists will use it.
        few = limits.table_items if branch.narrow else len(leader).bit_length()
        last = leader.free <= min(few, limits.table_items)
        self._note(leader.decide_all() if last else leader.decide_next())
        if leader.exact:
            branch.bound = min(branch.bound, leader.bound if len(leader) else -1)
        if branch.bound < self.needed:
            self.stack.pop()
        elif not len(leader):
            branch.rivals.remove(leader)
            if branch.dive:
                self.stack.pop()
        elif branch.width:
            if len(leader) > branch.width + branch.width // 2:
                branch.rivals[branch.rivals.index(leader)] = leader.thinned(branch.width)
        elif len(branch.rivals) > 1:
            if len(leader) > limits.most // 5:
                self._end_race(branch)
        elif (size := max(len(leader), leader.live_entries // 3)) > self._limit(branch):
            self._split(branch, size)
        elif len(leader) > limits.most // 2 and not branch.dived:
            branch.dived = True
            self._dive(branch, leader, limits.most // 32)

    def _begin_round(self, branch: Branch) -> None:
        branch.rivals = [StateList(self.items, by, branch.bound) for by in (CORE, HEAVIEST)]
        branch.width = min((*self.limits.beams, 0)[branch.rounds], self.limits.most)
        branch.rounds += 1

    def _dive(self, branch: Branch, states: StateList, width: int) -> None:
        """Send a beam ahead of a long list. A better solution may spare it the split."""
        if 0 < width < len(states):
            beam = states.thinned(width)
            self.stack.append(Branch(branch.bound, [beam], width=width, dive=True, share=0.0))

    def _note(self, found: Solution | None) -> None:
        if found:
            self.best, self.needed = found, found.profit + 1

    def _end_race(self, branch: Branch) -> None:
        winner = min(branch.rivals, key=lambda rival: rival.free)
        branch.narrow = branch.dived = winner.growth > _UNCHECKED_GROWTH
        if not branch.narrow:
            self._dive(branch, winner, self.limits.most // 128)
        for rival in branch.rivals:
            rival.aim(self.needed)
            self._note(rival.look_ahead(self.limits.table_items))
        branch.rivals = [winner]
        if branch.narrow:
            self._split(branch, len(winner))

    def _limit(self, branch: Branch) -> int:
        """It falls with each few splits, which bounds the pieces that wait along a path."""
        most = min(self.limits.narrow, self.limits.most) if branch.narrow else self.limits.most
        return max(most >> branch.splits // _SPLITS_TO_HALVE, min(self.limits.least, most))

    def _split(self, branch: Branch, size: int) -> None:
        (states,) = branch.rivals
        branch.narrow |= states.growth > _FAST_GROWTH
        branch.splits += 1
        pieces = states.split(1 + 3 * size // (2 * self._limit(branch)))
        branch.share /= len(pieces)
        self.stack[-1:] = [replace(branch, rivals=[piece]) for piece in pieces]
