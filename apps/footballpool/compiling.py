"""Compiling with numba, with a cache that unlike machines can share."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.registry import cpu_target

_Function = TypeVar("_Function", bound=Callable[..., Any])

# numba's index tells processors apart, but two that write at once can take the same file name. It
# also misses a change to the intrinsics. So both go into the name of each function's files.
_FLAVOUR = hashlib.sha256(
    repr(cpu_target.target_context.codegen().magic_tuple()).encode()
    + Path(__file__).with_name("simd.py").read_bytes()
).hexdigest()[:12]


def compiled(function: _Function) -> _Function:
    """Compile on the first call, or load what an earlier process compiled for this processor."""
    function.__qualname__ += f"_{_FLAVOUR}"
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return cast(_Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
        return cast(_Function, numba.njit(**options)(function))
