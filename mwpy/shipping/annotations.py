"""Annotations as plain values. From Python 3.14 they are code, which cloudpickle drops or runs."""

import sys
from collections.abc import Mapping
from typing import Any

# Python's own, in a class. They hold its whole namespace, or appear when annotations are read.
LAZY_MEMBERS = "__annotate_func__", "__annotations_cache__", "__classdictcell__"


def annotations_of(item: Any) -> dict[str, Any]:
    """A function's or a class's own. If one names what is not defined, they are strings."""
    if sys.version_info >= (3, 14):
        import annotationlib

        try:
            return annotationlib.get_annotations(item)
        except Exception:
            return annotationlib.get_annotations(item, format=annotationlib.Format.STRING)
    found: dict[str, Any] = item.__annotations__
    return found


def with_plain_annotations(kind: type, members: Mapping[str, Any]) -> dict[str, Any]:
    """Those members of a class, as Python had them before 3.14."""
    plain = {name: each for name, each in members.items() if name not in LAZY_MEMBERS}
    if sys.version_info >= (3, 14) and (annotations := annotations_of(kind)):
        plain["__annotations__"] = annotations
    return plain


def is_forward_reference(item: object) -> bool:
    """As a dataclass's field has for a type that is not defined. It holds its class's namespace."""
    return type(item).__name__ == "ForwardRef" and type(item).__module__ == "annotationlib"
