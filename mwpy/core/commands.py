"""What the scheduler asks of the world around it."""

from typing import NamedTuple

from mwpy.core.queue import Entry
from mwpy.errors import TaskError


class Send(NamedTuple):
    peer: bytes
    frame: bytes


class Forget(NamedTuple):
    """The transport may drop what it holds for this peer."""

    peer: bytes


class Apply(NamedTuple):
    """For each result in turn: if `Frontier.close` returns its task, run the app's hook."""

    ids: list[int]
    results: list[bytes]


class Notify(NamedTuple):
    value: bytes


class GiveUp(NamedTuple):
    """The task is set aside. It stays open, and in the bound, unless it is closed."""

    entry: Entry
    error: TaskError


class Suspect(NamedTuple):
    entry: Entry
    deaths: int


class Say(NamedTuple):
    text: str


Command = Send | Forget | Apply | Notify | GiveUp | Suspect | Say
