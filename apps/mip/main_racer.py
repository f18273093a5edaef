"""How much time the main racer gets. It is the one that stays on beside the tree."""

import math
from typing import NamedTuple

HEAD_START_SECONDS = 1.0
_ROOT_SECONDS = 5.0  # HiGHS's heuristics at the root may find what the tree does not.
_SHARE_WHEN_AHEAD, _SHARE_WHEN_BEHIND = 1.5, 0.05  # Of the whole pool's time on the tree.
_PACE_ADVANTAGE = 10.0  # HiGHS's nodes do more than the dive's, so it must be far slower to lose.
_GAP_ADVANTAGE = 2.0  # A dive's bound lags until near its end.
_PATIENCE_SECONDS = 10.0  # With a tree whose bound does not rise.


class Standing(NamedTuple):
    bound: float
    nodes: float
    seconds: float
    risen_at: float = math.inf
    """Its `seconds` when its bound last rose."""


def should_rest(main: Standing, tree: Standing, objective: float) -> bool:
    """Whether the main racer has had its share, which is never 0: the guess may be wrong."""
    outrun = tree.nodes * main.seconds > _PACE_ADVANTAGE * max(main.nodes, 1) * tree.seconds
    close = objective - tree.bound <= _GAP_ADVANTAGE * (objective - main.bound)
    is_stuck = tree.bound <= main.bound and tree.seconds > _PATIENCE_SECONDS + 2 * tree.risen_at
    is_past_root = main.nodes <= 1 and tree.bound > main.bound > -math.inf
    behind = (outrun or is_past_root) and close and objective < math.inf and not is_stuck
    share = _SHARE_WHEN_BEHIND if behind else _SHARE_WHEN_AHEAD
    is_level_at_root = main.nodes <= 1 and tree.nodes and tree.bound <= main.bound
    head_start = _ROOT_SECONDS if is_level_at_root else HEAD_START_SECONDS
    return main.seconds > max(head_start, share * tree.seconds)
