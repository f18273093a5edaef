"""Compiling kernels with numba, with a cache that unlike machines can share."""

import contextlib
import functools
import hashlib
import inspect
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, overload

import numba
from numba.core import event
from numba.core.registry import cpu_target

from mwpy_apps.common.kernel_cache import PortableCache

_Function = TypeVar("_Function", bound=Callable[..., Any])
_PROCESSOR = repr(cpu_target.target_context.codegen().magic_tuple()).encode()
_SHARED_SOURCES = Path(__file__).with_name("simd.py"), Path(__file__)
_JOB_FOLDER = os.environ.get("MWPY_KERNELS")  # A job's worker sets it.


@overload
def compiled(function: _Function, /, **options: Any) -> _Function: ...
@overload
def compiled(**options: Any) -> Callable[[_Function], _Function]: ...
def compiled(function: Any = None, /, **options: Any) -> Any:
    """Compile on the first call, or load what an earlier process compiled for this processor."""
    if function is None:
        return functools.partial(compiled, **options)
    flavour = _flavour(Path(inspect.getfile(function)).parent)
    function.__qualname__ += f"_{flavour}"
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True} | options
    try:
        kernel = numba.njit(cache=not _JOB_FOLDER, **options)(function)
        if _JOB_FOLDER:
            kernel._cache = PortableCache(function, Path(_JOB_FOLDER), f"{flavour}{options}")
        if options.get("_nrt") is False:
            kernel._cache.load_overload = functools.partial(_load_alone, kernel._cache)
        return kernel
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
        return numba.njit(**options)(function)


class NotCompiled(Exception):
    """A kernel is not in the cache."""


class _Refusal(event.Listener):  # type: ignore[misc]
    def __init__(self) -> None:
        self._thread = threading.current_thread()

    def on_start(self, event: Any) -> None:
        if threading.current_thread() is self._thread:
            raise NotCompiled

    def on_end(self, event: Any) -> None:
        pass


@contextlib.contextmanager
def without_compiling() -> Iterator[None]:
    """In this thread, a call of a kernel that would have to be compiled raises `NotCompiled`."""
    with event.install_listener("numba:compile", _Refusal()):
        yield


def _load_alone(cache: Any, signature: Any, context: Any) -> Any:
    """numba would first import all that it can compile, and scipy, which takes most of a second.
    Code that allocates nothing needs none of it."""
    with cache._guard_against_spurious_io_errors():
        return cache._load_overload(signature, context)


@functools.cache
def _flavour(app_folder: Path) -> str:
    """Goes into the names of the cache's files.

    numba's index tells processors apart, but two that write at once can take the same file name.
    It also misses a change to a function or constant that is compiled in from another file.
    """
    sources = [file.read_bytes() for file in (*sorted(app_folder.glob("*.py")), *_SHARED_SOURCES)]
    return hashlib.sha256(b"".join([_PROCESSOR, *sources])).hexdigest()[:12]
