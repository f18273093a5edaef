"""The sweep's master and worker."""

import argparse
import csv
import dataclasses
import math
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import mwpy
from mwpy.flow import Program, ProgramResult, read_inputs
from mwpy_apps.common.table import add_table_arguments, report_left_out
from mwpy_apps.sweep import first_format, table

_FORMAT = 2
_SAVED = "done", "failed", "stop_after", "columns", "left_out"
_CELL_CHARACTERS = 30_000  # A spreadsheet's cell holds little more.
_RESULT_COLUMNS = "status", "exit_code", "seconds", "stdout", "stderr"


@dataclasses.dataclass
class Row(mwpy.DataTask):
    """A task: one try of the program on one row of the table."""

    duplicable = False

    number: int
    values: list[str]
    tries: int = 0
    outcome: dict[str, Any] | str = mwpy.result_field("")  # A result's fields, or why it has none.


class Runner(mwpy.Worker):
    """Runs the sweep's program with a row's values filled in."""

    def unpack_worker_init_data(self, data: Any) -> None:
        self.job = data

    def execute_task(self, task: Row) -> None:
        job = self.job

        def fill(text: str) -> str:
            return table.fill(text, job["columns"], task.values)

        files = job["files"] | {name: fill(text) for name, text in job["templates"].items()}
        try:
            outputs = [fill(name) for name in job["outputs"]]
            program = Program([*map(fill, job["command"])], outputs=outputs, timeout=job["timeout"])
            task.outcome = dataclasses.asdict(program.run(files, job["executable"]))
        except (OSError, ValueError) as error:
            task.outcome = str(error)


def _share(text: str) -> float:
    share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 < share <= 1:
        raise argparse.ArgumentTypeError("give a share such as 0.9 or 90%")
    return share


class Sweep(mwpy.Master):
    """Run a program once for each row of a table:
    mwpy run sweep PARAMS.csv --template FILE -- COMMAND...
    Each {column} in the template and the command becomes that row's value. No shell is used."""

    task_class, worker_class = Row, Runner
    columns: list[str]
    rows: dict[int, list[str]]  # By number.
    left_out: dict[int, str]

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("table", type=Path, metavar="PARAMS.csv", help="with a header row")
        repeatable = {
            "--template": "a file to fill in, which keeps its name beside the program",
            "--input": "a file or folder that the program needs",
            "--output": "a file or pattern to keep from each run, in rows/N/ of the run directory",
        }
        for flag, purpose in repeatable.items():
            parser.add_argument(
                flag, action="append", default=[], metavar="FILE", help=f"{purpose}; repeatable"
            )
        parser.add_argument(
            "--results", type=Path, metavar="FILE", help="default: results.csv in the run directory"
        )
        parser.add_argument(
            "--stop-at",
            type=_share,
            default=1.0,
            metavar="SHARE",
            help="stop when this share of the rows is done, such as 90%%; a resume does the rest",
        )
        parser.add_argument("--timeout", type=float, metavar="SECONDS", help="for each row")
        parser.add_argument(
            "--retries", type=int, default=0, metavar="N", help="for a row that fails (default: 0)"
        )
        add_table_arguments(parser)

    def get_userinfo(self, argv: list[str]) -> None:
        split = argv.index("--") if "--" in argv else len(argv)
        parser = argparse.ArgumentParser("mwpy run sweep", allow_abbrev=False, add_help=False)
        self.add_arguments(parser)
        self.given, command = parser.parse_args(argv[:split]), argv[split + 1 :]
        if not command:
            raise mwpy.UsageError("give the program last, as in: -- ./model --rate {rate}")
        if self.given.retries < 0:
            raise mwpy.UsageError("--retries cannot be negative")
        if self.given.timeout is not None and not 0 < self.given.timeout < math.inf:
            raise mwpy.UsageError("--timeout must be above 0; leave it out for no limit")
        try:
            self._read_files(command)
        except (ValueError, OSError) as error:
            raise mwpy.UsageError(str(error)) from None
        self.results_file = self.given.results or self.run_dir / "results.csv"
        if self.results_file.is_dir() or not os.access(self.results_file.parent, os.W_OK):
            raise mwpy.UsageError(f"cannot write {self.results_file}")
        if self.results_file.exists() and any(map(self.results_file.samefile, self.sources)):
            raise mwpy.UsageError(f"the results would overwrite the input {self.results_file}")
        self.done = self.failed = 0
        report_left_out(self.given.table, self.left_out)

    def setup_initial_tasks(self) -> Iterator[Row]:
        """The run keeps its rows, since another release may read the table in another way."""
        for number, values in self.rows.items():
            self.record("parameters", [number, values])
            yield Row(number, values)

    def pack_worker_init_data(self) -> Any:
        return {"columns": self.columns, **self.job}

    def act_on_completed_task(self, task: Row) -> None:
        cells: list[Any] = ["error", "", "", "", task.outcome]
        if isinstance(task.outcome, dict):
            ran = ProgramResult(**task.outcome)
            ran.save(self.run_dir / "rows" / str(task.number))
            streams = (text.strip()[-_CELL_CHARACTERS:] for text in (ran.stdout, ran.stderr))
            cells = ["failed" if ran.returncode else "ok", ran.returncode, f"{ran.seconds:.3f}"]
            cells += streams
        if cells[0] != "ok" and task.tries < self.given.retries:
            self.add_task(Row(task.number, task.values, task.tries + 1))
            return
        self.record("rows", [task.number, cells])
        self.done, self.failed = self.done + 1, self.failed + (cells[0] != "ok")
        if self.done == self.stop_after < len(self.rows):
            self.stop(resumable=True)

    def result(self) -> dict[str, Any]:
        outcomes = dict(self.recorded("rows"))
        taken = {column.casefold() for column in self.columns}
        own = [f"run_{name}" if name in taken else name for name in ("row", *_RESULT_COLUMNS)]
        with open(self.results_file, "w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(map(table.as_cell, [own[0], *self.columns, *own[1:]]))
            for number, values in self.rows.items():
                cells = outcomes.get(number, ["not run", "", "", "", ""])
                writer.writerow(table.as_cell(str(each)) for each in [number, *values, *cells])
        left_out = {"lines_left_out": list(self.left_out)} if self.left_out else {}
        return {**self.progress_figures(), **left_out, "results": str(self.results_file)}

    def progress_figures(self) -> Mapping[str, Any]:
        return {"rows": len(self.rows), "done": self.done, "failed": self.failed}

    def write_master_state(self) -> Any:
        return {"format": _FORMAT} | {name: getattr(self, name) for name in _SAVED}

    def read_master_state(self, data: Any) -> None:
        if data["format"] > _FORMAT:
            raise mwpy.UsageError(
                f"the run is in format {data['format']}, and this version reads format {_FORMAT}"
            )
        vars(self).update({name: data[name] for name in _SAVED if name in data})
        if data["format"] == 1:
            self._take_over_first_format()
        self.rows = dict(self.recorded("parameters"))

    def _take_over_first_format(self) -> None:
        """A finished row keeps its number and the values that it ran with."""
        path, decimal = self.given.table, self.given.decimal
        self.columns, before = first_format.read_rows(table.read_text(path), self.names, decimal)
        try:
            read = table.read_parameters(path, self.names, decimal)
            if read.columns != self.columns:
                raise ValueError(f"{path}: another line now looks like the header")
        except ValueError as doubt:
            cause = str(doubt).rpartition("; ")[0] or str(doubt)
            print(f"{cause}; the run goes on with the rows that it began with", file=sys.stderr)
            read = table.Parameters(self.columns, [*before.values()], {}, [*before], set())
        now, finished = dict(zip(read.lines, read.rows, strict=True)), dict(self.recorded("rows"))
        rows, again = {}, []
        for number, (line, values) in enumerate(before.items(), 1):
            if number in finished:
                rows[number] = values
                if line in now and any(now[line][at] != values[at] for at in read.used):
                    again.append(now[line])
            elif line in now:
                rows[number] = now[line]
            else:
                self.left_out[line] = read.left_out.get(line, "no job")
        rows.update(enumerate(again, len(before) + 1))
        self.delete_tasks_worse_than(-1)  # All of them: each has the key 0.
        for number, values in rows.items():
            self.record("parameters", [number, values])
            if number not in finished:
                self.add_task(Row(number, values))
        self.stop_after = self._rows_to_stop_after(len(before))
        report_left_out(path, self.left_out)
        if again:
            cause = "finished rows that are now read differently run again"
            print(f"{path}: {cause}, from row {len(before) + 1} on", file=sys.stderr)

    def _rows_to_stop_after(self, count: int) -> int:
        return math.ceil(float(self.given.stop_at) * count - 1e-9)

    def _read_table(self) -> None:
        given = self.given
        read = table.read_parameters(
            given.table, self.names, given.decimal, all_rows=given.all_rows
        )
        table.check_spelling(self.names, read.columns)
        self.columns, self.left_out = read.columns, read.left_out
        self.rows = dict(enumerate(read.rows, 1))
        self.stop_after = self._rows_to_stop_after(len(self.rows))

    def _read_files(self, command: list[str]) -> None:
        """A word of the command that names a file here is an input too."""
        paths = [Path(each) for each in self.given.template]
        templates = {_name_there(path): table.read_text(path) for path in paths}
        named = [Path(word) for word in command if os.path.isfile(word) and _is_local(Path(word))]
        inputs = [*map(Path, self.given.input), *named]
        files, executable = read_inputs({_name_there(path): path for path in [*inputs, *paths]})
        self.names = table.placeholders([*templates.values(), *command, *self.given.output])
        self.left_out = {}
        if not self.resumed:
            self._read_table()
        Program(command, outputs=self.given.output)
        self.sources = [self.given.table, *paths, *inputs]
        for source in self.sources:
            for file in filter(Path.is_file, [source, *source.rglob("*")]):
                self.declare_input(file)
        self.job: dict[str, Any] = {"command": command, "templates": templates}
        self.job |= {"files": files, "executable": executable}
        self.job |= {"outputs": self.given.output, "timeout": self.given.timeout}


def _is_local(path: Path) -> bool:
    return not path.is_absolute() and ".." not in path.parts


def _name_there(path: Path) -> str:
    return str(path) if _is_local(path) else path.name
