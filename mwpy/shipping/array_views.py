"""Keeping NumPy arrays that share memory so through a pickle, which would copy each."""

import itertools
import sys
from collections import defaultdict
from typing import Any


class ArrayViews:
    """Gives the pickler a key for each view of a base that is known to be shared.

    A view that overlaps nothing else in the pickle is copied, since its base may be far larger.
    """

    def __init__(self) -> None:
        self._shared: set[int] = set()  # The ids of bases.
        self._seen: defaultdict[int, list[Any]] = defaultdict(list)

    def key_of(self, item: Any) -> tuple[Any, ...] | None:
        numpy = sys.modules.get("numpy")
        if numpy is None or type(item) is not numpy.ndarray or item.dtype.hasobject:
            return None
        base = behind = item
        while (behind := getattr(behind, "base", None)) is not None:
            if type(behind) is numpy.ndarray and behind.flags.forc:
                base = behind
        self._seen[id(base)].append(item)
        if base is item or id(base) not in self._shared or not item.size:
            return None
        offset = _address(item) - _address(base)
        return base, offset, item.shape, item.strides, item.dtype, item.flags.writeable

    def missed_some(self) -> bool:
        """After a pickling. If so, it has split arrays that the next one will keep together."""
        seen, self._seen = self._seen, defaultdict(list)
        known, self._shared = self._shared, {id_ for id_, each in seen.items() if _overlap(each)}
        return not self._shared <= known


def view_of(base: Any, offset: int, shape: Any, strides: Any, dtype: Any, writeable: bool) -> Any:
    """From what `key_of` gave."""
    view = type(base)(shape, dtype, base.T if base.flags.fnc else base, offset, strides)
    view.flags.writeable &= writeable
    return view


def _address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def _overlap(arrays: list[Any]) -> bool:
    if len(arrays) < 2:
        return False
    from numpy.lib.array_utils import byte_bounds

    bounds = sorted(byte_bounds(each) for each in arrays if each.size)
    return any(low < high for (_, high), (low, _) in itertools.pairwise(bounds))
