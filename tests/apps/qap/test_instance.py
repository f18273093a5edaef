import pytest

from mwpy_apps.qap.instance import InstanceError, read_instance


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
        ("2 70\n1 2\n3 4\n5 6\n7 8\n", "line 1: expected the size alone"),
        ("2\n1 2\n3 x\n", "line 3: expected an integer, found 'x'"),
        ("2\n1 2.5\n", "line 2: expected an integer, found '2.5'"),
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


def test_a_missing_file_is_named():
    with pytest.raises(InstanceError, match=r"cannot read gone\.dat: No such file"):
        read_instance("gone.dat")


@pytest.mark.parametrize("solution", [[0, 0], [1, 2], [0], [0, 1, 2], [-1, 0]])
def test_only_a_permutation_has_a_cost(tmp_path, solution):
    with pytest.raises(ValueError, match="not a permutation"):
        read(tmp_path, "2 1 2 3 4 5 6 7 8").cost(solution)
