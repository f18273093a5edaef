"""Numbers that were rounded when the file was written, such as 0.3333333333."""

import functools
import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal, TypeAlias

import numpy as np

from mwpy_apps.common.rational_lp import decimal_of
from mwpy_apps.stochastic.program import COST, Program
from mwpy_apps.stochastic.scaling import numbers
from mwpy_apps.stochastic.tree import ExplicitTree, Tree

# Each number as it is written; or each rounded one as the simple fraction that it is near; or as
# written, with the rows and bounds widened by what their rounded numbers may be wrong by.
Reading: TypeAlias = Literal["written", "simplest", "widened"]

_FEWEST_DIGITS, _FEWEST_PLACES, _DOUBLE_DIGITS = 8, 6, 15
_ARITHMETIC_ERROR = 1e-15  # Relative: that of a few operations in double precision.
_CHANCE_MATCH = 1e-3  # How often a number that is no simple fraction may be taken for one.
_CACHED = 1 << 16

written = functools.lru_cache(_CACHED)(decimal_of)


@functools.lru_cache(_CACHED)
def error_of(value: float) -> float:
    """What a number may be wrong by. One with few digits, or a whole one, is meant as it is."""
    if not math.isfinite(value) or value.is_integer():
        return 0.0
    _, digits, exponent = Decimal(repr(value)).as_tuple()
    long = len(digits) >= _FEWEST_DIGITS and -int(exponent) >= _FEWEST_PLACES
    if not long and len(digits) < _DOUBLE_DIGITS:
        return 0.0
    # Under one in the last place, since 1.0000001 is not a way to write 1.
    return max(0.9 * 10.0 ** int(exponent), _ARITHMETIC_ERROR * abs(value))


@functools.lru_cache(_CACHED)
def simplest(value: float) -> Any:
    if not (error := error_of(value)):
        return written(value)
    fraction = written(value).limit_denominator(max(int(math.sqrt(_CHANCE_MATCH / error)), 1))
    return fraction if abs(fraction - written(value)) <= error else written(value)


def reader(program: Program, reading: Reading) -> Callable[[float], Any]:
    """Gives what a double of the program stands for."""
    number = simplest if reading == "simplest" else written
    long = {
        sign * value: sign * Fraction(Decimal(digits))
        for digits, value in program.stand_ins.items()
        if reading != "simplest" or not _is_near_a_fraction(value)
        for sign in (1, -1)
    }
    return (lambda value: long.get(value) or number(value)) if long else number


def _is_near_a_fraction(value: float) -> bool:
    return bool(error_of(value) and simplest(value) != written(value))


def rounds_constraints(program: Program, tree: Tree) -> bool:
    tables = (values[:, rows != COST] for rows, _, values in numbers(program, tree))
    return any(error_of(value) for table in tables for value in np.unique(table).tolist())


def has_simpler(program: Program, tree: Tree) -> bool:
    """Whether the reading "simplest" differs from "written"."""
    tables = [
        values[:, rows == COST] * program.unit for rows, _, values in numbers(program, tree)
    ] + [values[:, rows != COST] for rows, _, values in numbers(program, tree)]
    if isinstance(tree, ExplicitTree):
        tables.append(tree.scenario_probabilities())
    else:
        tables += [block.probabilities for block in tree.blocks]
    values = (value for table in tables for value in np.unique(table).tolist())
    return any(map(_is_near_a_fraction, values))
