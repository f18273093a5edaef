"""What a worker's thread is in the middle of."""

import sys
from types import FrameType

WORKER_MODULE = "mwpy.flow.worker"


def module_being_imported(frame: FrameType | None = None) -> str | None:
    """The innermost module that this thread is importing for a call, if it is."""
    importing, frame = None, frame or sys._getframe()
    while frame is not None:
        if frame.f_code.co_name == "<module>":
            importing = importing or frame.f_globals.get("__name__")
        elif frame.f_globals.get("__name__") == WORKER_MODULE:
            return importing
        frame = frame.f_back
    return None
