"""A run's model, starting surplus and stopping rule, and their JSON form."""

import dataclasses
import difflib
import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mwpy_apps.moralhazard.model import Floats, Model, plain
from mwpy_apps.moralhazard.units import unit_of_differences

FORMAT = 1
MAX_BYTES = 16 * 2**20
MAX_POINTS = 500
MAX_MAGNITUDE = 1e6
# Likelihood ratios are coefficients, and magnify the solvers' tolerance past this.
SMALLEST_PROBABILITY = 1e-4
_ROW_SUM_TOLERANCE = 1e-9
_SLACK = 1e-6
_PARAMETERS = "beta", "gamma", "kappa", "effort_utility", "outputs", "technology"
_GRIDS = "C", "W", "V", "R", "M"
_OPTIONAL = "initial_surplus", "tolerance", "max_passes", "format"
_RESULTS = "first_pass", "converged", "passes"  # A file of results is a configuration too.

FULL_SIZE: dict[str, Any] = {
    "parameters": {
        "beta": 0.8,
        "gamma": 0.5,
        "kappa": 0,
        "effort_utility": [2, 2 * math.sqrt(0.6)],
        "outputs": [1, 2],
        "technology": [
            [0.882, 0.018, 0.018, 0.082],
            [0.392, 0.508, 0.008, 0.092],
            [0.392, 0.008, 0.508, 0.092],
            [0.352, 0.048, 0.048, 0.552],
        ],
    },
    "grids": {
        "C": {"range": [0, 2.25], "count": 18},
        "W": {"range": [10, 25], "count": 30},
        "V": {"range": [8, 23], "count": 26},
        "R": {"range": [10, 25], "count": 40},
        "M": {"range": [0, 1], "count": 101},
        "surplus_levels": 52,
    },
}


class ConfigurationError(ValueError):
    """Its message names the key and the cause."""


@dataclasses.dataclass(frozen=True, eq=False)
class Configuration:
    model: Model
    initial_surplus: Floats
    tolerance: float
    max_passes: int

    def as_json(self) -> dict[str, Any]:
        fields = vars(self.model)
        return {
            "format": FORMAT,
            "parameters": {name: plain(fields[name]) for name in _PARAMETERS},
            "grids": {name: plain(fields[name]) for name in (*_GRIDS, "surplus_levels")},
            "initial_surplus": plain(self.initial_surplus),
            "tolerance": self.tolerance,
            "max_passes": self.max_passes,
        }


def read(path: str) -> Configuration:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ConfigurationError(f"the file is over the limit of {MAX_BYTES >> 20} MiB")
        found = parse(json.loads(content, object_pairs_hook=_without_repeats, parse_int=float))
        _check_reach(found.model)
        return found
    except OSError as error:
        cause = f"cannot be read: {error.strerror}"
    except json.JSONDecodeError as error:
        rest = error.doc[error.pos :].partition("\n")[0].strip()
        cause = f"line {error.lineno}, column {error.colno}: not JSON: {error.msg}; "
        cause += f"found {_shown(rest)}" if rest else "found nothing more"
    except UnicodeDecodeError:
        cause = "not JSON: the text is not UTF-8"
    except RecursionError:
        cause = "its lists or objects nest too deeply"
    except ConfigurationError as error:
        cause = str(error)
    raise ConfigurationError(f"{path}: {cause}")


def parse(data: Any) -> Configuration:
    if isinstance(data, dict) and data.get("format", FORMAT) != FORMAT:
        raise _wrong("format", f"{FORMAT} for this mwpy to read it", data["format"])
    _check_keys(data, "", ("parameters", "grids"), (*_OPTIONAL, *_RESULTS))
    model = Model(**_parameters(data["parameters"]), **_grids(data["grids"]))
    if model.C[0] < 0 or (model.C[0] == 0 and model.gamma < 0):
        raise _wrong("grids.C[0]", "above 0" if model.gamma < 0 else "at least 0", model.C[0])
    with np.errstate(over="ignore"):
        _check_size(model.utility(model.C), "parameters.gamma: the utility of grids.C")
        surplus = _initial_surplus(data.get("initial_surplus"), model)
    usual = 1e-3 * min(unit_of_differences(model), 1)
    tolerance = _number(data.get("tolerance", usual), "tolerance")
    if tolerance <= 0:
        raise _wrong("tolerance", "above 0", tolerance)
    max_passes = _count(data.get("max_passes", 300), "max_passes", int(MAX_MAGNITUDE))
    return Configuration(model, surplus, tolerance, max_passes)


def _check_reach(model: Model) -> None:
    """Such grids would end `infeasible`, which would say nothing of the economy."""
    low, high = model.utility(model.C[[0, -1]]) + model.beta * model.W[[0, -1]]
    if not ((low - _SLACK <= model.V) & (high + _SLACK >= model.V)).any():
        raise ConfigurationError(
            f"grids.V: has no point from {low:.6g} to {high:.6g}, "
            "which are the utilities that grids.C and grids.W can deliver"
        )


def _parameters(data: Any) -> dict[str, Any]:
    _check_keys(data, "parameters", _PARAMETERS)
    found: dict[str, Any] = {n: _number(data[n], f"parameters.{n}") for n in _PARAMETERS[:3]}
    if not 0 <= found["beta"] < 1:
        raise _wrong("parameters.beta", "at least 0 and below 1", found["beta"])
    if found["gamma"] == 0:
        raise ConfigurationError("parameters.gamma: cannot be 0, as utility is c^gamma / gamma")
    for name in ("effort_utility", "outputs"):
        found[name] = _numbers(data[name], f"parameters.{name}", 2)
    technology = _table(data["technology"], "parameters.technology", 4)
    for e, (row, efforts) in enumerate(zip(technology, ("ll", "lh", "hl", "hh"), strict=True)):
        key = f"parameters.technology[{e}]"
        if row.min() < SMALLEST_PROBABILITY:
            raise _wrong(f"{key}[{row.argmin()}]", f"at least {SMALLEST_PROBABILITY}", row.min())
        if abs(row.sum() - 1) > _ROW_SUM_TOLERANCE:
            raise ConfigurationError(
                f"{key}: the probabilities for efforts {efforts} sum to {row.sum():.12g}, not 1"
            )
    # Mother nature's redundant rows contradict each other unless the sums are exact.
    return found | {"technology": technology / technology.sum(axis=1, keepdims=True)}


def _grids(data: Any) -> dict[str, Any]:
    _check_keys(data, "grids", (*_GRIDS, "surplus_levels"))
    found: dict[str, Any] = {name: _grid(data[name], f"grids.{name}") for name in _GRIDS}
    for weight in found["M"][[0, -1]]:
        if not 0 <= weight <= 1:
            raise _wrong("grids.M", "weights from 0 to 1", weight)
    return found | {"surplus_levels": _count(data["surplus_levels"], "grids.surplus_levels")}


def _grid(data: Any, key: str) -> Floats:
    if isinstance(data, dict):
        _check_keys(data, key, ("range", "count"))
        low, high = _numbers(data["range"], f"{key}.range", 2)
        grid = np.linspace(low, high, _count(data["count"], f"{key}.count"))
        if len(grid) == 1 and low != high:
            raise _wrong(f"{key}.count", "at least 2 to span the range", 1)
    elif isinstance(data, list) and 1 <= len(data) <= MAX_POINTS:
        grid = _numbers(data, key, len(data))
    else:
        forms = f'a list of 1 to {MAX_POINTS} numbers, or {{"range": [LOW, HIGH], "count": N}}'
        raise _wrong(key, forms, data)
    for i in np.flatnonzero(np.diff(grid) <= 0):
        raise ConfigurationError(
            f"{key}: must be sorted in increasing order without repeats, "
            f"but {grid[i + 1]:.12g} follows {grid[i]:.12g}"
        )
    return grid


def _initial_surplus(data: Any, model: Model) -> Floats:
    if data is not None:
        surplus = _table(data, "initial_surplus", len(model.W), nulls=True)
        if np.isnan(surplus).all():
            raise ConfigurationError("initial_surplus: every entry is null")
        return surplus
    if model.gamma < 0:
        raise ConfigurationError("initial_surplus: is missing, and has no default for gamma < 0")
    surplus = model.idle_surplus()
    _check_size(surplus, "initial_surplus: its default for these parameters and grids.W")
    return surplus


def _check_keys(data: Any, key: str, required: Sequence[str], optional: Sequence[str] = ()) -> None:
    if not isinstance(data, dict):
        raise _wrong(key or "the file", f"an object with the keys {', '.join(required)}", data)
    prefix, known = f"{key}." if key else "", [*required, *optional]
    for name in data:
        if name not in known:
            near = difflib.get_close_matches(name[:40], known, 1)
            hint = f"did you mean {near[0]}?" if near else f"the keys are {', '.join(known)}"
            raise ConfigurationError(f"{prefix}{_shown(name)[1:-1]}: unknown key; {hint}")
    for name in required:
        if name not in data:
            raise ConfigurationError(f"{prefix}{name}: is missing")


def _table(data: Any, key: str, size: int, *, nulls: bool = False) -> Floats:
    if not isinstance(data, list) or len(data) != size:
        raise _wrong(key, f"a list of {size} rows", data)
    return np.array([_numbers(row, f"{key}[{i}]", size, nulls=nulls) for i, row in enumerate(data)])


def _numbers(data: Any, key: str, size: int, *, nulls: bool = False) -> Floats:
    if not isinstance(data, list) or len(data) != size:
        raise _wrong(key, f"a list of {size} numbers", data)
    return np.array(
        [np.nan if nulls and x is None else _number(x, f"{key}[{i}]") for i, x in enumerate(data)]
    )


def _number(data: Any, key: str) -> float:
    if isinstance(data, bool) or not isinstance(data, int | float):
        raise _wrong(key, "a number", data)
    if not abs(data) <= MAX_MAGNITUDE:
        raise _wrong(key, f"a number from {-MAX_MAGNITUDE:,.0f} to {MAX_MAGNITUDE:,.0f}", data)
    return float(data)


def _count(data: Any, key: str, most: int = MAX_POINTS) -> int:
    if type(data) not in (int, float) or not 1 <= data <= most or data % 1:
        raise _wrong(key, f"a whole number from 1 to {most:,}", data)
    return int(data)


def _check_size(values: Floats, what: str) -> None:
    if not (size := np.abs(values).max()) <= MAX_MAGNITUDE:
        raise ConfigurationError(f"{what} reaches {size:.3g}, past {MAX_MAGNITUDE:,.0f}")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise ConfigurationError(f"the key {_shown(name)} is given twice")
        found[name] = value
    return found


def _wrong(key: str, wanted: str, found: Any) -> ConfigurationError:
    return ConfigurationError(f"{key}: must be {wanted}, not {_shown(found)}")


def _shown(data: Any) -> str:
    if isinstance(data, list | dict):
        return f"a list of {len(data)}" if isinstance(data, list) else "an object"
    if isinstance(data, str):
        return json.dumps(data[:40])
    return f"{data:.12g}" if isinstance(data, float) else json.dumps(data)
