import re
from pathlib import Path

import highspy
import pytest

import mwpy
from tests.apps.stochastic.models import (
    NEWSVENDOR_CORE,
    NEWSVENDOR_TIME,
    newsvendor,
    random_model,
    run,
    write_files,
)
from tests.apps.stochastic.pool import Pool

DEMANDS, OPTIMUM = [10, 20, 30, 40], -37.5


def edit(suffix, old, new):
    path = Path(f"model.{suffix}")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def optimum(*argv):
    result = Pool(*argv).finish()
    assert result["status"] == "optimal"
    return pytest.approx(result["objective"])


@pytest.mark.parametrize(
    "save",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b" ", b"\t").replace(b"\n", b" \n\n"),
        lambda text: b"* caf\xe9\n" + text.rstrip(),
        bytes.lower,
    ],
)
def test_files_read_the_same_however_they_are_saved(save):
    newsvendor(DEMANDS)
    for path in Path().glob("model.*"):
        path.write_bytes(save(path.read_bytes()))
    assert optimum("model.cor") == OPTIMUM


@pytest.mark.parametrize(
    ("suffix", "old", "new", "expected"),
    [
        ("cor", "COST -3", "COST -0.3D+01", OPTIMUM),
        ("cor", " RHS DEMAND 5", " RHS COST -100", OPTIMUM + 100),
        ("cor", " G LEAST", " N UNUSED\n G LEAST", OPTIMUM),
        ("cor", "ENDATA", "BOUNDS\n UP ORDER 10\n UP SELL 1e30\nENDATA", -20),
        ("cor", "ROWS", "OBJNAME COST\nROWS\n N UNUSED", OPTIMUM),
        ("tim", "ORDER LEAST", "ORDER COST", OPTIMUM),
        ("tim", "ENDATA", " SELL STOCK T2\nROWS\n STOCK T2\nENDATA", OPTIMUM),
        ("sto", "ENDATA", "BLOCKS\n BL B T2 1\n SELL COST -6 COST -6\n SELL COST -6\nENDATA", -110),
        (
            "tim",
            " ORDER LEAST T1\n SELL STOCK T2",
            " T1\n T2\nROWS\n LEAST T1\n STOCK T2\n DEMAND T2\nCOLUMNS\n SELL T2\n ORDER T1",
            OPTIMUM,
        ),
        ("sto", "STOCH NEWS", "NAME", OPTIMUM),
        ("sto", "DISCRETE", "DISCRETE ADD", OPTIMUM - 10),
        ("sto", "DISCRETE", "DISCRETE MULTIPLY", OPTIMUM * 5),
        ("sto", "40 0.25", "40 0.249", 30 - 3 * (15 + 0.249 * 30)),
        ("sto", "40 0.25", "40 0.25\n RHS DEMAND -1 0", OPTIMUM),
        ("sto", "ENDATA", " SELL COST -6 T1 1\nENDATA", -110),
        ("sto", "ENDATA", "BLOCKS DISCRETE\n BL B T2 1\n FX BND SELL 10\nENDATA", -20),
    ],
)
def test_the_formats_habits(suffix, old, new, expected):
    newsvendor(DEMANDS)
    edit(suffix, old, new)
    assert optimum("model.cor") == expected


def test_the_files_are_found_from_any_of_them_or_named():
    newsvendor(DEMANDS)
    for old, new in ("cor", "core"), ("tim", "TIME"), ("sto", "stoch"):
        Path(f"model.{old}").rename(f"model.{new}")
    assert optimum("model.core") == optimum("model.stoch").expected == OPTIMUM
    Path("model.stoch").rename("other.sto")
    with pytest.raises(mwpy.UsageError, match=r"no stoch file beside it; expected model\.sto"):
        Pool("model.core")
    assert optimum("model.core", "--stoch-file", "other.sto") == OPTIMUM


@pytest.mark.parametrize(
    ("suffix", "old", "new", "message"),
    [
        ("cor", " SELL COST", " M 'MARKER' 'INTORG'\n SELL COST", "10: integer variables"),
        ("cor", "ENDATA", "BOUNDS\n BV BND SELL\nENDATA", "15: binary variables (BV)"),
        ("cor", "ENDATA", "QUADOBJ\nENDATA", "14: the section 'QUADOBJ' is not supported"),
        ("cor", "ENDATA", "BOUNDS\n UP BND SELL -1\nENDATA", "15: solvers differ"),
        ("cor", "ENDATA", "", "14: the file ends without ENDATA"),
        ("cor", "COST -3", "COST -3,5", "10: expected a number, found '-3,5'"),
        ("cor", "COST -3", "COST nan", "10: expected a number"),
        ("cor", "COST -3", "COST 1e400", "10: 1e400 is too large"),
        (
            "cor",
            "SELL DEMAND ",
            "SELL STOCK 2",
            "11: this entry already has another value, from line 10",
        ),
        ("cor", "SELL DEMAND", "SELL LEAST", "11: the column SELL of T2 is in a row of the earl"),
        ("cor", "NEWS", "N" * 20_000, "1: the line is longer than 10,000"),
        ("cor", "NEWS", "N\0E\0", "1: this is not UTF-8 text"),
        ("tim", "SELL", "BUY", "4: there is no column named 'BUY'"),
        ("tim", " SELL STOCK T2\n", "", "1: expected two periods or more"),
        ("tim", "ENDATA", "ROWS\n STOCK T1\nENDATA", "6: the row STOCK is already in T2"),
        ("sto", "ENDATA", "ENDATA\n RHS DEMAND 1 0", "8: 'RHS DEMAND 1 0' follows ENDATA"),
        ("sto", "ENDATA", " UP BND SELL -1 1\nENDATA", "7: solvers differ"),
        ("sto", "ENDATA", " UP A SELL 9 1\n LO B SELL 1 1\nENDATA", "8: a second set of BOUNDS"),
        (
            "sto",
            "ENDATA",
            "BLOCKS\n BL B T2 1\n SELL COST 1 COST 2\nENDATA",
            "9: this entry has two",
        ),
        ("sto", "DISCRETE", "NORMAL", "2: the distribution NORMAL is not supported"),
        ("sto", "INDEP", "CHANCE", "2: the section 'CHANCE' is not supported"),
        ("sto", "40 0.25", "40 0.5", "3: the probabilities that start here sum to 1.25"),
        ("sto", "40 0.25", "40 -0.25", "6: a probability is from 0 to 1"),
        ("sto", "40 0.25", "40 T3 0.25", "6: there is no period named 'T3'"),
        ("sto", "DEMAND 40", "SUPPLY 40", "6: there is no row named 'SUPPLY'"),
        ("sto", "ENDATA", " RHS LEAST 1 .5\n RHS LEAST 2 .5\nENDATA", "7: the first period cannot"),
        ("sto", "ENDATA", " RHS LEAST 1 T2 1\nENDATA", "7: this entry is needed in T1"),
        ("sto", "ENDATA", "BLOCKS\n BL B T2 1\n RHS DEMAND 1\nENDATA", "9: this entry is already"),
        ("sto", "ENDATA", "SCENARIOS\n SC A B 1 T2\nENDATA", "8: the parent 'B' is neither"),
        ("sto", "ENDATA", "SCENARIOS\n SC A ROOT 1 T2\nENDATA", "7: SCENARIOS together with"),
    ],
    ids=lambda value: value[:12],
)
def test_what_cannot_be_used_is_refused_with_its_file_and_line(suffix, old, new, message):
    newsvendor(DEMANDS)
    edit(suffix, old, new)
    with pytest.raises(mwpy.UsageError, match=re.escape(f"model.{suffix}, line {message}")):
        Pool("model.cor")


def test_an_entry_may_be_repeated_with_the_same_value():
    assert optimum(Path(__file__).parent / "files" / "repeated-rhs.cor") == 6


def test_a_misspelt_column_is_no_right_hand_side_where_the_core_names_none():
    newsvendor(DEMANDS)
    edit("cor", " RHS DEMAND 5", " DEMAND 5")
    assert optimum("model.cor") == OPTIMUM
    edit("sto", "ENDATA", " SLEL STOCK 2 1\nENDATA")
    with pytest.raises(mwpy.UsageError, match="line 7: there is no column named 'SLEL'"):
        Pool("model.cor")


def test_a_scenario_that_branches_in_the_first_period_may_set_it_for_all():
    stoch = (
        "SCENARIOS\n SC A 'ROOT' 0.5 T1\n RHS LEAST 30 DEMAND 10\n SC B A 0.5 T2\n RHS DEMAND 20\n"
    )
    assert optimum(write_files(NEWSVENDOR_CORE, NEWSVENDOR_TIME, stoch)) == -15


def read_back(path):
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.readModel(path)
    highs.run()
    return highs


@pytest.mark.parametrize("section", ["INDEP", "BLOCKS", "SCENARIOS"])
def test_the_exported_extensive_form_has_the_optimum(section):
    for seed in range(4):
        model = random_model(seed, 3, section, recourse=1, boxed=1, fan=2)
        Pool(model.write(), "--write-mps", "whole.mps")
        highs, (status, expected) = read_back("whole.mps"), model.solve()
        assert highs.getModelStatus().name.lower() == f"k{status}"
        assert expected is None or highs.getObjectiveValue() == pytest.approx(expected)


def test_an_exported_sample_is_the_first_that_would_be_solved():
    argv = newsvendor(range(100)), "--samples", 7, "--seed", 5
    assert run(*argv, "--write-mps", "sample.mps").result["written"] == "sample.mps"
    highs = read_back("sample.mps")
    assert highs.getLp().col_names_[:3] == ["ORDER", "SELL@0", "SELL@1"]
    solved = Pool(*argv, "--replications", 1).finish()
    assert highs.getObjectiveValue() == pytest.approx(solved["objective"])


def test_an_export_is_refused_if_it_cannot_or_should_not_be_written(monkeypatch):
    Path(newsvendor(DEMANDS)).rename("model.mps")
    for path, message in ("model.mps", "would overwrite"), ("no/such.mps", "cannot write"):
        with pytest.raises(mwpy.UsageError, match=message):
            Pool("model.mps", "--write-mps", path)
    monkeypatch.setattr("mwpy_apps.stochastic.extensive.MAX_SIZE", 10)
    with pytest.raises(mwpy.UsageError, match="--write-mps takes 10"):
        Pool("model.mps", "--write-mps", "whole.mps")
