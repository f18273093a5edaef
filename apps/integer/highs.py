"""Models into and out of HiGHS, and its solves."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import highspy
import numpy as np
from numpy.typing import NDArray

from mwpy_apps.integer.model import (
    FEASIBILITY_TOLERANCE,
    Floats,
    Found,
    Model,
    gap_tolerance,
    starts_of,
)

Status, Kind = highspy.HighsModelStatus, highspy.HighsVarType
_DEFAULTS = {
    "output_flag": False,
    "threads": 1,
    "mip_rel_gap": 0.0,
    "mip_abs_gap": gap_tolerance(0),
}
_HAS_BOUND = Status.kOptimal, Status.kTimeLimit, Status.kInterrupt, Status.kSolutionLimit
_FEASIBLE = 2
_HAIR = 1e-5


def new_highs(model: Model | None = None, options: Mapping[str, Any] | None = None) -> Any:
    highs = highspy.Highs()
    for name, value in {**_DEFAULTS, **(options or {})}.items():
        highs.setOptionValue(name, value)
    if model is not None:
        status = highs.passModel(
            *(model.width, model.height, len(model.values)),
            *(highspy.MatrixFormat.kRowwise.value, highspy.ObjSense.kMinimize.value, model.offset),
            *(model.cost, model.lower, model.upper, model.row_lower, model.row_upper),
            *(model.starts, model.columns, model.values, model.kinds.astype(np.int32)),
        )
        if refused(status):
            raise ArithmeticError("HiGHS refused a model")
    return highs


def refused(status: Any) -> bool:
    return bool(status == highspy.HighsStatus.kError)


def release_threads() -> None:
    """HiGHS fails in a thread where it has already run with another number of threads."""
    highspy.Highs.resetGlobalScheduler(True)


def columns_of(lp: Any, kind: Any) -> NDArray[np.bool_]:
    kinds = lp.integrality_ or [Kind.kContinuous] * lp.num_col_
    return np.array([each == kind for each in kinds], np.bool_)


def model_of(lp: Any) -> Model:
    """A `HighsLp` as a minimization, with whole bounds on its integer columns.

    Those that presolve found can be integers are among them. Semicontinuity is left out.
    """
    matrix, sign = lp.a_matrix_, -1.0 if lp.sense_ == highspy.ObjSense.kMaximize else 1.0
    lengths = np.diff(matrix.start_)
    outer = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    inner = np.array(matrix.index_, np.int32)[: len(outer)]
    by_column = matrix.format_ == highspy.MatrixFormat.kColwise
    rows, columns = (inner, outer) if by_column else (outer, inner)
    order = np.argsort(rows, kind="stable")
    whole = ~columns_of(lp, Kind.kContinuous) & ~columns_of(lp, Kind.kSemiContinuous)
    lower, upper = np.array(lp.col_lower_, float), np.array(lp.col_upper_, float)
    return Model(
        cost=sign * np.array(lp.col_cost_, float),
        offset=sign * lp.offset_,
        lower=np.where(whole, np.ceil(lower - FEASIBILITY_TOLERANCE), lower),
        upper=np.where(whole, np.floor(upper + FEASIBILITY_TOLERANCE), upper),
        kinds=whole.astype(np.uint8),
        row_lower=np.array(lp.row_lower_, float),
        row_upper=np.array(lp.row_upper_, float),
        starts=starts_of(np.bincount(rows, minlength=lp.num_row_)),
        columns=columns[order],
        values=np.array(matrix.value_, float)[order],
    )


class Verdict(NamedTuple):
    status: Any
    bound: float
    x: Floats | None
    """The best point, unchecked."""


def solve(
    model: Model,
    options: Mapping[str, Any] | None = None,
    subscribe: Callable[[Any], object] = lambda highs: None,
) -> Verdict:
    """Give a whole model to HiGHS. A failure proves nothing, so its bound is -inf."""
    highs = new_highs(model, options)
    subscribe(highs)
    highs.run()
    status, info = highs.getModelStatus(), highs.getInfo()
    found = info.primal_solution_status == _FEASIBLE
    bound = -math.inf
    if status == Status.kInfeasible:
        bound = math.inf
    elif not model.kinds.any():
        bound = info.objective_function_value if status == Status.kOptimal else bound
    elif status in _HAS_BOUND and info.mip_node_count >= 0:
        bound = info.mip_dual_bound
    return Verdict(status, bound, np.array(highs.getSolution().col_value) if found else None)


def polished(model: Model, x: Floats) -> Found | None:
    """A checked solution with x's integers and the best values for the rest, if there is one.

    Rounding the integers may break a row, and HiGHS's heuristics leave slack in the objective.
    """
    x = model.snapped(x)
    if model.integer.any() and not model.integer.all():
        lower, upper = (np.where(model.integer, x, side) for side in (model.lower, model.upper))
        rest = solve(model.relaxed().within(lower, upper))
        if rest.status == Status.kOptimal and rest.x is not None:
            better = model.snapped(rest.x)
            if model.fault(better) is None:
                return model.objective(better), better
    return (model.objective(x), x) if model.fault(x) is None else None


def bound_after_polish(verdict: Verdict, model: Model, objective: float) -> float:
    """The verdict's bound, given the objective of its x once that was polished.

    HiGHS's own x may lean on the tolerances, and so be a hair better than any exact solution. If
    HiGHS finished, its bound is short by the same hair.
    """
    if verdict.x is None:
        return verdict.bound
    claimed = model.objective(verdict.x)
    if verdict.status == Status.kOptimal and 0 < objective - claimed <= _HAIR * (1 + abs(claimed)):
        return verdict.bound + objective - claimed
    return verdict.bound
