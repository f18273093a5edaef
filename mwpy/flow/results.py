"""Pickles results and exceptions. Stored results name the functions here that build them."""

import contextlib
import datetime
import enum
import io
import pickle
import sys
from collections.abc import Iterator, Mapping
from types import FunctionType
from typing import Any

from mwpy.flow import ownership, unpacking
from mwpy.flow.parts import within_limit
from mwpy.flow.task import PLAIN_PROTOCOL
from mwpy.flow.unpacking import ClassKey
from mwpy.flow.watch import PLAIN, wrapped_function
from mwpy.shipping import pickling

_BIT_GENERATORS = "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"


def pack_result(value: Any, classes: Mapping[ClassKey, type], *, portable: bool = False) -> bytes:
    """A `portable` pickle is one for `restricted` to load."""
    if type(value) in PLAIN:
        return within_limit(pickle.dumps(value, PLAIN_PROTOCOL))
    packer = _ResultPacker(buffer := io.BytesIO(), classes, portable)
    packer.dump(value)
    return within_limit(
        unpacking.with_sources(buffer.getvalue(), {} if portable else packer.sources)
    )


def pack_exception(
    error: BaseException, classes: Mapping[ClassKey, type], *, portable: bool
) -> Iterator[bytes]:
    """Ever plainer forms of it. The script takes the first that it can load."""

    def packable(part: Any) -> Any:
        try:
            pack_result(part, classes, portable=portable)
        except Exception:
            return _shown(part)
        return part

    def plain(part: Any) -> Any:
        members = part if type(part) in (list, tuple) else [part]
        return part if PLAIN.issuperset(map(type, members)) else _shown(part)

    forms: list[Any] = [error]
    kind, *parts = _exception_parts(error)
    for convert in packable, plain:
        made, arguments, fields = parts
        converted = tuple(map(convert, made)), tuple(map(convert, arguments))
        forms.append(_Exception(kind, *converted, {k: convert(v) for k, v in fields.items()}))
    message = (f"{kind.__name__}: {_shown(error, str)}",)
    bases = [base for base in kind.__mro__[1:] if issubclass(base, BaseException)]
    forms += [_Exception(base, message, message, {}) for base in bases[:-2]]
    forms.append(_Exception(RuntimeError, message, message, {}))
    for form in forms:
        with contextlib.suppress(Exception):
            yield pack_result(form, classes, portable=portable)


def exception(kind: Any, made: tuple[Any, ...], arguments: tuple[Any, ...]) -> Any:
    """Without its constructor, which seldom takes what it leaves in `args`."""
    base = _builtin_base(kind)
    error = base.__new__(kind, *made)
    with contextlib.suppress(TypeError):
        base.__init__(error, *made)
    error.args = arguments
    return error


def array(descriptor: Any, shape: tuple[int, ...], order: Any, content: Any) -> Any:
    """By NumPy's public functions, which check what its own unpickling takes on trust."""
    import numpy

    kind = dtype(descriptor)
    if type(content) is not list:
        flat = numpy.frombuffer(content, kind) if content else numpy.empty(0, kind)
        return flat.reshape(shape, order=order)
    flat = numpy.empty(len(content), kind)
    for at, item in enumerate(content):
        flat[at] = item
    return flat.reshape(shape, order=order)


def scalar(*parts: Any) -> Any:
    return array(*parts)[()]


def record(*parts: Any) -> Any:
    return array_view("recarray", array(*parts))[()]


def array_view(name: str, data: Any, *masking: Any) -> Any:
    import numpy

    if name == "MaskedArray":
        return numpy.ma.MaskedArray(data, masking[0], fill_value=masking[1])
    return numpy.asarray(data).view({"matrix": numpy.matrix, "recarray": numpy.recarray}[name])


def generator(name: str, state: dict[str, Any]) -> Any:
    import numpy

    if state["bit_generator"] not in _BIT_GENERATORS or name not in ("Generator", "RandomState"):
        raise ValueError("not one of NumPy's generators")
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("a generator's position is outside its state")
    bits = getattr(numpy.random, state["bit_generator"])()
    made = getattr(numpy.random, name)(bits)
    made.set_state(state) if name == "RandomState" else setattr(bits, "state", state)
    return made


def seed_sequence(state: dict[str, Any]) -> Any:
    import numpy

    return numpy.random.SeedSequence(**state)


def dtype(descriptor: Any) -> Any:
    import numpy

    if descriptor == "T":
        return numpy.dtype("T")
    return numpy.lib.format.descr_to_dtype(descriptor)


class _Exception:
    """Pickles as an exception."""

    def __init__(self, kind: type, made: Any, arguments: Any, fields: dict[str, Any]) -> None:
        self._reduced = exception, (kind, made, arguments), fields or None

    def __reduce__(self) -> Any:
        return self._reduced


def _builtin_base(kind: Any) -> Any:
    return next(
        base
        for base in kind.__mro__
        if base.__module__ == "builtins" and issubclass(base, BaseException)
    )


def _exception_parts(error: BaseException) -> tuple[Any, Any, Any, dict[str, Any]]:
    _, made, *state = _builtin_base(type(error)).__reduce__(error)
    if isinstance(error, BaseExceptionGroup):
        made = error.message, list(error.exceptions)
    fields = {**(state[0] if state else {}), **vars(error)}
    fields.pop("args", None)  # Newer Pythons put it in the state of an AttributeError.
    if isinstance(error, AttributeError | NameError):
        fields["name"] = error.name
    for owner in type(error).__mro__:
        slots = vars(owner).get("__slots__", ())
        names = [slots] if isinstance(slots, str) else slots
        fields |= {n: getattr(error, n) for n in names if n[:2] != "__" and hasattr(error, n)}
    return type(error), made, error.args, fields


def _shown(value: Any, show: Any = repr) -> str:
    try:
        return str(show(value))[:10_000]
    except Exception:
        return f"<{type(value).__name__}>"


class _ResultPacker(pickling.copying_pickler()):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, classes: Mapping[ClassKey, type], portable: bool) -> None:
        super().__init__(file, pickling.Code.BY_VALUE, None)
        self._classes, self._portable = classes, portable

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, type):
            key = next((key for key, each in self._classes.items() if each is item), None)
            if key is not None:
                return unpacking.user_class, key
            if self._portable:  # By its name, which an error can then give.
                is_copied = ownership.is_users_class(item) and not ownership.home_of(item)
                name = str(item.__module__), item.__qualname__
                return (unpacking.user_class, (*name, -1)) if is_copied else NotImplemented
        elif isinstance(item, BaseException):
            if self._portable or not _needs_own_reduction(type(item)):
                return _Exception(*_exception_parts(item)).__reduce__()
        elif type(item) is FunctionType or wrapped_function(item):
            if ownership.is_users(item.__module__) and ownership.home_of(item):
                return unpacking.named, (item.__module__, item.__qualname__)
        elif self._portable and (reduced := _reduce_portably(item)):
            return reduced
        return super().reducer_override(item)


def _needs_own_reduction(kind: Any) -> bool:
    """An exception that is written in a compiled language may hold more than Python can see."""
    owner = next(each for each in kind.__mro__ if "__reduce__" in vars(each))
    return owner.__module__ != "builtins" and type(kind.__reduce__) is not FunctionType


def _reduce_portably(item: Any) -> Any:
    """Where the usual pickle would call `getattr`, or trust its input with memory."""
    if isinstance(item, enum.Enum):
        return type(item), (item.value,)
    if isinstance(item, datetime.tzinfo) and type(item).__name__ == "ZoneInfo":
        return type(item), (item.key,)  # type: ignore[attr-defined]
    numpy = sys.modules.get("numpy")
    if numpy is None:
        return None
    if isinstance(item, numpy.dtype):
        return dtype, (_descriptor(item),)
    if type(item) is numpy.record:
        return record, _array_parts(numpy.asarray(item))
    if isinstance(item, numpy.generic):
        return scalar, _array_parts(numpy.asarray(item))
    if type(item) is numpy.ndarray:
        return array, _array_parts(item)
    if type(item) in (numpy.matrix, numpy.recarray):
        return array_view, (type(item).__name__, numpy.asarray(item))
    if type(item).__name__ == "SeedSequence" and type(item) is numpy.random.SeedSequence:
        return seed_sequence, (item.state,)
    if type(item).__name__ == "RandomState" and type(item) is numpy.random.RandomState:
        return generator, ("RandomState", item.get_state(legacy=False))
    if type(item).__name__ == "Generator" and type(item) is numpy.random.Generator:
        return generator, ("Generator", item.bit_generator.state)
    if type(item).__name__ == "MaskedArray" and type(item) is numpy.ma.MaskedArray:
        return array_view, ("MaskedArray", item.data, item.mask, item.fill_value)
    return None


def _descriptor(kind: Any) -> Any:
    return "T" if kind.kind == "T" else kind.descr if kind.names else kind.str


def _array_parts(item: Any) -> tuple[Any, ...]:
    order = "F" if item.flags.fnc else "C"
    flat = item.ravel(order)
    content = flat.tolist() if item.dtype.hasobject else bytearray(flat.tobytes())
    return _descriptor(item.dtype), item.shape, order, content
