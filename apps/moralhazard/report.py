"""The files that a run leaves: tables, a contract, pictures, and the last pass's configuration."""

import csv
import dataclasses
import itertools
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from mwpy_apps.moralhazard import contract
from mwpy_apps.moralhazard.iteration import Pass
from mwpy_apps.moralhazard.model import Floats, plain
from mwpy_apps.moralhazard.options import Job


def write(folder: Path, job: Job, last: Pass, caption: str) -> dict[str, Any]:
    """Write the files, and return what the result says of them."""
    model, tables = last.model, last.tables()
    surplus = _by_cell(model.W, tables["stage5"], tables["group_probability"])
    _write_csv(folder / "surplus.csv", ["w1", "w2", "surplus", "group_probability"], surplus)
    names = {None: None, 0: "relative", 1: "group"}
    regimes = _by_cell(model.R, tables["stage2"], tables["stage4"], tables["group_cell"])
    _write_csv(
        folder / "regimes.csv",
        ["r1", "r2", "relative_surplus", "group_surplus", "regime"],
        ([*row[:-1], names[row[-1]]] for row in regimes),
    )
    again = dataclasses.replace(job.configuration, initial_surplus=last.surplus)
    (folder / "last-pass.json").write_text(json.dumps(again.as_json()) + "\n", encoding="utf-8")
    files = ["surplus.csv", "regimes.csv", "last-pass.json"]
    middle = contract.middle_promise(last)
    summary: dict[str, Any] | None = None
    if promise := job.promise or middle:
        summary = {"promise": list(promise)}
        try:
            value, outcomes = contract.Contracts(last, job.method).at(*promise) or (None, [])
        except ArithmeticError as error:  # At the edge of feasibility. The tables still stand.
            summary["error"] = str(error)
        else:
            rows = ([outcome.get(name) for name in contract.COLUMNS] for outcome in outcomes)
            _write_csv(folder / "contract.csv", contract.COLUMNS, rows)
            files.append("contract.csv")
            summary |= {"feasible": value is not None, "surplus": value}
    if job.pictures and middle:
        from mwpy_apps.moralhazard import pictures  # matplotlib takes a second to import.

        pictures.surplus(last, caption).savefig(folder / "surplus.png")
        pictures.regimes(last, caption).savefig(folder / "regimes.png")
        files += ["surplus.png", "regimes.png"]
    return {"contract": summary, "files": files}


def _by_cell(grid: Floats, *tables: Floats) -> list[list[Any]]:
    columns = [plain(table.ravel()) for table in tables]
    cells = itertools.product(grid.tolist(), repeat=2)
    return [[*cell, *values] for cell, *values in zip(cells, *columns, strict=True)]


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows([f"{x:.12g}" if isinstance(x, float) else x for x in row] for row in rows)
