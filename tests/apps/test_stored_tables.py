"""Runs that an earlier release stopped, on tables that are now doubted or read differently."""

import csv
import shutil
from pathlib import Path

import pytest

import mwpy
from mwpy.search import SearchMaster
from tests.apps.test_stored_runs import STORED, resumed

OPTIMUM = 6363854  # Of the 18 items, by trying every subset.


def rows_of(path, *columns):
    with open(path, newline="") as lines:
        return [tuple(row[column] for column in columns) for row in csv.DictReader(lines)]


def test_a_sweep_whose_table_is_doubted_goes_on(capsys):
    resumed("sweep-1-doubted")
    assert rows_of("r.csv", "n", "stdout") == [(n, n) for n in "1236"]
    assert "line 5: this looks like a row of totals" in capsys.readouterr().err


@pytest.mark.parametrize("stops_again", [False, True])
def test_a_sweep_keeps_its_finished_rows_and_runs_the_rest_as_now_read(stops_again):
    shutil.copytree(STORED / "sweep-1-misread", ".", dirs_exist_ok=True)
    if stops_again:
        assert mwpy.resume("run", time_limit=1e-6).status == "stopped"
    outcome = mwpy.resume("run")
    assert (outcome.stats.tasks_completed, outcome.result["lines_left_out"]) == (7, [8])
    rates = {1: "'---", 2: "2,5", 3: "auto", 4: "4", 5: "7.5", 6: "9", 8: "2.5"}
    expected = [(str(row), rate, rate) for row, rate in rates.items()]
    assert rows_of("r.csv", "row", "rate", "stdout") == expected


def test_a_knapsack_that_took_subtotals_for_items_searches_again():
    result = resumed("knapsack-1-misread")
    rows = rows_of("items.csv", "name", "profit")
    profits = [int(profit) for name, profit in rows if name == "item"]
    assert (result["status"], result["objective"]) == ("optimal", OPTIMUM)
    assert sum(profits[item] for item in result["solution"]) == OPTIMUM


def test_a_knapsack_keeps_its_search_if_the_doubtful_row_is_too_heavy_to_matter(monkeypatch):
    monkeypatch.delattr(SearchMaster, "restart_search")
    result = resumed("knapsack-1-heavy-total")
    assert (result["status"], result["objective"]) == ("optimal", OPTIMUM)


def test_a_knapsack_whose_answer_may_hang_on_a_doubtful_row_is_refused():
    shutil.copytree(STORED / "knapsack-1-ambiguous", ".", dirs_exist_ok=True)
    with pytest.raises(mwpy.UsageError, match=r"line 11: this looks like .* start the run again"):
        mwpy.resume("run")
    for name in "run/checkpoint.sqlite", "run/run.json":
        assert Path(name).read_bytes() == (STORED / "knapsack-1-ambiguous" / name).read_bytes()
