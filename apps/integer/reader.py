"""MPS and LP files, which HiGHS reads."""

import gzip
import re
import tempfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mwpy_apps.integer.highs import Kind, columns_of, model_of, new_highs, refused
from mwpy_apps.integer.model import Model
from mwpy_apps.integer.semicontinuous import with_switches

FORMATS = ".mps", ".lp"
# HiGHS warns of these and reads on, so that it would solve another model than was meant.
_LOSS = re.compile(r"ignored|same name")
_HARMLESS = re.compile(r"below tolerance")  # Coefficients of 1e-9 or less.
_LARGEST_SEMI_BOUND = 1e9
_PULP_MAXIMIZE = "*SENSE:Maximize"


class BadInstance(ValueError):
    pass


class Instance(NamedTuple):
    model: Model
    names: list[str]
    """Of the file's columns, which come first in the model."""
    maximize: bool = False
    """If so, the model's objective is the file's, negated."""


def format_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path) -> str:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            text = str(file.read())
    except (OSError, EOFError, zlib.error) as error:
        raise BadInstance(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from None
    if "\0" in text:
        raise BadInstance(f"{path} is not UTF-8 text; if it is gzipped, its name must end in .gz")
    return text.replace("\N{NO-BREAK SPACE}", " ")


def read_program(path: Path) -> Instance:
    text = read_text(path)
    if format_of(path) not in FORMATS:
        raise BadInstance(f"{path}: the name must end in .mps, .lp, .mps.gz or .lp.gz")
    if format_of(path) == ".mps" and not re.search("endata", text, re.IGNORECASE):
        raise BadInstance(f"{path} ends before ENDATA; it may be cut short")
    highs = _parse(path, text)
    if highs.getHessianNumNz():
        raise BadInstance(f"{path}: the objective is quadratic, and only linear ones are solved")
    lp = highs.getLp()
    model, maximize = model_of(lp), lp.sense_.value < 0
    if not model.width:
        raise BadInstance(f"{path} has no variables")
    if not np.isfinite(np.r_[model.cost, model.offset]).all():
        raise BadInstance(f"{path}: the objective has a coefficient of 1e20 or more")
    if text.startswith(_PULP_MAXIMIZE) and "OBJSENSE" not in text:
        raise BadInstance(
            f"{path}, line 1: {_PULP_MAXIMIZE} is only a comment; "
            "add the line OBJSENSE MAX before ROWS"
        )
    names = list(lp.col_names_)
    semi = columns_of(lp, Kind.kSemiContinuous) | columns_of(lp, Kind.kSemiInteger)
    semi &= (model.lower > 0) | (model.upper < 0)
    too_wide = semi & (np.maximum(np.abs(model.lower), np.abs(model.upper)) > _LARGEST_SEMI_BOUND)
    if too_wide.any():
        raise BadInstance(
            f"{path}: {names[too_wide.argmax()]} is semicontinuous, so it needs bounds within "
            f"±{_LARGEST_SEMI_BOUND:g}"
        )
    return Instance(with_switches(model, np.flatnonzero(semi).astype(np.int32)), names, maximize)


def _parse(path: Path, text: str) -> Any:
    highs, log = new_highs(options={"output_flag": True, "log_to_console": False}), []
    highs.cbLogging.subscribe(lambda event: log.append(event.message))
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, f"model{format_of(path)}")
        copy.write_text(text, encoding="utf-8")
        failed = refused(highs.readModel(str(copy)))
    for message in log:
        kind, _, rest = message.partition(":")
        if kind == "ERROR" or (kind == "WARNING" and _is_loss(rest)):
            place = re.search(r"--> .*:(\d+):\d+", rest)
            where = f"{path}, line {place[1]}" if place else path
            cause = rest.strip().splitlines()[0].replace(str(copy), "it")
            raise BadInstance(f"{where}: {cause:.300}")
    if failed:
        raise BadInstance(f"{path}: HiGHS cannot read it")
    return highs


def _is_loss(warning: str) -> bool:
    return bool(_LOSS.search(warning)) and not _HARMLESS.search(warning)
