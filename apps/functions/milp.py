"""`scipy.optimize.milp` on a pool."""

import contextlib
import math
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import OptimizeResult

from mwpy_apps.common.linear_program import Floats, LinearProgram
from mwpy_apps.functions import arrays, calls, highs_model, programs
from mwpy_apps.functions.milp_hooks import Extras, Milp
from mwpy_apps.integer import trust
from mwpy_apps.integer.reader import Instance
from mwpy_apps.mip.start import BadStart, completed

OPTIMAL, LIMIT, INFEASIBLE, UNBOUNDED, OTHER = range(5)
_OWN_OPTIONS = "mip_rel_gap", "mip_abs_gap", "node_limit", "presolve"
_ALIASES = {"disp": "progress", "threads": "workers", "mip_max_nodes": "node_limit"}
OPTIONS = frozenset([*_OWN_OPTIONS, *_ALIASES, *calls.RUN_OPTIONS])
_VERDICTS = {
    "optimal": (OPTIMAL, "Optimization terminated successfully."),
    "infeasible": (INFEASIBLE, "The problem is infeasible."),
    "unbounded": (UNBOUNDED, "The problem is unbounded."),
}
_STOPS = {
    "time_limit": "Time limit reached.",
    "node_limit": "Node limit reached.",
    "app": "The callback stopped the run.",
    "request": "`mwpy stop` stopped the run.",
}


class MilpResult(OptimizeResult):  # type: ignore[misc]
    """SciPy's result, and the fields from `bound` on. Without a solution, `x` and the four fields
    after it are None.
    """

    status: int
    """0 optimal, 1 stopped at a limit, 2 infeasible, 3 unbounded, 4 undecided."""
    success: bool
    message: str
    x: Floats | None
    fun: float | None
    mip_node_count: int | None
    mip_dual_bound: float | None
    mip_gap: float | None
    bound: float
    """No solution is better, even if none was found."""
    duals: Floats | None
    """Of an optimal model without integers: by how much `fun` rises with each row's side."""
    reduced_costs: Floats | None
    reason: str
    run_dir: Path | None


def milp(
    c: Any,
    *,
    integrality: Any = None,
    bounds: Any = None,
    constraints: Any = None,
    options: Mapping[str, Any] | None = None,
    x0: Any = None,
    callback: Callable[[OptimizeResult], object] | None = None,
    **run_options: Any,
) -> MilpResult:
    """Minimize `c @ x`, as `scipy.optimize.milp` does, on as many machines as you give it.

    Args:
        c: The costs. Or a whole model, with its own sense and constant: a `highspy.Highs`,
            `HighsModel` or `HighsLp`.
        integrality: For each variable: 0 continuous, 1 integer, 2 semi-continuous, 3 semi-integer.
        bounds: A `scipy.optimize.Bounds`, or its arguments. The default is 0 to infinity.
        constraints: A `scipy.optimize.LinearConstraint`, its arguments, or a sequence of either.
        options: `time_limit`, `node_limit`, `mip_rel_gap` (by default 0), `mip_abs_gap`,
            `presolve` and `disp`.
        x0: A solution to start from, with NaN where a value is not known. Its integers are kept,
            and the rest is solved for. If that fails, this raises `ValueError`.
        callback: Gets each better solution, as an `OptimizeResult` with `x`, `fun`,
            `mip_dual_bound`, `mip_gap` and `mip_node_count`. It may raise `StopIteration`.
        run_options: Those of `mwpy.run`, such as `workers` and `condor`. With `run_dir`, the same
            call goes on from where it was stopped.
    """
    if highs_model.is_model(c):
        if any(each is not None for each in (integrality, bounds, constraints)):
            raise ValueError(
                "A highspy model has its own `integrality`, `bounds` and `constraints`."
            )
        program = highs_model.program_of(c)
        given = {_ALIASES.get(name, name) for name in [*(options or {}), *run_options]}
        own = highs_model.options_of(c).items()
        options = {k: v for k, v in own if _ALIASES.get(k, k) not in given} | dict(options or {})
    else:
        width = len(cost := arrays.costs(c))
        parts = _kinds(integrality, width), arrays.bounds_of(bounds, width)
        program = programs.program_of(cost, *parts, arrays.rows_of(constraints, width))
    return solve(program, options or {}, run_options, x0, callback)


def solve(
    program: LinearProgram,
    options: Mapping[str, Any],
    run_options: Mapping[str, Any],
    x0: Any = None,
    callback: Callable[[OptimizeResult], object] | None = None,
    *,
    needs_start: bool = True,
    keeps_directory: bool = False,
) -> MilpResult:
    """Without `needs_start`, a start that fails gives a warning."""
    own, run_options = _divided(options, run_options)
    instance = programs.checked_instance(program)
    words: list[object] = [] if _presolves(own.get("presolve", True)) else ["--no-presolve"]
    gaps = calls.gap_words(own.get("mip_rel_gap", 0), "mip_rel_gap")
    gaps += ["--absolute-gap", calls.nonnegative(own.get("mip_abs_gap", 0), "mip_abs_gap")]
    extras = Extras(node_limit=calls.nonnegative(own.get("node_limit", math.inf), "node_limit"))
    if instance.model.integer.any():
        words += gaps
    else:  # As in HiGHS, an LP has no gap and no nodes.
        extras.node_limit = math.inf
    if run_options.get("workers") != 0:
        seconds = calls.seconds_of(run_options.get("time_limit"))
        extras.head_start_seconds = min(
            Milp.seconds_before_pool, math.inf if seconds is None else seconds
        )
    if callback is not None:
        if not callable(callback):
            raise TypeError(f"`callback` must be a function, not {callback!r}")
        extras.callback = lambda now: callback(OptimizeResult(_figures(now, now["solution"])))
    if x0 is not None:
        try:
            extras.start = completed(instance, _start_values(x0, len(program.cost)))
        except BadStart as error:
            if needs_start:
                raise ValueError(f"`x0` is no solution: {error}") from None
            warnings.warn(f"The start is not used: {error}", RuntimeWarning, stacklevel=4)
    ending = calls.call(
        Milp,
        programs.pack(program),
        words,
        run_options,
        extras=extras,
        keeps_directory=keeps_directory,
    )
    if extras.error and not isinstance(extras.error, StopIteration):
        raise extras.error
    return _result(ending, instance)


def overridden(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """All the options. A later one replaces an earlier one, under any of its names."""
    merged: dict[str, Any] = {}
    for layer in layers:
        given = {_ALIASES.get(name, name) for name in layer}
        merged = {k: v for k, v in merged.items() if _ALIASES.get(k, k) not in given} | {**layer}
    return merged


def _kinds(integrality: Any, width: int) -> NDArray[np.uint8]:
    kinds = arrays.doubles(0 if integrality is None else integrality, "integrality")
    with contextlib.suppress(ValueError):
        if np.isin(kinds, range(4)).all():
            return np.broadcast_to(kinds, width).astype(np.uint8)
    raise ValueError("`integrality` must contain integers 0-3 and be broadcastable to `c.shape`.")


def _start_values(x0: Any, width: int) -> Floats:
    if (x := np.atleast_1d(arrays.doubles(x0, "x0"))).shape != (width,):
        raise ValueError(f"`x0` has the shape {x.shape}, and the model has {width} variables.")
    return x


def _presolves(value: Any) -> bool:
    if value not in (True, False, "on", "choose", "off"):
        raise ValueError(f"`presolve` must be True or False, not {value!r}")
    return value not in (False, "off")


def _divided(
    options: Mapping[str, Any], run_options: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The solver's options, and the run's. `options` may hold both."""
    own: dict[str, Any] = {}
    run = {name: value for name, value in run_options.items() if value is not None}
    unknown = set()
    for given, value in options.items():
        name = _ALIASES.get(given, given)
        if given not in OPTIONS:
            unknown.add(given)
        elif value is None or (given == "threads" and value == 0):  # To HiGHS, 0 is the default.
            continue
        elif (own if name in _OWN_OPTIONS else run).setdefault(name, value) != value:
            raise ValueError(f"`{name}` is given twice, with different values.")
    if unknown:
        message = f"Unrecognized options detected: {unknown}. They have no effect."
        warnings.warn(message, RuntimeWarning, stacklevel=4)
    return own, run


def _figures(result: Mapping[str, Any], x: Floats) -> dict[str, Any]:
    objective, bound = float(result["objective"]), float(result["bound"])
    distance = abs(objective - bound)
    return {
        "x": x,
        "fun": objective,
        "mip_node_count": result["nodes"],
        "mip_dual_bound": bound,
        "mip_gap": distance and (distance / abs(objective) if objective else math.inf),
    }


def _result(ending: calls.Ending, instance: Instance) -> MilpResult:
    result, reason = ending.result, ending.result["reason"]
    if reason.startswith("undecided"):  # The run does not know the caller's names.
        rows = [instance.row_names[row] for row in trust.rows_to_rescale(instance.model)]
        reason, message = (
            "undecided",
            f"Double precision cannot decide; rescale {', '.join(rows) or 'the model'}.",
        )
    else:
        message = _STOPS.get(reason, "The run could not go on; its messages say why.")
    status, message = _VERDICTS.get(
        result["status"], (LIMIT if reason in _STOPS else OTHER, message)
    )
    fields = dict.fromkeys(["x", "fun", "mip_node_count", "mip_dual_bound", "mip_gap"])
    if result["solution"] is not None and status != UNBOUNDED:
        fields = _figures(result, _values(result["solution"]))
    for name in "duals", "reduced_costs":
        fields[name] = None if result.get(name) is None else _values(result[name])
    return MilpResult(
        status=status,
        success=status == OPTIMAL,
        message=message,
        **fields,
        bound=float(result["bound"]),
        reason="callback" if reason == "app" else reason,
        run_dir=ending.run_dir,
    )


def _values(by_name: Mapping[str, float]) -> Floats:
    return np.fromiter(by_name.values(), np.float64, len(by_name))
