"""The tree of the presolved model with its cuts, whose solutions are the original's."""

import math
import time
from collections.abc import Callable
from typing import Any

from mwpy_apps.integer import trust
from mwpy_apps.integer.model import Floats, Found, Model
from mwpy_apps.integer.tightening import tightened
from mwpy_apps.integer.tree import Tree
from mwpy_apps.mip.cuts import strengthened
from mwpy_apps.mip.presolve import Presolve

_CUT_SECONDS = 1.0
_SUBPROBLEM_SECONDS = 1.0
_LONGEST_PATIENCE, _SHORTEST_PATIENCE = 0.5, 0.02
_LONGEST_REST = 64.0


def prepare(presolve: Presolve, cutoff: float) -> dict[str, Any]:
    """What every worker needs for the tree. `presolved` names the model whose columns it has."""
    believed = trust.is_believed(presolve.original)
    source = presolve.model if believed else presolve.original
    model = source if believed else tightened(source, cutoff)
    model, _ = strengthened(model, cutoff, _CUT_SECONDS, believed=believed)
    return {"model": model.pack(), "presolved": source.digest()}


class BranchAndCut:
    """It gives HiGHS a subproblem that has resisted the dive for a while.

    If HiGHS closes that, it gets the next one sooner. If not, it rests twice as long as before.
    """

    def __init__(
        self, prepared: dict[str, Any], presolve: Presolve, accept: Callable[[Floats], Found | None]
    ) -> None:
        self._presolved: str = prepared["presolved"]
        believed = trust.is_believed(presolve.original)
        self.tree = Tree(Model(**prepared["model"]), self._restore, believed=believed)
        self._prepared = prepared
        self._presolve, self._accept = presolve, accept
        self._patience, self._rest, self._resting = _LONGEST_PATIENCE, 2.0, 0.0
        self._subproblem, self._spent = self.tree.begun, 0.0

    def is_for(self, prepared: dict[str, Any]) -> bool:
        """A root that is prepared again after a crash may get other bounds and cuts."""
        if prepared is not self._prepared:
            if Model(**prepared["model"]).digest() != self.tree.model.digest():
                return False
            self._prepared = prepared
        return True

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
        restored = self._presolve.restored(self.tree.model.snapped(x), self._presolved)
        return None if restored is None else self._accept(restored)
