"""A stage's program in HiGHS, with the cuts of one node at a time.

HiGHS has been known to call a wrong point optimal after a warm start, so values and slopes are
worked out here from its duals, and an answer that does not check is sought again from cold.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import highspy
import numpy as np

from mwpy_apps.stochastic import tolerances
from mwpy_apps.stochastic.checks import Checks, Proof
from mwpy_apps.stochastic.cuts import FEASIBILITY, Cuts
from mwpy_apps.stochastic.program import Array
from mwpy_apps.stochastic.stage import Columns, Stage
from mwpy_apps.stochastic.tolerances import Undecided

_STATUS = highspy.HighsModelStatus
_BASIS_STATUSES = np.array([highspy.HighsBasisStatus.kLower, highspy.HighsBasisStatus.kBasic])
_DEVEX, _DUAL, _PRIMAL = 1, 1, 4
_PIVOTS_PER_VARIABLE, _COLD_PIVOTS_PER_VARIABLE = 5, 20  # HiGHS can stall on large numbers.
_OPTIONS = {
    "output_flag": False,
    "solver": "simplex",
    "presolve": "off",
    "simplex_strategy": _DUAL,
    "simplex_dual_edge_weight_strategy": _DEVEX,  # Steepest edge is dear to start from a basis.
    "primal_feasibility_tolerance": tolerances.SOLVER_VIOLATION,
    "dual_feasibility_tolerance": tolerances.SOLVER_REDUCED_COST,
    "small_matrix_value": 1e-12,  # The least it takes. The checks see the entries that it drops.
}
_USUAL = {"primal_feasibility_tolerance": tolerances.SOLVER_VIOLATION}
_CLOSELY = {"primal_feasibility_tolerance": tolerances.CUT_VIOLATION}
_TIGHTEST = {
    "primal_feasibility_tolerance": tolerances.SOLVER_TIGHTEST,
    "dual_feasibility_tolerance": tolerances.SOLVER_TIGHTEST,
}
# With large numbers HiGHS cannot meet a tolerance that is absolute, though its answer may check.
_LOOSE = {"primal_feasibility_tolerance": 1e-6, "dual_feasibility_tolerance": 1e-7}
# For a program that is feasible, or nearly, and yet got no answer. Each starts afresh.
_SECOND_TRIES: list[dict[str, Any]] = [
    {},
    _TIGHTEST,
    {"simplex_strategy": _PRIMAL},
    _LOOSE | {"presolve": "on"},
    _LOOSE,
]


class Optimum(NamedTuple):
    value: float  # A proved lower bound. It counts a cluster with no cut as 0.
    x: Array
    slope: Array  # Of the value, in the state.


class Infeasible(NamedTuple):
    value: float  # The least total by which the rows are missed.
    slope: Array


class StageLp:
    """After the stage's columns comes one for each cluster, which its cuts hold up.

    It stands for the cluster's weighted cost times the number of clusters, so that HiGHS's
    absolute tolerances mean the same however many there are.
    """

    def __init__(self, stage: Stage, clusters: int = 0) -> None:
        self.stage, self._clusters, self.checks = stage, clusters, Checks(stage)
        self.cuts = Cuts.none(0, len(stage.handed))
        self._cuts_in_rows, self._unit = 0, stage.cost_unit
        self._columns: Columns | None = None
        self._highs = highspy.Highs()
        self._set_options(_OPTIONS)
        self._pivot_limit = 0
        width = stage.width + clusters
        self._highs.addVars(width, np.zeros(width), np.zeros(width))
        rows = stage.matrix
        self._add_rows(stage.row_lower, stage.row_upper, rows.indptr, rows.indices, rows.data)
        self._future = np.arange(stage.width, width)
        self._set_costs(self._future, np.ones(clusters) / clusters)

    def set(self, columns: Columns) -> None:
        """Take one outcome's data."""
        stage, first = self.stage, self._columns is None
        costs = np.arange(stage.width) if first else stage.random_costs
        bounds = np.arange(stage.width) if first else stage.varying
        self._set_costs(costs, columns.cost[costs] / self._unit)
        self._crossed = bool((columns.lower > columns.upper).any())
        self._set_bounds(bounds, columns.lower[bounds], columns.upper[bounds])
        if len(columns.entries):
            changed = columns.entries != (self._columns.entries if self._columns else 0)
            for entry in np.flatnonzero(changed):
                row, column = stage.entry_rows[entry], stage.entry_columns[entry]
                self._highs.changeCoeff(row, column, columns.entries[entry])
        self._columns = columns

    def use(self, cuts: Cuts) -> None:
        """Take another node's cuts."""
        if cuts is self.cuts:
            return
        self._add_new_cuts()
        self.cuts.basis = self._highs.getBasis()
        self._remove_rows(np.arange(self._cuts_in_rows))
        self.cuts = cuts
        self._add_new_cuts()
        self._free_the_future()
        if cuts.basis is not None and cuts.basis.valid:
            self._highs.setBasis(cuts.basis)

    def delete_idle_cuts(self, last_used_before: int) -> None:
        """Only cuts that do not bind go, so the basis stays."""
        idle = self.cuts.last_used < min(last_used_before, self.cuts.clock)
        idle[self._cuts_in_rows :] = False
        if idle.any():
            self._remove_rows(np.flatnonzero(idle))
            self.cuts.keep(~idle)
            self._free_the_future()

    def solve(self) -> Optimum | Infeasible:
        if (found := self.solve_unless_unbounded()) is None:
            raise Undecided("HiGHS gave no answer that checks, for a program that may be unbounded")
        return found

    def solve_unless_unbounded(self) -> Optimum | Infeasible | None:
        """None proves nothing. With large numbers HiGHS may call a bounded program unbounded."""
        assert self._columns
        if self._crossed:
            return Infeasible(1.0, np.zeros(self.stage.inherited))
        self._add_new_cuts()
        for attempt, status in enumerate(self._attempts()):
            # With large numbers, rounding alone keeps HiGHS from calling an optimum by that name.
            last = attempt == len(_SECOND_TRIES) and self._highs.getSolution().dual_valid
            if (status == _STATUS.kOptimal or last) and (optimum := self._checked_optimum()):
                return optimum
            if attempt == 0 and (missed := self._elastic.least_violation(self._columns, self.cuts)):
                return missed
        return None

    def guess(self) -> tuple[Array, Array] | None:
        """An optimum and its duals, for a caller that checks many at once."""
        return None if self._crossed or self._run() != _STATUS.kOptimal else self._solution()

    def solve_within(self, centre: Array, radius: float, boxed: Array) -> Optimum | Infeasible:
        """Solve with some columns near a centre, which is within their bounds."""
        assert self._columns
        whole = self._columns
        lower, upper = whole.lower.copy(), whole.upper.copy()
        lower[boxed] = np.maximum(lower[boxed], centre - radius)
        upper[boxed] = np.minimum(upper[boxed], centre + radius)
        self._columns = whole._replace(lower=lower, upper=upper)
        self._set_bounds(boxed, lower[boxed], upper[boxed])
        try:
            return self.solve()
        finally:
            self._columns = whole
            self._set_bounds(boxed, whole.lower[boxed], whole.upper[boxed])

    def basic(self) -> Array:
        """Which columns, and then which rows, the last optimum has in its basis."""
        numbers = self._highs.getBasicVariables()[1]
        basic = np.zeros(self.stage.width + self.stage.height, bool)
        basic[np.where(numbers < 0, self.stage.width - 1 - numbers, numbers)] = True
        return basic

    def start_from(self, basic: Array) -> None:
        """The dual simplex method finds for itself which bound each other column is at."""
        statuses = _BASIS_STATUSES[basic].tolist()
        basis, width = highspy.HighsBasis(), self.stage.width
        basis.col_status, basis.row_status = statuses[:width], statuses[width:]
        basis.alien = False  # Or HiGHS would factor it once more, to check its rank.
        self._highs.setBasis(basis)

    def _solution(self) -> tuple[Array, Array]:
        solution = self._highs.getSolution()
        x = np.fromiter(solution.col_value, float, self.stage.width)
        duals = np.fromiter(solution.row_dual, float, self.stage.height + self._cuts_in_rows)
        return x, duals * self._unit

    def _checked_optimum(self) -> Optimum | None:
        assert self._columns
        x, duals = self._solution()
        x = np.clip(x, self._columns.lower, self._columns.upper)
        claimed = self._highs.getObjectiveValue() * self._unit
        proof = next((one for one in self._proofs(x, duals) if one.reaches(claimed)), None)
        if proof is None or (point := self.checks.feasible_point(self._columns, x)) is None:
            return None
        self.cuts.clock += 1
        self.cuts.last_used[duals[self.stage.height :] != 0] = self.cuts.clock
        return Optimum(float(proof.height), point, proof.slope)

    def _proofs(self, x: Array, duals: Array) -> Iterator[Proof]:
        """From HiGHS's duals, and then from ones with less rounding in them."""
        yield (proof := self._proof(x, duals))
        if self.stage.matrix.nnz and self._highs.getBasis().valid:
            basic = self._highs.getBasicVariables()[1]
            is_column = (basic >= 0) & (basic < self.stage.width)
            residuals = np.where(is_column, proof.reduced_costs[basic * is_column], 0)
            # HiGHS drops what is tiny, so they go in as large numbers.
            if largest := abs(residuals).max(initial=0):
                status, step = self._highs.getBasisTransposeSolve(residuals / largest)
                if status == highspy.HighsStatus.kOk:
                    duals = duals + step * largest * (duals != 0)
                    yield self._proof(x, duals)
        stray = abs(duals) < tolerances.STRAY_DUAL * abs(duals).max(initial=0)
        yield self._proof(x, np.where(stray, 0, duals))

    def _proof(self, x: Array, duals: Array) -> Proof:
        assert self._columns
        stage, cost, cost_size = self.stage, self._columns.cost.copy(), abs(self._columns.cost)
        constant, slope, size, slope_size = self.cuts.blend(duals[stage.height :])
        cost[stage.handed] += slope
        cost_size[stage.handed] += slope_size
        columns = self._columns._replace(cost=cost)
        proof = self.checks.proof(columns, x, duals[: stage.height], cost_size)
        rounding = tolerances.CANCELLATION * size
        return proof._replace(
            height=proof.height + constant - rounding,
            size=proof.size + size,
            rounding=proof.rounding + rounding,
        )

    @functools.cached_property
    def _elastic(self) -> "_Elastic":
        return _Elastic(self.stage)

    def _run(self, pivots_per_variable: int = _PIVOTS_PER_VARIABLE) -> Any:
        variables = self.stage.width + self.stage.height + self._clusters + self._cuts_in_rows
        if (limit := pivots_per_variable * (100 + variables)) != self._pivot_limit:
            self._pivot_limit = limit
            self._set_options({"simplex_iteration_limit": limit})
        self._highs.run()
        return self._highs.getModelStatus()

    def _attempts(self) -> Iterator[Any]:
        # A feasibility cut must hold closely. Cuts in the millions cannot.
        closely = isinstance(self, _Elastic) or bool((self.cuts.clusters == FEASIBILITY).any())
        self._set_options(_CLOSELY if closely else {})
        status = self._run()
        self._set_options(_USUAL if closely else {})
        yield status
        for options in _SECOND_TRIES:
            self._highs.clearSolver()
            self._set_options(options)
            status = self._run(_COLD_PIVOTS_PER_VARIABLE)
            self._set_options(_OPTIONS)
            yield status

    def _add_new_cuts(self) -> None:
        cuts, first = self.cuts, self._cuts_in_rows
        if first == len(cuts):
            return
        # Nodes take turns here, and SciPy takes longer to make a matrix than HiGHS to solve one.
        clusters = cuts.clusters[first:]
        held = clusters != FEASIBILITY
        scale = np.where(held, self._clusters / self._unit, 1)
        table = np.column_stack([cuts.slopes[first:] * -scale[:, None], held])
        rows, places = table.nonzero()
        columns = np.append(self.stage.handed, -1)[places]
        columns[columns < 0] = self._future[clusters[held]]
        entries = rows.searchsorted(np.arange(len(table))), columns, table[rows, places]
        self._add_rows(cuts.constants[first:] * scale, np.full(len(table), np.inf), *entries)
        self._cuts_in_rows = len(cuts)
        self._free_the_future()

    def _free_the_future(self) -> None:
        """A cluster's column stays at 0 until it has a cut."""
        limit = np.zeros(self._clusters + 1)
        limit[self.cuts.clusters] = np.inf
        self._set_bounds(self._future, -limit[:-1], limit[:-1])

    def _remove_rows(self, cuts: Array) -> None:
        self._highs.deleteRows(len(cuts), self.stage.height + cuts)
        self._cuts_in_rows -= len(cuts)

    def _add_rows(
        self, lower: Array, upper: Array, starts: Array, columns: Array, values: Array
    ) -> None:
        count = len(lower)
        _require(self._highs.addRows(count, lower, upper, len(values), starts, columns, values))

    def _set_costs(self, columns: Array, costs: Array) -> None:
        if len(columns):
            _require(self._highs.changeColsCost(len(columns), columns, costs))

    def _set_bounds(self, columns: Array, lower: Array, upper: Array) -> None:
        if len(columns):
            _require(self._highs.changeColsBounds(len(columns), columns, lower, upper))

    def _set_options(self, options: dict[str, Any]) -> None:
        for name, value in options.items():
            self._highs.setOptionValue(name, value)


class _Elastic(StageLp):
    """Minimizes the violation of the rows and the feasibility cuts. It always has an optimum.

    Each row gets two columns. The feasibility cuts become the cuts of a single cluster, with 0.
    """

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage, 1)
        self._unit = 1.0
        count, rows = 2 * stage.height, np.arange(stage.height)
        cost, lower, upper = np.ones(count), np.zeros(count), np.full(count, np.inf)
        entries = np.arange(count), np.r_[rows, rows], np.repeat([1.0, -1.0], stage.height)
        self._highs.addCols(count, cost, lower, upper, count, *entries)

    def least_violation(self, columns: Columns, cuts: Cuts) -> Infeasible | None:
        """None unless the duals prove the program infeasible."""
        stage, chosen = self.stage, cuts.clusters == FEASIBILITY
        constants = np.r_[cuts.constants[chosen], 0]
        slopes = np.vstack([cuts.slopes[chosen], np.zeros(len(stage.handed))])
        if not (
            np.array_equal(constants, self.cuts.constants)
            and np.array_equal(slopes, self.cuts.slopes)
        ):
            self.use(Cuts(1, np.zeros(len(slopes), int), constants, slopes, np.zeros(len(slopes))))
        self.set(columns._replace(cost=np.zeros(stage.width)))
        self._set_bounds(np.arange(stage.width), columns.lower, columns.upper)
        for status in self._attempts():
            if status != _STATUS.kOptimal:
                continue
            if self._highs.getObjectiveValue() <= tolerances.LEAST_INFEASIBILITY:
                break
            for proof in self._proofs(*self._solution()):
                if proof.height > tolerances.LEAST_INFEASIBILITY:
                    spare = (1 - tolerances.FEASIBILITY_SHARE) * proof.rounding
                    return Infeasible(float(proof.height + spare), proof.slope)
        return None


def _require(status: Any) -> None:
    if status == highspy.HighsStatus.kError:
        raise Undecided("a cut or a bound is too large for HiGHS")
