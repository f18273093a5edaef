"""How a run stands, from its directory alone. This runs none of the app's code."""

import time
from typing import Any

from mwpy.monitor import files
from mwpy.monitor.text import answer_of
from mwpy.protocol import codec
from mwpy.scheduler import RunStats
from mwpy.store.checkpoint import snapshot_in
from mwpy.store.database import check_readable, peek
from mwpy.store.run_directory import RunDirectory

_STALE_SECONDS = 30.0
_UNRECORDED: dict[str, Any] = {
    "format": files.FORMAT,
    **dict.fromkeys(["reason", "error", "answer"], ""),
    **dict.fromkeys(["time", "checkpoint_time", "tasks_waiting", "tasks_running"]),
    **dict.fromkeys(["tasks_a_second", "master_load", "gap", "share_done", "seconds_left"]),
    **{name: {} for name in ("workers", "figures")},
    **{name: [] for name in ("hints", "failures", "remarks", "set_aside")},
}


def read_status(directory: RunDirectory) -> dict[str, Any]:
    """`state` is "live", "stopped", "crashed", "failed" or "finished"."""
    description = directory.description()
    # A master writes its last status before it lets go of the lock, and its first after taking it.
    live = directory.is_live()
    recorded = files.read(directory.monitor_folder, "status")
    live = live or directory.is_live()
    status = _UNRECORDED | {"state": "live", "stats": RunStats().figures()} | recorded
    if live and status["state"] != "finished":
        status |= _while_live(status)
    elif status["state"] == "live":
        status |= _from_checkpoint(directory, has_record=bool(recorded))
    if status["state"] != "live":
        status |= {"workers": {}, "seconds_left": None}
    about = {"app": description["app"]["name"], "arguments": description["argv"]}
    about["resumable"] = (
        description["options"].get("checkpoint", True)
        and status["state"] not in ("live", "finished")
        and directory.database_file.is_file()
    )
    return status | about | {"run_dir": str(directory.path)}


def _while_live(status: dict[str, Any]) -> dict[str, Any]:
    if status["state"] != "live" or status["time"] is None:
        starting = {"hints": ["The master is starting."], "workers": {}, "error": "", "answer": ""}
        return starting | {"state": "live", "reason": ""}
    if (seconds := time.time() - status["time"]) > _STALE_SECONDS:
        hint = (
            f"The master has recorded nothing for {seconds:,.0f} s. "
            "It is in a long hook or suspended, or its disk is full."
        )
        return {"hints": [hint, *status["hints"]]}
    return {}


def _from_checkpoint(directory: RunDirectory, *, has_record: bool) -> dict[str, Any]:
    """For a run whose last master recorded no ending."""
    if outcome := peek(directory.database_file, "outcome"):
        stored = codec.decode(outcome)
        answer = answer_of(stored["result"])
        return {"state": "finished", "stats": stored["stats"], "answer": answer, "hints": []}
    if has_record:
        return {"state": "crashed", "hints": []}
    checkpoint = peek(directory.database_file, "checkpoint")
    if checkpoint is None:
        check_readable(directory.database_file)
        return {"state": "crashed"}
    saved = snapshot_in(codec.decode(checkpoint))
    # A master that stops sends its workers away before its last checkpoint.
    state = "crashed" if saved.workers else "stopped"
    return {"state": state, "stats": saved.stats.figures()}
