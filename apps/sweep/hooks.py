"""The sweep's master."""

import argparse
import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import mwpy
from mwpy.flow import ProgramResult
from mwpy.master import Reopening
from mwpy_apps.common.table import report_left_out
from mwpy_apps.sweep import arguments, earlier_runs, table
from mwpy_apps.sweep.job import Job
from mwpy_apps.sweep.languages import Claim
from mwpy_apps.sweep.placeholders import Complaint
from mwpy_apps.sweep.results import Results
from mwpy_apps.sweep.rows import Outcome, Rows
from mwpy_apps.sweep.worker import Row, Runner

_FORMAT = 3
_SAVED = "left_out", "share_reached", "tolerated", "in_place"


@contextlib.contextmanager
def _refusing_bad_input() -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError) as error:
        raise mwpy.UsageError(str(error)) from None


class Sweep(mwpy.Master):
    """Run a program once for each row of a table:
    mwpy run sweep PARAMS.csv --template FILE -- COMMAND...
    Each {column} in the template and the command becomes that row's value. No shell is used."""

    task_class, worker_class = Row, Runner
    resume_options = (
        *("--results", "--column", "--stop-at", "--timeout", "--retries"),
        *("--decimal", "--all-rows"),
    )
    rows: Rows

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        arguments.add_arguments(parser)

    def get_userinfo(self, argv: list[str]) -> None:
        self.given, command = arguments.parse(argv)
        self.resources = {name: vars(self.given)[name] for name in ("cores", "memory", "gpus")}
        self.resources["cores"] *= self.given.ranks or 1
        self.results = Results(self.run_dir, self.given.results)
        self.left_out: dict[int, str] = {}
        self.share_reached = 0.0  # The most that was ever done, so that `--stop-at` stops once.
        self.tolerated: list[str] = []  # Braces that an earlier release began the run with.
        self.dropped: set[int] = set()  # Rows whose tasks are to go.
        with _refusing_bad_input():
            self.job = Job(self.given, command, self.results.holds)
            self.in_place = {at: digest for at, (_, digest) in self.job.files_in_place().items()}
            if not self.resumed:
                self.job.check_leftovers()
                self.table = self._read_table()
                self.rows = Rows(self, self.table.columns)
                self._check(self.table.columns, self.job.settle(self.table.columns))
        for path in self.given.table, *self.job.sources.values():
            if not path.is_dir():
                self.declare_input(path)
        self._check_destinations()

    def setup_initial_tasks(self) -> Iterator[Row]:
        self.rows.put(dict(enumerate(self.table.rows, 1)))
        for task in self._tasks(self.rows.values):
            with _refusing_bad_input():
                self._add(task)
        return iter(())

    def pack_worker_init_data(self) -> Any:
        return self.job.packed

    def task_bound(self, task: Row) -> int:
        return int(task.number in self.dropped)

    def act_on_completed_task(self, task: Row) -> None:
        rows = self.rows
        if task.outcome is None:
            self._add(Row(task.number, task.values, task.tries))
            return
        folder = self.results.empty_folder(task.number) if self.given.output else None
        if isinstance(task.outcome, str):
            outcome = Outcome("error", stderr=task.outcome)
        elif "returncode" not in task.outcome:
            outcome = Outcome("error", **task.outcome)
        else:
            ran = ProgramResult(**task.outcome)
            if folder:
                ran.save(folder)
            status = "failed" if ran.returncode else "ok"
            seconds = "" if task.outcome["seconds"] is None else f"{ran.seconds:.3f}"
            outcome = Outcome(status, ran.returncode, seconds, ran.stdout, ran.stderr, task.figures)
        if outcome.status != "ok" and task.tries < self.given.retries:
            self._add(Row(task.number, task.values, task.tries + 1))
            return
        rows.finish(task.number, outcome._replace(files=self.job.files_of_a_row(task.values)))
        share = len(rows.done) / len(rows.values)
        if self.share_reached < self.given.stop_at - 1e-12 <= share < 1:
            self.stop(resumable=True)
        self.share_reached = max(self.share_reached, share)

    def result(self) -> dict[str, Any]:
        extras = {"lines_left_out": list(self.left_out), "rows_with_no_value": self._write()}
        extras = {name: value for name, value in extras.items() if value}
        return {**self.progress_figures(), **extras, "results": str(self.results.file)}

    def progress_figures(self) -> Mapping[str, Any]:
        rows = self.rows
        return {"rows": len(rows.values), "done": len(rows.done), "failed": rows.failed}

    def write_master_state(self) -> Any:
        own = {name: getattr(self, name) for name in _SAVED}
        return {"format": _FORMAT, "columns": self.rows.columns, **own}

    def read_master_state(self, data: Any) -> None:
        if data["format"] > _FORMAT:
            raise mwpy.UsageError(
                f"the run is in format {data['format']}, and this version reads format {_FORMAT}"
            )
        self.format = data["format"]
        vars(self).update({name: data[name] for name in _SAVED if name in data})
        self.rows = Rows(self, data.get("columns", []))

    def act_on_reopen(self, reopening: Reopening) -> None:
        """Bring the rows and their tasks in line with the table and the inputs as they are now."""
        with _refusing_bad_input():
            self._reopen(reopening)
        self.call_soon(self._write)  # After the commit, which may yet fail.

    def _reopen(self, reopening: Reopening) -> None:
        if self.format == 1:
            self._take_over_first_format(reopening)
        rows, job = self.rows, self.job
        if self.format < _FORMAT:
            self.share_reached = len(rows.done) / max(len(rows.values), 1)
        # An unchanged table is not read again, since another release may read it in another way.
        rereads = reopening.inputs or {"--decimal", "--all-rows"}.intersection(reopening.options)
        read = self._read_table() if rereads else None
        columns = read.columns if read else rows.columns
        complaints = job.settle(columns)
        earlier = self.renew_worker_init_data()
        if job.keep_sending(earlier):
            self.renew_worker_init_data()
        if self.format < _FORMAT:
            is_refilled, self.tolerated = earlier_runs.review_braces(earlier)
        else:
            is_refilled = columns != rows.columns and job.is_filled_otherwise(earlier)
        self._check(columns, complaints)
        known = set(rows.values)
        if read:
            rows.follow(columns, read.rows, job.packed["names"])
        failed = {number for number, succeeded in rows.done.items() if not succeeded}
        if is_refilled and rows.done:
            print("the rows ran with braces filled in otherwise, so all run again", file=sys.stderr)
        outdated = self._rows_with_changed_files() - failed
        rows.forget_outcomes(list(rows.done) if is_refilled else failed | outdated)
        self._confirm_changes(earlier, reopening)
        self._renew_tasks(failed, keeps_any=earlier == job.packed)
        counts = {
            "failed": len(failed),
            "new or changed": len(rows.values.keys() - known | outdated),
        }
        counts |= {"no longer in the table": len(known - rows.values.keys())}
        if told := [f"{count:,} {what}" for what, count in counts.items() if count]:
            left = f"{len(rows.values) - len(rows.done):,} to run"
            print(f"rows of {self.given.table}: {', '.join(told)}; {left}", file=sys.stderr)

    def _rows_with_changed_files(self) -> set[int]:
        """One that is gone may only be out of this machine's sight."""
        return {
            number
            for number, outcome in self.rows.outcomes().items()
            for path, digest in (outcome.files or {}).items()
            if self.job.digest_now(path) not in (digest, "")
        }

    def _take_over_first_format(self, reopening: Reopening) -> None:
        """It stored only the rows' numbers."""
        path, outcomes = self.given.table, dict(self.recorded("rows"))
        if os.path.abspath(path) not in reopening.inputs and "--decimal" not in reopening.options:
            succeeded = {number for number, cells in outcomes.items() if cells[0] == "ok"}
            left_out = earlier_runs.take_rows_from_table(self.rows, succeeded, self.given, self.job)
            report_left_out(path, left_out)
            self.left_out = left_out
        elif not earlier_runs.take_rows_from_results(self.rows, outcomes, self.results.file):
            raise mwpy.UsageError(
                f"an earlier release began this run, and {self.results.file} does not show what "
                f"its rows ran with. Resume once with {path} and the options as they were, and "
                "then change them"
            )
        for number in outcomes.keys() - self.rows.values.keys():
            self.record("rows", [number, None])
        self.rows = Rows(self, self.rows.columns)

    def _confirm_changes(self, earlier: Mapping[str, Any], reopening: Reopening) -> None:
        # Earlier releases sent no linked or empty folders.
        differences = self.job.differences(earlier, with_new=self.format == _FORMAT)
        for at, (path, digest) in self.job.files_in_place().items():
            if self.in_place.get(at, digest) != digest:
                differences.append(f"the file {path}")
            if at in self.in_place or at == 0:  # One that was not there may be an output.
                self.in_place[at] = digest
        if differences and (kept := len(self.rows.done)):
            effect = (
                f"The rows that succeeded ({kept:,}) then keep their results, "
                f"and the others ({len(self.rows.values) - kept:,}) run."
            )
            reopening.confirm(differences, effect)

    def _renew_tasks(self, failed: set[int], *, keeps_any: bool) -> None:
        """A task stays if it can, since a worker that outlived the last master may have it."""
        rows = self.rows
        waiting = {task.number for task in self.iterate_open_tasks()}
        self.dropped = waiting - rows.values.keys() if keeps_any else waiting
        if self.dropped:
            self.reorder_tasks()
            self.delete_tasks_worse_than(0)
        waiting, self.dropped = waiting - self.dropped, set()
        needed = [n for n in rows.values if n not in rows.done and n not in waiting]
        for task in self._tasks(sorted(needed, key=failed.__contains__)):
            self._add(task)

    def _add(self, task: Row) -> None:
        self.add_task(task, **self.resources)

    def _tasks(self, numbers: Iterable[int]) -> Iterator[Row]:
        read = self.rows.reader(self.job.packed["names"])
        return (Row(number, read(self.rows.values[number])) for number in numbers)

    def _write(self) -> dict[str, int]:
        if self.given.output and self.stop_reason != "error":  # Or the rows may not be committed.
            self.results.tidy(self.rows)
        return dict(self.results.write(self.rows, self.given.column, self.job.packed))

    def _read_table(self) -> table.Parameters:
        given, found = self.given, self.job.placeholders
        options: Any = {"all_rows": given.all_rows, "possible": found.names(Claim.STRONG)}
        read = table.read_parameters(given.table, found.names(), given.decimal, **options)
        self.left_out = read.left_out
        report_left_out(given.table, read.left_out)
        return read

    def _check(self, columns: list[str], complaints: list[Complaint]) -> None:
        for complaint in complaints:
            if complaint.braces not in self.tolerated:
                raise mwpy.UsageError(f"{complaint.cause}; {complaint.way}")
        names = [*columns, *(figure.name for figure in self.given.column)]
        for name in names[len(columns) :]:
            if names.count(name) > 1:
                way = f"choose another name, as in --column {name}_found={name}"
                raise mwpy.UsageError(f"the results would have two columns named {name}; {way}")

    def _check_destinations(self) -> None:
        file = self.results.file
        if file.is_dir() or not os.access(file.parent, os.W_OK):
            raise mwpy.UsageError(f"cannot write {file}")
        if file.exists() and any(map(file.samefile, [self.given.table, *self.job.named])):
            raise mwpy.UsageError(f"the results would overwrite the input {file}")
        if self.given.output and not self.resumed and self.results.folders():
            raise mwpy.UsageError(
                f"{self.run_dir / 'rows'} holds outputs of another run; move it, "
                "or choose another run directory"
            )
