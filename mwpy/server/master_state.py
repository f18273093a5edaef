"""A master's own state as bytes: packed by its hooks, or else its attributes pickled."""

from collections.abc import Callable
from typing import Any

from mwpy.errors import AppError, CodecError
from mwpy.protocol import codec
from mwpy.shipping import pickling
from mwpy.shipping.pickling import Code

_PACKED, _PICKLED = b"c", b"p"


def overrides(master: object, hook: str) -> bool:
    """Whether an app defines a hook that `mwpy.Master` also has."""
    return sum(hook in vars(each) for each in type(master).__mro__) > 1


def save_state(master: Any, code: Code) -> bytes:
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

    def dump(value: Any) -> bytes:
        return pickling.dumps(value, code, lambda item: item is master and "master")[0]

    try:
        return _PICKLED + dump(attributes)
    except Exception as error:
        culprits = [name for name, value in attributes.items() if _fails(value, dump)]
        raise AppError(
            f"{type(master).__name__}'s attribute {', '.join(map(repr, culprits))} cannot be "
            f"checkpointed ({error}); name it in the class attribute `transient`, and set it in "
            "get_userinfo"
        ) from None


def restore_state(master: Any, state: bytes) -> None:
    if state[:1] == _PACKED:
        type(master).read_master_state(master, codec.decode(state[1:]))
    else:
        script = type(master).__module__
        vars(master).update(pickling.loads(state[1:], resolve=lambda *_: master, script=script))


def _fails(value: Any, dump: Callable[[Any], bytes]) -> bool:
    try:
        dump(value)
    except Exception:
        return True
    return False
