"""Random programs, written in both formats, come back with every digit."""

import math
import random
from fractions import Fraction

import pytest

from mwpy_apps.common.model_text import BadInstance
from tests.apps.common.programs import read

NAMES = ["x", "y[0,1]", "z(a_b)", "name", "RHS", "e1", "end", "é", "w.2#"]


def number(rng):
    digits = rng.randrange(1, 10 ** rng.choice([1, 3, 15, 17, 25]))
    return f"{rng.choice('+-')}0.{digits}e{rng.randint(-12, 9)}"


def random_program(rng):
    """Each column has a cost and two bounds. Each row has a sense, a limit and entries."""
    names = rng.sample(NAMES, rng.randint(1, 6))
    columns = {name: [number(rng) for _ in range(3)] for name in names}
    rows = [
        (rng.choice("LGE"), number(rng), {n: number(rng) for n in names if rng.random() < 0.6})
        for _ in range(rng.randint(0, 4))
    ]
    return columns, rows


def as_mps(columns, rows, rng):
    lines = [
        "NAME",
        "ROWS",
        " N obj",
        *(f" {row[0]} r{i}" for i, row in enumerate(rows)),
        "COLUMNS",
    ]
    for name, (cost, _, _) in columns.items():
        entries = [f" {name} r{i} {row[2][name]}" for i, row in enumerate(rows) if name in row[2]]
        entries += [f" {name} obj {cost}"] * rng.randint(1, 2)
        lines += rng.sample(entries, len(entries))
    lines += ["RHS", *(f" rhs r{i} {row[1]}" for i, row in enumerate(rows)), "BOUNDS"]
    for name, (_, lower, upper) in columns.items():
        lines += [f" UP b {name} {upper}", f" LO b {name} {lower}"]
    return "\n".join([*lines, "ENDATA"])


def as_lp(columns, rows, rng):
    def terms(pairs):
        return "".join(rng.choice(["", " ", "\n"]) + f"{value} {name} " for name, value in pairs)

    lines = ["min", terms((name, column[0]) for name, column in columns.items()), "st"]
    for i, (sense, limit, entries) in enumerate(rows):
        relation = {"L": "<=", "G": ">=", "E": "="}[sense]
        lines.append(
            f"r{i}: {terms(rng.sample([*entries.items()], len(entries)))}{relation}{limit}"
        )
    lines += ["bounds", *(f"{low} <= {name} <= {up}" for name, (_, low, up) in columns.items())]
    return "\n".join([*lines, "end"])


def exact(program, field):
    return [
        Fraction(program.digits.get(f"{field} {i}", repr(value))) if math.isfinite(value) else None
        for i, value in enumerate(getattr(program, field).tolist())
    ]


@pytest.mark.parametrize(("name", "write"), [("a.mps", as_mps), ("a.lp", as_lp)])
def test_a_written_program_is_read_back_exactly(name, write):
    rng = random.Random(1)
    for _ in range(150):
        columns, rows = random_program(rng)
        program = read(name, write(columns, rows, rng))
        assert program.names == list(columns)
        for place, field in enumerate(["cost", "lower", "upper"]):
            assert exact(program, field) == [Fraction(each[place]) for each in columns.values()]
        for field, open_sense in ("row_lower", "L"), ("row_upper", "G"):
            limits = [None if sense == open_sense else Fraction(limit) for sense, limit, _ in rows]
            assert exact(program, field) == limits
        assert exact(program, "values") == [Fraction(v) for row in rows for v in row[2].values()]
        assert [program.names[j] for j in program.columns] == [n for row in rows for n in row[2]]
        for key, digits in program.digits.items():
            field, index = key.split()
            assert getattr(program, field)[int(index)] == float(digits)
            assert Fraction(digits) != Fraction(repr(float(digits)))


@pytest.mark.parametrize(("name", "write"), [("a.mps", as_mps), ("a.lp", as_lp)])
def test_a_file_that_is_cut_short_is_refused(name, write):
    rng = random.Random(2)
    for _ in range(100):
        text = write(*random_program(rng), rng)
        with pytest.raises(BadInstance, match=name):
            read(name, text[: rng.randrange(len(text))])
