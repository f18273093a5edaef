"""Bringing stored tasks and nodes to the fields that their classes have now."""

import dataclasses
from collections.abc import Callable
from typing import Any

from mwpy.errors import UsageError
from mwpy.task import DataTask, work_fields

Defaults = dict[str, Callable[[], Any] | None]  # By field, in order. None if it has no default.


def is_data_task(task_class: type) -> bool:
    return issubclass(task_class, DataTask)


def fields_of(owner: Any) -> Defaults | None:
    """None unless it is packed as the list of its fields' values."""
    if issubclass(owner, DataTask):
        is_plain = owner.pack_work is DataTask.pack_work
        return {each.name: _default(each) for each in work_fields(owner)} if is_plain else None
    if dataclasses.is_dataclass(owner):
        return {each.name: _default(each) for each in dataclasses.fields(owner)}
    if issubclass(owner, tuple) and hasattr(owner, "_fields"):
        given = getattr(owner, "_field_defaults", {})
        return {name: _constant(given[name]) if name in given else None for name in owner._fields}
    return None


def translation(owner: type, old: list[str] | None, new: Defaults) -> Callable[[Any], Any]:
    """Without `old`, which format 1 did not store, fields can only have been added at the end."""

    def translate(values: list[Any]) -> list[Any]:
        names = list(new)[: len(values)] if old is None else old
        if len(names) != len(values):
            raise UsageError(f"{owner.__name__} has lost a field; put it back to resume the run")
        if len(names) == len(new) and all(
            before == now or (before not in new and now not in names)
            for before, now in zip(names, new, strict=True)
        ):  # Renamed at most.
            return values
        known = dict(zip(names, values, strict=True))
        for name, make in new.items():
            if name not in known:
                if make is None:
                    raise UsageError(
                        f"{owner.__name__}.{name} is new, so the run's open tasks have no value "
                        "for it; give it a default"
                    )
                known[name] = make()
        return [known[name] for name in new]

    return translate


def _default(field: "dataclasses.Field[Any]") -> Callable[[], Any] | None:
    if callable(field.default_factory):
        return field.default_factory
    return None if field.default is dataclasses.MISSING else _constant(field.default)


def _constant(value: Any) -> Callable[[], Any]:
    return lambda: value
