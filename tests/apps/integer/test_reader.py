import gzip
from pathlib import Path

import pytest
from scipy import optimize, sparse

from mwpy_apps.integer.reader import BadInstance, read_program
from mwpy_apps.symmetric.reader import read_binary_program

FILES = Path(__file__).parent / "files"
MPS = """\
NAME plan
ROWS
 N profit
 L hours
COLUMNS
 MARKER 'MARKER' 'INTORG'
 chairs profit 1 hours 1
 MARKER 'MARKER' 'INTEND'
 wood profit 2.5 hours 3
RHS
 RHS hours 5 profit -7
BOUNDS
 UP BND chairs 4.5
ENDATA
"""
LP = """\
minimize
 profit: chairs + 2.5 wood + 7
subject to
 hours: chairs + 3 wood <= 5
bounds
 chairs <= 4.5
general
 chairs
end
"""


def read(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_program(folder / name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.mps", MPS),
        ("A.MPS", MPS.replace("\n", "\r\n")),
        ("a.v2.mps", "\ufeff" + MPS.replace(" 1 ", "\t1\t").rstrip()),
        ("a.mps", b"* Caf\xe9\n" + MPS.encode()),
        ("a.mps", MPS.replace("wood ", "wood\xa0")),
        ("a.mps.gz", gzip.compress(MPS.encode(), mtime=0)),
        ("a.lp", "\ufeff" + LP.replace("\n", "\r")),
        ("a.lp", LP.replace("3 wood", "wood + 2 wood")),
        ("a.lp", LP.replace("<= 5", "+ 1 <= 6")),
        ("a.lp.GZ", gzip.compress(LP.encode(), mtime=0)),
    ],
)
def test_every_spelling_gives_the_same_model(tmp_path, name, content):
    model, names, maximize, row_names = read(tmp_path, name, content)
    assert row_names == ["hours"]
    assert (names, maximize, model.offset) == (["chairs", "wood"], False, 7)
    assert [list(part) for part in (model.cost, model.values, model.kinds, model.row_upper)] == [
        [1, 2.5],
        [1, 3],
        [1, 0],
        [5],
    ]
    assert model.upper[0] == 4


def test_a_maximum_becomes_a_minimum(tmp_path):
    model, _, maximize, _ = read(tmp_path, "a.mps", MPS.replace("ROWS", "OBJSENSE MAX\nROWS"))
    assert (maximize, list(model.cost), model.offset) == (True, [-1, -2.5], -7)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", MPS, "the name must end in .mps"),
        ("a.mps", MPS.encode("utf-16"), "not UTF-8"),
        ("a.mps", gzip.compress(MPS.encode(), mtime=0), "must end in .gz"),
        ("a.mps.gz", gzip.compress(MPS.encode(), mtime=0)[:-20], "cannot read"),
        ("a.mps", MPS.replace("ENDATA", ""), "ends without ENDATA"),
        ("a.mps", MPS.replace("2.5", "2,5"), "2,5"),
        ("a.mps", MPS.replace("hours 3", "huors 3"), "huors"),
        ("a.mps", MPS.replace("2.5", "1e30"), "line 9: 1e30 is too large"),
        ("a.mps", MPS.replace("RHS\n", " chairs hours 2\nRHS\n"), "same name"),
        ("a.mps", "*SENSE:Maximize\n" + MPS, "OBJSENSE MAX"),
        ("a.lp", "", "no variables"),
        ("a.lp", LP.replace("2.5", "2,5"), "line 2"),
        ("a.lp", LP.replace("+ 7", "+ [ wood ^ 2 ] / 2"), "quadratic"),
        ("a.lp", LP.replace("general", " wood >= 1\nsemi\n wood\ngeneral"), "wood is semicont"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, cause):
    with pytest.raises(BadInstance, match=cause) as raised:
        read(tmp_path, name, content)
    assert name in str(raised.value)
    assert "\n" not in str(raised.value)


def optimum(instance):
    model = instance.model
    matrix = sparse.csr_array((model.values, model.columns, model.starts))
    matrix.resize(model.height, model.width)
    least = optimize.milp(
        model.cost,
        integrality=model.kinds,
        bounds=(model.lower, model.upper),
        constraints=(matrix, model.row_lower, model.row_upper),
    ).fun
    return pytest.approx(-least if instance.maximize else least)


@pytest.mark.parametrize(
    ("reader", "name", "names", "expected"),
    [
        (read_program, "sense-one-line.mps", ["x", "y"], 3),
        (read_binary_program, "sense-one-line.mps", ["x", "y"], 3),
        (read_program, "objname.mps", ["x", "y"], 12),
        (read_program, "column-called-name.mps", ["y", "name"], -12),
        (read_program, "semi-integer.mps", ["x"], 4),
        (read_program, "bracket-names.lp", ["x[0]", "x[1]"], 3),
    ],
)
def test_a_file_has_its_known_optimum(reader, name, names, expected):
    instance = reader(FILES / name)
    assert (instance.names, optimum(instance)) == (names, expected)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("negative-upper.mps", "line 11: solvers differ on a negative upper bound"),
        ("second-rhs.mps", "line 13: a second set of RHS"),
        ("second-bounds.mps", "line 14: a second set of BOUNDS"),
        ("misspelt-bound.mps", "line 13: there is no column named 'chiars'"),
    ],
)
def test_a_file_with_no_one_meaning_is_refused(name, cause):
    with pytest.raises(BadInstance, match=f"{name}, {cause}"):
        read_program(FILES / name)


def test_tiny_coefficients_are_kept_and_zeros_are_not(tmp_path):
    assert list(read_program(FILES / "tiny-coefficient.lp").model.values) == [1e-9]
    model = read(tmp_path, "a.lp", "min\n x\nst\n 0 x + y - y + 1e-300 z >= 1\nend").model
    assert (list(model.columns), list(model.values)) == ([2], [1e-300])


def test_names_that_differ_in_bytes_of_another_encoding_stay_apart(tmp_path):
    text = "min \\ Caf\xe9\n x\xe4 + x\xf6\nst\nend"
    assert read(tmp_path, "a.lp", text.encode("latin-1")).names == [r"x\xe4", r"x\xf6"]


def test_long_numbers_keep_their_digits_in_the_final_model(tmp_path):
    tail = "0" * 20 + "1"
    text = (
        f"max\n 1.{tail} x + 2.{tail}\nst\n c: 0 x + 3.{tail} n + 1e-30 <= 4\nbounds\n"
        f" 5.{tail} <= x <= 6.{tail}\n n <= 9007199254740993.5\ngeneral\n n\nsemi\n x\nend"
    )
    instance = read(tmp_path, "a.lp", text)
    assert instance.row_names == ["c", "lower bound of x", "upper bound of x"]
    assert list(instance.model.values) == [3, 1, -5, 1, -6]
    assert instance.model.digits == {
        "cost 0": f"-1.{tail}",
        "offset 0": f"-2.{tail}",
        "upper 0": f"6.{tail}",
        "upper 1": "9007199254740993",
        "row_upper 0": "3." + "9" * 30,
        "values 0": f"3.{tail}",
        "values 2": f"-5.{tail}",
        "values 4": f"-6.{tail}",
    }
