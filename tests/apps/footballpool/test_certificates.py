"""Certificates of K_2(7,2) >= 7, which has every kind of step, as written and as forged."""

import json
import os
import random
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

import mwpy
from mwpy.cli.main import main
from mwpy_apps.footballpool import certificate, checker, verification
from mwpy_apps.footballpool.certificate import verify
from mwpy_apps.footballpool.checker import Checker
from mwpy_apps.footballpool.hooks import FootballPool
from mwpy_apps.footballpool.statements import Rejected, Statement, Tally
from tests.apps.footballpool.prover import FORMS, Prover, Step, branch_text, piece

SHAPE, SIZE = (2, 7, 2), 6
PROVER = Prover(*SHAPE, most_tables=1)


def run(arguments, **options):
    return mwpy.run(FootballPool, arguments.split(), transport="inline", progress=False, **options)


def written(folder, pieces, **claim):
    return PROVER.write(folder, pieces, SIZE, **claim)


def in_pieces(top):
    """The tree as a run would write it: the top alone, then each subtree that it left open."""
    return [piece(top.alone()), *map(piece, top.children)]


@pytest.fixture(scope="module")
def honest():
    return PROVER.prove(Statement(SIZE))


@pytest.fixture
def top(honest):
    return honest.copy()


def test_an_honest_certificate_is_accepted_whole_or_in_pieces(top, tmp_path, monkeypatch):
    assert {step.text[:1] for step in top.below()} == {b"S", b"R", b"T", b"P", b"L", b"B"}
    assert verify(written(tmp_path / "whole", [piece(top)]))["bound"] == SIZE + 1
    assert verify(written(tmp_path / "stored", [piece(top, level=0)]))["bound"] == SIZE + 1
    singly = [piece(step.alone()) for step in top.below()]
    assert verify(written(tmp_path / "singly", singly))["pieces"] == len(singly)
    monkeypatch.setattr(certificate, "_VOLUME_BYTES", 1)
    assert verify(written(tmp_path / "parts", in_pieces(top)))["pieces"] > 1
    assert (tmp_path / "parts" / "pieces-00001.bin").exists()


def drop_a_block_size(top):
    top.children.pop()


def drop_a_child(top):
    top.first(b"B").children.pop()


def leave_a_child_open(top):
    top.first(b"B").children[1] = Step(None)


def drop_the_other_tables(top):
    step = top.first(b"P")
    step.text, step.children = step.children[0].text, step.children[0].children


def take_all_rows_as_a_part(top):
    step = top.first(b"P")
    step.text = struct.pack("<cII", b"P", 0, len(step.statement.tables))


def take_rows_past_the_end(top):
    top.first(b"P").text = struct.pack("<cII", b"P", 2**32 - 2, 2**32 - 1)


def zero_lambda(top):
    step = top.first(b"L", lambda step: step.statement.fixings is not None)
    step.multipliers = np.r_[np.zeros(128), step.multipliers[128:]]


def zero_the_multipliers(top):
    step = top.first(b"L", lambda step: not step.children)
    step.multipliers = np.zeros_like(step.multipliers)


def lose_the_last_multipliers(top):
    [*top.below()][-1].multipliers = None


def invent_a_symmetry(top):
    step = top.first(b"B")
    witness = bytes([*range(7), 1, 0, *[0, 1] * 6])
    step.text = branch_text(struct.unpack("<H", step.text[1:3])[0], [witness])


def orient_after_branching(top):
    top.first(b"B").children[0] = Step(None, b"T")


def take_an_unknown_step(top):
    top.first(b"T").text = b"F"


def deal_tables(top):
    top.first(b"P").text = struct.pack("<cII", b"D", 1, 2)


def branch_on_the_root(top):
    top.first(b"B").text = branch_text(0)


def branch_outside_the_space(top):
    top.first(b"B").text = branch_text(128)


@pytest.mark.parametrize(
    ("forge", "complaint"),
    [
        (drop_a_block_size, "ends where a step should follow"),
        (drop_a_child, r"root \["),
        (leave_a_child_open, r"root \[.*left open"),
        (drop_the_other_tables, r"table \[.* more.*the inequality leaves"),
        (take_all_rows_as_a_part, "a part is empty"),
        (take_rows_past_the_end, "a part is empty"),
        (lose_the_last_multipliers, "a bound has no multipliers"),
        (take_an_unknown_step, "b'F' is no step"),
        (deal_tables, "only roots"),
        (branch_outside_the_space, "word 128 is not free"),
        (zero_lambda, r"further words.*the inequality leaves 1, not 0"),
        (zero_the_multipliers, "the inequality leaves"),
        (invent_a_symmetry, "a witness does not keep"),
        (orient_after_branching, "tables come after other steps"),
        (branch_on_the_root, "word 0 is not free"),
    ],
)
def test_a_forged_tree_is_rejected_at_its_place(top, tmp_path, forge, complaint):
    forge(top)
    with pytest.raises(Rejected, match=f"pieces-00000.bin, the piece at byte 0: .*{complaint}"):
        verify(written(tmp_path / "forged", [piece(top)]))


@pytest.mark.parametrize(
    ("forge", "complaint"),
    [
        (lambda roots: roots[:-1], r"the roots stand for \d+ of the 2925 possible blocks"),
        (lambda roots: np.vstack([roots[1:], 26 - roots[1:2, ::-1]]), "two roots are equivalent"),
        (lambda roots: np.vstack([roots[1:], np.uint8([[0, 2, 2]])]), "a bad root"),
        (lambda roots: np.vstack([roots[1:], np.uint8([[0, 2, 27]])]), "a bad root"),
    ],
)
def test_a_dropped_or_repeated_root_is_rejected(forge, complaint):
    def listing(roots):
        text = struct.pack("<cI", b"R", len(roots)) + roots.tobytes()
        return piece(Step(Statement(27, 3), text, [Step(None)]))

    checker, roots = Checker(3, 5, 1), Prover(3, 5, 1).roots(3)
    assert len(checker.check(listing(roots)).opened) == 1
    assert len(checker.check(listing(26 - roots[::-1, ::-1])).opened) == 1
    with pytest.raises(Rejected, match=f"size 27, 3 in cell 0.*{complaint}"):
        checker.check(listing(forge(roots)))


@pytest.mark.parametrize("text", [b"T", branch_text(100)])
def test_a_step_for_one_root_is_rejected_on_several(text):
    several = Statement(SIZE, 1, 2, np.uint8([[0], [1]]))
    with pytest.raises(Rejected, match=r"root \[0\] and 1 more.*is taken on several"):
        Checker(*SHAPE).check(piece(Step(several, text)))


def test_pieces_must_link_up_in_a_folder_and_in_a_tally(top, tmp_path):
    pieces, checker = in_pieces(top), Checker(*SHAPE)

    def closes(some):
        tally = Tally()
        for each in some:
            tally.add(checker.check(each).tally())
        return tally.closes(SIZE)

    assert closes(pieces)
    for name, some, complaint in [
        ("lost", pieces[:-1], "left open"),
        ("headless", pieces[1:], "no earlier piece"),
        ("twice", [*pieces, pieces[-1]], "no earlier piece"),
        ("empty", [], "no piece begins"),
    ]:
        assert not closes(some)
        with pytest.raises(Rejected, match=complaint):
            verify(written(tmp_path / name, some))


@pytest.mark.parametrize(
    ("claim", "complaint"),
    [
        ({"refuted": SIZE + 1}, "no piece begins"),
        ({"refuted": 700}, "are a code"),
        ({"refuted": True}, "whole number"),
        ({"radius": 3}, "the piece at byte 0"),
        ({"matches": 10**9}, "whole number"),
        ({"symbols": 4, "matches": 8}, "has no certificates"),
        ({"format": 3}, "its format is 3"),
        ({"form": "block"}, "the piece at byte 0"),
        ({"format": 1}, "the piece at byte 0"),
        ({"form": "Pair"}, "form must be"),
        ({"form": ["pair"]}, "form must be"),
        ({"form": None}, "form must be"),
        ({"part": [3, 2]}, "part must be"),
        ({"code": ["0" * 7]}, "does not cover"),
        ({"code": ["9" * 7]}, "not a ticket"),
        ({"code": 7}, "must list tickets"),
    ],
)
def test_a_false_claim_is_rejected(top, tmp_path, claim, complaint):
    with pytest.raises(Rejected, match=complaint):
        verify(written(tmp_path / "false", [piece(top)], **claim))


def test_format_2_must_name_its_form_and_format_1_is_in_the_block_form(tmp_path):
    stored = Path(__file__).parents[1] / "stored" / "certificate-1"
    folder = Path(shutil.copytree(stored, tmp_path / "copy"))
    claim = json.loads((folder / "claim.json").read_text())

    def verdict(**keys):
        (folder / "claim.json").write_text(json.dumps(claim | keys))
        return verify(folder)["proved"]

    assert "form" not in claim
    assert verdict(format=2, form="block") == verdict(form="pair") == "K_2(7,2) = 7"
    with pytest.raises(Rejected, match=r'claim\.json: form must be "pair" or "block"'):
        verdict(format=2)
    with pytest.raises(Rejected, match="the piece at byte 0"):
        verdict(format=2, form="pair")


def test_a_proof_does_not_carry_over_to_a_size_that_has_a_code(top, tmp_path):
    top.statement = Statement(SIZE + 1)
    with pytest.raises(Rejected, match=f"size {SIZE + 1}"):
        verify(written(tmp_path / "raised", [piece(top)], refuted=SIZE + 1))


def test_statements_that_are_left_open_count_against_the_limits(tmp_path, monkeypatch):
    tree = struct.pack("<6I", SIZE, 2**32 - 1, 0, *[2**32 - 1] * 3) + b"SOO"
    assert len(Checker(*SHAPE).check(zlib.compress(bytes(4) + 100 * tree)).opened) == 200
    monkeypatch.setattr(checker, "MAX_PENDING_BYTES", 100_000)
    with pytest.raises(Rejected, match="too many statements wait"):
        Checker(*SHAPE).check(zlib.compress(bytes(4) + 100 * tree))
    monkeypatch.setattr(verification, "MAX_OPEN_STATEMENTS", 1)
    with pytest.raises(Rejected, match="byte 0: too many statements are left open"):
        verify(written(tmp_path, [zlib.compress(bytes(4) + tree)]))


def test_waiting_branches_count_against_the_limit(monkeypatch):
    branches = b"".join(map(branch_text, range(32, 128))) + 97 * b"O"
    deep = piece(Step(Statement(SIZE, 1, 2, np.uint8([[0]])), branches))
    assert len(Checker(*SHAPE).check(deep).opened) == 97
    monkeypatch.setattr(checker, "MAX_PENDING_BYTES", 10_000)
    with pytest.raises(Rejected, match=r"depth 1\d: too many statements wait"):
        Checker(*SHAPE).check(deep)


def test_a_list_of_roots_is_not_excused_by_an_earlier_complete_one(top):
    seasoned, case = Checker(*SHAPE), top.first(b"R", lambda step: step.statement.least == 1)
    seasoned.check(piece(top))
    case.text = b"R" + bytes(4)
    with pytest.raises(Rejected, match="the roots stand for 0 of"):
        seasoned.check(piece(top))


def test_damaged_files_are_rejected(top, tmp_path):
    folder = written(tmp_path / "damaged", in_pieces(top))
    volume = folder / "pieces-00000.bin"
    whole = volume.read_bytes()
    flipped = bytearray(whole)
    flipped[len(whole) // 2] ^= 1
    for data, complaint in [
        (whole[:-1], "cut short"),
        (flipped, "the piece at byte"),
        (b"\xff" * 4 + whole[4:], "its length is damaged"),
    ]:
        volume.write_bytes(data)
        with pytest.raises(Rejected, match=f"pieces-00000.bin.*{complaint}"):
            verify(folder)
    volume.unlink()
    with pytest.raises(Rejected, match="cannot be read"):
        verify(folder)


def test_a_piece_is_one_whole_stream_within_the_limit(top, monkeypatch):
    whole = piece(top)
    for data, complaint in [(whole[:-1], "cut short"), (whole + b"0", "too long"), (b"", "short")]:
        with pytest.raises(Rejected, match=complaint):
            Checker(*SHAPE).check(data)
    with pytest.raises(Rejected, match="damaged"):
        Checker(*SHAPE).check(whole[:-1] + bytes([whole[-1] ^ 1]))
    monkeypatch.setattr(checker, "MAX_PIECE_BYTES", len(zlib.decompress(whole)))
    assert Checker(*SHAPE).check(whole).bounds
    monkeypatch.setattr(checker, "MAX_PIECE_BYTES", len(zlib.decompress(whole)) - 1)
    with pytest.raises(Rejected, match="too long"):
        Checker(*SHAPE).check(whole)


def count_rejected_mutants(tree, mutants, form="pair"):
    steps = [tree, tree.first(b"B"), tree.first(b"P"), tree.alone()]
    pieces = [zlib.decompress(piece(step)) for step in steps]
    checker, rng, rejected = Checker(*SHAPE, form), random.Random(0), 0
    for _ in range(mutants):
        data = bytearray(rng.choice(pieces))
        place = -rng.randint(1, min(len(data), 600))
        data[place] = rng.choice([0, 1, 2, 255, *b"OSRTPLBFD"])
        try:
            checker.check(zlib.compress(data[:place] if rng.random() < 0.2 else data, 1))
        except Rejected:
            rejected += 1
    return rejected


def test_scrambled_steps_are_rejected_or_harmless_and_never_crash(top):
    assert count_rejected_mutants(top, 1000) > 300


@pytest.mark.slow
def test_scrambled_steps_make_no_compiled_index_leave_its_array(tmp_path):
    program = (
        f"from {__name__} import *\n"
        "for form in FORMS:\n"
        "    tree = Prover(*SHAPE, form, most_tables=1).prove(Statement(SIZE))\n"
        "    print(count_rejected_mutants(tree, 25_000, form))"
    )
    settings = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command, root = [sys.executable, "-c", program], Path(__file__).parents[3]
    counts = subprocess.check_output(command, env=settings, cwd=root).split()
    assert [int(count) > 7_500 for count in counts] == [True] * len(FORMS)


def test_mwpy_verify_loads_nothing_of_the_search():
    stored = Path(__file__).parents[1] / "stored" / "certificate-1"
    program = "import sys, mwpy.cli.main as m; m.main(sys.argv[1:]); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", program, "verify", stored], text=True)
    assert "status: accepted" in output
    prefix = "mwpy_apps.footballpool."
    assert {name.removeprefix(prefix) for name in output.split() if name.startswith(prefix)} == {
        *("parts", "receipts", "claims", "certificate", "verification"),
        *("statements", "checker", "checker_lists", "checker_steps"),
    }


@pytest.mark.parametrize(
    ("arguments", "proved"),
    [
        ("--matches 5", "K_3(5,1) = 27"),
        ("--matches 4", "K_3(4,1) = 9"),
        ("--matches 6 --symbols 2 --refute 11", "K_2(6,1) >= 12"),
        ("--matches 5 --refute 27", "23 <= K_3(5,1) <= 27"),
    ],
)
def test_mwpy_verify_accepts_a_run(arguments, proved, tmp_path, capsys):
    run(f"{arguments} --certificate --check", run_dir=tmp_path / "run")
    assert main(["verify", "run", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["proved"] == proved
    assert json.loads(Path("run/certificate/claim.json").read_text())["form"] == "pair"
    assert main(["verify", "run/certificate"]) == 0
    assert proved in capsys.readouterr().out


def test_checking_as_it_goes_fails_a_run_with_a_false_inequality(monkeypatch):
    def without_multipliers(self, data):
        count = 2 * len(PROVER.matrix) * int.from_bytes(data[:4], "little")
        data[4 : 4 + count] = bytes(count)
        return check(self, data)

    check = Checker.check_inflated
    monkeypatch.setattr(Checker, "check_inflated", without_multipliers)
    checked = run("--symbols 2 --matches 7 --radius 2 --refute 6 --check")
    assert (checked.status, checked.result["status"]) == ("failed", "unknown")
    assert "the inequality leaves" in checked.error
    assert "proved" not in checked.result


def test_checking_as_it_goes_fails_a_run_that_loses_its_pieces(monkeypatch):
    monkeypatch.setattr(Tally, "add", lambda self, tally: None)
    checked = run("--matches 5 --refute 26 --check")
    assert checked.status == "failed"
    assert "do not add up" in checked.error


def test_another_app_is_asked_through_its_master(tmp_path, monkeypatch, capsys):
    (tmp_path / "other-1.dist-info").mkdir()
    (tmp_path / "other-1.dist-info" / "METADATA").write_text("Name: other\nVersion: 1\n")
    (tmp_path / "other-1.dist-info" / "entry_points.txt").write_text(
        "[mwpy.apps]\nother = other_app:Other\n"
    )
    (tmp_path / "other_app.py").write_text(
        "class Other:\n"
        "    verify_certificate = staticmethod(lambda folder, say: {'proved': folder.name})\n"
    )
    (tmp_path / "runs" / "one" / "certificate").mkdir(parents=True)
    (tmp_path / "runs" / "one" / "certificate" / "claim.json").write_text('{"app": "other"}')
    monkeypatch.syspath_prepend(tmp_path)
    assert main(["verify", "runs/one"]) == main(["verify", "runs/one/certificate"]) == 0
    assert capsys.readouterr().out == 2 * "status: accepted\nproved: certificate\n"
    assert main(["verify", "runs"]) == 2


def test_mwpy_verify_tells_a_bad_certificate_from_none(tmp_path, capsys):
    run("--matches 5 --refute 26 --check", run_dir=tmp_path / "tally")
    assert main(["verify", "tally"]) == main(["verify", "nowhere"]) == 2
    run("--matches 5 --refute 26 --certificate", run_dir=tmp_path / "run")
    claim = tmp_path / "run" / "certificate" / "claim.json"
    honest = claim.read_text()
    for text, code in [
        (honest.replace('"refuted": 26', '"refuted": 27'), 1),
        (honest[:-5], 1),
        ("[]", 1),
        (honest.replace("footballpool", "os:system"), 2),
    ]:
        claim.write_text(text)
        assert main(["verify", "run"]) == code
    assert "no piece begins that size" in capsys.readouterr().err


def test_a_stopped_run_certifies_its_bound_and_a_resume_needs_its_pieces(tmp_path):
    stopped = run("--symbols 2 --matches 8 --radius 2 --certificate", time_limit=0.7)
    folder = stopped.run_dir / "certificate"
    assert verify(folder)["bound"] == stopped.result["bound"]
    while not (folder / "pieces-00000.bin").exists():
        mwpy.resume(stopped.run_dir, time_limit=1, progress=False)
    (folder / "pieces-00000.bin").write_bytes(b"")
    with pytest.raises(mwpy.UsageError, match="cut short"):
        mwpy.resume(stopped.run_dir)
