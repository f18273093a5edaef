"""Gives a worker's modules and classes the values of a snapshot, afresh for each call."""

import contextlib
import enum
import importlib
import os
import pickle
import sys
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from types import ModuleType
from typing import Any

from mwpy.flow import unpacking
from mwpy.flow.contents import Contents
from mwpy.flow.importing import TextFinder, forget_module
from mwpy.flow.packing import VariablePacker
from mwpy.flow.parts import Buffers
from mwpy.flow.reach import Owner
from mwpy.flow.snapshot import Layout, Texts
from mwpy.flow.unpacking import ClassKey, Context, Received, ScopeKey
from mwpy.flow.unsent import ValueNotSent
from mwpy.flow.watch import ABSENT, Watch
from mwpy.shipping.pickling import show_in_tracebacks

_KEPT = 32
_WATCHED_BYTES = 2**12  # Smaller values are loaded again sooner than they are compared.


class Loaded:
    """A snapshot on a worker."""

    def __init__(self, received: Received) -> None:
        self.layout: Layout = pickle.loads(received.data)[0]
        texts, self.packed_constants, self.mutables, self.initializer, *self.skeletons = (
            received.parts
        )
        self.texts: Texts = pickle.loads(texts.data)
        self.context = Context({})
        self.constants: list[Any] | None = None
        self.unchanged = Watch()  # Of the functions among them.


class _Place:
    """A module, a class or an object, with the variables that it had before any was sent."""

    def __init__(self, holder: Any) -> None:
        self.holder = holder
        self.variables: Mapping[Any, Any] = holder if type(holder) is dict else vars(holder)
        self.own = dict(self.variables)
        self.settled: set[Any] = set()  # By the initializer, whose values stay.

    def put(self, name: Any, value: Any) -> None:
        if name in self.settled or self.variables.get(name, ABSENT) is value:
            return
        if isinstance(self.holder, type):
            delattr(self.holder, name) if value is ABSENT else setattr(self.holder, name, value)
        elif value is ABSENT:
            del self.variables[name]  # type: ignore[attr-defined]
        else:
            self.variables[name] = value  # type: ignore[index]

    def reset(self) -> None:
        for name in [name for name in self.variables if name not in self.own]:
            self.remove(name)
        for name, value in self.own.items():
            self.put(name, value)

    def remove(self, name: Any) -> None:
        """An import adds a submodule to its package only once."""
        if not (isinstance(self.variables.get(name), ModuleType) or str(name).startswith("__")):
            self.put(name, ABSENT)


class Namespaces:
    """The user's modules and classes in a worker's process."""

    def __init__(self) -> None:
        self.finder = TextFinder()
        self._module_versions: dict[str, bytes] = {}
        self._forget()

    def _forget(self) -> None:
        self._loaded: OrderedDict[bytes, Loaded] = OrderedDict()
        self._current: Loaded | None = None
        self._in_place = Watch()
        self.classes: dict[ClassKey, type] = {}
        self._scopes: dict[ScopeKey, dict[str, Any]] = {}
        self._places: dict[int, _Place] = {}
        self._mutable_places: list[tuple[_Place, Any]] = []
        self._contents: Contents | None = None  # Of the mutable variables, as they were loaded.
        self._kept: dict[Any, tuple[bytes, Any]] = {}

    def open(self, received: Received) -> Loaded:
        loaded = self._loaded.pop(received.data, None) or Loaded(received)
        self._loaded[received.data] = loaded
        if len(self._loaded) > _KEPT:
            self._loaded.popitem(last=False)
        return loaded

    def settled_values(self) -> list[Any]:
        return [each.variables.get(name) for each in self._places.values() for name in each.settled]

    def is_in_place(self, loaded: Loaded) -> bool:
        """Whether its constants are as `enter` left them."""
        if loaded is self._current and self._in_place.holds():
            return True
        self._current = None
        return False

    def enter(self, loaded: Loaded, inputs: Mapping[int, Any]) -> Context:
        """Ask `is_in_place` first."""
        context = loaded.context
        context.inputs = inputs
        outdated = () if loaded is self._current else self._install(loaded)
        if self._mutable_places and not (self._contents and self._contents.hold()):
            self._load_mutables(loaded)
        for cache in outdated:
            cache.cache_clear() if hasattr(cache, "cache_clear") else cache.recompile()
        self._current = loaded
        return context

    def drop_outdated(self, loaded: Loaded) -> bool:
        """Drop modules that are not as this snapshot needs them. Returns whether all had to go."""
        self.finder.texts = loaded.texts.modules
        unloaded = {name: v for name, v in loaded.layout.versions.items() if type(name) is str}
        for name, version in unloaded.items():
            if self._module_versions.get(name, version) != version:
                forget_module(name)
        self._module_versions |= unloaded
        if not self.finder.has_outdated_modules():
            return False
        self.finder.forget_modules()
        for place in self._places.values():
            place.settled.clear()
        self._place(vars(sys.modules["__main__"])).reset()
        self._forget()
        loaded.constants = None
        return True

    @contextlib.contextmanager
    def settling(self, loaded: Loaded) -> Iterator[None]:
        """The variables that the block changes keep those values, whatever later calls bring."""
        before = {place: dict(place.variables) for place in self._places.values()}
        contents = [_content(place.variables.get(name)) for place, name in self._mutable_places]
        yield
        for (place, name), content in zip(self._mutable_places, contents, strict=True):
            if _content(place.variables.get(name)) != content:
                place.settled.add(name)
        for place, old in before.items():
            now = place.variables
            place.settled |= {
                n for n in {*old, *now} if old.get(n, ABSENT) is not now.get(n, ABSENT)
            }
        loaded.unchanged = Watch()  # What it has done to functions stays too.
        self._current = None

    def _install(self, loaded: Loaded) -> list[Any]:
        layout, context = loaded.layout, loaded.context
        context.scope, context.own_value, self._contents = self._scope, self._own_value, None
        sys.argv = list(layout.arguments or sys.argv)
        for file, text in loaded.texts.for_tracebacks.items():
            show_in_tracebacks(file, text)
        for name in layout.made:
            sys.modules.setdefault(name, ModuleType(name))
        for name in layout.submodules:
            with contextlib.suppress(Exception):  # The call may not come to use it.
                importlib.import_module(name)
        self.finder.import_all(layout.imported, layout.surroundings.first_folder)
        self._make_classes(loaded)
        places = self._reset_places(layout)
        constants = [(places[owner], name) for owner, name in layout.constants]
        if loaded.constants is None or not loaded.unchanged.holds():
            self._load_constants(loaded, constants)
        else:
            for (place, name), value in zip(constants, loaded.constants, strict=True):
                place.put(name, value)
        outdated = self._keep_caches(loaded, places)
        self._mutable_places = [(places[owner], name) for owner, name in layout.mutables]
        for place, name in self._mutable_places:
            place.put(name, place.variables.get(name))
        self._in_place = watch = Watch()
        watch.extend(loaded.unchanged)
        mutables = set(layout.mutables)
        for owner, name, *_ in layout.variables():
            if name not in places[owner].settled and (owner, name) not in mutables:
                watch.item(places[owner].variables, name)
        for place in places.values():
            watch.size(place.variables)
        return outdated

    def _make_classes(self, loaded: Loaded) -> None:
        classes: dict[ClassKey, type] = {}
        loaded.context.classes, skeletons = classes, iter(loaded.skeletons)
        for key, has_skeleton in loaded.layout.classes:
            skeleton = next(skeletons) if has_skeleton else None
            if key not in self.classes and skeleton is None:
                self.classes[key] = unpacking.named(*key[:2])
            elif key not in self.classes and skeleton is not None:
                make, arguments, registered = loaded.context.load(skeleton)
                self.classes[key] = made = make(*arguments)
                made.__qualname__ = key[1]
                for subclass in registered:
                    made.register(subclass)
            classes[key] = self.classes[key]

    def _reset_places(self, layout: Layout) -> dict[Owner, _Place]:
        owners = dict.fromkeys([*layout.members, *(each[0] for each in layout.variables())])
        places = {}
        for owner in sorted(owners, key=lambda owner: len(repr(owner))):  # Outer ones first.
            places[owner] = place = self._place(self._holder(owner))
            place.reset()
        for owner, names in layout.members.items():
            for name in places[owner].variables.keys() - set(names):
                places[owner].remove(name)
        for owner, name in layout.absent:
            places[owner].put(name, ABSENT)
        for owner, name, kind, is_changed in layout.unsent:
            if is_changed or type(places[owner].variables.get(name, ABSENT)).__name__ != kind:
                places[owner].put(name, ValueNotSent(name, kind, is_changed))
        return places

    def _load_constants(self, loaded: Loaded, constants: list[tuple[_Place, Any]]) -> None:
        def assign(index: int, value: Any) -> None:
            place, name = constants[index]
            if isinstance(value, str | PurePath):
                value = self._where_it_is_here(place, name, value)
            values.append(value)
            place.put(name, value)

        values: list[Any] = []
        context = loaded.context
        context.assign, context.constants, context.functions = assign, values, []
        loaded.constants, loaded.unchanged = None, Watch()
        context.load(loaded.packed_constants)
        for function in context.functions or ():
            loaded.unchanged.function(function)
        loaded.constants, context.functions = values, None

    def _where_it_is_here(self, place: _Place, name: str, path: str | PurePath) -> Any:
        """A path that a module makes from its `__file__` must follow that to a job's folder."""
        own = place.own.get(name)
        if type(own) is not type(path) or own == path:
            return path
        for module, text in self.finder.loaded.items():
            there, here = text.path, getattr(sys.modules.get(module), "__file__", text.path)
            ways = (os.path.relpath(*pair) for pair in ((path or ".", there), (own or ".", here)))
            if here != there and os.path.isabs(path) and len(set(ways)) == 1:
                return own
        return path

    def _keep_caches(self, loaded: Loaded, places: Mapping[Owner, _Place]) -> list[Any]:
        """Returns those that hold what other values have led to."""
        assert loaded.constants is not None
        outdated = []
        for at, key in enumerate(loaded.layout.constants):
            if (version := loaded.layout.versions.get(key)) is None:
                continue
            value = loaded.constants[at]
            known, kept = self._kept.get(key, (b"", None))
            if known == version:
                value = loaded.constants[at] = kept
                places[key[0]].put(key[1], kept)
            elif known:
                outdated.append(value)
            self._kept[key] = version, value
        return outdated

    def _load_mutables(self, loaded: Loaded) -> None:
        received, context, self._contents = loaded.mutables, loaded.context, None
        context.assign = self._assign_mutable
        context.load(received, 0)
        if len(received.data) >= _WATCHED_BYTES and b"call_input" not in received.data:
            variables = [(p, name) for p, name in self._mutable_places if name not in p.settled]
            values = [place.variables[name] for place, name in variables]
            shared = [id(part.value) for part in received.parts]
            buffers = Buffers()
            with contextlib.suppress(Exception):  # Then they are loaded each time.
                self._contents = Contents(values, lambda v: VariablePacker(buffers).pack(v), shared)
                for place, name in variables:
                    self._contents.watch.item(place.variables, name)

    def _own_value(self, module: str, name: str, kind: type) -> Any:
        own = (
            self._place(vars(sys.modules[module])).own.get(name) if module in sys.modules else None
        )
        if type(own) is not kind:
            return object.__new__(kind)
        getattr(own, "__dict__", {}).clear()
        return own

    def _assign_mutable(self, index: int, value: Any) -> None:
        place, name = self._mutable_places[index]
        place.put(name, value)

    def _holder(self, owner: Owner) -> Any:
        kind, key, *inner = owner
        if kind != "in":
            return self._scope(key) if kind == "scope" else self.classes[key]
        outer = self._holder(key)
        found = (
            outer[inner[0]]
            if isinstance(outer, enum.EnumType)
            else self._place(outer).variables.get(inner[0])
        )
        found = found[inner[1]] if inner[1:] and isinstance(found, list | tuple) else found
        return found if type(found) is dict else getattr(found, "__dict__", {})

    def _place(self, holder: Any) -> _Place:
        if id(holder) not in self._places:
            self._places[id(holder)] = _Place(holder)
        return self._places[id(holder)]

    def _scope(self, key: ScopeKey) -> dict[str, Any]:
        name, is_apart = key
        if not is_apart and name in sys.modules:
            return vars(sys.modules[name])
        return self._scopes.setdefault(key, {"__name__": name, "__builtins__": __builtins__})


def _content(value: Any) -> bytes | None:
    with contextlib.suppress(Exception):
        return VariablePacker(None).pack(value).data
    return None
