"""Tells whether anything inside some values has changed, much sooner than pickling them would."""

import abc
import collections
import functools
import gc
import itertools
import typing
from collections.abc import Callable, Collection, Iterable
from operator import is_
from types import SimpleNamespace
from typing import Any

from mwpy.flow import generators, ownership
from mwpy.flow.parts import Packed, Shared
from mwpy.flow.watch import PLAIN, Watch

_DICTS = {dict, collections.defaultdict, collections.Counter, collections.OrderedDict}
_COLLECTIONS = {list, set, collections.deque, *_DICTS}
_PLAIN_BASES = object, tuple, SimpleNamespace, abc.ABC, typing.Generic
_PICKLING = "__reduce__", "__reduce_ex__", "__getstate__"


class Contents:
    """Containers and plain objects must hold the very objects that they held. The rest, such as
    arrays, must pickle as they did.
    """

    def __init__(
        self, values: Iterable[Any], pack: Callable[[Any], Packed], constant: Collection[int] = ()
    ) -> None:
        self._pack, self.watch = pack, Watch()
        self._holders: list[Any] = []
        self._sized: list[Any] = []
        self._dicts: list[Any] = []
        self._others: list[Any] = []
        waiting, seen = list(values), set(constant)
        for value in waiting:  # It grows.
            if type(value) not in PLAIN and id(value) not in seen:
                seen.add(id(value))
                waiting += self._add(value)
        self._held, self._sizes = self._members(), list(map(len, self._sized))
        self._packed = pack(self._others) if self._others else None

    def hold(self) -> bool:
        members = self._members()
        if len(members) != len(self._held) or not all(map(is_, members, self._held)):
            return False
        if self._sizes != list(map(len, self._sized)) or not self.watch.holds():
            return False
        if self._packed is None:
            return True
        try:
            now, then = self._pack(self._others), self._packed
        except Exception:
            return False
        return (now.data, now.parts, now.roots.keys()) == (then.data, then.parts, then.roots.keys())

    def _members(self) -> list[Any]:
        members = gc.get_referents(*self._holders)
        members += itertools.chain.from_iterable(self._dicts)  # It leaves out keys that are text.
        return members

    def _add(self, value: Any) -> Iterable[Any]:
        """Returns what it holds."""
        kind: Any = type(value)
        if kind is tuple or kind is frozenset:
            return value  # type: ignore[no-any-return]
        if kind is Shared or kind is object:
            return ()
        if kind in _COLLECTIONS:
            self._sized.append(value)
            self._dicts += [value] if kind in _DICTS else []
        elif not _is_plain_class(kind):
            if not (generators.is_generator(value) or self.watch.constant(value)):
                self._others.append(value)
            return ()
        else:
            getattr(value, "__dict__", None)  # Until it is asked for, there may be none.
        self._holders.append(value)
        return [*gc.get_referents(value), *(value if kind in _DICTS else ())]


@functools.lru_cache(1024)
def _is_plain_class(kind: type) -> bool:
    """Whether its objects are no more than their attributes, in memory and in a pickle."""
    bases = [base for base in kind.__mro__ if base not in _PLAIN_BASES]
    is_python = all(map(ownership.is_users_class, bases))
    return is_python and not any(name in vars(base) for base in bases for name in _PICKLING)
