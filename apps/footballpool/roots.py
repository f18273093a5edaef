"""The contents of a block, up to the equivalences of its coordinates.

A *root* is the member of its class with the lexicographically greatest 0/1 vector, as a sorted list
of words. Without its last word a root is again a root, so those of one size extend to the next.
"""

import itertools
import math

import numpy as np

from mwpy_apps.common.compiling import compiled
from mwpy_apps.footballpool.space import Array, Space, places

_HALF = 64  # A block's contents are a bit mask in two halves, word 0 being the highest bit.


class Roots:
    """Each equivalence is a shift of some word to 0, followed by a *turn*, which keeps 0."""

    def __init__(self, block: Space) -> None:
        assert block.words <= 2 * _HALF
        symbols, length = block.symbols, block.matches
        self._block = block
        renamings = [(0, *rest) for rest in itertools.permutations(range(1, symbols))]
        turns = itertools.product(
            itertools.permutations(range(length)), itertools.product(renamings, repeat=length)
        )
        self._turns = np.stack([block.image(order, np.array(names)) for order, names in turns], 1)
        differences = (block.digits - block.digits[:, None]) % symbols
        self._shifts = differences @ places(symbols, length)  # [word to become 0, word]
        bits = np.uint64(1) << (_HALF - 1 - self._turns % _HALF).astype(np.uint64)
        self._bits = np.stack([bits * (self._turns < _HALF), bits * (self._turns >= _HALF)])
        self._by_size = {0: np.zeros((1, 0), np.uint8)}

    def of_size(self, size: int) -> Array:
        """All roots of this many words, in lexicographic order."""
        if size not in self._by_size:
            self._by_size[size] = self.extended(self.of_size(size - 1))
        return self._by_size[size]

    def fewest(self, size: int) -> int:
        """A close lower bound on how many roots have this size, without listing them."""
        return math.comb(self._block.words, size) // int(self._turns.size)

    def extended(self, parents: Array) -> Array:
        """The roots that are one of these with one more word."""
        children = np.empty((len(parents) * self._block.words, parents.shape[1] + 1), np.uint8)
        return children[: _extend(parents, self._shifts, self._bits, children)].copy()

    def stabiliser(self, root: Array, limit: int) -> Array:
        """Up to `limit` of the equivalences that keep a root, one a row."""
        if len(root) == 0:
            return np.arange(self._block.words)[None]
        pivots, turns = _keeping(root, self._shifts, self._turns)
        some = slice(None, None, -(-len(turns) // limit))
        maps: Array = self._turns[self._shifts[root[pivots[some]]], turns[some, None]]
        return maps


@compiled
def _keeping(root: Array, shifts: Array, turns: Array) -> tuple[Array, Array]:
    """The places in the root, and the turns, that together map it to itself."""
    inside = np.zeros(len(shifts), np.bool_)
    for word in root:
        inside[word] = True
    keeps = np.ones((len(root), turns.shape[1]), np.bool_)
    for pivot in range(len(root)):
        for turn in range(turns.shape[1]):
            for word in root:
                if not inside[turns[shifts[root[pivot], word], turn]]:
                    keeps[pivot, turn] = False
                    break
    pivots, kept = np.nonzero(keeps)
    return pivots, kept


@compiled
def _extend(parents: Array, shifts: Array, bits: Array, children: Array) -> int:
    size, turns = children.shape[1], bits.shape[2]
    high, low = np.empty(turns, np.uint64), np.empty(turns, np.uint64)
    count = 0
    for parent in range(len(parents)):
        first = parents[parent, size - 2] + 1 if size > 1 else 0
        for word in range(first, len(shifts)):
            own_high = own_low = np.uint64(0)
            for place in range(size):
                member = children[count, place] = (
                    parents[parent, place] if place < size - 1 else word
                )
                own_high |= bits[0, member, 0]
                own_low |= bits[1, member, 0]
            greater = False
            for pivot in range(size - 1, -1, -1):
                for turn in range(turns):
                    high[turn] = low[turn] = 0
                for place in range(size):
                    shifted = shifts[children[count, pivot], children[count, place]]
                    for turn in range(turns):
                        high[turn] |= bits[0, shifted, turn]
                        low[turn] |= bits[1, shifted, turn]
                for turn in range(turns):
                    greater |= (high[turn] > own_high) | (
                        (high[turn] == own_high) & (low[turn] > own_low)
                    )
                if greater:
                    break
            count += not greater
    return count
