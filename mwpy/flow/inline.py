"""Calls in the script's own process, where they use its modules and classes as they are."""

import contextlib
import weakref
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from mwpy.flow.restoring import Loaded
from mwpy.flow.unpacking import ClassKey, Context, Received

_secrets: set[bytes] = set()  # Of the inline executors in this process.
generators: dict[int, Any] = {}  # Those that calls use, by id.
snapshots: "weakref.WeakValueDictionary[bytes, Any]" = weakref.WeakValueDictionary()


@contextlib.contextmanager
def serving(secret: bytes) -> Iterator[None]:
    _secrets.add(secret)
    try:
        yield
    finally:
        _secrets.remove(secret)
        if not _secrets:
            generators.clear()


def is_inline(secret: bytes | None) -> bool:
    return secret in _secrets


class InlineNamespaces:
    """As `Namespaces`, but it sets nothing. The script waits for each call instead."""

    def __init__(self) -> None:
        self.finder: Any = SimpleNamespace(loaded={})
        self.classes: dict[ClassKey, type] = {}

    def open(self, received: Received) -> Loaded:
        loaded, variables = Loaded(received), snapshots[received.data].variables
        reach = variables.reach
        loaded.context.memos[0] = lambda: dict(variables.memo.values())
        self.finder.loaded |= loaded.texts.modules
        self.classes |= reach.classes
        loaded.context.classes, loaded.context.scope = reach.classes, reach.scopes.__getitem__
        return loaded

    def drop_outdated(self, _loaded: Loaded) -> bool:
        return False

    def settled_values(self) -> list[Any]:
        return []

    def is_in_place(self, _loaded: Loaded) -> bool:
        return False

    def enter(self, loaded: Loaded, inputs: Mapping[int, Any]) -> Context:
        loaded.context.inputs = inputs
        return loaded.context

    def settling(self, _loaded: Loaded) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()
