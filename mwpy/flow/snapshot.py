"""The user's code and variables as they are when a call is submitted, packed for workers."""

import functools
import linecache
import os
import pickle
import sys
import weakref
from collections import OrderedDict
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

from mwpy.flow import ownership, unsent
from mwpy.flow.aliases import Memo
from mwpy.flow.contents import Contents
from mwpy.flow.fingerprint import fingerprint, fingerprint_of_reach
from mwpy.flow.module_sources import ModuleText
from mwpy.flow.packing import Assignment, Roots, VariablePacker, add_root
from mwpy.flow.parts import Buffers, Fingerprint, Packed
from mwpy.flow.reach import READS_ARGUMENTS, LibraryName, Owner, Reach, Variable
from mwpy.flow.script_changes import ScriptChanges
from mwpy.flow.surroundings import Sent, Surroundings
from mwpy.flow.unpacking import ClassKey
from mwpy.flow.watch import PLAIN, wrapped_function
from mwpy.shipping.array_views import ArrayViews
from mwpy.shipping.user_code import is_builtin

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
    unsent: list[
        tuple[Owner, Any, str, bool]
    ]  # Its type's name, and whether the script changed it.
    versions: dict[Any, bytes]  # Of all that is behind a cache, or behind a module not yet loaded.
    uses_earlier_reads: bool
    keeps_what_it_reads: bool  # In a cache or a module, which must be emptied if a file changes.
    words: list[str]  # Strings that may name files.
    initializer_words: list[str]
    folders: list[str]  # Strings that may name folders.
    surroundings: Sent
    arguments: list[str] | None  # The script's, if its code may look at them.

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
        # Those found last are what the others need.
        self.constants, self.mutables = reach.constants[::-1], reach.mutables[::-1]
        places = {
            id(each.value): at
            for at, each in enumerate(self.constants)
            if type(each.value) not in PLAIN and not isinstance(each.value, type)
        }
        markers = dict(filter(None, map(_marker, self.mutables)))
        views = ArrayViews()
        while True:
            self._packer = packer = VariablePacker(buffers)
            packer.views, packer.markers, packer.constants = views, markers, places
            self.packed_mutables = packer.pack(_assignments(self.mutables))
            if not views.missed_some():
                break
        values = [each.value for each in self.mutables]
        self._contents = Contents(values, functools.partial(_pack, buffers))
        self.imported = sorted(filter(ownership.is_imported_by_workers, reach.modules))
        self.texts = reach.sources.texts([*self.imported, *reach.sources.unloaded])

    def hold(self) -> bool:
        if not (self.reach.watch.holds() and (not self.texts or self.reach.sources.holds())):
            return False
        return not self.mutables or self._contents.hold()

    @functools.cached_property
    def memo(self) -> Memo:
        return self._packer.memo.copy() if self.mutables else {}

    @functools.cached_property
    def fingerprint(self) -> Fingerprint:
        return fingerprint_of_reach(self.reach, self.texts)

    def pack_constants(self) -> Packed:
        return VariablePacker(None).pack(_assignments(self.constants))


class Homes(NamedTuple):
    """The user's code from which a call's result may have objects. It outlasts the call."""

    classes: dict[ClassKey, type]
    roots: Roots


class Snapshot:
    """What a call's task carries, besides its function and arguments."""

    def __init__(
        self,
        variables: Variables,
        surroundings: Surroundings,
        script: ScriptChanges,
        packed: Packed,
    ) -> None:
        self.reach, self.surroundings, self.packed = variables.reach, surroundings, packed
        self.texts, self.homes = variables.texts, Homes(self.reach.classes, {})
        for kind in self.reach.classes.values():
            add_root(self.homes.roots, "class", kind)
        for name in self.reach.sources.unloaded:
            add_root(self.homes.roots, "import", name)
        self.fingerprint = Fingerprint(b"")
        # A library may draw from a global generator where no name in the user's code shows it.
        self.may_draw = any(
            name == "random" or not is_builtin(name) for name in self.reach.libraries
        )
        self.moment: Callable[[], object] = lambda: None
        self.variables = variables
        self._script, self._changes = script, script.now()

    def holds(self) -> bool:
        if self._script.now() != self._changes:
            return False
        return self.surroundings.holds() and self.variables.hold()


class Snapshots:
    """Makes snapshots. Each is used again for as long as nothing in it has changed."""

    def __init__(self, secret: bytes, buffers: Buffers, *, fingerprints: bool) -> None:
        self.initializer = Packed(b"")
        self._secret, self._buffers, self._fingerprints = secret, buffers, fingerprints
        self._start = Surroundings()
        self._known: OrderedDict[frozenset[Any], Snapshot] = OrderedDict()
        self._behind: OrderedDict[frozenset[Any], Variables] = OrderedDict()
        self._scripts: OrderedDict[object, ScriptChanges] = OrderedDict()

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
        script = self._script_changes(variables)
        followed, changed = script.now()
        surroundings = Surroundings(followed)
        found = variables.fingerprint if self._fingerprints else Fingerprint(b"")
        versions = self._versions(variables)
        around = (
            fingerprint([surroundings.folder, surroundings.environment]).digest if versions else b""
        )
        versions = {key: version + around for key, version in versions.items()}
        layout = Layout(
            variables.imported,
            sorted(reach.modules.keys() - variables.imported),
            sorted(reach.submodules),
            [(key, key in reach.skeletons) for key in reach.classes],
            reach.members,
            [each[:2] for each in variables.constants],
            [each[:2] for each in variables.mutables],
            reach.absent,
            [
                (owner, name, type(value).__name__, id(value) in changed)
                for owner, name, value in reach.unsent
            ],
            versions,
            bool(versions or reach.unsent or reach.imports_any_module or reach.has_unknown_imports),
            bool(reach.sources.unloaded)
            or any(hasattr(type(v), "cache_clear") for *_, v in reach.constants),
            list(found.words),
            list(self.initializer.fingerprint.words),
            _folders(variables) if self._fingerprints else [],
            surroundings.sent(self._start, _environment_names(variables), self._secret),
            sys.argv if _reads_arguments(variables) else None,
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
        snapshot = Snapshot(variables, surroundings, script, packed)
        if self._fingerprints:
            folder = os.path.relpath(surroundings.folder, self._start.folder)
            given = found.digest, self.initializer.fingerprint.digest, surroundings.settings, folder
            paths = [*found.paths, *self.initializer.fingerprint.paths]
            snapshot.fingerprint = Fingerprint(fingerprint(given).digest, paths)
        return snapshot

    def _script_changes(self, variables: Variables) -> ScriptChanges:
        """A changed variable makes a new snapshot, for which the text need not be read again."""
        reach = variables.reach
        objects = {id(value): value for *_, value in reach.unsent if unsent.has_state(value)}
        if objects:
            for each in self._variables_behind({**self.initializer.roots}).reach.unsent:
                objects.pop(id(each.value), None)
        named = {each.value.module for each in reach.constants if type(each.value) is LibraryName}
        codes, names, libraries = reach.codes, reach.names.every, reach.libraries | named
        key = tuple(map(frozenset, [codes, names, libraries, variables.texts, objects]))
        if key not in self._scripts:
            self._scripts[key] = ScriptChanges(codes, names, libraries, {*variables.texts}, objects)
            if len(self._scripts) > _KEPT:
                self._scripts.popitem(last=False)
        return self._scripts[key]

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


def _pack(buffers: Buffers, value: Any) -> Packed:
    return VariablePacker(buffers).pack(value)


def _marker(variable: Variable) -> tuple[int, tuple[str, str]] | None:
    """An object with no state is there for its identity, which an import may have put anywhere."""
    (place, key, *_), name, value = variable
    kind = type(value)
    is_plain = all(map(ownership.is_users_class, kind.__mro__[:-1])) and not hasattr(
        kind, "__slots__"
    )
    is_empty = is_plain and not getattr(value, "__dict__", None)
    is_own = place == "scope" and not key[1] and ownership.is_imported_by_workers(key[0])
    return (id(value), (key[0], name)) if is_empty and is_own else None


def _assignments(variables: list[Variable]) -> list[Assignment]:
    return [Assignment(at, each.value) for at, each in enumerate(variables)]


def _folders(variables: Variables) -> list[str]:
    values = (each.value for each in variables.constants if isinstance(each.value, str | Path))
    names = {*variables.reach.names.strings, *map(str, values)}
    return sorted(each for each in names if len(each) < 1024 and os.path.isdir(each))


def _reads_arguments(variables: Variables) -> bool:
    texts = (each.content for each in variables.texts.values())
    in_texts = (name.encode() in text for text in texts for name in READS_ARGUMENTS)
    return bool(variables.reach.names.every & READS_ARGUMENTS) or any(in_texts)


def _environment_names(variables: Variables) -> set[str]:
    names = variables.reach.names
    if names.every.isdisjoint(_READS_ENVIRONMENT):
        return set()
    return names.strings | {each.value for each in variables.constants if type(each.value) is str}
