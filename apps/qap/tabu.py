"""Good permutations, by Taillard's robust tabu search, restarted near the best so far."""

import numpy as np

from mwpy_apps.compiling import compiled
from mwpy_apps.qap.instance import Array, Instance

_WALK_WORK = 10**7  # Swaps priced in one walk, which is then a few hundredths of a second.


class Tabu:
    def __init__(self, instance: Instance, seed: int | None = None) -> None:
        self._instance, self._random = instance, np.random.default_rng(seed)
        self.best: list[int] = self._random.permutation(instance.size).tolist()
        self.cost = instance.cost(self.best)

    def walk(self) -> None:
        """Shuffle some of the best permutation, or all of it, and search from there."""
        instance, size = self._instance, self._instance.size
        start = np.array(self.best)
        moved = self._random.permutation(size)[: self._random.integers(size // 5, size + 1)]
        start[moved] = start[self._random.permutation(moved)]
        moves = max(2 * size, min(40 * size, _WALK_WORK // size**2))
        tenures = self._random.integers(1, size + 3, (moves, 2))
        best = start.copy()
        _walk(instance.flow, instance.distance[np.ix_(start, start)], start, tenures, best)
        if (cost := instance.cost(best.tolist())) <= self.cost:
            self.best, self.cost = best.tolist(), cost


@compiled
def _walk(a: Array, b: Array, places: Array, tenures: Array, best: Array) -> None:
    """Make one swap for each row of `tenures`. `b` is kept in the order of `places`."""
    size = len(a)
    change = np.zeros((size, size), np.int64)
    banned_until = np.zeros((size, size), np.int64)
    work = np.zeros((4, size), np.int64)
    a_out, a_in, b_out, b_in = work[0], work[1], work[2], work[3]
    above_best, r, s = 0, -1, -1
    for move in range(len(tenures)):
        lowest, first, second = 2**62, -1, -1
        for i in range(size):
            for j in range(i):
                if r < 0 or i == r or i == s or j == r or j == s:  # noqa: SIM109
                    total = (a[i, i] - a[j, j]) * (b[j, j] - b[i, i])
                    total += (a[i, j] - a[j, i]) * (b[j, i] - b[i, j])
                    for k in range(size):
                        if k != i and k != j:
                            total += (a[i, k] - a[j, k]) * (b[j, k] - b[i, k])
                            total += (a[k, i] - a[k, j]) * (b[k, j] - b[k, i])
                else:
                    total = change[i, j] + (a_out[i] - a_out[j]) * (b_out[i] - b_out[j])
                    total += (a_in[i] - a_in[j]) * (b_in[i] - b_in[j])
                change[i, j] = total
                if total < lowest and (
                    above_best + total < 0
                    or min(banned_until[i, places[j]], banned_until[j, places[i]]) <= move
                ):
                    lowest, first, second = total, i, j
        r, s = first, second
        if r < 0:
            continue
        banned_until[r, places[r]] = move + 1 + tenures[move, 0]
        banned_until[s, places[s]] = move + 1 + tenures[move, 1]
        places[r], places[s] = places[s], places[r]
        for k in range(size):
            b[r, k], b[s, k] = b[s, k], b[r, k]
        for k in range(size):
            b[k, r], b[k, s] = b[k, s], b[k, r]
        for k in range(size):
            a_out[k], b_out[k] = a[r, k] - a[s, k], b[s, k] - b[r, k]
            a_in[k], b_in[k] = a[k, r] - a[k, s], b[k, s] - b[k, r]
        above_best += lowest
        if above_best < 0:
            above_best = 0
            for k in range(size):
                best[k] = places[k]
