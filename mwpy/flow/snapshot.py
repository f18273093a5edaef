"""The user's code and variables as they are when a call is submitted, packed for workers."""

import functools
import linecache
import os
import pickle
import sys
import weakref
from collections import OrderedDict
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from mwpy.flow import ownership
from mwpy.flow.fingerprint import fingerprint, fingerprint_of_reach
from mwpy.flow.module_sources import ModuleText
from mwpy.flow.packing import Assignment, Roots, VariablePacker, add_root
from mwpy.flow.parts import Buffers, Fingerprint, Packed
from mwpy.flow.reach import Owner, Reach, Variable
from mwpy.flow.surroundings import Sent, Surroundings
from mwpy.flow.unpacking import ClassKey
from mwpy.flow.watch import PLAIN, wrapped_function

_KEPT = 64
_READS_ENVIRONMENT = {"environ", "getenv", "environb"}


class Layout(NamedTuple):
    """A snapshot's own data. Its parts are `Texts`, the constants, the mutables, the initializer
    and the skeletons, in that order.
    """

    imported: list[str]  # The user's modules.
    made: list[str]  # Those that no import would find.
    submodules: list[str]
    classes: list[tuple[ClassKey, bool]]  # With whether it has a skeleton.
    members: dict[Owner, list[str]]
    constants: list[tuple[Owner, Any]]
    mutables: list[tuple[Owner, Any]]
    absent: list[tuple[Owner, str]]
    unsent: list[tuple[Owner, Any, str]]  # With the name of the value's type.
    versions: dict[Any, bytes]  # Of all that is behind a cache, or behind a module not yet loaded.
    uses_earlier_reads: bool
    words: list[str]
    surroundings: Sent

    def variables(self) -> list[tuple[Any, ...]]:
        """Each starts with its owner and its name."""
        return [*self.constants, *self.mutables, *self.absent, *self.unsent]


class Texts(NamedTuple):
    modules: dict[str, ModuleText]
    for_tracebacks: dict[str, str]


class Variables:
    """A `Reach`, with the content of the values that can change in place."""

    def __init__(self, roots: Roots, buffers: Buffers) -> None:
        self.reach = reach = Reach(roots, buffers)
        self._buffers = buffers
        # Those found last are what the others need.
        self.constants, self.mutables = reach.constants[::-1], reach.mutables[::-1]
        self._places = {
            id(each.value): at
            for at, each in enumerate(self.constants)
            if type(each.value) not in PLAIN and not isinstance(each.value, type)
        }
        self._assignments = _assignments(self.mutables)
        self.packed_mutables = self._pack_mutables()
        self.imported = sorted(filter(ownership.is_imported_by_workers, reach.modules))
        self.texts = reach.sources.texts([*self.imported, *reach.sources.unloaded])

    def hold(self) -> bool:
        if not (self.reach.watch.holds() and (not self.texts or self.reach.sources.holds())):
            return False
        if not self.mutables:
            return True
        try:
            now = self._pack_mutables()
        except Exception:
            return False
        then = self.packed_mutables
        return (
            now.data == then.data
            and now.parts == then.parts
            and now.roots.keys() == then.roots.keys()
        )

    @functools.cached_property
    def fingerprint(self) -> Fingerprint:
        return fingerprint_of_reach(self.reach, self.texts)

    def pack_constants(self) -> Packed:
        return VariablePacker(None).pack(_assignments(self.constants))

    def _pack_mutables(self) -> Packed:
        packer = VariablePacker(self._buffers)
        packer.constants = self._places
        packed = packer.pack(self._assignments)
        if packed.futures:
            raise TypeError("a future can only be passed as an argument of a call")
        return packed


class Snapshot:
    """What a call's task carries, besides its function and arguments."""

    def __init__(self, variables: Variables, surroundings: Surroundings, packed: Packed) -> None:
        self.reach, self.surroundings, self.packed = variables.reach, surroundings, packed
        self.texts = variables.texts
        self.fingerprint = Fingerprint(b"")
        self.moment: Callable[[], object] = lambda: None
        self._variables = variables

    def holds(self) -> bool:
        return self.surroundings.holds() and self._variables.hold()


class Snapshots:
    """Makes snapshots. Each is used again for as long as nothing in it has changed."""

    def __init__(self, secret: bytes, buffers: Buffers, *, fingerprints: bool) -> None:
        self.initializer = Packed(b"")
        self._secret, self._buffers, self._fingerprints = secret, buffers, fingerprints
        self._start = Surroundings()
        self._known: OrderedDict[frozenset[Any], Snapshot] = OrderedDict()
        self._behind: OrderedDict[frozenset[Any], Variables] = OrderedDict()

    def take(self, roots: Roots, moment: object = None) -> Snapshot:
        """Nothing is taken to change between two uses of one `moment`."""
        key = frozenset(roots)
        snapshot = self._known.pop(key, None)
        if snapshot is None or not ((moment and snapshot.moment() is moment) or snapshot.holds()):
            snapshot = self._make({**roots, **self.initializer.roots})
        if moment is not None:
            snapshot.moment = weakref.ref(moment)
        self._known[key] = snapshot
        if len(self._known) > _KEPT:
            self._known.popitem(last=False)
        return snapshot

    def _make(self, roots: Roots) -> Snapshot:
        variables = Variables(roots, self._buffers)
        if variables.reach.imports_any_module:
            values = (each.value for each in variables.constants if type(each.value) is str)
            add_modules_named(roots, {*variables.reach.names.strings, *values})
            variables = Variables(roots, self._buffers)
        reach = variables.reach
        surroundings = Surroundings(reach.libraries)
        found = variables.fingerprint if self._fingerprints else Fingerprint(b"")
        versions = self._versions(variables)
        layout = Layout(
            variables.imported,
            sorted(reach.modules.keys() - variables.imported),
            sorted(reach.submodules),
            [(key, key in reach.skeletons) for key in reach.classes],
            reach.members,
            [each[:2] for each in variables.constants],
            [each[:2] for each in variables.mutables],
            reach.absent,
            [(owner, name, type(value).__name__) for owner, name, value in reach.unsent],
            versions,
            bool(versions or reach.unsent or reach.imports_any_module or reach.has_unknown_imports),
            list(found.words),
            surroundings.sent(self._start, _environment_names(variables), self._secret),
        )
        files = sorted({code.co_filename for code in reach.codes})
        lines = {file: "".join(linecache.getlines(file)) for file in files}
        for text in variables.texts.values():
            lines.pop(text.path, None)
        parts = [Packed(pickle.dumps(Texts(variables.texts, lines))), variables.pack_constants()]
        parts += variables.packed_mutables, self.initializer
        parts += [reach.skeletons[key] for key in reach.classes if key in reach.skeletons]
        # Their digests tell this layout from an equal one with other values.
        packed = Packed(pickle.dumps((layout, [part.digest for part in parts])), parts)
        packed.published = False
        packed.generators = {**reach.generators, **self.initializer.generators}
        snapshot = Snapshot(variables, surroundings, packed)
        if self._fingerprints:
            folder = os.path.relpath(surroundings.folder, self._start.folder)
            around = (
                found.digest,
                self.initializer.fingerprint.digest,
                surroundings.settings,
                folder,
            )
            paths = [*found.paths, *self.initializer.fingerprint.paths]
            snapshot.fingerprint = Fingerprint(fingerprint(around).digest, paths)
        return snapshot

    def _versions(self, variables: Variables) -> dict[Any, bytes]:
        """A worker keeps a cache, compiled code or a module while what is behind it is the same."""
        versions: dict[Any, bytes] = {}
        for owner, name, value in variables.constants:
            keeps = hasattr(type(value), "cache_clear") or hasattr(type(value), "recompile")
            if keeps and (inner := wrapped_function(value)):
                behind = self._variables_behind(dict(VariablePacker(None).pack(inner).roots))
                versions[owner, name] = behind.fingerprint.digest + fingerprint(value).digest
        for name in variables.reach.sources.unloaded:
            roots: Roots = {}
            add_root(roots, "import", name)
            versions[name] = self._variables_behind(roots).fingerprint.digest
        return versions

    def _variables_behind(self, roots: Roots) -> Variables:
        variables = self._behind.pop(key := frozenset(roots), None)
        if variables is None or not variables.hold():
            variables = Variables(roots, self._buffers)
        self._behind[key] = variables
        if len(self._behind) > 4 * _KEPT:
            self._behind.popitem(last=False)
        return variables


def add_modules_named(roots: Roots, words: Collection[Any]) -> None:
    """For code that computes the names of the modules that it imports."""
    for name, module in list(sys.modules.items()):
        if (name in words or name.rpartition(".")[2] in words) and ownership.is_users(name):
            add_root(roots, "module", module)


def _assignments(variables: list[Variable]) -> list[Assignment]:
    return [Assignment(at, each.value) for at, each in enumerate(variables)]


def _environment_names(variables: Variables) -> set[str]:
    names = variables.reach.names
    if names.every.isdisjoint(_READS_ENVIRONMENT):
        return set()
    return names.strings | {each.value for each in variables.constants if type(each.value) is str}
