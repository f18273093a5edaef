"""All that a run's directory tells of its past."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mwpy.monitor import files
from mwpy.monitor.lanes import Span
from mwpy.monitor.machines import Machine
from mwpy.monitor.status import read_status
from mwpy.store.run_directory import RunDirectory


@dataclass(frozen=True)
class Record:
    status: dict[str, Any]
    description: dict[str, Any]
    samples: list[dict[str, Any]]
    lanes: list[list[Span]]  # Those that were used.
    remarks: list[dict[str, Any]]
    inputs: dict[str, str]
    starts: list[dict[str, Any]]
    versions: list[dict[str, Any]]  # Of the app's code.
    machines: list[Machine]
    pictures: dict[str, str]  # A data address for each title.
    unreadable: list[Path]

    @classmethod
    def read(cls, directory: RunDirectory) -> "Record":
        status = read_status(directory)
        folder, names = directory.monitor_folder, ("history", "provenance", "pictures")
        # Looked for first, since a live run may write one in between.
        present = [name for name in names if (folder / f"{name}.json").exists()]
        contents = {name: files.read(folder, name) for name in names}
        history, provenance, pictures = contents.values()
        lanes = history.get("timeline", {}).get("lanes", [])
        return cls(
            status,
            directory.description(),
            history.get("samples", []),
            [[Span(*span) for span in lane] for lane in lanes if lane],
            history.get("remarks", []),
            provenance.get("inputs", {}),
            provenance.get("starts", []),
            provenance.get("versions", []),
            [Machine(*row) for row in provenance.get("machines", [])],
            pictures.get("pictures", {}),
            [folder / f"{name}.json" for name in present if not contents[name]],
        )

    @property
    def restarts(self) -> list[dict[str, Any]]:
        return [start for start in self.starts if start["after"]]
