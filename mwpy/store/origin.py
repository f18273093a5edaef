"""What a run was started from, as its checkpoint stores it."""

from dataclasses import dataclass, field
from typing import Any

from mwpy.store.checkpoint import read_value
from mwpy.store.database import Database

KIND = "origin"


@dataclass
class Origin:
    """Stored by its fields' names. A run of format 1 has none until it is resumed."""

    run_dir: str = ""
    cwd: str = ""
    argv: list[str] = field(default_factory=list)
    code_folder: str = ""  # In the run's `code/`.
    files: dict[str, tuple[str, str]] = field(default_factory=dict)  # By key: path and digest.
    inputs: dict[str, str] = field(default_factory=dict)  # Those that were not declared.
    declared: dict[str, str] = field(default_factory=dict)  # If there is no checkpoint for them.
    # Digests by label.
    sent_by_value: dict[str, str | None] = field(default_factory=dict)
    start_values: dict[str, str | None] = field(default_factory=dict)  # Before `get_userinfo`.
    uncopied_functions: dict[str, str] = field(default_factory=dict)
    first_values: dict[str, str | None] = field(default_factory=dict)  # After `get_userinfo`.
    # The labels of the variables that hooks have changed.
    saved_variables: list[str] = field(default_factory=list)
    unsaved_variables: list[str] = field(default_factory=list)
    fields: dict[str, list[str]] = field(default_factory=dict)  # Of a "task", and of a "node".
    classes_with_fields: list[str] = field(default_factory=list)
    versions: list[dict[str, Any]] = field(default_factory=list)


def read_origin(database: Database) -> Origin | None:
    stored = read_value(database, KIND)
    return None if stored is None else Origin(**stored)
