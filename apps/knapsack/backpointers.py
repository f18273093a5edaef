"""Which items a state has taken.

A state's tag holds its last decisions, one a bit, under the index of an entry in the last layer of
backpointers. That entry is the tag that its ancestor had 32 decisions earlier, and so on.
"""

import numpy as np

from mwpy_apps.knapsack.reduction import Integers

LAYER_BITS = 32
_DECISIONS = (1 << LAYER_BITS) - 1

Layers = tuple[Integers, ...]


def fresh_tags(count: int) -> Integers:
    """The tags of states whose old ones have just become a layer."""
    return np.arange(count, dtype=np.int64) << LAYER_BITS


def decisions(layers: Layers, tag: int) -> Integers:
    """The numbers of the decisions at which a state took the item."""
    tags = [tag]
    for layer in reversed(layers):
        tags.append(int(layer[tags[-1] >> LAYER_BITS]))
    words = np.array([tag & _DECISIONS for tag in reversed(tags)], "<u4")
    return np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))


def compact(layers: Layers, tags: Integers) -> tuple[Layers, Integers]:
    """Drop the entries that none of these tags leads to. Returns the new layers and tags."""
    kept_layers = []
    for layer in reversed(layers):
        parents = tags >> LAYER_BITS
        used = np.zeros(len(layer), np.bool_)
        used[parents] = True
        kept = np.flatnonzero(used)
        renumbered = np.empty(len(layer), np.int64)
        renumbered[kept] = fresh_tags(len(kept))
        kept_layers.append(renumbered[parents] | (tags & _DECISIONS))
        tags = layer[kept]
    kept_layers.append(tags)
    return tuple(reversed(kept_layers[1:])), kept_layers[0]


def entries(layers: Layers) -> int:
    return sum(map(len, layers))
