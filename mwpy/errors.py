"""The exceptions that mwpy raises or hands to hooks."""


class UsageError(Exception):
    """Bad input or arguments. The command line prints the message alone and exits with 2.

    Raise it from `get_userinfo` to refuse a file or an option without a traceback.
    """


class TaskError(Exception):
    """Why a task was given up, as `Master.act_on_failed_task` receives it.

    `kind` is "exception" (a hook raised), "crash" (its process died), "lost" (its machines kept
    vanishing) or "timeout" (it ran past a time limit). `message` is one line, and `traceback` is
    the text from the worker, if any.
    """

    def __init__(self, kind: str, message: str, traceback: str = "") -> None:
        super().__init__(kind, message, traceback)
        self.kind = kind
        self.message = message
        self.traceback = traceback

    def __str__(self) -> str:
        return self.message


class TimeIsUp(BaseException):
    """A block has run past its time limit. Not an Exception, which a task might catch."""


class AppError(Exception):
    """A mistake in an app that mwpy can describe better than a traceback would."""


class CodecError(ValueError):
    """A value cannot be packed, or bytes are not a packed value."""


class StoreError(Exception):
    """The run directory cannot be written. The last checkpoint still stands."""


class DamageError(UsageError):
    """The run directory does not hold what was written to it."""


class InvariantViolation(Exception):
    """A self-check of mwpy has failed. The simulator and the tests make such checks."""


class os_error_as:
    """Turns an OSError in its block into `kind`, with the system's reason after `what`."""

    def __init__(self, kind: type[Exception], what: str) -> None:
        self._kind, self._what = kind, what

    def __enter__(self) -> None:
        return

    def __exit__(self, _kind: object, error: object, _trace: object) -> None:
        if isinstance(error, OSError):
            raise self._kind(f"{self._what}: {error.strerror}") from None


def require(condition: object, invariant: str) -> None:
    if not condition:
        raise InvariantViolation(invariant)
