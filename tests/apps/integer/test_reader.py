import gzip

import pytest

from mwpy_apps.integer.reader import BadInstance, read_program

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
        ("a.lp.GZ", gzip.compress(LP.encode(), mtime=0)),
    ],
)
def test_every_spelling_gives_the_same_model(tmp_path, name, content):
    model, names, maximize = read(tmp_path, name, content)
    assert (names, maximize, model.offset) == (["chairs", "wood"], False, 7)
    assert [list(part) for part in (model.cost, model.values, model.kinds, model.row_upper)] == [
        [1, 2.5],
        [1, 3],
        [1, 0],
        [5],
    ]
    assert model.upper[0] == 4


def test_a_maximum_becomes_a_minimum(tmp_path):
    model, _, maximize = read(tmp_path, "a.mps", MPS.replace("ROWS", "OBJSENSE MAX\nROWS"))
    assert (maximize, list(model.cost), model.offset) == (True, [-1, -2.5], -7)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", MPS, "the name must end in .mps"),
        ("a.mps", MPS.encode("utf-16"), "not UTF-8"),
        ("a.mps", gzip.compress(MPS.encode(), mtime=0), "must end in .gz"),
        ("a.mps.gz", gzip.compress(MPS.encode(), mtime=0)[:-20], "cannot read"),
        ("a.mps", MPS.replace("ENDATA", ""), "ends before ENDATA"),
        ("a.mps", MPS.replace("2.5", "2,5"), "2,5"),
        ("a.mps", MPS.replace("hours 3", "huors 3"), "huors"),
        ("a.mps", MPS.replace("2.5", "1e30"), "1e20 or more"),
        ("a.mps", MPS.replace("RHS\n", " chairs hours 2\nRHS\n"), "same name"),
        ("a.mps", "*SENSE:Maximize\n" + MPS, "OBJSENSE MAX"),
        ("a.lp", "", "no variables"),
        ("a.lp", LP.replace("2.5", "2,5"), "line 2"),
        ("a.lp", LP.replace("<= 5", "+ 1 <= 5"), "line 4: a constant on the left"),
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
