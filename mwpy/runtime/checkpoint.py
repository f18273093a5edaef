"""What a checkpoint holds beside the pages of open tasks, and how it lies in the database."""

from dataclasses import dataclass, field
from typing import Any

from mwpy import codec
from mwpy.core.scheduler import Saved
from mwpy.store.database import Database


@dataclass
class Checkpoint:
    scheduler: Saved = field(default_factory=Saved)
    epochs: list[int] = field(default_factory=list)
    inputs: dict[str, str] = field(default_factory=dict)  # The SHA-256 of each declared input.
    published: list[str] = field(default_factory=list)  # A name's place is its blob's number.
    record_chunks: dict[str, int] = field(default_factory=dict)
    complete: bool = False  # No task is to run any more.

    @classmethod
    def read(cls, database: Database) -> "Checkpoint | None":
        fields = read_value(database, "checkpoint")
        return None if fields is None else cls(Saved(**fields.pop("scheduler")), **fields)

    def write(self, database: Database) -> None:
        write_value(database, "checkpoint", {**vars(self), "scheduler": vars(self.scheduler)})


def read_value(database: Database, kind: str) -> Any:
    """The value stored under a name, or None."""
    return codec.decode(database.get(kind, 0)) if database.numbers(kind) else None


def write_value(database: Database, kind: str, value: Any) -> None:
    database.put(kind, 0, codec.encode(value, limit=False))
