"""What earlier calls have read and a worker still holds, in a cache or in a module."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from mwpy.flow import ownership, unpacking
from mwpy.flow.importing import TextFinder, forget_module
from mwpy.flow.observing import Observer
from mwpy.flow.reads import Reads, are_unchanged, as_list, digest_of

_MOST_READS = 500  # Every later call's record has them, so past this the holders are emptied.


class EarlierReads:
    """A call that uses what an earlier one has loaded opens no file, and yet depends on it."""

    def __init__(self, finder: TextFinder, settled: Callable[[], list[Any]]) -> None:
        self.of_initializer: Reads = {}
        self.of_imports: Reads = {}
        self.are_complete = self.initializer_is_complete = True
        self._finder, self._settled = finder, settled
        self._held: Reads = {}
        self._modules: set[str] = set()  # The user's that calls have imported, and none restores.
        self._unsent: Reads = {}  # The files of those whose text the script has not sent.

    def drop_outdated(self, environment: Mapping[str, str]) -> None:
        """Empty the holders if a file that one of them may have loaded has changed."""
        listed = as_list({key: each for key, each in self._held.items() if key[1][:1] != "="})
        if len(listed) > _MOST_READS or not are_unchanged(listed, os.getcwd(), environment):
            self._empty()

    @contextlib.contextmanager
    def around_a_call(self, observer: Observer, may_use_held: bool) -> Iterator[None]:
        before, loaded, hits = self._state(), set(sys.modules), _hits()
        settled = list(map(_summary, self._settled()))
        try:
            yield
        finally:
            for name in filter(ownership.is_users, sys.modules.keys() - loaded):
                self._modules.add(name)
                file = getattr(sys.modules[name], "__file__", None)
                if file and name not in self._finder.loaded:
                    read = {("content", file): digest_of("content", file, "", os.environ)}
                    observer.reads |= read
                    self._unsent |= read
            if self._state() != before:
                self._held = observer.reads | self._held
                self.are_complete &= observer.is_complete
            if list(map(_summary, self._settled())) != settled:  # They last as long as the process.
                self.of_initializer = observer.reads | self.of_initializer
                self.initializer_is_complete &= len(self.of_initializer) <= _MOST_READS
                self.of_initializer = self.of_initializer if self.initializer_is_complete else {}
            observer.is_complete &= self.initializer_is_complete
            if may_use_held or _hits() != hits:
                observer.reads |= self.of_imports | self._held | self._unsent
                observer.is_complete &= self.are_complete
            observer.reads |= self.of_initializer

    def _state(self) -> list[Any]:
        state: list[Any] = [sum(each.cache_info().misses for each in list(unpacking.caches))]
        for name in sorted(self._modules & sys.modules.keys()):
            values = list(vars(sys.modules[name]).values())
            values += [
                v for each in values if ownership.is_users_class(each) for v in vars(each).values()
            ]
            state += map(_summary, values)
        return state

    def _empty(self) -> None:
        for cache in list(unpacking.caches):
            cache.cache_clear()
        for name in self._modules:
            forget_module(name)
        self._held, self._modules, self.are_complete = {}, set(), True


def _hits() -> int:
    return sum(each.cache_info().hits for each in list(unpacking.caches))


def _summary(value: Any) -> object:
    if hasattr(type(value), "cache_info"):
        return value.cache_info().misses
    if type(value) in (dict, list, set):
        return id(value), len(value)
    if ownership.is_users_class(type(value)):
        inner = getattr(value, "__dict__", {}).values()
        return [(id(each), len(each) if type(each) in (dict, list) else 0) for each in inner]
    return id(value)
