"""The word to branch on, for all lanes at once."""

from mwpy_apps.common.compiling import compiled
from mwpy_apps.common.simd import as_floats, as_ints, floats, ints, load, maximum, minimum, store
from mwpy_apps.footballpool.points import ROUTINE
from mwpy_apps.footballpool.relaxation import UNIT, Lanes, Layout

_WORDS = 2**10  # A choice is its score times this, plus its word.
_LEAST_VALUE = int(0.02 * UNIT)
# A large value gains most when the word is refused, but one that is near 1 gains little when it
# is taken. The weights were fitted to the time that samples of the tree for M = 71 take.
_SQUARE_WEIGHT, _COST_WEIGHT, _LARGE, _LARGE_WEIGHT = 1.65, 2.1, 0.6 * UNIT, -6.8
# Of x and `lam` at the word's place: in cells 0 and 1, and in the two below those.
_X_WEIGHTS, _LAM_WEIGHTS = (0.0, 0.0, 0.33, 0.3), (-0.17, -0.2, -0.2, -0.7)
_BASE = 0.8 * UNIT  # It keeps nearly every score positive.


@compiled(**ROUTINE)
def choose(layout: Layout, lanes: Lanes) -> None:
    symbols, best, nothing = (len(layout.sides) - layout.first_group) // 2, ints(0), floats(0)
    cells = 0, 1, symbols, symbols + 1
    for place in range(layout.block):
        of_place = floats(_BASE)
        for k in range(4):
            word = cells[k] * layout.block + place
            of_place += floats(_X_WEIGHTS[k]) * as_floats(load(lanes.x, word))
            of_place += floats(_LAM_WEIGHTS[k]) * as_floats(load(lanes.sampled_lam, word))
        for word in range(layout.block + place, len(layout.preference), layout.block):
            x = as_ints(load(lanes.x, word) & load(lanes.free, word))
            value = as_floats(x)
            score = of_place + value + floats(_SQUARE_WEIGHT / UNIT) * value * value
            score += floats(_COST_WEIGHT) * as_floats(load(lanes.costs, word))
            score += floats(_LARGE_WEIGHT) * maximum(value - floats(_LARGE), nothing)
            score = floats(layout.preference[word]) * maximum(score, floats(64))
            choice = as_ints(minimum(score, floats(2**20))) * ints(_WORDS) + ints(word)
            is_candidate = minimum(maximum(x - ints(_LEAST_VALUE), ints(0)), ints(1))
            best = maximum(best, choice * is_candidate)
    store(lanes.choices, 0, best)


@compiled(**ROUTINE)
def chosen(lanes: Lanes, lane: int) -> int:
    """A free word, or -1."""
    choice = lanes.choices[0, lane]
    return int(choice % _WORDS) if choice else -1
