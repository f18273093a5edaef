"""The user's variables that some code can reach by following names, as they are now."""

import abc
import contextlib
import enum
import importlib.util
import re
import sys
from collections.abc import Iterable, Mapping
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from cloudpickle.cloudpickle import _dynamic_class_reduce

from mwpy.flow import ownership, unpacking
from mwpy.flow.code_names import Names, names_in
from mwpy.flow.module_sources import ModuleSources
from mwpy.flow.packing import Root, Roots, VariablePacker, class_key, is_made_by_import, scope_key
from mwpy.flow.parts import Buffers, Packed
from mwpy.flow.unpacking import ClassKey
from mwpy.flow.watch import PLAIN, Watch, functions_in, values_in, wrapped_function
from mwpy.shipping import global_generators
from mwpy.shipping.annotations import LAZY_MEMBERS, with_plain_annotations

# ("scope", ScopeKey), ("class", ClassKey), or ("in", Owner, name) for the value of a variable,
# with an index after that for an item of the value.
Owner = tuple[Any, ...]

READS_ARGUMENTS = {"argv", "parse_args", "parse_known_args"}
_ANY_GLOBAL = {"globals", "eval", "exec"}
_ANY_MODULE = {"import_module", "__import__"}
_NEVER_SENT = {"__builtins__", "__spec__", "__loader__", "__path__", "__name__", "__slotnames__"}
_NOTEBOOK_HISTORY = {"In", "Out", "_ih", "_oh", "_dh", "_", "exit", "quit", "get_ipython"}
_DECLARATIONS = "__annotations__", "__dataclass_fields__", "__repr__"  # They stay as they are.
_PLAIN_METACLASSES = type, abc.ABCMeta, enum.EnumType
_ALWAYS_LOADING = "builtins", "numpy", "pandas", "scipy"
_loadable: dict[tuple[Any, ...], bool] = {}


class Variable(NamedTuple):
    owner: Owner
    name: Any
    value: Any


class Reach:
    """All that is found from some roots.

    An attribute's name is taken to mean that name in each module that is reached, so more is
    found than is used. A module that is passed on as a value is found whole.
    """

    def __init__(self, roots: Roots, buffers: Buffers) -> None:
        self.watch = Watch()
        self.constants: list[Variable] = []  # The watch tells if one of these changes.
        self.mutables: list[Variable] = []
        self.absent: list[tuple[Owner, str]] = []
        self.unsent: list[Variable] = []  # They cannot be pickled, so a worker keeps its own.
        self.members: dict[Owner, list[str]] = {}  # Of the classes and modules that workers import.
        self.classes: dict[ClassKey, type] = {}  # Each after its bases.
        self.skeletons: dict[ClassKey, Packed] = {}  # Of the classes that workers cannot import.
        self.modules: dict[str, ModuleType] = {}  # The user's that a worker needs.
        self.libraries: set[str] = set()
        self.submodules: set[str] = set()  # Of libraries, which a worker must import by name.
        self.library_classes: set[type] = set()
        self.generators: dict[int, Any] = {}
        self.scopes: dict[Any, dict[str, Any]] = {}
        self.codes: list[CodeType] = []
        self.names = Names()
        self.sources = ModuleSources(self.watch)
        self.counted_whole: set[str] = set()  # Modules whose source is part of the fingerprint.
        self.described: list[Any] = []  # What else is, though it is not sent.
        self.imports_any_module = self.has_unknown_imports = False
        self._buffers = buffers
        self._waiting: list[Root] = list(roots.values())
        self._seen: set[Any] = set()
        self._held: list[Any] = []  # So that no id in `_seen` is used again.
        self._opened: dict[str, ModuleType] = {}  # Whose attributes count.
        self._search()

    def _search(self) -> None:
        while self._waiting:
            while self._waiting:
                root = self._waiting.pop()
                if self._is_new(*root):
                    getattr(self, f"_visit_{root[0]}")(*root[1:])
            self._visit_attributes()
            if "__subclasses__" in self.names.every:
                for kind in list(self.classes.values()):
                    subclasses: list[type] = type.__subclasses__(kind)
                    for below in subclasses:
                        if self._is_new("class", below):
                            self._visit_class(below)

    def _is_new(self, *parts: Any) -> bool:
        key = tuple(each if type(each) is str else id(each) for each in parts)
        if key in self._seen:
            return False
        self._seen.add(key)
        self._held.append(parts)
        return True

    def _visit_code(self, code: CodeType, scope: dict[str, Any]) -> None:
        names = names_in(code)
        self.codes.append(code)
        self.scopes[scope_key(scope)] = scope
        if "<" not in code.co_qualname:  # Importing its module may set up what it needs.
            self._need(scope)
        self._add_names(names, scope)
        wanted = names.globals | ({"__package__"} if names.imports else set())
        if names.every & {"query", "eval"}:  # pandas looks up `@name`.
            wanted |= set(re.findall(r"@(\w+)", " ".join(names.strings))) & scope.keys()
        for name in sorted(wanted):
            self._add_global(scope, name)
        reads_modules = any(chain[:2] == ("sys", "modules") for chain in names.chains)
        self.imports_any_module |= reads_modules or not names.every.isdisjoint(_ANY_MODULE)
        if names.globals & _ANY_GLOBAL or (reads_modules and "__name__" in names.globals):
            self._waiting.append(("scope", scope))

    def _visit_name(self, scope: dict[str, Any], name: str) -> None:
        self._need(scope)
        self._add_global(scope, name)

    def _visit_scope(self, scope: dict[str, Any]) -> None:
        self.watch.size(scope)
        for name, value in list(scope.items()):
            if not name.startswith("__") and name not in _NOTEBOOK_HISTORY:
                self._add_global(scope, name)
                if isinstance(value, ModuleType):
                    self._waiting.append(("module", value))

    def _visit_module(self, module: ModuleType) -> None:
        if self._open(module):
            self._waiting.append(("scope", vars(module)))

    def _visit_import(self, name: str) -> None:
        if "." in name:
            self._waiting.append(("import", name.rpartition(".")[0]))
        module = sys.modules.get(name)
        if module is None or ownership.is_users(name):
            self.watch.item(sys.modules, name)
        if module is not None:
            self._open(module)
        elif (code := self.sources.code_of_unloaded(name)) is not None:
            self.counted_whole.add(name)
            package = name if code.co_filename.endswith("__init__.py") else name.rpartition(".")[0]
            self._add_names(names_in(code), {"__package__": package})
        elif "." not in name:
            self.libraries.add(name)
            self.has_unknown_imports |= ownership.file_of(name) is None

    def _open(self, module: ModuleType) -> bool:
        name = module.__name__
        if not ownership.is_users(name):
            self.libraries.add(name)
            return False
        if name not in self._opened and sys.modules.get(name) is module:
            self._opened[name] = module
            self._need(vars(module))
            self.watch.size(vars(module))
            self.members["scope", scope_key(vars(module))] = list(vars(module))
            self.counted_whole.add(name)
        return name in self._opened

    def _need(self, scope: dict[str, Any]) -> None:
        name, is_apart = scope_key(scope)
        if not is_apart and name not in self.modules:
            self.modules[name] = sys.modules[name]
            self.watch.item(scope, "__spec__")  # A reload makes a new one.

    def _add_names(self, names: Names, scope: Mapping[str, Any]) -> None:
        def absolute(name: str) -> str:
            with contextlib.suppress(ImportError):
                return importlib.util.resolve_name(name, scope.get("__package__"))
            return ""

        self.names.every |= names.every
        self.names.strings |= names.strings
        self.names.chains |= names.chains
        self._waiting += [("import", each) for each in sorted(map(absolute, names.imports)) if each]
        for first, *rest in sorted(names.chains):
            if first in names.aliases:
                top, *inner = absolute(names.aliases[first]).split(".")
                self._follow(sys.modules.get(top), [*inner, *rest])
            elif first in names.globals:
                self._follow(scope.get(first), rest)

    def _follow(self, item: Any, attributes: list[str]) -> None:
        """To the end of a chain such as `np.random.rand`, for as long as it is within modules."""
        for attribute in attributes:
            if not isinstance(item, ModuleType) or attribute == "__dict__":
                break
            is_lazy = item.__name__ == "numpy" and attribute == "random"
            item = getattr(item, attribute) if is_lazy else vars(item).get(attribute)
            if isinstance(item, ModuleType) and not ownership.is_users(item.__name__):
                self.submodules.update({item.__name__} & sys.modules.keys())
        if isinstance(item, ModuleType):
            self._waiting.append(("module", item))
        elif callable(item) and global_generators.name_of(owner := getattr(item, "__self__", None)):
            self.generators[id(owner)] = owner

    def _visit_attributes(self) -> None:
        done: set[str] = set()
        while left := sorted(self._opened.keys() - done):  # An attribute may open another module.
            done.update(left)
            for scope in (vars(self._opened[name]) for name in left):
                for name in sorted(self.names.every & scope.keys()):
                    if not name.startswith("__"):
                        self._add_global(scope, name)

    def _add_global(self, scope: dict[str, Any], name: str) -> None:
        if name in _NEVER_SENT or not self._is_new("global", scope, name):
            return
        self.watch.item(scope, name)
        self.scopes[key := scope_key(scope)] = scope
        is_imported = not key[1] and ownership.is_imported_by_workers(key[0])
        if name not in scope:
            self.absent.append((("scope", key), name))
        elif not self._add(Variable(("scope", key), name, scope[name]), is_imported):
            self._need(scope)

    def _visit_class(self, kind: type) -> None:
        if not ownership.is_users_class(kind):
            self.library_classes.add(kind)
            self.libraries.add(str(kind.__module__))
            return
        for above in type(kind), *kind.__bases__:
            if self._is_new("class", above):
                self._visit_class(above)
        key, home = class_key(kind), ownership.home_of(kind)
        members = dict(vars(kind))
        is_imported = home is not None and ownership.is_imported_by_workers(home.__name__)
        if is_imported:
            assert home is not None
            self._need(vars(home))
            self.members["class", key] = list(members)
            members = {name: each for name, each in members.items() if name not in LAZY_MEMBERS}
        else:
            members = with_plain_annotations(kind, self._add_skeleton(kind))
        self.classes[key] = kind
        self.described.append([key[:2], type(kind), kind.__bases__])
        if isinstance(kind, enum.EnumType):
            named: Mapping[str, enum.Enum] = kind.__members__
            self.described.append({name: each.value for name, each in named.items()})
            for name, each in named.items():
                own = [field for field in vars(each) if not field[0] == field[-1] == "_"]
                self._add_fields(("in", ("class", key), name), vars(each), own)
        self.watch.size(vars(kind))
        for name, value in members.items():
            if name not in _NEVER_SENT and (name in vars(kind) or name == "__annotations__"):
                self.watch.item(vars(kind), name)
                self._add_member(kind, Variable(("class", key), name, value), is_imported)

    def _add_skeleton(self, kind: Any) -> dict[str, Any]:
        """cloudpickle's, with the aliases and slots that it drops. Returns the members to add."""
        make, arguments, (members, _), *_ = _dynamic_class_reduce(kind)
        if isinstance(kind, enum.EnumType):
            arguments[3].update((name, kind[name].value) for name in kind.__members__)
            members = {name: each for name, each in members.items() if name not in arguments[3]}
        elif "__slots__" in members and not issubclass(kind, tuple):
            arguments[3]["__slots__"] = members.pop("__slots__")
        self.skeletons[class_key(kind)] = self._pack(
            (make, arguments, members.pop("_abc_impl", []))
        )
        return dict(members)

    def _add_member(self, kind: type, member: Variable, is_imported: bool) -> None:
        """What a metaclass or a decorator keeps in a class that a worker imports is left to it."""
        _, name, value = member
        is_special = name[0] == name[-1] == "_" or name.startswith("_abc_")
        has_plain_metaclass = type(kind) in _PLAIN_METACLASSES or not _is_librarys(type(kind))
        if not has_plain_metaclass:
            self.counted_whole.add(kind.__module__)
        if type(value) is FunctionType or functions_in(value) or wrapped_function(value):
            self._add(
                member,
                is_imported,
                is_constant=name in _DECLARATIONS and not ownership.is_users_function(value),
            )
        elif not is_imported:
            self._add(member, False, is_constant=name in _DECLARATIONS)
        elif is_special or isinstance(value, kind if isinstance(kind, enum.EnumType) else ()):
            return
        elif hasattr(type(value), "__get__") and not ownership.is_users_class(type(value)):
            self._describe(getattr(value, "__dict__", {}).values())
        elif has_plain_metaclass or type(value) in (*PLAIN, list, tuple, dict, set):
            self._add(member, True)

    def _add(self, variable: Variable, is_imported: bool, is_constant: bool = False) -> bool:
        """Returns whether it can be sent."""
        value = variable.value
        if type(value) in PLAIN or (isinstance(value, ModuleType) and _is_loaded(value)):
            if isinstance(value, ModuleType):
                self._open(value)
            self.constants.append(variable)
            return True
        if inner := wrapped_function(value):
            self._waiting.append(("code", inner.__code__, inner.__globals__))
        if is_made_by_import(value):
            held: Iterable[Any] = values_in(value) if type(value) is FunctionType else ()
            self._describe([inner, *filter(_is_plain_or_users, held)])
            self.counted_whole.add(value.__module__)  # It has the decorator's options.
        elif (name := library_name_of(value)) is not None:
            self.constants.append(variable._replace(value=name))
            return True
        try:
            packed = self._pack(value, is_imported)
            if is_imported:
                _check_that_it_loads(variable, packed)
        except Exception:
            self._leave_to_workers(variable, is_imported)
            return False
        self.generators |= packed.generators
        is_whole = not (packed.parts or packed.generators)
        is_constant = is_whole and (self.watch.constant(value) or is_constant)
        (self.constants if is_constant else self.mutables).append(variable)
        return True

    def _leave_to_workers(self, variable: Variable, is_imported: bool) -> None:
        """What it holds is still sent, where that can be."""
        owner, name, value = variable
        self.unsent.append(variable)
        self._waiting.append(("class", type(value)))
        items: dict[tuple[int, ...], Any] = {(): value} if is_imported else {}
        if is_imported and type(value) in (list, tuple):
            self.watch.size(value)
            items = {(at,): each for at, each in enumerate(value)}
        for place, item in items.items():
            is_own = type(item) is SimpleNamespace or ownership.is_users_class(type(item))
            if type(item) is dict or is_own:
                self._waiting.append(("class", type(item)))
                held = getattr(item, "__dict__", item if type(item) is dict else {})
                names = [key for key in held if type(key) in PLAIN]
                self._add_fields(("in", owner, name, *place), held, names)

    def _add_fields(self, owner: Owner, held: dict[Any, Any], names: list[Any]) -> None:
        if self._is_new(held):
            self.watch.size(held)
            for name in names:
                self.watch.item(held, name)
                self._add(Variable(owner, name, held[name]), True)

    def _describe(self, values: Iterable[Any]) -> None:
        """Follow what a worker makes for itself, since it may read the user's variables."""
        for value in list(values):
            with contextlib.suppress(Exception):
                self._pack(value)
                self.described.append(value)

    def _pack(self, value: Any, has_substitute: bool = False) -> Packed:
        packed = (packer := VariablePacker(self._buffers)).pack(value)
        if packed.futures or (has_substitute and packer.holds_resources):
            raise TypeError("no copy would do")
        self._waiting += packed.roots.values()
        return packed


def _check_that_it_loads(variable: Variable, packed: Packed) -> None:
    """Some objects pickle and do not load, as where a cycle leads to a key with its own hash."""
    key = variable.owner, variable.name, type(variable.value)
    roots = packed.roots.values()
    classes = [root[1] for root in roots if root[0] == "class"]
    has_objects = any(each.__module__.partition(".")[0] not in _ALWAYS_LOADING for each in classes)
    has_objects &= not (isinstance(variable.value, type) or packed.parts or packed.generators)
    if has_objects and key not in _loadable:
        context = unpacking.Context({class_key(each): each for each in classes})
        context.scope = {
            scope_key(root[2]): root[2] for root in roots if root[0] == "code"
        }.__getitem__
        _loadable[key] = False
        context.load(unpacking.Received(packed.data))
        _loadable[key] = True
    if not _loadable.get(key, True):
        raise TypeError("it cannot be loaded")


class LibraryName(NamedTuple):
    """In place of a library's own object, such as `sys.stdout`, of which a copy is no use."""

    module: str
    name: str

    def __reduce__(self) -> Any:
        return unpacking.named, tuple(self)


def library_name_of(value: Any) -> LibraryName | None:
    home = str(type(value).__module__)
    if home == "builtins" or ownership.is_users(home):
        return None
    for module_name in "sys", home.partition(".")[0], home:
        for name, each in list(getattr(sys.modules.get(module_name), "__dict__", {}).items()):
            if each is value and name[0] != "_":
                return LibraryName(module_name, name)
    return None


def _is_loaded(module: ModuleType) -> bool:
    return sys.modules.get(module.__name__) is module


def _is_librarys(kind: type) -> bool:
    return not ownership.is_users_class(kind)


def _is_plain_or_users(value: Any) -> bool:
    return type(value) in PLAIN or ownership.is_users_function(value)
