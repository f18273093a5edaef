"""0/1 programs, from MPS and LP files or from lists of Steiner triples."""

from pathlib import Path

import numpy as np

from mwpy_apps.common.model_text import BadInstance, numbered_lines
from mwpy_apps.integer.model import INTEGER, Model, starts_of
from mwpy_apps.integer.reader import FORMATS, Instance, format_of, read_program

MAX_VERTICES = 20_000  # nauty's graph takes a bit for each pair of them.
_MAX_LINE = 10_000


def read_binary_program(path: Path) -> Instance:
    instance = read_program(path) if format_of(path) in FORMATS else _read_triples(path)
    model = instance.model
    general = (model.kinds != INTEGER) | (model.lower < 0) | (model.upper > 1)
    if general.any():
        name = instance.names[general.argmax()]
        raise BadInstance(f"{path}: {name} is not a 0/1 variable; use `mwpy run mip`")
    return instance


def covering_model(elements: int, triples: list[list[int]]) -> Model:
    """Choose the fewest elements, counted from 0, that meet every triple."""
    return Model(
        cost=np.ones(elements),
        offset=0.0,
        lower=np.zeros(elements),
        upper=np.ones(elements),
        kinds=np.full(elements, INTEGER, np.uint8),
        row_lower=np.ones(len(triples)),
        row_upper=np.full(len(triples), np.inf),
        starts=starts_of([3] * len(triples)),
        columns=np.array(triples, np.int32).ravel(),
        values=np.ones(3 * len(triples)),
    )


def _read_triples(path: Path) -> Instance:
    lines = []
    for number, line in numbered_lines(path, _MAX_LINE):
        if words := line.partition("#")[0].replace(",", " ").replace(";", " ").split():
            lines.append((f"{path}, line {number}", words))
    if not lines:
        raise BadInstance(f"{path} is empty")
    header = "the numbers of elements and of triples (an MPS file's name must end in .mps)"
    elements, count = _integers(*lines[0], 2, header)
    if not 1 <= elements <= MAX_VERTICES - count:
        raise BadInstance(
            f"{lines[0][0]}: there must be an element, and at most {MAX_VERTICES:,} elements "
            "and triples in all"
        )
    triples = []
    for where, words in lines[1:]:
        triple = _integers(where, words, 3, "three elements")
        if len(set(triple)) < 3 or min(triple) < 1 or max(triple) > elements:
            raise BadInstance(f"{where}: a triple is three different elements from 1 to {elements}")
        triples.append([element - 1 for element in triple])
    if len(triples) != count:
        raise BadInstance(f"{lines[0][0]}: it announces {count} triples, but {len(triples)} follow")
    return Instance(covering_model(elements, triples), [f"x{n + 1}" for n in range(elements)])


def _integers(where: str, words: list[str], count: int, expected: str) -> list[int]:
    if len(words) != count or not all(word.isdecimal() and len(word) < 20 for word in words):
        raise BadInstance(f"{where}: expected {expected}, found {' '.join(words)!r:.60}")
    return [int(word) for word in words]
