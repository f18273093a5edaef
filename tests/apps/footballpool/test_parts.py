"""Claims that are refuted in parts: their runs, receipts and certificates."""

import json
import shutil
import socket
from pathlib import Path

import pytest

import mwpy
from mwpy.cli.main import main
from mwpy_apps.footballpool.certificate import verify
from mwpy_apps.footballpool.checker import Checker
from mwpy_apps.footballpool.claims import Claim
from mwpy_apps.footballpool.hooks import FootballPool
from mwpy_apps.footballpool.receipts import write_receipt
from mwpy_apps.footballpool.statements import Rejected, Statement, Tally
from tests.apps.footballpool.prover import Prover, piece

SHAPE, SIZE, PARTS = (2, 6, 1), 11, 3
PROVER = Prover(*SHAPE)


def run(arguments, **options):
    return mwpy.run(FootballPool, arguments.split(), transport="inline", progress=False, **options)


@pytest.fixture(scope="module")
def trees():
    return {number: PROVER.prove(Statement(SIZE), (number, PARTS)) for number in (1, 2, 3)}


def certify(tree, number, count=PARTS):
    folder = Path("all", f"run-{number}", "certificate")
    return PROVER.write(folder, [piece(tree)], SIZE, part=[number, count])


def tally_of(tree):
    tally = Tally()
    tally.add(Checker(*SHAPE).check(piece(tree)).tally())
    return tally


def log(tree, number):
    Path("all").mkdir(exist_ok=True)
    claim = Claim(*SHAPE, SIZE, (number, PARTS))
    return write_receipt(Path("all"), claim, tally_of(tree), 5, {"a processor": 1.5}, "0.1.0")


def change(path, **keys):
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


def test_certificates_prove_the_claim_only_when_none_is_missing(trees):
    for number, missing in [(2, r"1, 3 \(certificates hold for 2\)"), (1, r"3 \(.* for 1-2\)")]:
        certify(trees[number], number)
        with pytest.raises(Rejected, match=f"of the 3 parts, these are missing: {missing}"):
            verify(Path("all"))
    certify(trees[3], 3)
    verdict = verify(Path("all"))
    assert (verdict["proved"], verdict["certificates"]) == ("K_2(6,1) >= 12", 3)
    assert "note" not in verdict


def test_receipts_are_accepted_as_logs_until_certificates_replace_them(trees, capsys):
    log(trees[1], 1)
    certify(trees[2], 2)
    assert main(["verify", "all"]) == 1
    assert (
        "missing: 3 (certificates hold for 2; receipts are here for 1)" in capsys.readouterr().err
    )
    log(trees[3], 3)
    assert main(["verify", "all"]) == 0
    output = capsys.readouterr().out
    assert "logged: K_2(6,1) >= 12" in output and "proved" not in output
    assert "rests on receipts for 2 of the 3 parts. A receipt is a log, not a proof" in output
    certify(trees[1], 1)
    certify(trees[3], 3)
    assert verify(Path("all"))["proved"] == "K_2(6,1) >= 12"


def test_a_part_cannot_pass_for_another_or_for_the_whole(trees):
    for part in ([1, PARTS], [2, 2], [1, 1], None):
        folder = PROVER.write(Path("one"), [piece(trees[2])], SIZE, part=part)
        with pytest.raises(Rejected, match=r"byte 0: size 11, .*dealt to part 2/3, which is not"):
            verify(folder)
    tally = tally_of(trees[2])
    assert tally.closes(SIZE, (2, PARTS))
    assert not tally.closes(SIZE) and not tally.closes(SIZE, (1, PARTS))


def test_parts_that_list_the_roots_in_different_orders_do_not_add_up(trees):
    class Reversed(Prover):
        def roots(self, least):
            return super().roots(least)[::-1]

    certify(trees[1], 1)
    log(trees[2], 2)
    certify(Reversed(*SHAPE).prove(Statement(SIZE), (3, PARTS)), 3)
    with pytest.raises(Rejected, match="run-3/certificate dealt different statements"):
        verify(Path("all"))


def test_a_bad_certificate_is_not_excused_by_a_receipt(trees):
    for number, tree in trees.items():
        log(tree, number)
    certify(trees[2].alone(), 2)
    with pytest.raises(Rejected, match=r"run-2/certificate: pieces-00000\.bin.*left open"):
        verify(Path("all"))


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"refuted": 10}, "a folder of its own"),
        ({"radius": 2}, "a folder of its own"),
        ({"part": [3, 4]}, "a folder of its own"),
        ({"part": [2, 3]}, "missing: 3 "),
        ({"part": None}, "names no part"),
        ({"part": [True, 3]}, "part must be"),
        ({"dealt": []}, "dealt different statements"),
        ({"dealt": [7]}, "must list digests"),
        ({"cpu_seconds": float("nan")}, "cpu_seconds must be"),
        ({"pieces": "many"}, "pieces must be"),
        ({"format": 2}, "3-of-3.json: its format is 2"),
        ({"form": "block"}, "3-of-3.json: the block form has no parts"),
        ({"form": "pairs"}, "3-of-3.json: form must be"),
        ({"form": None}, "3-of-3.json: form must be"),
        ({"app": "other"}, "its app is not"),
    ],
)
def test_a_receipt_that_does_not_fit_is_rejected(trees, keys, complaint):
    paths = [log(tree, number) for number, tree in trees.items()]
    assert verify(Path("all"))["logged_cpu_seconds"] == 4.5
    change(paths[-1], **keys)
    with pytest.raises(Rejected, match=complaint):
        verify(Path("all"))


def test_a_receipt_must_name_its_form(trees):
    path = log(trees[1], 1)
    keys = json.loads(path.read_text())
    assert keys.pop("form") == "pair"
    path.write_text(json.dumps(keys))
    with pytest.raises(Rejected, match="form must be"):
        verify(Path("all"))


@pytest.mark.parametrize(
    ("claim", "complaint"),
    [
        ({"part": [1, 1]}, "the block form has no parts"),
        ({"part": [1, 1], "format": 1, "form": "pair"}, "the block form has no parts"),
        ({}, "b'D' is no step"),
    ],
)
def test_the_block_form_has_no_parts_and_deals_nothing(claim, complaint):
    prover = Prover(*SHAPE, "block")
    tree = prover.prove(Statement(SIZE), (1, 1), deepest=3)
    with pytest.raises(Rejected, match=complaint):
        verify(prover.write(Path("one"), [piece(tree)], SIZE, **claim))


def test_missing_parts_are_named_in_ranges_however_many(trees):
    change(log(trees[1], 1), part=[7, 2**32 - 1])
    with pytest.raises(Rejected, match="missing: 1-6, 8-4294967295 "):
        verify(Path("all"))


def test_runs_of_the_parts_cover_the_claim_and_none_claims_it_alone(tmp_path):
    Path("receipts").mkdir()
    for number in (1, 2, 3):
        assert main(["verify", "receipts"]) == (2 if number == 1 else 1)
        arguments = f"--matches 5 --refute 26 --part {number}/3 --check --certificate"
        outcome = run(arguments, run_dir=tmp_path / "runs" / str(number))
        result = outcome.result
        assert (outcome.status, result["status"], result["bound"]) == ("finished", "unknown", 23)
        assert (result["part"], result["reason"]) == (f"{number}/3 closed", "finished")
        assert "proved" not in result
        text = Path(shutil.copy(result["receipt"], "receipts")).read_text()
        assert len(text) < 1000 and str(tmp_path) not in text
        assert socket.gethostname() not in json.loads(text).values()
        assert json.loads(text)["processors"] and json.loads(text)["version"] == mwpy.__version__
    logged, proved = verify(Path("receipts")), verify(Path("runs"))
    assert logged["logged"] == proved["proved"] == "K_3(5,1) >= 27"
    assert logged["inequalities"] == proved["inequalities"] > 0


def test_a_part_that_finds_a_code_refutes_a_false_receipt(tmp_path):
    receipt = Path(run("--matches 5 --refute 26 --part 1/1 --check").result["receipt"])
    Path("all").mkdir()
    change(Path(shutil.copy(receipt, "all")), refuted=27)
    assert verify(Path("all"))["logged"] == "K_3(5,1) >= 28"
    run("--matches 5 --refute 27 --part 1/2 --certificate", run_dir=tmp_path / "all" / "again")
    with pytest.raises(Rejected, match="is false: again/certificate has a code of 27 tickets"):
        verify(Path("all"))
    assert verify(Path("all/again"))["proved"] == "23 <= K_3(5,1) <= 27"


def test_linked_folders_are_read_once_and_a_repeated_ticket_counts_once():
    certificate = Path(run("--matches 5 --certificate").result["certificate"])
    code = json.loads((certificate / "claim.json").read_text())["code"]
    change(certificate / "claim.json", code=[*code, code[0]])
    Path("linked").mkdir()
    Path("linked/certificate").symlink_to(certificate)
    Path("linked/loop").symlink_to(".")
    assert verify(Path("linked"))["proved"] == "K_3(5,1) = 27"
    Path("only/links").mkdir(parents=True)
    Path("only/links/run").symlink_to(certificate.parent.resolve())
    assert main(["verify", "only"]) == 0


def test_the_only_part_is_the_claim():
    outcome = run("--matches 5 --refute 26 --part 1/1 --check")
    assert (outcome.result["status"], outcome.result["proved"]) == ("infeasible", "K(5) >= 27")
    assert verify(outcome.run_dir)["logged"] == "K_3(5,1) >= 27"


def test_a_stopped_part_leaves_nothing_to_verify_until_it_is_finished(tmp_path):
    arguments = "--matches 5 --refute 26 --part 2/2 --check --certificate"
    stopped = run(arguments, time_limit=0, run_dir=tmp_path / "run")
    assert (stopped.status, stopped.result["part"]) == ("stopped", "2/2 not closed")
    assert main(["verify", "run"]) == 2
    assert Path(mwpy.resume("run", progress=False).result["receipt"]).exists()
    with pytest.raises(Rejected, match=r"missing: 1 \(certificates hold for 2\)"):
        verify(Path("run"))


def test_a_part_that_finds_a_code_leaves_no_receipt():
    result = run("--matches 5 --refute 27 --part 1/2 --check --certificate").result
    assert (result["status"], result["objective"], result["bound"]) == ("feasible", 27, 23)
    assert "receipt" not in result
    assert verify(Path(result["certificate"]))["proved"] == "23 <= K_3(5,1) <= 27"


@pytest.mark.parametrize("size", [69, 70, 71])
def test_the_projects_own_receipts_cover_their_claims(size):
    verdict = verify(Path(__file__).parents[3] / "proofs" / f"refute-{size}")
    assert verdict["logged"] == f"K_3(6,1) >= {size + 1}"
