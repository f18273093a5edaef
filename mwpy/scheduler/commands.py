"""What the scheduler asks of the world around it."""

from typing import NamedTuple

from mwpy.errors import TaskError


class Send(NamedTuple):
    peer: bytes
    frame: bytes


class Forget(NamedTuple):
    """The transport may drop what it holds for this peer."""

    peer: bytes


class Apply(NamedTuple):
    """For each result in turn: run the app's hook if `Scheduler.complete` returns work."""

    ids: list[int]
    results: list[bytes]


class Notify(NamedTuple):
    value: bytes


class GiveUp(NamedTuple):
    """The task is set aside. It stays open, and in the bound, until `Scheduler.abandon`."""

    task_id: int
    work: bytes
    error: TaskError


class Suspect(NamedTuple):
    """So many workers died while they held this task that it will now run alone."""

    work: bytes
    deaths: int


class Say(NamedTuple):
    text: str


Command = Send | Forget | Apply | Notify | GiveUp | Suspect | Say
