"""The C checker and the Python one must give the same verdict on every certificate.

They share no code, so a disagreement is a fault in one of them or in docs/certificates.md.
"""

import hashlib
import itertools
import json
import random
import re
import shutil
import struct
import subprocess
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from mwpy_apps.footballpool.certificate import verify
from mwpy_apps.footballpool.checker_lists import listed_tables
from mwpy_apps.footballpool.statements import Statement
from tests.apps.footballpool import prover
from tests.apps.footballpool.prover import FORMS
from tests.support.processes import REPOSITORY

STORED = REPOSITORY / "tests/apps/stored"
UNSET = 2**32 - 1
SANITIZED = ("-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")


def build(folder, *options):
    def compile_c(*words, **more):
        return subprocess.run(["cc", *words], capture_output=True, text=True, **more)

    if not shutil.which("cc") or compile_c("-E", "-", input="#include <zlib.h>").returncode:
        pytest.skip("the second checker needs a C compiler and zlib.h")
    program, source = folder / "verify", REPOSITORY / "checker/verify.c"
    strict = ("-std=c11", "-pedantic", "-Wall", "-Wextra", "-Werror")
    done = compile_c(*strict, *options, "-o", program, source, "-lz")
    assert done.returncode == 0, done.stderr
    return program


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return build(tmp_path_factory.mktemp("plain"), "-Og")  # The quickest to build and run


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    return build(tmp_path_factory.mktemp("sanitized"), *SANITIZED)


def run_checker(program, folder, find_leaks=False):
    """Return the lines of an acceptance as a dict, or the text of a rejection."""
    options = {"ASAN_OPTIONS": f"detect_leaks={find_leaks:d}"}  # It takes most of a short run.
    done = subprocess.run([program, folder], capture_output=True, text=True, env=options)
    if done.returncode == 0:
        assert not done.stderr
        return dict(re.findall(r"^(\w+): (.*)$", done.stdout, re.MULTILINE))
    # A sanitizer also exits with 1, but it says more.
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    assert re.fullmatch(r"rejected: .*\n", done.stderr), done.stderr
    return done.stderr


def both_accept(program, folder, what=""):
    second = run_checker(program, folder)
    try:
        first = verify(Path(folder), lambda line: None)
    except ValueError as error:
        first = str(error)
        # Python judges the claim, so this is how it accepts one part of several.
        if "parts, these are missing" in first:
            assert isinstance(second, dict) and "part" in second, f"{what}\nC: {second}"
            return True
    assert type(first) is type(second), f"{what}\nPython: {first}\nC: {second}"
    if isinstance(first, str):
        return False
    if "part" not in second:
        assert first["proved"].endswith(second["proved"]) or "and" in second, what
    for count in ("pieces", "inequalities"):
        assert first[count] == int(second[count]), what
    return True


def read(folder):
    """Return a certificate's claim and its inflated pieces."""
    claim, pieces = json.loads((folder / "claim.json").read_text()), []
    for number, length in enumerate(claim.pop("volumes")):
        data, at = (folder / f"pieces-{number:05}.bin").read_bytes(), 0
        while at < length:
            (size,) = struct.unpack_from("<I", data, at)
            pieces.append(zlib.decompress(data[at + 4 : at + 4 + size]))
            at += 4 + size
    return claim, pieces


def write(claim, pieces):
    folder = Path("written")
    folder.mkdir(exist_ok=True)
    data = b"".join(u32(len(packed)) + packed for packed in (zlib.compress(p, 1) for p in pieces))
    (folder / "pieces-00000.bin").write_bytes(data)
    (folder / "claim.json").write_text(json.dumps({"volumes": [len(data)] * bool(data)} | claim))
    return folder


def u32(*values):
    return struct.pack(f"<{len(values)}I", *values)


def claim_of(q, n, radius, refuted, part=None, form="pair"):
    space = {"symbols": q, "matches": n, "radius": radius, "refuted": refuted}
    return {"app": "footballpool", "format": 2, "form": form, **space, "part": part}


def start_of(size):
    return u32(size, UNSET, 0, UNSET, UNSET, UNSET)


def lengths_of(claim):
    """The entries in a row of multipliers, and the groups."""
    q, n = claim["symbols"], claim["matches"]
    if claim["format"] == 2 and claim["form"] == "pair":
        return q**n + 2 * q + (q + 2) * (n - 2) * q + 1, 2 * q
    return q**n + n * (n - 1) // 2 * q * q + (n - 2) * q + 1, q * q


def spans_of(piece, claim):
    """Where each statement and step starts and stops. Sizes and roots must be below the letters."""
    q, n, (length, groups) = claim["symbols"], claim["matches"], lengths_of(claim)
    at, spans = 4 + 2 * struct.unpack_from("<I", piece)[0] * length, []
    while at < len(piece):
        kind = chr(piece[at]) if piece[at] >= ord("A") else "statement"
        if kind == "statement":
            _, s, _, *counts = struct.unpack_from("<6I", piece, at)
            lists = zip(counts, (s, groups + 1, 1), strict=True)
            size = 24 + sum(count * width for count, width in lists if count != UNSET)
        elif kind == "R":
            size = re.compile(b"[A-Z]").search(piece, at + 5).start() - at
        elif kind == "B":
            size = 5 + struct.unpack_from("<H", piece, at + 3)[0] * n * (q + 1)
        else:
            size = {"D": 9, "P": 9, "L": 5}.get(kind, 1)
        spans.append((kind, at, at + size))
        at += size
    return spans


def mutate_piece(piece, claim, rng):
    piece, spans = bytearray(piece), spans_of(piece, claim)
    # Drawing the kind first gives the rare steps their share.
    kind = rng.choice(sorted({kind for kind, _, _ in spans}))
    _, start, stop = rng.choice([span for span in spans if span[0] == kind])
    change = rng.choice(["letter", "operand", "operand", "tail", "drop", "repeat", "weight", "cut"])
    if change == "letter":
        piece[start] = rng.choice(b"SRDTFPLBO")
    elif change in ("operand", "tail"):  # The tail has the roots, witnesses, tables or marks.
        at = rng.randrange(start, min(stop, start + 9) if change == "operand" else stop)
        piece[at] = rng.choice([piece[at] + 1, piece[at] - 1, 0, 255]) % 256
    elif change in ("drop", "repeat"):
        piece[start:stop] = piece[start:stop] * 2 * (change == "repeat")
    elif change == "weight":
        for _ in range(rng.choice([1, 30])):
            piece[rng.randrange(spans[0][1])] = rng.randrange(256)
    else:
        del piece[rng.choice([start, rng.randrange(len(piece))]) :]
    return bytes(piece), f"{change} at the {kind} at byte {start}"


def mutate(claim, pieces, rng):
    claim, pieces = dict(claim), list(pieces)
    i, j = rng.randrange(len(pieces)), rng.randrange(len(pieces))
    what = rng.choice(["bytes"] * 10 + ["claim", "claim", "drop", "repeat", "swap"])
    if what == "bytes":
        pieces[i], what = mutate_piece(pieces[i], claim, rng)
    elif what == "drop":
        del pieces[i]
    elif what == "repeat":
        pieces.insert(j, pieces[i])
    elif what == "swap":
        pieces[i], pieces[j] = pieces[j], pieces[i]
    else:
        numbers = ["format", "symbols", "matches", "radius", "refuted"]
        key = rng.choice([*numbers, "form", "part", "code"])
        values = [None, -1, 1.0, "2", True, []]
        if key == "part":
            values = [None, [1, 1], [1, 2], [2, 2], [0, 1], [2, 1], [1, 2**32], [1], 1]
        elif key == "form":
            values += FORMS * 3
        elif key == "code":
            code = claim.get("code") or ["0" * claim["matches"]]
            values += [code[1:], code + code[:1], [*code, "9" * claim["matches"]], [*code, "0"]]
        else:
            values += [claim[key] + 1, claim[key] - 1] * 4
        claim[key] = rng.choice(values)
        what = f"{key} = {claim[key]}"
    return claim, pieces, f"{what}, pieces {i} and {j}"


def compare_on_mutants(program, folder, count):
    claim, pieces = read(folder)
    assert both_accept(program, write(claim, pieces))
    rejected = 0
    for seed in range(count):
        *mutant, what = mutate(claim, pieces, random.Random(seed))
        rejected += not both_accept(program, write(*mutant), f"seed {seed}: {what}")
    assert count / 2 < rejected < count


def compare_at_the_margin(program, folder, count):
    """Raise some multipliers to the last value that is accepted, and to the next one."""
    claim, pieces = read(folder)
    q, n, rng = claim["symbols"], claim["matches"], random.Random(0)
    length, groups = lengths_of(claim)
    rows = [struct.unpack_from("<I", piece)[0] for piece in pieces]

    def changed(i, at, value):
        piece = bytearray(pieces[i])
        piece[at], piece[at + rows[i] * length] = value & 255, value >> 8
        return write(claim, [*pieces[:i], piece, *pieces[i + 1 :]])

    # nu, a cap or a block, two groups, and a slab
    entries = [[length - 1], range(q**n + groups, length - 1 - (n - 2) * q)]
    entries += [range(q**n, q**n + q), range(q**n + q, q**n + groups), [length - 2]]
    for trial in range(count if any(rows) else 0):  # A small proof may need no inequality.
        (i,) = rng.choices(range(len(pieces)), rows)
        at = 4 + rng.randrange(rows[i]) * length + rng.choice(entries[trial % 5])
        holds, fails = pieces[i][at] | pieces[i][at + rows[i] * length] << 8, 2**16
        while fails - holds > 1:
            value = (holds + fails) // 2
            accepted = isinstance(run_checker(program, changed(i, at, value)), dict)
            holds, fails = (value, fails) if accepted else (holds, value)
        assert both_accept(program, changed(i, at, holds), f"piece {i}, byte {at}")
        if fails < 2**16:
            assert not both_accept(program, changed(i, at, fails), f"piece {i}, byte {at}")


@pytest.mark.parametrize(
    ("name", "proved"),
    [("certificate-1", "K_2(7,2) = 7"), ("footballpool-1/run/certificate", "K_2(7,2) >= 5")],
)
def test_both_accept_the_stored_proofs(plain, name, proved):
    assert both_accept(plain, STORED / name)
    assert run_checker(plain, STORED / name)["proved"] == proved


def test_both_judge_mutants_of_a_stored_proof_alike(plain):
    compare_on_mutants(plain, STORED / "certificate-1", 40)


def test_both_find_the_same_margins_in_a_stored_proof(plain):
    compare_at_the_margin(plain, STORED / "certificate-1", 2)


@pytest.fixture(scope="module")
def pair_proof(tmp_path_factory):
    slow = prover.Prover(2, 6, 1)
    tree = slow.prove(Statement(11))
    pieces = [prover.piece(tree.alone()), *map(prover.piece, tree.children)]
    return slow.write(tmp_path_factory.mktemp("pair") / "proof", pieces, 11)


def test_both_judge_mutants_in_the_pair_form_alike(plain, pair_proof):
    compare_on_mutants(plain, pair_proof, 40)


def test_both_find_the_same_margins_in_the_pair_form(plain, pair_proof):
    compare_at_the_margin(plain, pair_proof, 5)


def test_both_accept_a_proof_only_in_its_own_form(plain, pair_proof):
    for folder, own in [(pair_proof, "pair"), (STORED / "certificate-1", "block")]:
        claim, pieces = read(folder)
        claim.pop("form", None)
        for number, form in itertools.product((1, 2), (*FORMS, "pairs", None, "absent")):
            keys = claim | {"format": number} | ({} if form == "absent" else {"form": form})
            expected = own == (form if number == 2 else "block")
            assert both_accept(plain, write(keys, pieces)) == expected, keys


@pytest.mark.parametrize("form", FORMS)
def test_both_allow_parts_only_in_the_pair_form(plain, form):
    piece = u32(0) + start_of(3) + b"SR" + u32(1) + b"D" + u32(1, 1) + b"O"
    for pieces in ([], [piece]):
        folder = write(claim_of(2, 3, 1, 0, [1, 1], form), pieces)
        assert both_accept(plain, folder) == (form == "pair")
    assert not both_accept(plain, write(claim_of(2, 3, 1, 0, None, form), [piece]))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("space", "size", "least"),
    [
        ((3, 5, 2), 17, 1),
        ((3, 4, 2), 14, 0),
        ((2, 8, 2), 14, 1),
        ((4, 3, 1), 9, 0),
    ],
)
def test_both_list_the_same_tables(plain, space, size, least, form):
    """The second piece spells out Python's list, and links up only if C left the same one open."""
    root = np.zeros((1, least), np.uint8)
    tables = listed_tables(*space, size, least, form)
    first = u32(0) + start_of(size) + b"S" + b"O" * least + b"R" + u32(1) + root.tobytes() + b"TO"
    first += b"O" * (size // space[0] ** 2 - least)
    for rows, same in [(tables, True), (tables[:-1], False)]:
        second = u32(0) + prover.spelled(Statement(size, least, 3, root, rows))
        pieces = [first, second + b"P" + u32(0, 1) + b"OO"]
        assert both_accept(plain, write(claim_of(*space, 0, form=form), pieces)) == same


def test_a_rejection_names_its_place(plain):
    claim, (piece,) = read(STORED / "certificate-1")
    at = next(start for kind, start, _ in spans_of(piece, claim) if kind == "L")
    wrong = piece[: at + 1] + u32(999) + piece[at + 5 :]
    said = run_checker(plain, write(claim, [wrong]))
    assert f"pieces-00000.bin, the piece at byte 0, step L before its byte {at + 5} (size" in said
    assert said.endswith("not 999\n")


def test_both_judge_damaged_files_alike(plain):
    claim, (piece,) = read(STORED / "certificate-1")
    packed = zlib.compress(piece)
    whole = u32(len(packed)) + packed
    for data, length, good in [
        (whole + b"ignored", len(whole), True),
        (whole[:-1], len(whole), False),
        (whole, len(whole) - 1, False),
        (whole + b"\0", len(whole) + 1, False),
        (whole[:-1] + bytes([whole[-1] ^ 1]), len(whole), False),
        (u32(len(packed) + 1) + packed + b"\0", len(whole) + 1, False),
        (u32(UNSET) + packed, len(whole), False),
        (whole, 0, False),
    ]:
        folder = write(claim | {"volumes": [length], "other": {"refuted": [1.5, '"]']}}, [])
        (folder / "pieces-00000.bin").write_bytes(data)
        assert both_accept(plain, folder) == good
    text = (write(claim, [piece]) / "claim.json").read_text()
    for broken in ("", "[]", text[:-1], text[:60], text + "}", "[" * 200):
        (folder / "claim.json").write_text(broken)
        assert not both_accept(plain, folder)


def test_a_part_claims_no_bound_and_names_its_dealt_set(plain):
    # Part 2 of 2 is dealt none of the one root for s = 0, so it closes a false claim.
    piece = u32(0) + start_of(3) + b"SR" + u32(1) + b"D" + u32(2, 2)
    said = run_checker(plain, write(claim_of(2, 3, 1, 3, [2, 2]), [piece]))
    dealt = hashlib.sha256(u32(3, 0, 2, 1, UNSET, UNSET)).hexdigest()
    assert (said["part"], said["dealt"]) == ("2/2 of size 3 for K_2(3,1)", dealt)
    assert "proved" not in said
    for part in (None, [1, 2], [2, 3]):
        assert not both_accept(plain, write(claim_of(2, 3, 1, 3, part), [piece]))


def branching(word, *orders):
    """A step for K_3(4,1), whose witnesses rename no symbol."""
    witnesses = b"".join(bytes(order + [0, 1, 2] * 4) for order in orders)
    return b"B" + struct.pack("<HH", word, len(orders)) + witnesses


def test_both_reject_for_one_broken_rule(plain):
    def accepted(piece, **changes):
        return both_accept(plain, write(claim_of(3, 4, 1, 0, [1, 1]) | changes, [piece]))

    top, deal = u32(0) + start_of(9) + b"SR" + u32(1), b"D" + u32(1, 1)
    assert accepted(top + deal + branching(9, [0, 1, 3, 2]) + b"OOO")
    turning = top + branching(9, [1, 0, 3, 2]) + b"OOO"
    assert accepted(turning, form="block", part=None) and not accepted(turning)
    assert not accepted(top + branching(9) + deal + b"OOO")
    assert not accepted(top + branching(9, [0, 1, 2, 2]) + b"OOO")
    assert not accepted(top + b"OO", refuted=9)
    assert not accepted(top + b"OO", code=["0000"])
    assert not accepted(u32(0) + start_of(9) + b"O")
    assert not accepted(u32(1) + bytes(2 * lengths_of(claim_of(3, 4, 1, 0))[0]) + top[4:] + b"OO")


@pytest.mark.parametrize(
    ("form", "witness"),
    [
        ("pair", [0, 1, 2, 3, 0, 1, 2, 0, 2, 1, *[0, 1, 2] * 2]),
        ("block", [1, 0, 2, 3, *[0, 1, 2] * 4]),
    ],
)
def test_both_need_a_witness_to_keep_every_table(plain, form, witness):
    def accepted(start, stop):
        top = u32(0) + start_of(12) + b"SOR" + u32(1) + b"\0TP" + u32(start, stop)
        piece = top + prover.branch_text(9, [bytes(witness)]) + b"OOO"
        return both_accept(plain, write(claim_of(3, 4, 1, 0, form=form), [piece]))

    alone = [accepted(i, i + 1) for i in range(6)]
    pairs = list(itertools.pairwise(alone))
    assert (True, False) in pairs and (False, True) in pairs
    assert [accepted(i, i + 2) for i in range(5)] == [all(pair) for pair in pairs]


def random_witness(q, n, rng):
    """Mostly near the identity, which gives it a chance to keep a statement."""

    def shuffled(values, chance):
        return rng.sample(values, len(values)) if rng.random() < chance else values

    order = shuffled([0, 1], 0.4) + shuffled(list(range(2, n)), 0.3)
    renaming = [x for c in range(n) for x in shuffled(list(range(q)), 0.5 if c < 2 else 0.2)]
    if rng.random() < 0.1:
        renaming[rng.randrange(n * q)] = rng.randrange(q + 1)
    return bytes(shuffled(order, 0.1) + renaming)


def compare_on_random_steps(program, form, q, n, radius, size, s, roots, seeds):
    """Try random steps down one path, and leave the rest open, so each rule decides by itself.

    A mutant of a real proof is often rejected for what follows the change. Here nothing follows:
    the claim is for the size 0, and statements of other sizes may stay open.
    """
    claim = claim_of(q, n, radius, 0, [1, 2] if form == "pair" else None, form)
    verdicts = Counter()
    for seed in seeds:
        rng = random.Random(seed)
        done = u32(0) + start_of(size) + b"S" + b"O" * s
        done += b"R" + u32(len(roots)) + bytes(x for root in roots for x in root)
        waiting = b"O" * (size // q**2 - s)
        for letter in rng.choices("DPP", k=2) + rng.choices("TTTPPBBBBBSR", k=14):
            step, siblings = letter.encode(), b""
            if letter == "D":
                step += u32(rng.choice([1, 1, 2]), 2)
            elif letter == "P":
                start = rng.randrange(3)
                step, siblings = step + u32(start, start + rng.choice([0, 1, 1, 1, 4])), b"O"
            elif letter == "B":
                witnesses = [random_witness(q, n, rng) for _ in range(rng.choice([0, 1, 1, 2]))]
                step += struct.pack("<HH", rng.randrange(q**n + 1), len(witnesses))
                step += b"".join(witnesses)
                step, siblings = rng.choice([(step, b"O"), (step + b"O", b"")])
            folder = write(claim, [done + step + b"O" + siblings + waiting])
            accepted = both_accept(program, folder, f"seed {seed}: {done + step}")
            verdicts[letter, accepted] += 1
            if accepted:
                done, waiting = done + step, siblings + waiting
    return verdicts


RANDOM_STEPS = [
    (3, 4, 1, 12, 0, [[]]),
    (3, 4, 1, 13, 1, [[4]]),
    (3, 4, 1, 22, 2, [[0, 1], [0, 4]]),
    (2, 5, 1, 12, 2, [[0, 1], [0, 3], [0, 7]]),
    (4, 3, 1, 18, 1, [[0]]),
    (3, 5, 2, 11, 1, [[0]]),
]


@pytest.mark.parametrize("form", FORMS)
def test_both_judge_random_steps_alike(plain, form):
    verdicts = compare_on_random_steps(plain, form, *RANDOM_STEPS[1], seeds=range(4))
    assert all(verdicts[letter, verdict] for letter in "TB" for verdict in (True, False))


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("case", RANDOM_STEPS)
def test_both_judge_many_random_steps_alike(sanitized, case, form):
    verdicts = compare_on_random_steps(sanitized, form, *case, seeds=range(100, 115))
    assert all(verdicts[letter, verdict] for letter in "TPB" for verdict in (True, False))
    assert verdicts["D", False] and bool(verdicts["D", True]) == (form == "pair")


@pytest.mark.parametrize(
    ("roots", "complete"),
    [
        ([0, 1, 0, 4], True),
        ([5, 7, 2, 8], True),
        ([0, 1], False),
        ([0, 1, 0, 3], False),  # Two of one class, whose sizes do add up
        ([0, 1, 4, 0], False),
        ([0, 1, 0, 9], False),
        ([], False),
    ],
)
def test_both_need_a_complete_list_of_roots(plain, roots, complete):
    piece = u32(0) + start_of(18) + b"SOOR" + u32(len(roots) // 2)
    folder = write(claim_of(3, 4, 1, 0), [piece + bytes(roots) + b"O"])
    assert both_accept(plain, folder) == complete


@pytest.mark.slow
@pytest.mark.parametrize(
    ("space", "size", "part", "form"),
    [
        ((3, 5, 2), 6, None, "pair"),
        ((3, 5, 2), 6, None, "block"),
        ((2, 7, 2), 6, (1, 2), "pair"),
    ],
)
def test_both_judge_the_steps_of_format_2_alike(plain, sanitized, space, size, part, form):
    """Both forms, dealt roots and branchings over several tables, whatever the search uses."""
    slow = prover.Prover(*space, form)
    tree = slow.prove(Statement(size), part)
    folder = slow.write(Path("proof"), [prover.piece(tree)], size, part=part)
    compare_on_mutants(sanitized, folder, 100)
    compare_at_the_margin(plain, folder, 10)


def fresh_certificate(shell, arguments):
    # A short grain cuts the proof into many pieces.
    options = ("--certificate", "--workers", 1, "--task-grain", 0.002)
    shell.run("footballpool", *arguments.split(), *options).outcome(seconds=300)
    return shell.run_dir / "certificate"


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        "--symbols 2 --matches 7 --radius 2 --refute 6",
        "--matches 5 --radius 2 --refute 6",
        "--symbols 4 --matches 3",
        "--matches 5 --refute 26",
    ],
)
def test_both_judge_fresh_proofs_and_their_mutants_alike(plain, sanitized, shell, arguments):
    folder = fresh_certificate(shell, arguments)
    assert "proved" in run_checker(sanitized, folder, find_leaks=True)
    compare_on_mutants(sanitized, folder, 100)
    compare_at_the_margin(plain, folder, 10)


@pytest.mark.slow
def test_both_accept_a_proof_for_six_matches(shell, tmp_path):
    program = build(tmp_path, "-O3")
    folder = fresh_certificate(shell, "--matches 6 --refute 62")
    assert both_accept(program, folder)
    assert run_checker(program, folder)["proved"] == "K_3(6,1) >= 63"
