"""How to pickle those objects of Python and NumPy whose own pickles would lose something."""

import dataclasses
import functools
import os
import sys
import threading
from types import MethodType
from typing import Any

from mwpy.flow import ownership, unpacking
from mwpy.shipping.annotations import is_forward_reference


def reduce_library_object(item: Any) -> Any:
    kind = type(item)
    if item is os.environ:
        return unpacking.named, ("os", "environ")
    if item is dataclasses.MISSING:  # Fields are compared with it by identity.
        return unpacking.named, ("dataclasses", "MISSING")
    if is_forward_reference(item):
        return str, (item.__forward_arg__,)
    if kind is functools.cached_property:
        return unpacking.cached_property, (item.func, item.attrname)
    if kind is threading.local:
        return threading.local, (), (None, dict(vars(item)))
    if is_mapped_file(item) and item.mode in ("r+", "w+"):  # A copy would lose what is written.
        whole = item
        while is_mapped_file(whole.base):
            whole = whole.base
        offset = item.ctypes.data - whole.ctypes.data
        file = str(whole.filename), whole.offset, whole.nbytes
        return unpacking.mapped_file, (file, item.shape, item.dtype, offset, item.strides)
    return NotImplemented


def reduce_by_package_name(item: Any) -> Any:
    """For a class, function or method that a library makes as it is imported, as mpmath does.

    A copy would take along the object that made it.
    """
    maker = type(item.__self__) if type(item) is MethodType else item
    top = str(maker.__module__).partition(".")[0]
    if top in sys.stdlib_module_names or ownership.is_users(top) or ownership.home_of(item):
        return None
    fields = list(getattr(sys.modules.get(top), "__dict__", {}).items())
    return next(((unpacking.named, (top, name)) for name, each in fields if each is item), None)


def is_mapped_file(item: Any) -> bool:
    is_map = type(item).__name__ == "memmap" and type(item) is sys.modules["numpy"].memmap
    return is_map and item.filename is not None and item.size > 0


def is_dispatcher(item: Any) -> bool:
    """Whether `functools.singledispatch` has made it."""
    code = getattr(item, "__code__", None)
    return code is not None and code.co_qualname == "singledispatch.<locals>.wrapper"
