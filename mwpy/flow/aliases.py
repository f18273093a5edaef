"""An object that a call's variables, function and arguments have in common stays one object.

Each is a pickle of its own, so the later one names the object by its place in the earlier's memo.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from types import CodeType
from typing import Any

from mwpy.flow import generators
from mwpy.flow.packing import Packer
from mwpy.flow.parts import Buffers, Shared
from mwpy.flow.watch import Watch

Memo = Mapping[int, tuple[int, Any]]  # From an object's id to its place, and the object.


def repacker(packer: Packer, earlier: Sequence[Memo], buffers: Buffers) -> Packer | None:
    """For packing again what `packer` has packed, if that has an object from those memos."""
    if not any(earlier):
        return None
    own = packer.memo.copy()
    places = {
        key: (layer, memo[key][0])
        for layer, memo in reversed(list(enumerate(earlier)))
        for key in own.keys() & memo.keys()
        if _has_identity(own[key][1])
    }
    if not places:
        return None
    again = _AliasingPacker(buffers, published=packer.published)
    again.places = places
    return again


class _AliasingPacker(Packer):
    places: Mapping[int, tuple[int, int]]

    def persistent_id(self, item: Any) -> tuple[int, int] | None:
        return self.places.get(id(item))


def _has_identity(item: Any) -> bool:
    if issubclass(type(item), CodeType | Shared | Future | tuple) or generators.is_generator(item):
        return False
    return not Watch().constant(item)
