"""Ways to carry frames between the master and its workers."""

from pathlib import Path
from typing import Any

from mwpy.transports.interface import Link, Listener

__all__ = ["NAMES", "Link", "Listener", "connect", "has_moved", "listen"]

NAMES = ("zeromq", "files", "inline")


def listen(name: str, run_dir: Path, address: str | None, saved: dict[str, Any]) -> Listener:
    """Open the master's end. `saved` is from the last master's `Listener.saved`, or empty."""
    if name == "inline":
        from mwpy.transports.inline import InlineListener

        return InlineListener()
    if name == "files":
        from mwpy.transports.files_listener import FileListener

        return FileListener(run_dir, saved)
    from mwpy.transports.zeromq_listener import ZmqListener

    return ZmqListener(address, saved)


def connect(contact: dict[str, Any], nearby: Path) -> Link:
    """Open a worker's end. `nearby` is the folder of the connect.json that held `contact`."""
    if contact["name"] == "zeromq":
        from mwpy.transports.zeromq_link import ZmqLink

        return ZmqLink(contact)
    if contact["name"] == "files":
        from mwpy.transports.files_link import FileLink

        return FileLink(contact, nearby)
    raise ValueError(f"workers cannot connect over the transport {contact['name']!r}")


def has_moved(old: dict[str, Any], new: dict[str, Any]) -> bool:
    """Whether `new` may be the same run, resumed elsewhere. A run keeps each transport's keys."""
    same_keys = all(old.get(name) == new.get(name) for name in ("key", "master_public"))
    return new != old and (same_keys or new["name"] != old["name"])
