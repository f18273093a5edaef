"""Errors as their authors need to see them."""

import reprlib
import traceback
from pathlib import Path

from mwpy.errors import AppError, CodecError, UsageError

_FRAMEWORK = str(Path(__file__).parent.parent) + "/"
_MAX_CHARACTERS = 20_000
_FAILED_COMPARISONS = "not supported between instances", "truth value of an", "be broadcast"
_ORDERING_MODULES = "driver", "dispatch", "open_tasks", "pages", "queue"

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 80


def user_traceback(error: BaseException) -> str:
    """The traceback without mwpy's own frames, unless the error arose wholly among them."""
    summary = traceback.TracebackException.from_exception(error)
    theirs = [
        frame
        for frame in summary.stack
        if not frame.filename.startswith((_FRAMEWORK, "<frozen importlib"))
    ]
    explained = isinstance(error, AppError | UsageError)
    if explained and not theirs:
        return str(error)
    if not theirs and _arose_in_ordering(error, summary):
        return (
            "task_key and task_bound must give values that compare with each other, such as "
            f"numbers or tuples of numbers: {error}"
        )
    if theirs or isinstance(error, CodecError):
        summary.stack = traceback.StackSummary.from_list(theirs)
    return shorten("".join(summary.format()).rstrip())


def _arose_in_ordering(error: BaseException, summary: traceback.TracebackException) -> bool:
    """Keys meet in many heaps and sorts, where a check would cost every task."""
    return (
        isinstance(error, TypeError | ValueError)
        and any(words in str(error) for words in _FAILED_COMPARISONS)
        and any(Path(frame.filename).stem in _ORDERING_MODULES for frame in summary.stack[-1:])
    )


def shorten(text: str, limit: int = _MAX_CHARACTERS) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]} [...] {text[-limit // 2 :]}"


def describe_task(task_class: type, work: object) -> str:
    """Name a task by what its `pack_work` returned."""
    return f"{task_class.__name__} with work {_brief.repr(work)}"
