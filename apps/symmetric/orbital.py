"""Orbital branching and orbital fixing.

One of the two values is `rare`, and a node's group is the stabilizer of the columns that are fixed
to it. The left child sets one column of an orbit to the rare value, and the right child sets the
whole orbit to the other. By induction along a path, a solution that beats the cutoff and has a
node's rare values is in that node, or is like one in a node to its left. So a column that is fixed
to the other value takes its whole orbit with it, whatever fixed it.

That argument needs every other tightening to keep all the solutions that beat the cutoff.
"""

import time
from typing import NamedTuple

import numpy as np

from mwpy_apps.integer.box import Box
from mwpy_apps.integer.model import Floats, Indices
from mwpy_apps.integer.state import Flags
from mwpy_apps.integer.tree import Tree
from mwpy_apps.symmetric.group import Group

PATIENCE = 2


class Branch(NamedTuple):
    box: Box
    patience: int = PATIENCE
    """How many more nodes without symmetry end the asking. With 0 it goes to the plain dive."""


class OrbitalSearch:
    """A depth-first search whose open nodes are on its stack, or in the plain `tree` below it."""

    def __init__(self, tree: Tree, group: Group) -> None:
        self.tree, self.rare = tree, 1
        self._group = group
        self._stack: list[Branch] = []  # The last is next.

    @property
    def finished(self) -> bool:
        return self.tree.finished and not self._stack

    def load(self, branches: list[Branch], rare: int) -> None:
        self.tree.load([])
        self._stack, self.rare = branches[::-1], rare

    def unload(self) -> list[Branch]:
        branches, self._stack = self._stack[::-1], []
        plain = [Branch(box, 0) for box in self.tree.unload()]
        return plain + [branch for branch in branches if self.tree.is_open(branch.box.bound)]

    def advance(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self.finished:
            if self.tree.finished:
                self._visit(self._stack.pop())
            if not self.tree.finished:
                self.tree.advance(max(deadline - time.monotonic(), 0))
            if time.monotonic() >= deadline:
                break

    def _visit(self, branch: Branch) -> None:
        if not branch.patience:
            self.tree.waiting.append(branch.box)
            return
        relaxed = self.tree.relax(branch.box)
        if relaxed is None:
            return
        box, x = relaxed
        orbits = self._group.stabilizer(self._fixed_to(box, self.rare)).orbits
        free = box.lower < box.upper
        barred = free & np.isin(orbits, orbits[self._fixed_to(box, 1 - self.rare)])
        if barred.any():
            self._stack.append(Branch(self._fix(box, barred, 1 - self.rare), branch.patience))
            return
        orbit = self._choose(orbits, free, x)
        patience = PATIENCE if orbit.sum() > 1 else branch.patience - 1
        box = box._replace(depth=box.depth + 1)
        one = np.arange(len(x)) == orbit.argmax()
        self._stack.append(Branch(self._fix(box, orbit, 1 - self.rare), patience))
        self._stack.append(Branch(self._fix(box, one, self.rare), patience))

    def _choose(self, orbits: Indices, free: Flags, x: Floats) -> Flags:
        """The orbit that holds most of the LP's rare value."""
        share = (x if self.rare else 1 - x) + 1e-3
        return np.asarray(orbits == np.bincount(orbits, share * free).argmax())

    @staticmethod
    def _fixed_to(box: Box, value: int) -> Flags:
        return np.asarray((box.lower == value) & (box.upper == value))

    @staticmethod
    def _fix(box: Box, columns: Flags, value: int) -> Box:
        return box._replace(
            lower=np.where(columns, value, box.lower), upper=np.where(columns, value, box.upper)
        )
