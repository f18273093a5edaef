"""Takes in what a worker says of a call. Only what bears the run's secret is loaded as it is."""

from collections.abc import Collection
from typing import Any

from mwpy.flow import stdout
from mwpy.flow.call import Call, RemoteTraceback
from mwpy.flow.restricted import Permissions, load_restricted
from mwpy.flow.results import pack_result
from mwpy.flow.task import MARK_BYTES


class Admission:
    """All that it returns is safe to load anywhere, as on a local worker or in a later run."""

    def __init__(self, secret: bytes, allowed: Collection[Any]) -> None:
        self._secret, self._allowed = secret, allowed
        self.allows_all = "*" in allowed

    def result(self, call: Call, marked: bytes) -> bytes:
        if self.allows_all or marked.startswith(self._secret):
            return marked[MARK_BYTES:]
        return pack_result(self._load_restricted(call, marked[MARK_BYTES:]), call.homes.classes)

    def show(self, printed: Any) -> None:
        if type(printed) is bytes and printed.startswith(self._secret):
            stdout.show(printed[MARK_BYTES:])

    def exception(self, call: Call, text: str, forms: list[bytes]) -> BaseException:
        error: object = None
        for marked in forms:
            try:
                if self.allows_all or marked.startswith(self._secret):
                    error = call.unpack(marked[MARK_BYTES:])
                else:
                    error = self._load_restricted(call, marked[MARK_BYTES:])
                str(error)  # It may need an attribute that could not come.
            except Exception:  # Only the worker has its class, or that of something in it.
                continue
            break
        if not isinstance(error, BaseException):
            error = RuntimeError(text.strip().rpartition("\n")[2])
        BaseException.__setattr__(error, "__cause__", RemoteTraceback(text))
        return error

    def _load_restricted(self, call: Call, packed: bytes) -> Any:
        assert call.head is not None
        reach = call.head.snapshot.reach
        modules = {*reach.libraries, *call.head.snapshot.texts}
        permissions = reach.classes, reach.library_classes, reach.names.every, modules
        return load_restricted(packed, Permissions(*permissions, self._allowed))
