import re
from math import inf

import pytest

from tests.apps.common.programs import columns_of, edited, meaning, read, refusal, rows_of

LP = """\
minimize
 cost: chairs
subject to
 cap: 2 chairs + 3 y <= 5
bounds
 y <= 4
general
 chairs
end
"""
COLUMNS = {"chairs": (1, 0, inf, True), "y": (0, 0, 4, False)}
GUROBI = "\\ LP format - for model browsing. Use MPS format to capture full model detail.\n"
PULP = "\\* plan *\\\n"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("minimize\n cost:", "\\ A remark.\nMIN"),
        ("subject to\n", "s.t."),
        ("subject to", "Such That \\ A remark."),
        ("subject to", "st\nLazy Constraints 2"),
        ("subject to", "st\nUser Cuts"),
        ("cap: 2 chairs + 3 y <= 5", "cap-1 :2chairs+3y=<5"),
        ("cap: 2 chairs + 3 y <= 5", "bounds:\n+2.0 chairs\n- -3\ny\n<\n+5"),
        ("cap: 2 chairs + 3 y <= 5", "0.1 + 2 * chairs + 3 y + 0.2 <= 5.3"),
        ("3 y", "0.1 y + 2.7 y + 0.2 y + 0 chairs"),
        ("y <= 4", "4 >= y"),
        ("y <= 4", "y free\n 0 <= y <= 4\n chairs <= +INFINITY"),
        ("general\n", "Integers"),
        ("end", "bin\nsemi-continuous\nsos\nEnd\n\\ A remark."),
    ],
)
def test_each_way_of_writing_it_gives_the_same_program(old, new):
    program = read("a.lp", edited(LP, old, new))
    assert meaning(program) == (False, 0, COLUMNS, [(-inf, {"chairs": 2, "y": 3}, 5)])
    assert not program.digits


@pytest.mark.parametrize(
    ("top", "name"),
    [
        *(("", name) for name in ["x[0]", "x[0,-1]", "x[a:b]", "x(c-d)#1", "x_('a',_2)", "é.1"]),
        *(("", name) for name in ["e1", "inflow", "inf", "free", "end", "bin", "st", "max"]),
        *((GUROBI, name) for name in ["n-1", "a+b", "2x", "y-1", "end", "x[8:30]"]),
    ],
)
def test_names_are_as_written(top, name):
    text = edited(LP, "y <= 4", "y <= 4\n chairs <= 7").replace("chairs", name)
    assert columns_of(read("a.lp", top + text)) == {name: (1, 0, 7, True), "y": COLUMNS["y"]}


def test_a_file_as_gurobi_writes_it():
    text = GUROBI + (
        "Maximize\n  x[New-York,-1] + 0 spare - n-1\n   + 7 Constant\nSubject To\n"
        " r[0]: - 2 b + n-1 >= -3\n empty: <= 1\n free: b <= 1e+100\nBounds\n"
        " -infinity <= n-1 <= -2\n -3 <= b <= 5\n Constant = 1\nBinaries\n b spare\nEnd\n"
    )
    program = read("a.lp", text)
    assert columns_of(program) == {
        "x[New-York,-1]": (1, 0, inf, False),
        "spare": (0, 0, 1, True),
        "n-1": (-1, -inf, -2, False),
        "Constant": (7, 1, 1, False),
        "b": (0, 0, 1, True),
    }
    assert rows_of(program) == [
        (-3, {"b": -2, "n-1": 1}, inf),
        (-inf, {}, 1),
        (-inf, {"b": 1}, inf),
    ]
    assert "4: 'b+spare' would be one name" in refusal("a.lp", edited(text, "+ 7", "+ b+spare + 7"))


def test_a_file_as_pulp_writes_it():
    text = PULP + (
        "Maximize\nOBJ: bin + end + chairs\nSubject To\n_C1: end\n - bin <= 1\nBounds\n"
        " 0 <= end <= 3\n spare <= 2\nGenerals\nend\nBinaries\nbin\nEnd\n"
    )
    assert columns_of(read("a.lp", text)) == {
        "bin": (1, 0, 1, True),
        "end": (1, 0, 3, True),
        "chairs": (1, 0, inf, False),
        "spare": (0, 0, 2, False),
    }
    assert "9: there is no variable named" in refusal("a.lp", edited(text, "spare", "chiars"))


def test_a_file_as_linopy_writes_it_may_have_variables_in_no_row():
    text = (
        "max\n\nobj:\n\n+1.0 x0\n\ns.t.\n\nc0:\n+1.0 x0\n<= 3.0\n\nbounds\n\n+0.0 <= x0 <= +4.0\n"
        "-inf <= x1 <= +inf\n\nbinary\n\nx2\n\ngeneral\n\nx1\nend\n"
    )
    expected = {"x0": (1, 0, 4, False), "x1": (0, -inf, inf, True), "x2": (0, 0, 1, True)}
    assert columns_of(read("a.lp", text)) == expected


def test_a_range_and_a_row_without_a_name():
    program = read("a.lp", edited(LP, "bounds", " 0.4 >= y + 0.1 >= -1\n 0 >= -1\nbounds"))
    assert rows_of(program)[1:] == [(-1.1, {"y": 1}, 0.3), (-1, {}, inf)]
    assert program.row_names == ["cap", "line 5", "line 6"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("minimize", "A title\nminimize", "1: expected Minimize or Maximize"),
        ("minimize", "Minimize multi-objectives", "1: there must be one objective"),
        ("subject to", "maximize\n y\nst", "3: there must be one objective"),
        ("subject to", "subjcet to", "3: expected .* or Subject To"),
        ("cost: chairs", "cost: chairs + [ y ^ 2 ] / 2", "2: quadratic terms"),
        ("3 y", "y * chairs", "4: .*quadratic terms"),
        ("3 y", "3,5 y", "4: write numbers with a decimal point"),
        ("3 y", "1e15 y", r"4: 1e\+15 is too large"),
        ("3 y", "1e-400 y", "4: 1e-400 is too small"),
        ("3 y", "y/3", "4: 'y/3' would be one name"),
        ("3 y", "3 (y + chairs)", r"4: expected .*found '\(y"),
        ("3 y", "3 y-a", "4: 'y-a' is a name to Gurobi"),
        ("2 chairs + 3 y", "y-1", "4: 'y-1' is a name to Gurobi"),
        ("+ 3 y", "\n 3 y", r"5: expected \+, -"),
        ("+ 3 y", "+ \N{MINUS SIGN}y", "4: expected a variable"),
        ("<= 5", "", r"4: expected \+, -, <=, >= or =, found nothing more"),
        ("<= 5", "<= y", "4: .*move the variables to the left"),
        ("<= 5", "<= 5 y\n + y >= 1", "4: expected the row to end"),
        ("<= 5", ">= 1e30", "4: no value can reach inf"),
        ("cap:", "cap: y = 1 ->", "4: indicator constraints"),
        ("bounds", " 5 >= y\n - chairs >= -3\nbounds", "5: put the variables on the left"),
        ("y <= 4", "y <= 4\n chiars <= 4", "7: there is no variable named 'chiars'"),
        ("y <= 4", "2 y <= 4", "6: .*a bound has no coefficient"),
        ("y <= 4", "1 <= y >= 4", "6: two bounds take two relations"),
        ("y <= 4", "y <= 4\n y free", "7: solvers differ on free"),
        ("end", "Binarys\n y\nend", "9: there is no variable named 'Binarys'"),
        ("end", "binary\n y\nend", "10: y is binary with bounds beyond 0 and 1"),
        ("end", "sos\n s: S1:: y:1 chairs:2\nend", "10: SOS constraints"),
        ("end", "General Constraints\n g: y = ABS ( chairs )\nend", "10: general constraints"),
        ("end", "st\n y >= 1\nend", "9: st must come once"),
        ("end", "end\n y >= 1", "10: 'y >= 1' follows END"),
        ("end", "", "8: the file ends without END"),
    ],
)
def test_what_is_unclear_or_unsupported_is_refused_with_its_line(old, new, message):
    assert re.match(message, refusal("a.lp", edited(LP, old, new)))


def test_a_word_that_may_be_a_section_or_a_variable_is_refused():
    text = edited(LP, "end", "bin\n y\nend").replace("chairs", "bin")
    assert refusal("a.lp", text).startswith("9: bin may be a section or the variable")


@pytest.mark.parametrize(("name", "slip"), [("make_chairs", "make_chiars"), ("x_1", "x1")])
def test_a_slip_in_a_line_added_to_a_generated_file_is_refused(name, slip):
    text = edited(LP, "general\n chairs", "general\n SLIP").replace("chairs", name)
    message = refusal("a.lp", PULP + text.replace("SLIP", slip))
    assert message.startswith(f"9: there is no variable named '{slip}'")


def test_an_unused_member_of_a_generated_family_is_read():
    text = edited(LP, "general\n chairs", "general\n chairs to_Austria")
    assert "to_Austria" in read("a.lp", PULP + text.replace("chairs", "to_Australia")).names


@pytest.mark.parametrize(
    ("old", "new"), [("t: chairs", "t: chairs;"), ("3 y <", "3 y!"), ("3 y", "3(y)")]
)
def test_punctuation_makes_no_new_variable(old, new):
    text = edited(LP, old, new).replace("cost:", "cost: y +")
    assert "would be one name" in refusal("a.lp", text)
