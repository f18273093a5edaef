import io
from pathlib import Path

import numpy as np
import pytest

import mwpy
from mwpy_apps.qap.hooks import QuadraticAssignment
from mwpy_apps.qap.reader import InstanceError, read_instance
from tests.apps.qap.samples import all_costs, sample
from tests.support.processes import REPOSITORY

FILES = Path(__file__).parent / "files"
QAPLIB = REPOSITORY.parent / "shared/data/instances/qap"


def read(tmp_path, content):
    (tmp_path / "plant.dat").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return read_instance("plant.dat")


@pytest.mark.parametrize(
    "content",
    [
        "2\n\n1 2\n3 -4\n\n5 6\n7 8\n",
        "2 1 2 3 -4 5 6 7 8",
        "  2\r\n1\t2 3\r\n-4\r\n5 6 7\r\n8\r\n\r\n",
        "2\r1 2\r3 -4\r5 6\r7 8\r",
        "\ufeff2,\n1,2\n3,-4\n,\n5;6\n7;8\n",
        "# plant\n2 # size\n+1 2.0\n3. -4\n05 6\n7 8\n",
        '"2"\n"1","2"\n"3","-4"\n5, 6\n7,8 #A comment; with 1,5\n',
        "2 70\n1 2\n3 -4\n5 6\n7 8\n",
        "2 70.5\n\n1 2 3 -4 5\n6 7 8\n",
        "2 1 2\n3 -4\n5 6\n7 8\n",
        "1 2\n3 -4\n5 6\n7 8\n",
        "Plant of 2024\n2\nFlows\n1 2\n3 -4\n% Distances\n5 6\n7 8\nEOF\n",
        b"# caf\xe9\n2\n1 2\n3 -4\n5 6\n7 8\n",
    ],
)
def test_ways_to_write_one_instance(tmp_path, content):
    instance = read(tmp_path, content)
    assert instance.flow.tolist() == [[1, 2], [3, -4]]
    assert instance.distance.tolist() == [[5, 6], [7, 8]]
    assert instance.cost([1, 0]) == 1 * 8 + 2 * 7 + 3 * 6 - 4 * 5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: the file is empty"),
        ("\n0\n", "line 2: the size must be from 1 to 256, not 0"),
        ("257\n", "line 1: the size must be from 1 to 256, not 257"),
        ("2\n1 2\n3 4\n5 6\n7\n\n", "line 5: the file ends after 7 of the 8 entries"),
        ("2\n1 2\n3 4\n5 6\n7 8\n\n9\n", "line 7: there are more numbers than the 8 entries"),
        ("2 70\n1 2\n3 4\n5 6\n7\n", "line 5: the file ends after 7 .* size and the optimum"),
        ("2 70\n1 2\n3 4\n5 6\n7 8 9\n", "line 5: there are more numbers"),
        ("2\n70\n1 2\n3 4\n5 6\n7 8\n", "line 6: there are more numbers"),
        ("2 70\n1 2\n3 4\n5 6\n", "line 1: 2 may be an entry, or the size"),
        ("2 1 1\n1 0 1\n1 1 0\n", "line 3: two 3 by 3 matrices have 6 rows, and this has 3"),
        ("0 1 1\n" * 5, "line 5: two 3 by 3 matrices have 6 rows, and this has 5"),
        ("0 1\n1 0\n0\n2 0 2\n", "line 3: with no size .* 4 rows of 2 numbers"),
        ("1,,2\n" + "0,1,1\n" * 5, "line 1: with no size .* 6 rows of 3 numbers"),
        ("3\n0 1 2 0 4 5\n1 0 3 4 0 6\n2 3 0 5 6 0\n", "line 2: .* side by side"),
        (("0 " * 257 + "\n") * 514, "line 1: the size must be from 1 to 256, not 257"),
        ("0 " * 300_000, "line 1: there are more numbers than in two matrices of the largest"),
        ("a 0 1\nb 1 0\n", "line 1: expected an integer, found 'a'"),
        ("1\nnan\n1\n", "line 2: expected an integer, found 'nan'"),
        ("1\n2.999999999999999556e+00\n1\n", "line 2: expected an integer, .* scale the"),
        ("1\n1e999\n1\n", "line 2: 1e999 is past the limit"),
        ("2\n1 2\n3 x\n", "line 3: expected an integer, found 'x'"),
        ("1\n1 2.5\n", "line 2: expected an integer, found '2.5'"),
        ("2\n;1,5\n1,5;\n0;2\n2;0", "line 2: expected an integer, found '1,5'"),
        ("2\n0 1,5\n", "line 2: expected an integer, found '1,5'"),
        ('2\n0,"1,200"\n', "line 2: expected an integer, found '1,200'"),
        ("2\n0,#N/A\n1,0\n", "line 2: expected an integer, found '#N/A'"),
        ("2\n0,#DIV/0!\n1,0\n", "line 2: expected an integer, found '#DIV/0!'"),
        ("1\n1.000\n1\n", "line 2: expected an integer, found '1.000'"),
        ("1\n1_0\n1\n", "line 2: expected an integer, found '1_0'"),
        ("1\n0\n" + "9" * 5000, r"line 3: 9+ is past the limit of 10\^15"),
        ("2\n0 1\n1 0\n0 1\n-250000000000001 0\n", "line 5: costs could overflow"),
        ("1\n1\n1\n".encode("utf-16"), "line 1: this is not UTF-8 text"),
        (" " * (2**23 + 1), "line 1: the file is longer than"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_bad_file_is_refused_with_its_line_and_the_cause(tmp_path, content, message):
    with pytest.raises(InstanceError, match=f"^plant.dat, {message}"):
        read(tmp_path, content)


@pytest.mark.parametrize("fmt", ["%.18e", "%d", "%.3f", "%8.2f", "%g"])
@pytest.mark.parametrize("delimiter", [" ", ",", ", ", ";", "\t"])
@pytest.mark.parametrize("size_line", ["", "4\n", "# 4\n", "4.0e+00\n", "4 9\n", "4 -9 12\n"])
def test_matrices_from_savetxt(tmp_path, fmt, delimiter, size_line):
    given, file = sample("negative", 4, 0), io.StringIO()
    np.fill_diagonal(given.flow, [4, 0, 0, 0])
    for matrix in (given.flow, given.distance):
        np.savetxt(file, matrix, fmt, delimiter, header="4 by 4", footer="end")
    instance = read(tmp_path, size_line + file.getvalue())
    assert np.array_equal([instance.flow, instance.distance], [given.flow, given.distance])


@pytest.mark.parametrize(
    ("name", "optimum"), [("qap-size-and-optimum.dat", 176), ("qap-savetxt.dat", 56)]
)
def test_the_optimum_of_a_file(name, optimum):
    assert all_costs(read_instance(FILES / name))[1].min() == optimum


def test_a_stated_optimum_is_not_used():
    text = (FILES / "qap-size-and-optimum.dat").read_text()
    Path("plant.dat").write_text(text.replace("176", "1"))
    result = mwpy.run(QuadraticAssignment, ["plant.dat"], transport="inline").result
    assert (result["status"], result["objective"], result["bound"]) == ("optimal", 176, 176)


@pytest.mark.skipif(not QAPLIB.is_dir(), reason="the public instances are absent")
def test_qaplibs_solutions_have_their_published_costs():
    for path in QAPLIB.glob("*.dat"):
        _, cost, *places = map(int, path.with_suffix(".sln").read_text().split())
        instance, solution = read_instance(path), np.array(places) - 1
        assert cost in (instance.cost(solution), instance.cost(solution.argsort())), path


def test_a_missing_file_is_named():
    with pytest.raises(InstanceError, match=r"cannot read gone\.dat: No such file"):
        read_instance("gone.dat")


@pytest.mark.parametrize("solution", [[0, 0], [1, 2], [0], [0, 1, 2], [-1, 0]])
def test_only_a_permutation_has_a_cost(tmp_path, solution):
    with pytest.raises(ValueError, match="not a permutation"):
        read(tmp_path, "2 1 2 3 4 5 6 7 8").cost(solution)
