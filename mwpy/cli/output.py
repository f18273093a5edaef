"""Printing an outcome."""

import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TextIO

from mwpy.common.tracebacks import user_traceback
from mwpy.errors import UsageError
from mwpy.outcome import Outcome, as_json
from mwpy.server.console import summary_last

_EXIT_CODES = {"finished": 0, "failed": 1, "stopped": 3}


def run_and_print(start: Callable[[], Outcome], *, in_json: bool) -> int:
    if not in_json:
        with summary_last():
            outcome = start()
            sys.set_int_max_str_digits(0)
            write_lines(_result_lines(as_json(outcome.result)), sys.stdout)
        return _EXIT_CODES[outcome.status]
    with output_for_json_alone() as output:
        try:
            outcome = start()
            sys.set_int_max_str_digits(0)
            whole = {"status": outcome.status, "result": outcome.result, "stats": outcome.stats}
            whole["run_dir"] = outcome.run_dir
            if outcome.error:
                whole["error"] = outcome.error
            text = json.dumps(as_json(whole), allow_nan=False)
        except UsageError:
            raise
        except (Exception, KeyboardInterrupt) as error:  # Exit codes 1 and 3 have an object too.
            whole = {"status": "stopped", "result": None, "stats": {}, "error": "interrupted"}
            if isinstance(error, Exception):
                whole |= {"status": "failed", "error": user_traceback(error)}
            write_lines([json.dumps(whole)], output)
            raise
        write_lines([text], output)
    return _EXIT_CODES[outcome.status]


@contextlib.contextmanager
def output_for_json_alone() -> Iterator[TextIO]:
    """Yield standard output. All else written there, by C code too, goes to standard error."""
    sys.stdout.flush()
    with open(os.dup(1), "w", encoding="utf-8") as output:
        os.dup2(2, 1)
        with contextlib.redirect_stdout(sys.stderr):
            yield output


def _result_lines(result: Any) -> Iterator[str]:
    if not isinstance(result, dict):
        result = {} if result is None else {"result": result}
    for name, value in result.items():
        yield f"{name}: {value if isinstance(value, str) else json.dumps(value)}"


def write_lines(lines: Iterable[str], output: TextIO) -> None:
    encoding = output.encoding or "utf-8"
    try:
        for line in lines:
            print(line.encode(encoding, "backslashreplace").decode(encoding), file=output)
        output.flush()
    except BrokenPipeError:  # As into `head`. What is still buffered must have somewhere to go.
        os.dup2(os.open(os.devnull, os.O_WRONLY), output.fileno())
