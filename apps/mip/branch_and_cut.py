"""The tree of the presolved model with its cuts, whose solutions are the original's."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from mwpy_apps.integer import trust
from mwpy_apps.integer.box import Box
from mwpy_apps.integer.model import Floats, Found, Model
from mwpy_apps.mip import orbits
from mwpy_apps.mip.neighbourhoods import Neighbourhoods
from mwpy_apps.mip.presolve import Presolve
from mwpy_apps.mip.root import new_tree

_SUBPROBLEM_SECONDS = 1.0
_LONGEST_PATIENCE, _SHORTEST_PATIENCE = 0.5, 0.02
_FIRST_REST, _LONGEST_REST = 8.0, 64.0
_NEIGHBOURHOOD_NODES, _LEAST_NEIGHBOURHOOD_SECONDS = 200, 0.04
_LONGEST_NEIGHBOURHOOD_SECONDS, _DIVE_STRETCH = 0.5, 2
_PLUNGE_SECONDS, _PLUNGE_NODES, _MAX_WAITING = 0.1, 30, 2000
_IDLE_SPLITS, _NODES_AN_IDLE_SPLIT, _SPLITS_AN_ORBIT = 300, 1000, 30
_MOST_SEARCH_SHARE, _LEAST_SEARCH_SHARE, _SEARCH_DECAY = 0.5, 0.03, 0.85


class BranchAndCut:
    """Shares a worker's time between the dive, neighbourhoods and HiGHS.

    The neighbourhoods' share is large after one has held a better solution, and falls with each
    that has not. HiGHS gets a subproblem that has resisted the dive for a while. If it closes that,
    it gets the next one sooner. If not, it rests twice as long as before.
    """

    def __init__(
        self, prepared: dict[str, Any], presolve: Presolve, accept: Callable[[Floats], Found | None]
    ) -> None:
        model, believed = Model(**prepared["model"]), trust.is_believed(presolve.original)
        terms = {"believed": believed, "own_lp": prepared.get("own_lp", True)}
        self.tree = new_tree(model, self._restore, **terms)
        self._neighbourhoods = Neighbourhoods(new_tree(model, self._restore, **terms))
        self._prepared = prepared
        self._presolve, self._accept = presolve, accept
        self._patience, self._rest, self._resting = _LONGEST_PATIENCE, _FIRST_REST, _FIRST_REST
        self._subproblem, self._spent = self.tree.begun, 0.0
        self._guide: tuple[float, Floats | None] = math.inf, None
        self._search_share, self._search_credit = _MOST_SEARCH_SHARE / 2, 0.0
        self._dived_in: Box | None = None
        self._dive_seconds = self._plunge_seconds = 0.0
        if len(prepared.get("symmetries", ())):
            self._group = orbits.Group(prepared["symmetries"])
            self._idle_splits = 0  # Those in which no orbit was bounded, less what the others earn.
            self.tree.takes_over = self._branch_on_orbit

    def is_for(self, prepared: dict[str, Any]) -> bool:
        """A root that is prepared again after a crash may get other bounds and cuts."""
        if prepared is not self._prepared:
            if Model(**prepared["model"]).digest() != self.tree.model.digest():
                return False
            for key in "columns", "symmetries":
                if not np.array_equal(prepared.get(key, ()), self._prepared.get(key, ())):
                    return False
            self._prepared = prepared
        return True

    def follow(self, objective: float, x: Floats) -> None:
        """Search near this solution of the original model, unless a better one is known here."""
        if objective < self._guide[0] and "origins" in self._prepared:
            self._guide = objective, x[self._prepared["origins"]]

    def advance(self, seconds: float) -> None:
        tree = self.tree
        if tree.diving and self._spent >= self._patience and self._resting <= 0:
            self._try_highs()
            return
        started = time.monotonic()
        tree.advance(seconds)
        elapsed = min(time.monotonic() - started, _LONGEST_PATIENCE)  # It may have compiled.
        self._spent = elapsed + (self._spent if tree.begun is self._subproblem else 0)
        self._subproblem = tree.begun
        self._resting -= elapsed
        self._dive_seconds += elapsed
        self._search_credit += self._search_share * elapsed
        if seconds and self._search_credit > 0 and not tree.finished:
            self._search_neighbourhood()
        self._plunge_seconds += elapsed
        is_long = self._plunge_seconds * tree.nodes > _PLUNGE_NODES * self._dive_seconds
        if is_long and self._plunge_seconds > _PLUNGE_SECONDS and not tree.in_lp:
            # A dive goes on until it has a solution, and while HiGHS is due to get a hard one.
            if tree.cutoff < math.inf and self._resting > 0 and len(tree.waiting) < _MAX_WAITING:
                tree.take_best_next()
            self._plunge_seconds = 0.0

    def _branch_on_orbit(self, box: Box) -> bool:
        """A node costs far more here than in the dive, so this must be seen to pay."""
        if self._idle_splits > _IDLE_SPLITS + self.tree.nodes / _NODES_AN_IDLE_SPLIT:
            return False
        if not len(elements := self._group.stabilizer(box)):
            return False
        if halves := self.tree.split(box):
            branches = orbits.branches(*halves, elements)
            pays = len(branches) < 2 or not np.array_equal(branches[1].upper, halves[0].upper)
            self._idle_splits += -_SPLITS_AN_ORBIT if pays else 1
            self.tree.waiting += reversed(branches)
        return True

    def _search_neighbourhood(self) -> None:
        tree, near, started = self.tree, self._neighbourhoods.tree, time.monotonic()
        seconds = _NEIGHBOURHOOD_NODES * self._dive_seconds / max(tree.nodes, 1)
        seconds = min(max(seconds, _LEAST_NEIGHBOURHOOD_SECONDS), _LONGEST_NEIGHBOURHOOD_SECONDS)
        if self._search_credit < seconds or tree.in_lp:
            return
        near.cutoff = tree.cutoff
        near.learn_from(tree)
        if tree.cutoff == math.inf and tree.begun is not self._dived_in and tree.begun:
            self._dived_in = tree.begun
            self._neighbourhoods.dive(tree.begun, _DIVE_STRETCH * seconds)
        else:
            self._neighbourhoods.search(tree.last_point, self._guide[1], seconds)
        self._search_credit -= time.monotonic() - started
        self._search_share = max(_SEARCH_DECAY * self._search_share, _LEAST_SEARCH_SHARE)
        for found in near.take_solutions():
            tree.keep(found)
            self._search_share = _MOST_SEARCH_SHARE

    def _try_highs(self) -> None:
        assert self.tree.begun is not None
        if self.tree.hand_to_highs(self.tree.begun, _SUBPROBLEM_SECONDS):
            self.tree.drop_dive()
            self._patience, self._rest = max(self._patience / 2, _SHORTEST_PATIENCE), self._rest / 2
        else:
            self._patience = min(2 * self._patience, _LONGEST_PATIENCE)
            self._resting = self._rest = min(max(2 * self._rest, 1.0), _LONGEST_REST)
        self._spent = -math.inf  # Once for each subproblem.

    def _restore(self, x: Floats) -> Found | None:
        x, prepared = self.tree.model.snapped(x), self._prepared
        whole = np.zeros(prepared.get("width", len(x)))
        whole[prepared.get("columns", slice(None))] = x
        restored = self._presolve.restored(whole, prepared["presolved"])
        found = None if restored is None else self._accept(restored)
        if found and found[0] < self._guide[0]:
            self._guide = found[0], x
        return found
