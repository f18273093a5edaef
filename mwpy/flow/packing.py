"""Functions, arguments and results as bytes, with futures and shared values left as references."""

import copyreg
import hashlib
import pickle
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from mwpy.protocol import codec
from mwpy.shipping import pickling
from mwpy.shipping.pickling import Code

_PLAIN = frozenset([type(None), bool, int, float, str, bytes])
_WITH_SOURCES = b"s"  # A pickle starts with another byte.
_MAX_BYTES = codec.MAX_VALUE_BYTES - 2**20
_FUNCTIONS_KEPT = 256
_ABSENT = object()

_context = threading.local()


class Shared:
    """A value that travels to each worker once. Pass it as an argument, in the value's place."""

    __slots__ = ("digest", "files", "fingerprint", "packed", "published")

    def __init__(self, packed: bytes) -> None:
        self.packed = packed
        self.digest = hashlib.sha256(packed).digest()[:16]
        self.fingerprint = self.digest  # The same in every run of a script, which a pickle is not.
        self.files: Sequence[Path] = ()  # Those that it names.
        self.published = True  # Or else it travels with each call.

    def __reduce__(self) -> Any:
        return reduce_reference(self)


Reference = Shared | Future[Any]


def reduce_reference(reference: Reference) -> Any:
    references = getattr(_context, "references", None)
    if references is None:
        raise TypeError("a future or a shared value can only be passed as an argument of a call")
    references.append(reference)
    return _resolve, (len(references) - 1,)


def _resolve(index: int) -> Any:
    return _context.values[index]


copyreg.pickle(Future, reduce_reference)  # Another executor's futures can be inputs too.


def pack(value: Any, code: Code = Code.BY_VALUE) -> bytes:
    if type(value) in _PLAIN:
        packed = pickle.dumps(value)
    else:
        packed, sources = pickling.dumps(value, code)
        if sources:
            packed = _WITH_SOURCES + pickle.dumps((packed, sources))
    return _within_limit(packed)


def unpack(packed: bytes) -> Any:
    if packed[:1] == _WITH_SOURCES:
        return pickling.loads(*pickle.loads(packed[1:]))
    return pickling.loads(packed)


def pack_arguments(
    args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[bytes, Sequence[Reference]]:
    if not kwargs and _PLAIN.issuperset(map(type, args)):
        return _within_limit(pickle.dumps((args, kwargs))), ()
    _context.references = references = list[Reference]()
    try:
        return pack((args, kwargs)), references
    finally:
        _context.references = None


def unpack_arguments(packed: bytes, values: Sequence[Any]) -> Any:
    if not values:
        return unpack(packed)
    _context.values = values
    try:
        return unpack(packed)
    finally:
        _context.values = None


def _within_limit(packed: bytes) -> bytes:
    if len(packed) > _MAX_BYTES:
        raise ValueError(f"a value of {len(packed) >> 20:,} MiB is over the limit of 511 MiB")
    return packed


def global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from global_names(constant)


class _Packed:
    """A packed function, with what it referred to then."""

    def __init__(self, function: Any) -> None:
        self.function = function  # Held, so that its id is not reused.
        self.shared = Shared(pack(function))
        self._variables: list[tuple[dict[str, Any], str, object]] = []
        self._cells: list[tuple[Any, object]] = []
        self._watch(function, set())

    def is_current(self) -> bool:
        for variables, name, value in self._variables:
            if variables.get(name, _ABSENT) is not value:
                return False
        return not self._cells or all(_content(cell) is value for cell, value in self._cells)

    def _watch(self, function: object, seen: set[int]) -> None:
        if not isinstance(function, FunctionType) or id(function) in seen:
            return
        seen.add(id(function))
        if "<" not in function.__qualname__ and not pickling.travels_by_value(function.__module__):
            return
        self._variables += [(vars(function), *pair) for pair in vars(function).items()]
        variables = function.__globals__
        for name in set(global_names(function.__code__)):
            self._variables.append((variables, name, variables.get(name, _ABSENT)))
            self._watch(variables.get(name), seen)
        for cell in function.__closure__ or ():
            self._cells.append((cell, _content(cell)))
            self._watch(_content(cell), seen)


def _content(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


class Functions:
    """A cache of packed functions. One is packed again when a variable that it uses is rebound."""

    def __init__(self, fingerprint: Callable[[Any], tuple[bytes, list[Path]]] | None) -> None:
        self._fingerprint = fingerprint
        self._known: OrderedDict[int, _Packed] = OrderedDict()
        self._adding = threading.Lock()

    def pack(self, function: Any) -> Shared:
        known = self._known.get(id(function))
        if known is not None and known.is_current():
            return known.shared
        known = _Packed(function)
        if self._fingerprint is not None:
            known.shared.fingerprint, known.shared.files = self._fingerprint(function)
        owner = getattr(function, "__self__", None)
        stateless = isinstance(function, FunctionType | BuiltinFunctionType)
        if stateless and (owner is None or isinstance(owner, ModuleType)):
            with self._adding:
                self._known[id(function)] = known
                if len(self._known) > _FUNCTIONS_KEPT:
                    self._known.popitem(last=False)
        return known.shared
