"""The LP format. docs/model-files.md says what is read and what is refused."""

import bisect
import math
from array import array
from typing import NoReturn

from mwpy_apps.common.decimals import add, negated, number_of, why_no_number
from mwpy_apps.common.linear_program import INFINITE, MAX_ENTRY, Draft, LinearProgram, as_limit
from mwpy_apps.common.lp_names import is_arithmetic, misspelt
from mwpy_apps.common.lp_sections import LISTS, OBJECTIVES, Part, read_parts
from mwpy_apps.common.lp_tokens import RELATIONS, SIGNS, Tokens
from mwpy_apps.common.model_text import FilePath, quoted, refuse

_FLIPPED = {"<": ">", ">": "<", "=": "="}
_QUADRATIC = "quadratic terms are not supported"
_MEANINGS = {
    "[": _QUADRATIC,
    "^": _QUADRATIC,
    "*": f"a coefficient comes before its variable, and {_QUADRATIC}",
    "->": "indicator constraints are not supported",
    ",": "write numbers with a decimal point, and no separators",
}


def read_lp(path: FilePath) -> LinearProgram:
    return _LpFile(path).draft.finish()


class _LpFile:
    """A statement is the objective, a row or a bound. It may span lines, and it ends one."""

    def __init__(self, path: FilePath) -> None:
        self.draft, self.source = Draft(path), Tokens(path)
        self.first_positions = array("i")  # By column.
        self.unused: set[int] = set()  # Columns that are in neither the objective nor a row.
        self.binary: dict[int, int] = {}  # With their lines.
        self.tokens: list[str] = []  # The statement so far.
        self.line_starts: list[int] = []  # Among those tokens.
        self.positions: list[int] = []
        self.at = 0  # The next token to read.
        section = ""
        for part in read_parts(self.source, self.draft.columns):
            if part.starts_section and self.tokens:
                self._statement(section)
            section = part.section
            if part.starts_section and section in OBJECTIVES:
                self.draft.maximize = section == "maximize"
            if part.tokens:
                self._take(part)
        self._check_names()
        self._settle_binaries()

    def _take(self, part: Part) -> None:
        self.line_starts.append(len(self.tokens))
        self.positions.append(part.position)
        self.tokens += part.tokens
        if part.section == "rows":
            complete = self._ends_in_limit()
        elif part.section == "bounds":
            complete = len(self.tokens) > 1 and self.tokens[-1] not in SIGNS | RELATIONS.keys()
        else:
            complete = part.section not in OBJECTIVES
        if complete:
            self._statement(part.section)

    def _ends_in_limit(self) -> bool:
        tokens, before = self.tokens, len(self.tokens) - 2
        while before > 0 and tokens[before] in SIGNS:
            before -= 1
        return before >= 0 and tokens[before] in RELATIONS and number_of(tokens[-1]) is not None

    def _statement(self, section: str) -> None:
        self.at = 0
        self.tokens.append("")  # So that there is always a next token.
        if section == "rows":
            self._row()
        elif section == "bounds":
            self._bounds()
        elif section in OBJECTIVES:
            self._objective()
        elif section in LISTS:
            self._list(section)
        else:
            self._refuse(f"{section} are not supported")
        self.tokens, self.line_starts, self.positions = [], [], []

    def _objective(self) -> None:
        self._label()
        self.draft.cost, self.draft.offset = self._sum(INFINITE)
        if self.tokens[self.at]:
            self._expected("+ or -, or Subject To at the start of a line")

    def _row(self) -> None:
        name = self._label() or f"line {self.positions[0]}"
        start = self.at
        terms, constant = self._sum(MAX_ENTRY)
        relation = self._relation("+, -, <=, >= or =")
        limits = []
        if not terms and self.at > start + 1 and not self._only_limit_is_left():  # 1 <= x <= 3
            limits.append((_FLIPPED[relation], constant))
            terms, constant = self._sum(MAX_ENTRY)
            # Over two lines, it could as well be two rows.
            if self.tokens[self.at] not in RELATIONS or self.line_starts[-1] > start:
                self.at = start
                self._refuse("put the variables on the left, or a whole range on one line")
            if relation == "=" or relation != self._relation("a relation"):
                self._refuse("a range takes two relations in the same direction")
        if constant and self.source.by_gurobi:
            self._refuse("Gurobi reads a number on the left as a name; move it to the right")
        limits.append((relation, self._limit("a number; move the variables to the left")))
        if self.tokens[self.at]:
            self._expected("the row to end after one number on the right")
        lower, upper = -math.inf, math.inf
        for relation, limit in limits:
            self._check_limit(relation, limit)
            if constant:
                limit = add(limit, negated(constant))
            lower, upper = lower if relation == "<" else limit, upper if relation == ">" else limit
        draft, row = self.draft, len(self.draft.row_names)
        for column, value in terms.items():
            draft.add_entry(row, column, value)
        self.unused.difference_update(terms if self.unused else ())
        draft.row_names.append(name)
        draft.row_lower.append(lower)
        draft.row_upper.append(upper)

    def _only_limit_is_left(self) -> bool:
        return all(token in SIGNS for token in self.tokens[self.at : -2])

    def _bounds(self) -> None:
        tokens, limits = self.tokens, []
        if tokens[0] in SIGNS or (
            tokens[0] not in self.draft.columns and number_of(tokens[0]) is not None
        ):
            limit = self._limit("a number")
            limits.append(
                (_FLIPPED[self._relation("<=, >= or =; a bound has no coefficient")], limit)
            )
        column = self._declared()
        if not limits and tokens[self.at].lower() == "free":
            if self.draft.upper.get(column, math.inf) < math.inf:
                self._refuse(
                    "solvers differ on free after an upper bound; write -inf <= in its place"
                )
            self.at += 1
            limits = [(">", -math.inf), ("<", math.inf)]
        elif tokens[self.at] or not limits:
            limits.append((self._relation("<=, >=, = or free"), self._limit("a number")))
            if len(limits) == 2 and {limits[0][0], limits[1][0]} != {"<", ">"}:
                self._refuse("two bounds take two relations in the same direction")
        if tokens[self.at]:
            self._expected("one bound on a line")
        for relation, limit in limits:
            self._check_limit(relation, limit)
            if relation != "<":
                self.draft.lower[column] = limit
            if relation != ">":
                self.draft.upper[column] = limit

    def _list(self, section: str) -> None:
        while self.tokens[self.at]:
            column = self._declared()
            if section == "semi":
                self.draft.semicontinuous[column] = self.positions[0]
            else:
                self.draft.integer.add(column)
            if section == "binary":
                self.binary[column] = self.positions[0]

    def _label(self) -> str | None:
        if self.tokens[1] != ":":
            return None
        self.at = 2
        return self.tokens[0]

    def _sum(self, largest: float) -> tuple[dict[int, float], float]:
        """The coefficients by column and the constant, up to a token that cannot continue them."""
        tokens, at, start, columns = self.tokens, self.at, self.at, self.draft.columns
        terms: dict[int, float] = {}
        constant = 0.0
        while (token := tokens[at]) in SIGNS or (at == start and token and token not in RELATIONS):
            negative, value = False, None
            while token in SIGNS:
                negative ^= token == "-"
                at += 1
                token = tokens[at]
            if (
                token not in columns
                and token[:1] in "0123456789."
                and (value := number_of(token)) is not None
            ):
                at += 1 + (tokens[at + 1] == "*")
                token = tokens[at]
            if (column := columns.get(token)) is None:
                self.at = at
                if value is None or tokens[at - 1] == "*" or self.source.is_name(token):
                    column = self._new_column()
            value = 1.0 if value is None else value
            value = negated(value) if negative else value
            if column is None:
                value = constant = add(constant, value)
            else:
                value = terms[column] = add(terms[column], value) if column in terms else value
                at += 1
            if not abs(value) < largest:
                self.at = at - 1
                self._refuse(f"{value:g} is too large; rescale it to below {largest:g}")
        self.at = at
        return terms, constant

    def _relation(self, expected: str) -> str:
        if not (relation := RELATIONS.get(self.tokens[self.at])):
            self._expected(expected)
        self.at += 1
        return relation

    def _limit(self, expected: str) -> float:
        negative = False
        while self.tokens[self.at] in SIGNS:
            negative ^= self.tokens[self.at] == "-"
            self.at += 1
        if (value := number_of(self.tokens[self.at])) is None:
            self._expected(expected)
        self.at += 1
        return as_limit(negated(value) if negative else value)

    def _check_limit(self, relation: str, limit: float) -> None:
        if math.isinf(limit) and relation != ("<" if limit > 0 else ">"):
            self._refuse(f"no value can reach {limit}; a limit of {INFINITE:g} or more is infinite")

    def _new_column(self) -> int:
        name, columns = self.tokens[self.at], self.draft.columns
        if not self.source.is_name(name):
            self._expected("a variable")
        columns[name] = len(columns)
        self.first_positions.append(self._position())
        return columns[name]

    def _declared(self) -> int:
        if (column := self.draft.columns.get(self.tokens[self.at])) is None:
            column = self._new_column()
            self.unused.add(column)
        self.at += 1
        return column

    def _position(self) -> int:
        return self.positions[bisect.bisect(self.line_starts, self.at) - 1]

    def _refuse(self, cause: str) -> NoReturn:
        refuse(self.draft.path, self._position(), cause)

    def _expected(self, expected: str) -> NoReturn:
        token, at = self.tokens[self.at], self.at
        if token in _MEANINGS:
            self._refuse(f"{_MEANINGS[token]}; found {quoted(self.tokens[max(at - 1, 0) :][:6])}")
        if token[:1].isdigit() and number_of(token) is None:
            self._refuse(why_no_number(token))
        found = quoted(self.tokens[at:-1][:6]) if token else "nothing more"
        self._refuse(f"expected {expected}, found {found}")

    def _check_names(self) -> None:
        draft, generated = self.draft, self.source.by_another_program
        for name, column in draft.columns.items():
            if is_arithmetic(name, draft.columns):
                cause = f"{quoted(name)} would be one name; write terms as in 0.5 x - 2 y"
                refuse(draft.path, self.first_positions[column], cause)
        for name in misspelt(draft, self.unused, self.binary.keys(), generated):
            refuse(
                draft.path,
                self.first_positions[draft.columns[name]],
                f"there is no variable named {quoted(name)} in the objective or the rows; "
                f"correct the name, or add + 0 {name[:80]} to the objective",
            )

    def _settle_binaries(self) -> None:
        draft = self.draft
        for column, position in self.binary.items():
            lower, upper = draft.lower.get(column, 0.0), draft.upper.get(column, 1.0)
            if (lower < 0 or 1 < upper < math.inf) and not self.source.by_gurobi:
                refuse(
                    draft.path,
                    position,
                    f"{list(draft.columns)[column]} is binary with bounds beyond 0 and 1, on which "
                    "solvers differ; delete the bounds, or list it under General",
                )
            draft.lower[column], draft.upper[column] = max(lower, 0.0), min(upper, 1.0)
