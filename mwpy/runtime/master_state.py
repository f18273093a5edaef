"""A master's own state as bytes: packed by its hooks, or else its attributes pickled."""

import io
import pickle
import sys
from typing import Any

from mwpy import codec
from mwpy.errors import AppError, CodecError
from mwpy.runtime.app import SCRIPT_NAMES

_PACKED, _PICKLED = b"c", b"p"


def overrides(master: object, hook: str) -> bool:
    """Whether an app defines a hook that `mwpy.Master` also has."""
    return sum(hook in vars(each) for each in type(master).__mro__) > 1


def save_state(master: Any, *, by_value: bool) -> bytes:
    """`by_value` is for apps whose classes no import can reach."""
    if overrides(master, "write_master_state"):
        try:
            return _PACKED + codec.encode(type(master).write_master_state(master))
        except CodecError as error:
            raise AppError(f"write_master_state: {error}") from None
    transient = {"_mwpy"}
    for each in type(master).__mro__:
        names = vars(each).get("transient", ())
        transient.update([names] if isinstance(names, str) else names)
    attributes = {name: value for name, value in vars(master).items() if name not in transient}
    try:
        return _PICKLED + _dump(attributes, master, by_value)
    except Exception as error:
        culprits = [name for name, value in attributes.items() if _fails(value, master, by_value)]
        raise AppError(
            f"{type(master).__name__}'s attribute {', '.join(map(repr, culprits))} cannot be "
            f"checkpointed ({error}); name it in the class attribute `transient`, and set it in "
            "get_userinfo"
        ) from None


def restore_state(master: Any, state: bytes) -> None:
    if state[:1] == _PACKED:
        type(master).read_master_state(master, codec.decode(state[1:]))
    else:
        vars(master).update(_Unpickler(state[1:], master).load())


def _the_master() -> None:
    """Stands for the master in a pickle, where its attributes refer back to it."""


def _dump(value: Any, master: object, by_value: bool) -> bytes:
    base: Any = pickle.Pickler
    if by_value:
        import cloudpickle

        base = cloudpickle.Pickler

    class Pickler(base):  # type: ignore[misc]
        def reducer_override(self, item: object) -> Any:
            if item is master:
                return _the_master, ()
            return super().reducer_override(item) if by_value else NotImplemented

    buffer = io.BytesIO()
    Pickler(buffer, protocol=5).dump(value)
    return buffer.getvalue()


def _fails(value: Any, master: object, by_value: bool) -> bool:
    try:
        _dump(value, master, by_value)
    except Exception:
        return True
    return False


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, master: object) -> None:
        super().__init__(io.BytesIO(pickled))
        self._master = master

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _the_master.__name__):
            return lambda: self._master
        if module in SCRIPT_NAMES:  # A script's name depends on how it was started.
            ours = type(self._master).__module__
            if name.partition(".")[0] in vars(sys.modules.get(ours, object)):
                module = ours
        return super().find_class(module, name)
