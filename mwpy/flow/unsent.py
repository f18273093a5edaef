"""Stands on a worker for a variable's value that could not be pickled."""

from typing import Any, NoReturn


class ValueNotSent:
    """It fails only a call that uses it, since a call reaches more names than it uses."""

    __slots__ = ("_message",)

    def __init__(self, name: str, kind: str) -> None:
        self._message = (
            f"{name} holds a {kind}, which cannot be sent to workers; "
            "make it there, with the executor's `initializer`"
        )

    def _refuse(self, *_: Any, **_options: Any) -> NoReturn:
        raise TypeError(self._message)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        self._refuse()

    __call__ = __bool__ = __iter__ = __next__ = __len__ = __getitem__ = __setitem__ = _refuse
    __enter__ = __exit__ = __str__ = __format__ = __eq__ = __hash__ = __reduce__ = _refuse
