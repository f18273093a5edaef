"""The cuts that HiGHS makes at its root, for a model on which it is believed."""

import math
import time
from collections.abc import Callable
from typing import Any

import highspy
import numpy as np

from mwpy_apps.integer import highs
from mwpy_apps.integer.model import Floats, Indices, Model

_CUTS_ALONE = {
    "presolve": "off",  # The cuts must be in the given columns, and keep every solution.
    "mip_allow_restart": False,
    "mip_detect_symmetry": False,
    "mip_max_nodes": 1,
    "mip_find_analytic_centre": False,
    "mip_heuristic_effort": 0.0,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_root_reduced_cost": False,
}
_PATIENCE_SECONDS, _MAX_SECONDS = 0.3, 30.0
_SAFETY = 1e-9


def with_highs_cuts(
    model: Model,
    wanted_bound: float,
    offer: Callable[[Floats], float],
    is_cancelled: Callable[[], bool] = bool,
) -> Model:
    """HiGHS is stopped, and gives no cuts, if its bound is slow to reach the wanted one.

    Its cuts may remove what is no better than its own best point. So they count only if `offer`,
    which returns the best objective that is known, has a solution as good.
    """
    units = _units(model)
    scaled = model.changed(
        cost=model.cost * units,
        lower=model.lower / units,
        upper=model.upper / units,
        values=model.values * units[model.columns],
    )
    if not _is_left_alone(scaled):
        return model
    pools: list[Model] = []
    first_bound_at: list[float] = []
    started = time.monotonic()

    def at_pool(event: Any) -> None:
        pool = event.data_out
        floors, values = np.array(pool.cutpool_lower), np.array(pool.cutpool_value)
        ceilings, starts = np.array(pool.cutpool_upper), np.array(pool.cutpool_start)
        if pool.cutpool_num_cut and pool.cutpool_num_col == model.width:
            floors -= _SAFETY * (1 + np.abs(floors))
            ceilings += _SAFETY * (1 + np.abs(ceilings))
            columns = np.array(pool.cutpool_index)
            pools.append(
                model.with_rows(floors, ceilings, starts, columns, values / units[columns])
            )

    def at_round(event: Any) -> None:
        bound, now = event.data_out.mip_dual_bound + model.offset, time.monotonic()
        if bound > -math.inf and not first_bound_at:
            first_bound_at.append(now)
        is_late = bool(first_bound_at) and now > first_bound_at[0] + _PATIENCE_SECONDS
        is_over = now > started + _MAX_SECONDS or is_cancelled()
        event.interrupt((is_late and bound < wanted_bound) or is_over)

    def subscribe(solver: Any) -> None:
        solver.cbMipGetCutPool.subscribe(at_pool)
        solver.cbMipInterrupt.subscribe(at_round)

    x = highs.solve(scaled, _CUTS_ALONE, subscribe).x
    if x is not None:
        claimed = float(scaled.cost @ x + model.offset)
        if offer(x * units) > claimed + model.gap_tolerance(claimed) / 2:
            return model
    return pools[0] if pools else model


def _units(model: Model) -> Floats:
    """Even without presolve, HiGHS scales the continuous columns by these powers of two, and gives
    its cuts in the scaled ones. Once they are scaled so, it finds nothing to change."""

    def scales(places: Indices, sizes: Floats, count: int) -> Floats:
        largest = np.zeros(count)
        np.maximum.at(largest, places, sizes)
        return np.asarray(np.exp2(-np.rint(np.log2(np.where(largest > 0, largest, 1.0)))))

    sizes = np.abs(model.values) * ~model.integer[model.columns]
    sizes *= scales(model.rows, sizes, model.height)[model.rows]
    return scales(model.columns, sizes, model.width)


def _is_left_alone(model: Model) -> bool:
    """Another release of HiGHS may scale in another way, so it is asked."""
    solver = highs.new_highs(model, _CUTS_ALONE)
    solver.presolve()
    return bool(solver.getModelPresolveStatus() == highspy.HighsPresolveStatus.kNotReduced)
