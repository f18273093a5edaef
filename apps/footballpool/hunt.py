"""Finding codes, by local search with weights on the uncovered words.

Half of the effort goes to the plain search. The other half goes to codes that a small random group
of equivalences maps to themselves, which are unions of orbits and so have far fewer variables.
"""

import math
import time

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from mwpy_apps.common.compiling import compiled
from mwpy_apps.footballpool.space import Array, Space

_WORK_A_CALL = 1_000_000  # Array elements touched, roughly.
_CALLS_A_GROUP = 3
_TABU_STEPS = 3
_NOT_LISTED = -1
_STEP, _COST, _CHOSEN, _UNCOVERED, _RANDOM = range(5)


class Hunter:
    """Keeps its searches from call to call."""

    def __init__(self, space: Space, seed: int | None = None) -> None:
        self._space = space
        self._rng = np.random.default_rng(seed)
        self._plain = _Search(space, np.arange(space.words), self._rng)
        self._grouped = self._plain
        self._calls_left = 0
        self._lead = 0.0  # How much longer the plain search has run than the others.

    def hunt(self, seconds: float, below: float) -> list[int] | None:
        """Search for about this long. Return the best code seen of fewer than `below` words."""
        best, limit = None, int(min(below, self._space.words + 1))
        now = time.monotonic()
        deadline = now + seconds
        while limit > self._space.sphere_bound:
            plain = self._lead <= 0
            code = self._plain.advance(limit) if plain else self._advance_grouped(limit)
            if code is not None:
                best, limit = code, len(code)
            before, now = now, time.monotonic()
            self._lead += min(now - before, 0.1) * (1 if plain else -1)  # Not the time to compile.
            if now >= deadline:
                break
        return best

    def _advance_grouped(self, limit: int) -> list[int] | None:
        if self._calls_left == 0:
            orbits = self._random_orbits()
            if not min(limit, self._space.words // 64) <= orbits.max() < 0.6 * len(orbits):
                return None
            self._grouped = _Search(self._space, orbits, self._rng)
            self._calls_left = _CALLS_A_GROUP
        self._calls_left -= 1
        code = self._grouped.advance(limit)
        if code is not None:
            self._calls_left = 10 * _CALLS_A_GROUP
        return code

    def _random_orbits(self) -> Array:
        words = self._space.words
        maps = np.stack([self._random_map() for _ in range(self._rng.integers(1, 4))], axis=1)
        starts = np.arange(words + 1) * maps.shape[1]
        graph = csr_array((np.ones(maps.size), maps.ravel(), starts), shape=(words, words))
        orbits: Array = connected_components(graph, directed=False)[1]
        return orbits

    def _random_map(self) -> Array:
        """A power of a random equivalence: most equivalences themselves move too much."""
        space, rng = self._space, self._rng
        renaming = rng.permuted(np.tile(np.arange(space.symbols), (space.matches, 1)), axis=1)
        step = space.image(rng.permutation(space.matches).tolist(), renaming)
        image = step
        for _ in range(math.prod(rng.choice([1, 1, 2, 2, 3], 3).tolist()) - 1):
            image = step[image]
        return image


class _Search:
    """A weighted set cover on orbits. One orbit covers another exactly if that one covers it."""

    def __init__(self, space: Space, orbits: Array, rng: np.random.Generator) -> None:
        _, leaders, sizes = np.unique(orbits, return_index=True, return_counts=True)
        near = np.sort(orbits[space.balls[leaders]], axis=1)
        fresh = np.diff(near, axis=1, prepend=-1) != 0
        degrees = fresh.sum(axis=1)
        self._orbits = orbits
        self._graph = np.append(0, degrees.cumsum()), near[fresh].astype(np.uint32), sizes
        everything, count = np.arange(len(sizes)), len(sizes)
        zeros, unlisted = np.zeros(count, np.int64), np.full(count, _NOT_LISTED)
        self._state = np.stack(
            [zeros + 1, degrees, zeros, zeros, zeros, zeros, unlisted, everything, everything]
        )
        self._counters = np.array([_TABU_STEPS, 0, 0, count, rng.integers(1, 2**31 - 1)])

    def advance(self, limit: int) -> list[int] | None:
        best = np.zeros(len(self._graph[2]), np.bool_)
        _walk(*self._graph, self._state, self._counters, limit, best)
        return np.flatnonzero(best[self._orbits]).tolist() or None


@compiled
def _walk(
    starts: Array, near: Array, sizes: Array, state: Array, counters: Array, limit: int, best: Array
) -> None:
    """Add and remove orbits, keeping the size under `limit`, which falls with each cover found."""
    # An orbit's score is the weight that it alone covers, or would newly cover. While a row has
    # one coverer, `coverer_sum` names it. Both lists come with each orbit's place in them.
    weight, score, changed, coverers = state[0], state[1], state[2], state[3]
    coverer_sum, chosen, chosen_at = state[4], state[5], state[6]
    uncovered, uncovered_at = state[7], state[8]
    step, cost, random = counters[_STEP], counters[_COST], counters[_RANDOM]
    chosen_count, uncovered_count = counters[_CHOSEN], counters[_UNCOVERED]
    work, newest = 0, -1
    while work < _WORK_A_CALL or cost >= limit or uncovered_count == 0:
        if uncovered_count == 0 and cost < limit:
            limit = cost
            for orbit in range(len(best)):
                best[orbit] = chosen_at[orbit] != _NOT_LISTED
        removing = cost >= limit
        if removing:
            candidates, first, sign = chosen_count, 0, -1
        else:
            for place in range(uncovered_count):
                row = uncovered[place]
                weight[row] += 1
                for entry in range(starts[row], starts[row + 1]):
                    score[near[entry]] += 1
                work += starts[row + 1] - starts[row]
            step += 1
            random = random * 48271 % (2**31 - 1)
            row = uncovered[random % uncovered_count]
            candidates, first, sign = starts[row + 1] - starts[row], starts[row], 1
        pick, pick_barred = -1, True
        for place in range(candidates):
            orbit = chosen[place] if removing else near[first + place]
            barred = orbit == newest if removing else step - changed[orbit] <= _TABU_STEPS
            if pick >= 0 and barred == pick_barred:
                lead = sign * (score[orbit] * sizes[pick] - score[pick] * sizes[orbit])
                if lead > 0 or (lead == 0 and changed[orbit] < changed[pick]):
                    pick = orbit
            elif pick_barred:
                pick, pick_barred = orbit, barred
        work += 2 * candidates
        changed[pick] = step
        cost += sign * sizes[pick]
        if removing:
            chosen_count -= 1
            chosen[chosen_at[pick]] = chosen[chosen_count]
            chosen_at[chosen[chosen_count]] = chosen_at[pick]
            chosen_at[pick] = _NOT_LISTED
        else:
            chosen[chosen_count], chosen_at[pick], newest = pick, chosen_count, pick
            chosen_count += 1
        own_score = score[pick]
        for entry in range(starts[pick], starts[pick + 1]):
            row = near[entry]
            others = coverers[row] - removing
            if others == 1:
                score[coverer_sum[row] - pick * removing] -= sign * weight[row]
            elif others == 0:
                for other in range(starts[row], starts[row + 1]):
                    score[near[other]] -= sign * weight[row]
                work += starts[row + 1] - starts[row]
                if removing:
                    uncovered[uncovered_count], uncovered_at[row] = row, uncovered_count
                else:
                    uncovered[uncovered_at[row]] = uncovered[uncovered_count - 1]
                    uncovered_at[uncovered[uncovered_count - 1]] = uncovered_at[row]
                uncovered_count -= sign
            coverers[row] += sign
            coverer_sum[row] += sign * pick
        score[pick] = own_score
    counters[_STEP], counters[_COST], counters[_RANDOM] = step, cost, random
    counters[_CHOSEN], counters[_UNCOVERED] = chosen_count, uncovered_count
