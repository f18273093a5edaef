"""Printing an outcome."""

import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, TextIO

from mwpy.runtime.outcome import Outcome, as_json

_EXIT_CODES = {"finished": 0, "failed": 1, "stopped": 3}


def run_and_print(start: Callable[[], Outcome], *, in_json: bool) -> int:
    if in_json:
        with output_for_json_alone() as output:
            outcome = start()
            sys.set_int_max_str_digits(0)
            whole = {"status": outcome.status, "result": outcome.result, "stats": outcome.stats}
            whole["run_dir"] = outcome.run_dir
            if outcome.error:
                whole["error"] = outcome.error
            print(json.dumps(as_json(whole), allow_nan=False), file=output)
    else:
        outcome = start()
        sys.set_int_max_str_digits(0)
        _print_result(as_json(outcome.result))
    return _EXIT_CODES[outcome.status]


@contextlib.contextmanager
def output_for_json_alone() -> Iterator[TextIO]:
    """Yield standard output. All else written there, by C code too, goes to standard error."""
    sys.stdout.flush()
    with open(os.dup(1), "w", encoding="utf-8") as output:
        os.dup2(2, 1)
        with contextlib.redirect_stdout(sys.stderr):
            yield output


def _print_result(result: Any) -> None:
    if not isinstance(result, dict):
        result = {} if result is None else {"result": result}
    for name, value in result.items():
        print(f"{name}: {value if isinstance(value, str) else json.dumps(value)}")
