"""Turns a function and its arguments into a call, as all that they lead to is at this moment."""

import hashlib
import pickle
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import BuiltinFunctionType, FunctionType
from typing import Any

from mwpy.flow import first_format, generators, inline
from mwpy.flow.call import Call, Identity
from mwpy.flow.fingerprint import files_in, fingerprint
from mwpy.flow.packing import ArgumentPacker, Packer, Roots, SharedPacker, add_root
from mwpy.flow.parts import Buffers, Packed, Shared
from mwpy.flow.result_cache import ResultCache
from mwpy.flow.snapshot import Snapshot, Snapshots, add_modules_named
from mwpy.flow.watch import PLAIN, Watch
from mwpy.shipping.digest import files_digest

_FUNCTIONS_KEPT = 256


class Head:
    """A call's function. While `is_held`, nothing that it leads to is looked at again."""

    def __init__(self, function: Any, packed: Packed, watch: Watch | None) -> None:
        self.function, self.packed, self.watch = function, packed, watch
        self.snapshot: Snapshot | None = None  # For arguments that lead to no code of the user's.
        self.is_held = False


class Preparer:
    """Any thread may use it."""

    def __init__(self, secret: bytes, cache: ResultCache | None, *, is_inline: bool) -> None:
        self.remembers, self._is_inline = cache is not None, is_inline
        self._has_first_format = cache is not None and cache.first_format_date is not None
        self._buffers = Buffers()
        self._snapshots = Snapshots(secret, self._buffers, fingerprints=self.remembers)
        self._heads: OrderedDict[int, Head] = OrderedDict()
        self._lock = threading.RLock()

    def set_initializer(
        self, initializer: Callable[..., object], arguments: tuple[Any, ...]
    ) -> None:
        self._snapshots.initializer = self._pack_constant((initializer, arguments))
        self._has_first_format = False

    def share(self, value: Any, *, published: bool = True) -> Shared:
        packed = self._pack_constant(value)
        packed.published = published
        return Shared(packed, first_format.fingerprint(value) if self._has_first_format else None)

    def hold(self, function: Any) -> Head:
        """For many calls at one moment."""
        with self._lock:
            known = self._head(function)
            head = Head(function, known.packed, None)
            head.is_held = True
            return head

    def prepare(
        self, call: Call, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        with self._lock:
            head = function if type(function) is Head else self._head(function)
            references: Sequence[Any] = ()
            snapshot: Snapshot | None
            if kwargs or not PLAIN.issuperset(map(type, args)):
                packer = ArgumentPacker(self._buffers)
                arguments, references = packer.pack((args, kwargs)), packer.references
                call.arguments = arguments if arguments.parts else arguments.data
                snapshot = self._snapshot_with(head, arguments, args)
                drawn: Mapping[int, Any]
                call.futures = {**head.packed.futures, **arguments.futures}
                drawn = {**head.packed.generators, **arguments.generators}
            else:
                call.arguments, snapshot = pickle.dumps((args, kwargs)), head.snapshot
                if snapshot is None or not (head.is_held or snapshot.holds()):
                    snapshot = head.snapshot = self._snapshot_with(head, None, ())
                if snapshot.reach.imports_any_module:
                    snapshot = self._snapshot_with(head, None, args)
                call.futures, drawn = head.packed.futures, head.packed.generators
            call.function, call.snapshot, call.classes = (
                head.packed,
                snapshot,
                snapshot.reach.classes,
            )
            if self.remembers:
                call.identity = self._identify(call, head, args, kwargs)
                call.identity.references = references if self._has_first_format else ()
            if drawn or snapshot.packed.generators:
                everything = {**drawn, **snapshot.packed.generators}
                call.drawn = [[key, *generators.take(each)] for key, each in everything.items()]
        if call.identity is not None:
            files_digest(
                call.identity.paths
            )  # So that the broker's thread seldom has to read them.

    def _head(self, function: Any) -> Head:
        head = self._heads.get(id(function))
        if head is not None and head.watch is not None and head.watch.holds():
            return head
        packer = Packer(self._buffers)
        packer.watch = watch = Watch()
        head = Head(function, packer.pack(function), watch)
        if self.remembers:
            head.packed.fingerprint = fingerprint(function)
        is_whole = not (head.packed.parts or head.packed.generators or head.packed.futures)
        is_code = isinstance(function, FunctionType | BuiltinFunctionType | type)
        if is_code and is_whole and watch.constant(function):
            self._heads[id(function)] = head
            if len(self._heads) > _FUNCTIONS_KEPT:
                self._heads.popitem(last=False)
        return head

    def _snapshot_with(
        self, head: Head, arguments: Packed | None, args: tuple[Any, ...]
    ) -> Snapshot:
        roots: Roots = {**head.packed.roots, **(arguments.roots if arguments else {})}
        for future in (
            *head.packed.futures.values(),
            *(arguments.futures.values() if arguments else ()),
        ):
            for kind in future.classes.values() if isinstance(future, Call) else ():
                add_root(roots, "class", kind)  # Its result may hold one.
        snapshot = self._snapshots.take(roots, head if head.is_held else None)
        if snapshot.reach.imports_any_module:
            add_modules_named(roots, {each for each in args if type(each) is str})
            snapshot = self._snapshots.take(roots, None)
        if self._is_inline:
            inline.snapshots[snapshot.packed.data] = snapshot
        return snapshot

    def _pack_constant(self, value: Any) -> Packed:
        packed = SharedPacker(None).pack(value)
        if packed.futures:
            raise TypeError("a future can only be passed as an argument of a call")
        if self.remembers:
            packed.fingerprint = fingerprint(value)
        return packed

    def _identify(
        self, call: Call, head: Head, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Identity:
        assert call.snapshot is not None
        reads = [files_in(Path(each)) for each in call.options.reads or ()]
        parts = (
            head.packed.fingerprint,
            fingerprint([args, kwargs, reads]),
            call.snapshot.fingerprint,
        )
        digest = hashlib.sha256(b"".join(part.digest for part in parts)).digest()
        paths = [path.absolute() for part in parts for path in part.paths]
        identity = Identity(digest, paths, [word for part in parts for word in part.words])
        if self._has_first_format:
            identity.first_format = first_format.identify(
                head.function, args, kwargs, reads, call.snapshot
            )
        return identity
