"""Asking a live master for something through its directory, from any machine that sees it.

A request is `requests/ID.ask`. The master takes it away, and writes `ID.answer`.
"""

import contextlib
import os
import secrets
import time
from collections.abc import Callable
from typing import Any

from mwpy.common.files import read_json
from mwpy.common.printing import say
from mwpy.errors import StoreError, UsageError, os_error_as
from mwpy.store.run_directory import RunDirectory, write_json

_FORMAT = 1
_PATIENCE_SECONDS = 10.0


def ask(directory: RunDirectory, what: str, **details: Any) -> bool:
    """Wait until it is done, or return False if no master lives. Its refusal is raised."""
    if not directory.is_live():
        return False
    if directory.description()["format"] == 1:
        raise UsageError("this run's master is an earlier release, which takes no requests")
    request = directory.requests_folder / f"{time.time_ns()}-{secrets.token_hex(4)}.ask"
    answer, tell_at = request.with_suffix(".answer"), time.monotonic() + _PATIENCE_SECONDS
    try:
        with os_error_as(StoreError, f"cannot write in {directory.path}"):
            request.parent.mkdir(0o700, exist_ok=True)
        write_json(request, {"format": _FORMAT, "what": what, "details": details})
        # Listed, since a network file system remembers that a name was missing.
        while (live := directory.is_live()) and answer.name not in os.listdir(answer.parent):
            if time.monotonic() > tell_at:
                say("waiting for the master, which is busy")
                tell_at += 30 * _PATIENCE_SECONDS
            time.sleep(0.05)
        if live and (error := read_json(answer)["error"]):
            raise UsageError(error)
    except StoreError as error:
        raise UsageError(str(error)) from None
    finally:
        for file in request, answer:
            with contextlib.suppress(OSError):
                file.unlink()
    return live


def answer_all(directory: RunDirectory, handlers: dict[str, Callable[..., None]]) -> None:
    for request in sorted(directory.requests_folder.glob("*.ask")):
        error = ""
        try:
            asked = read_json(request)
            request.unlink(missing_ok=True)
            if asked.get("format") != _FORMAT or asked.get("what") not in handlers:
                raise UsageError("this run's master is another release, and cannot do that")
            handlers[asked["what"]](**asked["details"])
        except (UsageError, StoreError, OSError) as refusal:
            error = str(refusal)
        with contextlib.suppress(StoreError, OSError):
            request.unlink(missing_ok=True)
            write_json(request.with_suffix(".answer"), {"format": _FORMAT, "error": error})
