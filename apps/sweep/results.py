"""What a sweep writes: the table of results, and a folder of outputs for each row."""

import contextlib
import csv
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from mwpy_apps.sweep.figures import Figure
from mwpy_apps.sweep.placeholders import fill
from mwpy_apps.sweep.rows import Outcome, Rows
from mwpy_apps.sweep.worker import CELL_CHARACTERS

_NUMBER = re.compile(r"[-+]?(\d++\.?\d*|\.\d+)([eE][-+]?\d+)?")
_OWN_COLUMNS = "row", "status", "exit_code", "seconds", "stdout", "stderr"


def as_cell(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    return (
        f"'{text}" if text.startswith(tuple("=+-@\t\r")) and not _NUMBER.fullmatch(text) else text
    )


class Results:
    """The files of a sweep. They are made from the checkpoint's rows, and never the reverse."""

    def __init__(self, run_dir: Path, file: Path | None) -> None:
        self.file = file or run_dir / "results.csv"
        self._folders, self._removed = run_dir / "rows", run_dir / "removed-rows"
        self._run_dir, self._real = run_dir.resolve(), self.file.resolve()
        self._draft = self._real.with_name(f".{self._real.name}.new")

    def holds(self, path: Path) -> bool:
        """Whether the run writes there. The project's own folder may be the run directory."""
        path = path.resolve()
        is_apart = not Path.cwd().is_relative_to(self._run_dir)
        return path in (self._real, self._draft) or (
            is_apart and path.is_relative_to(self._run_dir)
        )

    def folders(self) -> dict[int, Path]:
        names = os.listdir(self._folders) if self._folders.is_dir() else []
        return {int(n): self._folders / n for n in names if re.fullmatch(r"[1-9][0-9]*", n)}

    def empty_folder(self, number: int) -> Path:
        """The place for a row's outputs, without those of an earlier try."""
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self._folders / str(number))
        return self._folders / str(number)

    def tidy(self, rows: Rows) -> None:
        """Leave only the folders of outcomes that hold. The checkpoint must have these rows."""
        for number, folder in self.folders().items():
            if number not in rows.values:
                self._removed.mkdir(exist_ok=True)
                shutil.rmtree(self._removed / folder.name, ignore_errors=True)
                shutil.move(folder, self._removed / folder.name)
            elif number not in rows.done:
                self.empty_folder(number)

    def write(self, rows: Rows, figures: Sequence[Figure], job: Mapping[str, Any]) -> Counter[str]:
        """Returns, by `--column`, how many rows succeeded and have no value."""
        outcomes, read, missing = rows.outcomes(), rows.reader(job["names"]), Counter[str]()
        names = [figure.name for figure in figures]
        row, *own = _own_headings([*rows.columns, *names])
        with self._opened() as file:
            writer = csv.writer(file)
            writer.writerow(map(as_cell, [row, *rows.columns, *names, *own]))
            for number, values in rows.values.items():
                outcome, found = outcomes.get(number, Outcome("not run")), []
                for figure in figures:
                    cell = (outcome.figures or {}).get(str(figure))
                    if cell is None and number in outcomes:
                        filled = dict(zip(job["names"], read(values), strict=True))
                        name = fill(job["figures"][str(figure)], filled)
                        cell = _in_what_is_kept(figure, outcome, self._folders / str(number) / name)
                    found.append(cell or "")
                    missing[figure.name] += outcome.status == "ok" and not cell
                cells = [number, *values, *found, *outcome[:5]]
                writer.writerow(as_cell(str(each)) for each in cells)
        return +missing

    @contextlib.contextmanager
    def _opened(self) -> Iterator[TextIO]:
        """A crash leaves the earlier table whole. A pipe or a device is written in place."""
        is_replaced = self._real.is_file() or not self.file.exists()
        path = self._draft if is_replaced else self.file
        with open(path, "w", encoding="utf-8", newline="") as file:
            yield file
        if is_replaced:
            with contextlib.suppress(OSError):
                shutil.copymode(self._real, path)
            os.replace(path, self._real)


def _own_headings(others: Sequence[str]) -> list[str]:
    taken, headings = {name.casefold() for name in others}, []
    for name in _OWN_COLUMNS:
        while name in taken:
            name = f"run_{name}"
        headings.append(name)
    return headings


def _in_what_is_kept(figure: Figure, outcome: Outcome, file: Path) -> str:
    """For a row that ran before the column was given."""
    if figure.source not in ("stdout", "stderr"):
        return figure.in_file(file)[:CELL_CHARACTERS]
    text = getattr(outcome, figure.source) if outcome.status != "error" else ""
    return figure.in_text(text, is_whole=len(text) < CELL_CHARACTERS)
