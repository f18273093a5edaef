"""Models into and out of HiGHS, and its solves."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import highspy
import numpy as np

from mwpy_apps.common.rational_lp import Basis, basis_of
from mwpy_apps.integer.model import ABSOLUTE_GAP, FEASIBILITY_TOLERANCE, Floats, Model, starts_of

Status, Kind = highspy.HighsModelStatus, highspy.HighsVarType
LARGEST_ENTRY, WIDEST_SPREAD = 5e4, 2e4  # In a row.
TIGHTENING = 10.0  # Of the tolerance past those. It is then as tight as that of HiGHS's LPs.
_DEFAULTS = {
    "output_flag": False,
    "threads": 1,
    "mip_rel_gap": 0.0,
    "mip_abs_gap": ABSOLUTE_GAP / 2,
    "large_matrix_value": math.inf,
}
_HAS_BOUND = Status.kOptimal, Status.kTimeLimit, Status.kInterrupt, Status.kSolutionLimit
_FEASIBLE = 2
_LEAST_ENTRIES_TO_PROPOSE = 60  # With fewer, exact pivots are as quick as a call of HiGHS.
_DROPPED_ENTRY, _LEAST_ENTRY = 1e-9, 1e-12  # What HiGHS drops by default, and at the least.


def has_large_entries(model: Model) -> bool:
    """Beside such an entry, HiGHS's usual tolerance on an integer is a large part of a unit."""
    smallest, largest = model.entry_sizes
    return bool((largest > np.minimum(LARGEST_ENTRY, WIDEST_SPREAD * smallest)).any())


def new_highs(model: Model | None = None, options: Mapping[str, Any] | None = None) -> Any:
    """It does not get the offset, which its tolerances on the objective would grow with."""
    highs = highspy.Highs()
    if model is not None and has_large_entries(model):
        highs.setOptionValue("mip_feasibility_tolerance", FEASIBILITY_TOLERANCE / TIGHTENING)
    for name, value in {**_DEFAULTS, **(options or {})}.items():
        highs.setOptionValue(name, value)
    if model is not None:
        if (model.entry_sizes[0] <= _DROPPED_ENTRY).any():
            highs.setOptionValue("small_matrix_value", _LEAST_ENTRY)
        status = highs.passModel(
            *(model.width, model.height, len(model.values)),
            *(highspy.MatrixFormat.kRowwise.value, highspy.ObjSense.kMinimize.value, 0.0),
            *(model.cost, model.lower, model.upper, model.row_lower, model.row_upper),
            *(model.starts, model.columns, model.values, model.kinds.astype(np.int32)),
        )
        if status == highspy.HighsStatus.kError:
            raise ArithmeticError("HiGHS refused a model")
    return highs


def release_threads() -> None:
    """HiGHS fails in a thread where it has already run with another number of threads."""
    highspy.Highs.resetGlobalScheduler(True)


@contextlib.contextmanager
def own_threads() -> Iterator[None]:
    """For a thread in which the user's own code may run HiGHS, before and after."""
    release_threads()
    try:
        yield
    finally:
        release_threads()


def model_of(lp: Any) -> Model:
    """A presolved `HighsLp`, with whole bounds on its integer columns.

    Those that presolve found can be integers are among them.
    """
    matrix = lp.a_matrix_
    lengths = np.diff(matrix.start_)
    outer = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    inner = np.array(matrix.index_, np.int32)[: len(outer)]
    by_column = matrix.format_ == highspy.MatrixFormat.kColwise
    rows, columns = (inner, outer) if by_column else (outer, inner)
    order = np.argsort(rows, kind="stable")
    kinds = lp.integrality_ or [Kind.kContinuous] * lp.num_col_
    whole = np.array([kind != Kind.kContinuous for kind in kinds], np.bool_)
    lower, upper = np.array(lp.col_lower_, float), np.array(lp.col_upper_, float)
    return Model(
        cost=np.array(lp.col_cost_, float),
        offset=lp.offset_,
        lower=np.where(whole, np.ceil(lower - FEASIBILITY_TOLERANCE), lower),
        upper=np.where(whole, np.floor(upper + FEASIBILITY_TOLERANCE), upper),
        kinds=whole.astype(np.uint8),
        row_lower=np.array(lp.row_lower_, float),
        row_upper=np.array(lp.row_upper_, float),
        starts=starts_of(np.bincount(rows, minlength=lp.num_row_)),
        columns=columns[order],
        values=np.array(matrix.value_, float)[order],
    )


class BasisProposer:
    """Solves one LP under changing bounds, for a basis that saves the exact simplex its pivots."""

    def __init__(self, model: Model) -> None:
        self._model, self._highs = model, None

    def __call__(self, lower: Floats, upper: Floats) -> Basis | None:
        model = self._model
        if len(model.values) < _LEAST_ENTRIES_TO_PROPOSE:
            return None
        options = {"presolve": "off", "simplex_iteration_limit": 20 * (model.width + model.height)}
        try:
            highs = self._highs = self._highs or new_highs(model.relaxed(), options)
        except ArithmeticError:
            return None
        highs.changeColsBounds(model.width, np.arange(model.width, dtype=np.int32), lower, upper)
        highs.run()
        is_solved = highs.getModelStatus() in (Status.kOptimal, Status.kInfeasible)
        return basis_of(highs) if is_solved else None


class Verdict(NamedTuple):
    status: Any
    bound: float
    """HiGHS's word, which counts only for a model from `trust.believable`."""
    x: Floats | None
    """The best point, unchecked."""
    basis: Basis | None = None
    """That of an LP."""


def solve(
    model: Model,
    options: Mapping[str, Any] | None = None,
    subscribe: Callable[[Any], object] = lambda highs: None,
) -> Verdict:
    """Give a whole model to HiGHS. A failure proves nothing, so its bound is -inf."""
    try:
        highs = new_highs(model, options)
    except ArithmeticError:
        return Verdict(Status.kModelError, -math.inf, None)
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
    x = np.array(highs.getSolution().col_value) if found else None
    return Verdict(status, bound + model.offset, x, None if model.kinds.any() else basis_of(highs))
