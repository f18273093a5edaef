"""A textbook tableau simplex method in fractions. It shares no code with mwpy."""

import math
from fractions import Fraction


def exact_optimum(model):
    """The status, and the optimum in the model's own terms: infinite unless it is optimal."""
    status, value = minimize(*model.extensive_form())
    return status, model.sense * value - model.core.get(("RHS", "COST"), 0)


def minimize(cost, bounds, rows):
    """Each column becomes an offset and one or two parts, and each side a row `terms <= side`."""
    offsets, parts, inequalities, count = [], [], [], 0
    for lower, upper in bounds:
        signs = [1] if lower > -math.inf else [-1] if upper < math.inf else [1, -1]
        offsets.append(lower if lower > -math.inf else upper if upper < math.inf else 0)
        parts.append({count + k: sign for k, sign in enumerate(signs)})
        if lower > -math.inf and upper < math.inf:
            inequalities.append(({count: 1}, upper - lower))
        count += len(signs)

    def in_parts(terms, sign=1):
        return {k: sign * s * a for j, a in terms.items() for k, s in parts[j].items() if a}

    for terms, low, high in rows:
        shift = sum(a * offsets[j] for j, a in terms.items())
        if high < math.inf:
            inequalities.append((in_parts(terms), high - shift))
        if low > -math.inf:
            inequalities.append((in_parts(terms, -1), shift - low))
    status, value = _Tableau(in_parts(dict(enumerate(cost))), inequalities, count).solve()
    return status, value + sum(c * offset for c, offset in zip(cost, offsets, strict=True))


class _Tableau:
    """Each basic variable, and the objective, as a constant plus multiples of the others."""

    def __init__(self, cost, inequalities, count):
        self.rows = {
            count + i: {None: side, **{k: -a for k, a in terms.items()}}
            for i, (terms, side) in enumerate(inequalities)
        }
        self.objective = {None: 0, **cost}

    def solve(self):
        """Bland's rule, first in the dual method with no costs, and then in the primal one."""
        while negative := [i for i, row in self.rows.items() if row[None] < 0]:
            row = self.rows[min(negative)]
            if not (raising := [k for k, a in row.items() if k is not None and a > 0]):
                return "infeasible", math.inf
            self._pivot(min(negative), min(raising))
        while falling := [k for k, a in self.objective.items() if k is not None and a < 0]:
            k, rows = min(falling), self.rows.items()
            steps = [(Fraction(row[None]) / -row[k], i) for i, row in rows if row.get(k, 0) < 0]
            if not steps:
                return "unbounded", -math.inf
            self._pivot(min(steps)[1], k)
        return "optimal", self.objective[None]

    def _pivot(self, leaving, entering):
        row = self.rows.pop(leaving)
        pivot = Fraction(row.pop(entering))
        solved = {k: -a / pivot for k, a in row.items() if a or k is None} | {leaving: 1 / pivot}
        for other in [*self.rows.values(), self.objective]:
            if weight := other.pop(entering, 0):
                for k, a in solved.items():
                    other[k] = other.get(k, 0) + weight * a
        self.rows[entering] = solved
