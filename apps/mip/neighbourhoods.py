"""Short searches near an LP's point and the best solution. They prove nothing."""

import math
import time

import numpy as np
from numpy.typing import NDArray

from mwpy_apps.integer.box import Box
from mwpy_apps.integer.branching import INTEGRALITY_TOLERANCE
from mwpy_apps.integer.model import Floats
from mwpy_apps.integer.tree import Tree

_FIRST_FREE_SHARE = 0.3
_GROWTH = 1.5
_STEP_SECONDS = 0.005


class Neighbourhoods:
    """Takes turns at three kinds of box, in a tree of its own. In each, a random part of the other
    integer columns is free too: more after a box that was searched to its end, fewer after one that
    was not.

    RENS frees the columns that are fractional in the LP. RINS also frees those in which the LP and
    the best solution differ. The third kind frees columns that share rows, around that solution.
    """

    def __init__(self, tree: Tree, seed: int | None = None) -> None:
        self.tree = tree
        self._random = np.random.default_rng(seed)
        self._free_shares = {"rens": 0.0, "rins": 0.0, "rows": _FIRST_FREE_SHARE}
        self._turns = 0

    def search(self, x: Floats, guide: Floats | None, seconds: float) -> None:
        """`x` solves some node's LP, and `guide` is the best solution, or nearly so."""
        tree, model = self.tree, self.tree.model
        kind = "rens" if guide is None else ("rins", "rows", "rens", "rins")[self._turns % 4]
        self._turns += guide is not None
        x, share = x.clip(model.lower, model.upper), self._free_shares[kind]
        centre = model.snapped(x if guide is None or kind == "rens" else guide)
        lower, upper = centre.copy(), centre.copy()
        if kind != "rows":
            lower = np.minimum(lower, np.floor(x + INTEGRALITY_TOLERANCE))
            upper = np.maximum(upper, np.ceil(x - INTEGRALITY_TOLERANCE))
        free = self._linked(share, centre) | ~model.integer
        lower, upper = np.where(free, model.lower, lower), np.where(free, model.upper, upper)
        tree.load([Box(-math.inf, 0, lower, upper)], proves=False)
        deadline = time.monotonic() + seconds
        while not tree.finished and time.monotonic() < deadline:
            tree.advance(_STEP_SECONDS)
        share = max(_GROWTH * share, 0.05) if tree.finished else share / _GROWTH
        self._free_shares[kind] = min(share, 1.0)

    def dive(self, box: Box, seconds: float) -> None:
        """Round up, one column at a time, until there is a solution."""
        tree, cutoff, deadline = self.tree, self.tree.cutoff, time.monotonic() + seconds
        tree.load([box], proves=False, rounds_up=True)
        while not tree.finished and tree.cutoff == cutoff and time.monotonic() < deadline:
            tree.advance(_STEP_SECONDS)

    def _linked(self, share: float, centre: Floats) -> NDArray[np.bool_]:
        """That share of the integer columns, by whole rows. Short rows come first more often."""
        model = self.tree.model
        turns = self._random.random(model.height) * np.diff(model.starts)
        first = self._random.random(model.width) + model.width
        np.minimum.at(first, model.columns, turns[model.rows])
        first += 1e-9 * self._random.random(model.width)
        if not share or not model.integer.any():
            return np.zeros(model.width, np.bool_)
        return np.asarray(first <= np.quantile(first[model.integer], share))
