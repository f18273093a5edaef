import gzip
import sys

import numpy as np
import pytest

import mwpy
from mwpy_apps.symmetric.hooks import Symmetric
from mwpy_apps.symmetric.reader import read_binary_program
from tests.apps.integer.mishaps import Unlucky, survive
from tests.apps.integer.samples import INLINE, build, needs_instances, published, write
from tests.apps.symmetric.designs import affine_lines, covering_design, write_triples


def answer(result):
    return result["status"], result["objective"], result["bound"], result["group_order"]


def solve(path):
    return mwpy.run(Symmetric, [path], **INLINE).result


def test_a_triple_system_is_covered(tmp_path):
    result = solve(write_triples(tmp_path / "stn9", 2))
    assert answer(result) == ("optimal", 5, 5, 432)
    for triple in affine_lines(2):
        assert any(result["solution"][f"x{element + 1}"] for element in triple)


def test_a_design_from_an_mps_file_in_both_senses():
    model = covering_design(6, 3, 2)
    assert answer(solve(write("a.mps", model))) == ("optimal", 6, 6, 720)
    assert answer(solve(write("a.mps", model, maximize=True))) == ("optimal", -6, -6, 720)


@pytest.mark.slow
@needs_instances
@pytest.mark.parametrize(
    ("name", "order"), [("stein27", 303_264), ("stn81", 1_965_150_720), ("cov1075", 3_628_800)]
)
def test_a_public_model_has_its_published_optimum(name, order):
    path, optimum = published(f"symmetric/{name}.")
    assert answer(solve(path)) == ("optimal", optimum, optimum, order)


class UnluckySymmetric(Unlucky, Symmetric):
    pass


@pytest.mark.slow
def test_a_proof_outlives_lost_workers_and_a_killed_master(shell):
    result = survive(shell, f"{__name__}:UnluckySymmetric", write_triples(shell.folder / "a", 4))
    assert answer(result) == ("optimal", 61, 61, 1_965_150_720)


def test_an_infeasible_program():
    result = solve(write("a.lp", build(np.ones(9), np.full(9, 2), 9, 9)))
    assert answer(result) == ("infeasible", None, np.inf, 362_880)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", b"\xef\xbb\xbf4 2\r\n\r\n 1\t2 3\r\n2 3 4"),
        ("a.csv", b"# Two triples\n4,2,\n1,2,3\n2;3;4\n,,\n"),
        ("a.gz", gzip.compress(b"4 2\n1 2 3\n2 3 4\n", mtime=0)),
    ],
)
def test_every_spelling_gives_the_same_triples(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    model = read_binary_program(tmp_path / name).model
    assert (model.width, list(model.columns)) == (4, [0, 1, 2, 1, 2, 3])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a", "", "is empty"),
        ("a", "NAME plan\n", "line 1: .* must end in .mps"),
        ("a", "3 2\n1 2 3\n", "announces 2 triples, but 1 follow"),
        ("a", "3 1\n0 1 2\n", "line 2: a triple is three different elements from 1 to 3"),
        ("a", "3 1\n1 2 2\n", "line 2: a triple is three different"),
        ("a", "3 1\n1 2\n", "line 2: expected three elements, found '1 2'"),
        ("a", "99999999999 0\n", "at most 20,000"),
        ("a.lp", "min\n x + y\nst\n x + y >= 1\nbinary\n x\nend", "y is not a 0/1 variable"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(mwpy.UsageError, match=cause):
        solve(name)


def test_without_pynauty_the_message_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pynauty", None)
    with pytest.raises(mwpy.UsageError, match=r"pip install 'mwpy\[symmetric\]'"):
        solve(write_triples(tmp_path / "stn9", 2))
