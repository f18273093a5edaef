"""Certificates of K_2(7,2) >= 7, which has every kind of step, as written and as forged."""

import dataclasses
import json
import random
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

import mwpy
from mwpy.cli.main import main
from mwpy_apps.footballpool import certificate, checker, steps, verification
from mwpy_apps.footballpool.blocks import BlockSearch
from mwpy_apps.footballpool.cases import Case
from mwpy_apps.footballpool.certificate import Writer, verify
from mwpy_apps.footballpool.checker import Checker
from mwpy_apps.footballpool.checker_lists import listed_tables
from mwpy_apps.footballpool.hooks import FootballPool
from mwpy_apps.footballpool.normal_form import NormalForm
from mwpy_apps.footballpool.relaxation import Relaxation
from mwpy_apps.footballpool.space import Space
from mwpy_apps.footballpool.statements import Rejected, Tally

SPACE, SIZE = Space(2, 7, 2), 6
SHAPE = dataclasses.astuple(SPACE)


def run(arguments, **options):
    return mwpy.run(FootballPool, arguments.split(), transport="inline", progress=False, **options)


def solved(size=SIZE):
    search, top = BlockSearch(SPACE), Case(size)
    search.waiting.append(top)
    while not search.finished and not search.codes:
        search.advance(1)
    return top


def below(case):
    yield case
    for child in case.children:
        yield from below(child)


def first(top, letter, condition=lambda case: True):
    return next(case for case in below(top) if case.step[:1] == letter and condition(case))


def written(folder, pieces, **claim):
    writer = Writer(folder)
    for piece in pieces:
        writer.append(piece)
    writer.claim(dataclasses.asdict(SPACE) | {"refuted": SIZE, "code": None} | claim)
    return folder


def in_pieces(top):
    """The tree as a run would write it: the top alone, then each subtree that it left open."""
    return [
        steps.piece([dataclasses.replace(top, children=[Case(SIZE) for _ in top.children])]),
        *(steps.piece([child]) for child in top.children),
    ]


@pytest.fixture(scope="module")
def honest():
    return solved()


@pytest.fixture(scope="module")
def six():
    return Checker(3, 6, 1), NormalForm(Space(3, 6, 1)).roots.of_size(4)


@pytest.fixture
def top(honest):
    def copy(case):
        return dataclasses.replace(case, children=[copy(child) for child in case.children])

    return copy(honest)


def test_an_honest_certificate_is_accepted_whole_or_in_pieces(top, tmp_path, monkeypatch):
    assert {case.step[:1] for case in below(top)} == {b"S", b"R", b"T", b"P", b"L", b"B"}
    assert verify(written(tmp_path / "whole", [steps.piece([top])]))["bound"] == SIZE + 1
    monkeypatch.setattr(certificate, "_VOLUME_BYTES", 1)
    assert verify(written(tmp_path / "parts", in_pieces(top)))["pieces"] > 1
    assert (tmp_path / "parts" / "pieces-00001.bin").exists()


def drop_a_block_size(top):
    top.children.pop()


def drop_a_child(top):
    first(top, b"B").children.pop()


def leave_a_child_open(top):
    first(top, b"B").children[1] = Case(SIZE)


def drop_the_other_tables(top):
    case = first(top, b"P")
    case.step, case.children = case.children[0].step, case.children[0].children


def change_a_multiplier(top):
    case = first(top, b"L", lambda case: case.fixings is not None)
    case.multipliers = case.multipliers.copy()
    case.multipliers[-1] += 20_000


def zero_the_multipliers(top):
    case = first(top, b"L", lambda case: not case.children)
    case.multipliers = np.zeros_like(case.multipliers)


def invent_a_symmetry(top):
    case = first(top, b"B")
    shift = np.arange(SPACE.words) ^ 0b1000000
    case.step = steps.branch_step(SPACE, struct.unpack("<H", case.step[1:3])[0], [shift])


def orient_after_branching(top):
    case = first(top, b"B").children[0]
    case.step, case.children, case.multipliers = steps.TABLES, [], None


def branch_on_the_root(top):
    first(top, b"B").step = steps.branch_step(SPACE, 0, [])


@pytest.mark.parametrize(
    ("forge", "complaint"),
    [
        (drop_a_block_size, "ends where a step should follow"),
        (drop_a_child, r"root \["),
        (leave_a_child_open, r"root \[.*left open"),
        (drop_the_other_tables, r"table \[.* more.*the inequality leaves"),
        (change_a_multiplier, r"further words.*the inequality leaves 1, not 0"),
        (zero_the_multipliers, "the inequality leaves"),
        (invent_a_symmetry, "a witness does not keep"),
        (orient_after_branching, "tables come after other steps"),
        (branch_on_the_root, "word 0 is not free"),
    ],
)
def test_a_forged_tree_is_rejected_at_its_place(top, tmp_path, forge, complaint):
    forge(top)
    with pytest.raises(Rejected, match=f"pieces-00000.bin, the piece at byte 0: .*{complaint}"):
        verify(written(tmp_path / "forged", [steps.piece([top])]))


@pytest.mark.parametrize(
    ("forge", "complaint"),
    [
        (lambda roots: roots[:-1], r"the roots stand for \d+ of the 1663740 possible blocks"),
        (lambda roots: np.vstack([roots[1:], 80 - roots[1:2, ::-1]]), "two roots are equivalent"),
        (lambda roots: np.vstack([roots[1:], np.uint8([[0, 1, 2, 2]])]), "a bad root"),
    ],
)
def test_a_dropped_or_repeated_root_is_rejected(forge, complaint, six):
    def piece(roots):
        return steps.piece([Case(64, 4, step=steps.roots_step(roots), children=[Case(64)])])

    checker, roots = six
    assert len(checker.check(piece(roots)).opened) == 1
    with pytest.raises(Rejected, match=f"size 64, smallest block 4.*{complaint}"):
        checker.check(piece(forge(roots)))


def test_pieces_must_link_up_in_a_folder_and_in_a_tally(top, tmp_path):
    pieces, checker = in_pieces(top), Checker(*SHAPE)

    def closes(some):
        tally = Tally()
        for piece in some:
            tally.add(checker.check(piece).tally())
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
        ({"part": [3, 2]}, "part must be"),
        ({"code": ["0" * SPACE.matches]}, "does not cover"),
        ({"code": ["9" * SPACE.matches]}, "not a ticket"),
        ({"code": 7}, "must list tickets"),
    ],
)
def test_a_false_claim_is_rejected(top, tmp_path, claim, complaint):
    with pytest.raises(Rejected, match=complaint):
        verify(written(tmp_path / "false", [steps.piece([top])], **claim))


def test_a_proof_does_not_carry_over_to_a_size_that_has_a_code(top, tmp_path):
    top.size += 1
    with pytest.raises(Rejected, match=f"size {SIZE + 1}"):
        verify(written(tmp_path / "raised", [steps.piece([top])], refuted=SIZE + 1))
    with pytest.raises(Rejected, match="left open"):
        verify(written(tmp_path / "found", [steps.piece([solved(SIZE + 1)])], refuted=SIZE + 1))


def test_statements_that_are_left_open_count_against_the_limits(tmp_path, monkeypatch):
    tree = struct.pack("<6I", SIZE, 2**32 - 1, 0, *[2**32 - 1] * 3) + b"SOO"
    assert len(Checker(*SHAPE).check(zlib.compress(bytes(4) + 100 * tree)).opened) == 200
    monkeypatch.setattr(checker, "MAX_PENDING_BYTES", 100_000)
    with pytest.raises(Rejected, match="too many statements wait"):
        Checker(*SHAPE).check(zlib.compress(bytes(4) + 100 * tree))
    monkeypatch.setattr(verification, "MAX_OPEN_STATEMENTS", 1)
    with pytest.raises(Rejected, match="byte 0: too many statements are left open"):
        verify(written(tmp_path, [zlib.compress(bytes(4) + tree)]))


def test_a_list_of_roots_is_not_excused_by_an_earlier_complete_one(top):
    seasoned, case = Checker(*SHAPE), first(top, b"R", lambda case: case.least == 1)
    seasoned.check(steps.piece([top]))
    case.step = b"R" + bytes(4)
    with pytest.raises(Rejected, match="the roots stand for 0 of"):
        seasoned.check(steps.piece([top]))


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


def test_scrambled_steps_are_rejected_or_harmless_and_never_crash(top):
    small = first(top, b"B", lambda case: 5 < len(list(below(case))) < 30)
    pieces = [zlib.decompress(each) for each in (steps.piece([small]), in_pieces(top)[0])]
    checker, rng, rejected = Checker(*SHAPE), random.Random(0), 0
    for _ in range(400):
        data = bytearray(rng.choice(pieces))
        data[-rng.randint(1, min(len(data), 600))] = rng.choice([0, 1, 255, *b"OSRTPLB"])
        try:
            checker.check(zlib.compress(data, 1))
        except Rejected:
            rejected += 1
    assert rejected > 100


@pytest.mark.parametrize(
    ("shape", "size", "least"),
    [
        ((3, 6, 1), 69, 7),
        ((3, 6, 1), 66, 6),
        ((3, 5, 1), 27, 2),
        ((2, 8, 1), 32, 7),
        ((4, 3, 1), 8, 0),
        ((3, 3, 1), 12, 0),
    ],
)
def test_the_checker_and_the_search_list_the_same_tables(shape, size, least):
    listed = NormalForm(Space(*shape)).tables(size, least)
    assert len(listed) and listed_tables(*shape, size, least).tolist() == listed.tolist()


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
    assert main(["verify", "run/certificate"]) == 0
    assert proved in capsys.readouterr().out


def test_checking_as_it_goes_catches_a_search_that_prunes_too_much(monkeypatch):
    confirm, iterate = Relaxation.confirm, Relaxation.iterate
    monkeypatch.setattr(Relaxation, "confirm", lambda *arguments: abs(confirm(*arguments)) + 1)
    monkeypatch.setattr(Relaxation, "iterate", lambda self: iterate(self) or self.margins.fill(1))
    arguments = "--symbols 2 --matches 7 --radius 2 --refute 6 --method blocks"
    assert run(arguments).result["status"] == "infeasible"
    checked = run(f"{arguments} --check")
    assert (checked.status, checked.result["status"]) == ("failed", "unknown")
    assert "the inequality leaves" in checked.error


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
