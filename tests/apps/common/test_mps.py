import re
from math import inf

import pytest

from tests.apps.common.programs import columns_of, edited, meaning, read, refusal, rows_of

MPS = """\
NAME plan
ROWS
 N cost
 L cap
COLUMNS
 x cost 1 cap 2
 y cap 3
RHS
 rhs cap 5
BOUNDS
 UP bnd y 4
ENDATA
"""
MEANING = False, 0, {"x": (1, 0, inf, False), "y": (0, 0, 4, False)}, [(-inf, {"x": 2, "y": 3}, 5)]
MARKED = edited(MPS, " x cost 1 cap 2\n", " m 'MARKER' 'INTORG'\n x cost 1\n m 'MARKER' 'INTEND'\n")
FIXED = """\
NAME          two words
OBJNAME
    the cost
ROWS
 N  spare
 N  the cost
 L  cap 1
COLUMNS
    MARK 1    'MARKER'                 'INTORG'
    x 1       the cost            1.   cap 1     2.00000000000e+00
    MARK 2    'MARKER'                 'INTEND'
RHS
              cap 1                5   $ A remark.
BOUNDS
 UP my set    x 1                  4
ENDATA
"""


def with_bounds(text, lines):
    return edited(text, "ENDATA", "".join(f" {line}\n" for line in lines.split(";")) + "ENDATA")


@pytest.mark.parametrize(
    "text",
    [
        MPS,
        MPS.lower(),
        MPS.replace("\n ", "\n"),
        MPS.replace("\n ", "\n").replace("rhs", "RHS").replace("cost", "NAME"),
        "  " + MPS.replace("NAME plan", "NAME a long plan").replace("\n", "\n  "),
        MPS.replace("NAME plan\n", "").replace(" rhs", "").replace(" bnd", ""),
        MPS.replace("\n", "\n* A remark.\n  * 1 2\n\n") + "\x1a",
        MPS.replace(" 3\n", " 3 $ per day\n").replace(" 4\n", " 4 $remark\n"),
        MPS + "IMPORTANCES\nx 2\n",
        edited(MPS, "cap 5", "cap 0.5D+01"),
        edited(MPS, " y cap 3", " x cap 2.0 cost 1\n y cap 3 cap 3"),
        edited(MPS, "cap 5", "cap 5 cap 5.0\nRHS\n rhs cap 5"),
        edited(MPS, " L cap", " N spare\n L cap").replace("cap 3", "cap 3 spare 9"),
        edited(MPS, " L cap", "LAZYCONS 2\n L cap"),
        edited(MPS, " L cap", "USERCUTS\n L cap"),
        edited(MPS, "ENDATA", "RANGES\nENDATA"),
        with_bounds(MPS, "UP bnd y 4.0;UP bnd x 1e30;PL bnd x"),
    ],
    ids=lambda _: "",
)
def test_each_way_of_writing_it_gives_the_same_program(text):
    assert meaning(read("a.mps", text)) == MEANING


@pytest.mark.parametrize(
    "name", ["name", "RHS", "ROWS", "ENDATA", "MARKER", "SOS", "UP", "7", "$y", "*y", "y[0,'é']"]
)
def test_a_column_or_a_row_may_have_any_name(name):
    program = read("a.mps", MPS.replace(" y ", f" {name} ").replace("cap", name))
    assert (program.row_names, program.upper[1]) == ([name], 4)
    assert rows_of(program) == [(-inf, {"x": 2, name: 3}, 5)]


def test_names_may_have_blanks_in_the_fixed_form():
    program = read("a.mps", FIXED)
    assert meaning(program) == (False, 0, {"x 1": (1, 0, 4, True)}, [(-inf, {"x 1": 2}, 5)])
    misspelt = edited(FIXED, "set    x 1", "set    x 2")
    assert refusal("a.mps", misspelt) == "15: there is no column named 'x 2'"
    assert "15: a name has a blank" in refusal("a.mps", edited(FIXED, "set    x", "set x"))


@pytest.mark.parametrize(
    "sense", ["OBJSENSE MAX", "OBJSENSE MAXIMIZE", "OBJSENSE\n    MAX", "objsense\nmaximize"]
)
@pytest.mark.parametrize("before", ["NAME", "ROWS", "ENDATA"])
def test_the_sense_may_be_on_one_line_or_two(sense, before):
    assert read("a.mps", "*SENSE:Maximize\n" + edited(MPS, before, f"{sense}\n{before}")).maximize


@pytest.mark.parametrize(
    ("kind", "span", "limits"),
    [
        ("L", "0.1", (0.2, 0.3)),
        ("L", "-0.1", (0.2, 0.3)),
        ("G", "-0.6", (0.3, 0.9)),
        ("E", "0.6", (0.3, 0.9)),
        ("E", "-0.1", (0.2, 0.3)),
        ("E", "0", (0.3, 0.3)),
        ("L", "1e30", (-inf, 0.3)),
    ],
)
def test_a_range_is_added_in_decimal(kind, span, limits):
    text = edited(MPS, " L", f" {kind}").replace("cap 5", f"cap 0.3\nRANGES\n rng cap {span}")
    program = read("a.mps", text)
    assert (rows_of(program)[0][::2], program.digits) == (limits, {})


@pytest.mark.parametrize(
    ("text", "lines", "expected"),
    [
        (MARKED, "", (0, 1, True)),
        (MARKED, "LO bnd x 0", (0, inf, True)),
        (MARKED, "MI bnd x", (-inf, inf, True)),
        (MARKED, "LO bnd x 2;SC bnd x 9", (2, 9, True)),
        (MARKED, "LO bnd x 1.0000000001;UP bnd x 2.9999999999", (1, 3, True)),
        (MARKED, "LO bnd x 1.0000001;UP bnd x 2.9999999", (2, 2, True)),
        (MARKED, "LO bnd x 0.30000000000000001;UP bnd x 2.9999999999999997", (1, 3, True)),
        (MPS, "UP bnd x -2;LO bnd x -5", (-5, -2, False)),
        (MPS, "MI bnd x;UP bnd x -2", (-inf, -2, False)),
        (MPS, "UP bnd x 0", (0, 0, False)),
        (MPS, "FR bnd x 0", (-inf, inf, False)),
        (MPS, "BV x 1", (0, 1, True)),
        (MPS, "FX bnd x 1;BV bnd x", (1, 1, True)),
        (MPS, "LI bnd x -10E20;UI bnd x 10E20", (-inf, inf, True)),
        (MPS, "LO bnd x 2;SI bnd x 9", (2, 9, True)),
    ],
    ids=lambda value: value if len(value) < 60 else "",
)
def test_bounds(text, lines, expected):
    assert columns_of(read("a.mps", with_bounds(text, lines)))["x"][1:] == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("NAME", "A title\nNAME", "1: expected a section's name"),
        ("NAME", "*SENSE:Maximize\nNAME", r"1: \*SENSE.* add the line OBJSENSE MAX"),
        ("ROWS", "OBJSENSE\nROWS", "2: OBJSENSE has no value"),
        ("ROWS", "OBJSENSE MAXX\nROWS", "2: expected MIN or MAX"),
        ("ROWS", "OBJSENSE MAX\nOBJSENSE MIN\nROWS", "3: .* another value, from line 2"),
        ("ROWS", "OBJNAME cap\nROWS", "2: OBJNAME must name a row of type N"),
        ("ENDATA", "OBJNAME cost\nENDATA", "12: OBJNAME must come before COLUMNS"),
        ("N cost", "N cost 2 1 0 0", "3: several objectives"),
        ("L cap", "L cap\n G cap", "5: the row cap is declared twice"),
        ("L cap", "X cap", "4: expected a row's type"),
        ("cap 2", "cap 2 cap 2", "6: expected a column, and then"),
        ("cap 3", "cpa 3", "7: there is no row named 'cpa'"),
        ("cap 3", "cap 3 $cpa 1", r"7: there is no row named '\$cpa'"),
        ("cap 3", "cap 3,5", "7: .* '3,5'; write a decimal point"),
        ("cap 3", "cap 1_000", "7: expected a number"),
        ("cap 3", "cap 1e-400", "7: 1e-400 is too small"),
        ("cap 3", "cap 1e15", "7: 1e15 is too large"),
        ("cap 3", "cap 3 cap 3.00000000000000001", "7: .* another value, from line 7"),
        ("cap 3", "cap 3\n x cost 1", "8: the column x is split"),
        (" y cap", " S1 s 'MARKER' 'SOSORG'\n y cap", "7: SOS constraints"),
        ("cap 5", "cap 5\n rhs cap 6", "10: .* another value, from line 9"),
        ("cap 5", "cap -1e30", "9: the row cap cannot have an infinite"),
        ("cap 5", "cap 5\nRANGES\n a cap 1\n b cap 2", "12: a second set of RANGES"),
        ("cap 5", "cap 5\nRANGES\n a cost 1", "11: the row cost is of type N"),
        ("BOUNDS", "BOUND", "10: the section 'BOUND' is not supported"),
        ("y 4", "y", "11: expected a number, found 'y'"),
        ("y 4", "y 4\n FR bnd y", "12: .* another value, from line 11"),
        ("y 4", "y 4\n BV bnd y", "12: .* another value, from line 11"),
        ("UP bnd y 4", "UI bnd y -4", "11: solvers differ on a negative upper bound"),
        ("UP bnd y 4", "LO bnd y 1e30", "11: a bound of type LO cannot be inf"),
        ("ENDATA", "QCMATRIX cap\n x x 1\nENDATA", "12: .* quadratic terms"),
        ("ENDATA", "SOS\n S1 s\n x 1\nENDATA", "12: .* SOS constraints"),
        ("ENDATA", "INDICATORS\n IF cap y 1\nENDATA", "12: .* indicator constraints"),
        ("ENDATA", "ENDATA\n UP bnd x 1", "13: 'UP bnd x 1' follows ENDATA"),
        ("ENDATA", "", "12: the file ends without ENDATA"),
    ],
)
def test_what_is_unclear_or_unsupported_is_refused_with_its_line(old, new, message):
    assert re.match(message, refusal("a.mps", edited(MPS, old, new)))
