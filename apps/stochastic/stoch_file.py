"""The stoch file: independent blocks of entries, or a list of scenarios."""

import dataclasses
import math
from collections.abc import Callable, Iterator

from mwpy_apps.common.decimals import add, multiply, same
from mwpy_apps.common.model_text import quoted
from mwpy_apps.common.mps_bounds import BOUND_TYPES, NEGATIVE_UPPER, read_bound
from mwpy_apps.common.mps_lines import Line
from mwpy_apps.stochastic.core_file import Core, Entry
from mwpy_apps.stochastic.lines import read_sections, refuse_data, refuse_section
from mwpy_apps.stochastic.program import COST, LOWER, RHS, UPPER
from mwpy_apps.stochastic.time_file import Periods

PROBABILITY_SLACK = 0.011  # Files round their probabilities, to as few as two places.
_CHANGES: dict[str, Callable[[float, float], float]] = {
    "REPLACE": lambda _, value: value,
    "ADD": add,
    "MULTIPLY": multiply,
}


@dataclasses.dataclass(eq=False)
class Case:
    """One outcome of a block, or one scenario. What it does not list is as in its parent."""

    line: Line
    period: int
    probability: float
    parent: "Case | None"
    values: dict[Entry, float] = dataclasses.field(default_factory=dict)

    def owner(self, entry: Entry) -> "Case | None":
        case: Case | None = self
        while case and entry not in case.values:
            case = case.parent
        return case


class Stoch:
    """What a stoch file says of the core's entries, as blocks or as scenarios."""

    def __init__(self, file: Iterator[Line], core: Core, periods: Periods) -> None:
        self.blocks: dict[str | tuple[Entry, ...], list[Case]] = {}
        self.scenarios: dict[str, Case] = {}
        self.first_period: dict[Entry, float] = {}  # What the scenarios change in it.
        self._core, self._periods = core, periods
        self._change = _CHANGES["REPLACE"]
        self._block_of: dict[Entry, Case] = {}
        self._bound_set = ""
        self._negative_uppers: dict[int, Line] = {}
        self._random_lowers: set[int] = set()
        readers = {"INDEP": self._indep, "BLOCKS": self._blocks, "SCENARIOS": self._scenarios}
        for header, lines in read_sections(file):
            if header.keyword in ("STOCH", "NAME"):
                refuse_data(lines, header)
                continue
            if header.keyword not in readers:
                refuse_section(header, f"STOCH, {', '.join(readers)}")
            self._header(header)
            readers[header.keyword](lines)
            if self.blocks and self.scenarios:
                header.refuse("SCENARIOS together with INDEP or BLOCKS is not supported")
        for cases in filter(None, [*self.blocks.values(), list(self.scenarios.values())]):
            total = math.fsum(case.probability for case in cases)
            if abs(total - 1) > PROBABILITY_SLACK:
                cases[0].line.refuse(f"the probabilities that start here sum to {total:g}, not 1")
        for cases in self.blocks.values():
            if cases[0].period == 0 and sum(case.probability > 0 for case in cases) > 1:
                cases[0].line.refuse("the first period cannot be random")
        for column, line in self._negative_uppers.items():
            if (LOWER, column) not in core.values and column not in self._random_lowers:
                line.refuse(NEGATIVE_UPPER)

    def _header(self, header: Line) -> None:
        self._change = _CHANGES["REPLACE"]
        words = [word.upper() for word in header.fields[1:]]
        if len(_CHANGES.keys() & words) > 1:
            header.refuse(f"expected only one of {', '.join(_CHANGES)}")
        for word in words:
            if word in _CHANGES:
                self._change = _CHANGES[word]
            elif word != "DISCRETE":
                header.refuse(f"the distribution {word[:30]} is not supported, only DISCRETE")

    def _indep(self, lines: Iterator[Line]) -> None:
        for line in lines:
            width = 4 if self._is_bound(line) else 3
            line.expect(
                "a column, a row, a value, perhaps a period, and a probability",
                width + 1,
                width + 2,
            )
            values = self._values(line._replace(fields=line.fields[:width]))
            if not values:
                _probability(line, line.fields[-1])
                continue
            period = self._periods.of(next(iter(values)))
            if len(line.fields) == width + 2:
                period = self._period(line, line.fields[-2])
            self._fill(self._outcome(line, tuple(values), period), line, values)

    def _blocks(self, lines: Iterator[Line]) -> None:
        case = None
        for line in lines:
            if line.keyword == "BL" and not self._is_entry(line):
                line.expect("BL, the block's name, its period and a probability", 4)
                case = self._outcome(line, line.fields[1], self._period(line, line.fields[2]))
            elif case is None:
                line.refuse("expected BL, the block's name, its period and a probability")
            else:
                self._fill(case, line, self._values(line))

    def _outcome(self, line: Line, block: str | tuple[Entry, ...], period: int) -> Case:
        cases = self.blocks.setdefault(block, [])
        first = cases[0] if cases else None
        if first and first.period != period:
            line.refuse(f"line {first.line.position} gives another period for the same outcomes")
        cases.append(Case(line, period, _probability(line, line.fields[-1]), first))
        return cases[-1]

    def _fill(self, case: Case, line: Line, values: dict[Entry, float]) -> None:
        first = case.parent or case
        for entry in values:
            if (other := self._block_of.setdefault(entry, first)) is not first:
                line.refuse(f"this entry is already random, from line {other.line.position}")
            if self._periods.of(entry) < case.period:
                self._refuse_late(line, entry, case)
        _extend(case, line, values)

    def _scenarios(self, lines: Iterator[Line]) -> None:
        case = None
        for line in lines:
            if line.keyword == "SC" and not self._is_entry(line):
                case = self._scenario(line)
                continue
            if case is None:
                line.refuse("expected SC, a name, a parent, a probability and a period")
            values = self._values(line)
            _extend(case, line, values)
            for entry, value in values.items():
                period = self._periods.of(entry)
                if period == 0 and len(self.scenarios) == 1:
                    self.first_period[entry] = value
                elif period == 0:
                    if value != self.first_period.get(entry, self._core.value(entry)):
                        line.refuse("the first period cannot be random")
                elif period < case.period:
                    owner = case.parent and case.parent.owner(entry)
                    if value != (owner.values[entry] if owner else self._core.value(entry)):
                        self._refuse_late(line, entry, case)

    def _scenario(self, line: Line) -> Case:
        line.expect("SC, a name, a parent, a probability and a period", 5)
        _, name, parent, probability, period = line.fields
        if name in self.scenarios:
            line.refuse(f"the scenario {name} is declared twice")
        if parent not in self.scenarios and parent.strip("'\"").upper() != "ROOT":
            line.refuse(f"the parent {parent[:30]!r} is neither ROOT nor an earlier scenario")
        self.scenarios[name] = Case(
            line,
            self._period(line, period),
            _probability(line, probability),
            self.scenarios.get(parent),
        )
        return self.scenarios[name]

    def _values(self, line: Line) -> dict[Entry, float]:
        core, values = self._core, dict[Entry, float]()
        if self._is_bound(line):
            values = self._bounds(line)
        else:
            line.expect("a column, and then a row and a value once or twice", 3, 5)
            column = self._column(line)
            for row, value in core.pairs(line, line.fields[1:]):
                if not same(values.setdefault((row, column), value), value):
                    line.refuse("this entry has two values on this line")
        for entry, value in values.items():
            if entry == (COST, RHS):
                line.refuse("a random constant in the objective is not supported")
            if self._periods.looks_ahead(entry):
                self._periods.refuse_look_ahead(line, entry)
            values[entry] = self._change(core.value(entry), value)
            if math.isnan(values[entry]):
                line.refuse("this change to an infinite bound has no value")
            if entry[0] == LOWER:
                self._random_lowers.add(entry[1])
            elif entry[0] == UPPER and values[entry] < 0:
                self._negative_uppers.setdefault(entry[1], line)
        return values

    def _bounds(self, line: Line) -> dict[Entry, float]:
        name, column, lower, upper = read_bound(line, self._core.columns, discrete=False)
        self._bound_set = first = self._bound_set or name or ""
        if name and name != first:
            line.refuse(f"a second set of BOUNDS ({name}, after {first}) is not supported")
        sides = (LOWER, lower), (UPPER, upper)
        return {(side, column): value for side, value in sides if value is not None}

    def _column(self, line: Line) -> int:
        name, sets = line.fields[0], self._core.set_names
        if name not in self._core.columns:
            # If the core gives its set no name, any other word may be a misspelt column.
            usual = "RHS" not in sets and line.keyword.startswith(("RHS", "RIGHT"))
            if usual or line.keyword in ("RHS", sets.get("RHS", "").upper()):
                return RHS
            if name == sets.get("RANGES"):
                line.refuse("random RANGES are not supported")
            line.refuse(f"there is no column named {quoted(name)}; call a right-hand side RHS")
        return self._core.columns[name]

    def _is_entry(self, line: Line) -> bool:
        """Tells a column named BL, SC or UP from the code."""
        return line.fields[0] in self._core.columns and any(
            name in self._core.rows for name in line.fields[1:2]
        )

    def _is_bound(self, line: Line) -> bool:
        return line.keyword in BOUND_TYPES and not self._is_entry(line)

    def _period(self, line: Line, name: str) -> int:
        return line.look_up(self._periods.names, name, "period")

    def _refuse_late(self, line: Line, entry: Entry, case: Case) -> None:
        line.refuse(
            f"this entry is needed in {self._periods.name(self._periods.of(entry))}, "
            f"but is not known until {self._periods.name(case.period)}"
        )


def _probability(line: Line, word: str) -> float:
    if not 0 <= (probability := line.limit(word)) <= 1:
        line.refuse(f"a probability is from 0 to 1, not {word}")
    return probability


def _extend(case: Case, line: Line, values: dict[Entry, float]) -> None:
    if not all(same(case.values.get(entry, value), value) for entry, value in values.items()):
        line.refuse(f"this entry has two values in what starts at line {case.line.position}")
    case.values |= values
