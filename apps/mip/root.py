"""From the file's model to the one that the tree searches: presolve, solutions, cuts and fixing."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from mwpy_apps.integer import trust
from mwpy_apps.integer.box import Box
from mwpy_apps.integer.model import Floats, Found, Indices, Model
from mwpy_apps.integer.tightening import tightened
from mwpy_apps.integer.tree import MAX_DENSE_CELLS, Tree
from mwpy_apps.mip import orbits
from mwpy_apps.mip.cuts import strengthened
from mwpy_apps.mip.highs_cuts import with_highs_cuts
from mwpy_apps.mip.neighbourhoods import Neighbourhoods
from mwpy_apps.mip.presolve import Presolve
from mwpy_apps.mip.symmetry import find_generators

_CUT_SECONDS, _SYMMETRY_SECONDS, _PLAIN_SECONDS = 3.0, 0.3, 0.3
_SEARCH_SECONDS, _LONGEST_SEARCH_SECONDS, _SEARCHES = 0.03, 0.2, 6
_SHARE_OF_THE_LP = 0.2  # A search has this much of the first LP's time, if that is more.
_CELLS_AN_ENTRY, _FEW_CELLS = 5, 2000
_LITTLE_PRESOLVED = 0.8  # Of the rows and columns are left.
_WIDEST_GAP = 0.05  # Of the objective. A wider gap is put down to a poor solution.
_WORTHWHILE_SHARE = 0.1  # Of the gap. Every row slows every node.
_SHARE_FOR_TWICE_THE_ENTRIES = 0.15


def new_tree(
    model: Model, accept: Callable[[Floats], Found | None], *, believed: bool, own_lp: bool = True
) -> Tree:
    """A tableau is the faster only if the matrix is tiny, or has few zeros."""
    if not own_lp:
        return Tree(model, accept, believed=believed, max_dense_cells=0, max_revised_rows=0)
    cells = min(max(_CELLS_AN_ENTRY * len(model.values), _FEW_CELLS), MAX_DENSE_CELLS)
    return Tree(model, accept, believed=believed, max_dense_cells=cells)


def _source(presolve: Presolve, *, believed: bool) -> tuple[Model, Indices]:
    """The presolved model and its symmetries, unless presolve has gained little and lost them."""
    original, model = presolve.original, presolve.model if believed else presolve.original
    generators = find_generators(model, _SYMMETRY_SECONDS)
    size, whole_size = (each.width + each.height for each in (model, original))
    if model is not original and size > _LITTLE_PRESOLVED * whole_size:
        own = find_generators(original, _SYMMETRY_SECONDS)
        if len(orbits.Group(own).elements) > 4 * (1 + len(orbits.Group(generators).elements)):
            return original, own
    return model, generators


class Cancelled(Exception):
    """The root is no longer wanted."""


class Root:
    """Every step keeps the solutions below `cutoff`, which falls as it finds some."""

    def __init__(
        self,
        presolve: Presolve,
        accept: Callable[[Floats], Found | None],
        cutoff: float,
        is_cancelled: Callable[[], bool] = bool,
    ) -> None:
        self._is_cancelled = is_cancelled
        self._end_if_cancelled()
        self.cutoff, self.found = cutoff, list[Found]()
        self.nodes = 0
        self.is_closed = False  # Whether it has shown that nothing is below the cutoff.
        self._presolve, self._accept = presolve, accept
        self._believed = trust.is_believed(presolve.original)
        self._source, self._generators = _source(presolve, believed=self._believed)
        self._digest = self._source.digest()
        self._guide: Floats | None = None
        self._own_lp = True  # Until it has failed too often.

    def prepare(self) -> dict[str, Any]:
        """What every worker needs for the tree. It has the `columns` of the model that `presolved`
        names, and the others are 0."""
        model = self._source if self._believed else tightened(self._source, self.cutoff)
        tree, generators = self._tree(model), self._generators
        if relaxed := self._search(tree, _PLAIN_SECONDS):
            bound = float(model.cost @ relaxed[1] + model.offset)
            model = self._strengthened(model, bound, relaxed[0])
        box = orbits.symmetrized(Box.whole(model), orbits.Group(generators).elements)
        if (box.lower <= box.upper).all():
            model = model.within(box.lower, box.upper)
        kept = (model.lower != 0) | (model.upper != 0)
        kept[0] |= not kept.any()
        generators = generators[(kept[generators] == kept).all(axis=1)]
        small = model.keeping_columns(kept)
        is_void = (np.diff(small.starts) == 0) & (small.row_lower <= 0) & (small.row_upper >= 0)
        return {
            "model": small.keeping_rows(~is_void).pack(),
            "presolved": self._digest,
            "probes": self._presolve.probes,
            "columns": np.flatnonzero(kept),
            "symmetries": (np.cumsum(kept, dtype=np.int32) - 1)[generators[:, kept]],
            "width": model.width,
            "own_lp": self._own_lp,
            "origins": self._presolve.origins(self._source)[kept],
        }

    def _strengthened(self, plain: Model, plain_bound: float, box: Box) -> Model:
        plain = self._fixed(plain, box)
        gap = min(self.cutoff - plain_bound, _WIDEST_GAP * abs(plain_bound) or math.inf)
        believed = plain if self._believed else trust.believable(plain, self.cutoff)
        if believed is None:
            model, _ = strengthened(plain, self.cutoff, _CUT_SECONDS, self._is_cancelled)
        else:
            wanted = plain_bound + _WORTHWHILE_SHARE * gap if gap < math.inf else plain_bound
            cuts = with_highs_cuts(believed, wanted, self._offer, self._is_cancelled)
            model = plain.with_rows_of(cuts, np.arange(cuts.height) >= believed.height)
        if model.height == plain.height:
            return plain
        tree = self._tree(model)
        if not (relaxed := tree.relax(Box.whole(model))):
            return model
        kept = tree.binding_rows | (np.arange(model.height) < plain.height)
        if not (relaxed := self._search(tree)):
            return model
        gain = float(model.cost @ relaxed[1] + model.offset) - plain_bound
        model = model.keeping_rows(kept)
        growth = len(model.values) / max(len(plain.values), 1) - 1
        share = _WORTHWHILE_SHARE + _SHARE_FOR_TWICE_THE_ENTRIES * min(growth, 2)
        gap = self.cutoff - plain_bound if self.cutoff < math.inf else 0.0
        is_worthwhile = gain > max(share * gap, model.gap_tolerance(plain_bound))
        return self._fixed(model if is_worthwhile else plain, relaxed[0])

    def _search(self, tree: Tree, plain_seconds: float = 0) -> tuple[Box, Floats] | None:
        """Look for solutions near the LP's, and for `plain_seconds` in the whole tree, which may be
        quicker than its cuts. Return the root as they leave it, if it is open."""
        started, neighbourhoods = time.monotonic(), Neighbourhoods(tree, seed=0)
        if not (relaxed := tree.relax(Box.whole(tree.model))):
            return None
        seconds = max(_SEARCH_SECONDS, _SHARE_OF_THE_LP * (time.monotonic() - started))
        if self._guide is None:
            neighbourhoods.dive(Box.whole(tree.model), _SEARCHES * seconds)
        is_quick = plain_seconds and seconds == _SEARCH_SECONDS
        for turn in range(_SEARCHES // 3 if is_quick else _SEARCHES):
            guide = self._guide if turn else None  # A dive's solution may be a poor guide.
            neighbourhoods.search(relaxed[1], guide, min(seconds, _LONGEST_SEARCH_SECONDS))
        if is_quick:
            tree.load([Box.whole(tree.model)])
            tree.advance(plain_seconds)
            self.is_closed = tree.finished and not tree.is_open(tree.undecided)
        self.nodes += tree.nodes
        self._own_lp &= tree.has_own_lp
        tree.load([])
        return None if self.is_closed else tree.relax(Box.whole(tree.model))

    def _fixed(self, model: Model, box: Box) -> Model:
        """With the bounds that propagation and the reduced costs have given."""
        taken = model.integer | ((box.lower == 0) & (box.upper == 0))
        model = model.within(
            np.where(taken, box.lower, model.lower), np.where(taken, box.upper, model.upper)
        )
        return model if self._believed else tightened(model, self.cutoff)

    def _tree(self, model: Model) -> Tree:
        tree = new_tree(model, self._restore, believed=self._believed, own_lp=self._own_lp)
        tree.cutoff, tree.at_step = self.cutoff, self._end_if_cancelled
        return tree

    def _end_if_cancelled(self) -> None:
        if self._is_cancelled():
            raise Cancelled

    def _offer(self, x: Floats) -> float:
        self._end_if_cancelled()
        self._restore(x)
        return self.cutoff

    def _restore(self, x: Floats) -> Found | None:
        x = self._source.snapped(x)
        restored = self._presolve.restored(x, self._digest)
        found = None if restored is None else self._accept(restored)
        if found and found[0] < self.cutoff:
            self.cutoff, self._guide = found[0], x
            self.found.append(found)
        return found
