"""Loads a result from a machine that the user only borrows, without running its choice of code.

A pickle is a program, and to limit the names in it is not enough: it can also call what it has
built, and set attributes on classes. So each step that calls or changes something is checked.
"""

import enum
import importlib
import io
import pickle
import sys
import weakref
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, NamedTuple, NoReturn

from mwpy.flow import ownership, results, unpacking
from mwpy.flow.unpacking import ClassKey, Context
from mwpy.shipping import pickling
from mwpy.shipping.user_code import is_builtin

# Classes of plain data, which a result may build in any way.
_CLASSES = {
    "builtins": "bool bytearray bytes complex dict float frozenset int list object range set slice "
    "str tuple",
    "argparse": "Namespace",
    "array": "array",
    "collections": "ChainMap Counter OrderedDict defaultdict deque",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "fractions": "Fraction",
    "os": "stat_result",
    "pathlib": "Path PosixPath PurePath PurePosixPath PureWindowsPath",
    "pathlib._local": "Path PosixPath PurePath PurePosixPath PureWindowsPath",
    "subprocess": "CompletedProcess",
    "time": "struct_time",
    "types": "SimpleNamespace",
    "uuid": "SafeUUID UUID",
    "zoneinfo": "ZoneInfo",
    "mwpy.flow.program": "ProgramResult",
    "scipy.optimize._optimize": "OptimizeResult",
    "scipy.optimize._lbfgsb_py": "LbfgsInvHessProduct",
    "scipy.integrate._ivp.ivp": "OdeResult",
}
# Functions that a result may call, but not hold.
_FUNCTIONS = {
    "array": "_array_reconstructor",
    results.__name__: "array array_view dtype exception generator record scalar seed_sequence",
    "cloudpickle.cloudpickle": "_make_dict_items _make_dict_keys _make_dict_values",
    "pandas._libs.arrays": "__pyx_unpickle_NDArrayBacked",
    "pandas._libs.internals": "_unpickle_block",
    "pandas._libs.interval": "__pyx_unpickle_IntervalMixin",
    "pandas._libs.missing": "NA",
    "pandas._libs.tslibs.nattype": "__nat_unpickle _nat_unpickle",
    "pandas._libs.tslibs.timedeltas": "_timedelta_unpickle",
    "pandas._libs.tslibs.timestamps": "_unpickle_timestamp",
    "pandas.core.indexes.base": "_new_Index",
    "pandas.core.indexes.datetimes": "_new_DatetimeIndex",
    "pandas.core.indexes.interval": "_new_IntervalIndex",
    "pandas": "NA",
    "pyarrow.lib": "_reconstruct_table _restore_array chunked_array py_buffer type_for_alias",
    "dateutil.relativedelta": "relativedelta",
    "pytz": "_UTC _p",
}
# The families of classes that make up data frames and sparse matrices, by their bases.
_FAMILIES = {
    "pandas": {
        *("NDFrame", "Index", "ExtensionArray", "ExtensionDtype", "BaseBlockManager", "BaseOffset"),
        *("SparseIndex", "DateOffset"),
        *("Timestamp", "Timedelta", "Period", "Interval"),
    },
    "scipy.sparse": {"_spbase"},
}


class NotAllowed(pickle.UnpicklingError):
    """A borrowed machine's result holds more than it may."""


class Permissions(NamedTuple):
    """What one call's result may hold, beyond plain data."""

    classes: Mapping[ClassKey, type]  # The user's, which the call's code and arguments lead to.
    library_classes: Collection[type]  # Those that they hold or name as variables.
    names: Collection[str]  # All the names in that code.
    modules: Collection[str]  # Which that code imports or uses.
    allowed: Collection[Any]  # The user's choice of classes, and of packages by name.


def load_restricted(packed: bytes, permissions: Permissions) -> Any:
    try:
        return _PlainUnpickler(io.BytesIO(packed)).load()
    except _HasNames:
        return _CheckingUnpickler(packed, permissions).load_all()


class _HasNames(Exception):
    pass


class _PlainUnpickler(pickle.Unpickler):
    """Without a name, a pickle has nothing to call. This one is compiled, and so much quicker."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise _HasNames


class _Builder:
    """Stands for a function or a class that may build a value, but not become part of one."""

    __slots__ = ("__weakref__", "target")

    def __init__(self, target: Any) -> None:
        self.target = target


def _refuse(what: Any) -> NoReturn:
    module, name = what if type(what) is tuple else (what.__module__, what.__qualname__)
    package = module.partition(".")[0]
    if package == "cloudpickle" or (module, name) == (unpacking.__name__, "named"):
        module, name, package = "builtins", "function", "*"
    way = f'allow=["{package}"]' if package != "*" and not is_builtin(package) else 'allow="*"'
    raise NotAllowed(
        f"the result holds a {f'{module}.{name}'.removeprefix('builtins.')}, which is not loaded "
        "from a borrowed machine, as that could run code here; return plain data, or if you trust "
        f"those machines with it, give the Executor {way}"
    )


class _CheckingUnpickler(pickle._Unpickler):
    stack: list[Any]
    memo: dict[int, Any]
    proto: int
    dispatch: ClassVar[Any] = dict(pickle._Unpickler.dispatch)

    def __init__(self, packed: bytes, permissions: Permissions) -> None:
        super().__init__(io.BytesIO(packed), fix_imports=False)
        self._may = permissions
        self._builders: weakref.WeakSet[_Builder] = weakref.WeakSet()
        self._open: dict[int, Any] = {}  # What may be called with any arguments.
        self._unbuilt: dict[int, Any] = {}  # What may yet be given its state, once.

    def load_all(self) -> Any:
        value = self.load()
        self.memo.clear()
        self.stack.clear()
        for builder in self._builders:  # The value holds it.
            _refuse(builder.target)
        return value

    def find_class(self, module: str, name: str) -> Any:
        if name in _FUNCTIONS.get(module, "").split():
            found = getattr(importlib.import_module(module), name)
            return self._builder(found) if callable(found) else found
        if (module, name) == (unpacking.__name__, "user_class"):
            return self._builder(self._user_class)
        if name in _CLASSES.get(module, "").split():
            return self._opened(getattr(importlib.import_module(module), name))
        if self._is_allowed(module):
            found = getattr(importlib.import_module(module), "__dict__", {}).get(name)
            # Not what that package has imported from others.
            if self._is_allowed(str(getattr(found, "__module__", None))):
                return self._opened(found) if isinstance(found, type) else self._builder(found)
        return self._checked_class(module, name)

    def _checked_class(self, module: str, name: str) -> Any:
        families = [bases for top, bases in _FAMILIES.items() if _is_within(module, top)]
        is_used = families or any(_is_within(module, each) for each in self._may.modules)
        is_script = any(part.startswith("__") or "test" in part for part in module.split("."))
        is_known = module in self._may.modules or not ownership.is_users(module.partition(".")[0])
        if module not in sys.modules and is_used and is_known and not is_script:
            importlib.import_module(module)
        found = pickling.find_class(getattr(sys.modules.get(module), "__dict__", {}), name)
        if found is None and module in sys.modules:  # A library may show it under another name.
            found = vars(sys.modules[module]).get(name)
        if not isinstance(found, type):
            _refuse((module, name))
        is_named = found.__name__ in self._may.names or found in self._may.library_classes
        if found in self._may.allowed or _is_data(found, families):
            return self._opened(found)
        is_result = module.startswith("scipy.") and found.__name__.endswith(("Result", "Results"))
        if issubclass(found, BaseException) or is_result:
            return self._builder(found)
        if is_named and ownership.is_users_class(found) and module in self._may.modules:
            return self._opened(found)
        # Python's own classes open files and start programs, and a finalizer acts unasked.
        if is_named and not is_builtin(found.__module__) and not _acts_unasked(found):
            return self._builder(found)
        _refuse(found)

    def _user_class(self, module: str, qualname: str, number: int) -> Any:
        found = Context(self._may.classes).own_class(module, qualname, number)
        return self._checked_class(module, qualname) if found is None else self._opened(found)

    def _is_allowed(self, module: str) -> bool:
        return any(type(each) is str and _is_within(module, each) for each in self._may.allowed)

    def _opened(self, kind: type) -> type:
        self._open[id(kind)] = kind
        return kind

    def _builder(self, target: Any) -> _Builder:
        self._builders.add(builder := _Builder(target))
        return builder

    def _load_reduce(self) -> None:
        arguments, maker = self.stack.pop(), self.stack.pop()
        target = maker.target if type(maker) is _Builder else maker
        if target is results.exception:
            kind, *rest = arguments
            arguments = kind.target if type(kind) is _Builder else kind, *rest
        elif type(maker) is not _Builder and id(maker) not in self._open:
            _refuse(maker if isinstance(maker, type) else type(maker))
        elif type(maker) is _Builder and isinstance(target, type) and not _is_rebuilt(target):
            _refuse(target)
        for held in (each for each in arguments if type(each) is _Builder):
            _refuse(held.target)
        self._push(target(*arguments))

    def _load_newobj(self) -> None:
        self._new(self.stack.pop(), {})

    def _load_newobj_ex(self) -> None:
        options = self.stack.pop()
        self._new(self.stack.pop(), options)

    def _new(self, arguments: Any, options: Any) -> None:
        maker = self.stack.pop()
        kind = maker.target if type(maker) is _Builder else maker
        if not isinstance(kind, type):
            _refuse(type(kind))
        takes_arguments = id(kind) in self._open or _defines(
            kind, "__getnewargs__", "__getnewargs_ex__"
        )
        is_found = type(maker) is _Builder or id(kind) in self._open
        if not is_found or ((arguments or options) and not takes_arguments):
            _refuse(kind)
        self._push(kind.__new__(kind, *arguments, **options))

    def _push(self, made: Any) -> None:
        numpy = sys.modules.get("numpy")
        trusting = (numpy.ndarray, numpy.dtype, numpy.generic) if numpy else ()
        if not (isinstance(made, (type, enum.Enum, _Builder, *trusting))):
            self._unbuilt[id(made)] = made
        self.stack.append(made)

    def _load_build(self) -> None:
        if self._unbuilt.pop(id(self.stack[-2]), None) is None:
            _refuse(type(self.stack[-2]))
        state = self.stack[-1]
        for fields in state if type(state) is tuple else [state]:
            if type(fields) is dict and "__class__" in fields:
                _refuse(type)
        self.load_build()  # type: ignore[attr-defined]

    def _load_obsolete(self) -> None:
        raise NotAllowed("the result has a step that no worker of this run would write")

    dispatch[pickle.REDUCE[0]], dispatch[pickle.BUILD[0]] = _load_reduce, _load_build
    dispatch[pickle.NEWOBJ[0]], dispatch[pickle.NEWOBJ_EX[0]] = _load_newobj, _load_newobj_ex
    dispatch.update(
        dict.fromkeys(
            pickle.INST + pickle.OBJ + pickle.EXT1 + pickle.EXT2 + pickle.EXT4, _load_obsolete
        )
    )


def _is_within(module: str, package: str) -> bool:
    return f"{module}.".startswith(f"{package}.")


def _is_data(kind: type, families: list[set[str]]) -> bool:
    top = kind.__module__.partition(".")[0]
    if any(base.__name__ in bases for bases in families for base in kind.__mro__):
        return top in ("pandas", "scipy")
    numpy = sys.modules.get("numpy")
    if numpy and top == "numpy" and issubclass(kind, numpy.number | numpy.bool_ | numpy.object_):
        return True
    is_enum = isinstance(kind, enum.EnumType) and bool(kind.__members__)  # Or it makes classes.
    is_record = issubclass(kind, tuple) and hasattr(kind, "_fields")  # As `numpy.linalg` returns.
    return is_enum or (is_record and top in ("numpy", "scipy", "pandas"))


def _is_rebuilt(kind: type) -> bool:
    """Whether its own pickles call it."""
    return not issubclass(kind, BaseException) and _defines(kind, "__reduce__", "__reduce_ex__")


def _defines(kind: type, *names: str) -> bool:
    """Whether it says how it is to be built. What it inherits from NumPy or Python does not."""
    owners = (each for each in kind.__mro__ if not is_builtin(each.__module__))
    return any(
        name in vars(each) for each in owners if each.__name__ != "ndarray" for name in names
    )


def _acts_unasked(kind: type) -> bool:
    return hasattr(kind, "__del__")
