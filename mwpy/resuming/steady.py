"""Telling what a hook now makes otherwise from what it makes otherwise at each call."""

import functools
from typing import Any

from mwpy.master import Master
from mwpy.shipping.value_digest import value_digest

_DEEPEST = 8  # Objects may refer to each other.


def steady_parts(old: Any, first: Any, second: Any, depth: int = 0) -> Any:
    """The new value, but with the old one's parts where two calls differ, as for a random seed."""
    if first is second or value_digest(first) == value_digest(second):
        return first
    if not (type(old) is type(first) is type(second)) or depth == _DEEPEST:
        return old
    part = functools.partial(steady_parts, depth=depth + 1)
    if type(first) is dict and first.keys() == second.keys():
        return {key: part(old.get(key, each), each, second[key]) for key, each in first.items()}
    if isinstance(first, list | tuple) and len(old) == len(first) == len(second):
        return getattr(type(first), "_make", type(first))(map(part, old, first, second))
    if type(getattr(old, "__dict__", None)) is dict and not isinstance(old, Master):
        vars(old).update(part(vars(old), vars(first), vars(second)))
    return old
