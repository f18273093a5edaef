"""Compiling kernels with numba, with a cache that unlike machines can share."""

import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, overload

import numba
from numba.core.registry import cpu_target

_Function = TypeVar("_Function", bound=Callable[..., Any])
_PROCESSOR = repr(cpu_target.target_context.codegen().magic_tuple()).encode()
_SIMD_FILE = Path(__file__).with_name("simd.py")


@overload
def compiled(function: _Function, /, **options: Any) -> _Function: ...
@overload
def compiled(**options: Any) -> Callable[[_Function], _Function]: ...
def compiled(function: Any = None, /, **options: Any) -> Any:
    """Compile on the first call, or load what an earlier process compiled for this processor."""
    if function is None:
        return functools.partial(compiled, **options)
    function.__qualname__ += f"_{_flavour(Path(inspect.getfile(function)).parent)}"
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True} | options
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
        return numba.njit(**options)(function)


@functools.cache
def _flavour(app_folder: Path) -> str:
    """Goes into the names of the cache's files.

    numba's index tells processors apart, but two that write at once can take the same file name.
    It also misses a change to a function or constant that is compiled in from another file.
    """
    sources = [file.read_bytes() for file in (*sorted(app_folder.glob("*.py")), _SIMD_FILE)]
    return hashlib.sha256(b"".join([_PROCESSOR, *sources])).hexdigest()[:12]
