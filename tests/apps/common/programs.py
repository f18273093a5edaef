"""A file's program in plain terms, for the tests of the two readers."""

from pathlib import Path

import pytest

from mwpy_apps.common.lp_format import read_lp
from mwpy_apps.common.model_text import BadInstance
from mwpy_apps.common.mps import read_mps


def read(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return (read_lp if name.endswith(".lp") else read_mps)(name)


def refusal(name, text):
    with pytest.raises(BadInstance) as raised:
        read(name, text)
    assert str(raised.value).startswith(f"{name}, line ")
    return str(raised.value).removeprefix(f"{name}, line ")


def edited(text, old, new):
    assert old in text
    return text.replace(old, new, 1)


def columns_of(program):
    """By name: the cost, the bounds, and whether it is an integer."""
    parts = program.cost, program.lower, program.upper, program.integer
    return dict(
        zip(program.names, zip(*(part.tolist() for part in parts), strict=True), strict=True)
    )


def rows_of(program):
    """Each row's lower limit, its coefficients by name, and its upper limit."""
    return [
        (lower, {program.names[program.columns[k]]: program.values[k] for k in range(*ends)}, upper)
        for lower, upper, *ends in zip(
            program.row_lower, program.row_upper, program.starts, program.starts[1:], strict=False
        )
    ]


def meaning(program):
    return program.maximize, program.offset, columns_of(program), rows_of(program)
