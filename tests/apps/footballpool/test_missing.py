"""Running the parts that a folder of receipts lacks."""

import gc
import json
import shutil
from pathlib import Path

import pytest

import mwpy
from mwpy_apps.footballpool.blocks import BlockSearch
from mwpy_apps.footballpool.certificate import verify
from mwpy_apps.footballpool.checker import Checker
from mwpy_apps.footballpool.hooks import FootballPool
from mwpy_apps.footballpool.missing import MissingParts
from mwpy_apps.footballpool.space import Space
from mwpy_apps.footballpool.statements import Rejected

INLINE = {"transport": "inline", "progress": False}


@pytest.fixture
def first():
    arguments = ["--matches", "6", "--symbols", "2", "--refute", "11", "--part", "2/3", "--check"]
    Path("receipts").mkdir()
    receipt = mwpy.run(FootballPool, arguments, **INLINE).result["receipt"]
    return Path(shutil.copy(receipt, "receipts"))


def change(path, **keys):
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


@pytest.mark.slow
def test_a_worker_adds_the_missing_receipts_and_only_those(first):
    outcome = mwpy.run(MissingParts, ["receipts"], workers=1, progress=False)
    assert outcome.result == {"receipts": 3, "missing": 0, "solution": None}
    assert outcome.stats.tasks_completed == 2
    assert verify(Path("receipts"))["logged"] == "K_2(6,1) >= 12"
    assert mwpy.resume(outcome.run_dir).result == outcome.result


def test_the_searches_of_finished_parts_do_not_pile_up(first):
    def searches():
        return sum(type(each) is BlockSearch for each in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = searches()
        assert mwpy.run(MissingParts, ["receipts"], **INLINE).result["missing"] == 0
        assert searches() == before
    finally:
        gc.enable()


def test_a_piece_that_is_rejected_once_is_reported_and_its_part_run_again(
    first, monkeypatch, capfd
):
    check, errors = Checker.check_inflated, [Rejected("a margin is not positive")]

    def reject_once(checker, piece):
        if errors:
            raise errors.pop()
        return check(checker, piece)

    monkeypatch.setattr(Checker, "check_inflated", reject_once)
    outcome = mwpy.run(MissingParts, ["receipts"], transport="inline")
    assert outcome.result["missing"] == 0
    assert "a margin is not positive" in capfd.readouterr().err


def test_a_code_ends_the_run(first):
    change(first, refuted=12, part=[1, 2])
    code = mwpy.run(MissingParts, ["receipts"], **INLINE).result["solution"]
    Space(2, 6, 1).check_cover(code)
    assert len(code) == 12 and list(Path("receipts").iterdir()) == [first]


def test_a_receipt_that_would_not_add_up_is_not_kept(first):
    change(first, dealt=["0" * 64])
    with pytest.raises(mwpy.UsageError, match="does not add up"):
        mwpy.run(MissingParts, ["receipts"], **INLINE)
    assert list(Path("receipts").iterdir()) == [first]


def test_a_folder_must_have_receipts_of_one_claim(first):
    with pytest.raises(mwpy.UsageError, match="no receipt"):
        mwpy.run(MissingParts, ["elsewhere"], **INLINE)
    change(Path(shutil.copy(first, "receipts/receipt-other.json")), refuted=10)
    with pytest.raises(mwpy.UsageError, match="a folder of its own"):
        mwpy.run(MissingParts, ["receipts"], **INLINE)
