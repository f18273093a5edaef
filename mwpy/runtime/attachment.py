"""What ties a user's master or worker to a run, through its one private attribute."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, Generic, NoReturn, Self, TypeVar, overload

_Value = TypeVar("_Value")


class Reading(Generic[_Value]):
    """A property that an instance attribute can shadow, so a subclass may reuse its name."""

    def __init__(self, read: Callable[[Any], _Value]) -> None:
        self._read = read
        self.__doc__ = read.__doc__

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> _Value: ...
    def __get__(self, instance: object, owner: type | None = None) -> Self | _Value:
        return self if instance is None else self._read(instance)


class NoRun:
    """Stands in for the driver on a master that is not running."""

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            "this master is not running; call mwpy's methods from its hooks, not from __init__"
        )


class WorkerContext:
    """A worker's view of the run. This base is the view from outside one, as in a unit test."""

    published: Mapping[str, Any] = MappingProxyType({})

    def should_yield(self) -> bool:
        return False

    def notify(self, value: Any) -> None:
        return
