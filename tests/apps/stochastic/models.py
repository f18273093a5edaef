"""Seeded problems, their SMPS files, and an extensive form that shares no code with the app."""

import dataclasses
import itertools
import math
import random
from collections import defaultdict
from fractions import Fraction
from pathlib import Path

import pytest
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

import mwpy
from mwpy_apps.stochastic.hooks import Stochastic

# An entry is (column, row). The column may be RHS, and the row COST, LO or UP.
_DEFAULTS = {"UP": math.inf}


def run(*argv, master_class=Stochastic, **options):
    return mwpy.run(master_class, argv, transport="inline", progress=False, **options)


@dataclasses.dataclass
class Model:
    columns: dict  # The period of each.
    rows: dict  # The period and the type of each.
    core: dict
    ranges: dict
    sense: int
    stoch: list = dataclasses.field(default_factory=list)  # Lines.
    scenarios: list = dataclasses.field(default_factory=list)  # (chance, node by period, entries)

    def period_of(self, entry):
        column, row = entry
        return self.rows[row][0] if row in self.rows else self.columns[column]

    def write(self, stem="model"):
        core = ["NAME model", "OBJSENSE", " MAX" if self.sense < 0 else " MIN", "ROWS", " N COST"]
        core += [f" {kind} {row}" for row, (_, kind) in self.rows.items()]
        sections = {"COLUMNS": [], "RHS": [], "RANGES": [], "BOUNDS": []}
        for (column, row), value in self.core.items():
            name = "RHS" if column == "RHS" else "BOUNDS" if row in ("LO", "UP") else "COLUMNS"
            sections[name].append(_line((column, row), value))
        sections["RANGES"] = [f" SPAN {row} {_text(span)}" for row, span in self.ranges.items()]
        core += [line for name, lines in sections.items() for line in [name, *lines]]
        periods = sorted(set(self.columns.values()))
        time = ["TIME model", "PERIODS", *(f" X{t}_0 R{t}_0 T{t}" for t in periods)]
        for suffix, lines in ("cor", core), ("tim", time), ("sto", ["STOCH model", *self.stoch]):
            Path(f"{stem}.{suffix}").write_text("\n".join([*lines, "ENDATA\n"]))
        return f"{stem}.cor"

    def extensive_form(self, first_stage=None):
        """The costs to minimize, the columns' bounds, and each row's terms and sides."""
        places, cost, bounds, rows = {}, defaultdict(int), {}, {}
        for chance, nodes, changes in self.scenarios:
            values = self.core | changes
            here = {
                c: places.setdefault((c, nodes[t]), len(places)) for c, t in self.columns.items()
            }
            for column, place in here.items():
                cost[place] += self.sense * chance * values[column, "COST"]
                bounds[place] = values.get((column, "LO"), 0), values.get((column, "UP"), math.inf)
                if first_stage and column in first_stage:
                    bounds[place] = first_stage[column], first_stage[column]
            for row, (period, kind) in self.rows.items():
                terms = {here[c]: values[c, row] for c in here if (c, row) in values}
                rows[row, nodes[period]] = terms, *self._sides(row, kind, values["RHS", row])
        return [*cost.values()], [*bounds.values()], [*rows.values()]

    def solve(self, first_stage=None):
        """The status and the optimum of the extensive form, perhaps with its first stage fixed."""
        cost, bounds, rows = self.extensive_form(first_stage)
        matrix = sparse.dok_array((len(rows), len(cost)))
        for number, (terms, _, _) in enumerate(rows):
            for place, value in terms.items():
                matrix[number, place] = value
        _, low, high = zip(*rows, strict=True)
        status, value = _minimize(cost, matrix, low, high, bounds)
        return status, value and self.sense * value

    def _sides(self, row, kind, rhs):
        span = self.ranges.get(row, 0 if kind == "E" else math.inf)
        downward = kind == "L" or (kind == "E" and span < 0)
        return (rhs - abs(span), rhs) if downward else (rhs, rhs + abs(span))


def _minimize(cost, matrix, low, high, bounds):
    if any(lower > upper for lower, upper in bounds):
        return "infeasible", None
    given = {
        "constraints": LinearConstraint(matrix, low, high),
        "bounds": Bounds(*zip(*bounds, strict=True)),
    }
    unit = max(map(abs, cost)) or 1
    found = milp([value / unit for value in cost], **given, options={"presolve": False})
    if found.status == 0:
        return "optimal", found.fun * unit
    anywhere = milp([0] * len(cost), **given)
    assert anywhere.status in (0, 2), anywhere.message
    return "infeasible" if anywhere.status else "unbounded", None


def _text(value):
    return float(value) if isinstance(value, Fraction) else value


def _line(entry, value):
    (column, row), value = entry, _text(value)
    if value == -math.inf:
        return f" MI BND {column}"
    return f" {row} BND {column} {value}" if row in ("LO", "UP") else f" {column} {row} {value}"


def random_model(seed, periods, section, *, recourse=0.6, boxed=0.8, width=3, fan=3, scale=1):
    """`recourse` is the chance that a later row can always be met, `boxed` that a column is
    bounded. `scale` multiplies right-hand sides and bounds.
    """
    rng = random.Random(f"{seed} {periods} {section}")
    model = Model({}, {}, {}, {}, rng.choice([1, 1, -1]))
    point = {}  # Feasible in the core.
    for t in range(periods):
        own = [f"X{t}_{j}" for j in range(rng.randint(1, width))]
        model.columns |= dict.fromkeys(own, t)
        for column in own:
            point[column] = rng.randint(1, 4) * scale
            model.core[column, "COST"] = rng.randint(-6, 9) * model.sense
            if rng.random() < boxed:
                model.core[column, "UP"] = point[column] + rng.randint(1, 8) * scale
            if rng.random() < 0.3:
                lower = -math.inf if rng.random() > boxed else rng.randint(-4, 1) * scale
                model.core[column, "LO"] = lower
        for i in range(rng.randint(1, width)):
            _add_row(model, rng, f"R{t}_{i}", t, point, scale)
            if t and rng.random() < recourse:
                for sign in 1, -1:
                    slack = f"S{t}_{i}_{sign}"
                    model.columns[slack] = t
                    model.core |= {(slack, "COST"): 20 * model.sense, (slack, f"R{t}_{i}"): sign}
    order = {column: place for place, column in enumerate([*model.columns, "RHS"])}
    model.core = dict(sorted(model.core.items(), key=lambda item: order[item[0][0]]))

    def vary(entry):
        unit = scale if entry[0] == "RHS" or entry[1] in ("LO", "UP") else 1
        return model.core.get(entry, 0) + rng.choice([-2, -1, -0.5, 0, 0.5, 1, 2]) * unit

    add_outcomes(model, rng, periods, section, vary, lambda most: _chances(rng, fan * most))
    return model


def add_outcomes(model, rng, periods, section, vary, chances):
    """`vary(entry)` gives a value, and `chances(periods)` the probabilities for so many periods."""
    entries = [_random_entries(model, rng, t) for t in range(periods)]
    add = _add_scenarios if section == "SCENARIOS" else _add_blocks
    add(model, rng, entries, vary, chances, section)


def _add_row(model, rng, row, period, point, scale):
    kind = rng.choice("ELLGG")
    model.rows[row] = period, kind
    terms = {c: rng.choice([-3, -2, -1, 1, 1, 2, 2.5]) for c in point if rng.random() < 0.6}
    model.core |= {(column, row): value for column, value in terms.items()}
    room = {"E": 0, "L": 1, "G": -1}[kind] * rng.randint(0, 3) * scale
    model.core["RHS", row] = sum(value * point[c] for c, value in terms.items()) + room
    if rng.random() < 0.2:
        model.ranges[row] = rng.choice([-6, 6]) * scale


def _random_entries(model, rng, period):
    rows = [row for row, (t, _) in model.rows.items() if t == period]
    known = [column for column, t in model.columns.items() if t <= period and column[0] == "X"]
    own = [column for column in known if model.columns[column] == period]
    entries = [("RHS", row) for row in rng.sample(rows, min(len(rows), 2))]
    others = [(rng.choice(known), rng.choice(rows))]
    others += [(rng.choice(own), kind) for kind in ("COST", "LO", "UP")]
    if rng.random() < 0.7:
        entries += rng.sample(others, 2)
    finite = [e for e in entries if math.isfinite(model.core.get(e, _DEFAULTS.get(e[1], 0)))]
    return finite if period else []


def _chances(rng, most):
    weights = [rng.randint(1, 5) for _ in range(rng.randint(2, most))]
    return [weight / sum(weights) for weight in weights]


def _add_blocks(model, rng, entries, vary, chances, section):
    model.stoch, blocks = [f"{section} DISCRETE"], []
    for t in range(1, len(entries)):
        if section == "INDEP":
            groups = [[entry] for entry in rng.sample(entries[t], min(len(entries[t]), 2))]
        else:
            groups = [entries[t]]
            if t + 1 < len(entries) and len(entries[t + 1]) > 1 and rng.random() < 0.5:
                entries[t].append(entries[t + 1].pop())  # Known a period before it is needed.
        for group in groups:
            outcomes = []
            for chance in chances(1):
                listed = {e: vary(e) for e in group if not outcomes or rng.random() < 0.8}
                if section == "INDEP":
                    listed = {group[0]: vary(group[0])}
                    period = rng.choice(["", f"T{t}"])
                    model.stoch += [
                        f"{_line(*item)} {period} {_text(chance)}" for item in listed.items()
                    ]
                else:
                    model.stoch.append(f" BL B{t} T{t} {_text(chance)}")
                    model.stoch += [_line(*item) for item in listed.items()]
                outcomes.append((t, chance, (outcomes[0][2] if outcomes else {}) | listed))
            blocks.append([*enumerate(outcomes)])
    for chosen in itertools.product(*blocks):
        nodes = [tuple(n for n, one in chosen if one[0] <= t) for t in range(len(entries))]
        changes = {entry: value for _, one in chosen for entry, value in one[2].items()}
        model.scenarios.append((math.prod(one[1] for _, one in chosen), nodes, changes))


def _add_scenarios(model, rng, entries, vary, chances, _section):
    model.stoch, periods = ["SCENARIOS DISCRETE"], len(entries)
    for number, chance in enumerate(chances(periods)):
        parent = rng.randrange(-1, number)
        _, nodes, changes = model.scenarios[parent] if parent >= 0 else (0, [-1] * periods, {})
        branch = rng.randrange(1, periods)
        listed = {e: vary(e) for some in entries[branch:] for e in some if rng.random() < 0.8}
        parent_name = f"S{parent}" if parent >= 0 else "ROOT"
        model.stoch.append(f" SC S{number} {parent_name} {_text(chance)} T{branch}")
        model.stoch += [_line(*item) for item in listed.items()]
        nodes = nodes[:branch] + [number] * (periods - branch)
        model.scenarios.append((chance, nodes, changes | listed))


def assert_solves(model, result):
    status, optimum = model.solve()
    assert result["status"] == status, result
    if status == "optimal":
        close = pytest.approx(optimum, rel=1e-6, abs=1e-6)
        assert (result["objective"], result["bound"]) == (close, close)
        assert model.solve(result["solution"]) == ("optimal", close)
    else:
        assert (result["objective"], result["bound"], result["solution"]) == (None, None, None)
    return status


def write_files(core, time, stoch):
    for suffix, text in ("cor", core), ("tim", time), ("sto", stoch):
        Path(f"model.{suffix}").write_text(f"{text}ENDATA\n")
    return "model.cor"


NEWSVENDOR_CORE = """NAME NEWS
ROWS
 N COST
 G LEAST
 L STOCK
 L DEMAND
COLUMNS
 ORDER COST 1 LEAST 1
 ORDER STOCK -1
 SELL COST -3 STOCK 1
 SELL DEMAND 1
RHS
 RHS DEMAND 5
"""
NEWSVENDOR_TIME = """TIME NEWS
PERIODS
 ORDER LEAST T1
 SELL STOCK T2
"""


def newsvendor(demands, chances=None):
    """Order at 1 each, and then sell at 3 as many as are wanted."""
    pairs = zip(demands, chances or [1 / len(demands)] * len(demands), strict=True)
    lines = "".join(f" RHS DEMAND {demand} {chance}\n" for demand, chance in pairs)
    return write_files(NEWSVENDOR_CORE, NEWSVENDOR_TIME, f"STOCH NEWS\nINDEP DISCRETE\n{lines}")
