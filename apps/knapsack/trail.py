"""Which items a state has taken.

A state's tag holds its last decisions, one a bit, under the index of an entry in the trail's last
layer. That entry is the tag that its ancestor had 32 decisions earlier, and so on to the first.
"""

import numpy as np

from mwpy_apps.knapsack.reduction import Integers

LAYER_BITS = 32
_DECISIONS = (1 << LAYER_BITS) - 1

Trail = tuple[Integers, ...]


def fresh_tags(count: int) -> Integers:
    """The tags of states whose old ones have just become a layer."""
    return np.arange(count, dtype=np.int64) << LAYER_BITS


def decisions(trail: Trail, tag: int) -> Integers:
    """The numbers of the decisions at which a state took the item."""
    tags = [tag]
    for layer in reversed(trail):
        tags.append(int(layer[tags[-1] >> LAYER_BITS]))
    words = np.array([tag & _DECISIONS for tag in reversed(tags)], "<u4")
    return np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))


def compact(trail: Trail, tags: Integers) -> tuple[Trail, Integers]:
    """Drop the entries that none of these tags leads to. Returns the new trail and tags."""
    layers = []
    for layer in reversed(trail):
        parents = tags >> LAYER_BITS
        used = np.zeros(len(layer), np.bool_)
        used[parents] = True
        kept = np.flatnonzero(used)
        renumbered = np.empty(len(layer), np.int64)
        renumbered[kept] = fresh_tags(len(kept))
        layers.append(renumbered[parents] | (tags & _DECISIONS))
        tags = layer[kept]
    layers.append(tags)
    return tuple(reversed(layers[1:])), layers[0]


def entries(trail: Trail) -> int:
    return sum(map(len, trail))
